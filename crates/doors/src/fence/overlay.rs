//! The text of a `creel.toml`, as it is put together.

use std::collections::{BTreeMap, HashSet};

use creel_effects::{Access, Action};
use creel_policy::{Finding, Verdict};
use toml::Value;

/// A rule's keys of which one must match, each for its own kind of effect.
const OBJECTS: [&str; 4] = ["read", "write", "delete", "host"];

#[derive(Default)]
pub(super) struct Overlay {
    rules: Vec<Rule>,
    pub(super) sandbox: BTreeMap<&'static str, Value>,
}

struct Rule {
    name: String,
    verdict: Verdict,
    reason: String,
    conditions: Vec<(&'static str, Vec<String>)>,
}

/// A rule's key and its patterns.
pub(super) type Condition<'a> = (&'static str, &'a [String]);

impl Overlay {
    pub(super) fn rule(
        &mut self,
        name: String,
        verdict: Verdict,
        reason: &str,
        conditions: &[Condition<'_>],
    ) {
        let conditions = conditions.iter().map(|(key, patterns)| (*key, patterns.to_vec())).collect();
        self.rules.push(Rule { name, verdict, reason: reason.into(), conditions });
    }

    pub(super) fn text(&self) -> String {
        let rules: String = self.rules.iter().map(Rule::text).collect();
        let keys: String = self.sandbox.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        format!("{rules}[sandbox]\n{keys}")
    }

    /// Only what could change the verdict on these findings. Loading a rule costs more than deciding by it.
    pub(super) fn text_for(self, findings: &[Finding]) -> String {
        let keys: HashSet<&str> =
            findings.iter().filter_map(|finding| key_for(&finding.effect.action)).collect();
        let is_ordinary = findings.iter().all(|finding| finding.ruling.is_none());
        let needed = self.rules.into_iter().filter_map(|mut rule| {
            let named_objects = rule.has(&OBJECTS);
            rule.conditions.retain(|(key, _)| !OBJECTS.contains(key) || keys.contains(key));
            let cannot_match =
                named_objects && !rule.has(&OBJECTS) || rule.has(&["command"]) && !keys.contains("command");
            let changes_nothing = is_ordinary && (rule.verdict == Verdict::Allow || rule.has(&["built-in"]));
            (!cannot_match && !changes_nothing).then(|| rule.text())
        });
        needed.collect()
    }
}

impl Rule {
    fn has(&self, keys: &[&str]) -> bool {
        self.conditions.iter().any(|(key, _)| keys.contains(key))
    }

    fn text(&self) -> String {
        let quoted = |text: &String| Value::from(text.as_str()).to_string();
        let (name, verdict, reason) = (quoted(&self.name), self.verdict, quoted(&self.reason));
        let mut text = format!("[[rule]]\nname = {name}\nverdict = \"{verdict}\"\nreason = {reason}\n");
        for (key, patterns) in &self.conditions {
            let mut seen = HashSet::new();
            let each: Vec<String> =
                patterns.iter().filter(|pattern| seen.insert(*pattern)).map(quoted).collect();
            text += &match each.as_slice() {
                [one] => format!("{key} = {one}\n"),
                all => format!("{key} = [\n  {},\n]\n", all.join(",\n  ")),
            };
        }
        text + "\n"
    }
}

/// The key of a rule that can match the action.
fn key_for(action: &Action) -> Option<&'static str> {
    match action {
        Action::Run(_) => Some("command"),
        Action::File(Access::Read | Access::Load, _) => Some("read"),
        Action::File(Access::Write, _) => Some("write"),
        Action::File(Access::Delete, _) => Some("delete"),
        Action::Reach(_) | Action::Fetch(_) => Some("host"),
        Action::Send(_) | Action::Hazard(..) | Action::Unknown(..) => None,
    }
}
