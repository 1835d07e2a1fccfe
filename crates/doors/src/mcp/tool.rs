//! How Creel's own servers describe their tools, and read their arguments.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::Viewer;

pub(super) struct Server {
    pub(super) name: &'static str,
    pub(super) path: &'static str,
    pub(super) about: &'static str,
    pub(super) tools: &'static [Tool],
}

/// It only reads.
pub(super) struct Tool {
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    pub(super) about: &'static str,
    pub(super) parameters: &'static [Parameter],
    /// Gives an object. It blocks.
    pub(super) run: fn(&Viewer<'_>, &Arguments<'_>) -> Result<Value>,
}

pub(super) struct Parameter {
    name: &'static str,
    /// As JSON Schema names it. An integer is never negative.
    kind: &'static str,
    is_required: bool,
    about: &'static str,
}

pub(super) struct Arguments<'a>(&'a Value);

const USUAL_ITEMS: u64 = 20;
const MAX_ITEMS: u64 = 50;
pub(super) const LIMIT: Parameter =
    optional("limit", "integer", "How many at most: 20 unless given, and never over 50.");
pub(super) const BEFORE: Parameter =
    optional("before", "integer", "For the next page, the `next` of the last one.");

pub(super) const fn optional(name: &'static str, kind: &'static str, about: &'static str) -> Parameter {
    Parameter { name, kind, is_required: false, about }
}

pub(super) const fn required(name: &'static str, kind: &'static str, about: &'static str) -> Parameter {
    Parameter { name, kind, is_required: true, about }
}

impl Tool {
    /// It allows other properties, since the plugin adds its voucher.
    pub(super) fn schema(&self) -> Map<String, Value> {
        let property =
            |one: &Parameter| (one.name.into(), json!({ "type": one.kind, "description": one.about }));
        let needed: Vec<_> =
            self.parameters.iter().filter(|one| one.is_required).map(|one| one.name).collect();
        let properties = Value::Object(self.parameters.iter().map(property).collect());
        Map::from_iter([
            ("type".into(), "object".into()),
            ("properties".into(), properties),
            ("required".into(), needed.into()),
        ])
    }

    pub(super) fn checked<'a>(&self, arguments: &'a Value) -> Result<Arguments<'a>> {
        for Parameter { name, kind, is_required, about } in self.parameters {
            match (&arguments[name], *kind) {
                (Value::Null, _) => ensure!(!is_required, "`{name}` is missing. {about}"),
                (Value::String(_), "string") | (Value::Object(_), "object") => {}
                (number, "integer") if number.is_u64() => {}
                _ => bail!("`{name}` must be of the type {kind}, and not negative. {about}"),
            }
        }
        Ok(Arguments(arguments))
    }
}

impl Arguments<'_> {
    pub(super) fn value(&self, name: &str) -> &Value {
        &self.0[name]
    }

    /// Empty if it is not given.
    pub(super) fn text(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_default().trim()
    }

    pub(super) fn number(&self, name: &str) -> Option<u64> {
        self.0[name].as_u64()
    }

    pub(super) fn limit(&self) -> usize {
        self.number("limit").unwrap_or(USUAL_ITEMS).clamp(1, MAX_ITEMS) as usize
    }
}
