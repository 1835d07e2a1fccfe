//! One reading of paths for every tool, program and redirection.

mod access;
mod classify;
mod listing;
mod names;
mod places;
mod resolve;
mod stores;

pub(crate) use access::Overlay;
pub use names::is_generated;
pub(crate) use names::marks_leftovers;
pub use places::{Places, Zone};
use resolve::{Relation, components, relation};
pub use resolve::{base_name, below, normalise, real_path};
pub(crate) use resolve::{join, parent};

/// A path that a call touches.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Absolute and free of links, unless it starts with a hole.
    pub path: String,
    /// The path as it was spelled, when a link leads from there to `path`.
    pub alias: Option<String>,
    /// Everything below the path is touched too.
    pub tree: bool,
    pub zone: Zone,
    /// Why this access to this path matters, if it does.
    pub class: Option<Class>,
    /// The access would weaken Creel itself.
    pub guarded: bool,
}

impl Target {
    /// Whether it is a file for secrets, even one that the rules let the agent write.
    pub fn holds_secrets(&self) -> bool {
        self.class == Some(Class::Credential) || stores::is_credential_name(&self.path, base_name(&self.path))
    }

    /// Whether the access may touch `known` or something in it, once its holes are filled.
    pub fn may_reach(&self, known: &str) -> bool {
        let relation = relation(components(&self.path), components(known));
        self.path.starts_with('/') && (relation.within() || self.tree && relation == Relation::Above)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Home, the root or a system folder, as a whole.
    Vital,
    /// A disk's device file.
    Disk,
    Credential,
    /// A place from which code runs later.
    Startup,
    /// The workspace as a whole, or a repository's history.
    Repository,
    /// A folder of work that nothing regenerates.
    Source,
    /// Output that a build makes again.
    Disposable,
}
