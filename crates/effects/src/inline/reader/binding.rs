//! Variables, assignments and the patterns that take a value apart.

use std::ops::Range;

use super::{Reader, Value};
use crate::hole;
use crate::inline::syntax::{Dialect, Kind};

/// How far into a statement its `=` is looked for.
const MAX_TARGET_TOKENS: usize = 32;
const MAX_BASES: usize = 8;

impl<'r> Reader<'r, '_> {
    pub(super) fn scope_of(&self, name: &str) -> Option<(usize, &Value)> {
        std::iter::successors(Some(self.scope), |scope| self.scopes[*scope].parent)
            .take(crate::analysis::MAX_NESTING)
            .find_map(|scope| Some((scope, self.scopes[scope].variables.get(name)?)))
    }

    pub(super) fn variable(&mut self, name: &str) -> Value {
        self.listing.uses += usize::from(self.listing.computed.contains_key(name));
        match self.scope_of(name).map(|(_, value)| value.clone()) {
            // Its name is all that tells what it is, as with `cursor`.
            Some(Value::Unknown) if self.word(0) == "." => Value::Name(["?", name].concat().into()),
            Some(value) => self.narrowed(value),
            // The shell put something here that is not known.
            None if !hole::is_known(name) => Value::text(name),
            None => self.imported(name),
        }
    }

    pub(in crate::inline) fn own_function(&self, name: &str) -> Option<Value> {
        self.scope_of(name)
            .map(|(_, value)| value.clone())
            .filter(|value| matches!(value, Value::Function(_)))
    }

    pub(in crate::inline) fn field(&self, object: usize, name: &str) -> Option<Value> {
        let classes = std::iter::successors(Some(object), |scope| self.scopes[*scope].class);
        classes.take(MAX_BASES).find_map(|scope| self.scopes[scope].variables.get(name).cloned())
    }

    pub(super) fn declare(&mut self, name: &'r str, value: Value) {
        self.set_in(self.scope, name, value);
    }

    fn assign(&mut self, name: &'r str, value: Value) {
        let reaches_out = self.dialect != Dialect::Python || self.scopes[self.scope].shared.contains(name);
        let outer = reaches_out.then(|| self.scope_of(name)).flatten();
        let scope = outer.map_or(self.scope, |(scope, _)| scope);
        self.set_in(scope, name, value);
    }

    fn set_in(&mut self, scope: usize, name: &'r str, value: Value) {
        if !self.listing.computed.is_empty() {
            self.listing.computed.remove(name);
        }
        self.scopes[scope].variables.insert(name, value);
    }

    /// `global a, b`
    pub(super) fn share_names(&mut self) {
        while matches!(self.word(0), "global" | "nonlocal" | ",") {
            let name = self.word(1);
            self.scopes[self.scope].shared.insert(name);
            self.at += 2;
        }
    }

    /// The position of the `=` of an assignment that starts here. Only a statement may have several
    /// targets, or a type.
    pub(super) fn assignment_ahead(&self, is_statement: bool) -> Option<usize> {
        let (mut typed, mut after_name) = (false, false);
        let takes_several = is_statement && self.dialect != Dialect::JavaScript;
        for at in self.outermost(self.at..self.end).take(MAX_TARGET_TOKENS) {
            let token = self.tokens[at];
            match (token.kind, token.text) {
                (Kind::Operator, "=" | "+=" | ".=" | "/=" | "-=" | ":=" | "||=" | "??=") => {
                    return (at > self.at).then_some(at);
                }
                (Kind::Name, _) if !after_name => {}
                (Kind::Open, "{") if token.spaced && at > self.at && !typed => return None,
                (Kind::Open, "(" | "[" | "{") | (Kind::Operator, "." | "->") => {}
                (Kind::Operator, "," | "*") if takes_several => {}
                (Kind::Operator, ":") if is_statement => typed = true,
                (Kind::Operator, "<" | ">" | ">>" | "|" | ",") if typed => {}
                _ => return None,
            }
            after_name = token.kind == Kind::Name || token.kind == Kind::Open;
        }
        None
    }

    /// A statement that may assign.
    pub(super) fn assignments(&mut self, declares: bool) -> Value {
        loop {
            let value = match self.assignment_ahead(true) {
                Some(operator) => self.assignment(operator, declares, true),
                None if declares && self.peek().kind == Kind::Name && self.word(0) != "function" => {
                    self.declare(self.word(0), Value::Nothing);
                    self.expression()
                }
                None => self.expressions(),
            };
            if !self.eat(",") {
                return value;
            }
        }
    }

    pub(super) fn assignment(&mut self, operator: usize, declares: bool, is_statement: bool) -> Value {
        let target = self.at..self.find(self.at..operator, &[":"]).unwrap_or(operator);
        self.at = operator + 1;
        let takes_several = is_statement && matches!(self.dialect, Dialect::Python | Dialect::Ruby);
        let uses = self.listing.uses;
        let mut value = if takes_several { self.expressions() } else { self.expression() };
        let is_flag = self.filter.is_some() && matches!(value, Value::Bool(_));
        let computed = (self.listing.uses > uses || is_flag).then_some(operator + 1..self.at);
        let operator = self.tokens[operator].text;
        // Reading a target with brackets twice would double the work at each level of them.
        let is_plain = || self.outermost(target.clone()).count() == target.len();
        if !matches!(operator, "=" | ":=") {
            let old = if is_plain() { self.within(target.clone(), Self::operand) } else { Value::Unknown };
            value = self.combine(&operator[..operator.len() - 1], old, value);
        }
        self.bind(target.clone(), value.clone(), declares);
        if let Some(expression) = computed {
            self.note_computed(target, &expression);
        }
        value
    }

    pub(super) fn bind(&mut self, mut pattern: Range<usize>, value: Value, declares: bool) {
        if pattern.len() > 1 && matches!(self.tokens[pattern.start].word(), "const" | "let" | "var" | "my") {
            pattern.start += 1;
        }
        let Some(first) = self.tokens.get(pattern.start).filter(|_| !pattern.is_empty()) else { return };
        let inside = pattern.start + 1..pattern.end - 1;
        match first.kind {
            Kind::Name if pattern.len() == 1 && declares => self.declare(first.text, value),
            Kind::Name if pattern.len() == 1 => self.assign(first.text, value),
            Kind::Open if first.width() == pattern.len() => self.deeper(|this| match first.text {
                "{" => this.bind_members(inside, &value, declares),
                _ => this.bind_elements(inside, &value, declares),
            }),
            _ if self.find(pattern.clone(), &[","]).is_some() => {
                self.bind_elements(pattern, &value, declares)
            }
            Kind::Operator => self.bind_rest(pattern.end - 1),
            _ => self.store(pattern, value),
        }
    }

    fn bind_rest(&mut self, at: usize) {
        self.declare(self.tokens[at].word(), Value::Unknown);
    }

    fn bind_elements(&mut self, patterns: Range<usize>, value: &Value, declares: bool) {
        for (position, pattern) in (0..).zip(self.split_at_commas(patterns)) {
            let element = self.element(value, &Value::Number(position));
            self.bind_with_default(pattern, element, declares);
        }
    }

    fn bind_members(&mut self, patterns: Range<usize>, value: &Value, declares: bool) {
        for mut pattern in self.split_at_commas(patterns) {
            pattern.start +=
                self.tokens[pattern.clone()].iter().take_while(|t| t.kind == Kind::Break).count();
            if let [key, rest @ ..] = &self.tokens[pattern.clone()] {
                let member = self.member(value, key.text);
                let renamed = rest.first().is_some_and(|next| matches!(next.word(), ":" | "as"));
                self.bind_with_default(
                    pattern.start + 2 * usize::from(renamed)..pattern.end,
                    member,
                    declares,
                );
            }
        }
    }

    /// `pattern: type = default`
    pub(super) fn bind_with_default(&mut self, pattern: Range<usize>, mut value: Value, declares: bool) {
        if let (Value::Nothing, Some(equals)) = (&value, self.find(pattern.clone(), &["="])) {
            value = self.within(equals + 1..pattern.end, Self::expression);
        }
        let end = self.find(pattern.clone(), &["=", ":", "?"]).unwrap_or(pattern.end);
        self.bind(pattern.start..end, value, declares);
    }

    /// `container.name = value` or `container[key] = value`
    fn store(&mut self, target: Range<usize>, value: Value) {
        let Some(last) = self.outermost(target.clone()).last().filter(|last| *last > target.start) else {
            return;
        };
        let token = self.tokens[last];
        let (key, end) = match token.kind {
            Kind::Open => (self.within(last + 1..target.end - 1, |this| this.key(token.text)), last),
            _ => (Value::text(token.text), last - 1),
        };
        let (container, key) = (self.within(target.start..end, Self::operand), self.text(&key));
        match container {
            Value::Map(map) => self.insert(map, key, value),
            Value::List(list) => self.push(list, value),
            Value::Object(object) => _ = self.scopes[object].variables.insert(token.text, value),
            Value::Environment => self.set_environment(&key, &value),
            _ => {}
        }
    }
}
