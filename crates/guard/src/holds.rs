//! The one queue of holds. Each change is on disk, with the entry that accounts for it, before it counts.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use creel_store::{Batch, Receipt, Recorder};
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use serde_json::json;

use crate::clock::is_yet_to_come;
use crate::entries::{Fate, Judged, body, kind};
use crate::events::Listeners;
use crate::hold::from_now;
use crate::{Answer, AnswerError, Event, Hold, Review, Scope};

/// More than anyone answers. A runaway agent's further asks are refused.
pub(crate) const MAX_HOLDS: usize = 1000;
/// Time enough for a waiting call to take its answer.
const MIN_ANSWER_LIFE: Duration = Duration::from_secs(1);
const SPACE: &str = "hold";

pub(crate) struct Holds {
    /// By the keyed hash of the call.
    slots: Mutex<HashMap<String, Slot>>,
    changed: Condvar,
    /// The latest to end, each with its id and its word, for whoever answers second.
    ended: Mutex<VecDeque<(String, &'static str, Option<Answer>)>>,
    listeners: Arc<Listeners>,
}

#[derive(Clone)]
struct Slot {
    hold: Hold,
    waiters: usize,
    /// When a call was last told that it is held, until that starts to wait.
    told: Option<Instant>,
}

/// Lets another thread end a wait.
#[derive(Default)]
pub struct Waiter {
    left: AtomicBool,
    withdraws: AtomicBool,
    pub(crate) on_hold: Option<OnHold>,
}

type OnHold = Box<dyn Fn(&Hold) + Send + Sync>;

impl Waiter {
    /// It is told of each hold before the wait for it starts.
    pub fn telling(on_hold: impl Fn(&Hold) + Send + Sync + 'static) -> Self {
        Self { on_hold: Some(Box::new(on_hold)), ..Self::default() }
    }

    pub fn has_left(&self) -> bool {
        self.left.load(Ordering::SeqCst)
    }
}

/// What the queue says to a call that the rules ask about.
pub(crate) enum Turn {
    Answered(Answer, Receipt, Option<Review>),
    /// With whether this call made it.
    Pending(Box<Hold>, bool),
    Full,
}

pub enum HoldProgress {
    Waiting,
    /// The call may be admitted afresh.
    Answered(Answer),
    /// It ended unanswered, or its answer was used or has lapsed.
    Over,
}

pub(crate) enum Waited {
    /// With the answer, if that is still known.
    Answered(Option<Answer>),
    Unanswered,
    Expired,
}

impl Holds {
    pub(crate) fn open(recorder: &Recorder, listeners: Arc<Listeners>) -> creel_store::Result<Self> {
        let stored: Vec<(String, Hold)> = crate::stored::all(recorder, SPACE)?;
        let slots =
            stored.into_iter().map(|(key, hold)| (key, Slot { hold, waiters: 0, told: None })).collect();
        Ok(Self { slots: Mutex::new(slots), changed: Condvar::new(), ended: Mutex::default(), listeners })
    }

    /// Records the decision, and uses up the answer if there is one. `make` gives the hold, if a new one is needed.
    pub(crate) fn present(
        &self,
        recorder: &Recorder,
        judged: &Judged<'_>,
        make: impl Fn() -> Hold,
    ) -> creel_store::Result<Turn> {
        let hash =
            |is_anonymous| hex::encode(recorder.keyed_hash("hold", judged.identity(is_anonymous).as_bytes()));
        let (own, anonymous) = (hash(false), hash(true));
        // Finding the narrowest rule takes long, and answers must not wait for that.
        let is_known = self.slots.lock().contains_key(&own);
        let made = (!is_known).then(&make);
        let mut slots = self.slots.lock();
        self.expire_in(&mut slots, recorder)?;
        let is_resumed = |hold: &Hold| {
            (judged.call.sender.is_none() || judged.call.sender == hold.sender)
                && hold.answer.is_some()
                && hold.anonymous == anonymous
        };
        let key = slots.iter().find(|(_, slot)| is_resumed(&slot.hold)).map_or(own, |(key, _)| key.clone());
        let known = slots.get(&key).map(|slot| slot.hold.clone());
        if known.is_none() && slots.len() >= MAX_HOLDS {
            return recorder.commit(judged.batch(Fate::Refused, None)).map(|_| Turn::Full);
        }
        let is_new = known.is_none();
        let mut hold = match known {
            Some(hold) => hold,
            None => Hold { id: new_id(&slots)?, anonymous, ..made.unwrap_or_else(make) },
        };
        // A rule may have sent it to the team since, and then an answer from the conversation is void.
        if hold.route < judged.decision.route {
            (hold.route, hold.answer, hold.answered) = (judged.decision.route, None, None);
        }
        let Some(answer) = hold.answer.clone() else {
            let mut batch = judged.batch(Fate::Held, Some(&hold.id));
            batch.put(SPACE, &key, json!(hold).to_string());
            recorder.commit(batch)?;
            let waiters = slots.get(&key).map_or(0, |slot| slot.waiters);
            let told = (judged.call.wants.is_none() && hold.task.is_none()).then(Instant::now);
            slots.insert(key, Slot { hold: hold.clone(), waiters, told });
            if is_new && !hold.is_in_review {
                self.listeners.tell(&Event::Held(hold.clone()));
            }
            return Ok(Turn::Pending(hold.into(), is_new));
        };
        let mut batch =
            judged.batch(if answer.approved { Fate::Permitted } else { Fate::Refused }, Some(&hold.id));
        batch.delete(SPACE, &key);
        let receipt = recorder.commit(batch)?;
        slots.remove(&key);
        Ok(Turn::Answered(answer, receipt, hold.review))
    }

    /// Commits the batch, with the change to the hold if that still waits.
    pub(crate) fn amend(
        &self,
        recorder: &Recorder,
        id: &str,
        mut batch: Batch,
        change: impl FnOnce(&mut Hold),
    ) -> creel_store::Result<()> {
        let mut slots = self.slots.lock();
        if let Some((key, slot)) = slots.iter_mut().find(|(_, slot)| slot.awaits(id)) {
            change(&mut slot.hold);
            batch.put(SPACE, key, json!(slot.hold).to_string());
        }
        recorder.commit(batch).map(drop)
    }

    /// Asks a person, if the reviewer has left the hold unanswered.
    pub(crate) fn hand_over(&self, id: &str) {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.values_mut().find(|slot| slot.awaits(id) && slot.hold.is_in_review) {
            slot.hold.is_in_review = false;
            self.listeners.tell(&Event::Held(slot.hold.clone()));
        }
    }

    /// The holds that wait for a person, oldest first.
    pub(crate) fn pending(&self) -> Vec<Hold> {
        let (slots, now) = (self.slots.lock(), Timestamp::now());
        let waiting =
            slots.values().map(|slot| &slot.hold).filter(|hold| hold.answer.is_none() && hold.expires > now);
        let mut holds: Vec<Hold> = waiting.filter(|hold| !hold.is_in_review).cloned().collect();
        holds.sort_by_key(|hold| hold.created);
        holds
    }

    pub(crate) fn has_waiting(&self, session: &str) -> bool {
        let is_its = |hold: &Hold| hold.session.as_deref() == Some(session) && hold.answer.is_none();
        self.slots.lock().values().any(|slot| slot.waiters > 0 && is_its(&slot.hold))
    }

    /// Those for helpers, also while the reviewer has them.
    pub(crate) fn proposals(&self) -> Vec<Hold> {
        self.slots
            .lock()
            .values()
            .map(|slot| &slot.hold)
            .filter(|hold| hold.task.is_some())
            .cloned()
            .collect()
    }

    /// The hold, while it has no answer.
    pub(crate) fn find(&self, id: &str) -> Result<Hold, AnswerError> {
        let slots = self.slots.lock();
        let hold = &slots[&self.key_of(&slots, id)?].hold;
        Ok(hold.clone())
    }

    /// The hold, until its answer is used or lapses.
    pub(crate) fn with_answer(&self, id: &str) -> Option<Hold> {
        self.slots.lock().values().map(|slot| &slot.hold).find(|hold| hold.id == id).cloned()
    }

    pub(crate) fn progress(&self, id: &str) -> HoldProgress {
        let slots = self.slots.lock();
        match slots.values().find(|slot| slot.hold.id == id) {
            Some(slot) => slot.hold.answer.clone().map_or(HoldProgress::Waiting, HoldProgress::Answered),
            // A wider answer lives on as a rule.
            None => (self.ending(id).and_then(|(_, answer)| answer))
                .filter(|answer| answer.scope != Scope::Once)
                .map_or(HoldProgress::Over, HoldProgress::Answered),
        }
    }

    fn key_of(&self, slots: &HashMap<String, Slot>, id: &str) -> Result<String, AnswerError> {
        let id = id.trim().to_ascii_lowercase();
        let found = slots.iter().find(|(_, slot)| slot.awaits(&id));
        found.map(|(key, _)| key.clone()).ok_or_else(|| match self.ending(&id) {
            Some((word, Some(Answer { by, via, .. }))) => {
                AnswerError::Answered(format!("hold {id} was already {word} by {by} ({via})"))
            }
            Some((word, None)) => AnswerError::Answered(format!("hold {id} no longer waits: it is {word}")),
            None => AnswerError::Unknown(id),
        })
    }

    fn ending(&self, id: &str) -> Option<(&'static str, Option<Answer>)> {
        self.ended.lock().iter().find(|(own, ..)| own == id).map(|(_, word, answer)| (*word, answer.clone()))
    }

    /// `apply` may refuse the answer. It adds what else is to be stored, and gives what to do once that is on disk,
    /// which is told whether the call still waits.
    pub(crate) fn answer<Finish: FnOnce(&Hold, bool)>(
        &self,
        recorder: &Recorder,
        id: &str,
        answer: Answer,
        lasts: Duration,
        apply: impl FnOnce(&Hold, &mut Batch) -> Result<Finish, AnswerError>,
    ) -> Result<(Hold, bool), AnswerError> {
        let mut slots = self.slots.lock();
        self.expire_in(&mut slots, recorder)?;
        let key = self.key_of(&slots, id)?;
        let Slot { hold, waiters, told } = slots[&key].clone();
        let is_awaited = waiters > 0 || told.is_some_and(|told| told.elapsed() < MIN_ANSWER_LIFE);
        // A wider answer lives on in what `apply` stores, but its rule may not fit the turn that resumes the work.
        let (word, is_kept) = (
            answer.word(),
            (answer.scope == Scope::Once || !is_awaited) && hold.opens.is_none() && hold.task.is_none(),
        );
        let (answered, expires) = (Some(Timestamp::now()), from_now(lasts.max(MIN_ANSWER_LIFE)));
        let hold = Hold { answer: Some(answer), answered, expires, ..hold };
        let mut batch = Batch::new();
        add_answer(&mut batch, &hold, word);
        let finish = apply(&hold, &mut batch)?;
        if is_kept {
            batch.put(SPACE, &key, json!(hold).to_string())
        } else {
            batch.delete(SPACE, &key)
        };
        recorder.commit(batch)?;
        finish(&hold, is_awaited);
        slots.remove(&key);
        slots.extend(is_kept.then(|| (key, Slot { hold: hold.clone(), waiters, told })));
        self.tell_end(hold.clone(), word, is_awaited);
        Ok((hold, is_awaited))
    }

    fn tell_end(&self, hold: Hold, word: &'static str, was_awaited: bool) {
        let mut ended = self.ended.lock();
        ended.push_front((hold.id.clone(), word, hold.answer.clone()));
        ended.truncate(MAX_HOLDS);
        drop(ended);
        self.changed.notify_all();
        self.listeners.tell(&Event::Ended { hold, word, was_awaited });
    }

    /// Blocks until the hold is answered or expires, the time is up, or the waiter leaves.
    pub(crate) fn wait(&self, recorder: &Recorder, hold: &Hold, until: Instant, waiter: &Waiter) -> Waited {
        let mut slots = self.slots.lock();
        let key = slots.iter_mut().find(|(_, slot)| slot.hold.id == hold.id).map(|(key, slot)| {
            (slot.waiters, slot.told) = (slot.waiters + 1, None);
            key.clone()
        });
        let key = key.unwrap_or_default();
        loop {
            let left = Duration::try_from(Timestamp::now().duration_until(hold.expires)).unwrap_or_default();
            let slot = slots.get_mut(&key).filter(|slot| slot.hold.id == hold.id);
            let waited = match &slot {
                _ if waiter.left.load(Ordering::SeqCst) => Waited::Unanswered,
                Some(slot) if slot.hold.answer.is_some() => Waited::Answered(None),
                _ if left.is_zero() => Waited::Expired,
                // The answer is remembered elsewhere, or an identical call took it and this one must ask anew.
                None => Waited::Answered(self.ending(&hold.id).and_then(|(_, answer)| answer)),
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
        self.end(slots, recorder, "lapsed", |hold| hold.expires <= now || is_yet_to_come(hold.answered))
    }

    fn end(
        &self,
        slots: &mut HashMap<String, Slot>,
        recorder: &Recorder,
        word: &'static str,
        is_chosen: impl Fn(&Hold) -> bool,
    ) -> creel_store::Result<()> {
        let chosen: Vec<String> =
            slots.iter().filter(|(_, slot)| is_chosen(&slot.hold)).map(|(key, _)| key.clone()).collect();
        let mut batch = Batch::new();
        for key in &chosen {
            add_answer(batch.delete(SPACE, key), &Hold { answer: None, ..slots[key].hold.clone() }, word);
        }
        if !batch.is_empty() {
            recorder.commit(batch)?;
        }
        for key in chosen {
            let Some(Slot { hold, waiters, .. }) = slots.remove(&key) else { continue };
            if hold.answer.is_none() {
                self.tell_end(hold, word, waiters > 0);
            }
        }
        Ok(())
    }
}

impl Slot {
    fn awaits(&self, id: &str) -> bool {
        self.hold.id == id && self.hold.answer.is_none()
    }
}

fn add_answer(batch: &mut Batch, hold: &Hold, word: &str) {
    let answer = hold.answer.as_ref();
    let entry = json!({
        "hold": hold.id, "answer": word, "tool": hold.tool, "rule": hold.rule, "session": hold.session, "sender": hold.sender,
        "by": answer.map(|answer| &answer.by), "via": answer.map(|answer| &answer.via), "note": answer.map(|answer| &answer.note),
        "scope": answer.map(|answer| answer.scope), "route": hold.route,
        "rules": hold.proposal.as_ref().filter(|_| answer.is_some_and(|answer| answer.scope != Scope::Once)),
    });
    batch.entry(kind::ANSWER, hold.session.as_deref(), body(entry));
}

fn new_id(slots: &HashMap<String, Slot>) -> creel_store::Result<String> {
    loop {
        let id = format!("{:08x}", getrandom::u32().map_err(creel_store::Error::Random)?);
        if slots.values().all(|slot| slot.hold.id != id) {
            return Ok(id);
        }
    }
}
