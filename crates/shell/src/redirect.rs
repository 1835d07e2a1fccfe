//! Redirections.

use crate::ast::{Part, Redirect, RedirectKind, Word};
use crate::cursor::continues_name;
use crate::error::{Problem, Result};
use crate::parser::Parser;

/// The descriptor of `{name}>file`.
const CHOSEN_BY_BASH: u32 = u32::MAX;

type Operator = (&'static str, fn(Word) -> RedirectKind);

/// Each comes before the operators that it starts with.
const FILE_OPERATORS: [Operator; 7] = [
    (">>", RedirectKind::Append),
    (">|", RedirectKind::Write),
    (">", RedirectKind::Write),
    ("<>", RedirectKind::ReadWrite),
    ("<", RedirectKind::Read),
    ("&>>", RedirectKind::Append),
    ("&>", RedirectKind::Write),
];

impl Parser<'_> {
    /// Reads a redirection if one starts here.
    pub(crate) fn redirect(&mut self) -> Result<Option<Redirect>> {
        let descriptor = match self.peek() {
            Some(b'0'..=b'9' | b'{') => self.descriptor(),
            Some(b'<' | b'>' | b'&') => None,
            _ => return Ok(None),
        };
        if !self.at_redirect_operator() && !self.sees("&>") {
            return Ok(None);
        }
        self.step()?;
        let kind = if self.eat("<<<") {
            RedirectKind::HereString(self.target()?)
        } else if self.eat("<<") {
            self.here_document()?
        } else if self.eat(">&") {
            RedirectKind::DuplicateOutput(self.duplicated()?)
        } else if self.eat("<&") {
            RedirectKind::DuplicateInput(self.duplicated()?)
        } else {
            let Some((_, kind)) = FILE_OPERATORS.iter().find(|(operator, _)| self.eat(operator)) else {
                return Ok(None);
            };
            kind(self.target()?)
        };
        Ok(Some(Redirect { descriptor, kind }))
    }

    fn at_redirect_operator(&mut self) -> bool {
        matches!(self.peek(), Some(b'<' | b'>')) && !self.at_process_substitution()
    }

    /// Takes a number or `{name}` that touches a redirection operator.
    fn descriptor(&mut self) -> Option<u32> {
        let start = self.at;
        let descriptor = if self.eat("{") {
            self.descriptor_variable().then_some(CHOSEN_BY_BASH)
        } else {
            // A number too large for a C `int` is an ordinary word.
            self.take_while(|byte| byte.is_ascii_digit()).parse().ok().map(i32::unsigned_abs)
        };
        if descriptor.is_some() && self.at_redirect_operator() {
            return descriptor;
        }
        self.at = start;
        None
    }

    fn descriptor_variable(&mut self) -> bool {
        if self.take_name().is_empty() {
            return false;
        }
        if self.eat("[") {
            self.eat("$");
            let index = self.take_while(continues_name);
            if !self.eat("]") || index.is_empty() {
                return false;
            }
        }
        self.eat("}")
    }

    pub(crate) fn target(&mut self) -> Result<Word> {
        self.skip_blanks();
        if self.descriptor().is_some() {
            return self.fail(Problem::Expected("a word between the two redirections"));
        }
        self.required_word("a word after the redirection")
    }

    fn duplicated(&mut self) -> Result<Word> {
        self.skip_blanks();
        // The dash is a token of its own: `>&-ls` closes the output and runs `ls`.
        if self.eat("-") {
            return Ok(Word { parts: vec![Part::Bare("-".to_owned())] });
        }
        self.required_word("a descriptor after the redirection")
    }

    /// Refuses `{name[…]}>file` with a computed subscript, which would pass for a command's name.
    pub(crate) fn refuse_computed_descriptor(&mut self, word: &Word) -> Result<()> {
        if let (Some(Part::Bare(first)), Some(Part::Bare(last))) = (word.parts.first(), word.parts.last())
            && first.starts_with('{')
            && last.ends_with("]}")
            && self.at_redirect_operator()
        {
            return self
                .fail(Problem::Unsupported("a computed subscript in `{name[…]}` before a redirection"));
        }
        Ok(())
    }
}
