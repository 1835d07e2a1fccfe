//! Finding where bracketed text ends, by the rules of bash's first reading.
//!
//! Those rules are cruder than the grammar: a `)` in `${a:-)}` closes arithmetic. Following them
//! keeps a command that bash sees after the bracket from being taken for part of the inside.

use std::ops::Range;

use crate::ast::Word;
use crate::error::{Result, unclosed};
use crate::parser::Parser;
use crate::word::Context;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Brackets {
    /// The parentheses of `(( … ))` and `$(( … ))`.
    Arithmetic,
    /// `$[ … ]`
    Square,
    /// The parentheses of a pattern or a regular expression.
    Group,
}

impl Parser<'_> {
    /// From just inside an opening bracket, moves past its partner and gives what lies between.
    pub(crate) fn bracketed(&mut self, brackets: Brackets) -> Result<Range<usize>> {
        let start = self.at;
        self.skim(|parser| parser.pass_closing_bracket(brackets))?;
        Ok(start..self.at - 1)
    }

    fn pass_closing_bracket(&mut self, brackets: Brackets) -> Result<()> {
        let (opening, open, close) =
            if brackets == Brackets::Square { ("[", b'[', b']') } else { ("(", b'(', b')') };
        let start = self.at - 1;
        let mut depth = 1_usize;
        let ignored = &mut Word::default();
        while depth > 0 {
            match self.peek() {
                None => return unclosed(opening, start),
                Some(b'\\') => self.at = self.text.len().min(self.at + 2),
                Some(b'\'') => self.single_quotes(ignored, Context::Word)?,
                Some(b'"') => self.double_quotes(ignored)?,
                Some(b'`') => self.backticks(ignored, false, false)?,
                Some(b'$') if self.eat("$$") => {}
                Some(b'$') if self.sees("$'") => self.ansi_c_quotes(ignored, Context::Word)?,
                Some(b'$') if brackets != Brackets::Group && self.sees("$(") => {
                    self.dollar(ignored, false)?
                }
                Some(byte) => {
                    depth = depth + usize::from(byte == open) - usize::from(byte == close);
                    self.at += 1;
                }
            }
        }
        Ok(())
    }

    /// Moves past the next `close` that no backslash protects, and gives what lies before it.
    pub(crate) fn escaped_until(&mut self, close: u8) -> Option<Range<usize>> {
        let start = self.at;
        loop {
            self.at += memchr::memchr2(close, b'\\', self.rest())?;
            if self.rest().first() == Some(&close) {
                self.at += 1;
                return Some(start..self.at - 1);
            }
            self.at = self.text.len().min(self.at + 2);
        }
    }
}
