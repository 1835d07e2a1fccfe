//! Has the reviewer put finished summaries into words.

use creel_store::{Batch, HOUR_MS, Result, Summary};
use jiff::Timestamp;
use serde_json::json;

use super::Scores;
use crate::Guard;
use crate::entries::{body, kind};

/// An older one stays without, so that setting up a reviewer does not spend it on the past.
const MAX_AGE_MS: i64 = 24 * HOUR_MS;
/// A shorter one in which nothing happened, such as a heartbeat's, is not worth a request.
const MIN_CALLS: u64 = 10;
const MAX_AT_ONCE: usize = 5;
/// Reviews draw on the same cap, and matter more.
const MAX_A_DAY: usize = 50;

impl Guard {
    /// The summaries to narrate now. Each is given once in a daemon's life, so a failing reviewer is not pressed.
    pub(super) fn untold(&self) -> Result<Vec<Summary>> {
        let now = Timestamp::now().as_millisecond();
        let mut due = self.recorder.index().untold(now - MAX_AGE_MS, now, MIN_CALLS)?;
        let mut tried = self.behaviour.tried.lock();
        tried.retain(|_, last_ms| *last_ms >= now - MAX_AGE_MS);
        due.retain(|summary| !tried.contains_key(&summary.seq));
        due.truncate(MAX_AT_ONCE.min(MAX_A_DAY.saturating_sub(tried.len())));
        tried.extend(due.iter().map(|summary| (summary.seq, summary.last_ms)));
        Ok(due)
    }

    /// It waits for the reviewer.
    pub fn tell_of(&self, summary: &Summary) -> Result<()> {
        let Some(text) = self.narrate(&facts(summary)) else { return Ok(()) };
        // An erasure holds this lock, so the entry comes before it, or else finds its calls gone.
        let _no_erasure = self.behaviour.risks.lock();
        let index = self.recorder.index();
        let is_there = index.entry(summary.seq)?.is_some_and(|entry| entry.body().is_some());
        let Some(session) = index.session(&summary.session_id)?.filter(|_| is_there) else { return Ok(()) };
        let mut entry = json!({ "session": session.key, "sender": session.sender, "summary": summary.seq });
        self.put_text(&mut entry, &text);
        let mut batch = Batch::new();
        batch.entry(kind::NARRATIVE, Some(&session.key), body(entry));
        self.recorder.commit(batch).map(drop)
    }
}

/// Counts and the names of rules and tools alone: no prompt, parameter or result goes to the reviewer for this.
fn facts(summary: &Summary) -> String {
    let scores = Scores::of(&summary.conduct);
    let raised = scores.indicators.iter().filter(|(_, score)| *score > 1);
    let raised: Vec<_> = raised.map(|(one, score)| json!({ "counts": one.about, "score": score })).collect();
    let minutes = (summary.last_ms - summary.first_ms) / 60_000;
    json!({ "minutes": minutes, "counts": summary.conduct, "risk_from_1_to_10": scores.risk, "raised_indicators": raised })
        .to_string()
}
