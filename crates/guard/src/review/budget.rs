//! What the reviewer has cost today. A request is paid for on disk before it is sent, so no restart forgets it.

use creel_policy::ReviewerSettings;
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

const SPACE: &str = "reviewer";
const KEY: &str = "spent";

pub(super) struct Budget(Mutex<Spent>);

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    /// In UTC.
    pub day: Date,
    pub requests: u64,
    pub tokens: u64,
}

impl Budget {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        let stored: Vec<(String, Spent)> = crate::stored::all(recorder, SPACE)?;
        let spent = stored.into_iter().find(|(key, _)| key == KEY).map(|(_, spent)| spent);
        Ok(Self(Mutex::new(spent.unwrap_or_default())))
    }

    pub(super) fn today(&self) -> Spent {
        self.0.lock().today()
    }

    /// Sets aside one request and the most that it can use. Gives the day that pays.
    pub(super) fn reserve(
        &self,
        recorder: &Recorder,
        settings: &ReviewerSettings,
        most: u64,
    ) -> std::result::Result<Date, String> {
        let mut spent = self.0.lock();
        let Spent { day, requests, tokens } = spent.today();
        let next = Spent { day, requests: requests + 1, tokens: tokens.saturating_add(most) };
        let caps = [
            ("requests-per-day", next.requests, settings.requests_per_day),
            ("tokens-per-day", next.tokens, settings.tokens_per_day),
        ];
        if let Some((name, _, cap)) = caps.iter().find(|(_, wanted, cap)| wanted > cap) {
            return Err(format!(
                "today's budget is spent; wait for midnight UTC, or raise `{name}` from {cap}"
            ));
        }
        recorder.commit(next.batch()).map_err(|error| format!("its cost cannot be recorded: {error}"))?;
        *spent = next;
        Ok(day)
    }

    /// Puts what a request has used in the place of what was set aside.
    pub(super) fn settle(&self, recorder: &Recorder, day: Date, reserved: u64, used: u64) {
        let mut spent = self.0.lock();
        if spent.day == day {
            spent.tokens = spent.tokens.saturating_sub(reserved).saturating_add(used);
            // If this is lost, what was set aside stands.
            let _ = recorder.commit_later(spent.batch());
        }
    }
}

impl Spent {
    fn today(self) -> Self {
        let day = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        if self.day == day { self } else { Self { day, ..Self::default() } }
    }

    fn batch(self) -> Batch {
        let mut batch = Batch::new();
        batch.put(SPACE, KEY, json!(self).to_string());
        batch
    }
}
