//! The text of a `creel.toml`, as it is put together.

use std::collections::{BTreeMap, HashSet};

use creel_policy::Verdict;
use toml::Value;

#[derive(Default)]
pub(super) struct Overlay {
    rules: String,
    pub(super) sandbox: BTreeMap<&'static str, Value>,
}

/// A rule's key and its patterns.
pub(super) type Condition<'a> = (&'static str, &'a [String]);

impl Overlay {
    pub(super) fn rule(&mut self, name: &str, verdict: Verdict, reason: &str, conditions: &[Condition<'_>]) {
        let quoted = |text: &str| Value::from(text).to_string();
        let mut lines = vec![
            "[[rule]]".to_owned(),
            format!("name = {}", quoted(name)),
            format!("verdict = \"{verdict}\""),
            format!("reason = {}", quoted(reason)),
        ];
        for (key, patterns) in conditions {
            let mut seen = HashSet::new();
            let each: Vec<String> = patterns
                .iter()
                .filter(|pattern| seen.insert(*pattern))
                .map(|pattern| quoted(pattern))
                .collect();
            lines.push(match each.as_slice() {
                [one] => format!("{key} = {one}"),
                all => format!("{key} = [\n  {},\n]", all.join(",\n  ")),
            });
        }
        self.rules += &(lines.join("\n") + "\n\n");
    }

    pub(super) fn text(self) -> String {
        let keys: String = self.sandbox.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        format!("{}[sandbox]\n{keys}", self.rules)
    }
}
