//! Finds where a secret value ends, stopping short of anything that a shell acts on.

use std::ops::Range;

/// Reads values from one text, at positions that never go back, in linear time overall.
pub(super) struct Values<'a> {
    text: &'a str,
    /// The end of the last word read. Nothing before it is read again.
    read_to: usize,
    /// How far quotes have been counted, and whether `'` and `"` are open on that line.
    counted_to: usize,
    open: [bool; 2],
}

impl<'a> Values<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, read_to: 0, counted_to: 0, open: [false; 2] }
    }

    /// The unquoted word at `start`.
    pub(super) fn word_at(&mut self, start: usize) -> Option<Range<usize>> {
        if start < self.read_to {
            return None;
        }
        self.read_to = run_end(self.text, start, is_word_byte);
        (self.read_to > start).then_some(start..self.read_to)
    }

    /// The value at `start`, without its quotes, unless it is plainly no secret.
    /// `phrase` allows several words in quotes.
    pub(super) fn secret_at(&mut self, start: usize, phrase: bool) -> Option<Range<usize>> {
        let span = match self.text.as_bytes()[start..] {
            [quote @ (b'"' | b'\''), ..] => self.quoted_at(start, quote, phrase),
            [b'\\', b'"' | b'\'', ..] => self.word_at(start + 2),
            [b'-' | b'=', ..] => None,
            _ => self.word_at(start),
        }?;
        may_be_secret(&self.text[span.clone()]).then_some(span)
    }

    /// A value in a sentence, where most words are not secrets.
    pub(super) fn prose_at(&mut self, start: usize) -> Option<Range<usize>> {
        let span = self.secret_at(start, true)?;
        if span.start > start {
            return Some(span);
        }
        let word = self.text[span.clone()].trim_end_matches(['.', '?', ':']);
        let ends_sentence = word.len() < span.len() || ends_line(self.text, span.end);
        let is_plain = word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        let is_secret = !is_plain || (ends_sentence && !is_predicate(word));
        (word.len() > 2 && is_secret).then_some(start..start + word.len())
    }

    pub(super) fn url_password_at(&mut self, start: usize) -> Option<Range<usize>> {
        let end = run_end(self.text, start, |byte| is_word_byte(byte) && !b"/?#".contains(&byte));
        let length = self.text[start..end].rfind('@').filter(|length| *length > 0)?;
        Some(start..start + length)
    }

    pub(super) fn quoted_at(&mut self, at: usize, quote: u8, phrase: bool) -> Option<Range<usize>> {
        if self.is_open(at, quote) {
            return None;
        }
        let start = at + 1;
        let end = run_end(self.text, start, |byte| is_word_byte(byte) || b" ,[]{}".contains(&byte));
        let inside = &self.text[start..end];
        let mut words = inside.split(' ');
        let is_whole = self.text.as_bytes().get(end) == Some(&quote)
            && words.next().is_some_and(|first| !first.is_empty() && !first.starts_with(['[', '{']))
            && words.all(|word| phrase && word.starts_with(char::is_alphanumeric) && !word.contains('/'));
        if is_whole { Some(start..end) } else { self.word_at(start) }
    }

    /// Whether the quote at `at` closes an earlier one on its line.
    fn is_open(&mut self, at: usize, quote: u8) -> bool {
        let bytes = self.text.as_bytes();
        for index in self.counted_to..at {
            let before = index.checked_sub(1).map_or(b' ', |index| bytes[index]);
            let is_apostrophe = || before.is_ascii_alphabetic() && bytes[index + 1].is_ascii_alphabetic();
            match bytes[index] {
                b'\n' => self.open = [false; 2],
                b'\'' if !is_apostrophe() => self.open[0] ^= true,
                b'"' if before != b'\\' => self.open[1] ^= true,
                _ => {}
            }
        }
        self.counted_to = self.counted_to.max(at);
        self.open[usize::from(quote == b'"')]
    }
}

/// The end of the run of bytes from `start` that `accepts` takes.
pub(super) fn run_end(text: &str, start: usize, accepts: impl Fn(u8) -> bool) -> usize {
    start + text.as_bytes()[start..].iter().take_while(|byte| accepts(**byte)).count()
}

pub(super) fn ends_line(text: &str, at: usize) -> bool {
    matches!(text.as_bytes().get(at), None | Some(b'\n' | b'\r' | b'"' | b'\''))
}

/// Whether the word at `start` is part of a `$NAME` or `${NAME}`.
pub(super) fn names_a_variable(text: &str, start: usize) -> bool {
    let mut before = text.as_bytes()[..start].iter().rev().take(MAX_NAME_BYTES);
    match before.find(|byte| !byte.is_ascii_alphanumeric() && **byte != b'_') {
        Some(b'{') => before.next() == Some(&b'$'),
        other => other == Some(&b'$'),
    }
}

/// Rules out paths, addresses, switches, type names and masks.
pub(super) fn may_be_secret(value: &str) -> bool {
    const PLAIN: &[&str] = &[
        "true",
        "false",
        "yes",
        "no",
        "on",
        "off",
        "0",
        "1",
        "null",
        "none",
        "nil",
        "undefined",
        "str",
        "string",
        "bool",
        "boolean",
        "int",
        "number",
        "bytes",
        "required",
        "optional",
        "include",
        "omit",
        "same-origin",
    ];
    // One base64 key in 64 starts with a slash.
    let is_base64 = || {
        value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
            && value.bytes().filter(u8::is_ascii_uppercase).count() >= 8
    };
    let is_place =
        ["/", "~/", "./", "../", "http://", "https://"].iter().any(|start| value.starts_with(start));
    value.contains(char::is_alphanumeric)
        && !value.starts_with(super::MARK)
        && (!is_place || is_base64())
        && !PLAIN.iter().any(|plain| value.eq_ignore_ascii_case(plain))
}

/// Words that describe a password rather than give it.
fn is_predicate(word: &str) -> bool {
    const COMMON: &[&str] = &[
        "wrong",
        "right",
        "correct",
        "incorrect",
        "valid",
        "invalid",
        "empty",
        "blank",
        "set",
        "unset",
        "weak",
        "strong",
        "secure",
        "safe",
        "fine",
        "good",
        "bad",
        "long",
        "short",
        "gone",
        "lost",
        "here",
        "there",
        "below",
        "above",
        "unknown",
        "secret",
        "private",
        "public",
        "different",
        "ready",
        "token",
        "tokens",
        "auth",
        "this",
    ];
    let word = word.to_ascii_lowercase();
    COMMON.contains(&word.as_str())
        || ["ed", "ing", "able", "tion"].iter().any(|ending| word.ends_with(ending))
}

/// Bytes that neither end a word nor start an expansion. All the others are ASCII.
fn is_word_byte(byte: u8) -> bool {
    !matches!(
        byte,
        0..=b' '
            | b'$'
            | b'`'
            | b';'
            | b'|'
            | b'&'
            | b'<'
            | b'>'
            | b'('
            | b')'
            | b'"'
            | b'\''
            | b'\\'
            | b','
            | b'['
            | b']'
            | b'{'
            | b'}'
    )
}

/// Longer than any real variable or field name, and what bounds the work around each keyword.
pub(super) const MAX_NAME_BYTES: usize = 96;
