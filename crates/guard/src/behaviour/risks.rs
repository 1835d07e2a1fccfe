//! Keeps each agent's risk, which rules match, in step with the index.

use std::collections::HashMap;

use creel_store::{Batch, HOUR_MS, MAX_PAGE, Paging, Recorder, Result};
use jiff::Timestamp;

use super::scores::{Course, WINDOW_HOURS};
use crate::Guard;

/// It has the risks above 1, so that they hold from the first call after a start, whatever the index is doing.
const SPACE: &str = "agent-risk";
/// Those that were active last. A client may name any number.
const MAX_AGENTS: usize = 1000;

pub(super) struct Risks {
    known: HashMap<String, u8>,
    /// The hour for which they were counted, and how many entries there were. `None` has all counted anew.
    counted: Option<(i64, u64)>,
}

impl Risks {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self { known: crate::stored::all(recorder, SPACE)?, counted: None })
    }

    pub(super) fn each(&self) -> impl Iterator<Item = (&String, &u8)> {
        self.known.iter()
    }

    /// For an erasure. They are stored again once they have been counted without what it took.
    pub(super) fn unstore(&mut self, batch: &mut Batch) {
        for (agent, risk) in &mut self.known {
            if std::mem::replace(risk, 1) > 1 {
                batch.delete(SPACE, agent);
            }
        }
        self.counted = None;
    }

    /// Whether time alone may have changed one.
    pub(super) fn is_stale(&self, hour: i64) -> bool {
        self.counted.is_none_or(|(then, _)| then != hour && self.known.values().any(|risk| *risk > 1))
    }
}

pub fn present_hour() -> i64 {
    Timestamp::now().as_millisecond().div_euclid(HOUR_MS)
}

impl Guard {
    /// Counts anew for the agents that have done something, and once an hour for all.
    /// While the index is behind, the risks stay as they were.
    pub fn update_risks(&self) -> Result<()> {
        let (index, mut risks, hour) = (self.recorder.index(), self.behaviour.risks.lock(), present_hour());
        let (first_hour, mut page) = (hour - WINDOW_HOURS + 1, index.agents(Paging::first(MAX_PAGE))?);
        let (progress, mut fresh) = (page.progress, HashMap::new());
        if !progress.is_complete() {
            return Ok(());
        }
        let since = risks.counted.filter(|(then, _)| *then == hour).map(|(_, entries)| entries);
        loop {
            let listed = page.items.len();
            page.items.retain(|agent| {
                agent.last_seq >= since.unwrap_or(0) && agent.last_ms >= first_hour * HOUR_MS
            });
            let next = page.next.filter(|_| page.items.len() == listed && fresh.len() + listed < MAX_AGENTS);
            for agent in page.items {
                let risk = Course::of(&index.hours(&agent.name, first_hour, hour)?).at(hour).risk;
                fresh.insert(agent.name, risk);
            }
            let Some(before) = next else { break };
            page = index.agents(Paging { before: Some(before), limit: MAX_PAGE })?;
        }
        let mut batch = Batch::new();
        for (agent, _) in risks.known.extract_if(|agent, _| since.is_none() && !fresh.contains_key(agent)) {
            self.set_agent_risk(&agent, 0);
            batch.delete(SPACE, &agent);
        }
        for (agent, risk) in fresh {
            self.set_agent_risk(&agent, risk);
            match risks.known.insert(agent.clone(), risk).unwrap_or(1) {
                earlier if earlier == risk => {}
                _ if risk == 1 => _ = batch.delete(SPACE, &agent),
                _ => _ = batch.put(SPACE, &agent, risk.to_string()),
            }
        }
        risks.counted = Some((hour, progress.indexed));
        if batch.is_empty() { Ok(()) } else { self.recorder.commit_later(batch) }
    }
}
