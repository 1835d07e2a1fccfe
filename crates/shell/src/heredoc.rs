//! Here-documents. The operator leaves an empty cell in the tree, and the next newline fills it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::mem;
use std::rc::Rc;

use memchr::memmem;

use crate::ast::{Part, RedirectKind, Word};
use crate::cursor::CONTINUATION;
use crate::error::{Problem, Result};
use crate::parser::{Deferred, Parser};
use crate::word::Context;

/// A here-document whose body is still to come.
pub(crate) struct PendingBody {
    delimiter: String,
    quoted: bool,
    strips_tabs: bool,
    cell: Rc<OnceCell<Word>>,
}

impl Drop for PendingBody {
    /// An error may come before the body does, and the cell must not stay empty.
    fn drop(&mut self) {
        self.cell.get_or_init(Word::default);
    }
}

impl<'a> Parser<'a> {
    /// Reads what follows `<<`.
    pub(crate) fn here_document(&mut self) -> Result<RedirectKind> {
        let strips_tabs = self.eat("-");
        self.skip_blanks();
        let start = self.at;
        let word = self.target()?;
        let found = delimiter(&word, &self.text[start..self.at]).filter(|(text, _)| !text.contains('\n'));
        let Some((delimiter, quoted)) = found else {
            return self.fail(Problem::Unsupported(
                "a delimiter with a newline, or with both quotes and expansions,",
            ));
        };
        let cell = Rc::new(OnceCell::new());
        self.pending.push(PendingBody { delimiter, quoted, strips_tabs, cell: Rc::clone(&cell) });
        Ok(RedirectKind::HereDocument(cell))
    }

    pub(crate) fn read_pending_bodies(&mut self) -> Result<()> {
        for pending in mem::take(&mut self.pending) {
            let body = self.body_text(&pending)?;
            let mut word = Word::default();
            if pending.quoted || body.range.is_empty() {
                self.push_part(&mut word, Part::Quoted(body.into_text(self.text)))?;
            } else {
                self.extend_deferred(&mut word, body, Context::Body)?;
            }
            pending.cell.get_or_init(|| word);
        }
        Ok(())
    }

    /// Moves past a body and its delimiter. The end of the text ends a body too.
    fn body_text(&mut self, pending: &PendingBody) -> Result<Deferred> {
        let first_line = self.at;
        self.skip_plain_lines(pending)?;
        let mut body = Deferred::verbatim(first_line..self.at);
        while !self.rest().is_empty() {
            let start = self.at;
            let whole = self.body_line(pending.quoted);
            let line = if pending.strips_tabs { whole.trim_start_matches('\t') } else { &whole };
            if let Some(after) = [line, &whole].iter().find_map(|line| line.strip_prefix(&pending.delimiter))
            {
                if matches!(after, "" | "\n") {
                    break;
                }
                // Bash lets `EOF)` close both the body and the substitution around it.
                if self.in_substitution && after.contains(')') {
                    self.at = start;
                    self.take_while(|byte| pending.strips_tabs && byte == b'\t');
                    for _ in pending.delimiter.bytes() {
                        self.eat_if(|_| true);
                    }
                    break;
                }
            }
            if line.len() != self.at - start || body.unescaped.is_some() {
                body.unescaped.get_or_insert_with(|| self.text[body.range.clone()].to_owned()).push_str(line);
            }
            body.range.end = self.at;
        }
        Ok(body)
    }

    /// Leaps over the lines that neither need rewriting nor start like the delimiter.
    fn skip_plain_lines(&mut self, pending: &PendingBody) -> Result<()> {
        let delimiter = pending.delimiter.as_bytes();
        if pending.strips_tabs || self.rest().starts_with(delimiter) {
            return Ok(());
        }
        let searched = before(self.rest(), &[b"\n", delimiter].concat());
        let plain = if pending.quoted { searched } else { before(searched, CONTINUATION.as_bytes()) };
        self.at += memchr::memrchr(b'\n', plain).map_or(0, |newline| newline + 1);
        // A continuation can split the delimiter, and the search has then run past the body.
        self.reread(searched.len() - plain.len())
    }

    /// Takes a line with its newline. Unless `quoted`, a backslash joins the next line to it.
    fn body_line(&mut self, quoted: bool) -> Cow<'a, str> {
        let mut joined = Cow::Borrowed("");
        loop {
            let start = self.at;
            self.at += memchr::memchr(b'\n', self.rest()).map_or(self.rest().len(), |newline| newline + 1);
            let line = &self.text[start..self.at];
            match line.strip_suffix(CONTINUATION) {
                Some(head) if !quoted && ends_unescaped(head) => joined += head,
                _ => return joined + line,
            }
        }
    }
}

fn before<'t>(text: &'t [u8], needle: &[u8]) -> &'t [u8] {
    &text[..memmem::find(text, needle).unwrap_or(text.len())]
}

fn ends_unescaped(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0
}

/// The line that ends a body, and whether it was quoted. Bash removes quotes and expands nothing.
fn delimiter(word: &Word, spelling: &str) -> Option<(String, bool)> {
    let has_group = word.parts.iter().any(|part| matches!(part, Part::Bare(text) if text.contains('(')));
    if let Some(text) = word.literal().filter(|_| !has_group) {
        return Some((text, word.parts.iter().any(|part| matches!(part, Part::Quoted(_)))));
    }
    let inside = spelling.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let text = inside.unwrap_or(spelling);
    (!text.contains(['"', '\'', '\\', '('])).then(|| (text.to_owned(), inside.is_some()))
}
