//! The files that were written under an untrusted mark, and pass it on to whoever reads them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use creel_effects::Target;
use creel_policy::Call;
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::hold::from_now;
use crate::recency::cutoff;

const SPACE: &str = "marked-file";
const LASTS: Duration = Duration::from_hours(30 * 24);
/// Past it, those that end first go.
const MAX_FILES: usize = 5000;

pub(super) struct MarkedFiles(RwLock<BTreeMap<String, Marked>>);

/// It is stored, so fields may be added but not changed.
#[derive(Serialize, Deserialize)]
struct Marked {
    session: String,
    until: Timestamp,
}

/// Another machine's files are kept as if they lay in a folder of their own.
pub(super) fn key(call: &Call, path: &str) -> String {
    if call.elsewhere.is_some() { format!("/{}", call.qualified(path)) } else { path.into() }
}

impl MarkedFiles {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(RwLock::new(crate::stored::all(recorder, SPACE)?)))
    }

    pub(super) fn mark(&self, batch: &mut Batch, path: &str, session: &str) {
        let marked = Marked { session: session.into(), until: from_now(LASTS) };
        batch.put(SPACE, path, json!(marked).to_string());
        self.0.write().insert(path.into(), marked);
    }

    /// The first marked path that a read may reach: its own, a folder above it, or a file in it.
    pub(super) fn reached_by(&self, call: &Call, target: &Target) -> Option<String> {
        let files = self.0.read();
        let moved =
            call.elsewhere.as_ref().map(|_| Target { path: key(call, &target.path), ..target.clone() });
        let target = moved.as_ref().unwrap_or(target);
        let known = target.path.split(creel_effects::hole::is_hole).next().filter(|_| !files.is_empty())?;
        let above =
            known.match_indices('/').map(|(end, _)| &known[..end]).find(|folder| files.contains_key(*folder));
        let later =
            files.range::<str, _>((Bound::Included(known), Bound::Unbounded)).map(|(path, _)| path.as_str());
        let within =
            || later.take_while(|path| path.starts_with(known)).take(64).find(|path| target.may_reach(path));
        above.or_else(within).map(str::to_owned)
    }

    /// The first marked note that a search of the agent's memory quotes.
    pub(super) fn quoted_in(&self, text: &str) -> Option<String> {
        let files = self.0.read();
        let mut notes = files
            .keys()
            .filter_map(|path| Some(&path[path.rfind("/memory/").or(path.rfind("/MEMORY.md"))? + 1..]));
        notes.find(|note| text.contains(note)).map(str::to_owned)
    }

    pub(super) fn clear(&self, batch: &mut Batch, session: &str) {
        self.remove(batch, |marked| marked.session == session);
    }

    pub(super) fn prune(&self, batch: &mut Batch) {
        let surplus = cutoff(self.0.read().values().map(|marked| marked.until), MAX_FILES, MAX_FILES);
        let over = surplus.unwrap_or_default().max(Timestamp::now());
        self.remove(batch, |marked| marked.until <= over);
    }

    fn remove(&self, batch: &mut Batch, is_chosen: impl Fn(&Marked) -> bool) {
        self.0
            .write()
            .extract_if(.., |_, marked| is_chosen(marked))
            .for_each(|(path, _)| _ = batch.delete(SPACE, &path));
    }
}
