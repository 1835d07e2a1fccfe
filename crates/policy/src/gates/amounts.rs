//! The numbers in a call: reading them, and cutting them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_same_key;

/// Ledgers count in whole numbers, so that no rounding adds up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millionths(pub u64);

/// It is in the record, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    pub gate: String,
    pub param: String,
    pub from: f64,
    pub to: f64,
    pub unit: String,
    /// Words that follow the gate's name.
    pub why: String,
}

impl Millionths {
    pub fn of(amount: f64) -> Self {
        Self((amount * 1e6).round() as u64)
    }

    pub fn amount(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gate, param, from, to, unit, why } = self;
        write!(f, "{param} was cut from {} to {}: gate `{gate}` {why}.", shown(*from, ""), shown(*to, unit))
    }
}

pub(super) fn shown(amount: f64, unit: &str) -> String {
    let number = if amount < 1e15 { amount.to_string() } else { format!("{amount:e}") };
    let unit = if (&*number, unit) == ("1", "calls") { "call" } else { unit };
    [&number, unit].join(" ").trim_end().into()
}

/// The number under a dotted key, or `None` if the call leaves it out. Tools take numbers in quotes too.
pub(super) fn number(params: &Value, key: &str) -> Result<Option<f64>, String> {
    let mut value = params;
    for part in key.split('.') {
        let mut named = value.as_object().into_iter().flatten().filter(|(name, _)| is_same_key(name, part));
        match (named.next(), named.next()) {
            (Some((_, field)), None) => value = field,
            (Some(_), Some(_)) => return Err(format!("`{key}` is given twice, in two spellings")),
            (None, _) if value.is_object() || value.is_null() => return Ok(None),
            (None, _) => return Err(format!("`{key}` must be a number")),
        }
    }
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    match number.filter(|number| number.is_finite()) {
        None if !value.is_null() => Err(format!("`{key}` must be a number")),
        number => Ok(number),
    }
}

pub(super) fn positive(params: &Value, key: &str) -> Result<Option<f64>, String> {
    match number(params, key)? {
        Some(number) if number <= 0.0 => Err(format!("`{key}` must be more than 0")),
        number => Ok(number),
    }
}

/// For a key that [`number`] has read. It keeps the call's spelling, and its quotes.
pub(super) fn set(params: &mut Value, key: &str, amount: f64) {
    let field = key.split('.').fold(params, |value, part| {
        let own = value.as_object().into_iter().flatten().find(|(name, _)| is_same_key(name, part));
        let own = own.map_or(part, |(name, _)| name).to_owned();
        &mut value[own]
    });
    // JavaScript gives 500.0 back as 500, and the call must still be the same.
    *field = match () {
        _ if field.is_string() => amount.to_string().into(),
        _ if amount.fract() == 0.0 => (amount as u64).into(),
        _ => amount.into(),
    };
}
