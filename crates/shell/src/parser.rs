//! The parser's state, its budgets, and the second reading of text that bash parses late.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;

use crate::ast::Part;
use crate::error::{Fault, Problem, Result};
use crate::heredoc::PendingBody;
use crate::limits::{MAX_DEPTH, MAX_REREAD_BYTES, MAX_STEPS};

pub(crate) struct Parser<'a> {
    pub(crate) text: &'a str,
    pub(crate) at: usize,
    /// Here-documents whose bodies start after the next newline.
    pub(crate) pending: Vec<PendingBody>,
    /// Inside `$( … )`, where a here-document's last line may also hold the `)`.
    pub(crate) in_substitution: bool,
    /// Only the end of something is wanted, so text that bash parses late is passed over.
    pub(crate) skimming: bool,
    /// Each `((` that proved to open two subshells. Trying them again would double the work per level.
    pub(crate) double_subshells: BTreeSet<usize>,
    /// Where `text` stood in the caller's text, if it had to be unescaped.
    origin: Option<Range<usize>>,
    spent: Spent,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    depth: usize,
    steps: usize,
    reread_bytes: usize,
}

/// Text whose end is known and whose inside bash parses only when it gets there.
pub(crate) struct Deferred {
    pub(crate) range: Range<usize>,
    /// The text to parse, where that differs from the bytes in `range`.
    pub(crate) unescaped: Option<String>,
}

impl Deferred {
    pub(crate) fn verbatim(range: Range<usize>) -> Self {
        Self { range, unescaped: None }
    }

    pub(crate) fn into_text(self, source: &str) -> String {
        self.unescaped.unwrap_or_else(|| source[self.range].to_owned())
    }
}

impl<'a> Parser<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            pending: Vec::new(),
            in_substitution: false,
            skimming: false,
            double_subshells: BTreeSet::new(),
            origin: None,
            spent: Spent::default(),
        }
    }

    pub(crate) fn fail<T>(&self, problem: Problem) -> Result<T> {
        Err(Fault { at: self.at, problem })
    }

    pub(crate) fn span(&self, range: Range<usize>) -> Range<usize> {
        self.origin.clone().unwrap_or(range)
    }

    /// Pays for one node of the tree.
    pub(crate) fn step(&mut self) -> Result<()> {
        self.spent.steps += 1;
        if self.spent.steps > MAX_STEPS { self.fail(Problem::TooManySteps) } else { Ok(()) }
    }

    pub(crate) fn reread(&mut self, bytes: usize) -> Result<()> {
        self.spent.reread_bytes += bytes;
        if self.spent.reread_bytes > MAX_REREAD_BYTES { self.fail(Problem::TooMuchRereading) } else { Ok(()) }
    }

    /// Goes one level down. Every cycle in the grammar passes through here.
    pub(crate) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.spent.depth == MAX_DEPTH {
            return self.fail(Problem::TooDeep);
        }
        self.spent.depth += 1;
        let outcome = read(self);
        self.spent.depth -= 1;
        outcome
    }

    /// Parses deferred text and says whether it was valid. Only a spent budget is an error.
    pub(crate) fn read_deferred(
        &mut self,
        deferred: &Deferred,
        read: impl FnOnce(&mut Parser<'_>) -> Result<()>,
    ) -> Result<bool> {
        if self.skimming {
            return Ok(true);
        }
        let Range { start, end } = deferred.range;
        self.reread(end - start)?;
        let mut inner = match &deferred.unescaped {
            Some(text) => Parser { origin: Some(self.span(start..end)), ..Parser::new(text) },
            None => Parser { at: start, origin: self.origin.clone(), ..Parser::new(&self.text[..end]) },
        };
        inner.spent = self.spent;
        let outcome = inner.nested(read);
        self.spent = inner.spent;
        match outcome {
            Err(Fault { problem, .. }) if problem.is_limit() => Err(Fault { at: start, problem }),
            _ => Ok(outcome.is_ok()),
        }
    }

    /// Marks the text from `start` on as something that the tree cannot show truthfully.
    pub(crate) fn unparsed_since(&mut self, start: usize) -> Result<Part> {
        self.reread(self.at - start)?;
        Ok(Part::Unparsed(self.text[start..self.at].to_owned()))
    }

    /// Moves past what `read` reads, to learn where it ends.
    pub(crate) fn skim(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.at;
        let was_skimming = mem::replace(&mut self.skimming, true);
        let outcome = self.nested(read);
        self.skimming = was_skimming;
        self.reread(self.at - start)?;
        outcome
    }
}

/// Appends without the spare room that `Vec` gives a first item: most lists in the tree hold just one.
pub(crate) fn push_tight<T>(items: &mut Vec<T>, item: T) {
    if items.capacity() == 0 {
        *items = vec![item];
    } else {
        items.push(item);
    }
}
