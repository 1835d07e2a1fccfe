//! Statements and blocks.

use super::{Reader, Value};
use crate::inline::syntax::{BLOCK, Dialect, Kind};

impl Reader<'_, '_> {
    /// Gives the value of the last one.
    pub(super) fn statements(&mut self) -> Value {
        self.hoist_functions();
        let mut last = Value::Nothing;
        while self.at < self.end {
            let start = self.at;
            if !self.peek().ends_statement() {
                last = self.statement();
            }
            if self.at == start {
                self.skip();
            }
        }
        last
    }

    pub(super) fn statement(&mut self) -> Value {
        use Dialect::*;
        let (word, next) = (self.word(0), self.token(self.at + 1));
        match (self.dialect, word) {
            (Perl, _) if self.postfix_loop() => {}
            (Python, "{") => return self.expressions(),
            (_, "{" | BLOCK) => return self.block(),
            (_, _) if self.peek().kind != Kind::Name => return self.expressions(),
            (_, _) if matches!(next.word(), "=" | ".") && word != "from" => return self.assignments(false),
            (Python | JavaScript, "import") if next.word() != "(" => self.import(),
            (Python, "global" | "nonlocal") => self.share_names(),
            (Python, "from") => self.import(),
            (Python | JavaScript, "class") => self.class(),
            (_, "for" | "foreach") => self.for_loop(),
            (_, "if" | "elif" | "elsif" | "elseif" | "unless" | "while" | "until")
            | (JavaScript | Php, "switch" | "case" | "catch")
            | (Python, "except") => {
                self.at += 1;
                self.condition();
            }
            (Python, "with" | "assert" | "del" | "raise") => {
                self.at += 1;
                self.expressions();
            }
            (_, "return" | "yield") => {
                self.at += 1;
                let value = self.expressions();
                let value = if word == "yield" { self.list(vec![value]) } else { value };
                self.returned = std::mem::take(&mut self.returned).or(value);
            }
            (JavaScript, "const" | "let" | "var") | (Perl, "my" | "our" | "local") | (Lua, "local") => {
                self.at += 1;
                return self.assignments(true);
            }
            (_, "else" | "try" | "finally" | "do" | "then" | "begin" | "async" | "export" | "throw")
            | (JavaScript, "default")
            | (Perl, "BEGIN" | "END") => self.at += 1,
            _ => return self.assignments(false),
        }
        Value::Nothing
    }

    fn block(&mut self) -> Value {
        let inside = self.skip();
        let own_scope = self.dialect == Dialect::JavaScript;
        let scope = if own_scope { self.new_scope(Some(self.scope), None) } else { self.scope };
        self.in_scope(scope, |this| this.within(inside, Self::statements))
    }

    fn condition(&mut self) {
        let (start, uses) = (self.at, self.listed_uses);
        if self.word(0) == "(" && !matches!(self.dialect, Dialect::Python | Dialect::Ruby | Dialect::Lua) {
            let inside = self.skip();
            self.within(inside, Self::statements);
        } else {
            self.expression();
        }
        if self.listed_uses != uses {
            self.filter_by(start..self.at);
        }
    }
}
