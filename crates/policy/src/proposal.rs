//! The narrowest rules that would let a held call run without asking.

use creel_effects::{Access, Action, Effect, Launch, Run, Step, Venue, Zone, hole};
use serde_json::Value;

use crate::built_in::{ANOTHER_ROUTE, CHANGED_TOOLS};
use crate::confine::{Denial, Wanted};
use crate::elsewhere::WithoutDisk;
use crate::{
    Call, Decision, Finding, Machine, Origin, Policy, Ruling, Verdict, literal_pattern, usual_tool_name,
};

/// Nobody would read more before agreeing.
const MAX_RULES: usize = 6;
const MAX_VALUE_BYTES: usize = 1000;
/// They do not say what is acted on.
const TIMING: [&str; 5] = ["timeout", "timeoutMs", "timeoutSeconds", "yieldMs", "title"];
/// What a message says differs each time. Where it goes is what is agreed to.
const WORDING: [&str; 5] = ["message", "text", "caption", "body", "subject"];

/// One `[[rule]]` table, as keys and values.
type Conditions = Vec<(String, toml::Value)>;

impl Policy {
    /// As TOML, which is the same for calls that need the same. `None` when no rule can say what the call does.
    pub fn proposal(&self, call: &Call, machine: Machine<'_>) -> Option<String> {
        let mut rules = String::new();
        for _ in 0..=MAX_RULES {
            let decision = self.decide_with(&rules, call, machine).ok()?;
            match decision.ruling.verdict {
                Verdict::Allow => return Some(rules).filter(|rules| !rules.is_empty()),
                Verdict::Ask
                    if call.wants.is_none()
                        && ![ANOTHER_ROUTE.name, CHANGED_TOOLS.name].contains(&&*decision.ruling.rule)
                        && !decision.ruling.is_about_confinement() => {}
                _ => return None,
            }
            let (ruling, conditions) = match decision.stops().next() {
                Some(stop) => (stop.ruling.as_ref()?, self.conditions(stop, &decision, call, machine)?),
                None => (&decision.ruling, of_whole_call(call)?),
            };
            rules = [rules, table(ruling, conditions, call)].join("\n").trim_start().to_owned();
        }
        None
    }

    fn conditions(
        &self,
        stop: &Finding,
        decision: &Decision,
        call: &Call,
        machine: Machine<'_>,
    ) -> Option<Conditions> {
        let without_disk = WithoutDisk(machine.facts);
        let machine = machine.of(call, &without_disk);
        let one = |key: &str, value: &str| Some(vec![(key.to_owned(), value.into())]);
        match &stop.effect.action {
            Action::Unknown(..) => None,
            Action::File(_, target) if target.path.contains(hole::is_open) => None,
            Action::File(access, target) if hole::is_known(&target.path) && target.zone != Zone::Remote => {
                // One file is seldom the last that is written in a folder.
                let folder = || Denial::new(Wanted::Write, &target.path).widened(machine.places).object;
                let is_plain_write = *access == Access::Write && target.class.is_none() && !target.tree;
                let is_default = stop.ruling.as_ref()?.origin == Origin::BuiltIn;
                let path = if is_plain_write && is_default { folder() } else { target.path.clone() };
                let key = if *access == Access::Load { "read" } else { stop.effect.action.kind() };
                one(key, &literal_pattern(&path))
            }
            Action::Reach(host) | Action::Fetch(host) if hole::is_known(&host.name) => {
                one("host", &host.name)
            }
            _ => match self.command_behind(&stop.effect, decision, call, machine) {
                Some((command, folder)) => {
                    Some([one("command", &command)?, one("in", &folder)?, vec![exact()]].concat())
                }
                // The script may be another by the next call.
                None if decision.findings.iter().any(|finding| finding.effect.script.is_some()) => None,
                None => of_whole_call(call),
            },
        }
    }

    /// The one command, with its folder, that has the effect by its own words, and not by its input or its neighbours.
    fn command_behind(
        &self,
        effect: &Effect,
        decision: &Decision,
        call: &Call,
        machine: Machine<'_>,
    ) -> Option<(String, String)> {
        let cause = || Some(&decision.findings[effect.cause?].effect.action);
        let Run { program, args, folder: own, .. } =
            [Some(&effect.action), cause()].into_iter().find_map(|action| match action {
                Some(Action::Run(run)) if run.venue == Venue::Local => Some(run),
                _ => None,
            })?;
        let words = || [program].into_iter().chain(args).map(String::as_str);
        let command = Launch::of_words(words()).command;
        let folder = call.folder.as_ref().unwrap_or(&call.workspace);
        let alone = self.effects(
            &[Step::Shell(Launch { folder: Some(own.clone()), ..Launch::new(command.clone()) })],
            &call.workspace,
            folder,
            machine,
        );
        let is_own = words().chain([own.as_str()]).all(hole::is_known)
            && alone.iter().any(|own| own.action == effect.action);
        (is_own && command.len() <= MAX_VALUE_BYTES).then(|| (command.to_string(), own.clone()))
    }
}

fn exact() -> (String, toml::Value) {
    ("exact".into(), true.into())
}

fn of_whole_call(call: &Call) -> Option<Conditions> {
    let mut conditions = vec![("tool".into(), usual_tool_name(&call.tool).into())];
    conditions.extend(telling_params(call)?.into_iter().map(|(key, value)| (format!("params.{key}"), value)));
    conditions.push(exact());
    Some(conditions)
}

/// By their dotted keys. `None` if a rule cannot say one of them.
pub(crate) fn telling_params(call: &Call) -> Option<Conditions> {
    let is_message = call.tool == "message" || call.tool.split('_').any(|word| word == "send");
    let is_task = |name: &str| name == "task" && call.tool == crate::own_tools::DISPATCH_HELPER;
    let is_idle =
        |name: &str| TIMING.contains(&name) || is_message && WORDING.contains(&name) || is_task(name);
    let mut conditions = Vec::new();
    let mut fields = call.params.as_object()?.iter().filter(|(name, _)| !is_idle(name));
    fields.try_for_each(|(name, value)| add_params(name, name, value, &mut conditions)).map(|()| conditions)
}

fn add_params(name: &str, key: &str, value: &Value, conditions: &mut Conditions) -> Option<()> {
    let scalar = |value: &Value| match value {
        Value::String(text) => (text.len() <= MAX_VALUE_BYTES).then(|| text.trim().to_owned()),
        Value::Object(_) | Value::Array(_) => None,
        other => Some(other.to_string()),
    };
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)).then_some(())?;
    let own = match value {
        Value::Object(fields) => {
            return fields
                .iter()
                .try_for_each(|(name, field)| add_params(name, &format!("{key}.{name}"), field, conditions));
        }
        Value::Array(items) => items.iter().map(scalar).collect::<Option<Vec<_>>>()?.into(),
        other => scalar(other)?.into(),
    };
    conditions.push((key.into(), own));
    Some(())
}

/// It holds only for whoever made the call.
fn table(lifted: &Ruling, conditions: Conditions, call: &Call) -> String {
    let key = if lifted.origin == Origin::User { "overrides" } else { "built-in" };
    let who = [("agent", &call.agent), ("sender", &call.sender)];
    let who = who.into_iter().filter_map(|(key, name)| Some((key.to_owned(), name.as_deref()?.into())));
    let all = [(key.to_owned(), (*lifted.rule).into())].into_iter().chain(conditions).chain(who);
    let lines: String = all.map(|(key, value): (_, toml::Value)| format!("{key} = {value}\n")).collect();
    let name = toml::Value::from(format!("approved-{}-{:06x}", lifted.rule, digest(&lines)));
    format!("[[rule]]\nname = {name}\nverdict = \"allow\"\n{lines}")
}

/// 24 bits that tell names apart.
pub(crate) fn digest(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)) >> 8
}
