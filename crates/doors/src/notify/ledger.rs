//! What each notifier has told, and how its service is doing. It outlives the daemon.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use creel_guard::stored;
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::failure::{Failure, Next};
use super::notice::Subject;
use crate::http::client::{doubled, scattered};

const SPACE: &str = "notifier";
/// Pushover allows no sooner repeat.
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_mins(10);

/// One failure is the weather.
const FAILURES_TO_REPORT: u32 = 2;

/// By the notifier's name.
pub(super) struct Ledgers(Mutex<HashMap<String, Ledger>>);

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    /// A keyed hash of the service and the credentials that `trouble` is about.
    pub(super) destination: String,
    /// By id, the subjects that need no message.
    pub(super) settled: BTreeMap<String, Settled>,
    pub(super) last_sent: Option<Timestamp>,
    trouble: Option<Trouble>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Settled {
    /// Otherwise it was sent.
    pub(super) is_refused: bool,
    /// For a subject that comes and goes, and is no news when it comes again.
    kept_until: Option<Timestamp>,
}

/// The failures since the last success.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Trouble {
    failures: u32,
    problem: String,
    /// The service refused, so waiting will not help.
    is_refusal: bool,
    /// `None` when the service wants no more.
    next_try: Option<Timestamp>,
    #[serde(default)]
    last_failed: Timestamp,
}

impl Ledgers {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self(Mutex::new(stored::all(recorder, SPACE)?)))
    }

    /// Gives the ledger as it is after the change. That counts even if it cannot be written, so that a
    /// full disk does not repeat a message without end; `creel status` reports the disk.
    pub(super) fn update(&self, recorder: &Recorder, name: &str, change: impl FnOnce(&mut Ledger)) -> Ledger {
        let mut ledgers = self.0.lock();
        let ledger = ledgers.entry(name.into()).or_default();
        let before = ledger.clone();
        change(ledger);
        if *ledger != before {
            let mut batch = Batch::new();
            batch.put(SPACE, name, serde_json::json!(ledger).to_string());
            let _ = recorder.commit(batch);
        }
        ledger.clone()
    }

    pub(super) fn keep_only(&self, recorder: &Recorder, is_kept: impl Fn(&str) -> bool) {
        let mut batch = Batch::new();
        self.0
            .lock()
            .extract_if(|name, _| !is_kept(name))
            .for_each(|(name, _)| _ = batch.delete(SPACE, &name));
        if !batch.is_empty() {
            let _ = recorder.commit_later(batch);
        }
    }
}

impl Ledger {
    /// New credentials get a fresh start.
    pub(super) fn aim_at(&mut self, destination: String) {
        if self.destination != destination {
            self.destination = destination;
            self.forgive();
        }
    }

    /// What the service refused is worth sending again.
    pub(super) fn forgive(&mut self) {
        self.trouble = None;
        self.settled.retain(|_, settled| !settled.is_refused);
    }

    pub(super) fn keep_only(&mut self, stands: impl Fn(&str) -> bool) {
        let now = Some(Timestamp::now());
        self.settled.retain(|id, settled| stands(id) || settled.kept_until > now);
    }

    /// After the clock was set back, no pause goes on until that has caught up.
    pub(super) fn follow_clock(&mut self, now: Timestamp) {
        self.last_sent = self.last_sent.map(|sent| sent.min(now));
        if let Some(trouble) = self.trouble.as_mut().filter(|trouble| trouble.last_failed > now) {
            (trouble.last_failed, trouble.next_try) = (now, trouble.next_try.and(Some(now)));
        }
    }

    pub(super) fn sent(&mut self, subject: &Subject, time: Timestamp) {
        let kept_until = subject.is_rate_limit().then(|| time + Subject::REPEAT_AFTER);
        self.settled.insert(subject.id(), Settled { is_refused: false, kept_until });
        (self.last_sent, self.trouble) = (Some(time), None);
    }

    pub(super) fn failed(&mut self, id: String, Failure { problem, next }: Failure) {
        let earlier = self.trouble.as_ref().map_or(0, |trouble| trouble.failures);
        let pause = scattered(doubled(FIRST_RETRY, earlier, LONGEST_RETRY));
        let pause = match next {
            Next::Retry(asked) => Some(pause.max(asked.unwrap_or_default())),
            Next::Drop => {
                self.settled.insert(id, Settled { is_refused: true, kept_until: None });
                Some(pause)
            }
            Next::Stop => None,
        };
        self.trouble = Some(Trouble {
            failures: earlier.saturating_add(1),
            problem,
            is_refusal: !matches!(next, Next::Retry(_)),
            next_try: pause.map(|pause| Timestamp::now() + pause),
            last_failed: Timestamp::now(),
        });
    }

    /// When the service may next be asked, if ever.
    pub(super) fn next_try(&self) -> Option<Timestamp> {
        self.trouble.as_ref().map_or(Some(Timestamp::UNIX_EPOCH), |trouble| trouble.next_try)
    }

    pub(super) fn problem(self) -> Option<String> {
        let lasts = |trouble: &Trouble| trouble.is_refusal || trouble.failures >= FAILURES_TO_REPORT;
        self.trouble.filter(lasts).map(|trouble| trouble.problem)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_and_honour_the_service() {
        let mut ledger = Ledger::default();
        let mut pause = |next| {
            let before = Timestamp::now();
            ledger.failed("a".into(), Failure { problem: String::new(), next });
            ledger.next_try().map(|time| before.duration_until(time).as_secs())
        };
        for least in [5, 10, 20, 40, 80, 160, 320, 600, 600] {
            assert!(
                pause(Next::Retry(None)).is_some_and(|pause| (least..least * 2).contains(&pause)),
                "{least}"
            );
        }
        assert!(pause(Next::Retry(Some(Duration::from_hours(1)))) >= Some(3600));
        assert_eq!(pause(Next::Stop), None);
    }

    #[test]
    fn a_clock_that_is_set_back_silences_no_notifier() {
        let earlier = Timestamp::now() - Duration::from_hours(1000);
        for (next, next_try) in [(Next::Retry(None), Some(earlier)), (Next::Stop, None)] {
            let mut ledger = Ledger { last_sent: Some(Timestamp::now()), ..Ledger::default() };
            ledger.failed("a".into(), Failure { problem: String::new(), next });
            let before = ledger.clone();
            ledger.follow_clock(Timestamp::now());
            assert!(ledger == before);
            ledger.follow_clock(earlier);
            assert_eq!((ledger.last_sent, ledger.next_try()), (Some(earlier), next_try));
        }
    }
}
