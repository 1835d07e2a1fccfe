//! The rules in force, and the one function that decides.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use creel_effects::{
    Access, Action, Catalog, Description, Effect, Facts, Launch, NoFacts, Places, Question, Run, Setting,
    Step, Venue, analyse, real_path,
};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::built_in::{DELETE_SOURCE, LISTED_HOST, NEW_HOST, OPEN_SANDBOX, UNCONFINED, default_ruling};
use crate::confine::{Denial, Limits, Profile, Wanted, is_plain};
use crate::elsewhere::WithoutDisk;
use crate::flow::Flow;
use crate::problem::File;
use crate::rule::{Leeway, Match, Rule, Subject, WrittenRule};
use crate::team::{profile_file, read_profile};
use crate::{
    AskRoute, BUILT_IN, Call, Decision, Finding, Origin, Problem, Restraint, Ruling, Settings, Verdict,
};

#[derive(Debug, Default)]
pub struct Policy {
    pub settings: Settings,
    pub(crate) rules: Vec<Rule>,
    pub(crate) catalog: Catalog,
}

/// The texts that a policy is made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    /// `creel.toml`.
    pub settings: String,
    /// The files in `programs/`, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub programs: BTreeMap<String, String>,
    /// The files in `profiles/`, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub profiles: BTreeMap<String, String>,
    /// The `[[device]]` table of a simulator, while that runs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub attached: String,
    /// Rules and a `[sandbox]` table that one run adds, such as Fence's settings compile to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub overlay: String,
    /// The hub's profile, on a machine that has joined one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<String>,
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
    /// Reads the sources and checks every example in them. `folder` is where problems say they are.
    pub fn load(sources: &Sources, folder: &str, machine: Machine<'_>) -> Result<Self, Problem> {
        Self::build(sources, folder, machine, true)
    }

    /// Reads sources that were good once. Their examples are not checked again, since a newer Creel may read one differently.
    pub fn restore(sources: &Sources, machine: Machine<'_>) -> Result<Self, Problem> {
        Self::build(sources, "", machine, false)
    }

    fn build(
        sources: &Sources,
        folder: &str,
        machine: Machine<'_>,
        with_examples: bool,
    ) -> Result<Self, Problem> {
        let name = format!("{folder}/creel.toml");
        let file = File { name: &name, text: &sources.settings };
        let mut policy = Self {
            settings: if file.text.is_empty() { Settings::default() } else { file.parse()? },
            ..Self::default()
        };
        let workspace = example_workspace(machine);
        let bare = Machine { facts: &NoFacts, ..machine };
        if policy.settings.team.is_some() {
            let mistake = ("`[team]` is only for a hub's profile".into(), "Take it out of this file.".into());
            return Err(file.problem(file.text.find("team").map_or(0..0, |at| at..at), mistake));
        }
        match &sources.team {
            Some(profile) => policy.settings.inherit(file, profile_file(profile))?,
            // A description can make any program harmless, so under a profile none counts.
            None => {
                policy.add_programs(&sources.programs, folder, with_examples.then_some(&workspace), bare)?
            }
        }
        policy.settings.devices =
            crate::device::all(&policy.settings.written_devices, file, sources, folder)?;
        let written = std::mem::take(&mut policy.settings.rules);
        policy.rules = policy.compile(&written, file, machine, with_examples)?;
        let of_servers: String = policy.settings.mcp_servers.iter().map(|server| server.rules()).collect();
        if !of_servers.is_empty() {
            let file = File { name: "the rules of the MCP servers", text: &of_servers };
            policy.rules.extend(policy.compile(&file.parse::<Settings>()?.rules, file, machine, false)?);
        }
        if !sources.overlay.is_empty() {
            let file = File { name: "the settings of this run", text: &sources.overlay };
            let overlay: Settings = file.parse()?;
            policy.settings.sandbox.merge(overlay.sandbox);
            let added = policy.compile(&overlay.rules, file, machine, with_examples)?;
            policy.rules.extend(added);
        }
        if let Some(profile) = &sources.team {
            let floor = read_profile(profile)?;
            let leeway = if floor.sandbox.is_filtered() { Leeway::None } else { Leeway::OwnFilter };
            for rule in &mut policy.rules {
                (rule.leeway, rule.route) = (leeway, rule.route.map(|route| route.max(floor.holds.route)));
            }
            // Its examples are for the hub to check, which has no folder.
            let first = policy.compile(
                &floor.rules,
                profile_file(profile),
                machine,
                with_examples && folder.is_empty(),
            )?;
            policy.rules.splice(..0, first);
            policy.settings.raise_to(floor);
        }
        Ok(policy)
    }

    fn compile(
        &self,
        written: &[Spanned<WrittenRule>],
        file: File<'_>,
        machine: Machine<'_>,
        with_examples: bool,
    ) -> Result<Vec<Rule>, Problem> {
        let (workspace, mut rules) = (&*example_workspace(machine), Vec::new());
        let bare = Machine { facts: &NoFacts, ..machine };
        for (position, written_rule) in written.iter().map(Spanned::get_ref).enumerate() {
            let name = written_rule.name.get_ref();
            let earlier = written[..position].iter().map(|rule| rule.get_ref().name.get_ref().as_str());
            if name.trim().is_empty()
                || earlier.chain(BUILT_IN.iter().map(|rule| rule.name)).any(|taken| taken == name)
            {
                let fix =
                    "Give each rule a name of its own. To change a built-in rule, name it in `built-in`.";
                return Err(file.problem(
                    written_rule.name.span(),
                    (format!("the name `{name}` is empty or taken"), fix.into()),
                ));
            }
            let effects_of = |command: &str| {
                self.effects(&[Step::Shell(Launch::new(command))], workspace, workspace, bare)
            };
            let rule = written_rule.compile(file, machine, effects_of)?;
            let matches = |call| {
                let call = Call { workspace: workspace.into(), ..call };
                let machine = Machine { facts: &OnlyLinks(machine.facts), ..machine };
                self.decide_by([&rule], &call, machine, true).ruling.origin == Origin::User
            };
            if with_examples {
                written_rule.check_examples(file, matches)?;
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    fn add_programs(
        &mut self,
        files: &BTreeMap<String, String>,
        folder: &str,
        examples_in: Option<&String>,
        bare: Machine<'_>,
    ) -> Result<(), Problem> {
        let mut examples = Vec::new();
        for (name, text) in files {
            let name = format!("{folder}/programs/{name}");
            for (key, mut description) in
                (File { name: &name, text }).parse::<BTreeMap<Spanned<String>, Description>>()?
            {
                let allowed =
                    std::mem::take(&mut description.allow).into_iter().map(|command| (command, true));
                let stopped =
                    std::mem::take(&mut description.stop).into_iter().map(|command| (command, false));
                examples
                    .extend(allowed.chain(stopped).map(|example| (name.clone(), text, key.span(), example)));
                self.catalog.add(key.get_ref(), description);
            }
        }
        let Some(workspace) = examples_in else { return Ok(()) };
        for (name, text, span, (command, allowed)) in examples {
            let Decision { ruling, reason, .. } = self.decide(&Call::shell(&command, workspace), bare);
            if (ruling.verdict == Verdict::Allow) != allowed {
                let list = if allowed { "allow" } else { "stop" };
                let message = format!("`{command}` is listed under `{list}`, but gets `{}`", ruling.verdict);
                return Err(File { name: &name, text }
                    .problem(span, (message, format!("{reason} Correct the description or the example."))));
            }
        }
        Ok(())
    }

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

    /// As if the settings went on with these `[[rule]]` tables.
    pub fn decide_with(&self, tables: &str, call: &Call, machine: Machine<'_>) -> Result<Decision, Problem> {
        Ok(self.decide_by(
            self.rules.iter().chain(&self.further_rules(tables, machine)?),
            call,
            machine,
            false,
        ))
    }

    /// The same, for many calls.
    pub fn with_rules(mut self, tables: &str, machine: Machine<'_>) -> Result<Self, Problem> {
        self.rules.extend(self.further_rules(tables, machine)?);
        Ok(self)
    }

    fn further_rules(&self, tables: &str, machine: Machine<'_>) -> Result<Vec<Rule>, Problem> {
        let file = File { name: "the rule of an approval", text: tables };
        self.compile(&file.parse::<Settings>()?.rules, file, machine, false)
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
    fn decide_by<'r>(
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
        effects.extend(
            Flow { call, effects: &effects, facts: machine.facts, settings, workspaces }.further_effects(),
        );
        let flow = Flow { call, effects: &effects, facts: machine.facts, settings, workspaces };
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
        let usual_route = self.settings.holds.route;
        let mut route = None;
        let each = effects.into_iter().zip(defaults).enumerate();
        let findings: Vec<Finding> = each
            .map(|(position, (effect, default))| {
                let matching = rules.iter().zip(&matches).map(|(rule, found)| (*rule, found[position]));
                let matching = matching.filter(|(_, found)| *found != Match::No);
                let users = matching
                    .clone()
                    .filter(|(rule, _)| matching.clone().all(|(other, _)| !rule.yields_to(other)));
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
        let whole = whole.clone().filter(|rule| whole.clone().all(|other| !rule.yields_to(other)));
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

fn example_workspace(machine: Machine<'_>) -> String {
    format!("{}/project", machine.places.home)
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

/// Examples must not stop holding when a file comes or goes. Links count, as patterns follow them too.
struct OnlyLinks<'a>(&'a dyn Facts);

impl Facts for OnlyLinks<'_> {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        (question == Question::Link).then(|| self.0.ask(question, subject))?
    }
}
