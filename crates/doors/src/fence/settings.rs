//! The values of one settings file, or of several merged.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, anyhow, bail};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use serde_json::{Value, json};

use super::keys::{Key, Kind};

/// One mistake is often repeated, and a few lines show it.
const MAX_WARNINGS: usize = 10;

/// Every value has passed its key's check.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings(BTreeMap<Key, Value>);

struct Reader<'a> {
    name: &'a str,
    text: &'a str,
    settings: Settings,
    warnings: &'a mut Vec<String>,
}

impl Settings {
    /// `name` is where errors and warnings say they are.
    pub(super) fn parse(name: &str, text: &str, warnings: &mut Vec<String>) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed = parse_to_ast(text, &CollectOptions::default(), &options)
            .map_err(|error| anyhow!("{name} is not JSON: {error}"))?;
        let mut reader = Reader { name, text, settings: Self::default(), warnings };
        match parsed.value {
            None => {}
            Some(ast::Value::Object(root)) => reader.object("", root)?,
            Some(_) => bail!("{name} must hold one object in `{{ … }}`"),
        }
        Ok(reader.settings)
    }

    /// Takes in the settings of a file that extends these.
    pub(super) fn merge(&mut self, child: &Self) {
        for (key, value) in &child.0 {
            let merged = match (key.kind, self.0.remove(key)) {
                (Kind::Switch, Some(Value::Bool(true))) => true.into(),
                (Kind::List(_), parent) => {
                    let mut seen = HashSet::new();
                    let items = parent.iter().chain([value]).filter_map(Value::as_array).flatten();
                    items.filter(|item| seen.insert(*item)).cloned().collect()
                }
                _ => value.clone(),
            };
            self.0.insert(*key, merged);
        }
    }

    pub(super) fn take_text(&mut self, key: Key) -> Option<String> {
        Some(self.0.remove(&key)?.as_str()?.trim().to_owned())
    }

    pub(super) fn choice(&self, key: Key) -> Option<bool> {
        self.0.get(&key)?.as_bool()
    }

    pub(super) fn is_on(&self, key: Key) -> bool {
        self.choice(key) == Some(true)
    }

    pub(super) fn text(&self, key: Key) -> Option<&str> {
        self.texts(key).next()
    }

    pub(super) fn texts(&self, key: Key) -> impl Iterator<Item = &str> {
        self.items(key).filter_map(Value::as_str).map(str::trim)
    }

    pub(super) fn ports(&self, key: Key) -> impl Iterator<Item = u16> {
        self.items(key).filter_map(|port| port.as_u64()?.try_into().ok())
    }

    fn items(&self, key: Key) -> impl Iterator<Item = &Value> {
        let value = self.0.get(&key).into_iter();
        value.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
    }

    /// In the form of a settings file.
    pub(super) fn to_json(&self) -> Value {
        let mut root = json!({});
        for (key, value) in &self.0 {
            *key.name.split('.').fold(&mut root, |object, name| &mut object[name]) = value.clone();
        }
        root
    }
}

impl Reader<'_> {
    /// `section` is empty or ends in a dot.
    fn object(&mut self, section: &str, object: ast::Object<'_>) -> Result<()> {
        for property in object.properties {
            let name = [section, property.name.as_str()].concat();
            let (file, before) = (self.name, &self.text[..property.start()]);
            let place = || format!("{file}:{}: `{name:.80}`", before.matches('\n').count() + 1);
            match (Key::named(&name), property.value) {
                (Some(key), value) => {
                    let value = Value::from(value);
                    if !key.is_unset(&value) {
                        key.check(&value).map_err(|mistake| anyhow!("{} {mistake}", place()))?;
                        if self.settings.0.insert(key, value).is_some() {
                            self.warn(|| Some(format!("{} is set twice, and only the last counts", place())));
                        }
                    }
                }
                (None, ast::Value::Object(inner)) if Key::is_section(&name) => {
                    self.object(&[&name, "."].concat(), inner)?;
                }
                (None, ast::Value::NullKeyword(_)) => {}
                (None, _) if Key::is_section(&name) => bail!("{} must be an object in `{{ … }}`", place()),
                (None, _) => self.warn(|| {
                    let meant = Key::meant_by(name.get(..80).unwrap_or(&name))?;
                    Some(format!("{} is no key, and is ignored; did you mean `{meant}`?", place()))
                }),
            }
        }
        Ok(())
    }

    fn warn(&mut self, warning: impl FnOnce() -> Option<String>) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.extend(warning());
        }
    }
}
