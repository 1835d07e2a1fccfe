//! Loops, comprehensions, and the conditions that pick among listed files.

use std::ops::Range;

use super::{Passed, Reader, Value};
use crate::hole;
use crate::inline::syntax::{BLOCK, Dialect, Kind};

/// How far into a loop its `in` is looked for.
const MAX_PATTERN_TOKENS: usize = 64;
/// A condition with only these in it lets every name through.
const KIND_TESTS: [&str; 12] = [
    "isfile",
    "isdir",
    "islink",
    "exists",
    "is_file",
    "is_dir",
    "is_symlink",
    "isFile",
    "isDirectory",
    "existsSync",
    "file?",
    "directory?",
];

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
        let ahead = self.outermost(self.at..self.end).take(MAX_PATTERN_TOKENS);
        let is_block = |at: usize| {
            self.tokens[at].word() == "{"
                && (self.tokens[at].spaced || at > 0 && self.tokens[at - 1].word() == ")")
        };
        let mut ahead = ahead.take_while(|at| !self.tokens[*at].ends_statement() && !is_block(*at));
        let keyword = ahead.find(|at| matches!(self.tokens[*at].word(), "for" | "foreach"));
        let Some(keyword) = keyword.filter(|keyword| *keyword > self.at) else { return false };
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

    /// Makes one pass for each item, as far as the allowance goes.
    fn each(&mut self, source: &Value, tokens: usize, mut pass: impl FnMut(&mut Self, Value)) {
        let filter = self.filter.clone();
        for (count, item) in self.items(source).into_iter().enumerate() {
            if count > 0 && !self.afford_pass(tokens) {
                break;
            }
            pass(self, item);
            self.filter.clone_from(&filter);
        }
    }

    /// Calls `function` with each item, and gives the results.
    pub(in crate::inline) fn call_on_each(&mut self, source: &Value, function: &Value) -> Value {
        let mut results = Vec::new();
        self.each(source, 1, |this, item| results.push(this.call(function, Passed::of([item]))));
        self.list(results)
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
                self.filter_by(start..next);
                self.within(next..end, |this| this.clauses(element, results));
            }
            _ => results.push(self.within(element.clone(), Self::statements)),
        }
    }

    /// From here to the end of the pass, a listed name is only one that `condition` lets through.
    pub(super) fn filter_by(&mut self, condition: Range<usize>) {
        let mut after = self.tokens.iter().skip(condition.end).take(4).map(|token| token.word());
        let skips = after.any(|word| matches!(word, "continue" | "next"));
        let tokens = self.tokens.get(condition).unwrap_or_default();
        let has = |words: &[&str]| tokens.iter().any(|token| words.contains(&token.word()));
        let mut texts = tokens.iter().filter(|token| token.is_data());
        let (first, several) = (texts.next(), texts.next().is_some());
        let (negated, joined) = (has(&["not", "!", "!=", "!=="]), has(&["and", "&&"]));
        // Sparing a few names leaves all the others.
        let spares = negated != skips && has(&["==", "===", "!=", "!==", "in", "includes"]);
        if !joined && if first.is_some() { spares } else { has(&KIND_TESTS) } {
            return;
        }
        let is_only_test = !several && !joined && negated == skips;
        let ending = first.filter(|_| is_only_test && has(&["endswith", "endsWith", "suffix", "extname"]));
        self.filter = Some(match ending.filter(|ending| ending.text.len() <= MAX_PATTERN_TOKENS) {
            Some(ending) if self.filter.is_none() => format!("{}{}", hole::STAR, ending.text).into(),
            _ => hole::FRESH.to_string().into(),
        });
    }

    /// The items that `test` may let through.
    pub(in crate::inline) fn filtered(&mut self, source: &Value, test: &Value) -> Value {
        self.call_on_each(source, test);
        let outer = self.filter.clone();
        match test {
            Value::Function(function) if self.afford_pass(self.functions[*function].body.len()) => {
                self.filter_by(self.functions[*function].body.clone());
            }
            _ => self.filter = Some(hole::FRESH.to_string().into()),
        }
        let items = self.items(source).into_iter().map(|item| self.narrowed(item)).collect();
        self.filter = outer;
        self.list(items)
    }

    pub(super) fn narrowed(&mut self, value: Value) -> Value {
        const MAX_PATH_BYTES: usize = 512;
        let (Value::Text(text) | Value::Path(text)) = &value else { return value };
        if text.len() > MAX_PATH_BYTES || text.is_ascii() || !text.contains([hole::STAR, hole::DEEP]) {
            return value;
        }
        self.listed_uses += 1;
        let Some(filter) = &self.filter else { return value };
        let narrow = match text.strip_suffix(hole::STAR) {
            Some(folder) => [folder, filter].concat(),
            None if filter.starts_with(hole::STAR) && !text.ends_with(hole::DEEP) => return value,
            None => text.replace([hole::STAR, hole::DEEP], hole::FRESH.encode_utf8(&mut [0; 4])),
        };
        if matches!(value, Value::Path(_)) { Value::Path(narrow.into()) } else { Value::text(narrow) }
    }
}
