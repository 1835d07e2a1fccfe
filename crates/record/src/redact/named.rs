//! Secrets known by their name: `NAME=value`, `"name": "value"`, `--name value` and headers.

use std::ops::Range;

use super::Secret;
use super::names::{AUTHORIZATION, COOKIE, secret_kind};
use super::value::{MAX_NAME_BYTES, Values, ends_line, names_a_variable, run_end};

pub(super) struct Scanner<'a> {
    text: &'a str,
    values: Values<'a>,
    /// Keywords before this point have been dealt with.
    resume: usize,
    pub(super) secrets: Vec<Secret>,
}

/// What joins a name to its value.
#[derive(Clone, Copy, PartialEq)]
enum Joint {
    /// `NAME=value`
    Assignment,
    /// `--name value`
    Flag,
    /// `name: value` or `name = value`, which source code and prose are also full of.
    Field,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, values: Values::new(text), resume: 0, secrets: Vec::new() }
    }

    /// Considers the name around the keyword at `keyword`.
    pub(super) fn look_at(&mut self, keyword: usize) {
        if keyword < self.resume {
            return;
        }
        let text = self.text;
        let before = text.as_bytes()[..keyword].iter().rev().take(MAX_NAME_BYTES);
        let name = keyword - before.take_while(|byte| is_name_byte(**byte)).count()
            ..run_end(text, keyword, is_name_byte);
        self.resume = name.end;
        let Some((joint, start)) = self.joint_after(&name) else { return };
        let Some(kind) = secret_kind(&text[name.clone()]) else { return };
        if self.header_at(kind, start) {
            return;
        }
        // After `eval` or `ssh`, the second word of `NAME='a b'` is a command.
        let lead = &text[..name.start];
        let phrase = joint != Joint::Assignment
            || lead.is_empty()
            || ["\n", "export "].iter().any(|opening| lead.ends_with(opening))
            || text[name.start..].starts_with("--");
        let Some(span) = self.values.secret_at(start, phrase) else { return };
        let is_bare = span.start == start;
        let is_call = matches!(text.as_bytes().get(span.end), Some(b'(' | b'['));
        if !(is_bare && (is_call || (joint == Joint::Field && self.reads_as_code_or_prose(&span)))) {
            self.add(span, kind);
        }
    }

    /// Reads a header's value at `start`, if `kind` and the value have a header's shape.
    pub(super) fn header_at(&mut self, kind: &'static str, start: usize) -> bool {
        let start = start + usize::from(self.text[start..].starts_with(['"', '\'']));
        match kind {
            AUTHORIZATION => self.credentials_at(start),
            COOKIE => self.cookies_at(start),
            _ => false,
        }
    }

    fn joint_after(&self, name: &Range<usize>) -> Option<(Joint, usize)> {
        let bytes = self.text.as_bytes();
        let blanks = |from| run_end(self.text, from, |byte| byte == b' ' || byte == b'\t');
        let closed = name.end
            + match bytes[name.end..] {
                [b'\\', b'"' | b'\'', ..] | [b'"' | b'\'', b']', ..] => 2,
                [b'"' | b'\'', ..] => 1,
                _ => 0,
            };
        let sign = blanks(closed);
        let is_tight = sign == name.end;
        match bytes[sign..] {
            [b'=', b'=' | b'~', ..] | [b':', b':', ..] => None,
            [b'=', b'>', ..] | [b':', b'=', b' ', ..] => Some((Joint::Field, blanks(sign + 2))),
            [b'=', ..] if sign == closed => Some((Joint::Assignment, sign + 1)),
            [b'=', ..] => Some((Joint::Field, blanks(sign + 1))),
            [b':', ..] if names_a_variable(self.text, name.start) => None,
            [b':', b' ' | b'\t' | b'"' | b'\'', ..] => Some((Joint::Field, blanks(sign + 1))),
            // In a URL, an image tag or a mount, what follows the colon says where things go.
            [b':', ..] if is_tight && !self.text[..name.start].ends_with(['"', '\'']) => None,
            [b':', ..] => Some((Joint::Field, blanks(sign + 1))),
            _ if closed == name.end && sign > closed && bytes[name.start] == b'-' => {
                Some((Joint::Flag, sign))
            }
            _ => None,
        }
    }

    fn reads_as_code_or_prose(&self, span: &Range<usize>) -> bool {
        let value = &self.text[span.clone()];
        let is_identifier = value.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.:?".contains(&byte));
        is_identifier
            && value.len() < 32
            && (value.contains(['.', '_', ':']) || !ends_line(self.text, span.end))
    }

    /// `Bearer abc`: the scheme stays.
    fn credentials_at(&mut self, start: usize) -> bool {
        const SCHEMES: &[&str] =
            &["bearer", "basic", "token", "bot", "apikey", "key", "negotiate", "ntlm", "oauth"];
        let end = run_end(self.text, start, |byte| byte.is_ascii_alphabetic());
        let has_scheme = SCHEMES.iter().any(|scheme| self.text[start..end].eq_ignore_ascii_case(scheme))
            && self.text[end..].starts_with(' ');
        if has_scheme && let Some(span) = self.values.word_at(run_end(self.text, end, |byte| byte == b' ')) {
            self.add(span, AUTHORIZATION);
        }
        has_scheme
    }

    /// `a=1; b=2`: the names and semicolons stay, since they could as well be shell.
    fn cookies_at(&mut self, start: usize) -> bool {
        let mut at = start;
        loop {
            let sign = run_end(self.text, at, is_name_byte);
            let value =
                (sign > at && self.text[sign..].starts_with('=')).then(|| self.values.word_at(sign + 1));
            let Some(span) = value.flatten() else { return at > start || self.text[sign..].starts_with('=') };
            let end = span.end;
            self.add(span, COOKIE);
            if !self.text[end..].starts_with(';') {
                return true;
            }
            at = run_end(self.text, end + 1, |byte| byte == b' ');
        }
    }

    fn add(&mut self, span: Range<usize>, kind: &'static str) {
        self.resume = span.end;
        self.secrets.push(Secret { span, kind });
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}
