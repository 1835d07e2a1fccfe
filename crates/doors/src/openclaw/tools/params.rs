//! A tool's parameters, under every spelling of a key that OpenClaw accepts.

use std::collections::BTreeMap;

use creel_policy::is_same_key;
use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) struct Params<'a>(pub(crate) &'a Value);

impl<'a> Params<'a> {
    /// The values of all these keys, in camel or snake case.
    pub(crate) fn values(self, keys: &[&str]) -> impl Iterator<Item = &'a Value> + use<'a> {
        let fields = self.0.as_object().into_iter().flatten();
        let found: Vec<&Value> = fields
            .filter(|(name, _)| keys.iter().any(|key| is_same_key(name, key)))
            .map(|(_, value)| value)
            .collect();
        found.into_iter()
    }

    /// Those that are text, or text in a list.
    pub(crate) fn texts(self, keys: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
        self.values(keys).flat_map(items).filter_map(Value::as_str)
    }

    /// Those that are objects, or objects in a list.
    pub(crate) fn nested(self, keys: &[&str]) -> impl Iterator<Item = Self> + use<'a> {
        self.values(keys).flat_map(items).filter(|value| value.is_object()).map(Params)
    }

    /// A choice such as `action`, trimmed and in lower case.
    pub(crate) fn word(self, key: &str) -> String {
        // Of two spellings the tools take the exact one.
        let exact = self.0.get(key).and_then(Value::as_str);
        exact.or_else(|| self.texts(&[key]).next()).unwrap_or_default().trim().to_ascii_lowercase()
    }

    pub(crate) fn environment(self) -> BTreeMap<String, String> {
        let pairs = self.values(&["env"]).filter_map(Value::as_object).flatten();
        pairs
            .map(|(name, value)| {
                (name.trim().to_owned(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            })
            .collect()
    }
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
