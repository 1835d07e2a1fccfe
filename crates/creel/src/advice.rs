//! The rules that would allow a stopped call.

use creel_effects::{Action, Effect, Zone, hole};
use creel_policy::{Decision, Finding, Origin};

const MAX_RULES: usize = 3;

/// The lines of a narrow rule for each stop. None for a call that should be rewritten instead.
pub(crate) fn allowing_rules(decision: &Decision) -> Vec<String> {
    let mut rules: Vec<Vec<String>> = Vec::new();
    for Finding { effect, ruling } in decision.stops() {
        let Some(ruling) = ruling.as_ref().filter(|ruling| ruling.origin == Origin::BuiltIn) else {
            continue;
        };
        if ["malformed", "past-limit", "unresolved"].contains(&&*ruling.rule) {
            return Vec::new();
        }
        let rule = allowing_rule(decision, effect, &ruling.rule);
        // The second line is the name, and two rules cannot share one.
        if rules.len() < MAX_RULES && rules.iter().all(|other| other[1] != rule[1]) {
            rules.push(rule);
        }
    }
    rules.concat()
}

fn allowing_rule(decision: &Decision, effect: &Effect, rule: &str) -> Vec<String> {
    let condition = match &effect.action {
        Action::File(_, target) if target.zone != Zone::Remote && !target.path.contains(hole::is_open) => {
            Some((effect.action.kind(), effect.action.object().replace('…', "*")))
        }
        Action::Reach(host) | Action::Fetch(host) if !host.name.contains(' ') => {
            Some(("host", host.name.clone()))
        }
        _ => match effect.cause.map(|cause| &decision.findings[cause].effect.action) {
            Some(Action::Run(run)) if hole::is_known(&run.program) => {
                let is_word = |word: &&String| {
                    word.starts_with(char::is_alphabetic)
                        && word.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c))
                };
                let words = [&run.program].into_iter().chain(run.args.iter().take_while(is_word).take(2));
                Some(("command", words.map(String::as_str).collect::<Vec<_>>().join(" ")))
            }
            _ => None,
        },
    };
    let name =
        condition.as_ref().map_or(rule, |(_, value)| creel_effects::base_name(value)).replace(' ', "-");
    let keys =
        [("name", format!("allow-{name}")), ("verdict", "allow".into()), ("built-in", rule.to_string())];
    let lines = keys
        .into_iter()
        .chain(condition)
        .map(|(key, value)| format!("{key} = {}", serde_json::Value::from(value)));
    ["[[rule]]".to_owned()].into_iter().chain(lines).collect()
}
