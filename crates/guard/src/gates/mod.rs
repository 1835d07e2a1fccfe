//! What gates remember, and their place in the pipeline. A call is charged in the commit that permits it.

mod clock;
mod declared;
mod ledger;
mod people;
mod rehearsal;
mod senses;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};

use creel_policy::gates::{Gate, Inputs, Millionths, Passage, Person, Reach};
use creel_policy::{Call, Mode, Origin, Policy, Verdict};
use creel_store::{Batch, Recorder, Result};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde_json::json;

use self::clock::{Anchor, Clocks, Moment, Timeline};
use self::declared::Declared;
pub use self::declared::DeviceGates;
use self::ledger::{Ledger, second_of_day};
pub use self::people::{GateError, GateOrder, GateStatus};
pub(crate) use self::rehearsal::Rehearsal;
use self::senses::Senses;
use crate::entries::{Judged, body, kind};
use crate::{Guard, Permit};

const LEDGERS: &str = "gate-ledger";
const ANCHOR: (&str, &str) = ("gate-clock", "anchor");
/// A clock that gains more than this has been set.
const MAX_DRIFT_MS: i64 = 1000;
/// Later, the readings that a gate went by may have changed.
const PASSAGE_LASTS_MS: u64 = 60_000;

pub(crate) struct Gates {
    timeline: Timeline,
    /// There is none until a gate has something to remember.
    anchor: Mutex<Option<Anchor>>,
    /// The anchor on disk has at least this lead.
    stored_lead: AtomicI64,
    /// By the gate's name. Locked from a call's check to its commit, so no two calls spend the same.
    ledgers: Mutex<HashMap<String, Ledger>>,
    senses: Senses,
    declared: Declared,
}

/// The gates' part of a decision.
#[derive(Serialize)]
pub(crate) struct Gated {
    inputs: Inputs,
    #[serde(flatten)]
    pub(crate) passage: Passage,
    /// To be stored if the call is permitted.
    #[serde(skip)]
    pub(crate) changes: Batch,
}

/// One call's hold on the ledgers.
pub(crate) struct Turn<'a> {
    ledgers: MutexGuard<'a, HashMap<String, Ledger>>,
    charged: Vec<(Charge, Ledger)>,
}

pub(crate) struct Charge {
    gate: String,
    amount: Millionths,
    time: i64,
    /// The time of the gate's call before.
    before: Option<i64>,
}

impl Gates {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Self::with_clocks(recorder, Clocks::of_machine())
    }

    fn with_clocks(recorder: &Recorder, clocks: Clocks) -> Result<Self> {
        let anchor =
            crate::stored::all::<Anchor, Vec<_>>(recorder, ANCHOR.0)?.pop().map(|(_, anchor)| anchor);
        Ok(Self {
            timeline: Timeline::resume(clocks, anchor.as_ref()),
            stored_lead: anchor.as_ref().map_or(i64::MIN, |anchor| anchor.lead).into(),
            anchor: Mutex::new(anchor),
            ledgers: Mutex::new(crate::stored::all(recorder, LEDGERS)?),
            senses: Senses::open(recorder)?,
            declared: Declared::default(),
        })
    }

    /// Adds the gates' word to the decision. `None` if there is no gate on the call, or a rule refuses it anyway.
    pub(crate) fn consult(&self, policy: &Policy, judged: &mut Judged<'_>) -> Option<Turn<'_>> {
        let (devices, call, ruling) = (self.declared.devices(), judged.call, &judged.decision.ruling);
        let gates: Vec<&Gate> = devices.gates(policy).filter(|gate| gate.binds(call)).collect();
        let barred = call.device.and_then(|_| self.declared.barred.read().get(&call.tool).cloned());
        let (takes_cuts, confirms) =
            (judged.trace.takes_cuts, judged.trace.confirms && call.device == Some(Reach::Acting));
        let is_enforced = policy.settings.mode == Mode::Enforce || ruling.origin == Origin::Locked;
        if gates.is_empty() && barred.is_none() && !confirms || ruling.verdict == Verdict::Deny && is_enforced
        {
            return None;
        }
        let ledgers = self.ledgers.lock();
        let now = self.timeline.now();
        let inputs = Inputs { takes_cuts, confirms, barred, ..self.inputs(&gates, &ledgers, now) };
        let passage = Passage::through(&gates, call, &inputs);
        policy.with_gates(&gates, &passage, &mut judged.decision);

        let (mut changes, mut charged) = (self.anchored(now), Vec::new());
        for (gate, (_, amount)) in gates.iter().zip(&passage.charges) {
            let mut ledger = ledgers.get(&gate.name).cloned().unwrap_or_default();
            let before = ledger.last;
            ledger.charge(gate, *amount, now);
            let cues = gate.evidence.iter().filter_map(|evidence| inputs.cues.get(&evidence.claim)).flatten();
            ledger.witnesses = cues.map(|cue| (cue.source.clone(), cue.weight)).collect();
            // Only an approval permits a call that asks.
            if gate.person == Some(Person::Consent) && passage.asks.contains(&gate.name) {
                ledger.set_consent(true, now);
            }
            changes.put(LEDGERS, &gate.name, json!(ledger).to_string());
            let time = ledger.last.unwrap_or(now.time);
            charged.push((Charge { gate: gate.name.clone(), amount: *amount, time, before }, ledger));
        }
        judged.gated = Some(Gated { inputs, passage, changes });
        Some(Turn { ledgers, charged })
    }

    fn inputs(&self, gates: &[&Gate], ledgers: &HashMap<String, Ledger>, now: Moment) -> Inputs {
        let mut inputs = Inputs { second_of_day: second_of_day(now), ..Inputs::default() };
        for gate in gates {
            let readings =
                gate.readings().filter_map(|name| Some((name.clone(), self.senses.reading(name, now)?)));
            inputs.readings.extend(readings);
            let claims = gate.evidence.iter().map(|evidence| &evidence.claim);
            inputs.cues.extend(claims.map(|claim| (claim.clone(), self.senses.cues(claim, now))));
            if let Some(ledger) = ledgers.get(&gate.name) {
                inputs.ledgers.insert(gate.name.clone(), ledger.spending(gate, now));
                inputs.consents.extend(ledger.has_consent(now).then(|| gate.name.clone()));
            }
        }
        inputs
    }

    /// A batch for anything that holds a time, since the timeline must never resume before that.
    fn anchored(&self, now: Moment) -> Batch {
        let (mut batch, mut anchor) = (Batch::new(), self.anchor.lock());
        *anchor = Some(self.timeline.anchor(now, anchor.as_ref()));
        batch.put(ANCHOR.0, ANCHOR.1, json!(*anchor).to_string());
        batch
    }

    /// Notes a clock that was set forward, so that a reboot does not take the jump for time that has passed.
    pub(crate) fn keep_up(&self, recorder: &Recorder) -> Result<()> {
        if self.anchor.lock().is_none() {
            return Ok(());
        }
        let (_no_charge_meanwhile, now) = (self.ledgers.lock(), self.timeline.now());
        if now.lead() - MAX_DRIFT_MS > self.stored_lead.load(Ordering::Relaxed) {
            recorder.commit(self.anchored(now))?;
            self.stored_lead.store(now.lead(), Ordering::Relaxed);
        }
        Ok(())
    }
}

impl Turn<'_> {
    /// Once the permit is on disk.
    pub(crate) fn charge(mut self) -> Vec<Charge> {
        let keep = |(charge, ledger): (Charge, Ledger)| {
            self.ledgers.insert(charge.gate.clone(), ledger);
            charge
        };
        std::mem::take(&mut self.charged).into_iter().map(keep).collect()
    }
}

impl Guard {
    /// By the clock, which tests can shift.
    pub fn now(&self) -> Timestamp {
        self.gates.timeline.now().wall
    }

    /// For lengths of time: it goes on while the machine sleeps, and ignores a clock that is set.
    pub fn steady_ms(&self) -> i64 {
        self.gates.timeline.now().time
    }

    /// Whether a permit that was given ahead of its call may still be used.
    pub fn is_current(&self, permit: &Permit, call: &Call) -> bool {
        let now = self.gates.timeline.now();
        permit.charges.iter().all(|charge| now.since(charge.time) < PASSAGE_LASTS_MS)
            && self.restraint_since(call).is_none()
    }

    /// Gives back what a permit was charged. It is only for a call of which nothing can have reached its tool.
    pub fn refund(&self, permit: Permit, why: &str) {
        let (mut ledgers, mut batch) = (self.gates.ledgers.lock(), Batch::new());
        let (decision, mut gates) = (permit.decision(), Vec::new());
        for Charge { gate, amount, time, before } in permit.charges {
            let ledger = ledgers.entry(gate.clone()).or_default();
            ledger.refund(time, amount, before);
            batch.put(LEDGERS, &gate, json!(ledger).to_string());
            gates.push(gate);
        }
        if !gates.is_empty() {
            let entry = json!({ "action": "refund", "decision": decision, "gates": gates, "reason": why });
            batch.entry(kind::GATE, None, body(entry));
            // If it is lost, the call only counts as spent.
            let _ = self.recorder.commit_later(batch);
        }
    }
}
