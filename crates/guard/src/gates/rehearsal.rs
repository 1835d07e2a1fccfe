//! Gates in a replay. One that was in force has the ledger that it had then; any other starts empty, and is charged as it goes.

use std::collections::HashMap;

use creel_policy::Call;
use creel_policy::gates::{Gate, Inputs, Passage};
use jiff::Timestamp;

use super::clock::Moment;
use super::ledger::{Ledger, second_of_day};

#[derive(Default)]
pub(crate) struct Rehearsal(HashMap<String, Ledger>);

impl Rehearsal {
    /// Each gate comes with whether it was in force. `None` if one needs readings that the call's decision does not have.
    pub(crate) fn pass(
        &mut self,
        gates: &[(&Gate, bool)],
        call: &Call,
        recorded: Option<&Inputs>,
        time_ms: i64,
        has_run: bool,
    ) -> Option<Passage> {
        let now = Moment { time: time_ms, wall: Timestamp::from_millisecond(time_ms).ok()? };
        let fresh = || Inputs { second_of_day: second_of_day(now), takes_cuts: true, ..Inputs::default() };
        let mut inputs = recorded.cloned().unwrap_or_else(fresh);
        for (gate, _) in gates.iter().filter(|(_, was_in_force)| !was_in_force || recorded.is_none()) {
            let has_cues = gate.evidence.iter().all(|evidence| inputs.cues.contains_key(&evidence.claim));
            (has_cues && gate.readings().all(|name| inputs.readings.contains_key(name))).then_some(())?;
            inputs
                .ledgers
                .insert(gate.name.clone(), self.0.entry(gate.name.clone()).or_default().spending(gate, now));
        }
        let gates: Vec<&Gate> = gates.iter().map(|(gate, _)| *gate).collect();
        let passage = Passage::through(&gates, call, &inputs);
        for (gate, (name, amount)) in gates.iter().zip(&passage.charges).filter(|_| has_run) {
            self.0.entry(name.clone()).or_default().charge(gate, *amount, now);
        }
        Some(passage)
    }
}
