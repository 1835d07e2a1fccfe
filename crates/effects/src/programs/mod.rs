//! What programs do. Most are described as data in `programs/*.toml`; the few whose arguments are a
//! language of their own are read here.

mod apply;
mod arguments;
mod catalog;
mod code;
mod compose;
mod condition;
mod containers;
mod description;
mod editors;
mod find;
mod git;
mod guess;
mod network;
mod plan;
mod regex;
mod repository;
mod text;
mod transfer;
mod xargs;

pub use arguments::{Arguments, Operand};
pub use catalog::Catalog;
pub use compose::dotenv_value;
pub use description::Description;
pub(crate) use description::Transfer;
pub use git::git_setting_names_program;
pub(crate) use network::Traffic;
pub(crate) use text::locations;

use self::xargs::PLACEHOLDERS;
use crate::analysis::{Analysis, Site};
use crate::paths::base_name;
use crate::shell::Stream;
use crate::{Access, Action, Doubt, Hazard, Run, Venue, Zone, hole};

/// With one of these, a tool prints settings for `eval`. To run them is to trust the tool, which running it did already.
const SETUP_WORDS: [&str; 12] = [
    "init",
    "hook",
    "env",
    "*-env",
    "shellenv",
    "activate",
    "completion*",
    "export",
    "ssh-agent",
    "dircolors",
    "keychain",
    "lesspipe",
];

impl Analysis<'_> {
    /// Runs a builtin or a program, and gives what it prints.
    pub(crate) fn run(&mut self, mut argv: Vec<String>, input: &Stream) -> Stream {
        // An optional prefix such as `$SUDO` vanishes when it was not set.
        let skipped = argv.iter().take_while(|word| word.chars().eq([hole::SKIPPED])).count();
        argv.drain(..skipped);
        let Some((program, args)) = argv.split_first() else { return Stream::Empty };
        self.scoped(|this| {
            // Each wrapper reads all the words after it again.
            if !(this.spend(argv.len() / 2)
                && this.spend_bytes(input.len() + argv.iter().map(String::len).sum::<usize>()))
            {
                return Stream::Empty;
            }
            this.emit_run(program.clone(), args.to_vec());
            let known = this.identify(program);
            if let Some(output) = this.builtin(program, args, input) {
                return output;
            }
            let script = program.contains('/').then(|| this.run_file(None, &argv, input));
            // One file may be many programs, told apart by the name that it is run under.
            let as_other = known.map(|other| this.run([&[other], args].concat(), input));
            let output = this.program(program, args, input).or(as_other).or(script);
            let output = output.unwrap_or_else(|| Stream::of(hole::derived([input.text()])));
            let is_setup = args
                .iter()
                .chain([program])
                .take(4)
                .any(|word| SETUP_WORDS.iter().any(|setup| hole::fits(setup, word)));
            if is_setup && *input == Stream::Empty && output == Stream::unknown() {
                Stream::of(hole::SETUP)
            } else {
                output
            }
        })
    }

    /// Deals with a name that hides its program. Gives the program, if it is one that Creel knows.
    fn identify(&mut self, program: &str) -> Option<String> {
        let name = base_name(program);
        if name.contains(hole::FETCHED) {
            self.hazard(Hazard::NetworkCode, "runs code straight from the network");
            return None;
        }
        if name.chars().all(|c| {
            !hole::is_hole(c) || c == hole::FRESH || c == hole::SETUP && program.len() == c.len_utf8()
        }) {
            // A link to a program, or a copy that the call made, is that program.
            let target = program.contains('/').then(|| self.target(Access::Load, program, false))??;
            let Stream::File(path) = self.content(target) else { return None };
            let is_other = !self.is_known_program(name) && self.is_known_program(base_name(&path));
            return is_other.then(|| base_name(&path).to_owned());
        }
        // Whatever a glob finds among the project's own files is a program like any other that Creel does not know.
        let is_glob = !program.contains(hole::is_open);
        let target = self.target(Access::Load, program, false).filter(|_| is_glob && program.contains('/'));
        let stem = name.trim_end_matches(hole::STAR);
        if is_glob && stem.len() > 3 && self.is_known_program(stem) {
            return Some(stem.to_owned());
        }
        if !target.is_some_and(|target| matches!(target.zone, Zone::Workspace | Zone::Temp)) {
            self.doubt(Doubt::Unresolved, "runs a program whose name is not known until it runs".into());
        }
        None
    }

    pub(crate) fn emit_run(&mut self, program: String, args: Vec<String>) {
        let venue = match self.context.site {
            Site::Local => Venue::Local,
            Site::Remote => Venue::Remote,
            Site::Container(_) => Venue::NewContainer,
        };
        self.emit_cause(Action::Run(Run {
            program,
            args,
            venue,
            folder: self.state.folder().into(),
            is_background: self.shell.jobs > 0,
        }));
    }

    pub(crate) fn is_known_program(&self, name: &str) -> bool {
        matches!(name, "find" | "xargs" | "eval" | "cd") || self.setting.catalog.describes(name)
    }

    /// `None` when nothing is known of the program.
    fn program(&mut self, program: &str, args: &[String], input: &Stream) -> Option<Stream> {
        // The package `@railway/cli` holds the program `railway`.
        let scope =
            program.strip_prefix('@').and_then(|package| package.split_once("/cli")).map(|(scope, _)| scope);
        let name = scope.unwrap_or(base_name(program));
        let mut output = match name {
            "find" | "gfind" => Some(self.find(args, &PLACEHOLDERS[..1])),
            "fd" | "fdfind" => Some(self.fd(args)),
            "parallel" => Some(self.parallel(args, input)),
            "xargs" | "gxargs" => Some(self.xargs(args, input)),
            _ => self.text_utility(name, args),
        };
        if output.is_some() {
            return output;
        }
        for described in self.setting.catalog.find(name) {
            let arguments = described.read(args);
            output =
                Some(match arguments.description().and_then(|description| description.alias.as_deref()) {
                    Some(alias) => {
                        let names_subcommand = |arg: &&String| {
                            arguments.words[..arguments.depth]
                                .iter()
                                .any(|word| std::ptr::eq(word.text, arg.as_str()))
                        };
                        let mut rest = args.iter().filter(|arg| !names_subcommand(arg)).peekable();
                        rest.next_if(|arg| *arg == "--");
                        self.run(alias.split(' ').map(str::to_owned).chain(rest.cloned()).collect(), input)
                    }
                    None => {
                        self.container_engine(name, &arguments, input);
                        self.described(name, &arguments, input)
                    }
                });
        }
        if let Some(subcommand) = name.strip_prefix("git-").filter(|_| output.is_none()) {
            return Some(self.run([&["git".to_owned(), subcommand.to_owned()], args].concat(), input));
        }
        if output.is_none() {
            self.undescribed(program, args, input);
        }
        output
    }
}
