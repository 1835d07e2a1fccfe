//! The rules that a user writes, and what each matches.

mod binding;
mod command;
mod host;
mod path;
mod place;
mod texts;
mod written;

use creel_effects::{Access, Action, Catalog, Class, Effect, hole};
use serde_json::Value;

use self::command::{CommandPattern, CommandPatterns};
use self::host::HostPatterns;
use self::path::PathPatterns;
pub(crate) use self::texts::Texts;
pub(crate) use self::written::{WrittenRule, param_patterns, tool_pattern};
use crate::{AskRoute, Call, Ruling, Verdict, is_same_key, usual_tool_name};

/// Every condition that is set must hold. Of the path and host patterns, one must match.
#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) ruling: Ruling,
    pub(crate) route: Option<AskRoute>,
    /// The owner's `ask` rules that it takes the place of.
    pub(crate) overrides: Vec<String>,
    pub(crate) leeway: Leeway,
    /// Its commands and parameters are no patterns.
    is_exact: bool,
    tools: Vec<String>,
    callers: Callers,
    marks: Vec<String>,
    /// The least of the session's, and of its agent's.
    risks: (u8, u8),
    params: Vec<(String, Vec<String>)>,
    commands: CommandPatterns,
    /// Where the effect takes place.
    places: Vec<String>,
    reads: PathPatterns,
    writes: PathPatterns,
    deletes: PathPatterns,
    hosts: HostPatterns,
    built_ins: Vec<String>,
}

/// Patterns for the agent, the sender and the channel of a call.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Callers([Vec<String>; 3]);

impl Callers {
    pub(crate) fn new(written: [&Option<Texts>; 3]) -> Self {
        Self(written.map(|texts| Texts::list(texts.as_ref())))
    }

    pub(crate) fn include(&self, call: &Call) -> bool {
        let own = [&call.agent, &call.sender, &call.channel].map(|name| name.as_deref().unwrap_or_default());
        self.0.iter().zip(own).all(|(patterns, name)| names(patterns, name))
    }
}

/// What a rule may loosen. Under a hub's profile, the host's own rules only tighten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leeway {
    None,
    /// The hosts of a filtered network that the profile does not ask for.
    OwnFilter,
    Full,
}

/// Ordered by certainty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    No,
    /// It depends on something that is not known until the call runs.
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(certain: bool) -> Self {
        if certain { Self::Yes } else { Self::No }
    }
}

/// What a rule is tried against.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) effects: &'a [Effect],
    /// The built-in ruling on each effect.
    pub(crate) defaults: &'a [Option<Ruling>],
    /// Free of links.
    pub(crate) workspaces: &'a [String],
    pub(crate) catalog: &'a Catalog,
}

impl Rule {
    fn loosens(&self) -> bool {
        self.ruling.verdict == Verdict::Allow
    }

    /// Whether it takes the place of a stricter default, and does not only add to it.
    pub(crate) fn replaces_default(&self) -> bool {
        self.loosens() && self.overrides.is_empty() || !self.built_ins.is_empty()
    }

    pub(crate) fn replaces(&self, default: &Ruling, call: &Call) -> bool {
        self.replaces_default()
            && (self.leeway == Leeway::Full
                || self.leeway == Leeway::OwnFilter && default.is_new_host() && !call.history.is_tightened())
    }

    pub(crate) fn yields_to(&self, other: &Self) -> bool {
        self.ruling.verdict == Verdict::Ask
            && (other.leeway == Leeway::Full || self.leeway != Leeway::Full)
            && other.overrides.iter().any(|name| *name == self.ruling.rule)
    }

    fn names_objects(&self) -> bool {
        !(self.reads.is_empty() && self.writes.is_empty() && self.deletes.is_empty() && self.hosts.is_empty())
    }

    /// Whether it speaks of the call as a whole, whatever its effects.
    pub(crate) fn is_about_whole_call(&self) -> bool {
        self.commands.is_empty()
            && self.places.is_empty()
            && self.built_ins.is_empty()
            && !self.names_objects()
    }

    pub(crate) fn applies_to(&self, call: &Call) -> bool {
        names(&self.tools, &usual_tool_name(&call.tool))
            && self.callers.include(call)
            && self.marks.iter().all(|name| call.history.marks.named().any(|(own, _)| own == name))
            && call.history.risk >= self.risks.0
            && call.history.agent_risk >= self.risks.1
            && (!self.is_exact || !self.commands.is_empty() || self.lists_every_param(call))
            && self.params.iter().all(|(key, patterns)| self.has_param(&call.params, key, patterns))
    }

    /// One more parameter, such as an attachment, makes it another call.
    fn lists_every_param(&self, call: &Call) -> bool {
        let is_listed = |key: &String| self.params.iter().any(|(own, _)| own == key);
        crate::proposal::telling_params(call)
            .is_some_and(|params| params.iter().all(|(key, _)| is_listed(key)))
    }

    fn has_param(&self, params: &Value, key: &str, patterns: &[String]) -> bool {
        let fits = |text: &str| match self.is_exact {
            true => patterns.iter().any(|own| own == text),
            false => names(patterns, text),
        };
        has_param(params, key, self.loosens(), &fits)
    }

    /// How the rule matches each effect.
    pub(crate) fn matches(&self, subject: Subject<'_>) -> Vec<Match> {
        let excepted = self.commands.excepted(subject);
        let each =
            self.commands.plain.iter().map(|pattern| self.matches_with(Some(pattern), &excepted, subject));
        let best = each.reduce(|best, next| best.into_iter().zip(next).map(|(a, b)| a.max(b)).collect());
        let mut best = best.unwrap_or_else(|| self.matches_with(None, &[], subject));
        if !self.places.is_empty() {
            for (found, place) in best.iter_mut().zip(place::of_each(subject.effects)) {
                *found = (*found).min(names(&self.places, place).into());
            }
        }
        best
    }

    fn matches_with(
        &self,
        command: Option<&CommandPattern>,
        excepted: &[bool],
        subject: Subject<'_>,
    ) -> Vec<Match> {
        let by_command = command.map_or_else(
            || vec![Match::Yes; subject.effects.len()],
            |pattern| pattern.reach(subject, excepted),
        );
        let each = subject.effects.iter().zip(subject.defaults).zip(by_command);
        each.map(|((effect, default), by_command)| {
            let named = |name: &String| default.as_ref().is_some_and(|default| default.rule == *name);
            let by_default = Match::from(self.built_ins.is_empty() || self.built_ins.iter().any(named));
            let is_meant = !self.loosens()
                || !self.built_ins.is_empty()
                || !self.overrides.is_empty()
                || default.as_ref().is_none_or(|default| {
                    self.is_meant_to_lift(command, &default.rule, effect, subject.workspaces)
                });
            let found = by_command.min(by_default).min(is_meant.into());
            match if found == Match::No {
                found
            } else {
                found.min(self.by_object(effect, subject.workspaces))
            } {
                Match::Maybe if self.loosens() => Match::No,
                found => found,
            }
        })
        .collect()
    }

    /// A broad rule is seldom written with the worst of what it covers in mind.
    fn is_meant_to_lift(
        &self,
        command: Option<&CommandPattern>,
        rule: &str,
        effect: &Effect,
        workspaces: &[String],
    ) -> bool {
        match &effect.action {
            Action::File(access, target) if self.names_objects() => {
                let is_special = matches!(
                    target.class,
                    Some(Class::Credential | Class::Startup | Class::Vital | Class::Repository)
                );
                !is_special || self.paths(*access).single_out(target, workspaces)
            }
            _ => {
                self.names_objects()
                    || effect.script.is_some()
                    || command.is_none_or(|pattern| pattern.lifts(rule))
            }
        }
    }

    fn paths(&self, access: Access) -> &PathPatterns {
        match access {
            Access::Read | Access::Load => &self.reads,
            Access::Write => &self.writes,
            Access::Delete => &self.deletes,
        }
    }

    fn by_object(&self, effect: &Effect, workspaces: &[String]) -> Match {
        match &effect.action {
            _ if !self.names_objects() => Match::Yes,
            Action::File(access, target) => self.paths(*access).matches(target, workspaces),
            Action::Reach(host) | Action::Fetch(host) => self.hosts.matches(host).into(),
            // To allow a host by its name is to name it as a destination.
            Action::Send(to) if self.loosens() && !to.contains(['@', ' ']) => {
                creel_effects::Host::of(to).is_some_and(|host| self.hosts.single_out(&host)).into()
            }
            _ => Match::No,
        }
    }
}

/// `key` is a dotted path. In a list, what `loosens` must match every item.
pub(crate) fn has_param(value: &Value, key: &str, loosens: bool, fits: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::Array(items) if loosens => {
            !items.is_empty() && items.iter().all(|item| has_param(item, key, loosens, fits))
        }
        Value::Array(items) => items.iter().any(|item| has_param(item, key, loosens, fits)),
        Value::Object(fields) if !key.is_empty() => {
            let (first, rest) = key.split_once('.').unwrap_or((key, ""));
            let mut named = fields.iter().filter(|(name, _)| is_same_key(name, first)).peekable();
            let holds = |(_, field): (&String, &Value)| has_param(field, rest, loosens, fits);
            if loosens { named.peek().is_some() && named.all(holds) } else { named.any(holds) }
        }
        _ if !key.is_empty() => false,
        Value::String(text) => fits(text.trim()),
        other => fits(&other.to_string()),
    }
}

/// An empty list matches anything. A leading `!` makes an exception.
pub(crate) fn names(patterns: &[String], value: &str) -> bool {
    any_but_exceptions(patterns.iter().map(|pattern| match pattern.strip_prefix('!') {
        Some(exception) => (false, hole::fits(exception, value)),
        None => (true, hole::fits(pattern, value)),
    }))
}

/// Takes, for each pattern, whether it is a plain one and whether it fits. With only exceptions,
/// all else matches.
fn any_but_exceptions(patterns: impl Iterator<Item = (bool, bool)> + Clone) -> bool {
    let mut plain = patterns.clone().filter(|(is_plain, _)| *is_plain).peekable();
    let included = plain.peek().is_none() || plain.any(|(_, fits)| fits);
    included && !patterns.into_iter().any(|(is_plain, fits)| !is_plain && fits)
}
