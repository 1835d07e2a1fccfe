//! From the texts that a user wrote to the rules in force.

use std::collections::{BTreeMap, HashSet};

use creel_effects::{Description, Facts, Launch, NoFacts, Question, Step};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::problem::File;
use crate::rule::{Leeway, Rule, WrittenRule};
use crate::team::{profile_file, read_profile};
use crate::{BUILT_IN, Call, Decision, Machine, Origin, Policy, Problem, Settings, Verdict};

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

impl Policy {
    /// Reads the sources and checks every example in them. `folder` is where problems say they are.
    pub fn load(sources: &Sources, folder: &str, machine: Machine<'_>) -> Result<Self, Problem> {
        Self::build(sources, folder, machine, true)
    }

    /// Reads sources that were good once. Their examples are not checked again, since a newer Creel may read one differently.
    pub fn restore(sources: &Sources, machine: Machine<'_>) -> Result<Self, Problem> {
        Self::build(sources, "", machine, false)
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
        let mut names: HashSet<&str> = BUILT_IN.iter().map(|rule| rule.name).collect();
        for written_rule in written.iter().map(Spanned::get_ref) {
            let name = written_rule.name.get_ref();
            if name.trim().is_empty() || !names.insert(name) {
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
}

fn example_workspace(machine: Machine<'_>) -> String {
    format!("{}/project", machine.places.home)
}

/// Examples must not stop holding when a file comes or goes. Links count, as patterns follow them too.
struct OnlyLinks<'a>(&'a dyn Facts);

impl Facts for OnlyLinks<'_> {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        (question == Question::Link).then(|| self.0.ask(question, subject))?
    }
}
