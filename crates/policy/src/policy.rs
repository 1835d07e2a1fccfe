//! The rules in force, and the one function that decides.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use creel_effects::{
    Access, Action, Catalog, Effect, Facts, Places, Question, Run, Setting, Step, Venue, analyse, real_path,
};

use crate::built_in::{DELETE_SOURCE, LISTED_HOST, NEW_HOST, OPEN_SANDBOX, UNCONFINED, default_ruling};
use crate::confine::{Denial, Limits, Profile, Wanted, is_plain};
use crate::elsewhere::WithoutDisk;
use crate::flow::Flow;
use crate::rule::{Leeway, Match, Rule, Subject};
use crate::{AskRoute, Call, Decision, Finding, Origin, Restraint, Ruling, Settings, Verdict};

#[derive(Debug, Default)]
pub struct Policy {
    pub settings: Settings,
    pub(crate) rules: Vec<Rule>,
    pub(crate) catalog: Catalog,
}

/// A door's reading of its client's tools.
pub type Translate = fn(&Call) -> Vec<Step>;

/// All that a decision may know besides the call.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub places: &'a Places,
    pub facts: &'a dyn Facts,
    pub translate: Translate,
}

impl Policy {
    /// Whether a hub's profile may send what a sandbox wants to the team.
    pub fn team_guards_sandbox(&self) -> bool {
        let asks = |rule: &Rule| rule.route == Some(AskRoute::Team) && !rule.names_programs();
        self.settings.team.is_some()
            && (self.settings.holds.route == AskRoute::Team || self.rules.iter().any(asks))
    }

    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    pub fn decide(&self, call: &Call, machine: Machine<'_>) -> Decision {
        self.with_reviewer(call, self.decide_by(&self.rules, call, machine, false))
    }

    pub(crate) fn effects(
        &self,
        steps: &[Step],
        workspace: &str,
        folder: &str,
        machine: Machine<'_>,
    ) -> Vec<Effect> {
        analyse(
            steps,
            Setting {
                places: machine.places,
                workspace,
                folder,
                catalog: &self.catalog,
                facts: machine.facts,
            },
        )
    }

    /// The ruling on a program that should be confined and cannot be.
    fn without_sandbox(&self, call: &Call, action: &Action) -> Option<Ruling> {
        let Action::Run(run @ Run { venue: Venue::Local, .. }) = action else { return None };
        let sandbox = Some(&self.settings.sandbox).filter(|_| self.confines())?;
        if sandbox.is_filtered()
            || sandbox.profile == Profile::Strict
            || sandbox.limits() != Limits::default()
        {
            let why = "The `[sandbox]` settings ask for more than can be enforced on this command.".into();
            return Some(Ruling { verdict: Verdict::Deny, why, ..UNCONFINED.ruling() });
        }
        (!is_plain(run) && !call.expects_no_sandbox).then(|| UNCONFINED.ruling())
    }

    /// With `only_users`, the defaults have no say, which shows whether `rules` match at all.
    pub(crate) fn decide_by<'r>(
        &self,
        rules: impl IntoIterator<Item = &'r Rule>,
        call: &Call,
        machine: Machine<'_>,
        only_users: bool,
    ) -> Decision {
        let without_disk = WithoutDisk(machine.facts);
        let machine = machine.of(call, &without_disk);
        let folder = call.folder.as_deref().unwrap_or(&call.workspace);
        let mut steps = call.wants.as_ref().map_or_else(|| (machine.translate)(call), Denial::steps);
        steps.extend(crate::link::carried_by(call));
        let mut effects = self.effects(&steps, &call.workspace, folder, machine);
        let workspaces =
            &|| [folder, &call.workspace].map(|workspace| real_path(workspace, machine.facts)).to_vec();
        let settings = &self.settings;
        effects.extend(Flow::new(call, &effects, machine.facts, settings, workspaces).further_effects());
        let flow = Flow::new(call, &effects, machine.facts, settings, workspaces);
        let wanted = call.wants.as_ref().map(|wants| wants.wanted);
        // The sandbox binds what a script's program does, so only the rules that name programs are asked about its start.
        let is_child = wanted == Some(Wanted::Run);
        let only_users = only_users || is_child;
        let otherwise = wanted
            .filter(|_| !is_child)
            .map(|wanted| if wanted == Wanted::Host { NEW_HOST } else { OPEN_SANDBOX }.ruling());
        let unconfined = |effect: &Effect| {
            self.without_sandbox(call, &effect.action).filter(|_| call.is_unconfined && wanted.is_none())
        };
        let defaults: Vec<Option<Ruling>> = effects
            .iter()
            .map(|effect| {
                crate::device::bypass(settings, &effect.action, call, machine)
                    .or_else(|| listed(&effect.action, machine.facts))
                    .or_else(|| default_ruling(&effect.action))
                    .or_else(|| otherwise.clone().filter(|_| !flow.is_expected(&effect.action)))
                    .or_else(|| flow.ruling(effect))
                    .or_else(|| unconfined(effect))
            })
            .collect();

        // What is left to say of a deletion that can be undone. A rule that names the default still meets it.
        let is_kept = |effect: &Effect| matches!(&effect.action, Action::File(Access::Delete, target) if call.kept.contains(&target.path));
        let is_lifted = |(effect, default): &(&Effect, &Option<Ruling>)| {
            is_kept(effect) && default.as_ref().is_some_and(|default| default.rule == DELETE_SOURCE.name)
        };
        let lifted = effects.iter().zip(&defaults).enumerate().filter(|(_, both)| is_lifted(both));
        let mut lifted: BTreeMap<usize, Option<Ruling>> =
            lifted.map(|(position, (effect, _))| (position, flow.ruling(effect))).collect();

        // A rule about the whole call has had its say on the call.
        let has_say = |rule: &Rule| {
            wanted.is_none() || if is_child { rule.names_programs() } else { !rule.is_about_whole_call() }
        };
        let rules: Vec<&Rule> =
            rules.into_iter().filter(|rule| rule.applies_to(call) && has_say(rule)).collect();
        let workspaces = if rules.is_empty() { Vec::new() } else { workspaces() };
        let subject = Subject {
            effects: &effects,
            defaults: &defaults,
            workspaces: &workspaces,
            catalog: &self.catalog,
        };
        let matches: Vec<Vec<Match>> = rules.iter().map(|rule| rule.matches(subject)).collect();
        let overriding: Vec<usize> = (0..rules.len()).filter(|at| !rules[*at].overrides.is_empty()).collect();
        let usual_route = self.settings.holds.route;
        let mut route = None;
        let each = effects.into_iter().zip(defaults).enumerate();
        let findings: Vec<Finding> = each
            .map(|(position, (effect, default))| {
                let matching = rules.iter().zip(&matches).map(|(rule, found)| (*rule, found[position]));
                let overrides = overriding.iter().filter(|at| matches[**at][position] != Match::No);
                let users = matching.filter(|(rule, found)| {
                    *found != Match::No && !overrides.clone().any(|at| rule.yields_to(rules[*at]))
                });
                let users = users.map(|(rule, found)| {
                    (if found == Match::Yes { rule.ruling.verdict } else { Verdict::Ask }, rule)
                });
                let strictest = users.min_by_key(|(verdict, rule)| {
                    Reverse((
                        *verdict,
                        *verdict == Verdict::Allow && rule.replaces_default(),
                        *verdict == Verdict::Allow && rule.leeway == Leeway::Full,
                        rule.route.unwrap_or(usual_route),
                    ))
                });
                let default = lifted.remove(&position).filter(|_| strictest.is_none()).unwrap_or(default);
                let barred = call.restraint.filter(|restraint| restraint.bars(&effect, call));
                let ruling = barred
                    .map(Restraint::ruling)
                    .or_else(|| settle(default.filter(|_| !only_users), strictest, call));
                if let Some(asking) = ruling.as_ref().filter(|ruling| ruling.verdict == Verdict::Ask) {
                    let own =
                        strictest.filter(|_| asking.origin == Origin::User).and_then(|(_, rule)| rule.route);
                    route = route.max(own.or(Some(usual_route)));
                }
                Finding { effect, ruling }
            })
            .collect();

        let whole = rules.iter().filter(|rule| rule.is_about_whole_call());
        let overrides = overriding.iter().map(|at| rules[*at]).filter(|rule| rule.is_about_whole_call());
        let whole = whole.filter(|rule| !overrides.clone().any(|other| rule.yields_to(other)));
        let asking = whole.clone().filter(|rule| rule.ruling.verdict == Verdict::Ask);
        let route =
            asking.map(|rule| rule.route.unwrap_or(usual_route)).chain(route).max().unwrap_or(usual_route);
        let barred = call.restraint.filter(|restraint| restraint.bars_tool(call, &self.settings.containment));
        let barred = barred.map(Restraint::ruling);
        let whole = barred.iter().chain(whole.map(|rule| &rule.ruling)).map(|ruling| (ruling, None));
        let parts = findings
            .iter()
            .filter_map(|finding| Some((finding.ruling.as_ref()?, Some(&finding.effect.action))));
        let weight = |ruling: &Ruling| Reverse((ruling.verdict, ruling.origin == Origin::Locked));
        let (ruling, action) =
            whole.chain(parts).min_by_key(|(ruling, _)| weight(ruling)).unwrap_or((&Ruling::ORDINARY, None));
        let reason =
            action.map_or_else(|| ruling.why.to_string(), |action| format!("It {action}. {}", ruling.why));
        Decision { ruling: ruling.clone(), reason, findings, route }
    }
}

/// The ruling on one effect, from its default and the strictest of the user's rules that match it.
fn settle(default: Option<Ruling>, user: Option<(Verdict, &Rule)>, call: &Call) -> Option<Ruling> {
    let Some((verdict, rule)) = user else { return default };
    match default {
        Some(default)
            if default.origin == Origin::Locked
                || default.verdict > verdict && !rule.replaces(&default, call) =>
        {
            Some(default)
        }
        _ => Some(Ruling { verdict, ..rule.ruling.clone() }),
    }
}

fn listed(action: &Action, facts: &dyn Facts) -> Option<Ruling> {
    let (Action::Reach(host) | Action::Fetch(host)) = action else { return None };
    let list = facts.ask(Question::Listed, &host.name)?;
    Some(Ruling { why: format!("That host is on the deny list {list}.").into(), ..LISTED_HOST.ruling() })
}
