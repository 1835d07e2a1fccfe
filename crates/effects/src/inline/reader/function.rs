//! The program's own functions and classes. One that is never called or referred to does nothing.

use std::ops::Range;

use super::allowance::MAX_DEPTH;
use super::{Passed, Reader, Value};
use crate::inline::syntax::{BLOCK, Dialect, Kind};

/// How far past its parameters a function's body is looked for. Types lie between.
const MAX_TYPE_TOKENS: usize = 24;
const MAX_LAMBDA_PARAMETER_TOKENS: usize = 96;
/// Each parameter may search or copy them all.
const MAX_NAMED_ARGUMENTS: usize = 24;
/// A call from deeper than this waits for the end, where its body has room.
const MAX_CALL_DEPTH: usize = MAX_DEPTH * 2 / 3;

#[derive(Clone)]
pub(super) struct Function {
    parameters: Range<usize>,
    pub(super) body: Range<usize>,
    scope: usize,
    referenced: bool,
    has_run: bool,
    running: bool,
    /// It has called something that reaches outside the program.
    acts: bool,
}

impl<'r> Reader<'r, '_> {
    pub(super) fn function(&mut self, parameters: Range<usize>, body: Range<usize>) -> Value {
        let scope = self.scope;
        let function = Function {
            parameters,
            body,
            scope,
            referenced: false,
            has_run: false,
            running: false,
            acts: false,
        };
        self.functions.push(function);
        Value::Function(self.functions.len() - 1)
    }

    pub(super) fn function_keyword(&self) -> &'static str {
        match self.dialect {
            Dialect::Python | Dialect::Ruby => "def",
            Dialect::Perl => "sub",
            _ => "function",
        }
    }

    /// In these languages a function may be called above its definition.
    pub(super) fn hoist_functions(&mut self) {
        if matches!(self.dialect, Dialect::JavaScript | Dialect::Perl | Dialect::Php) {
            let keyword = self.function_keyword();
            for at in self.outermost(self.at..self.end) {
                if self.tokens[at].word() == keyword && self.token(at + 1).kind == Kind::Name {
                    self.within(at + 1..self.end, Self::definition);
                }
            }
        }
    }

    /// What follows `def` or `function`.
    pub(super) fn definition(&mut self) -> Value {
        if self.word(0) == BLOCK {
            let inside = self.skip();
            return self.within(inside, |this| {
                let (name, parameters) = this.header();
                this.define(name, parameters, this.at.min(this.end)..this.end)
            });
        }
        let (name, parameters) = self.header();
        let opener = if self.dialect == Dialect::Python { ":" } else { "{" };
        let ahead = self.outermost(self.at..self.end).take(MAX_TYPE_TOKENS);
        let mut ahead = ahead.take_while(|at| !self.tokens[*at].ends_statement());
        self.at = ahead.find(|at| self.tokens[*at].word() == opener).unwrap_or(self.at);
        let has_body = self.word(0) == opener || self.dialect == Dialect::R;
        let body = if has_body { self.body() } else { 0..0 };
        self.define(name, parameters, body)
    }

    fn header(&mut self) -> (&'r str, Range<usize>) {
        self.eat("*");
        let mut name = "";
        while self.peek().kind == Kind::Name {
            name = self.word(0);
            self.at += 1;
            if !self.eat(".") {
                break;
            }
        }
        if self.word(0) == "<" {
            self.at = self.find(self.at..self.end.min(self.at + MAX_TYPE_TOKENS), &["("]).unwrap_or(self.at);
        }
        (name, if self.word(0) == "(" { self.skip() } else { 0..0 })
    }

    fn define(&mut self, name: &'r str, parameters: Range<usize>, body: Range<usize>) -> Value {
        let function = self.function(parameters, body);
        self.declare(name, function.clone());
        function
    }

    /// `(a, b) => body` or `a => body`, if one starts here.
    pub(super) fn arrow(&mut self) -> Option<Value> {
        let (first, mut arrow) = (self.peek(), self.at + self.peek().width());
        if first.text == "(" && self.token(arrow).word() == ":" {
            let is_type = |at: &usize| {
                let token = self.tokens[*at];
                token.kind == Kind::Name || matches!(token.word(), "<" | ">" | ">>" | "|" | "[")
            };
            arrow = self.outermost(arrow + 1..self.end).take(MAX_TYPE_TOKENS).find(|at| !is_type(at))?;
        }
        if self.token(arrow).word() != "=>" {
            return None;
        }
        let parameters = if first.kind == Kind::Open { self.skip() } else { self.at..self.at + 1 };
        self.at = arrow + 1;
        let body = if self.word(0) == "{" { self.skip() } else { self.skip_expression() };
        Some(self.function(parameters, body))
    }

    pub(super) fn lambda(&mut self) -> Value {
        let start = self.at;
        let colon =
            self.find(start..self.end.min(start + MAX_LAMBDA_PARAMETER_TOKENS), &[":"]).unwrap_or(start);
        self.at = colon + 1;
        let body = self.skip_expression();
        self.function(start..colon, body)
    }

    /// `{ |a, b| body }`
    pub(super) fn ruby_block(&mut self) -> Value {
        let Range { start, end } = self.skip();
        let has_parameters = start < end && self.tokens[start].word() == "|";
        match self.find(start + 1..end, &["|"]).filter(|_| has_parameters) {
            Some(bar) => self.function(start + 1..bar, bar + 1..end),
            None => self.function(0..0, start..end),
        }
    }

    fn skip_expression(&mut self) -> Range<usize> {
        let start = self.at.min(self.end);
        while !self.peek().ends_statement() && self.word(0) != "," {
            self.skip();
        }
        start..self.at.min(self.end)
    }

    pub(super) fn class(&mut self) {
        let name = self.word(1);
        self.at += 2;
        let base = if self.eat("extends") || self.word(0) == "(" { self.operand() } else { Value::Unknown };
        let base = if let Value::Object(base) = base { Some(base) } else { None };
        let (outer, first) = (self.scope, self.functions.len());
        let (class, body) = (self.new_scope(Some(outer), base), self.body());
        self.in_scope(class, |this| {
            this.within(body, |this| match this.dialect {
                Dialect::Python => _ = this.statements(),
                _ => this.class_members(),
            });
        });
        // A method does not see the others by their bare names.
        self.functions[first..].iter_mut().filter(|f| f.scope == class).for_each(|f| f.scope = outer);
        self.declare(name, Value::Object(class));
    }

    fn class_members(&mut self) {
        while self.at < self.end {
            match (self.peek().kind, self.word(1)) {
                (Kind::Name, "(") => _ = self.definition(),
                (Kind::Name, "=") => _ = self.assignment(self.at + 1, true, false),
                _ => _ = self.skip(),
            }
        }
    }

    pub(in crate::inline) fn construct(&mut self, class: usize, passed: Passed) -> Value {
        let object = Value::Object(self.new_scope(None, Some(class)));
        let constructor = ["__init__", "constructor"].iter().find_map(|name| self.field(class, name));
        if let Some(Value::Function(constructor)) = constructor {
            self.invoke(constructor, Some(object.clone()), passed);
        }
        object
    }

    pub(in crate::inline) fn invoke(&mut self, id: usize, receiver: Option<Value>, passed: Passed) -> Value {
        let Function { parameters, body, scope, has_run, running, acts, .. } = self.functions[id].clone();
        self.functions[id].referenced = true;
        if running {
            return Value::Unknown;
        }
        let acts = acts || has_run && passed.values.iter().any(|value| self.may_act(value));
        if self.analysis.context.depth > MAX_CALL_DEPTH
            || has_run && !self.afford_pass(parameters.len() + body.len(), acts)
        {
            self.allowance.has_lost_value = true;
            if acts {
                self.past_limit();
            }
            return Value::Unknown;
        }
        let acts_before = self.allowance.acts;
        (self.functions[id].has_run, self.functions[id].running) = (true, true);
        let outer = (std::mem::replace(&mut self.returned, Value::Nothing), self.filter.clone());
        let scope = self.new_scope(Some(scope), None);
        let last = self.in_scope(scope, |this| {
            this.bind_parameters(parameters, receiver, passed);
            this.within(body, Self::statements)
        });
        self.functions[id].running = false;
        self.functions[id].acts |= self.allowance.acts > acts_before;
        self.filter = outer.1;
        std::mem::replace(&mut self.returned, outer.0).or(last).or(Value::Unknown)
    }

    fn bind_parameters(&mut self, parameters: Range<usize>, receiver: Option<Value>, mut passed: Passed) {
        if let Some(receiver) = receiver {
            if !parameters.is_empty() && matches!(self.tokens[parameters.start].word(), "self" | "cls") {
                passed.values.insert(0, receiver.clone());
            }
            self.declare("this", receiver);
        }
        if self.dialect == Dialect::Perl {
            let all = self.list(passed.values.clone());
            self.declare("@_", all);
        }
        passed.named.truncate(MAX_NAMED_ARGUMENTS);
        for (position, parameter) in self.split_at_commas(parameters).into_iter().enumerate() {
            match &self.tokens[parameter.clone()] {
                [] => {}
                [marker, name, ..] if matches!(marker.word(), "*" | "...") && name.kind == Kind::Name => {
                    let rest = passed.values.split_off(position.min(passed.values.len()));
                    let rest = self.list(rest);
                    self.declare(name.text, rest);
                }
                [first, second, name, ..] if first.word() == "*" && second.word() == "*" => {
                    let named = self.map(passed.named.clone());
                    self.declare(name.text, named);
                }
                [first, ..] => {
                    let named = passed.named.iter().find(|(name, _)| **name == *first.text);
                    let value = named.map_or_else(|| passed.get(position), |(_, value)| value.clone());
                    self.bind_with_default(parameter, value, true);
                }
            }
        }
    }

    /// Whether to call `value` may reach outside the program.
    pub(super) fn may_act(&self, value: &Value) -> bool {
        match value {
            Value::Function(id) => self.functions[*id].acts || !self.functions[*id].has_run,
            Value::Name(name) => self.meaning(name).is_some_and(|meaning| meaning.acts()),
            _ => false,
        }
    }

    /// The function was handed to something that may call it.
    pub(in crate::inline) fn refer_to(&mut self, value: &Value) {
        if let Value::Function(function) = value {
            self.functions[*function].referenced = true;
        }
    }

    pub(super) fn run_referenced_functions(&mut self) {
        for round in 0.. {
            let waits = |function: &Function| function.referenced && !function.has_run;
            let waiting: Vec<usize> =
                (0..self.functions.len()).filter(|id| waits(&self.functions[*id])).collect();
            if waiting.is_empty() {
                return;
            }
            if round > 0 && !self.afford_pass(self.functions.len(), true) {
                return self.past_limit();
            }
            for id in &waiting {
                if !self.functions[*id].has_run {
                    self.invoke(*id, None, Passed::of(vec![Value::Unknown; 4]));
                    self.functions[*id].has_run = true;
                }
            }
        }
    }
}
