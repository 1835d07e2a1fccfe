//! Behaviour over time, and full recording. The index counts; here the counts are scored and put to use.

mod narratives;
mod output;
mod posted;
mod risks;
mod scores;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use creel_store::{Batch, IDLE_MS, Recorder, Result, Summary};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use self::risks::Risks;
pub use self::risks::present_hour;
pub use self::scores::{Course, Indicator, Scores, WINDOW_HOURS, between};
use crate::Guard;
use crate::history::Histories;

/// How often to look for summaries that have gone idle, while any can.
const LOOK_MS: i64 = 60_000;

pub(crate) struct Behaviour {
    awaited: output::Awaited,
    risks: Mutex<Risks>,
    /// The index has taken in entries since the last upkeep.
    has_grown: Arc<AtomicBool>,
    /// When it last had, and when summaries were last looked for, in Unix milliseconds.
    looks: Mutex<(i64, i64)>,
    /// The summaries that the reviewer was asked about, each with the time of its last call.
    tried: Mutex<HashMap<u64, i64>>,
}

impl Behaviour {
    pub(crate) fn open(recorder: &Recorder, histories: &Histories) -> Result<Self> {
        let (risks, has_grown) = (Risks::open(recorder)?, Arc::new(AtomicBool::new(true)));
        risks.each().for_each(|(agent, risk)| histories.set_agent_risk(agent, *risk));
        let flag = has_grown.clone();
        recorder.index().listen(move |_| flag.store(true, Relaxed));
        Ok(Self {
            awaited: output::Awaited::default(),
            risks: Mutex::new(risks),
            has_grown,
            looks: Mutex::default(),
            tried: Mutex::default(),
        })
    }

    /// Until what it gives is dropped, no risk is stored and no narrative is written.
    pub(crate) fn before_erasure(
        &self,
        batch: &mut Batch,
        is_chosen: &dyn Fn(Option<&String>, Option<&String>) -> bool,
    ) -> MutexGuard<'_, impl Sized + use<>> {
        let mut risks = self.risks.lock();
        risks.unstore(batch);
        self.awaited.forget(is_chosen);
        risks
    }
}

impl Guard {
    /// Updates the risks. If the caller `can_narrate`, it gives summaries for [`Self::tell_of`].
    /// In an idle daemon it reads nothing.
    pub fn keep_up_with_behaviour(&self, can_narrate: bool) -> Result<Vec<Summary>> {
        // An erasure may hold it for long.
        let Some(is_stale) = self.behaviour.risks.try_lock().map(|risks| risks.is_stale(present_hour()))
        else {
            return Ok(Vec::new());
        };
        let (now, has_grown) =
            (Timestamp::now().as_millisecond(), self.behaviour.has_grown.swap(false, Relaxed));
        if has_grown || is_stale {
            self.update_risks()?;
        }
        let (grown, looked) = &mut *self.behaviour.looks.lock();
        if has_grown {
            (*grown, *looked) = (now, 0);
        }
        if !can_narrate || !self.has_reviewer() || now < *looked + LOOK_MS || *looked > *grown + IDLE_MS {
            return Ok(Vec::new());
        }
        let due = self.untold()?;
        if due.is_empty() {
            *looked = now;
        }
        Ok(due)
    }
}
