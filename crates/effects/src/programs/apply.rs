//! Turns a described program's arguments into effects.

use std::borrow::Cow;

use super::description::{Place, Prints, Role, Transfer};
use super::network::Traffic;
use super::{Arguments, Description};
use crate::analysis::{Analysis, Site};
use crate::inline::Language;
use crate::paths::{base_name, join};
use crate::shell::Stream;
use crate::{Access, Doubt, Hazard, Question, hole};

/// Settings of git and ssh whose value is a command.
const COMMAND_SETTINGS: [&str; 8] =
    ["alias.*", "*command", "*.pager", "*.editor", "*.fsmonitor", "*.helper", "*.external", "*.cmd"];

/// With one of these, a program keeps the secret on its input to itself.
const LOGIN_OPTIONS: [&str; 5] =
    ["--password-stdin", "--with-token", "--token-stdin", "--passphrase-fd", "--stdin"];

/// One run of a described program.
struct Plan<'a> {
    /// The cases that hold, then the description itself. The first to set a field decides.
    cases: Vec<&'a Description>,
    uses: Vec<Use<'a>>,
    tree: bool,
    dry: bool,
}

struct Use<'a> {
    role: Role,
    text: Cow<'a, str>,
    /// The words that belong to it, for code that takes arguments.
    rest: Vec<String>,
}

impl<'a> Plan<'a> {
    fn field<T>(&self, field: impl Fn(&'a Description) -> Option<T>) -> Option<T> {
        self.cases.iter().find_map(|case| field(case))
    }

    fn with(&self, role: Role) -> impl Iterator<Item = &str> {
        self.uses.iter().filter(move |used| used.role == role).map(|used| &*used.text)
    }
}

impl Analysis<'_> {
    pub(super) fn described(&mut self, arguments: &Arguments<'_>, input: &Stream) -> Stream {
        self.subshell(|this| {
            this.spend(arguments.options.len());
            let plan = this.plan(arguments, input);
            this.hazards(&plan, arguments);
            this.carry_out(&plan, arguments, input)
        })
    }

    fn plan<'a>(&mut self, arguments: &Arguments<'a>, input: &Stream) -> Plan<'a> {
        let elsewhere = arguments.description().is_some_and(|description| description.site.is_some());
        for given in arguments.options.iter().filter(|given| !elsewhere && given.role == Some(Role::Chdir)) {
            self.enter(given.value.unwrap_or("."));
        }
        let described = arguments.description().into_iter();
        let cases = described.clone().flat_map(|description| &description.when);
        let cases = cases
            .filter(|case| self.holds(case.condition.as_ref(), arguments, input))
            .chain(described)
            .collect();
        let mut plan = Plan { cases, uses: Vec::new(), tree: false, dry: false };
        plan.tree = self.holds(plan.field(|case| case.recursive.as_ref()), arguments, input);
        plan.dry = arguments.layers.iter().any(|layer| self.holds(layer.dry_run.as_ref(), arguments, input));

        let operands = || arguments.operands().iter().map(|operand| operand.text);
        let mut uses = Vec::new();
        for given in &arguments.options {
            let role = plan
                .field(|case| case.values.0.get(&*given.name).copied())
                .or(given.role)
                .or_else(|| arguments.role(&given.name));
            if let (Some(role), Some(value)) = (role.filter(|role| *role != Role::Command), given.value) {
                let rest = if role.code().is_some() {
                    ["-c"].into_iter().chain(operands()).map(str::to_owned).collect()
                } else {
                    Vec::new()
                };
                self.spend(rest.len());
                uses.push(Use { role, text: value.into(), rest });
            }
        }
        let base = uses.iter().rfind(|used| used.role == Role::Base).map(|used| used.text.clone());
        let based = |role: Role, text: &'a str| match &base {
            Some(base)
                if matches!(role, Role::Read | Role::Write | Role::Create | Role::Delete | Role::Edit) =>
            {
                join(base, text).into()
            }
            _ => Cow::Borrowed(text),
        };
        if let Some((role, words)) = &arguments.handed_over {
            uses.push(Use { role: *role, text: words[0].clone().into(), rest: words[1..].to_vec() });
        } else if let Some(roles) = plan.field(|case| case.operands.as_ref()) {
            for (position, text) in operands().enumerate() {
                let role = roles.role(position, operands().len());
                let takes_rest = role.takes_rest()
                    || role == Role::Shell && roles.role(position + 1, position + 2) == Role::Text;
                let rest = if takes_rest {
                    operands().skip(position + 1).map(str::to_owned).collect()
                } else {
                    Vec::new()
                };
                uses.push(Use { role, text: based(role, text), rest });
                if takes_rest {
                    break;
                }
            }
        }
        if let Some(program) =
            uses.iter().position(|used| used.role == Role::Program).map(|index| uses.remove(index))
            && let Some(command) = uses.iter_mut().find(|used| used.role == Role::Command)
        {
            command.rest.insert(0, std::mem::replace(&mut command.text, program.text).into_owned());
        }
        let fixed = plan
            .cases
            .iter()
            .flat_map(|case| &case.also)
            .filter(|(role, _)| uses.iter().all(|used| used.role != **role));
        let fixed: Vec<Use<'a>> = fixed
            .map(|(role, text)| Use {
                role: *role,
                text: if text.starts_with('~') { self.with_home(text) } else { based(*role, text) },
                rest: Vec::new(),
            })
            .collect();
        // To a program that reads files, text is a pattern to look for.
        if !plan
            .field(|case| case.operands.as_ref())
            .is_some_and(|roles| roles.has(Role::Read) || roles.has(Role::Edit))
        {
            let is_prose =
                |name: &str| ["-m", "--message", "--title", "--body", "--grep", "--subject"].contains(&name);
            let plain = arguments
                .options
                .iter()
                .filter(|given| !is_prose(&given.name))
                .filter_map(|given| given.value)
                .chain(operands());
            let is_claimed = |text: &str| {
                uses.iter().any(|used| {
                    used.role != Role::Text
                        && (used.text == text || used.rest.iter().any(|word| word == text))
                })
            };
            plain
                .filter(|text| text.contains("://") && !is_claimed(text))
                .for_each(|text| self.mention(text));
        }
        uses.extend(fixed);
        let patterns: Vec<Cow<'a, str>> = uses
            .extract_if(.., |used| used.role == Role::Only)
            .map(|used| used.text)
            .filter(|pattern| !pattern.starts_with('!'))
            .collect();
        if !patterns.is_empty() && self.spend(patterns.len() * uses.len()) {
            plan.tree = false;
            let folders: Vec<Use<'a>> = uses.extract_if(.., |used| used.role == Role::Read).collect();
            for (folder, pattern) in
                folders.iter().flat_map(|folder| patterns.iter().map(move |pattern| (folder, pattern)))
            {
                let mut text = format!("{}/{}/", folder.text, hole::DEEP);
                hole::push_glob(&mut text, base_name(pattern));
                uses.push(Use { role: Role::Read, text: text.into(), rest: Vec::new() });
            }
        }
        plan.uses = uses
            .into_iter()
            .filter(|used| used.role != Role::Text && (elsewhere || used.role != Role::Chdir))
            .collect();
        plan
    }

    fn hazards(&mut self, plan: &Plan<'_>, arguments: &Arguments<'_>) {
        if plan.dry || arguments.has("--help") {
            return;
        }
        let mut seen = Vec::new();
        for (hazard, case) in plan.cases.iter().filter_map(|case| Some((case.hazard?, case))) {
            // A clone that this call made, or one in a temp folder, holds no work to lose.
            let harmless = hazard == Hazard::DiscardWork
                && self.locate(".").is_some_and(|folder| self.is_scratch(&folder));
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
        self.input_claimed |= stdin.is_some() || prints == Some(Prints::Input);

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
                    self.spend_bytes(content.len());
                    read = Some(read.unwrap_or_default().then(content));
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

    /// Runs what the program runs. `None` when that is nothing.
    fn run_code(
        &mut self,
        plan: &Plan<'_>,
        place: Option<Place>,
        stdin: Option<Role>,
        input: &Stream,
    ) -> Option<Stream> {
        let is_code = |role: Role| role.takes_rest() || role.code().is_some();
        let mut given = plan.uses.iter().filter(|used| is_code(used.role)).peekable();
        let piped = stdin.and_then(Role::code).filter(|_| given.peek().is_none());
        let site = match place {
            None => Site::Local,
            Some(Place::Remote) => Site::Remote,
            Some(Place::Container) => {
                Site::Container(plan.with(Role::Mount).filter_map(|mount| self.mount(mount)).collect())
            }
        };
        if given.peek().is_none() && piped.is_none() {
            return None;
        }
        Some(self.subshell(|this| {
            this.enter_site(site);
            plan.with(Role::Chdir).for_each(|folder| this.enter(folder));
            plan.with(Role::Env)
                .filter_map(|pair| pair.split_once('='))
                .for_each(|(name, value)| this.export(name, value.into()));
            match piped {
                Some((language, _)) => this.run_stream(Some(language), input, &[], &Stream::Empty),
                None => given.fold(Stream::Empty, |output, used| output.then(this.run_use(used, input))),
            }
        }))
    }

    fn run_use(&mut self, Use { role, text, rest }: &Use<'_>, input: &Stream) -> Stream {
        let mut argv: Vec<String> = std::iter::once(text.to_string()).chain(rest.iter().cloned()).collect();
        match role.code() {
            None if *role == Role::ShellLine => self.child_shell(&argv.join(" "), &[], input),
            None if *role == Role::Keys => {
                let key = |word: &String| {
                    if ["Enter", "C-m", "KPEnter", ";"].contains(&word.as_str()) {
                        "\n".to_owned()
                    } else {
                        word.replace("\\n", "\n").replace("^M", "\n")
                    }
                };
                self.may_run(&argv.iter().map(key).collect::<Vec<_>>().join(" "));
                Stream::Empty
            }
            None => {
                // `env` and `sudo` take assignments ahead of the command.
                let is_assignment =
                    |word: &&String| word.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
                let loaded = |word: &&String| word.chars().eq([hole::SECRET]) || *word == "-";
                let count = argv.iter().take_while(|word| is_assignment(word) || loaded(word)).count();
                for word in argv.drain(..count) {
                    word.split_once('=')
                        .into_iter()
                        .for_each(|(name, value)| self.export(name, value.into()));
                }
                self.run(argv, input)
            }
            Some((Language::Shell, false)) => {
                self.child_shell(text, rest.strip_prefix(&["-c".to_owned()]).unwrap_or(rest), input)
            }
            Some((language, false)) => self.inline(language, text, rest, input),
            Some((language, true)) => {
                let run = |this: &mut Self| {
                    // The script is a program that runs, and rules may name it.
                    if language != Language::Sql && !text.starts_with("/dev/") && text != "-" {
                        this.emit_run(
                            if text.contains('/') { text.to_string() } else { join(".", text) },
                            rest.clone(),
                        );
                        // `python manage.py flush` does what the description of `manage.py` says.
                        if this.is_known_program(base_name(text)) {
                            _ = this.program(text, rest, input)
                        } else {
                            this.guess_from_values(rest)
                        }
                    }
                    this.run_file(Some(language), &argv, input)
                };
                self.scoped(run)
            }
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
                    let path = text.split(['?', '#']).next().unwrap_or_default();
                    let name = path
                        .splitn(4, '/')
                        .nth(3)
                        .map(base_name)
                        .filter(|name| !name.is_empty())
                        .unwrap_or("index.html");
                    self.write(
                        &join(plan.with(Role::Base).last().unwrap_or("."), name),
                        Stream::of(hole::FETCHED),
                        false,
                    );
                }
                _ => {}
            }
        }
        let sources: Vec<&str> = plan.with(Role::From).collect();
        let kind = plan.field(|case| case.transfer).unwrap_or(Transfer::Copy);
        for Use { role, text, .. } in
            plan.uses.iter().filter(|used| matches!(used.role, Role::Into | Role::Mirror))
        {
            self.transfer(kind, &sources, text, plan.tree, traffic);
            if *role == Role::Mirror {
                self.mirror(&sources, text);
            }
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

    fn setting_value(&mut self, setting: &str) {
        let Some((name, value)) = setting.split_once(['=', ' ']) else { return };
        if COMMAND_SETTINGS.iter().any(|pattern| hole::fits(pattern, name)) {
            self.may_run(value.trim_start_matches('!'));
        }
    }
}
