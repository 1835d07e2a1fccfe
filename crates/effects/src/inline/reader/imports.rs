//! Import statements. A module is only a name: its file is not read.

use super::{Reader, Value};
use crate::inline::syntax::{Dialect, Kind};

const MAX_OPENED_MODULES: usize = 8;

impl Reader<'_, '_> {
    pub(super) fn import(&mut self) {
        let from = self.word(0) == "from";
        self.at += 1;
        if self.dialect == Dialect::JavaScript {
            return self.javascript_import();
        }
        if !from {
            return self.python_names("");
        }
        let module = self.dotted_name();
        if !self.eat("import") {
        } else if self.word(0) == "(" {
            let names = self.skip();
            self.within(names, |this| this.python_names(&module));
        } else if !self.eat("*") {
            self.python_names(&module);
        } else if self.opened_modules.len() < MAX_OPENED_MODULES {
            self.opened_modules.push(module.into());
        }
    }

    fn dotted_name(&mut self) -> String {
        let mut name = String::new();
        while matches!(self.word(0), "." | ".." | "...")
            || self.peek().kind == Kind::Name
                && self.word(0) != "import"
                && (name.is_empty() || name.ends_with('.'))
        {
            name.push_str(self.word(0));
            self.at += 1;
        }
        name
    }

    fn python_names(&mut self, module: &str) {
        let module = self.module(module);
        while self.peek().kind == Kind::Name {
            let (first, name) = (self.word(0), self.dotted_name());
            let renamed = self.eat("as");
            let value = self.member(&module, if renamed { &name } else { first });
            self.declare(if renamed { self.word(0) } else { first }, value);
            self.at += usize::from(renamed);
            if !self.eat(",") {
                break;
            }
        }
    }

    fn javascript_import(&mut self) {
        let start = self.at;
        while !self.peek().ends_statement()
            && !self.peek().is_data()
            && !matches!(self.word(0), "=" | "import")
        {
            self.skip();
        }
        if !self.peek().is_data() {
            self.at = start;
            return;
        }
        let module = self.module(self.peek().text);
        for at in self.outermost(start..self.at) {
            let token = self.tokens[at];
            if token.kind != Kind::Operator && !matches!(token.text, "as" | "from" | "type") {
                self.bind(at..at + token.width(), module.clone(), true);
            }
        }
    }

    /// What a name that the program never set stands for.
    pub(super) fn imported(&mut self, name: &str) -> Value {
        let mut opened = self.opened_modules.iter().map(|module| format!("{module}.{name}"));
        match opened.find(|name| self.meaning(name).is_some()) {
            Some(name) => self.named(&name),
            None => self.named(name),
        }
    }
}
