//! The program's arguments, environment and input, and the commands and code that it runs.

use std::rc::Rc;

use super::{LOADED_KEY, Meaning};
use crate::analysis::{Analysis, Site};
use crate::inline::reader::{Passed, Reader, Value};
use crate::inline::syntax::Dialect;
use crate::paths::base_name;
use crate::shell::{SHELLS, Stream};
use crate::{Hazard, hole};

const MAX_ARGUMENTS: usize = 64;
const KEY_ENDINGS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "_PASS"];

impl Reader<'_, '_> {
    pub(super) fn use_process(&mut self, meaning: Meaning, passed: &Passed) -> Option<Value> {
        let first = passed.get(0);
        Some(match meaning {
            Meaning::Print => {
                match self.option(passed, &["file"]) {
                    file @ Value::File(_) => {
                        let line = Value::text(self.joined(&passed.values, " ") + "\n");
                        self.method(&file, "write", Passed::of([line]));
                    }
                    _ => self.print(&passed.values),
                }
                Value::Nothing
            }
            Meaning::ReadInput => self.standard_input(),
            Meaning::GetEnv if passed.is_empty() => Value::Environment,
            Meaning::GetEnv => {
                let name = self.text(&first);
                self.environment_variable(&name).or(passed.get(1))
            }
            Meaning::SetEnv => {
                let name = self.text(&first);
                self.set_environment(&name, &passed.get(1));
                Value::Nothing
            }
            Meaning::Shell => {
                let command = first.or(self.option(passed, &["args", "cmd", "command"]));
                if matches!(self.option(passed, &["stdin"]), Value::Name(name) if name.ends_with("PIPE")) {
                    let options = Passed { values: Vec::new(), named: passed.named.clone() };
                    self.notes.awaiting_input = Some((vec![command.clone()], options));
                }
                self.spawn(&[command], passed)
            }
            Meaning::Spawn => {
                let is_word = |value: &&Value| !matches!(value, Value::Map(_) | Value::Function(_));
                let mut words: Vec<Value> = passed.values.iter().filter(is_word).cloned().collect();
                words.extend(
                    Some(self.option(passed, &["args", "cmd"])).filter(|v| matches!(v, Value::List(_))),
                );
                self.spawn(&words, passed)
            }
            Meaning::Replace => {
                let words = passed.values.iter().skip(1).filter(|value| !matches!(value, Value::Environment));
                let mut words: Vec<Value> = words.flat_map(|value| self.spread(value)).collect();
                *words.first_mut()? = first;
                let words = self.list(words);
                self.spawn(&[words], passed)
            }
            Meaning::RemoteShell => {
                let command = self.text(&first.or(self.option(passed, &["command"])));
                self.analysis.subshell(|analysis| {
                    analysis.enter_site(Site::Remote);
                    analysis.child_shell(&command, &[], &Stream::Empty)
                });
                Value::Unknown
            }
            Meaning::Kill => {
                let pid = self.text(&first);
                if !matches!(passed.get(1), Value::Number(0)) {
                    self.analysis.signal(&pid);
                }
                Value::Nothing
            }
            Meaning::SetUser => {
                if matches!(first, Value::Number(0)) {
                    self.analysis.hazard(Hazard::Privilege, "makes itself root");
                }
                Value::Nothing
            }
            Meaning::Eval => self.evaluate(&first),
            Meaning::Compile => self.evaluate(passed.values.last()?),
            Meaning::Source => {
                let code = self.read_file(&first);
                self.evaluate(&code)
            }
            Meaning::Unpickle => {
                if self.text(&first).starts_with(hole::FETCHED) {
                    self.analysis.runs_fetched_code();
                }
                Value::Unknown
            }
            _ => return None,
        })
    }

    pub(super) fn argv(&mut self, with_script: bool) -> Value {
        let mut words: Vec<Value> = self.args.iter().take(MAX_ARGUMENTS).map(Value::text).collect();
        if self.dialect == Dialect::JavaScript && self.args.first().is_some_and(|script| script != "-c") {
            words.insert(0, Value::text("node"));
        }
        words.drain(..usize::from(!with_script).min(words.len()));
        self.list(words)
    }

    pub(super) fn standard_input(&mut self) -> Value {
        self.analysis.input_claimed = true;
        Value::File(Rc::new(("/dev/stdin".to_owned(), self.input.clone())))
    }

    pub(super) fn environment_variable(&mut self, name: &str) -> Value {
        let is_key = self.notes.dotenv.is_some()
            && KEY_ENDINGS.iter().any(|ending| name.ends_with(ending))
            && !name.contains("PUBLI");
        match self.analysis.lookup(name).first() {
            _ if !hole::is_known(name) => Value::Unknown,
            Some(value) if is_key && value.chars().eq([hole::SECRET]) => {
                Value::text([value, LOADED_KEY].concat())
            }
            Some(value) if is_key && value.chars().eq([hole::UNSET]) => Value::text(LOADED_KEY),
            Some(value) if !value.starts_with([hole::UNSET, hole::SKIPPED]) => {
                if self.afford_text(value) {
                    Value::text(value)
                } else {
                    Value::Unknown
                }
            }
            _ => Value::Nothing,
        }
    }

    pub(in crate::inline) fn set_environment(&mut self, name: &str, value: &Value) {
        self.notes.sets_environment = true;
        if name.starts_with(|first: char| first.is_ascii_alphabetic()) && hole::is_known(name) {
            let value = self.text(value).to_string();
            self.analysis.export(name, value);
        }
    }

    fn evaluate(&mut self, code: &Value) -> Value {
        let (code, dialect, args) = (self.stream(code), self.dialect, self.args);
        self.note_act_on(code.text());
        let output = self
            .analysis
            .with_code(&code, |analysis, code| analysis.code_in(dialect, code, args, &Stream::Empty));
        if output.text().contains(hole::SECRET) {
            self.print(&[Value::hole(hole::SECRET)]);
        }
        Value::Unknown
    }

    /// `process.communicate(input)`
    pub(super) fn communicate(&mut self, passed: &Passed) -> Option<Value> {
        let input = passed.values.first().or(passed
            .named
            .iter()
            .find(|(name, _)| &**name == "input")
            .map(|(_, input)| input))?;
        let (command, mut options) = self.notes.awaiting_input.take()?;
        options.named.insert(0, ("input".into(), input.clone()));
        let output = self.spawn(&command, &options);
        Some(self.derived([&output]))
    }

    fn spawn(&mut self, parts: &[Value], passed: &Passed) -> Value {
        let words: Vec<Value> = parts.iter().flat_map(|part| self.spread(part)).collect();
        let through_shell = matches!(self.option(passed, &["shell"]), Value::Bool(true) | Value::Text(_));
        let output = if through_shell || matches!(parts, [only] if !matches!(only, Value::List(_))) {
            let command = self.joined(&words, " ");
            self.shell_command(&command, passed)
        } else {
            let argv = self.words(&words);
            argv.iter().for_each(|word| self.note_act_on(word));
            self.note_bare_shell(argv.iter().map(String::as_str));
            self.in_child(passed, |analysis, input| analysis.run(argv, input))
        };
        Value::of_stream(&output)
    }

    pub(in crate::inline) fn shell_command(&mut self, command: &str, passed: &Passed) -> Stream {
        self.note_act_on(command);
        self.note_bare_shell(command.split_whitespace());
        self.in_child(passed, |analysis, input| analysis.child_shell(command, &[], input))
    }

    fn in_child(
        &mut self,
        passed: &Passed,
        run: impl FnOnce(&mut Analysis<'_>, &Stream) -> Stream,
    ) -> Stream {
        let folder = self.text(&self.option(passed, &["cwd", "chdir"]).or(Value::text(".")));
        let input = self.stream(&self.option(passed, &["input", "stdin", "stdin_data"]));
        let output = self.analysis.subshell(|analysis| {
            let folder = analysis.with_home(&folder).into_owned();
            analysis.enter(&folder);
            run(analysis, &input)
        });
        if let Value::File(file) = self.option(passed, &["stdout"]) {
            self.analysis.write(&file.0, output.clone(), true);
        }
        output
    }

    /// A shell with no command and no script takes its commands from its input.
    fn note_bare_shell<'w>(&mut self, mut words: impl Iterator<Item = &'w str>) {
        let is_shell = words.next().is_some_and(|program| SHELLS.contains(&base_name(program)));
        self.notes.starts_bare_shell |=
            is_shell && words.all(|word| matches!(word, "-i" | "-l" | "-p") || word.contains(['<', '>']));
    }
}
