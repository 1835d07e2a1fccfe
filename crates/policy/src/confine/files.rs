//! What a confined command may do with each path.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use creel_effects::below;
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

/// Every path is absolute and stands for all that is below it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Files {
    /// The innermost entry gives a path its level. With none it is hidden.
    pub tree: BTreeMap<String, Level>,
    /// Each then changes the level of what it matches, in this order.
    pub layers: Vec<Layer>,
    /// Below these, a repository keeps its hooks and its settings that name a program.
    pub repositories: Vec<String>,
    /// The permit has lifted that.
    pub lets_git_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Hidden,
    /// It may also be run.
    Read,
    Write,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    pub change: Change,
    pub paths: Paths,
    pub except: Paths,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    AtLeast(Level),
    AtMost(Level),
    /// It may be changed, but neither deleted nor moved away.
    Keep,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Paths {
    pub plain: Vec<String>,
    pub globs: Vec<Glob>,
}

/// It starts with `/` or `**/`. A `*` stays within one name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Glob {
    pub text: String,
    pub any_case: bool,
    /// Most commands never come near a glob, so it is compiled when one does.
    #[serde(skip)]
    matcher: OnceLock<Option<GlobMatcher>>,
}

impl Files {
    /// `path` is free of links.
    pub fn level(&self, path: &str) -> Level {
        self.layers.iter().fold(self.level_in_tree(path), |level, layer| match layer.change {
            Change::AtLeast(least) if level < least && layer.covers(path) => least,
            Change::AtMost(most) if level > most && layer.covers(path) => most,
            _ => level,
        })
    }

    fn level_in_tree(&self, path: &str) -> Level {
        lineage(path).find_map(|path| self.tree.get(path).copied()).unwrap_or(Level::Hidden)
    }

    pub fn is_kept(&self, path: &str) -> bool {
        self.layers.iter().any(|layer| layer.change == Change::Keep && layer.covers(path))
    }

    /// The paths at which the level may change. For a glob that is the folder in which it starts.
    pub fn landmarks(&self) -> impl Iterator<Item = &str> {
        let patterns = self.layers.iter().flat_map(|layer| [&layer.paths, &layer.except]);
        let in_layers = patterns.flat_map(|paths| {
            paths.plain.iter().map(String::as_str).chain(paths.globs.iter().map(Glob::folder))
        });
        self.tree.keys().map(String::as_str).chain(in_layers)
    }

    /// Whether moving a folder from or to `path` would carry something across a restriction.
    pub fn holds_restricted(&self, path: &str) -> bool {
        let is_restricted = |inner: &str| self.level(inner) < Level::Write || self.is_kept(inner);
        let mut caps = self.layers.iter().filter(|layer| !matches!(layer.change, Change::AtLeast(_)));
        self.landmarks().any(|inner| below(inner, path).is_some() && is_restricted(inner))
            || caps.any(|layer| layer.paths.globs.iter().any(|glob| glob.passes_through(path)))
    }

    /// Raises `path` to `level`. What is lower further in stays so.
    pub fn open(&mut self, path: &str, level: Level) {
        if self.level_in_tree(path) < level {
            self.tree.insert(path.to_owned(), level);
        }
    }

    /// Makes `path` readable, with all that is hidden further in.
    pub(super) fn reveal(&mut self, path: &str) {
        self.open(path, Level::Read);
        for (_, level) in self.tree.iter_mut().filter(|(inner, _)| below(inner, path).is_some()) {
            *level = Level::Read.max(*level);
        }
    }

    /// Takes out the entries that only repeat their folder's level. One that may be written also tells what a permit named.
    pub(super) fn drop_idle_entries(&mut self) {
        let is_idle = |path: &str, level| {
            level != Level::Write
                && path != "/"
                && lineage(path).skip(1).find_map(|folder| self.tree.get(folder)) == Some(&level)
        };
        let idle: Vec<bool> = self.tree.iter().map(|(path, level)| is_idle(path, *level)).collect();
        let mut idle = idle.into_iter();
        self.tree.retain(|_, _| idle.next() != Some(true));
    }

    pub fn add_layer(&mut self, change: Change, paths: Paths) {
        if !paths.is_empty() {
            self.layers.push(Layer { change, paths, except: Paths::default() });
        }
    }
}

impl Layer {
    pub fn covers(&self, path: &str) -> bool {
        self.paths.cover(path) && !self.except.cover(path)
    }
}

impl Paths {
    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.globs.is_empty()
    }

    pub fn cover(&self, path: &str) -> bool {
        self.plain.iter().any(|plain| below(path, plain).is_some())
            || self.globs.iter().any(|glob| glob.covers(path))
    }

    /// Adds `pattern` below `folder`, whose own name may hold any character.
    pub fn add(&mut self, folder: &str, pattern: &str) {
        let join = |folder: &str| match pattern.trim_matches('/') {
            "" if folder.is_empty() => "/".to_owned(),
            "" => folder.to_owned(),
            pattern => [folder.trim_end_matches('/'), "/", pattern].concat(),
        };
        if pattern.contains(Glob::SPECIAL) {
            self.globs.push(Glob::new(join(&globset::escape(folder)), false));
        } else {
            self.plain.push(join(folder));
        }
    }
}

impl FromIterator<String> for Paths {
    fn from_iter<I: IntoIterator<Item = String>>(plain: I) -> Self {
        Self { plain: plain.into_iter().collect(), globs: Vec::new() }
    }
}

impl Glob {
    pub(crate) const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

    pub fn new(text: String, any_case: bool) -> Self {
        Self { text, any_case, matcher: OnceLock::new() }
    }

    /// The deepest folder that holds all that it matches.
    pub fn folder(&self) -> &str {
        let fixed = self.fixed_start();
        fixed.rfind('/').filter(|end| *end > 0).map_or("/", |end| &fixed[..end])
    }

    fn fixed_start(&self) -> &str {
        &self.text[..self.text.find(Self::SPECIAL).unwrap_or(self.text.len())]
    }

    fn may_start(&self, path: &str) -> bool {
        let fixed = self.fixed_start();
        path.get(..fixed.len()).is_some_and(|start| start.eq_ignore_ascii_case(fixed))
    }

    /// A path must have the longest fixed piece of the last name. Looking for it is far cheaper than compiling.
    fn may_hold(&self, path: &str) -> bool {
        let name = creel_effects::base_name(&self.text);
        let piece = name.split(['*', '?']).max_by_key(|piece| piece.len()).unwrap_or_default().as_bytes();
        piece.is_empty()
            || !piece.is_ascii()
            || self.text.contains(['[', '{', '\\'])
            || path.as_bytes().windows(piece.len()).any(|part| part.eq_ignore_ascii_case(piece))
    }

    /// Whether the path, or a folder above it, fits.
    pub(crate) fn covers(&self, path: &str) -> bool {
        let matcher = || self.matcher.get_or_init(|| self.compile(&self.text)).as_ref();
        self.may_start(path)
            && self.may_hold(path)
            && matcher().is_some_and(|matcher| lineage(path).any(|path| matcher.is_match(path)))
    }

    /// Whether `folder` is one that the glob names on the way to what it matches.
    fn passes_through(&self, folder: &str) -> bool {
        let starts = lineage(&self.text).skip(1).filter(|start| !start.ends_with("**"));
        below(self.folder(), folder).is_some()
            || self.may_start(folder)
                && starts.filter_map(|start| self.compile(start)).any(|matcher| matcher.is_match(folder))
    }

    fn compile(&self, text: &str) -> Option<GlobMatcher> {
        let glob = GlobBuilder::new(text).literal_separator(true).case_insensitive(self.any_case).build();
        glob.ok().map(|glob| glob.compile_matcher())
    }
}

/// The path, then each folder above it.
fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.rmatch_indices('/').map(|(end, _)| &path[..end.max(1)]))
}
