//! Text given to a database's shell: SQL, and the commands of Redis and MongoDB.

mod condition;
mod generated;
mod lexer;
mod session;

pub(super) use lexer::Quoting;
use session::Request;
pub(super) use session::Session;

use super::syntax::Dialect;
use crate::analysis::Analysis;
use crate::shell::Stream;
use crate::{Access, Hazard, Run, Zone, hole};

const FILE_DATABASES: [&str; 4] = ["sqlite", "sqlite3", "duckdb", "litecli"];

impl Analysis<'_> {
    pub(super) fn sql(&mut self, code: &str) -> Stream {
        let client = self.interpreter().map_or("", Run::name).to_owned();
        if client.starts_with("mongo") || code.trim_start().starts_with("db.") {
            return self.code_in(Dialect::JavaScript, code, &[], &Stream::Empty);
        }
        if client.contains("redis") || client.ends_with("-cli") {
            self.redis(code);
            return Stream::unknown();
        }
        let is_mysql = ["mysql", "maria", "mycli"].iter().any(|name| client.starts_with(name));
        let mut session = Session::default();
        session.is_in_file = FILE_DATABASES.contains(&client.as_str());
        session.is_scratch = session.is_in_file && self.has_scratch_operand(&client);
        session.read(code, if is_mysql { Quoting::MySql } else { Quoting::Standard }, 0);
        for request in std::mem::take(&mut session.requests) {
            self.carry_out_request(request);
        }
        let printed = std::mem::take(&mut session.generated) + hole::UNKNOWN_TEXT;
        session.report(self);
        Stream::of(printed)
    }

    fn has_scratch_operand(&mut self, client: &str) -> bool {
        let args = self.interpreter().map(|run| run.args.clone()).unwrap_or_default();
        self.spend(args.len() / 8);
        let arguments = self.setting.catalog.read(client, &args);
        arguments.words.first().is_none_or(|file| self.is_scratch_database(file.text))
    }

    /// Whether the database in `file` holds nothing to lose.
    pub(super) fn is_scratch_database(&mut self, file: &str) -> bool {
        let file = file.strip_prefix("file:").unwrap_or(file);
        file.is_empty()
            || file.starts_with(":memory:")
            || file.contains("mode=memory")
            || self.target(Access::Load, file, false).is_some_and(|target| target.zone == Zone::Temp)
    }

    /// Each line is a command, whose other words are data.
    fn redis(&mut self, code: &str) {
        let mut commands = code.lines().filter_map(|line| line.split_whitespace().next());
        if commands
            .any(|command| ["FLUSHALL", "FLUSHDB"].iter().any(|name| name.eq_ignore_ascii_case(command)))
        {
            self.hazard(Hazard::DestroyData, "empties a Redis database");
        }
    }

    fn carry_out_request(&mut self, request: Request) {
        match request {
            Request::Command(line) => {
                self.shell_request(&line).into_iter().for_each(|r| self.carry_out_request(r))
            }
            Request::Shell(command) => _ = self.child_shell(&command, &[], &Stream::Empty),
            Request::Read(path) => {
                let path = self.with_home(&path).into_owned();
                self.read(&path, false);
            }
            Request::Write(path) => {
                let path = self.with_home(&path).into_owned();
                self.write(&path, Stream::unknown(), false);
            }
        }
    }

    /// What a line such as `\o file` or `.shell command` asks for.
    fn shell_request(&mut self, line: &str) -> Option<Request> {
        if let Some(command) = line.strip_prefix("\\!") {
            return Some(Request::Shell(command.to_owned()));
        }
        let (name, rest) = line.split_once(char::is_whitespace)?;
        let unquoted = |text: &str| text.trim().trim_end_matches(';').trim_matches(['\'', '"']).to_owned();
        match name {
            ".shell" | ".system" => Some(Request::Shell(rest.to_owned())),
            "\\o" | "\\out" | "\\w" | ".output" | ".once" | ".backup" | ".save" => {
                let target = unquoted(rest);
                Some(match target.strip_prefix('|') {
                    Some(command) => Request::Shell(command.to_owned()),
                    None => Request::Write(unquoted(target.rsplit(' ').next()?)),
                })
            }
            ".import" => {
                rest.split_whitespace().find(|word| !word.starts_with('-')).map(unquoted).map(Request::Read)
            }
            "\\i" | "\\ir" | "\\include" | ".read" => {
                let argv = [unquoted(rest)];
                self.run_file(Some(super::Language::Sql), &argv, &Stream::Empty);
                None
            }
            "\\copy" => copy_request(rest),
            _ => None,
        }
        .filter(|request| !matches!(request, Request::Write(path) if !hole::is_known(path)))
    }
}

/// `\copy table TO 'file'`, `FROM 'file'`, or either with `PROGRAM`.
fn copy_request(line: &str) -> Option<Request> {
    let tokens = lexer::tokens(line, Quoting::Standard);
    let (at, direction) = lexer::outermost(&tokens).find(|(_, token)| token.is_any(&["TO", "FROM"]))?;
    match tokens[at + 1..] {
        [program, lexer::Token::Text(command), ..] if program.is("PROGRAM") => {
            Some(Request::Shell(command.into()))
        }
        [lexer::Token::Text(path), ..] if direction.is("TO") => Some(Request::Write(path.into())),
        [lexer::Token::Text(path), ..] => Some(Request::Read(path.into())),
        _ => None,
    }
}
