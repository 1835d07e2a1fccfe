//! What a person sees of the gates, and says to them.

use std::collections::BTreeMap;

use creel_policy::gates::{Assessment, CUE_LASTS, Gate, Millionths, Person};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::LEDGERS;
use super::clock::milliseconds;
use super::declared::HUMAN;
use super::ledger::Ledger;
use crate::Guard;
use crate::entries::{body, kind};

/// How far a verdict moves the weights of its sources.
const RIGHT: f64 = 0.02;
const WRONG: f64 = -0.05;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateStatus {
    pub name: String,
    pub tools: Vec<String>,
    pub unit: String,
    pub cap: Option<f64>,
    pub budget: Option<f64>,
    pub per_seconds: Option<u64>,
    pub spent: f64,
    pub left: Option<f64>,
    pub cool_down_left_seconds: u64,
    /// `None` if it needs none.
    pub has_consent: Option<bool>,
    pub claim: Option<String>,
    pub evidence: Option<Assessment>,
    /// The readings that it needs and does not have.
    pub unread: Vec<String>,
    /// It has let no call through yet.
    #[serde(default)]
    pub is_unused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum GateOrder {
    Consent {
        gate: String,
        is_given: bool,
    },
    /// The person's own word for a claim. A strength of 0 withdraws it.
    Cue {
        claim: String,
        strength: f64,
    },
    /// Whether the sources were right about a claim.
    Verdict {
        claim: String,
        was_right: bool,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error("no gate needs {0}; `creel gate` lists what each needs")]
    Unknown(String),
    #[error("no source has said {0}, so there is none to judge")]
    NoSources(String),
    #[error("a strength is from 0 to 1")]
    Strength,
    #[error(transparent)]
    Record(#[from] creel_store::Error),
}

impl Guard {
    /// One device's, or all.
    pub fn gate_statuses(&self, device: Option<&str>) -> Vec<GateStatus> {
        let (rules, devices, senses) = (self.rules.last(), self.gates.declared.devices(), &self.gates.senses);
        let (ledgers, now) = (self.gates.ledgers.lock(), self.gates.timeline.now());
        let status = |gate: &Gate| {
            let ledger = ledgers.get(&gate.name).cloned().unwrap_or_default();
            let spending = ledger.spending(gate, now);
            let cooling = gate.cool_down.map(milliseconds).zip(spending.idle_ms);
            let cooling = cooling.map_or(0, |(period, idle)| period.unsigned_abs().saturating_sub(idle));
            let evidence = gate.evidence.as_ref();
            GateStatus {
                name: gate.name.clone(),
                tools: gate.tools.clone(),
                unit: gate.unit.clone(),
                cap: gate.cap,
                budget: gate.budget.map(|(budget, _)| budget),
                per_seconds: gate.budget.map(|(_, per)| per.as_secs()),
                spent: spending.spent.amount(),
                left: gate.budget.map(|(budget, _)| Millionths::of(budget).less(spending.spent).amount()),
                cool_down_left_seconds: cooling.div_ceil(1000),
                has_consent: (gate.person == Some(Person::Consent)).then(|| ledger.has_consent(now)),
                claim: evidence.map(|evidence| evidence.claim.clone()),
                evidence: evidence.map(|evidence| evidence.assess(&senses.cues(&evidence.claim, now))),
                is_unused: ledger.last.is_none(),
                unread: gate.readings().filter(|name| senses.reading(name, now).is_none()).cloned().collect(),
            }
        };
        let start = device.map(|device| format!("{device}.")).unwrap_or_default();
        devices.gates(&rules.policy).filter(|gate| gate.name.starts_with(&start)).map(status).collect()
    }

    /// For a verdict, it gives the sources with their new weights.
    pub fn order_gates(
        &self,
        order: &GateOrder,
        by: &str,
        via: &str,
    ) -> Result<BTreeMap<String, f64>, GateError> {
        let (rules, devices) = (self.current_rules()?, self.gates.declared.devices());
        let (gates, senses): (Vec<&Gate>, _) = (devices.gates(&rules.policy).collect(), &self.gates.senses);
        let (mut ledgers, now) = (self.gates.ledgers.lock(), self.gates.timeline.now());
        let on_claim = |claim: &str| {
            let is_on_it = |gate: &&Gate| gate.evidence.as_ref().is_some_and(|own| own.claim == claim);
            Some(gates.iter().copied().filter(is_on_it).collect::<Vec<_>>())
                .filter(|own| !own.is_empty())
                .ok_or_else(|| GateError::Unknown(format!("evidence of `{claim}`")))
        };
        let (mut batch, mut entry) = (self.gates.anchored(now), json!(order));
        (entry["by"], entry["via"]) = (by.into(), via.into());
        match order {
            GateOrder::Consent { gate, is_given } => {
                if !gates.iter().any(|own| own.name == *gate && own.person == Some(Person::Consent)) {
                    return Err(GateError::Unknown(format!("consent under the name `{gate}`")));
                }
                let mut ledger = ledgers.get(gate).cloned().unwrap_or_default();
                ledger.set_consent(*is_given, now);
                batch.put(LEDGERS, gate, json!(ledger).to_string()).entry(kind::GATE, None, body(entry));
                self.recorder.commit(batch)?;
                ledgers.insert(gate.clone(), ledger);
                Ok(BTreeMap::new())
            }
            GateOrder::Cue { strength, .. } if !(0.0..=1.0).contains(strength) => Err(GateError::Strength),
            GateOrder::Cue { claim, strength } => {
                on_claim(claim)?;
                batch.entry(kind::GATE, None, body(entry));
                self.recorder.commit(batch)?;
                self.take_cue(claim, HUMAN, (*strength, 1.0, CUE_LASTS), "");
                Ok(BTreeMap::new())
            }
            GateOrder::Verdict { claim, was_right } => {
                // An action that works ends its own cues, so the sources behind the latest one are judged.
                let acted = on_claim(claim)?.into_iter().filter_map(|gate| ledgers.get(&gate.name));
                let latest = acted.max_by_key(|ledger| ledger.last).map(|Ledger { witnesses, .. }| witnesses);
                let sources =
                    latest.filter(|witnesses| !witnesses.is_empty()).cloned().unwrap_or_else(|| {
                        senses.cues(claim, now).into_iter().map(|cue| (cue.source, cue.weight)).collect()
                    });
                if sources.is_empty() {
                    return Err(GateError::NoSources(claim.clone()));
                }
                let weights =
                    senses.reweigh(claim, sources, if *was_right { RIGHT } else { WRONG }, &mut batch);
                entry["weights"] = json!(weights);
                batch.entry(kind::GATE, None, body(entry));
                self.recorder.commit(batch)?;
                Ok(weights)
            }
        }
    }
}
