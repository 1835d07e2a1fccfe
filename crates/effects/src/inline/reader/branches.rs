//! Code that runs only on a condition. Every branch is read, each with the names that reach it.

use std::ops::Range;

use super::{Reader, Value};
use crate::inline::syntax::{Dialect, Kind};

const LATER_BRANCHES: [&str; 4] = ["else", "elif", "elsif", "elseif"];
/// What follows one of these is not reached.
const LEAVING: [&str; 9] = ["continue", "next", "return", "break", "last", "raise", "throw", "die", "exit"];

impl Reader<'_, '_> {
    /// An `if` or an `unless`, with all its branches.
    pub(super) fn conditional(&mut self) -> Value {
        let (outer, mut going_on, mut last) = (self.filter.clone(), Vec::new(), Value::Nothing);
        loop {
            let keyword = self.word(0);
            self.at += 1;
            let is_last = keyword == "else" && !self.eat("if");
            let (condition, holds) = (if is_last { 0..0 } else { self.condition() }, keyword != "unless");
            let [taken, passed] = [holds, !holds].map(|holds| self.filter_where(condition.clone(), holds));
            let (body, is_block) = self.branch();
            going_on.extend((!self.leaves(body.clone())).then(|| taken.clone()));
            let value = self.with_filter(taken, |this| {
                if is_block { this.in_block(body) } else { this.within(body, Self::statements) }
            });
            last = value.or(last);
            self.filter = passed;
            let next = (self.at..self.end).find(|at| !self.tokens[*at].ends_statement());
            match next.filter(|next| LATER_BRANCHES.contains(&self.tokens[*next].word())) {
                _ if is_last => break,
                Some(next) => self.at = next,
                None => break going_on.push(self.filter.clone()),
            }
        }
        self.filter = if going_on.len() == 1 { going_on.remove(0) } else { outer };
        last
    }

    /// Moves past the body of a branch, and tells whether it is in braces.
    fn branch(&mut self) -> (Range<usize>, bool) {
        // There the whole `if … end` is one block.
        if matches!(self.dialect, Dialect::Ruby | Dialect::Lua) {
            let start = self.at.min(self.end);
            self.at = self.find(start..self.end, &LATER_BRANCHES).unwrap_or(self.end);
            return (start..self.at, false);
        }
        self.at += usize::from(self.peek().kind == Kind::Break);
        let is_block = self.word(0) == "{";
        (self.body(), is_block)
    }

    /// Reads Perl's and Ruby's `statement if condition`, if one starts here.
    pub(super) fn postfix_conditional(&mut self) -> Option<Value> {
        let keyword = self.keyword_ahead(&["if", "unless"])?;
        let body = std::mem::replace(&mut self.at, keyword + 1)..keyword;
        self.expression();
        let (condition, holds) = (keyword + 1..self.at, self.tokens[keyword].word() == "if");
        let filter = self.filter_where(condition.clone(), holds);
        let value = self.with_filter(filter, |this| this.within(body.clone(), Self::statements));
        if self.leaves(body) {
            self.filter = self.filter_where(condition, !holds);
        }
        Some(value)
    }

    /// Reads the part of an expression that is reached only if `condition` comes out as `holds`.
    pub(super) fn guarded(
        &mut self,
        condition: Range<usize>,
        holds: bool,
        read: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let leaves = LEAVING.contains(&self.word(0));
        let value = self.with_filter(self.filter_where(condition.clone(), holds), read);
        if leaves {
            self.filter = self.filter_where(condition, !holds);
        }
        value
    }

    /// Reads a condition, and gives where it is.
    pub(super) fn condition(&mut self) -> Range<usize> {
        let start = self.at;
        if self.word(0) == "(" && !matches!(self.dialect, Dialect::Python | Dialect::Ruby | Dialect::Lua) {
            let inside = self.skip();
            self.within(inside, Self::statements);
        } else {
            self.expression();
        }
        start..self.at
    }

    /// Whether the last statement in `body` always leaves the pass or the function.
    fn leaves(&self, body: Range<usize>) -> bool {
        let (mut starts, mut leaves) = (true, false);
        for token in self.outermost(body).map(|at| self.tokens[at]) {
            if !token.ends_statement() {
                leaves = if starts {
                    LEAVING.contains(&token.word())
                } else {
                    leaves && !matches!(token.word(), "if" | "unless")
                };
            }
            starts = token.ends_statement() || token.word() == "then";
        }
        leaves
    }
}
