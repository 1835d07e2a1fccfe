//! Keeps what a call is about to overwrite or delete, and puts it back. `docs/undo.md` says what that covers.

mod keeping;
mod known;
mod node;
mod plan;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use creel_store::{Copies, Erase};
use jiff::Timestamp;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::keeping::Outlook;
use self::known::Known;
use self::node::Node;
pub use self::plan::{FileChange, Preview, Undone, Which};
use crate::clock::{surely_older, surely_reached};
use crate::{Guard, Home};

const PRUNE_EVERY: Duration = Duration::from_mins(10);

type Result<T, E = UndoError> = std::result::Result<T, E>;

pub(crate) struct Undo {
    home: PathBuf,
    /// Opened when it is first needed. No call is kept while one is undone.
    copies: Mutex<Option<Copies>>,
    /// The change of each decision whose call has yet to end.
    running: Mutex<HashMap<u64, u64>>,
    pruned: Mutex<Option<Instant>>,
    known: Known,
}

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    /// With the cause and the fix.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] creel_store::Error),
}

/// One call's changes to files, or one undoing's. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub id: u64,
    pub time: Timestamp,
    pub tool: String,
    /// Redacted.
    pub summary: String,
    pub session: Option<String>,
    /// The entry that permitted the call.
    pub decision: Option<u64>,
    /// How many paths differed after it. `None` if its end was not seen.
    pub changed: Option<usize>,
    /// What it may have changed that was not kept, each with why.
    pub gaps: Vec<String>,
    pub is_undone: bool,
    /// For an undoing, the changes that it took back.
    pub undoes: Vec<u64>,
    is_unfinished: bool,
    /// An undoing has that of what it took back, and is erased with it.
    sender: Option<String>,
    /// Its command may go on after the call.
    may_outlast: bool,
}

/// It is stored, so fields may be added but not changed. A path that neither map has was not there.
#[derive(Default, Serialize, Deserialize)]
struct Files {
    /// Each with whether all below it counts.
    roots: Vec<(String, bool)>,
    patterns: Vec<(String, bool)>,
    before: BTreeMap<String, Node>,
    /// Only the paths that differ, once the call has ended.
    after: Option<BTreeMap<String, Node>>,
}

impl Undo {
    pub(crate) fn new(home: &Home) -> Self {
        // Jumps of the clock count from here.
        surely_reached();
        Self {
            home: home.folder.clone(),
            copies: Mutex::default(),
            running: Mutex::default(),
            pruned: Mutex::default(),
            known: Known::default(),
        }
    }

    fn copies(&self) -> creel_store::Result<MappedMutexGuard<'_, Copies>> {
        let mut copies = self.copies.lock();
        let open = copies.take().map_or_else(|| Copies::open(&self.home), Ok)?;
        Ok(MutexGuard::map(copies, |copies| copies.insert(open)))
    }

    fn has_any(&self) -> bool {
        Copies::folder(&self.home).exists()
    }

    pub(crate) fn erase(&self, selector: &Erase) -> creel_store::Result<()> {
        if self.has_any() { self.copies()?.erase(selector) } else { Ok(()) }
    }
}

impl Guard {
    /// The latest that changed something, or may have, newest first.
    pub fn changes(&self, session: Option<&str>, limit: usize) -> Result<Vec<Change>> {
        if !self.undo.has_any() {
            return Ok(Vec::new());
        }
        self.await_ends();
        list(&*self.undo.copies()?, session, limit, |change| {
            change.changed != Some(0) || !change.gaps.is_empty()
        })
    }

    /// Drops what is too old. The first time, it also finishes an undoing that a crash has cut short.
    pub fn keep_up_undo(&self) -> Result<()> {
        let mut pruned = self.undo.pruned.lock();
        if pruned.is_some_and(|time| time.elapsed() < PRUNE_EVERY) || !self.undo.has_any() {
            return Ok(());
        }
        let (is_first, settings) =
            (pruned.replace(Instant::now()).is_none(), self.settings(|settings| settings.undo));
        self.undo.known.forget();
        if is_first {
            self.finish_undoing()?;
        }
        let (mut copies, now) = (self.undo.copies()?, surely_reached());
        copies.erase(&Erase::Before(surely_older(settings.keep_for).max(1)))?;
        Ok(copies.make_room(0, settings.max_size, now, None).map(drop)?)
    }

    /// A client tells of a call's end a moment after it.
    fn await_ends(&self) {
        let started = Instant::now();
        while !self.undo.running.lock().is_empty() && started.elapsed() < Duration::from_millis(100) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn list(
    copies: &Copies,
    session: Option<&str>,
    limit: usize,
    is_wanted: impl Fn(&Change) -> bool,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    copies.list(session, |id, about| {
        changes.extend(
            serde_json::from_str(about).ok().map(|change| Change { id, ..change }).filter(&is_wanted),
        );
        changes.len() < limit
    })?;
    Ok(changes)
}

fn read(copies: &Copies, id: u64) -> Result<(Change, Files)> {
    let parse = |(about, files): (String, String)| {
        Some((Change { id, ..serde_json::from_str(&about).ok()? }, serde_json::from_str(&files).ok()?))
    };
    let gone =
        || UndoError::Refused(format!("no change {id} is kept; `creel undo --list` shows those that are"));
    copies.change(id)?.and_then(parse).ok_or_else(gone)
}

impl Change {
    fn row(&self, files: Option<&Files>) -> (u64, String, Option<String>) {
        (self.id, json!(self).to_string(), files.map(|files| json!(files).to_string()))
    }
}
