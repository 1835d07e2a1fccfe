//! Backslashes and the four kinds of quotes.

use crate::ansi_c;
use crate::ast::{Part, Word};
use crate::error::{Result, unclosed};
use crate::parser::{Deferred, Parser};
use crate::word::Context;

impl Parser<'_> {
    pub(crate) fn backslash(&mut self, word: &mut Word, context: Context) -> Result<()> {
        if context == Context::QuotedOperand {
            // The pair stays together even where the backslash is kept, so `\'` opens nothing.
            return self.escape(word, |next| "$`\\\"}".contains(next));
        }
        self.escape(word, |_| true)
    }

    /// Reads a backslash and the character after it. The backslash stays unless it `protects` that.
    fn escape(&mut self, word: &mut Word, protects: impl Fn(char) -> bool) -> Result<()> {
        let start = self.at;
        let next = self.text[start + 1..].chars().next();
        self.at += 1 + next.map_or(0, char::len_utf8);
        match next {
            Some('\n') => Ok(()),
            Some(next) if protects(next) => self.push_quoted(word, &self.text[start + 1..self.at]),
            _ => self.push_quoted(word, &self.text[start..self.at]),
        }
    }

    pub(crate) fn single_quotes(&mut self, word: &mut Word, context: Context) -> Result<()> {
        let start = self.at + 1;
        let Some(length) = memchr::memchr(b'\'', &self.rest()[1..]) else { return unclosed("'", self.at) };
        let inside = start..start + length;
        self.at = inside.end + 1;
        if !context.is_quoted() {
            return self.push_quoted(word, &self.text[inside]);
        }
        let mark = if context == Context::QuotedOperand { "'" } else { "" };
        self.push_quoted(word, mark)?;
        self.extend_deferred(word, Deferred::verbatim(inside), Context::Body)?;
        if mark.is_empty() { Ok(()) } else { self.push_quoted(word, mark) }
    }

    pub(crate) fn double_quotes(&mut self, word: &mut Word) -> Result<()> {
        let start = self.at;
        let parts_before = word.parts.len();
        self.at += 1;
        self.quoted_text(word, true)?;
        if !self.eat("\"") {
            return unclosed("\"", start);
        }
        // `""` makes a word, but `"$@"` alone may make none.
        if word.parts.len() == parts_before { self.push_quoted(word, "") } else { Ok(()) }
    }

    /// Reads text in which only `$`, backticks and backslashes are live, up to a `"` if `in_quotes`.
    pub(crate) fn quoted_text(&mut self, word: &mut Word, in_quotes: bool) -> Result<()> {
        let next_quote = |parser: &Self| {
            let quote = if in_quotes { memchr::memchr(b'"', parser.rest()) } else { None };
            quote.map_or(parser.text.len(), |offset| parser.at + offset)
        };
        let mut end = next_quote(self);
        loop {
            if end < self.at {
                end = next_quote(self);
            }
            let ahead = &self.text[self.at..end];
            let length = memchr::memchr3(b'$', b'`', b'\\', ahead.as_bytes()).unwrap_or(ahead.len());
            if length > 0 {
                self.push_quoted(word, &ahead[..length])?;
            }
            self.at += length;
            match ahead.as_bytes().get(length) {
                None => return Ok(()),
                Some(b'$') => self.dollar(word, true)?,
                Some(b'`') => self.backticks(word, true, in_quotes)?,
                Some(_) => {
                    self.escape(word, |next| matches!(next, '$' | '`' | '\\') || (in_quotes && next == '"'))?
                }
            }
        }
    }

    /// Reads a `$` where it may also open `$'…'` or `$"…"`.
    pub(crate) fn unquoted_dollar(&mut self, word: &mut Word, context: Context) -> Result<()> {
        if self.sees("$'") {
            self.ansi_c_quotes(word, context)
        } else if self.attempt(|parser| parser.eat("$") && parser.sees("\"")) {
            Ok(())
        } else {
            self.dollar(word, context.is_quoted())
        }
    }

    pub(crate) fn ansi_c_quotes(&mut self, word: &mut Word, context: Context) -> Result<()> {
        let start = self.at;
        self.expect("$'")?;
        let Some(inside) = self.escaped_until(b'\'') else { return unclosed("$'", start) };
        let raw = &self.text[inside];
        let text = ansi_c::decode(raw);
        // In these places bash splices the decoded text back in and reads it again.
        let is_syntax = |text: &str| text.contains(['$', '`']);
        if context.is_quoted()
            && (is_syntax(raw) || is_syntax(&text) || text.contains(['\\', '"', '\'', '}']))
        {
            return self.push_part(word, Part::Unparsed(text));
        }
        self.push_quoted(word, &text)
    }
}
