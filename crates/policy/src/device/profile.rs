//! What a kind of device senses, drives and offers as tools.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Kind, Tool, ensure, ensure_name, find};
use crate::Problem;
use crate::gates::Gate;
use crate::problem::{File, Mistake};
use crate::units::{period, some_period};

const MAX_OF_A_KIND: usize = 64;
/// No command lasts longer than a day.
const MAX_SECONDS: f64 = 86_400.0;
const MAX_ACK_WAIT: Duration = Duration::from_mins(1);

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Profile {
    pub about: String,
    /// What its MQTT topics start with.
    pub topic: Option<String>,
    /// The sensors in a line of comma-separated numbers.
    #[serde(default)]
    pub fields: Vec<String>,
    /// How far each source of evidence is trusted.
    #[serde(default)]
    pub weights: BTreeMap<String, f64>,
    #[serde(default, rename = "sensor")]
    pub sensors: Vec<Sensor>,
    #[serde(default, rename = "actuator")]
    pub actuators: Vec<Actuator>,
    #[serde(default, rename = "condition")]
    pub conditions: Vec<Condition>,
    #[serde(default, rename = "tool")]
    pub tools: Vec<Tool>,
    #[serde(default, rename = "gate")]
    pub gates: Vec<Gate>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sensor {
    pub name: String,
    #[serde(default)]
    pub unit: String,
    /// A value outside it is a fault, and is dropped.
    pub valid: Option<[f64; 2]>,
    /// A value outside it is a sign, `NAME_low` or `NAME_high`.
    pub ideal: Option<[f64; 2]>,
    /// Sensors that share one are not independent.
    source: Option<String>,
    /// For a value that comes only on request. Otherwise its link says.
    #[serde(default, deserialize_with = "some_period")]
    pub stale_after: Option<Duration>,
    /// It is not measured, but says from 0 to 100 how well the worst of these is doing.
    #[serde(default)]
    pub score_of: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Actuator {
    pub name: String,
    /// The longest that one command may run.
    pub max_seconds: f64,
    /// If it moves an amount at a rate that the owner must measure, the unit of that amount.
    pub meters: Option<String>,
    #[serde(default = "usual_ack_wait", deserialize_with = "period")]
    pub ack_within: Duration,
    /// While it runs, so long a silence on its link sets off the emergency stop.
    #[serde(default, deserialize_with = "some_period")]
    pub watchdog: Option<Duration>,
    /// For one with several outputs, the parameters that choose one and set its level.
    pub channel: Option<String>,
    pub level: Option<String>,
    /// Where a link with `channels` publishes them.
    pub channels_topic: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(deserialize = "kebab-case", serialize = "camelCase"))]
pub struct Condition {
    pub name: String,
    pub about: String,
    /// Each that shows is a cue for it, from its sensor's source.
    pub signs: Vec<String>,
    #[serde(default)]
    pub causes: Vec<String>,
    #[serde(default)]
    pub leads_to: Vec<String>,
    #[serde(default)]
    pub treatments: Vec<String>,
}

/// Where each table of a profile stands in its file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Places {
    sensor: Vec<Spanned<toml::Table>>,
    actuator: Vec<Spanned<toml::Table>>,
    condition: Vec<Spanned<toml::Table>>,
    tool: Vec<Spanned<toml::Table>>,
    gate: Vec<Spanned<toml::Table>>,
}

type Section = fn(Places) -> Vec<Spanned<toml::Table>>;

impl Profile {
    pub(super) fn read(file: File<'_>) -> Result<Self, Problem> {
        let profile: Self = file.parse()?;
        let place = |section: Section| {
            move |(position, mistake): (usize, Mistake)| {
                let tables = section(file.parse().unwrap_or_default());
                file.problem(tables.get(position).map(Spanned::span).unwrap_or_default(), mistake)
            }
        };
        let sensor = |sensor: &Sensor| {
            sensor.score_of.iter().try_for_each(|part| profile.sensor_named(part).map(drop))?;
            sensor.check()
        };
        let condition = |condition: &Condition| {
            let signs: Vec<String> = profile.sensors.iter().flat_map(Sensor::claims).collect();
            condition
                .signs
                .iter()
                .try_for_each(|sign| find("sign", sign, signs.iter().map(String::as_str)).map(drop))
        };
        // A gate with a slip in its tool's name would bind nothing, and nobody would know.
        let gate = |gate: &Gate| {
            let binds = profile.tools.iter().any(|tool| crate::rule::names(&gate.tools, &tool.name));
            let fix = "Name a tool of this profile, without the device's name in front.";
            binds.then_some(()).ok_or(("this gate is for no tool of the profile".into(), fix.into()))
        };
        each(&profile.sensors, |one| &one.name, sensor).map_err(place(|all| all.sensor))?;
        each(&profile.actuators, |one| &one.name, Actuator::check).map_err(place(|all| all.actuator))?;
        each(&profile.conditions, |one| &one.name, condition).map_err(place(|all| all.condition))?;
        each(&profile.tools, |one| &one.name, |tool| tool.check(&profile)).map_err(place(|all| all.tool))?;
        each(&profile.gates, |one| &one.name, gate).map_err(place(|all| all.gate))?;
        profile.check().map_err(|mistake| file.problem(0..0, mistake))?;
        Ok(profile)
    }

    fn check(&self) -> Result<(), Mistake> {
        self.fields.iter().try_for_each(|field| self.sensor_named(field).map(drop))?;
        if let Some((source, _)) = self.weights.iter().find(|(_, weight)| !(0.0..=1.0).contains(*weight)) {
            return Err((
                format!("the weight of `{source}` is out of range"),
                "Give one from 0 to 1.".into(),
            ));
        }
        let can_stop = self.actuators.is_empty() || self.tools.iter().any(|tool| tool.kind == Kind::Stop);
        let fix = "Add a `[[tool]]` with `kind = \"stop\"`.";
        ensure(can_stop, "it has actuators, and no emergency stop", fix)
    }

    pub fn sensor(&self, name: &str) -> Option<usize> {
        self.sensors.iter().position(|sensor| sensor.name == name)
    }

    pub fn actuator(&self, name: &str) -> Option<&Actuator> {
        self.actuators.iter().find(|actuator| actuator.name == name)
    }

    pub(super) fn sensor_named(&self, name: &str) -> Result<usize, Mistake> {
        find("sensor", name, self.sensors.iter().map(|sensor| &*sensor.name))
    }

    pub(super) fn actuator_named(&self, name: &str) -> Result<&Actuator, Mistake> {
        Ok(&self.actuators[find("actuator", name, self.actuators.iter().map(|actuator| &*actuator.name))?])
    }
}

impl Sensor {
    pub fn source(&self) -> &str {
        self.source.as_deref().unwrap_or(&self.name)
    }

    pub fn accepts(&self, value: f64) -> bool {
        value.is_finite() && self.valid.is_none_or(|[low, high]| (low..=high).contains(&value))
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        let is_ordered =
            self.valid.iter().chain(&self.ideal).all(|[low, high]| low < high && (high - low).is_finite());
        let fix = "Give the lower number first, as in `[30, 70]`.";
        ensure(is_ordered, &format!("a range of `{}` is empty or endless", self.name), fix)
    }
}

impl Actuator {
    fn check(&self) -> Result<(), Mistake> {
        let fix = format!("Give more than 0, and at most {MAX_SECONDS}.");
        ensure(
            self.max_seconds > 0.0 && self.max_seconds <= MAX_SECONDS,
            "`max-seconds` is out of range",
            &fix,
        )?;
        let fits = !self.ack_within.is_zero() && self.ack_within <= MAX_ACK_WAIT;
        ensure(fits, "`ack-within` is out of range", "Give more than 0, and at most \"1m\".")
    }
}

/// Checks the tables of one kind, and gives the position of the first that is wrong.
fn each<T>(
    tables: &[T],
    name: impl Fn(&T) -> &String,
    check: impl Fn(&T) -> Result<(), Mistake>,
) -> Result<(), (usize, Mistake)> {
    tables.iter().enumerate().try_for_each(|(position, table)| {
        let own = name(table);
        let checked = match () {
            _ if position == MAX_OF_A_KIND => {
                Err(("there are too many of these".into(), format!("Keep to {MAX_OF_A_KIND}.")))
            }
            _ if tables[..position].iter().any(|other| name(other) == own) => {
                Err((format!("the name `{own}` is taken"), "Give each a name of its own.".into()))
            }
            _ => ensure_name(own).and_then(|()| check(table)),
        };
        checked.map_err(|mistake| (position, mistake))
    })
}

fn usual_ack_wait() -> Duration {
    Duration::from_secs(3)
}
