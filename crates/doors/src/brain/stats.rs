//! What the latest runs have called. Their words are only in the record.

use std::collections::BTreeMap;

use creel_guard::stored;
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::socket::Door;

const SPACE: &str = "brain-run";
const MAX_RUNS: usize = 100;
const MOST_USED: usize = 5;

/// One run. It is stored, so fields may be added but not changed.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Tally {
    /// Each call's tool, unless the model made that up, and the gate that refused it.
    pub(super) calls: Vec<(Option<String>, Option<String>)>,
    pub(super) has_failed: bool,
}

/// SmartPlant's names.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BrainStats {
    pub runs: usize,
    pub failed: usize,
    pub tool_calls: usize,
    pub refused: usize,
    pub by_gate: BTreeMap<String, usize>,
    pub most_used: Vec<(String, usize)>,
    pub watch: Option<WatchStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct WatchStatus {
    pub last: Option<Timestamp>,
    pub next: Timestamp,
    /// Why the last run failed.
    pub problem: Option<String>,
}

impl Tally {
    pub(super) fn store(&self, recorder: &Recorder) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let (_storing, earlier, mut batch) = (ONE_AT_A_TIME.lock(), recorder.state(SPACE)?, Batch::new());
        let number = earlier.last().and_then(|(key, _)| key.parse().ok()).unwrap_or(0_u64) + 1;
        batch.put(SPACE, &format!("{number:020}"), json!(self).to_string());
        earlier.iter().rev().skip(MAX_RUNS - 1).for_each(|(key, _)| _ = batch.delete(SPACE, key));
        recorder.commit(batch).map(drop)
    }
}

impl Door {
    pub(crate) fn brain_stats(&self) -> Result<BrainStats> {
        self.guard.rules()?;
        let runs: Vec<(String, Tally)> = stored::all(self.guard.recorder(), SPACE)?;
        let calls = || runs.iter().flat_map(|(_, run)| &run.calls);
        let by_gate = counts(calls().filter_map(|(_, gate)| gate.as_ref()));
        let mut most_used = Vec::from_iter(counts(calls().filter_map(|(tool, _)| tool.as_ref())));
        most_used.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        most_used.truncate(MOST_USED);
        Ok(BrainStats {
            runs: runs.len(),
            failed: runs.iter().filter(|(_, run)| run.has_failed).count(),
            tool_calls: calls().count(),
            refused: by_gate.values().sum(),
            by_gate,
            most_used,
            watch: self.watch_status(),
        })
    }
}

fn counts<'a>(names: impl Iterator<Item = &'a String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name.clone()).or_default() += 1);
    counts
}
