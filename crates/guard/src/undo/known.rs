//! The files that were read lately. A call that names a whole folder then reads only what has changed in it.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::node::{Node, Place, parent};
use super::scope::MAX_PATHS;
use crate::Stamp;

/// A file system may keep times this coarsely, and a second change within that would not show.
const SETTLES_IN_SECONDS: i64 = 2;

#[derive(Default)]
pub(super) struct Known(Mutex<HashMap<String, (Stamp, Node)>>);

impl Known {
    /// For one pass over paths in their order. It gives what is at each, if that is known to be unchanged.
    pub(super) fn recall(&self) -> impl FnMut(&str) -> Option<Node> {
        let mut sound_folder = None;
        move |path| {
            let (then, node) = self.0.lock().get(path).cloned()?;
            // A folder that was moved, and a link put in its place, would show the same stamps.
            if sound_folder.as_deref() != parent(path) {
                Place::of(path).ok()??;
                sound_folder = parent(path).map(str::to_owned);
            }
            (stamp(path) == Some(then)).then_some(node)
        }
    }

    /// Remembers what `read` finds at the path.
    pub(super) fn learn<E>(&self, path: &str, read: impl FnOnce() -> Result<Node, E>) -> Result<Node, E> {
        let (stamp, node) = (stamp(path), read()?);
        let mut all = self.0.lock();
        if all.len() >= MAX_PATHS {
            all.clear();
        }
        all.extend(stamp.map(|stamp| (path.into(), (stamp, node.clone()))));
        Ok(node)
    }

    pub(super) fn forget(&self) {
        *self.0.lock() = HashMap::new();
    }
}

fn stamp(path: &str) -> Option<Stamp> {
    let file = fs::symlink_metadata(path).ok()?;
    let is_settled = file.ctime().max(file.mtime()) + SETTLES_IN_SECONDS < Timestamp::now().as_second();
    is_settled.then(|| Stamp::of_found(&file))
}
