//! Code in other languages that a call hands to an interpreter.
//!
//! `syntax` turns text into tokens, `reader` follows them as the interpreter would, and `library`
//! knows what the functions that they call do. Only what is certain counts: a value that is not
//! known, or text that is not valid, is never a finding. Code that is too much to follow is one.

mod applescript;
mod awk;
mod library;
mod reader;
mod sql;
mod syntax;

use crate::analysis::Analysis;
use crate::shell::Stream;
use crate::{Action, Hazard, Run, hole};
use syntax::Dialect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Language {
    Shell,
    Python,
    JavaScript,
    Sql,
    Awk,
    /// Perl, Ruby, PHP and the like. The name of the interpreter says which.
    Other,
}

impl Analysis<'_> {
    /// Reads `code` and gives what it prints. `args` starts with the script's name, if it has one.
    pub(crate) fn inline(
        &mut self,
        language: Language,
        code: &str,
        args: &[String],
        input: &Stream,
    ) -> Stream {
        let dialect = match language {
            Language::Shell => return self.child_shell(code, args, input),
            Language::Sql => return self.leniently(code, |this| this.sql(code)),
            Language::Python => Dialect::Python,
            Language::JavaScript => Dialect::JavaScript,
            Language::Awk => Dialect::Awk,
            Language::Other => Dialect::of(self.interpreter().map_or("", Run::name), code),
        };
        self.code_in(dialect, code, args, input)
    }

    fn code_in(&mut self, dialect: Dialect, code: &str, args: &[String], input: &Stream) -> Stream {
        self.leniently(code, |this| match dialect {
            Dialect::Awk => this.awk(code, input),
            Dialect::AppleScript => this.applescript(code),
            _ => reader::read(this, dialect, code, args, input),
        })
    }

    fn leniently(&mut self, code: &str, read: impl FnOnce(&mut Self) -> Stream) -> Stream {
        if code.trim_start().starts_with(hole::FETCHED) {
            self.runs_fetched_code();
            return Stream::unknown();
        }
        if !self.spend_bytes(code.len()) {
            return Stream::unknown();
        }
        self.subshell(|this| {
            this.context.lenient = true;
            read(this)
        })
    }

    fn runs_fetched_code(&mut self) {
        self.hazard(Hazard::NetworkCode, "runs code straight from the network");
    }

    /// The program that was given the code.
    fn interpreter(&self) -> Option<&Run> {
        match &self.effects.get(self.context.cause?)?.action {
            Action::Run(run) => Some(run),
            _ => None,
        }
    }
}
