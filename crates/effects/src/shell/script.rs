//! The ways into shell code: text, a child shell, a script file, and a stream given to an interpreter.

use std::sync::Arc;

use creel_shell::ParseError;

use super::state::{POSITIONAL, scalar};
use super::{State, Stream};
use crate::analysis::{Analysis, Site};
use crate::inline::Language;
use crate::paths::base_name;
use crate::{Access, Class, Doubt, Hazard, Question, hole};

pub(crate) const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "ksh", "ash"];

impl Analysis<'_> {
    /// Runs text in the current shell, as `eval` does.
    pub(crate) fn shell_text(&mut self, text: impl Into<Arc<str>>, input: &Stream) -> Stream {
        let text: Arc<str> = text.into();
        if self.shell.interactive {
            return self.typed_lines(&text, input);
        }
        let (output, error) = self.up_to_error(&text, input);
        match error {
            Some(_) if !hole::is_known(&text) => {
                self.doubt(Doubt::Unresolved, "runs code that is only partly known".into())
            }
            Some(error) => self.doubt(Doubt::Malformed, format!("is not valid bash: {error}")),
            None => {}
        }
        output
    }

    /// Runs the commands ahead of any syntax error, and gives that error.
    pub(crate) fn up_to_error(&mut self, text: &Arc<str>, input: &Stream) -> (Stream, Option<ParseError>) {
        if !self.spend_bytes(text.len()) {
            return Default::default();
        }
        let mut parsed = creel_shell::parse(text);
        let output = self.scoped(|this| {
            this.context.text = text.clone();
            this.script(&parsed.script, input)
        });
        if let Some(error) = parsed.error.take_if(|error| error.is_limit()) {
            self.doubt(Doubt::Limit, format!("is past a limit: {error}"));
        }
        (output, parsed.error)
    }

    /// Runs `read` with a copy of the state, as a subshell or any other process has.
    pub(crate) fn subshell(&mut self, read: impl FnOnce(&mut Self) -> Stream) -> Stream {
        let outer = (self.state.clone(), std::mem::take(&mut self.shell.traps));
        let output = self.scoped(|this| {
            let output = read(this);
            for handler in std::mem::take(&mut this.shell.traps) {
                this.shell_text(handler, &Stream::Empty);
            }
            output
        });
        (self.state, self.shell.traps) = outer;
        output
    }

    /// Runs text in a new shell. `args` starts with `$0`.
    pub(crate) fn child_shell(&mut self, text: &str, args: &[String], input: &Stream) -> Stream {
        self.subshell(|this| {
            this.spend(this.state.size() / 8);
            this.state = this.state.environment();
            if let Some((name, positional)) = args.split_first() {
                this.set("0", scalar(name));
                this.set(POSITIONAL, positional.into());
            }
            this.shell_text(text, input)
        })
    }

    /// Moves to another machine or into a container, where no local variable is set.
    pub(crate) fn enter_site(&mut self, site: Site) {
        let start = match &site {
            Site::Local => return,
            Site::Remote => self.setting.places.home.clone(),
            Site::Container(_) => "/".to_owned(),
        };
        self.state = State::new(start);
        // What a container on another machine mounts is not ours.
        if self.context.site == Site::Local || site == Site::Remote {
            self.context.site = site;
        }
    }

    /// Runs a file with an interpreter, or by its `#!` line when there is no `language`.
    pub(crate) fn run_file(&mut self, language: Option<Language>, args: &[String], input: &Stream) -> Stream {
        let code = self.load(&args[0], input);
        // A file that the call itself wrote is a script like any other. A pipe with a name is not.
        if args[0].starts_with("/dev/") || args[0] == "-" {
            return self.run_stream(language, &code, args, input);
        }
        self.in_script(|this| this.run_stream(language, &code, args, input))
    }

    /// The code at `path`, for a program that will run it.
    pub(super) fn load(&mut self, path: &str, input: &Stream) -> Stream {
        if matches!(path, "-" | "/dev/stdin" | "/dev/fd/0") {
            self.input_claimed = true;
            return input.clone();
        }
        match self.target(Access::Load, path, false) {
            Some(target) if target.class == Some(Class::Credential) || target.guarded => {
                self.emit_file(Access::Load, target);
                Stream::Empty
            }
            Some(target) => self.content(target),
            None => Stream::Empty,
        }
    }

    pub(crate) fn run_stream(
        &mut self,
        language: Option<Language>,
        code: &Stream,
        args: &[String],
        input: &Stream,
    ) -> Stream {
        self.with_code(code, |this, text| match language.or_else(|| language_of(text)) {
            Some(Language::Shell) => this.child_shell(text, args, input),
            Some(language) => this.inline(language, text, args, input),
            None => Stream::unknown(),
        })
    }

    /// Gives `run` the text of `code`, unless it came from the network or cannot be had.
    pub(crate) fn with_code(&mut self, code: &Stream, run: impl FnOnce(&mut Self, &str) -> Stream) -> Stream {
        match code {
            Stream::Empty => Stream::Empty,
            Stream::Text(text) if text.trim_start().starts_with(hole::FETCHED) => {
                self.hazard(Hazard::NetworkCode, "runs code straight from the network");
                Stream::unknown()
            }
            Stream::Text(text) => run(self, text),
            Stream::File(path) => {
                let wanted = hole::is_known(path) && self.spend(1);
                match wanted.then(|| self.setting.facts.ask(Question::Script, path)).flatten() {
                    Some(text) => self.in_script(|this| run(this, &text)),
                    None => Stream::unknown(),
                }
            }
        }
    }
}

/// A file without a `#!` line is run by the shell.
fn language_of(script: &str) -> Option<Language> {
    let Some(line) = script.strip_prefix("#!").and_then(|rest| rest.lines().next()) else {
        return Some(Language::Shell);
    };
    let program =
        line.split_whitespace().map(base_name).find(|word| *word != "env" && !word.starts_with('-'))?;
    match program {
        _ if SHELLS.contains(&program) => Some(Language::Shell),
        _ if program.starts_with("python") => Some(Language::Python),
        "node" => Some(Language::JavaScript),
        "perl" | "ruby" | "php" | "lua" | "Rscript" | "osascript" => Some(Language::Other),
        _ => None,
    }
}
