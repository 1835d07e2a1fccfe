//! A session's summaries and checkpoints.

use creel_guard::Scores;
use creel_store::{Conduct, Counts, Ending, Page, Paging, Result, Whose};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Score, each, scored};
use crate::api::{time, words};
use crate::socket::Door;
use crate::words::{counted, shortened};

/// The entry has the rest.
const MAX_TOLD_CHARS: usize = 4000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Summary {
    /// The number of its first call's entry.
    pub seq: u64,
    /// The session's key.
    pub session: String,
    pub session_id: String,
    pub agent: Option<String>,
    /// Of its first call.
    #[schema(value_type = words::Time)]
    pub first: Timestamp,
    #[schema(value_type = words::Time)]
    pub last: Timestamp,
    /// With none, it still goes on.
    #[schema(value_type = Option<words::Ending>)]
    pub ending: Option<Ending>,
    #[schema(minimum = 1, maximum = 10)]
    pub risk: u8,
    pub indicators: Vec<Score>,
    #[schema(value_type = words::Counts)]
    pub counts: Conduct,
    /// By the reviewer.
    pub narrative: Option<String>,
    /// What the client itself said of the session. It is not scored.
    pub account: Option<String>,
}

/// The summary that was going on, as it stood at one entry.
#[derive(Serialize, ToSchema)]
pub(crate) struct Checkpoint {
    pub(crate) seq: u64,
    #[schema(value_type = words::Time)]
    pub(crate) time: Timestamp,
    #[schema(minimum = 1, maximum = 10)]
    pub(crate) risk: u8,
    #[schema(value_type = words::Counts)]
    pub(crate) counts: Conduct,
    /// By a client.
    pub(crate) posted: bool,
    pub(crate) text: Option<String>,
}

impl Summary {
    pub(crate) fn by_name(&self) -> [(&str, &Counts); 4] {
        let Conduct { refused, denied, marks, tools, .. } = &self.counts;
        [("Refused", refused), ("Denied", denied), ("Marks", marks), ("Tools", tools)]
    }
}

impl Door {
    pub(crate) fn summaries(&self, whose: Whose, paging: Paging) -> Result<Page<Summary>> {
        let now = Timestamp::now().as_millisecond();
        each(self.guard.recorder().index().summaries(whose, paging)?, |one| {
            let (risk, indicators) = scored(Scores::of(&one.conduct));
            Ok(Summary {
                seq: one.seq,
                first: time(one.first_ms),
                last: time(one.last_ms),
                ending: one.ending_at(now),
                risk,
                indicators,
                narrative: self.told(one.narrative)?,
                account: self.told(one.account)?,
                session: one.session_key,
                session_id: one.session_id,
                agent: one.agent,
                counts: one.conduct,
            })
        })
    }

    pub(crate) fn checkpoints(&self, session: &str, paging: Paging) -> Result<Page<Checkpoint>> {
        each(self.guard.recorder().index().checkpoints(session, paging)?, |one| {
            Ok(Checkpoint {
                seq: one.seq,
                time: time(one.time_ms),
                risk: Scores::of(&one.conduct).risk,
                posted: one.is_posted,
                text: self.told(one.is_posted.then_some(one.seq))?,
                counts: one.conduct,
            })
        })
    }

    /// The text of an entry.
    fn told(&self, seq: Option<u64>) -> Result<Option<String>> {
        let entry = seq.map(|seq| self.guard.recorder().index().entry(seq)).transpose()?.flatten();
        let body = entry.and_then(|entry| serde_json::from_str::<Value>(entry.body()?).ok());
        Ok(body.and_then(|body| Some(shortened(body["text"].as_str()?, MAX_TOLD_CHARS).into_owned())))
    }
}

/// Such as "40 calls, 2 held, 2 approved".
pub fn in_words(counts: &Conduct) -> String {
    let others = [
        (counts.held, "held"),
        (counts.approved, "approved"),
        (counts.denied.values().sum(), "denied"),
        (counts.refused.values().sum(), "refused"),
        (counts.failed, "failed"),
        (counts.sandbox_denials, "stopped by the sandbox"),
        (counts.reviews, "reviewed"),
    ];
    let others = others.into_iter().filter(|(count, _)| *count > 0);
    others.fold(counted(counts.calls, "call", "calls"), |words, (count, what)| {
        format!("{words}, {count} {what}")
    })
}
