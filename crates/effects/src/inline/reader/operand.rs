//! Literals and names, and the members, elements and calls that follow them.

use super::{Passed, Reader, Value};
use crate::inline::syntax::{BLOCK, COMMAND, Dialect, Kind, TEMPLATE, unescape};

/// Words that end an expression, and so start no argument.
const CONNECTIVES: [&str; 18] = [
    "if", "unless", "else", "elsif", "elseif", "for", "foreach", "while", "until", "and", "or", "in", "then",
    "eq", "ne", "as", "rescue", "when",
];

impl Reader<'_, '_> {
    pub(super) fn operand(&mut self) -> Value {
        let (mut negative, mut opaque) = (false, false);
        loop {
            match self.word(0) {
                "-" => negative = true,
                "!" | "not" | "~" | "typeof" | "++" | "--" => opaque = true,
                "await" | "async" | "+" | "\\" | "&" | "@" | "*" => {}
                "new" | "void" if self.dialect != Dialect::Python => {}
                "my" if self.dialect == Dialect::Perl => {}
                ":" if self.dialect == Dialect::Ruby && self.token(self.at + 1).kind == Kind::Name => {
                    self.at += 2;
                    return Value::text(self.tokens[self.at - 1].text);
                }
                _ => break,
            }
            self.at += 1;
        }
        let mut value = self.primary();
        while let Some(next) = self.suffix(&value) {
            value = next;
        }
        match value {
            Value::Number(number) if negative => Value::Number(-number),
            // Minified code writes `!0` for true.
            Value::Number(number) if opaque => Value::Bool(number == 0),
            _ if negative || opaque => Value::Unknown,
            value => value,
        }
    }

    fn primary(&mut self) -> Value {
        let token = self.peek();
        if self.dialect == Dialect::JavaScript
            && (token.kind == Kind::Name || token.word() == "(")
            && let Some(function) = self.arrow()
        {
            return function;
        }
        match token.kind {
            Kind::Text | Kind::Raw => self.string(),
            Kind::Open if token.text == TEMPLATE => self.string(),
            Kind::Open if token.text != BLOCK || self.dialect != Dialect::Python => self.bracket(),
            Kind::Name if !CONNECTIVES.contains(&token.text) => self.name(),
            Kind::Number | Kind::Regex => {
                self.at += 1;
                token.text.parse().map_or(Value::Unknown, Value::Number)
            }
            Kind::Words => {
                self.at += 1;
                self.list(token.text.split_whitespace().map(Value::text).collect())
            }
            // `<HANDLE>` reads lines.
            Kind::Operator if self.dialect == Dialect::Perl && token.text == "<" => {
                self.at += 1;
                let source =
                    if self.word(0) == ">" { self.named("STDIN") } else { self.deeper(Self::primary) };
                self.eat(">");
                source
            }
            _ => Value::Nothing,
        }
    }

    fn name(&mut self) -> Value {
        let name = self.word(0);
        self.at += 1;
        match name {
            "True" | "true" | "TRUE" => Value::Bool(true),
            "False" | "false" | "FALSE" => Value::Bool(false),
            "None" | "null" | "undefined" | "nil" | "undef" => Value::Nothing,
            "lambda" if self.dialect == Dialect::Python => self.lambda(),
            "shift" if self.dialect == Dialect::Perl => {
                let arguments = self.variable("@_");
                let Value::List(list) = arguments else { return Value::Unknown };
                let mut rest = self.spread(&arguments).into_iter();
                let first = rest.next().unwrap_or_default();
                self.lists[list] = rest.collect();
                first
            }
            "map" | "grep" if self.dialect == Dialect::Perl && self.word(0) == "{" => {
                self.deeper(|this| this.block_over_list(name == "grep"))
            }
            "unlink" if self.dialect == Dialect::Perl && self.word(0) != "(" && !self.starts_argument() => {
                let (callee, topic) = (self.variable(name), self.variable("$_"));
                self.call(&callee, Passed::of([topic]))
            }
            _ if name == self.function_keyword() => self.definition(),
            _ => {
                let value = self.variable(name);
                let is_callable = matches!(value, Value::Name(_) | Value::Function(_));
                if is_callable && !name.starts_with(['$', '@', '%']) && self.is_bare_call(name, &value) {
                    let passed = self.call_arguments();
                    return self.call(&value, passed);
                }
                value
            }
        }
    }

    /// Whether `name` is called although no bracket follows.
    fn is_bare_call(&self, name: &str, value: &Value) -> bool {
        let is_own = matches!(value, Value::Function(_)) && self.word(0) != "(";
        match self.dialect {
            Dialect::Python => name == "print" && self.starts_argument(),
            Dialect::Ruby => is_own || self.starts_argument() || self.word(0) == BLOCK,
            Dialect::Perl => is_own || self.starts_argument() || self.word(0) == "<" && name == "print",
            Dialect::Php => self.starts_argument(),
            Dialect::Lua => self.peek().is_data(),
            _ => false,
        }
    }

    fn starts_argument(&self) -> bool {
        let next = self.peek();
        match next.kind {
            Kind::Name => !CONNECTIVES.contains(&next.text),
            Kind::Open => matches!(next.text, TEMPLATE | COMMAND) || next.text == "[" && next.spaced,
            _ => next.is_data() || next.kind == Kind::Number,
        }
    }

    fn call_arguments(&mut self) -> Passed {
        let mut passed = if self.word(0) == "(" {
            let inside = self.skip();
            self.within(inside, |this| this.arguments(true))
        } else if self.dialect == Dialect::Perl {
            // `print HANDLE text` has no comma.
            let mut passed = self.arguments(false);
            if self.starts_argument() {
                passed.values.extend(self.arguments(false).values);
            }
            passed
        } else if self.starts_argument() {
            self.arguments(false)
        } else {
            Passed::default()
        };
        if self.dialect == Dialect::Ruby && matches!(self.word(0), "{" | BLOCK) {
            passed.values.push(self.ruby_block());
        }
        passed
    }

    /// Strings that stand side by side are one.
    fn string(&mut self) -> Value {
        let mut text = String::new();
        loop {
            if self.word(0) == TEMPLATE {
                let inside = self.skip();
                self.within(inside, |this| this.pieces(&mut text));
            } else {
                self.piece(&mut text);
            }
            if self.dialect != Dialect::Python || !self.peek().is_data() && self.word(0) != TEMPLATE {
                self.notes.note_literal(&text);
                return Value::text(text);
            }
        }
    }

    fn pieces(&mut self, text: &mut String) {
        while self.at < self.end {
            self.piece(text);
        }
    }

    fn piece(&mut self, text: &mut String) {
        let (token, inside) = (self.peek(), self.skip());
        match token.kind {
            Kind::Text => text.push_str(&unescape(token.text)),
            Kind::Open => {
                let value = self.within(inside, Self::expression);
                self.append(text, &value);
            }
            _ => text.push_str(token.text),
        }
    }

    fn bracket(&mut self) -> Value {
        let (opener, inside) = (self.word(0), self.skip());
        let has_comma = opener == "(" && self.find(inside.clone(), &[","]).is_some();
        self.within(inside, |this| match opener {
            BLOCK => this.statements(),
            COMMAND => {
                let mut command = String::new();
                this.pieces(&mut command);
                Value::of_stream(&this.shell_command(&command, &Passed::default()))
            }
            "{" if this.dialect == Dialect::JavaScript => this.javascript_object(),
            _ => {
                let is_comprehension =
                    this.dialect == Dialect::Python && this.find(this.at..this.end, &["for"]).is_some();
                let mut passed = this.arguments(true);
                if is_comprehension || opener == "(" && !has_comma && passed.values.len() == 1 {
                    passed.values.pop().unwrap_or_default()
                } else if passed.values.is_empty() && (opener == "{" || !passed.named.is_empty()) {
                    this.map(passed.named)
                } else {
                    passed.values.extend(passed.named.into_iter().map(|(_, value)| value));
                    this.list(passed.values)
                }
            }
        })
    }

    /// What is between the brackets of an element. Perl needs no quotes there.
    pub(super) fn key(&mut self, opener: &str) -> Value {
        let is_bare = opener == "{" && self.at + 1 == self.end && !self.word(0).starts_with('$');
        if is_bare { Value::text(self.peek().text) } else { self.expression() }
    }

    /// Applies what follows `value`. `None` when nothing does.
    fn suffix(&mut self, value: &Value) -> Option<Value> {
        let (token, next) = (self.peek(), self.token(self.at + 1));
        let (sigils, javascript) = (self.dialect.has_sigils(), self.dialect == Dialect::JavaScript);
        let selects = match token.word() {
            "." => !sigils,
            "?." | "::" => true,
            "->" => sigils,
            ":" => self.dialect == Dialect::Lua,
            _ => false,
        };
        if selects {
            self.at += 1;
            return Some(if next.kind == Kind::Name { self.selection(value) } else { value.clone() });
        }
        match token.word() {
            "(" => {
                let passed = self.call_arguments();
                Some(self.call(value, passed))
            }
            opener @ ("[" | "{") if opener == "[" || self.dialect == Dialect::Perl && !token.spaced => {
                let inside = self.skip();
                Some(self.within(inside, |this| {
                    let key = this.key(opener);
                    if !this.eat(":") {
                        return this.element(value, &key);
                    }
                    let end = this.expression();
                    this.slice(value, &key, &end)
                }))
            }
            TEMPLATE if javascript => {
                let text = self.string();
                Some(self.call(value, Passed::of([text])))
            }
            "as" if javascript => {
                self.at += 2;
                Some(value.clone())
            }
            "!" | "++" | "--" if !token.spaced => {
                self.at += 1;
                Some(if token.text == "!" { value.clone() } else { Value::Unknown })
            }
            _ => None,
        }
    }

    fn selection(&mut self, receiver: &Value) -> Value {
        let name = self.word(0);
        self.at += 1;
        let is_call = self.word(0) == "("
            || self.dialect == Dialect::Ruby && !name.starts_with(char::is_uppercase)
            || self.is_bare_call("", &Value::Unknown);
        if !is_call {
            return self.member(receiver, name);
        }
        let passed = self.call_arguments();
        self.method(receiver, name, passed)
    }

    /// A bound that is not known leaves that end whole.
    pub(in crate::inline) fn slice(&mut self, value: &Value, start: &Value, end: &Value) -> Value {
        if !matches!(value, Value::List(_)) {
            return self.derived([value]);
        }
        let items = self.spread(value);
        let position = |bound: &Value| bound.position_among(items.len());
        let part = items.get(position(start).unwrap_or(0)..position(end).unwrap_or(items.len()));
        self.list(part.unwrap_or_default().to_vec())
    }
}
