//! Follows a program's tokens as its interpreter would, with holes for what only running it would tell.
//!
//! Every branch is followed, one after the other. Each token is read once for nothing; further
//! passes of a loop or a function, and work on long values, draw on an allowance that grows with
//! the code. `allowance` says what happens when it runs out.

mod allowance;
mod binding;
mod branches;
mod expression;
mod filter;
mod function;
mod imports;
mod loops;
mod operand;
mod statement;
mod value;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use allowance::Allowance;
use filter::{Filter, Listing};
use function::Function;
pub(super) use value::{Passed, Value};

use super::library::Notes;
use super::syntax::{Dialect, Token, tokens};
use crate::analysis::Analysis;
use crate::shell::Stream;

pub(super) struct Reader<'r, 'a> {
    pub(super) analysis: &'r mut Analysis<'a>,
    pub(super) dialect: Dialect,
    pub(super) args: &'r [String],
    pub(super) input: &'r Stream,
    pub(super) notes: Notes,
    tokens: &'r [Token<'r>],
    at: usize,
    end: usize,
    allowance: Allowance,
    scopes: Vec<Scope<'r>>,
    scope: usize,
    /// Lists and maps are kept here and named by position, since they can change and hold themselves.
    lists: Vec<Vec<Value>>,
    maps: Vec<Vec<(Rc<str>, Value)>>,
    functions: Vec<Function>,
    returned: Value,
    /// Modules whose names were all imported.
    opened_modules: Vec<Rc<str>>,
    filter: Filter,
    listing: Listing<'r>,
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
        allowance: Allowance::new(code),
        scopes: vec![Scope::default()],
        scope: 0,
        lists: Vec::new(),
        maps: Vec::new(),
        functions: Vec::new(),
        returned: Value::Nothing,
        opened_modules: Vec::new(),
        filter: None,
        listing: Listing::default(),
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

    /// Whether any name or string in the program passes `test`.
    pub(super) fn mentions(&self, test: impl Fn(&str) -> bool) -> bool {
        self.tokens.iter().any(|token| test(token.text))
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

    fn split_at(&self, range: Range<usize>, words: &[&str]) -> Vec<Range<usize>> {
        let ends = self.outermost(range.clone()).filter(|at| words.contains(&self.tokens[*at].word()));
        let mut start = range.start;
        ends.chain([range.end]).map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    fn split_at_commas(&self, range: Range<usize>) -> Vec<Range<usize>> {
        self.split_at(range, &[","])
    }

    /// Reads other tokens, and comes back.
    fn within<T: Default>(&mut self, range: Range<usize>, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.at, self.end);
        (self.at, self.end) = (range.start, range.end.min(self.tokens.len()));
        let result = self.deeper(read);
        (self.at, self.end) = outer;
        result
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
