//! What the functions that a program calls do. One that is not known does nothing, and gives a value
//! that is not known.

mod files;
mod git;
mod meaning;
mod methods;
mod paths;
mod process;
mod stores;
mod tables;
mod text;
mod web;

use std::rc::Rc;

pub(super) use files::is_writing_flag;
use meaning::Meaning;

use super::reader::{Passed, Reader, Value};
use super::sql::Session;
use super::syntax::Dialect;
use crate::analysis::Analysis;
use crate::paths::{join, normalise, parent};
use crate::shell::Stream;
use crate::{Access, Hazard, Target, hole};

/// A longer way to a value keeps only its start and its last step.
const MAX_NAME_BYTES: usize = 160;
const MAX_PRINTED_BYTES: usize = 4096;
/// Stands for a key that was loaded from `.env`. A program may send it to its service, so it is no
/// [`hole::SECRET`]; but to print it whole is to show the file.
const LOADED_KEY: &str = "\u{FDD0}\u{FDD6}\u{FDD1}\u{FDD0}";
/// Packages that are used as another is.
const LOOKALIKES: [(&str, &str); 6] = [
    ("fs-extra", "fs"),
    ("graceful-fs", "fs"),
    ("mysql2", "mysql"),
    ("bun:sqlite", "sqlite"),
    ("fast-glob", "glob"),
    ("cross-spawn", "execa"),
];

/// What can be judged only when the whole program has been read.
#[derive(Default)]
pub(super) struct Notes {
    printed: String,
    prints: usize,
    /// The script's own path, taken before it can change its folder.
    script: Option<String>,
    /// A credential file of the workspace, which the program may have read only for its own use.
    loaded: Option<Target>,
    /// The file of secrets that was loaded into the environment.
    dotenv: Option<Target>,
    /// A secret was printed, or written to a file.
    exposes_secret: bool,
    sets_environment: bool,
    has_socket: bool,
    starts_bare_shell: bool,
    /// The address that a socket was last connected to.
    peer: Option<Rc<str>>,
    /// The command that was last started with a pipe for its input, and its options.
    awaiting_input: Option<(Vec<Value>, Passed)>,
    /// The program has a database in memory, in a temp folder or for tests.
    has_scratch_database: bool,
    has_mock: bool,
    has_rolled_back: bool,
    sql: Session,
    /// The folder of the git repository that was opened last.
    repository: String,
}

impl Notes {
    pub(super) fn new(analysis: &Analysis<'_>, args: &[String]) -> Self {
        let script = args.first().filter(|_| analysis.context.script.is_some());
        let script = script.map(|script| normalise(&join(analysis.state.folder(), script)));
        Self { script, ..Self::default() }
    }

    pub(super) fn note_literal(&mut self, text: &str) {
        self.has_scratch_database |= text.ends_with(":memory:") || text == "sqlite://";
    }
}

impl Reader<'_, '_> {
    pub(super) fn meaning(&self, name: &str) -> Option<Meaning> {
        let known = tables::meaning(self.dialect, name);
        known.or_else(|| web::is_client_method(name).then_some(Meaning::Http))
    }

    pub(super) fn module(&mut self, name: &str) -> Value {
        let name = name.trim_start_matches("node:").trim_start_matches("npm:");
        let name = name.trim_end_matches("/promises").trim_end_matches("/promise");
        if name == "dotenv/config" {
            self.use_files(Meaning::LoadDotenv, &Passed::default());
        }
        self.named(LOOKALIKES.iter().find(|(other, _)| *other == name).map_or(name, |(_, usual)| usual))
    }

    /// The value of something outside the program.
    pub(super) fn named(&mut self, name: &str) -> Value {
        self.note_test_support(name);
        let script = self.notes.script.as_deref();
        match self.meaning(name) {
            Some(Meaning::Globals) => Value::Name("".into()),
            Some(Meaning::Environment) => Value::Environment,
            Some(Meaning::DotenvValues) => {
                self.notes.sets_environment = true;
                self.read_file(&Value::text(".env"));
                Value::Environment
            }
            Some(Meaning::Stdin) => self.standard_input(),
            Some(Meaning::Constant(text)) => Value::text(text),
            Some(Meaning::ScriptFile) => script.map_or(Value::Unknown, Value::text),
            Some(Meaning::ScriptFolder) => Value::text(script.map_or(self.analysis.state.folder(), parent)),
            Some(meaning @ (Meaning::Argv | Meaning::Operands)) => self.argv(meaning == Meaning::Argv),
            _ => shortened(name),
        }
    }

    fn member_of_name(&mut self, base: &str, member: &str) -> Value {
        let member = match (self.dialect, member) {
            (Dialect::JavaScript, "promises" | "default") => return Value::Name(base.into()),
            (Dialect::JavaScript, _) => member.strip_suffix("Sync").unwrap_or(member),
            _ => member,
        };
        match base.len() {
            0 => self.module(member),
            1..MAX_NAME_BYTES => self.named(&[base, ".", member].concat()),
            _ => self.named(&[base.split('.').next().unwrap_or(base), ".….", member].concat()),
        }
    }

    pub(super) fn call(&mut self, callee: &Value, passed: Passed) -> Value {
        match callee {
            Value::Function(function) => self.invoke(*function, None, passed),
            Value::Object(class) => self.construct(*class, passed),
            Value::Name(name) => match self.meaning(name) {
                Some(meaning) => self.apply(meaning, name, passed),
                None => self.call_unknown(name, &passed),
            },
            other => {
                self.hand_over(&passed);
                self.derived([other])
            }
        }
    }

    fn call_unknown(&mut self, name: &str, passed: &Passed) -> Value {
        self.use_store(name, passed);
        self.use_repository(name, passed);
        // A server's handlers run when a request comes, which is not this call's doing.
        if !matches!(passed.values.first(), Some(Value::Text(route)) if route.starts_with('/')) {
            self.hand_over(passed);
        }
        let result = self.every_key(name, passed);
        result.unwrap_or_else(|| shortened(&[name, if passed.is_empty() { "()" } else { "(…)" }].concat()))
    }

    fn hand_over(&mut self, passed: &Passed) {
        let named = passed.named.iter().map(|(_, value)| value);
        passed.values.iter().chain(named).for_each(|value| self.refer_to(value));
    }

    /// Calls the functions among the arguments with what a known function gives them.
    fn call_back(&mut self, passed: &Passed, given: &[Value]) -> Option<Value> {
        let callback = passed.values.iter().find(|value| matches!(value, Value::Function(_)))?;
        Some(self.call(callback, Passed::of(given)))
    }

    fn apply(&mut self, meaning: Meaning, name: &str, passed: Passed) -> Value {
        if meaning.acts() {
            self.note_act();
        }
        let result = (self.compute(meaning, &passed))
            .or_else(|| self.compute_path(meaning, name, &passed))
            .or_else(|| self.use_files(meaning, &passed))
            .or_else(|| self.use_process(meaning, &passed))
            .or_else(|| self.use_network(meaning, name, &passed))
            .or_else(|| self.open_database(meaning, name, &passed))
            .or_else(|| self.open_repository(meaning, &passed))
            .unwrap_or_default();
        let error_first = self.dialect == Dialect::JavaScript && !matches!(result, Value::Peer(_));
        if !matches!(
            meaning,
            Meaning::Same | Meaning::MapItems | Meaning::FilterItems | Meaning::Defer | Meaning::Print
        ) {
            self.call_back(&passed, &[Value::Nothing, result.clone()][usize::from(!error_first)..]);
        }
        result
    }

    fn print(&mut self, values: &[Value]) {
        let line = self.joined(values, " ");
        if let Some(file) = self.notes.dotenv.take_if(|_| line.contains(LOADED_KEY)) {
            self.analysis.emit_file(Access::Read, file);
        }
        let notes = &mut self.notes;
        notes.exposes_secret |= line.contains(hole::SECRET);
        if notes.prints == 0 && line.len() <= MAX_PRINTED_BYTES {
            notes.printed = line;
        } else {
            notes.printed = hole::derived([&*notes.printed, &*line]);
        }
        notes.prints += 1;
    }

    /// Judges what was noted, and gives what the program prints.
    pub(super) fn finish(&mut self) -> Stream {
        self.settle_rollbacks();
        let notes = std::mem::take(&mut self.notes);
        let is_script = self.analysis.context.script.is_some();
        let only_loads = (is_script || notes.sets_environment) && !notes.exposes_secret;
        if let Some(credential) = notes.loaded.filter(|_| !only_loads) {
            self.analysis.emit_file(Access::Read, credential);
        }
        if notes.has_socket && notes.starts_bare_shell {
            self.analysis.hazard(Hazard::OpenAccess, "hands a shell to whoever is at the other end");
        }
        notes.sql.report(self.analysis);
        // A script's one `print` may well lie on a branch that is not taken.
        if notes.prints == 1 && !is_script && !notes.printed.contains(hole::is_open) {
            return Stream::lines([&*notes.printed]);
        }
        Stream::of(hole::derived([&*notes.printed, self.input.text()]))
    }
}

fn shortened(name: &str) -> Value {
    Value::Name(name[..name.floor_char_boundary(2 * MAX_NAME_BYTES)].into())
}
