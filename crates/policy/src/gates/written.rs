//! A `[[gate]]` table as it is written, and its way to a [`Gate`].

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{CUE_LASTS, Demand, Evidence, Fence, Gate, Hours, Person, Reserve, Risk};
use crate::rule::{Callers, Texts, param_patterns, tool_pattern};

const MAX_GATES: usize = 500;
const MAX_NAME_BYTES: usize = 100;
/// Its millionths fit a ledger many times over.
const MAX_AMOUNT: f64 = 1e12;
const USUAL_FRESH: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct WrittenGate {
    /// Its ledger goes by this, so a new name starts empty.
    name: String,
    /// The tools that it binds.
    pub(super) tool: Texts,
    /// Only the calls of these agents.
    agent: Option<Texts>,
    /// Only the calls in these senders' turns.
    sender: Option<Texts>,
    /// Only the calls from these chat services.
    channel: Option<Texts>,
    /// Only the calls whose parameters fit these patterns.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "crate::schema::Table"))]
    params: BTreeMap<String, toml::Value>,
    /// The parameter that is measured. With none, each call counts 1.
    amount: Option<String>,
    /// The amount that the tool takes when the call gives none.
    default: Option<f64>,
    /// A parameter that multiplies the amount for the budget.
    times: Option<String>,
    /// The amount's unit. One in "s", "min" or "h" is also cut to end within `hours`.
    unit: Option<String>,
    /// With `false`, too much is refused, and not cut.
    cut: Option<bool>,
    /// The most at once.
    cap: Option<f64>,
    /// The most in any window of `per`, for all sessions together.
    budget: Option<f64>,
    /// The budget's window.
    per: Option<Period>,
    /// The least time between two calls.
    cool_down: Option<Period>,
    /// A claim that independent sources must support.
    evidence: Option<WrittenEvidence>,
    /// A person must agree.
    person: Option<Person>,
    /// Conditions on readings, such as "plant.temperature < 24".
    require: Option<Texts>,
    /// How old a reading may be; 5m by default.
    fresh: Option<Period>,
    /// The local hours in which calls pass, such as "06:00-22:00".
    hours: Option<Hours>,
    /// Where a move may lead, in metres.
    path: Option<Fence>,
    /// The battery that a move must leave.
    reserve: Option<Reserve>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct WrittenEvidence {
    /// What must be so, such as "plant.soil_low".
    claim: String,
    /// It sets `score`, `sources` and `held`, where you do not.
    #[serde(default)]
    risk: Risk,
    /// The least combined strength of the cues, from 0 to 1.
    score: Option<f64>,
    /// How many must agree.
    sources: Option<usize>,
    /// For how long they must have agreed.
    held: Option<Period>,
    /// How old a cue may be. At most 6h.
    fresh: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Period(#[serde(deserialize_with = "crate::units::period")] Duration);

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}s", self.0.as_secs_f64()))
    }
}

impl From<Gate> for WrittenGate {
    fn from(gate: Gate) -> Self {
        *gate.written
    }
}

impl<'de> Deserialize<'de> for Gate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(GateVisitor)
    }
}

/// A mistake that is found while the table is read gets that table's line.
struct GateVisitor;

impl<'de> Visitor<'de> for GateVisitor {
    type Value = Gate;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a `[[gate]]` table")
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Gate, A::Error> {
        WrittenGate::deserialize(MapAccessDeserializer::new(table))?.try_into().map_err(A::Error::custom)
    }
}

impl TryFrom<WrittenGate> for Gate {
    type Error = String;

    fn try_from(written: WrittenGate) -> Result<Self, String> {
        written.check().map_err(|mistake| format!("in the gate `{}`, {mistake}", written.name))?;
        let tool = |text: &String| {
            tool_pattern(text).map_err(|(cause, _)| format!("{cause}; try a list, as in [\"a\", \"b_*\"]"))
        };
        let is_critical = written.evidence.as_ref().is_some_and(|evidence| evidence.risk == Risk::Critical);
        let counted = if written.amount.is_some() { "" } else { "calls" };
        Ok(Self {
            written: written.clone().into(),
            name: written.name,
            tools: written.tool.0.iter().map(tool).collect::<Result<_, _>>()?,
            callers: Callers::new([&written.agent, &written.sender, &written.channel]),
            params: written.params.iter().flat_map(|(key, value)| param_patterns(key, value)).collect(),
            amount: written.amount,
            default: written.default,
            times: written.times,
            unit: written.unit.unwrap_or(counted.into()),
            cuts: written.cut.unwrap_or(true),
            cap: written.cap,
            budget: written.budget.zip(written.per.map(|per| per.0)),
            cool_down: written.cool_down.map(|period| period.0),
            evidence: written.evidence.as_ref().map(WrittenEvidence::evidence),
            person: written.person.or(is_critical.then_some(Person::Confirm)),
            requirements: Texts::list(written.require.as_ref())
                .into_iter()
                .map(TryInto::try_into)
                .collect::<Result<_, _>>()?,
            fresh: written.fresh.map_or(USUAL_FRESH, |period| period.0),
            hours: written.hours,
            fence: written.path,
            reserve: written.reserve,
        })
    }
}

impl WrittenGate {
    /// A key that would have no effect is a mistake, since its writer believes that it has one.
    fn check(&self) -> Result<(), &'static str> {
        let is_amount = |number: &f64| *number > 0.0 && *number <= MAX_AMOUNT;
        let of_amount = self.cap.or(self.default).is_some() || self.times.is_some() || self.cut.is_some();
        let looks = self.require.is_some() || self.path.is_some();
        let limits = self.cap.or(self.budget).is_some() || self.cool_down.is_some() || self.hours.is_some();
        let evidence = self.evidence.as_ref().map(WrittenEvidence::evidence);
        let is_sound = |Evidence { claim, demand }: &Evidence| {
            is_name(claim) && (0.0..=1.0).contains(&demand.score) && demand.sources > 0
        };
        let mistakes = [
            (
                !(1..=MAX_NAME_BYTES).contains(&self.name.trim().len()),
                "the name is empty or too long; try a word",
            ),
            (
                of_amount && self.amount.is_none(),
                "nothing is measured; try `amount = \"PARAMETER\"`, or `budget` and `per` alone to count calls",
            ),
            (
                ![self.cap, self.budget, self.default].iter().flatten().all(is_amount),
                "a number is out of range; try one that is more than 0 and at most 1e12",
            ),
            (
                self.budget.is_some() != self.per.is_some()
                    || self.per.is_some_and(|per| per.0.as_secs() == 0),
                "`budget` and `per` go together; try `budget = 20` with `per = \"1h\"`",
            ),
            (
                self.times.is_some() && self.budget.is_none(),
                "`times` has no budget to charge; try adding `budget`",
            ),
            (
                self.fresh.is_some() && !looks,
                "`fresh` has no reading to apply to; try adding `require`, or moving it into `evidence`",
            ),
            (
                !evidence.iter().all(is_sound),
                "the evidence cannot be met; try a `claim` of one word, a `score` from 0 to 1, and 1 or more `sources`",
            ),
            (
                evidence.as_ref().is_some_and(|evidence| evidence.demand.fresh > CUE_LASTS),
                "no cue lasts as long as `fresh`; try \"6h\" or less",
            ),
            (
                self.reserve.is_some() && self.path.is_none(),
                "`reserve` knows no trip; try adding `[gate.path]`",
            ),
            (
                !self.path.iter().all(Fence::is_sound) || !self.reserve.iter().all(Reserve::is_sound),
                "a number of `path` or `reserve` is out of range; try ones above 0, and percentages below 100",
            ),
            (
                !(looks || limits || evidence.is_some() || self.person.is_some()),
                "nothing is limited; try `cap`, `budget`, `cool-down`, `require`, `hours`, `evidence` or `person`",
            ),
        ];
        mistakes.into_iter().find(|(is_made, _)| *is_made).map_or(Ok(()), |(_, mistake)| Err(mistake))
    }
}

impl WrittenEvidence {
    fn evidence(&self) -> Evidence {
        let usual = Demand::from(self.risk);
        let demand = Demand {
            score: self.score.unwrap_or(usual.score),
            sources: self.sources.unwrap_or(usual.sources),
            held: self.held.map_or(usual.held, |period| period.0),
            fresh: self.fresh.map_or(usual.fresh, |period| period.0),
        };
        Evidence { claim: self.claim.clone(), demand }
    }
}

pub(super) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// The owner's own. A dot sets a device's gates apart from them.
pub(crate) fn gates<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Gate>, D::Error> {
    let gates = Vec::<Gate>::deserialize(deserializer)?;
    if gates.len() > MAX_GATES {
        return Err(D::Error::custom(format!("there are more than {MAX_GATES} gates; try `*` in `tool`")));
    }
    for (position, Gate { name, .. }) in gates.iter().enumerate() {
        if name.contains('.') || gates[..position].iter().any(|earlier| earlier.name == *name) {
            return Err(D::Error::custom(format!(
                "the gate name `{name}` is taken or has a dot; try a plain name of its own, since its ledger goes by that"
            )));
        }
    }
    Ok(gates)
}
