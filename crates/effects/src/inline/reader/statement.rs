//! Statements and blocks.

use std::ops::Range;

use super::filter::some_names;
use super::{Reader, Value};
use crate::inline::syntax::{BLOCK, Dialect, Kind};

/// How far into a statement a keyword that follows it is looked for.
const MAX_POSTFIX_DISTANCE: usize = 64;

impl Reader<'_, '_> {
    /// Gives the value of the last one.
    pub(super) fn statements(&mut self) -> Value {
        self.hoist_functions();
        let mut last = Value::Nothing;
        while self.at < self.end {
            let start = self.at;
            if !self.peek().ends_statement() {
                last = self.statement();
            }
            if self.at == start {
                self.skip();
            }
        }
        last
    }

    fn statement(&mut self) -> Value {
        use Dialect::*;
        if matches!(self.dialect, Perl | Ruby)
            && let Some(value) = self.postfix_conditional()
        {
            return value;
        }
        let (word, next) = (self.word(0), self.token(self.at + 1));
        match (self.dialect, word) {
            (Perl, _) if self.postfix_loop() => {}
            (Python, "{") => return self.expressions(),
            (_, "{" | BLOCK) => {
                let inside = self.skip();
                return self.in_block(inside);
            }
            (_, _) if self.peek().kind != Kind::Name => return self.expressions(),
            (_, _) if matches!(next.word(), "=" | ".") && word != "from" => return self.assignments(false),
            (Python | JavaScript, "import") if next.word() != "(" => self.import(),
            (Python, "global" | "nonlocal") => self.share_names(),
            (Python, "from") => self.import(),
            (Python | JavaScript, "class") => self.class(),
            (_, "for" | "foreach") => self.for_loop(),
            (_, "if" | "elif" | "elsif" | "elseif" | "unless") => return self.conditional(),
            (JavaScript | Php, "switch") => {
                let uses = self.listing.uses;
                self.at += 1;
                self.condition();
                let filter = if self.listing.uses > uses { some_names() } else { self.filter.clone() };
                let cases = self.body();
                self.with_filter(filter, |this| this.in_block(cases));
            }
            (_, "while" | "until") | (JavaScript | Php, "case" | "catch") | (Python, "except") => {
                self.at += 1;
                self.condition();
            }
            (Python, "with" | "assert" | "del" | "raise") => {
                self.at += 1;
                self.expressions();
            }
            (_, "return" | "yield") => {
                self.at += 1;
                let value = self.expressions();
                let value = if word == "yield" { self.list(vec![value]) } else { value };
                self.returned = std::mem::take(&mut self.returned).or(value);
            }
            (JavaScript, "const" | "let" | "var") | (Perl, "my" | "our" | "local") | (Lua, "local") => {
                self.at += 1;
                return self.assignments(true);
            }
            (_, "else" | "try" | "finally" | "do" | "then" | "begin" | "async" | "export" | "throw")
            | (JavaScript, "default")
            | (Perl, "BEGIN" | "END") => self.at += 1,
            _ => return self.assignments(false),
        }
        Value::Nothing
    }

    pub(super) fn in_block(&mut self, inside: Range<usize>) -> Value {
        let own_scope = self.dialect == Dialect::JavaScript;
        let scope = if own_scope { self.new_scope(Some(self.scope), None) } else { self.scope };
        self.in_scope(scope, |this| this.within(inside, Self::statements))
    }

    /// The position of one of `keywords` that comes after the statement that starts here.
    pub(super) fn keyword_ahead(&self, keywords: &[&str]) -> Option<usize> {
        let ahead = self.outermost(self.at..self.end).take(MAX_POSTFIX_DISTANCE);
        let is_block = |at: usize| {
            self.dialect == Dialect::Perl
                && self.tokens[at].word() == "{"
                && (self.tokens[at].spaced || at > 0 && self.tokens[at - 1].word() == ")")
        };
        let mut ahead = ahead.take_while(|at| !self.tokens[*at].ends_statement() && !is_block(*at));
        ahead.find(|at| keywords.contains(&self.tokens[*at].word())).filter(|keyword| *keyword > self.at)
    }
}
