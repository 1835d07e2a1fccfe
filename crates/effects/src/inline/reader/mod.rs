//! Follows a program's tokens as its interpreter would, with holes for what only running it would tell.
//!
//! Every branch is followed, one after the other. Each token is read once for nothing; further
//! passes of a loop or a function, and work on long values, draw on an allowance. So time stays
//! linear, and the end of a program is reached whatever comes before it.

mod binding;
mod expression;
mod function;
mod imports;
mod loops;
mod operand;
mod statement;
mod value;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use function::Function;
pub(super) use value::{Passed, Value};

use super::library::Notes;
use super::syntax::{Dialect, Token, tokens};
use crate::analysis::{Analysis, MAX_NESTING};
use crate::shell::Stream;

/// The allowance, in bytes: this, and four for each byte of the code.
const BASE_ALLOWANCE: usize = 1 << 20;
const BYTES_PER_TOKEN: usize = 8;
const BYTES_PER_STEP: usize = 512;
/// The steps that extra work leaves for the rest of the call.
const RESERVED_STEPS: usize = 20_000;

pub(super) struct Reader<'r, 'a> {
    pub(super) analysis: &'r mut Analysis<'a>,
    pub(super) dialect: Dialect,
    pub(super) args: &'r [String],
    pub(super) input: &'r Stream,
    pub(super) notes: Notes,
    tokens: &'r [Token<'r>],
    at: usize,
    end: usize,
    allowance: usize,
    scopes: Vec<Scope<'r>>,
    scope: usize,
    /// Lists and maps are kept here and named by position, since they can change and hold themselves.
    lists: Vec<Vec<Value>>,
    maps: Vec<Vec<(Rc<str>, Value)>>,
    functions: Vec<Function>,
    returned: Value,
    /// Modules whose names were all imported.
    opened_modules: Vec<Rc<str>>,
    /// What a condition has left of the `*` in listed names.
    filter: Option<Rc<str>>,
    /// How often a variable that holds a listed name has been used.
    listed_uses: usize,
}

#[derive(Default)]
struct Scope<'r> {
    variables: HashMap<&'r str, Value>,
    /// The names that Python was told to assign in an outer scope.
    shared: HashSet<&'r str>,
    parent: Option<usize>,
    /// For an object its class, and for a class its base.
    class: Option<usize>,
}

pub(super) fn read(
    analysis: &mut Analysis<'_>,
    dialect: Dialect,
    code: &str,
    args: &[String],
    input: &Stream,
) -> Stream {
    let tokens = tokens(dialect, code);
    let mut reader = Reader {
        notes: Notes::new(analysis, args),
        analysis,
        dialect,
        args,
        input,

        tokens: &tokens,
        at: 0,
        end: tokens.len(),
        allowance: BASE_ALLOWANCE + 4 * code.len(),
        scopes: vec![Scope::default()],
        scope: 0,
        lists: Vec::new(),
        maps: Vec::new(),
        functions: Vec::new(),
        returned: Value::Nothing,
        opened_modules: Vec::new(),
        filter: None,
        listed_uses: 0,
    };
    reader.statements();
    reader.run_referenced_functions();
    reader.finish()
}

impl<'r> Reader<'r, '_> {
    fn token(&self, at: usize) -> Token<'r> {
        if at < self.end { self.tokens[at] } else { Token::END }
    }

    fn peek(&self) -> Token<'r> {
        self.token(self.at)
    }

    pub(super) fn word(&self, ahead: usize) -> &'r str {
        self.token(self.at + ahead).word()
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.word(0) == word;
        self.at += usize::from(found);
        found
    }

    /// Moves past one token or one whole bracket, and gives what is inside.
    fn skip(&mut self) -> Range<usize> {
        let start = self.at;
        self.at += self.peek().width();
        start + 1..(self.at - 1).max(start + 1)
    }

    /// The positions of the tokens in `range` that are in no inner bracket.
    fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> + use<'r> {
        let tokens = self.tokens;
        std::iter::successors(Some(range.start), move |at| Some(at + tokens.get(*at)?.width()))
            .take_while(move |at| *at < range.end)
    }

    fn find(&self, range: Range<usize>, words: &[&str]) -> Option<usize> {
        self.outermost(range).find(|at| words.contains(&self.tokens[*at].word()))
    }

    fn split_at_commas(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let commas = self.outermost(range.clone()).filter(|at| self.tokens[*at].word() == ",");
        let mut start = range.start;
        commas.chain([range.end]).map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// Reads other tokens, and comes back.
    fn within<T: Default>(&mut self, range: Range<usize>, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.at, self.end);
        (self.at, self.end) = (range.start, range.end.min(self.tokens.len()));
        let result = self.deeper(read);
        (self.at, self.end) = outer;
        result
    }

    /// The depth is the analysis's own, since programs and shells start one another.
    fn deeper<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.analysis.context.depth >= MAX_NESTING {
            return T::default();
        }
        self.analysis.context.depth += 1;
        let result = read(self);
        self.analysis.context.depth -= 1;
        result
    }

    /// Whether there is room for extra work on so many bytes.
    pub(super) fn afford(&mut self, bytes: usize) -> bool {
        let steps = bytes / BYTES_PER_STEP;
        let affordable = bytes <= self.allowance && self.analysis.steps_left() > RESERVED_STEPS + steps;
        if affordable {
            self.allowance -= bytes;
            self.analysis.spend(steps);
        }
        affordable
    }

    fn afford_pass(&mut self, tokens: usize) -> bool {
        self.afford((tokens + 8) * BYTES_PER_TOKEN)
    }

    fn new_scope(&mut self, parent: Option<usize>, class: Option<usize>) -> usize {
        self.scopes.push(Scope { parent, class, ..Scope::default() });
        self.scopes.len() - 1
    }

    fn in_scope<T>(&mut self, scope: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = read(self);
        self.scope = outer;
        result
    }
}
