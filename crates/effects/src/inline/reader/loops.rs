//! Loops and comprehensions.

use std::ops::Range;

use super::filter::Listing;
use super::{Passed, Reader, Value};
use crate::inline::syntax::{BLOCK, Dialect, Kind};

/// How far into a loop its `in` is looked for.
const MAX_PATTERN_TOKENS: usize = 64;

impl Reader<'_, '_> {
    pub(super) fn for_loop(&mut self) {
        self.at += 1;
        _ = self.eat("await") || self.eat("my");
        let (pattern, source) = if self.dialect == Dialect::Perl {
            let start = self.at;
            self.at += usize::from(self.peek().kind == Kind::Name);
            (start..self.at, self.operand())
        } else if self.word(0) == "(" && self.dialect != Dialect::Python {
            let header = self.skip();
            self.bracketed_header(header)
        } else {
            let (start, limit) = (self.at, self.end.min(self.at + MAX_PATTERN_TOKENS));
            let Some(middle) = self.find(start..limit, &["in"]) else { return };
            self.at = middle + 1;
            (start..middle, self.expressions())
        };
        let body = self.body();
        self.each(&source, body.len() + pattern.len(), |this, item| {
            if pattern.is_empty() {
                this.declare("$_", item);
            } else {
                this.bind(pattern.clone(), item, true);
            }
            this.within(body.clone(), Self::statements);
        });
    }

    /// Reads Perl's `statement for list`, if one starts here.
    pub(super) fn postfix_loop(&mut self) -> bool {
        let Some(keyword) = self.keyword_ahead(&["for", "foreach"]) else { return false };
        let body = std::mem::replace(&mut self.at, keyword + 1)..keyword;
        let source = self.expressions();
        self.each(&source, body.len(), |this, item| {
            this.declare("$_", item);
            this.within(body.clone(), Self::statements);
        });
        true
    }

    fn bracketed_header(&mut self, header: Range<usize>) -> (Range<usize>, Value) {
        let Some(middle) = self.find(header.clone(), &["of", "in", "as"]) else {
            self.within(header, Self::statements);
            return (0..0, Value::Unknown);
        };
        let (before, after) = (header.start..middle, middle + 1..header.end);
        if self.dialect == Dialect::Php {
            return (header.end - 1..header.end, self.within(before, Self::expression));
        }
        let source = self.within(after, Self::expression);
        let gives_keys = self.dialect == Dialect::JavaScript && self.tokens[middle].word() == "in";
        (before, if gives_keys { Value::Unknown } else { source })
    }

    /// Moves past a block, or a body written on the same line.
    pub(super) fn body(&mut self) -> Range<usize> {
        self.eat(":");
        let python = self.dialect == Dialect::Python;
        if self.word(0) == BLOCK || self.word(0) == "{" && !python {
            return self.skip();
        }
        let start = self.at;
        while !self.peek().ends_statement() || python && self.word(0) == ";" {
            self.skip();
        }
        start..self.at
    }

    /// Makes one pass for each item, on at most half of the allowance that is left.
    fn each(&mut self, source: &Value, tokens: usize, mut pass: impl FnMut(&mut Self, Value)) {
        let (items, floor, acts) = (self.items(source), self.allowance.bytes / 2, self.allowance.acts);
        let is_outermost = !std::mem::replace(&mut self.listing.is_in_loop, true);
        for (count, item) in items.iter().enumerate() {
            let acts = self.allowance.acts > acts;
            if count > 0 && (self.allowance.bytes < floor || !self.afford_pass(tokens, acts)) {
                // Another number would change no finding.
                let matters = |item: &Value| {
                    self.may_act(item) || acts && !matches!(item, Value::Number(_) | Value::Unknown)
                };
                if items[count..].iter().any(matters) {
                    self.past_limit();
                }
                break;
            }
            self.with_filter(self.filter.clone(), |this| pass(this, item.clone()));
        }
        if is_outermost {
            self.listing = Listing::default();
        }
    }

    /// Calls `function` with each item, and gives the results.
    pub(in crate::inline) fn call_on_each(&mut self, source: &Value, function: &Value) -> Value {
        let mut results = Vec::new();
        self.each(source, 1, |this, item| {
            if this.dialect == Dialect::Perl {
                this.declare("$_", item.clone());
            }
            results.push(this.call(function, Passed::of([item])));
        });
        self.list(results)
    }

    /// Perl's `map { … } list` or `grep { … } list`, with the cursor at the block.
    pub(super) fn block_over_list(&mut self, filters: bool) -> Value {
        let body = self.skip();
        let (block, items) = (self.function(0..0, body), self.arguments(false).values);
        let items = self.list(items);
        if filters { self.filtered(&items, &block, true) } else { self.call_on_each(&items, &block) }
    }

    /// `element for … in … if …`, with the cursor at the first `for`.
    pub(super) fn comprehension(&mut self, element: Range<usize>) -> Value {
        let (scope, mut results) = (self.new_scope(Some(self.scope), None), Vec::new());
        self.in_scope(scope, |this| this.clauses(&element, &mut results));
        self.list(results)
    }

    fn clauses(&mut self, element: &Range<usize>, results: &mut Vec<Value>) {
        let (start, end) = (self.at + 1, self.end);
        let next = self.find(start..end, &["for", "if"]).unwrap_or(end);
        match (self.word(0), self.find(start..next, &["in"])) {
            ("for", Some(middle)) => {
                let source = self.within(middle + 1..next, Self::expression);
                self.each(&source, element.len() + end - start, |this, item| {
                    this.bind(start..middle, item, true);
                    this.within(next..end, |this| this.clauses(element, results));
                });
            }
            ("if", _) => {
                self.within(start..next, Self::expression);
                self.filter = self.filter_where(start..next, true);
                self.within(next..end, |this| this.clauses(element, results));
            }
            _ => results.push(self.within(element.clone(), Self::statements)),
        }
    }
}
