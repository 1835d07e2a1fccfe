//! A `[[rule]]` table as it is written, and its way to a [`Rule`].

use std::collections::BTreeMap;

use creel_effects::Effect;
use serde::Deserialize;
use toml::Spanned;

use super::{Callers, CommandPatterns, HostPatterns, PathPatterns, Rule, Texts};
use crate::flow::{History, Mark, Marks};
use crate::problem::{File, Mistake, Problem, suggest};
use crate::{AskRoute, BUILT_IN, Call, Machine, Origin, Ruling, Verdict, usual_tool_name};

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct WrittenRule {
    /// It names the rule in verdicts and in the record.
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) name: Spanned<String>,
    /// What a call that matches gets.
    verdict: Verdict,
    /// Why the rule exists. The model is told this.
    reason: Option<String>,
    /// What the model may do in place of the call.
    instead: Option<String>,
    /// Who answers an `ask`.
    #[cfg_attr(test, schemars(with = "Option<AskRoute>"))]
    route: Option<Spanned<AskRoute>>,
    /// Your `ask` rules that this `allow` rule takes the place of, for what it matches.
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    overrides: Option<Spanned<Texts>>,
    /// The commands and parameters of this `allow` rule match only as they are written.
    #[cfg_attr(test, schemars(with = "Option<bool>"))]
    exact: Option<Spanned<bool>>,
    /// The one folder in which the `command` of this `allow` rule may start.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    r#in: Option<Spanned<String>>,
    /// A program that runs, however it is wrapped, such as "git push --force".
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    command: Option<Spanned<Texts>>,
    /// Where it happens: "local", "remote", or the program that leads elsewhere, such as "ssh".
    r#where: Option<Texts>,
    /// Globs of files that are read, written or deleted. A folder covers all that is in it.
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    path: Option<Spanned<Texts>>,
    /// Globs of files that are read.
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    read: Option<Spanned<Texts>>,
    /// Globs of files that are written.
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    write: Option<Spanned<Texts>>,
    /// Globs of files that are deleted.
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    delete: Option<Spanned<Texts>>,
    /// A host that is reached: "example.com", "*.example.com" or "10.0.0.0/8".
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    host: Option<Spanned<Texts>>,
    /// What the built-in rule of this name stops.
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    built_in: Option<Spanned<Texts>>,
    /// The tool that is called.
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    tool: Option<Spanned<Texts>>,
    /// The agent that makes the call.
    agent: Option<Texts>,
    /// Whose message started the turn.
    sender: Option<Texts>,
    /// The chat service on which it came.
    channel: Option<Texts>,
    /// What the session has taken in: "untrusted", "injected", "private" or "local".
    #[cfg_attr(test, schemars(with = "Option<Texts>"))]
    marks: Option<Spanned<Texts>>,
    /// It matches when the session's risk, from 1 to 10, is at least this.
    #[cfg_attr(test, schemars(with = "Option<u8>"))]
    risk: Option<Spanned<u8>>,
    /// It matches when the agent's risk, from 1 to 10, is at least this.
    #[cfg_attr(test, schemars(with = "Option<u8>"))]
    agent_risk: Option<Spanned<u8>>,
    /// Patterns for the call's parameters, by name.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "crate::schema::Table"))]
    params: BTreeMap<String, toml::Value>,
    /// Shell commands or whole calls that it must match. They are checked when the file loads.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<serde_json::Value>"))]
    matches: Vec<Spanned<toml::Value>>,
    /// Shell commands or whole calls that it must not match.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<serde_json::Value>"))]
    misses: Vec<Spanned<toml::Value>>,
}

/// The keys of an example that is not a shell command.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    tool: String,
    #[serde(default)]
    params: serde_json::Value,
    agent: Option<String>,
    sender: Option<String>,
    channel: Option<String>,
}

impl WrittenRule {
    /// `effects_of` reads a shell command.
    pub(crate) fn compile(
        &self,
        file: File<'_>,
        machine: Machine<'_>,
        effects_of: impl Fn(&str) -> Vec<Effect>,
    ) -> Result<Rule, Problem> {
        let loosens = self.verdict == Verdict::Allow;
        let risk = |given: &Option<Spanned<u8>>| match given {
            Some(risk) if !(1..=10).contains(risk.get_ref()) => Err(file.problem(
                risk.span(),
                ("a risk is from 1 to 10".into(), "The rule matches at that risk and above.".into()),
            )),
            _ => Ok(given.as_ref().map_or(0, |risk| *risk.get_ref())),
        };
        let mut rule = Rule {
            ruling: Ruling {
                verdict: self.verdict,
                rule: self.name.get_ref().clone().into(),
                why: self
                    .reason
                    .clone()
                    .unwrap_or_else(|| "One of the owner's rules covers that.".into())
                    .into(),
                instead: self
                    .instead
                    .clone()
                    .unwrap_or_else(|| "Go on without it, or ask the owner.".into())
                    .into(),
                origin: Origin::User,
            },
            route: self.route.as_ref().map(|route| *route.get_ref()),
            overrides: Texts::list(self.overrides.as_ref().map(Spanned::get_ref)),
            leeway: super::Leeway::Full,
            is_exact: self.exact.as_ref().is_some_and(|exact| *exact.get_ref()),
            tools: Vec::new(),
            callers: Callers::new([&self.agent, &self.sender, &self.channel]),
            marks: Vec::new(),
            risks: (risk(&self.risk)?, risk(&self.agent_risk)?),
            params: self.params.iter().flat_map(|(key, value)| param_patterns(key, value)).collect(),
            commands: CommandPatterns::default(),
            places: Texts::list(self.r#where.as_ref()),
            reads: PathPatterns::default(),
            writes: PathPatterns::default(),
            deletes: PathPatterns::default(),
            hosts: HostPatterns::default(),
            built_ins: Vec::new(),
        };
        let each = |texts: &Option<Spanned<Texts>>, add: &mut dyn FnMut(&str) -> Result<(), Mistake>| {
            texts.iter().try_for_each(|texts| {
                texts
                    .get_ref()
                    .0
                    .iter()
                    .try_for_each(|text| add(text))
                    .map_err(|mistake| file.problem(texts.span(), mistake))
            })
        };
        each(&self.command, &mut |text| rule.commands.add(text, loosens, &effects_of))?;
        let folder = self.r#in.as_ref().map(|given| {
            let path = given.get_ref().trim();
            let path =
                path.strip_prefix('~').map_or(path.into(), |rest| [&machine.places.home, rest].concat());
            let mistake = (
                "`in` is the folder in which a `command` starts".into(),
                "Give its full path, and a `command`.".into(),
            );
            let is_sound = path.starts_with('/') && !rule.commands.is_empty();
            is_sound
                .then(|| creel_effects::normalise(&path).to_string())
                .ok_or_else(|| file.problem(given.span(), mistake))
        });
        rule.commands.narrow(rule.is_exact, folder.transpose()?);
        rule.commands.complete(loosens);
        for (key, span, verdict) in [
            ("route", self.route.as_ref().map(Spanned::span), Verdict::Ask),
            ("overrides", self.overrides.as_ref().map(Spanned::span), Verdict::Allow),
            ("in", self.r#in.as_ref().map(Spanned::span), Verdict::Allow),
            ("exact", self.exact.as_ref().map(Spanned::span), Verdict::Allow),
        ] {
            if let Some(span) = span.filter(|_| self.verdict != verdict) {
                return Err(file.problem(
                    span,
                    (format!("only an `{verdict}` rule takes `{key}`"), "Remove it.".into()),
                ));
            }
        }
        for (own, patterns) in [
            (&self.read, &mut rule.reads),
            (&self.write, &mut rule.writes),
            (&self.delete, &mut rule.deletes),
        ] {
            each(own, &mut |text| patterns.add(text, loosens, machine))?;
            each(&self.path, &mut |text| patterns.add(text, loosens, machine))?;
        }
        each(&self.tool, &mut |text| tool_pattern(text).map(|pattern| rule.tools.push(pattern)))?;
        each(&self.marks, &mut |text| {
            rule.marks.push(text.into());
            let unknown = || (format!("unknown mark `{text}`"), suggest(text, Marks::NAMES.into_iter()));
            Marks::NAMES.contains(&text).then_some(()).ok_or_else(unknown)
        })?;
        each(&self.host, &mut |text| rule.hosts.add(text))?;
        each(&self.built_in, &mut |text| built_in(text).map(|()| rule.built_ins.push(text.into())))?;

        if rule.is_about_whole_call()
            && rule.params.is_empty()
            && rule.risks == (0, 0)
            && rule.tools.is_empty()
            && rule.marks.is_empty()
            && rule.callers == Callers::default()
        {
            let fix = "Add `command`, `path`, `host`, `tool` or another condition. `tool = \"*\"` matches every call.";
            let message = format!("the rule `{}` does not say what it matches", self.name.get_ref());
            return Err(file.problem(self.name.span(), (message, fix.into())));
        }
        Ok(rule)
    }

    /// Fails on the first example about which `matches` disagrees.
    pub(crate) fn check_examples(
        &self,
        file: File<'_>,
        matches: impl Fn(Call) -> bool,
    ) -> Result<(), Problem> {
        let examples =
            self.matches.iter().map(|example| (example, true)).chain(self.misses.iter().map(|e| (e, false)));
        for (example, wanted) in examples {
            let place = |mistake| file.problem(example.span(), mistake);
            if matches(Call { history: worst_history(), ..self.call(example.get_ref()).map_err(place)? })
                != wanted
            {
                let (does, list) = if wanted { ("does not match", "matches") } else { ("matches", "misses") };
                let message =
                    format!("the rule `{}` {does} this example under `{list}`", self.name.get_ref());
                return Err(place((
                    message,
                    "Correct the rule or the example; `creel check` shows a command's effects.".into(),
                )));
            }
        }
        Ok(())
    }

    /// A plain command is taken to come from whoever the rule is about.
    fn call(&self, example: &toml::Value) -> Result<Call, Mistake> {
        let first = |texts: &Option<Texts>| {
            texts.iter().flat_map(|texts| &texts.0).find(|text| !text.starts_with('!')).cloned()
        };
        let (agent, sender, channel) = (first(&self.agent), first(&self.sender), first(&self.channel));
        if let Some(command) = example.as_str() {
            return Ok(Call { agent, sender, channel, ..Call::shell(command, "") });
        }
        let given: Example = example.clone().try_into().map_err(|error: toml::de::Error| {
            let fix =
                "Write a shell command, or a table such as `{ tool = \"read\", params = { path = \"a\" } }`.";
            (format!("this is not an example: {}", error.message().trim()), fix.to_owned())
        })?;
        Ok(Call {
            tool: given.tool,
            params: given.params,
            agent: given.agent.or(agent),
            sender: given.sender.or(sender),
            channel: given.channel.or(channel),
            ..Call::default()
        })
    }
}

/// An example comes from a session that meets any rule's `marks` and risks.
fn worst_history() -> History {
    let mark = || Some(Mark::new("an example", 0));
    let marks = Marks { untrusted: mark(), injected: mark(), private: mark(), local: mark() };
    History { marks, risk: 10, agent_risk: 10, ..History::default() }
}

pub(crate) fn tool_pattern(text: &str) -> Result<String, Mistake> {
    if text.contains([' ', ',', '|', '^', '$']) || text.starts_with("group:") {
        return Err((
            format!("`{text}` is not a tool's name"),
            "List the tools, as in `[\"write\", \"edit\"]`; `*` is any text.".into(),
        ));
    }
    Ok(text
        .strip_prefix('!')
        .map_or_else(|| usual_tool_name(text), |exception| format!("!{}", usual_tool_name(exception))))
}

fn built_in(name: &str) -> Result<(), Mistake> {
    match BUILT_IN.iter().find(|rule| rule.name == name) {
        Some(rule) if rule.is_locked() => {
            Err((format!("no setting changes `{name}`"), "Remove it from this rule.".into()))
        }
        Some(_) => Ok(()),
        None => Err((
            format!("unknown built-in rule `{name}`"),
            suggest(name, BUILT_IN.iter().map(|rule| rule.name)),
        )),
    }
}

/// Flattens nested tables into dotted keys.
pub(crate) fn param_patterns(key: &str, value: &toml::Value) -> Vec<(String, Vec<String>)> {
    let text = |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        toml::Value::Table(table) => {
            table.iter().flat_map(|(inner, value)| param_patterns(&format!("{key}.{inner}"), value)).collect()
        }
        toml::Value::Array(items) => vec![(key.into(), items.iter().map(text).collect())],
        other => vec![(key.into(), vec![text(other)])],
    }
}
