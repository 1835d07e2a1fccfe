//! One call's way through its gates: the evidence, then the supervisor, and a person only if both would let it pass.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::amounts::{positive, set, shown};
use super::interlock::clock_time;
use super::{Cut, Gate, Inputs, Millionths, Person, spoken};
use crate::{AskRoute, Call, Decision, Origin, Policy, Ruling, Verdict};

/// The rule's name when only whoever started the run wants to be asked.
const CONFIRM: &str = "confirm";
const BARRED: &str = "device";
/// An amount in one of these is a length of time, with its seconds.
const TIME_UNITS: [(&str, f64); 6] =
    [("s", 1.0), ("seconds", 1.0), ("min", 60.0), ("minutes", 60.0), ("h", 3600.0), ("hours", 3600.0)];

/// It is in the record, so fields may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Passage {
    /// The call's, as they are cut.
    #[serde(skip)]
    pub params: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<Cut>,
    /// What it takes from each gate's ledger.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub charges: Vec<(String, Millionths)>,
    /// The gates that want a person.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub asks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<Shortfall>,
}

/// Why a call does not pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// The first that refuses.
    pub gate: String,
    pub stage: Stage,
    /// What all of them miss.
    pub missing: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Evidence,
    Subsystem,
}

impl Passage {
    /// `gates` are those that bind the call.
    pub fn through(gates: &[&Gate], call: &Call, inputs: &Inputs) -> Self {
        let mut this = Self { params: call.params.clone(), ..Self::default() };
        inputs.barred.iter().for_each(|why| this.lacks(BARRED, Stage::Subsystem, why.clone()));
        gates.iter().for_each(|gate| this.weigh(gate, inputs));
        // A budget may multiply its amount by a parameter that another gate caps, so all caps come first.
        type Step = fn(&mut Passage, &Gate, &Inputs) -> Result<(), String>;
        for step in
            [Self::cap, Self::keep_hours, Self::keep_budget, Self::interlock, Self::charge] as [Step; 5]
        {
            for gate in gates {
                if let Err(missing) = step(&mut this, gate, inputs) {
                    this.lacks(&gate.name, Stage::Subsystem, missing);
                }
            }
        }
        if this.shortfall.is_some() {
            return Self { shortfall: this.shortfall, ..Self::default() };
        }
        let asks = |gate: &&&Gate| match gate.person {
            Some(Person::Consent) => !inputs.consents.contains(&gate.name),
            person => person.is_some(),
        };
        this.asks = gates.iter().filter(asks).map(|gate| gate.name.clone()).collect();
        this.asks.extend(inputs.confirms.then(|| CONFIRM.into()));
        this
    }

    /// Sentences about the cuts, if there are any.
    pub fn adjusted(&self) -> Option<String> {
        (!self.cuts.is_empty()).then(|| self.cuts.iter().map(Cut::to_string).collect::<Vec<_>>().join(" "))
    }

    fn lacks(&mut self, gate: &str, stage: Stage, missing: String) {
        let first = || Shortfall { gate: gate.into(), stage, missing: Vec::new(), score: None };
        let all = &mut self.shortfall.get_or_insert_with(first).missing;
        all.extend((!all.contains(&missing)).then_some(missing));
    }

    fn weigh(&mut self, gate: &Gate, inputs: &Inputs) {
        let Some(evidence) = &gate.evidence else { return };
        let assessment = evidence.assess(inputs.cues.get(&evidence.claim).map_or(&[], |cues| cues));
        assessment.missing.into_iter().for_each(|missing| self.lacks(&gate.name, Stage::Evidence, missing));
        self.shortfall.iter_mut().for_each(|shortfall| _ = shortfall.score.get_or_insert(assessment.score));
    }

    fn cap(&mut self, gate: &Gate, inputs: &Inputs) -> Result<(), String> {
        let Some(cap) = gate.cap else { return Ok(()) };
        self.limit(gate, inputs, cap, format!("allows at most {} at once", shown(cap, &gate.unit)))
    }

    fn keep_hours(&mut self, gate: &Gate, inputs: &Inputs) -> Result<(), String> {
        let Some(hours) = gate.hours else { return Ok(()) };
        let outside = || format!("it is {}, and this is allowed {hours}", clock_time(inputs.second_of_day));
        let left = hours.left(inputs.second_of_day).ok_or_else(outside)?;
        match TIME_UNITS.iter().find(|(unit, _)| *unit == gate.unit && gate.amount.is_some()) {
            Some((_, seconds)) => {
                let most = self.in_steps(gate, f64::from(left) / seconds)?;
                self.limit(gate, inputs, most, format!("allows it only {hours}"))
            }
            None => Ok(()),
        }
    }

    fn keep_budget(&mut self, gate: &Gate, inputs: &Inputs) -> Result<(), String> {
        let Some((budget, per)) = gate.budget else { return Ok(()) };
        let spending = inputs.ledgers.get(&gate.name).copied().unwrap_or_default();
        let left = Millionths::of(budget).less(spending.spent);
        if self.cost(gate)? <= left {
            return Ok(());
        }
        let (budget, per) = (shown(budget, &gate.unit), spoken(per));
        let mut why = format!("has {} left of {budget} in {per}", left.amount());
        if spending.spent > Millionths(0) {
            why += &format!(
                ", and more in {}",
                spoken(Duration::from_secs(spending.frees_in_ms.div_ceil(1000)))
            );
        }
        let most = self.in_steps(gate, left.amount() / self.factor(gate)?)?;
        self.limit(gate, inputs, most, why)
    }

    fn interlock(&mut self, gate: &Gate, inputs: &Inputs) -> Result<(), String> {
        let mut missing: Vec<String> =
            gate.requirements.iter().filter_map(|one| one.check(inputs, gate.fresh).err()).collect();
        let idle = inputs.ledgers.get(&gate.name).and_then(|spending| spending.idle_ms);
        if let Some((cool_down, idle)) = gate.cool_down.zip(idle.map(Duration::from_millis))
            && idle < cool_down
        {
            missing.push(format!("the last call was {} ago, needs {}", spoken(idle), spoken(cool_down)));
        }
        match gate.fence.as_ref().map(|fence| (fence, fence.trip(&self.params, inputs, gate.fresh, idle))) {
            Some((fence, Ok([from, to]))) => {
                missing.extend(fence.breaches([from, to]));
                missing.extend(gate.reserve.iter().filter_map(|reserve| {
                    reserve.check([from, to, fence.home], &self.params, inputs, gate.fresh).err()
                }));
            }
            Some((_, Err(unknown))) => missing.push(unknown),
            None => {}
        }
        missing.into_iter().for_each(|missing| self.lacks(&gate.name, Stage::Subsystem, missing));
        Ok(())
    }

    fn charge(&mut self, gate: &Gate, _: &Inputs) -> Result<(), String> {
        self.charges.push((gate.name.clone(), self.cost(gate)?));
        Ok(())
    }

    fn limit(&mut self, gate: &Gate, inputs: &Inputs, most: f64, why: String) -> Result<(), String> {
        let (from, name) = (self.amount(gate)?, &gate.name);
        match gate.amount.as_ref().filter(|_| most > 0.0) {
            _ if from <= most => Ok(()),
            None => Err(format!("gate `{name}` {why}")),
            Some(param) if !(gate.cuts && inputs.takes_cuts) => {
                Err(format!("gate `{name}` {why}, so `{param}` may be {most} at most"))
            }
            Some(param) => {
                set(&mut self.params, param, most);
                let earlier = self.cuts.extract_if(.., |cut| cut.param == *param).last();
                let (from, unit) = (earlier.map_or(from, |cut| cut.from), gate.unit.clone());
                self.cuts.push(Cut { gate: name.clone(), param: param.clone(), from, to: most, unit, why });
                Ok(())
            }
        }
    }

    /// Rounds down, and to a whole number for a call that gave one, since its tool may take no other.
    fn in_steps(&self, gate: &Gate, most: f64) -> Result<f64, String> {
        Ok(if self.amount(gate)?.fract() == 0.0 { most.floor() } else { (most * 1e6).floor() / 1e6 })
    }

    fn amount(&self, gate: &Gate) -> Result<f64, String> {
        let Some(param) = &gate.amount else { return Ok(1.0) };
        positive(&self.params, param)?.or(gate.default).ok_or_else(|| format!("`{param}` is missing"))
    }

    fn factor(&self, gate: &Gate) -> Result<f64, String> {
        Ok(gate.times.as_ref().map_or(Ok(None), |param| positive(&self.params, param))?.unwrap_or(1.0))
    }

    /// No call is free, however little it asks for.
    fn cost(&self, gate: &Gate) -> Result<Millionths, String> {
        Ok(Millionths::of(self.amount(gate)? * self.factor(gate)?).max(Millionths(1)))
    }
}

impl Shortfall {
    fn advice(&self) -> &'static str {
        match self.stage {
            Stage::Evidence => {
                "Do not retry this call. Gather more evidence with other tools, or tell the owner what is missing."
            }
            Stage::Subsystem => {
                "Do not retry this call as it is, or try the same thing another way. Tell the owner what is missing."
            }
        }
    }

    fn reason(&self) -> String {
        match self.stage {
            Stage::Evidence => "There is not enough independent evidence for this action yet.".into(),
            Stage::Subsystem => format!("DENY: {}.", self.missing.join("; ").trim_end_matches('.')),
        }
    }

    /// What the model gets as the tool's result.
    pub fn result(&self) -> Value {
        let mut result = json!({
            "ok": false, "applied": false, "refused": self.reason(), "gate": self.stage, "rule": self.gate,
            "missing": self.missing, "advice": self.advice(),
        });
        self.score.into_iter().for_each(|score| result["score"] = score.into());
        result
    }
}

impl Policy {
    /// Adds the gates' word to the rules' decision. No rule, answer or mode loosens it.
    pub fn with_gates(&self, gates: &[&Gate], passage: &Passage, decision: &mut Decision) {
        let (verdict, rule, why, instead) = match (&passage.shortfall, passage.asks.first()) {
            (Some(shortfall), _) => {
                let why =
                    format!("The gate is shut: {}.", shortfall.missing.join("; ").trim_end_matches('.'));
                (Verdict::Deny, &shortfall.gate, why, shortfall.advice())
            }
            (None, Some(gate)) => (
                Verdict::Ask,
                gate,
                question(gates, passage, decision),
                "Go on without it, and tell the owner.",
            ),
            (None, None) => return,
        };
        let route = if decision.ruling.verdict == Verdict::Ask { decision.route } else { AskRoute::Reviewer };
        decision.route = route.max(self.settings.holds.route).max(AskRoute::Conversation);
        decision.reason.clone_from(&why);
        let (rule, why, instead) = (rule.clone().into(), why.into(), instead.into());
        decision.ruling = Ruling { verdict, rule, why, instead, origin: Origin::Locked };
    }
}

/// All that one answer settles.
fn question(gates: &[&Gate], passage: &Passage, decision: &Decision) -> String {
    let lasting = (gates.iter())
        .filter(|gate| gate.person == Some(Person::Consent) && passage.asks.contains(&gate.name))
        .map(|gate| format!("Approving also gives gate `{}` consent until midnight.", gate.name));
    let sentences = ["A person must agree to this.".into()].into_iter().chain(lasting);
    let of_rules = (decision.ruling.verdict == Verdict::Ask).then(|| decision.reason.clone());
    sentences.chain(passage.adjusted()).chain(of_rules).collect::<Vec<_>>().join(" ")
}
