//! Assignments, and the words that only begin like one.

use crate::ast::{Assigned, Assignment, Part, Word};
use crate::cursor::continues_name;
use crate::error::{Problem, Result};
use crate::parser::Parser;
use crate::word::{Context, Subscript};

/// Where in a simple command a word stands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Position {
    /// Before the command's name.
    Prefix,
    /// The same, after an assignment and a redirection: bash then ends a subscript at a blank.
    LatePrefix,
    /// After `declare` or its kin.
    Declaration,
    /// After a builtin that takes `name=(a b)` as plain text.
    ArrayText,
    Argument,
}

impl Position {
    pub(crate) fn after(command_name: &Word) -> Self {
        match command_name.bare() {
            Some("declare" | "typeset" | "local" | "export" | "readonly") => Self::Declaration,
            Some("alias" | "eval" | "let") => Self::ArrayText,
            _ => Self::Argument,
        }
    }
}

pub(crate) enum Element {
    Assignment(Assignment),
    Word(Word),
}

impl Parser<'_> {
    pub(crate) fn element(&mut self, position: Position) -> Result<Element> {
        match position {
            Position::Argument => self.word(Context::Word).map(Element::Word),
            Position::ArrayText => self.word_with_array().map(Element::Word),
            Position::Prefix => self.assignment_or_word(Subscript::Spaced),
            Position::LatePrefix | Position::Declaration => self.assignment_or_word(Subscript::InWord),
        }
    }

    fn assignment_or_word(&mut self, subscript: Subscript) -> Result<Element> {
        let start = self.at;
        let name = self.take_name();
        if name.is_empty() || !matches!(self.peek(), Some(b'=' | b'+' | b'[')) {
            self.at = start;
            return self.element(Position::Argument);
        }
        let index = if self.eat("[") { Some(self.word(Context::Subscript(subscript))?) } else { None };
        let closed = index.is_some() && self.eat("]");
        let append = self.eat("+=");
        if append || self.eat("=") {
            self.step()?;
            let value = self.assigned()?;
            return Ok(Element::Assignment(Assignment { name: name.into_owned(), index, append, value }));
        }
        let mut word = Word::default();
        self.push_bare(&mut word, &name)?;
        if let Some(index) = index {
            self.push_bare(&mut word, "[")?;
            self.push_word(&mut word, index)?;
            self.push_bare(&mut word, if closed { "]" } else { "" })?;
        }
        self.extend_word(&mut word, Context::Word)?;
        Ok(Element::Word(word))
    }

    fn assigned(&mut self) -> Result<Assigned> {
        let mut word = Word::default();
        if self.eat("(") {
            let elements = self.array()?;
            if self.at_word_end() {
                return Ok(Assigned::Array(elements));
            }
            self.push_array_text(&mut word, elements)?;
        }
        self.extend_word(&mut word, Context::Word)?;
        Ok(Assigned::Scalar(word))
    }

    fn word_with_array(&mut self) -> Result<Word> {
        let named = self.look_ahead(|parser| {
            !parser.take_name().is_empty() && matches!(parser.peek(), Some(b'=' | b'+' | b'['))
        });
        let mut word = self.word(Context::Word)?;
        let at_value = matches!(word.parts.last(), Some(Part::Bare(text)) if ends_with_assignment_sign(text));
        if named && at_value && self.eat("(") {
            let elements = self.array()?;
            self.push_array_text(&mut word, elements)?;
            self.extend_word(&mut word, Context::Word)?;
        }
        Ok(word)
    }

    /// Reads the elements after `(`, and the `)`.
    fn array(&mut self) -> Result<Vec<Word>> {
        let mut elements = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat(")") {
                return Ok(elements);
            }
            if self.at_word_end() {
                return self.fail(Problem::Expected("an array element or `)`"));
            }
            let mut element = Word::default();
            if self.eat("[") {
                self.push_bare(&mut element, "[")?;
                self.extend_word(&mut element, Context::Subscript(Subscript::Spaced))?;
            }
            self.extend_word(&mut element, Context::Word)?;
            elements.push(element);
        }
    }

    fn push_array_text(&mut self, word: &mut Word, elements: Vec<Word>) -> Result<()> {
        self.push_quoted(word, "(")?;
        for (number, element) in elements.into_iter().enumerate() {
            if number > 0 {
                self.push_quoted(word, " ")?;
            }
            self.push_word(word, element)?;
        }
        self.push_quoted(word, ")")
    }
}

fn ends_with_assignment_sign(text: &str) -> bool {
    matches!(text.as_bytes(), [.., last, b'='] if continues_name(*last) || matches!(last, b']' | b'+'))
}
