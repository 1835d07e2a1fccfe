//! Moving through the text. Everything here sees past backslash-newline, which bash removes even
//! from the middle of an operator or a reserved word.

use std::borrow::Cow;

use crate::error::{Problem, Result};
use crate::parser::Parser;

pub(crate) const CONTINUATION: &str = "\\\n";

impl<'a> Parser<'a> {
    /// The bytes not yet read, continuations included.
    pub(crate) fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    pub(crate) fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest() {
                [b'\\', b'\n', ..] => self.at += 2,
                rest => return rest.first().copied(),
            }
        }
    }

    /// Runs `read` and goes back to where it started.
    pub(crate) fn look_ahead<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.at;
        let seen = read(self);
        self.at = start;
        seen
    }

    /// Runs `read`, and goes back unless it found what it wanted.
    pub(crate) fn attempt(&mut self, read: impl FnOnce(&mut Self) -> bool) -> bool {
        let start = self.at;
        let found = read(self);
        if !found {
            self.at = start;
        }
        found
    }

    pub(crate) fn eat_if(&mut self, wanted: impl FnOnce(u8) -> bool) -> Option<u8> {
        let byte = self.peek().filter(|&byte| wanted(byte))?;
        self.at += 1;
        Some(byte)
    }

    #[inline]
    pub(crate) fn eat(&mut self, token: &str) -> bool {
        self.attempt(|parser| token.bytes().all(|wanted| parser.eat_if(|byte| byte == wanted).is_some()))
    }

    #[inline]
    pub(crate) fn sees(&mut self, token: &str) -> bool {
        self.look_ahead(|parser| parser.eat(token))
    }

    pub(crate) fn expect(&mut self, token: &'static str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.fail(Problem::Missing(token)) }
    }

    /// Takes `keyword` if it stands as a whole, unquoted word.
    #[inline]
    pub(crate) fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.attempt(|parser| parser.eat(keyword) && parser.at_word_end())
    }

    pub(crate) fn expect_keyword(&mut self, keyword: &'static str) -> Result<()> {
        if self.eat_keyword(keyword) { Ok(()) } else { self.fail(Problem::Missing(keyword)) }
    }

    /// The next word if it could be a reserved one, or else nothing.
    pub(crate) fn peek_keyword(&mut self) -> Cow<'a, str> {
        self.look_ahead(|parser| {
            let word = parser.take_while(|byte| matches!(byte, b'a'..=b'{' | b'}' | b'[' | b']' | b'!'));
            if parser.at_word_end() { word } else { Cow::Borrowed("") }
        })
    }

    /// Takes a run of ASCII bytes.
    pub(crate) fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> Cow<'a, str> {
        let mut taken = Cow::Borrowed("");
        while self.peek().is_some_and(&wanted) {
            let start = self.at;
            self.at += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
            taken += &self.text[start..self.at];
        }
        taken
    }

    /// Takes a variable's name, or nothing.
    pub(crate) fn take_name(&mut self) -> Cow<'a, str> {
        if self.peek().is_some_and(starts_name) { self.take_while(continues_name) } else { Cow::Borrowed("") }
    }

    pub(crate) fn at_word_end(&mut self) -> bool {
        match self.peek() {
            None | Some(b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')') => true,
            Some(b'<' | b'>') => !self.at_process_substitution(),
            Some(_) => false,
        }
    }

    pub(crate) fn at_process_substitution(&mut self) -> bool {
        self.sees("<(") || self.sees(">(")
    }

    /// Skips spaces, tabs and a comment, up to the end of the line.
    pub(crate) fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'#') => self.at += memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()),
                _ => return,
            }
        }
    }

    /// Skips blanks and newlines, reading the here-documents that start at them.
    pub(crate) fn skip_lines(&mut self) -> Result<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_pending_bodies()?;
            self.skip_blanks();
        }
        Ok(())
    }
}

pub(crate) fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_'
}

pub(crate) fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
