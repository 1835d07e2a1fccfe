//! The one queue of holds. Each change is on disk, with the entry that accounts for it, before it counts.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use creel_store::{Batch, Receipt, Recorder};
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use serde_json::json;

use crate::entries::{Fate, Judged, body, kind};
use crate::hold::from_now;
use crate::openings::Openings;
use crate::{Answer, Hold, Opening};

/// More than anyone answers. A runaway agent's further asks are refused.
pub(crate) const MAX_HOLDS: usize = 1000;
/// Time enough for a waiting call to take its answer.
const MIN_ANSWER_LIFE: Duration = Duration::from_secs(1);
const SPACE: &str = "hold";

pub(crate) struct Holds {
    /// By the keyed hash of the call.
    slots: Mutex<HashMap<String, Slot>>,
    changed: Condvar,
}

struct Slot {
    hold: Hold,
    waiters: usize,
}

/// Lets another thread end a wait.
#[derive(Default)]
pub struct Waiter {
    left: AtomicBool,
    withdraws: AtomicBool,
}

/// What the queue says to a call that the rules ask about.
pub(crate) enum Turn {
    Approved(Receipt),
    Denied(Hold),
    Pending(Hold),
    Full,
}

pub(crate) enum Waited {
    Answered,
    Unanswered,
    Expired,
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error(
        "no hold `{0}` is waiting; `creel holds` lists those that are, and `creel log --kind answer` those that have ended"
    )]
    Unknown(String),
    #[error(transparent)]
    Record(#[from] creel_store::Error),
}

impl Holds {
    pub(crate) fn open(recorder: &Recorder) -> creel_store::Result<Self> {
        let stored = recorder.state(SPACE)?.into_iter();
        let slots = stored.filter_map(|(key, hold)| {
            Some((key, Slot { hold: serde_json::from_str(&hold).ok()?, waiters: 0 }))
        });
        Ok(Self { slots: Mutex::new(slots.collect()), changed: Condvar::new() })
    }

    /// Records the decision, and uses up the answer if there is one.
    pub(crate) fn present(
        &self,
        recorder: &Recorder,
        judged: &Judged<'_>,
        lifetime: Duration,
    ) -> creel_store::Result<Turn> {
        let key = hex::encode(recorder.keyed_hash("hold", judged.identity().as_bytes()));
        let mut slots = self.slots.lock();
        self.expire_in(&mut slots, recorder)?;
        let known = slots.get(&key).map(|slot| slot.hold.clone());
        if known.is_none() && slots.len() >= MAX_HOLDS {
            return recorder.commit(judged.batch(Fate::Refused, None)).map(|_| Turn::Full);
        }
        let hold = match known {
            Some(hold) => hold,
            None => Hold::new(new_id(&slots)?, judged, lifetime),
        };
        let fate = hold
            .answer
            .as_ref()
            .map_or(Fate::Held, |answer| if answer.approved { Fate::Permitted } else { Fate::Refused });
        let mut batch = judged.batch(fate, Some(&hold.id));
        if fate == Fate::Held {
            batch.put(SPACE, &key, json!(hold).to_string());
            recorder.commit(batch)?;
            slots.entry(key).or_insert_with(|| Slot { hold: hold.clone(), waiters: 0 });
            return Ok(Turn::Pending(hold));
        }
        batch.delete(SPACE, &key);
        let receipt = recorder.commit(batch)?;
        slots.remove(&key);
        Ok(if fate == Fate::Permitted { Turn::Approved(receipt) } else { Turn::Denied(hold) })
    }

    /// The holds without an answer, oldest first.
    pub(crate) fn pending(&self) -> Vec<Hold> {
        let (slots, now) = (self.slots.lock(), Timestamp::now());
        let waiting =
            slots.values().map(|slot| &slot.hold).filter(|hold| hold.answer.is_none() && hold.expires > now);
        let mut holds: Vec<Hold> = waiting.cloned().collect();
        holds.sort_by_key(|hold| hold.created);
        holds
    }

    /// The first answer counts. Also tells whether the call is still waiting for it.
    pub(crate) fn answer(
        &self,
        recorder: &Recorder,
        id: &str,
        answer: Answer,
        lasts: Duration,
        openings: &Openings,
    ) -> Result<(Hold, bool), AnswerError> {
        let mut slots = self.slots.lock();
        self.expire_in(&mut slots, recorder)?;
        let found = slots
            .iter_mut()
            .find(|(_, slot)| slot.hold.id.eq_ignore_ascii_case(id.trim()) && slot.hold.answer.is_none());
        let (key, slot) = found.ok_or_else(|| AnswerError::Unknown(id.into()))?;
        let word = if answer.approved { "approved" } else { "denied" };
        let hold =
            Hold { answer: Some(answer), expires: from_now(lasts.max(MIN_ANSWER_LIFE)), ..slot.hold.clone() };
        let mut batch = answer_entry(&hold, word);
        let (key, is_awaited, opening) = (key.clone(), slot.waiters > 0, Opening::of(&hold));
        match &opening {
            Some(opening) => opening.store(batch.delete(SPACE, &key)),
            None => _ = batch.put(SPACE, &key, json!(hold).to_string()),
        }
        recorder.commit(batch)?;
        slot.hold = hold.clone();
        if let Some(opening) = opening {
            openings.add(opening);
            slots.remove(&key);
        }
        self.changed.notify_all();
        Ok((hold, is_awaited))
    }

    /// Blocks until the hold is answered or expires, the time is up, or the waiter leaves.
    pub(crate) fn wait(&self, recorder: &Recorder, hold: &Hold, until: Instant, waiter: &Waiter) -> Waited {
        let mut slots = self.slots.lock();
        let key = slots.iter_mut().find(|(_, slot)| slot.hold.id == hold.id).map(|(key, slot)| {
            slot.waiters += 1;
            key.clone()
        });
        let key = key.unwrap_or_default();
        loop {
            let left = Duration::try_from(Timestamp::now().duration_until(hold.expires)).unwrap_or_default();
            let slot = slots.get_mut(&key).filter(|slot| slot.hold.id == hold.id);
            let waited = match &slot {
                _ if waiter.left.load(Ordering::SeqCst) => Waited::Unanswered,
                Some(slot) if slot.hold.answer.is_some() => Waited::Answered,
                _ if left.is_zero() => Waited::Expired,
                // An identical call took the answer, so this one must ask anew.
                None => Waited::Answered,
                Some(_) if Instant::now() >= until => Waited::Unanswered,
                Some(_) => {
                    self.changed
                        .wait_for(&mut slots, left.min(until.saturating_duration_since(Instant::now())));
                    continue;
                }
            };
            let is_last = slot.is_some_and(|slot| {
                slot.waiters -= 1;
                slot.waiters == 0
            });
            // What cannot be written now is left to the next expiry.
            if is_last && waiter.withdraws.load(Ordering::SeqCst) {
                let _ = self.end(&mut slots, recorder, "withdrawn", |other| other.id == hold.id);
            }
            let _ = self.expire_in(&mut slots, recorder);
            return waited;
        }
    }

    pub(crate) fn release(&self, waiter: &Waiter, withdraws: bool) {
        let _slots = self.slots.lock();
        waiter.withdraws.fetch_or(withdraws, Ordering::SeqCst);
        waiter.left.store(true, Ordering::SeqCst);
        self.changed.notify_all();
    }

    pub(crate) fn expire(&self, recorder: &Recorder) -> creel_store::Result<()> {
        self.expire_in(&mut self.slots.lock(), recorder)
    }

    pub(crate) fn withdraw(
        &self,
        recorder: &Recorder,
        is_chosen: impl Fn(&Hold) -> bool,
    ) -> creel_store::Result<()> {
        self.end(&mut self.slots.lock(), recorder, "withdrawn", is_chosen)
    }

    fn expire_in(&self, slots: &mut HashMap<String, Slot>, recorder: &Recorder) -> creel_store::Result<()> {
        let now = Timestamp::now();
        self.end(slots, recorder, "expired", |hold| hold.expires <= now && hold.answer.is_none())?;
        self.end(slots, recorder, "lapsed", |hold| hold.expires <= now)
    }

    fn end(
        &self,
        slots: &mut HashMap<String, Slot>,
        recorder: &Recorder,
        word: &str,
        is_chosen: impl Fn(&Hold) -> bool,
    ) -> creel_store::Result<()> {
        let chosen: Vec<String> =
            slots.iter().filter(|(_, slot)| is_chosen(&slot.hold)).map(|(key, _)| key.clone()).collect();
        for key in chosen {
            let mut batch = answer_entry(&Hold { answer: None, ..slots[&key].hold.clone() }, word);
            batch.delete(SPACE, &key);
            recorder.commit(batch)?;
            slots.remove(&key);
            self.changed.notify_all();
        }
        Ok(())
    }
}

fn answer_entry(hold: &Hold, word: &str) -> Batch {
    let answer = hold.answer.as_ref();
    let entry = json!({
        "hold": hold.id, "answer": word, "tool": hold.tool, "rule": hold.rule, "session": hold.session, "sender": hold.sender,
        "by": answer.map(|answer| &answer.by), "via": answer.map(|answer| &answer.via), "note": answer.map(|answer| &answer.note),
    });
    let mut batch = Batch::new();
    batch.entry(kind::ANSWER, hold.session.as_deref(), body(entry));
    batch
}

fn new_id(slots: &HashMap<String, Slot>) -> creel_store::Result<String> {
    loop {
        let id = format!("{:08x}", getrandom::u32().map_err(creel_store::Error::Random)?);
        if slots.values().all(|slot| slot.hold.id != id) {
            return Ok(id);
        }
    }
}
