//! The commands and the code that a described program runs.

use super::description::{Place, Role};
use super::plan::{Plan, Use};
use crate::analysis::{Analysis, Site};
use crate::hole;
use crate::inline::Language;
use crate::paths::{base_name, join};
use crate::shell::Stream;

impl Analysis<'_> {
    /// Runs what the program runs. `None` when that is nothing.
    pub(super) fn run_code(
        &mut self,
        plan: &Plan<'_>,
        place: Option<Place>,
        stdin: Option<Role>,
        input: &Stream,
    ) -> Option<Stream> {
        let is_code = |role: Role| role.takes_rest() || role.code().is_some();
        let is_dry = |role: Role| plan.dry && matches!(role.code(), Some((Language::Sql, _)));
        // In `php -- --flag`, the words are for the script on standard input.
        let is_flag =
            |used: &Use<'_>| matches!(used.role.code(), Some((_, true))) && used.text.starts_with("--");
        let mut given = plan
            .uses
            .iter()
            .filter(|used| is_code(used.role) && !is_dry(used.role) && !is_flag(used))
            .peekable();
        let piped =
            stdin.filter(|role| !is_dry(*role)).and_then(Role::code).filter(|_| given.peek().is_none());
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
}
