//! Turns a described program's arguments into effects.

use super::Arguments;
use super::description::{Place, Prints, Role, Transfer};
use super::network::{Traffic, download_name};
use super::plan::{Plan, Use};
use super::text::matching_names;
use crate::analysis::{Analysis, Site};
use crate::paths::{base_name, join};
use crate::shell::Stream;
use crate::{Access, Doubt, Hazard, Question, hole};

/// With one of these, a program keeps the secret on its input to itself.
const LOGIN_OPTIONS: [&str; 5] =
    ["--password-stdin", "--with-token", "--token-stdin", "--passphrase-fd", "--stdin"];

impl Analysis<'_> {
    pub(super) fn described(&mut self, name: &str, arguments: &Arguments<'_>, input: &Stream) -> Stream {
        self.subshell(|this| {
            if !this.spend(arguments.options.len()) {
                return Stream::Empty;
            }
            let plan = this.plan(arguments, input);
            this.hazards(&plan, arguments);
            this.note_new_repository(arguments);
            if name == "git" {
                this.git_config(arguments);
                this.note_checkout(arguments);
            }
            this.carry_out(&plan, arguments, input)
        })
    }

    fn hazards(&mut self, plan: &Plan<'_>, arguments: &Arguments<'_>) {
        if plan.dry || arguments.has("--help") {
            return;
        }
        let mut seen = Vec::new();
        for (hazard, case) in plan.cases.iter().filter_map(|case| Some((case.hazard?, case))) {
            // A clone that this call made, or one in a temp folder, holds no work to lose.
            let harmless = hazard == Hazard::DiscardWork
                && self.locate(".").is_some_and(|folder| self.is_scratch_repository(&folder));
            if !harmless && !seen.contains(&hazard) {
                seen.push(hazard);
                self.hazard(
                    hazard,
                    case.what.clone().unwrap_or_else(|| "does what its description calls harmful".into()),
                );
            }
        }
        if arguments.subcommand_unknown && plan.field(|case| case.operands.as_ref()).is_none() {
            self.doubt(Doubt::Unresolved, "runs a subcommand that is not known until it runs".into());
        }
        if seen.is_empty() && plan.cases.iter().any(|case| case.guess) {
            self.guess_from_verbs(arguments);
        }
    }

    fn carry_out(&mut self, plan: &Plan<'_>, arguments: &Arguments<'_>, input: &Stream) -> Stream {
        let stdin = plan.field(|case| case.stdin);
        let reveals = !plan.dry && plan.cases.iter().any(|case| case.hazard == Some(Hazard::RevealSecret));
        let logs_in = LOGIN_OPTIONS.iter().any(|option| arguments.has(option));
        let prints = reveals
            .then_some(Prints::Secret)
            .or(logs_in.then_some(Prints::Nothing))
            .or(plan.field(|case| case.prints));
        self.input_claimed |= stdin.is_some() || matches!(prints, Some(Prints::Input | Prints::Matches));

        let mut traffic = Traffic::default();
        let mut read = None::<Stream>;
        for Use { role, text, .. } in &plan.uses {
            match role {
                Role::Read | Role::Edit => {
                    let content = if text == "-" {
                        input.clone()
                    } else {
                        self.read_unless_edited(*role, text, plan.tree)
                    };
                    if self.spend_bytes(content.len()) {
                        read = Some(read.unwrap_or_default().then(content));
                    }
                }
                Role::Load => _ = self.touch(Access::Load, text, false),
                Role::Pid => self.signal(text),
                Role::Sed => self.sed_script(text),
                Role::Ex => self.ex_command(text),
                Role::Setting => self.setting_value(text),
                _ => self.network(*role, text, plan.tree, input, &mut traffic),
            }
        }
        let site = plan.field(|case| case.site);
        if *input != Stream::Empty && (stdin == Some(Role::Upload) || site == Some(Place::Remote)) {
            traffic.carry(input.text());
        }
        let ran = self.run_code(plan, site, stdin, input);
        let read = read.unwrap_or_else(|| input.clone());
        let output = match (ran, prints) {
            (Some(output), None) => output,
            (_, prints) => self.printed(prints, arguments, read),
        };
        if !plan.dry {
            self.change_files(plan, &output, &mut traffic);
            self.send(traffic);
        }
        output
    }

    /// An edit in place shows nothing to the model.
    fn read_unless_edited(&mut self, role: Role, path: &str, tree: bool) -> Stream {
        if role == Role::Edit { Stream::unknown() } else { self.read(path, tree) }
    }

    fn printed(&mut self, prints: Option<Prints>, arguments: &Arguments<'_>, read: Stream) -> Stream {
        let operands = || arguments.operands().iter().map(|operand| operand.text);
        match prints {
            None | Some(Prints::Derived) => Stream::of(hole::derived([read.text()])),
            Some(Prints::Nothing) => Stream::Empty,
            Some(Prints::Input) => read,
            Some(Prints::Matches) => matching_names(arguments, &read).unwrap_or(read),
            Some(Prints::Fetched) => Stream::of(hole::FETCHED),
            Some(Prints::Secret) => Stream::of(hole::SECRET),
            Some(Prints::Fresh) => Stream::of(hole::FRESH),
            Some(Prints::Operands) => Stream::lines(operands()),
            Some(Prints::Workspace) => Stream::lines([self.workspaces[0].as_str()]),
            Some(Prints::Files) => {
                let is_narrowed = arguments
                    .description()
                    .and_then(|description| description.operands.as_ref())
                    .is_some_and(|roles| roles.has(Role::Only));
                let globs: Vec<&str> = operands().filter(|_| is_narrowed).map(base_name).collect();
                let globs = if !globs.is_empty() && globs.iter().all(|glob| glob.contains(['*', hole::STAR]))
                {
                    globs
                } else {
                    vec!["*"]
                };
                Stream::of(
                    globs
                        .iter()
                        .map(|glob| {
                            format!("{}/{}\n", hole::DEEP, glob.replace('*', &hole::STAR.to_string()))
                        })
                        .collect::<String>(),
                )
            }
            Some(Prints::Names) if operands().any(|operand| !hole::is_known(operand)) => {
                Stream::lines(operands())
            }
            Some(Prints::Names) => Stream::of(format!("{}\n", hole::STAR)),
        }
    }

    fn change_files(&mut self, plan: &Plan<'_>, output: &Stream, traffic: &mut Traffic) {
        for Use { role, text, .. } in &plan.uses {
            match role {
                Role::Write => self.write(text, output.clone(), false),
                Role::Edit => self.write(text, Stream::Empty, true),
                Role::Create => self.create(text),
                Role::Mode => _ = self.touch(Access::Write, text, plan.tree),
                Role::Delete => self.delete(text, plan.tree),
                Role::Download => {
                    let folder = plan.with(Role::Base).last().unwrap_or(".");
                    self.write(&join(folder, download_name(text)), Stream::of(hole::FETCHED), false);
                }
                _ => {}
            }
        }
        let sources: Vec<&str> = plan.with(Role::From).collect();
        let kind = plan.field(|case| case.transfer).unwrap_or(Transfer::Copy);
        for Use { role, text, .. } in
            plan.uses.iter().filter(|used| matches!(used.role, Role::Into | Role::Mirror))
        {
            if !self.spend(sources.len()) {
                return;
            }
            self.transfer(kind, &sources, text, plan.tree, traffic);
            if *role == Role::Mirror {
                self.mirror(&sources, text);
            }
        }
        for (source, path) in sources.iter().zip(plan.with(Role::Onto)) {
            self.put(kind, source, path, plan.tree);
        }
    }

    pub(crate) fn delete(&mut self, path: &str, tree: bool) {
        self.touch(Access::Delete, path, tree);
        // `cd missing; rm -rf *` empties the folder that the shell never left.
        let sweeps = hole::is_anything(path.trim_start_matches("./"));
        if let Some(stranded) =
            self.state.stranded.clone().filter(|_| sweeps && tree && !self.context.lenient)
        {
            self.touch(Access::Delete, &join(&stranded, path), tree);
        }
    }

    pub(crate) fn signal(&mut self, pid: &str) {
        let local = self.context.site == Site::Local && pid.parse::<u32>().is_ok();
        if local && self.setting.facts.ask(Question::Process, pid).is_some_and(|name| name == "creel") {
            self.hazard(Hazard::Tamper, "signals Creel's daemon");
        }
    }
}
