//! A profile's tools. Each is of a general kind, which says what it does and which parameters it takes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Profile, ensure, find};
use crate::problem::{Mistake, suggest};

const MAX_TEXT_CHARS: usize = 2000;
/// Firmware reads a command into a small buffer.
const MAX_SENT_CHARS: usize = 64;
const HOURS_IN_TEN_YEARS: f64 = 87_660.0;
/// A command has these fields of its own.
const RESERVED: [&str; 5] = ["id", "actuator", "expires", "stop", "heartbeat"];
const MAX_PROBE_SECONDS: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Reading,
    History,
    Diagnosis,
    Explanation,
    Evidence,
    Hardware,
    Recall,
    Question,
    /// The recent samples of a fast sensor.
    Signal,
    /// Has an instrument measure once.
    Capture,
    /// Pulses each of an actuator's channels, and compares a sensor's responses.
    Probe,
    Note,
    /// A question about a period, whose answer is kept as a note.
    Report,
    Actuator,
    Off,
    Stop,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tool {
    pub name: String,
    pub kind: Kind,
    pub about: String,
    pub actuator: Option<String>,
    #[serde(default)]
    pub sensors: Vec<String>,
    /// The parameter that says how much.
    pub amount: Option<String>,
    /// What the model is told to be and do.
    pub prompt: Option<String>,
    /// A probe's channels. The first is the control.
    #[serde(default)]
    pub steps: Vec<String>,
    /// How long an actuator runs, unless the call says.
    pub seconds: Option<f64>,
    #[serde(default)]
    param: BTreeMap<String, Parameter>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Parameter {
    #[serde(rename = "type")]
    form: Form,
    about: String,
    #[serde(default)]
    required: bool,
    #[serde(default)]
    one_of: Vec<String>,
    min: Option<f64>,
    max: Option<f64>,
    /// It is sent in the place of a number that is left out, so that the hardware does not choose one.
    default: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    #[default]
    String,
    Number,
}

impl Kind {
    pub fn acts(self) -> bool {
        matches!(self, Self::Note | Self::Report | Self::Actuator | Self::Off | Self::Stop)
    }

    fn parameters(self) -> Vec<(&'static str, Parameter)> {
        let text = |about: &str| Parameter { about: about.into(), required: true, ..Parameter::default() };
        let optional = |about| Parameter { required: false, ..text(about) };
        let number = |about, min, max| Parameter {
            form: Form::Number,
            min: Some(min),
            max: Some(max),
            ..optional(about)
        };
        match self {
            Self::History | Self::Report => {
                vec![("hours", number("How far back to look: 24 unless given.", 0.01, HOURS_IN_TEN_YEARS))]
            }
            Self::Signal => vec![("seconds", number("How far back to look: 60 unless given.", 1.0, 600.0))],
            Self::Explanation => vec![("condition", text("The name of a condition."))],
            Self::Evidence => {
                let one_of = ["low", "medium", "high", "critical"].map(String::from).into();
                let risk =
                    Parameter { one_of, ..optional("How hard the action is to undo: medium unless given.") };
                vec![("claim", text("A condition, or a sensor's name with _low or _high.")), ("risk", risk)]
            }
            Self::Recall => vec![("query", text("The situation to look for."))],
            Self::Question => vec![("question", text("What to ask."))],
            Self::Note => vec![("note", text("What to keep."))],
            Self::Actuator | Self::Off => vec![("reason", optional("Why. It is kept in the history."))],
            Self::Stop => vec![("reason", text("What looks wrong."))],
            Self::Reading | Self::Diagnosis | Self::Hardware | Self::Capture | Self::Probe => Vec::new(),
        }
    }
}

impl Tool {
    fn parameters(&self) -> BTreeMap<&str, Parameter> {
        let own = self.param.iter().map(|(name, parameter)| (&**name, parameter.clone()));
        own.chain(self.kind.parameters()).collect()
    }

    /// As JSON Schema. It allows other properties, since the plugin adds its voucher.
    pub fn schema(&self) -> Value {
        let parameters = self.parameters();
        let property = |(name, Parameter { form, about, one_of, min, max, .. }): (&&str, &Parameter)| {
            let form = if *form == Form::Number { "number" } else { "string" };
            let one_of = Some(one_of).filter(|values| !values.is_empty());
            let mut property =
                json!({ "type": form, "description": about, "enum": one_of, "minimum": min, "maximum": max });
            property
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            (name.to_string(), property)
        };
        let required: Vec<_> =
            parameters.iter().filter(|(_, one)| one.required).map(|(name, _)| name).collect();
        let properties: Map<_, _> = parameters.iter().map(property).collect();
        json!({ "type": "object", "properties": properties, "required": required })
    }

    /// Strict, so that a gate and the wire cannot read one call in two ways.
    pub fn vet(&self, params: &Value) -> Result<(), String> {
        let parameters = self.parameters();
        if !params.is_object() && !params.is_null() {
            return Err(r#"the parameters must be a JSON object, such as {"name": 1}"#.into());
        }
        let mut given = params.as_object().into_iter().flat_map(Map::keys);
        if let Some(unknown) = given.find(|name| !parameters.contains_key(name.as_str())) {
            let fix = match parameters.is_empty() {
                true => "This tool takes none.".into(),
                false => suggest(unknown, parameters.keys().copied()),
            };
            return Err(format!(
                "there is no parameter `{}`. {fix}",
                unknown.chars().take(40).collect::<String>()
            ));
        }
        parameters.iter().try_for_each(|(name, parameter)| {
            let most = if self.param.contains_key(*name) { MAX_SENT_CHARS } else { MAX_TEXT_CHARS };
            parameter
                .vet(&params[name], most)
                .map_err(|fault| format!("`{name}` {fault}. {}", parameter.about))
        })
    }

    /// The call's values for the profile's own parameters, which go to the hardware.
    pub fn sent(&self, params: &Value) -> Map<String, Value> {
        let value = |(name, parameter): (&String, &Parameter)| {
            let given = params.get(name).filter(|value| !value.is_null()).cloned();
            (name.clone(), given.unwrap_or(parameter.default.into()))
        };
        let values = self.param.iter().map(value);
        values.filter(|(_, value)| !value.is_null()).collect()
    }

    pub(super) fn check(&self, profile: &Profile) -> Result<(), Mistake> {
        let needs = |key: &str, is_given: bool| {
            ensure(is_given, &format!("a tool of this kind needs `{key}`"), "Add it.")
        };
        self.sensors.iter().try_for_each(|sensor| profile.sensor_named(sensor).map(drop))?;
        let actuator = self.actuator.as_deref().map(|name| profile.actuator_named(name)).transpose()?;
        if let Some(name) = self.param.keys().find(|name| RESERVED.contains(&name.as_str())) {
            return Err((
                format!("a command has a field `{name}` of its own"),
                "Rename the parameter.".into(),
            ));
        }
        let numbers = self.param.iter().filter(|(_, one)| one.form == Form::Number && one.required);
        if let Some(amount) = &self.amount {
            find("required number for this tool named", amount, numbers.map(|(name, _)| &**name))?;
        }
        let is_in_range = self.seconds.is_none_or(|seconds| seconds > 0.0 && seconds.is_finite());
        ensure(is_in_range, "`seconds` is out of range", "Give more than 0.")?;
        match self.kind {
            Kind::Question | Kind::Report => needs("prompt", self.prompt.is_some()),
            Kind::Signal => needs("sensors", self.sensors.len() == 1),
            Kind::Capture | Kind::Off => needs("actuator", actuator.is_some()),
            Kind::Actuator => {
                needs("actuator", actuator.is_some())?;
                needs("amount", self.amount.is_some() || actuator.is_none_or(|own| own.meters.is_none()))
            }
            Kind::Probe => {
                needs("actuator`, one with a `channel", actuator.is_some_and(|own| own.channel.is_some()))?;
                needs("sensors", self.sensors.len() == 1)?;
                needs("steps", self.steps.len() > 1)?;
                needs("seconds", self.seconds.is_some())?;
                let is_short =
                    self.seconds.unwrap_or_default() * self.steps.len() as f64 <= MAX_PROBE_SECONDS;
                let fix = format!("Keep its pulses to {MAX_PROBE_SECONDS} seconds in all.");
                ensure(is_short, "the probe takes too long", &fix)
            }
            _ => Ok(()),
        }
    }
}

impl Parameter {
    fn vet(&self, value: &Value, most_chars: usize) -> Result<(), String> {
        let number = value.as_f64().unwrap_or_default();
        Err(match (value, self.form) {
            (Value::Null, _) if self.required => "is missing".into(),
            (Value::String(text), Form::String) if self.required && text.trim().is_empty() => {
                "is empty".into()
            }
            (Value::String(text), Form::String) if text.chars().count() > most_chars => {
                format!("may have {most_chars} characters at most")
            }
            (Value::String(text), Form::String) if !self.one_of.is_empty() && !self.one_of.contains(text) => {
                format!("must be one of {}", self.one_of.join(", "))
            }
            (Value::Number(_), Form::Number) if let Some(min) = self.min.filter(|min| number < *min) => {
                format!("must be at least {min}")
            }
            (Value::Number(_), Form::Number) if let Some(max) = self.max.filter(|max| number > *max) => {
                format!("must be at most {max}")
            }
            (Value::Null, _) | (Value::String(_), Form::String) | (Value::Number(_), Form::Number) => {
                return Ok(());
            }
            (_, Form::String) => "must be text".into(),
            (_, Form::Number) => "must be a number, without quotes".into(),
        })
    }
}
