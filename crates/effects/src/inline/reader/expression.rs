//! Operators, and lists of expressions.

use super::value::MAX_KEYS;
use super::{Passed, Reader, Value};
use crate::hole;
use crate::inline::library::is_writing_flag;
use crate::inline::syntax::{Dialect, Kind};

const LOGICAL: u8 = 1;
const COMPARING: u8 = 2;
const ADDING: u8 = 3;
const MULTIPLYING: u8 = 4;

impl Reader<'_, '_> {
    /// One expression, or a list of them without brackets.
    pub(super) fn expressions(&mut self) -> Value {
        let first = self.expression();
        if self.word(0) != "," {
            return first;
        }
        let mut items = vec![first];
        while self.eat(",") && !self.peek().ends_statement() {
            items.push(self.expression());
        }
        self.list(items)
    }

    pub(super) fn expression(&mut self) -> Value {
        self.deeper(|this| {
            if let Some(operator) = this.assignment_ahead(false) {
                return this.assignment(operator, false, false);
            }
            let (start, uses) = (this.at, this.listing.uses);
            let value = this.binary(LOGICAL);
            match (this.dialect, this.word(0)) {
                (Dialect::Python, "if") => {
                    this.at += 1;
                    this.binary(LOGICAL);
                    if this.eat("else") { value.or(this.expression()) } else { value }
                }
                (Dialect::Python, "as") => {
                    let keyword = this.at;
                    this.at += 1;
                    this.skip();
                    let target = keyword + 1..this.at.min(this.end);
                    this.bind(target.clone(), value.clone(), true);
                    if this.listing.uses > uses && !target.is_empty() {
                        this.note_computed(target, &(start..keyword));
                    }
                    value
                }
                (_, "?") => {
                    let condition = start..this.at;
                    this.at += 1;
                    let chosen = this.guarded(condition.clone(), true, Self::expression);
                    if this.eat(":") {
                        chosen.or(this.guarded(condition, false, Self::expression))
                    } else {
                        chosen
                    }
                }
                _ => value,
            }
        })
    }

    fn binary(&mut self, lowest: u8) -> Value {
        let (start, uses) = (self.at, self.listing.uses);
        let mut left = self.operand();
        loop {
            let operator = self.word(0);
            let level = match operator {
                "or" | "and" | "||" | "&&" | "??" => LOGICAL,
                "==" | "!=" | "===" | "!==" | "<" | ">" | "<=" | ">=" | "=~" | "in" | "is" | "not" | "eq"
                | "ne" | "instanceof" | "|" | "&" | "<<" | ">>" => COMPARING,
                "+" | "-" | "." | ".." => ADDING,
                "*" | "/" | "%" => MULTIPLYING,
                _ => return left,
            };
            if level < lowest {
                return left;
            }
            let condition = start..self.at;
            self.at += 1;
            _ = operator == "not" && self.eat("in");
            // A pattern in Perl tests `$_` without naming it.
            let may_filter = self.listing.uses > uses || self.dialect == Dialect::Perl;
            let right = if level == LOGICAL && may_filter {
                self.guarded(condition, matches!(operator, "and" | "&&"), |this| this.binary(level + 1))
            } else {
                self.binary(level + 1)
            };
            left = self.combine(operator, left, right);
        }
    }

    pub(super) fn combine(&mut self, operator: &str, left: Value, right: Value) -> Value {
        match (operator, &left, &right) {
            ("or" | "||" | "??", ..) => left.or(right),
            ("and" | "&&", ..) => right,
            ("+", Value::List(_), _) | ("+", _, Value::List(_)) => {
                let items = [self.spread(&left), self.spread(&right)].concat();
                self.list(items)
            }
            ("/", Value::Path(_), _)
            | ("/", _, Value::Path(_) | Value::Text(_))
            | ("+", Value::Path(_), _) => Value::Path(self.join_paths(&[left, right]).into()),
            ("+" | "." | "..", Value::Text(_), _)
            | ("+" | "." | "..", _, Value::Text(_) | Value::Path(_)) => {
                Value::text(self.joined(&[left, right], ""))
            }
            ("+" | "." | "..", ..) => self.derived([&left, &right]),
            ("%", Value::Text(_), _) => {
                let values = self.spread(&right);
                self.percent_format(&left, &values)
            }
            // Of the flags that a file is opened with, one that writes says the most.
            ("|", _, Value::Name(flag)) if is_writing_flag(flag) => right,
            ("|", Value::Name(_), _) => left,
            ("<<", ..) if self.dialect == Dialect::Ruby => self.method(&left, "<<", Passed::of([right])),
            _ => Value::Unknown,
        }
    }

    /// The arguments of a call, or the inside of a list or a map. Without brackets they end at the
    /// first one that no comma follows.
    pub(super) fn arguments(&mut self, bracketed: bool) -> Passed {
        let mut passed = Passed::default();
        if self.dialect == Dialect::Python
            && bracketed
            && let Some(first_clause) = self.find(self.at..self.end, &["for"])
        {
            let element = std::mem::replace(&mut self.at, first_clause)..first_clause;
            return Passed::of([self.comprehension(element)]);
        }
        while self.at < self.end {
            let start = self.at;
            if !self.peek().ends_statement() && self.word(0) != "," {
                self.argument(&mut passed);
            }
            if !self.eat(",") && !bracketed {
                break;
            }
            if self.at == start {
                self.skip();
            }
        }
        passed
    }

    fn argument(&mut self, passed: &mut Passed) {
        let first = self.peek();
        let names_with_equals = matches!(self.dialect, Dialect::Python | Dialect::R | Dialect::Lua);
        let is_named = match self.word(1) {
            "=" => names_with_equals,
            ":" => self.dialect != Dialect::Python && self.dialect != Dialect::Lua,
            "=>" => self.dialect == Dialect::Perl,
            _ => false,
        };
        if is_named && first.kind == Kind::Name {
            self.at += 2;
            let value = self.expression();
            return passed.named.push((first.text.into(), value));
        }
        if self.eat("...") || self.eat("*") {
            let is_map = self.eat("*");
            return match self.expression() {
                Value::Map(_) if passed.named.len() >= MAX_KEYS => {}
                Value::Map(map) => passed.named.extend_from_slice(self.entries(map)),
                Value::Environment => passed.named.push(("".into(), Value::Environment)),
                _ if is_map => passed.named.push((hole::UNKNOWN_TEXT.into(), Value::Unknown)),
                value => passed.values.extend(self.spread(&value)),
            };
        }
        let value = self.expression();
        if self.eat(":") || self.eat("=>") {
            let entry = (self.text(&value), self.expression());
            passed.named.push(entry);
        } else if self.dialect == Dialect::Perl {
            passed.values.extend(self.spread(&value));
        } else {
            passed.values.push(value);
        }
    }

    /// `{ a, b: c, d() {} }`
    pub(super) fn javascript_object(&mut self) -> Value {
        let mut passed = Passed::default();
        for entry in self.split_at_commas(self.at..self.end) {
            self.within(entry, |this| {
                this.at += usize::from(this.peek().kind == Kind::Break);
                this.eat("async");
                let (name, start) = (this.word(0), passed.values.len());
                if this.peek().kind == Kind::Name && this.word(1) == "(" {
                    let scope = this.new_scope(Some(this.scope), None);
                    passed.named.push((name.into(), this.in_scope(scope, Self::definition)));
                } else if this.at < this.end {
                    this.argument(&mut passed);
                    let name = if name == "..." { hole::UNKNOWN.to_string().into() } else { name.into() };
                    passed
                        .named
                        .extend(passed.values.drain(start..).take(1).zip([name]).map(|(v, n)| (n, v)));
                }
            });
        }
        self.map(passed.named)
    }
}
