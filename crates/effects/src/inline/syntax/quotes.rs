//! Strings, templates, here-documents and regular expressions: the parts of code that are data.

use std::borrow::Cow;

use super::lexer::{Lexer, is_name_byte};
use super::{COMMAND, Dialect, Kind, TEMPLATE};

/// Strings inside expressions inside strings. Deeper ones are taken as plain text.
const MAX_QUOTED: usize = 8;
/// A `/` that is not closed within this many bytes divides.
const MAX_REGEX_BYTES: usize = 1024;

#[derive(Clone, Copy)]
struct Quote<'a> {
    end: &'a [u8],
    /// The bracket that pairs with `end`, or 0.
    nests: u8,
    kind: Kind,
    /// The opener for a string that may hold expressions.
    group: Option<&'static str>,
}

impl<'a> Lexer<'a> {
    /// Reads the literal that starts with `byte`, if one does.
    pub(super) fn literal(&mut self, byte: u8) -> bool {
        use Dialect::*;
        let next = self.byte(1);
        match (self.dialect, byte) {
            (Python, b'"' | b'\'') => self.python_string(""),
            (Ruby | Perl | Php, b'"') | (JavaScript, b'`') => self.delimited(Kind::Text, Some(TEMPLATE)),
            (Ruby | Perl | Php, b'`') => self.delimited(Kind::Text, Some(COMMAND)),
            (Ruby | Perl | Php, b'\'') => self.delimited(Kind::Raw, None),
            (JavaScript | Lua | R, b'\'') | (_, b'"') => self.delimited(Kind::Text, None),
            (Lua, b'[') if next == b'[' => {
                self.at += 2;
                self.string(Quote { end: b"]]", nests: 0, kind: Kind::Raw, group: None });
            }
            (JavaScript | Ruby | Perl | Awk, b'/') if self.expects_value() => return self.regex(),
            (Ruby | Perl | Php, b'<') if next == b'<' => return self.here_document(),
            // `<~/notes/*>` is short for a call of `glob`.
            (Perl, b'<') if let Some(pattern) = angled_glob(self.rest()) => {
                self.push(Kind::Name, "glob");
                self.open("(");
                self.push(Kind::Raw, pattern);
                self.close();
                self.at += pattern.len() + 2;
            }
            (Ruby, b'%') if next.is_ascii_alphabetic() && b"([{<|/!".contains(&self.byte(2)) => {
                self.at += 2;
                self.lettered(next);
            }
            (Ruby, b'%') if self.expects_value() && b"([{".contains(&next) => {
                self.at += 1;
                self.lettered(b'Q');
            }
            _ => return false,
        }
        true
    }

    /// Reads the literal that `name` introduces, if it does.
    pub(super) fn prefixed_literal(&mut self, name: &str) -> bool {
        let next = self.byte(name.len());
        match (self.dialect, name) {
            (Dialect::Python, _) if matches!(next, b'"' | b'\'') => {
                if name.len() > 2 || !name.bytes().all(|letter| b"rbfuRBFU".contains(&letter)) {
                    return false;
                }
                self.at += name.len();
                self.python_string(name);
            }
            (Dialect::Perl | Dialect::Ruby, "__END__" | "__DATA__") => self.at = self.code.len(),
            (Dialect::Perl, "q" | "qq" | "qw" | "qx" | "qr" | "m" | "s" | "tr" | "y")
                if next.is_ascii_punctuation()
                    && !b"=;)}".contains(&next)
                    && !matches!(self.previous().word(), "->" | "-") =>
            {
                self.at += name.len();
                self.lettered(match name {
                    "qq" => b'Q',
                    "q" | "qw" | "qx" => name.as_bytes()[name.len() - 1],
                    _ => b'r',
                });
                if matches!(name, "s" | "tr" | "y") {
                    self.replacement(next);
                }
            }
            _ => return false,
        }
        true
    }

    /// The second half of `s/a/b/` or `s{a}{b}`, and the flags.
    fn replacement(&mut self, opener: u8) {
        if closer_of(opener) == opener {
            self.string(Quote { end: &[opener], nests: 0, kind: Kind::Regex, group: None });
        } else if self.byte(0).is_ascii_punctuation() {
            self.delimited(Kind::Regex, None);
        }
        self.skip_flags();
    }

    fn skip_flags(&mut self) {
        self.at += self.rest().bytes().take_while(u8::is_ascii_lowercase).count();
    }

    fn lettered(&mut self, letter: u8) {
        match letter {
            b'Q' => self.delimited(Kind::Text, Some(TEMPLATE)),
            b'x' => self.delimited(Kind::Text, Some(COMMAND)),
            b'w' | b'W' => self.delimited(Kind::Words, None),
            b'q' => self.delimited(Kind::Raw, None),
            _ => self.delimited(Kind::Regex, None),
        }
    }

    fn delimited(&mut self, kind: Kind, group: Option<&'static str>) {
        let (opener, closer) = (self.byte(0), closer_of(self.byte(0)));
        self.at += 1;
        self.string(Quote { end: &[closer], nests: if closer == opener { 0 } else { opener }, kind, group });
    }

    fn python_string(&mut self, prefix: &str) {
        let triple = [self.byte(0); 3];
        let end = if self.rest().as_bytes().starts_with(&triple) { &triple[..] } else { &triple[..1] };
        self.at += end.len();
        let kind = if prefix.contains(['r', 'R']) { Kind::Raw } else { Kind::Text };
        self.string(Quote { end, nests: 0, kind, group: prefix.contains(['f', 'F']).then_some(TEMPLATE) });
    }

    /// Reads from just inside the opening quote.
    fn string(&mut self, Quote { end, nests, kind, group }: Quote<'_>) {
        let group = group.filter(|_| self.quoted < MAX_QUOTED);
        // A quote left open spoils only its own line.
        let one_line = matches!(self.dialect, Dialect::Python | Dialect::JavaScript | Dialect::Awk)
            && matches!(end, b"'" | b"\"");
        group.into_iter().for_each(|group| self.open(group));
        let (bytes, mut start, mut depth, mut closed) = (self.code.as_bytes(), self.at, 0_usize, 0);
        while let Some(&byte) = bytes.get(self.at) {
            if byte == end[0] && bytes[self.at..].starts_with(end) {
                if depth == 0 {
                    closed = end.len();
                    break;
                }
                depth -= 1;
            }
            match byte {
                b'\n' if one_line => break,
                b'\\' if self.dialect != Dialect::Python || self.byte(1) != b'{' => self.at += 2,
                b'{' | b'}' | b'$' | b'#' if group.is_some() && self.interpolation(start, kind) => {
                    start = self.at;
                }
                _ => (self.at, depth) = (self.at + 1, depth + usize::from(byte == nests && nests != 0)),
            }
        }
        self.at = self.at.min(bytes.len());
        self.push(kind, self.code.get(start..self.at).unwrap_or_default());
        self.at += closed;
        group.into_iter().for_each(|_| self.close());
    }

    /// Reads the expression that starts here in a string, after the text from `start`.
    fn interpolation(&mut self, start: usize, kind: Kind) -> bool {
        let before = self.code.get(start..self.at).unwrap_or_default();
        let opener = match (self.dialect, self.byte(0), self.byte(1)) {
            (Dialect::Python, b'{', b'{') | (Dialect::Python, b'}', b'}') => {
                self.push(kind, before);
                self.take(kind, 1);
                self.at += 1;
                return true;
            }
            (Dialect::Python, b'{', _) | (Dialect::Php, b'{', b'$') => 1,
            (Dialect::Ruby, b'#', b'{') | (Dialect::JavaScript | Dialect::Perl, b'$', b'{') => 2,
            (Dialect::Perl | Dialect::Php, b'$', next) if is_name_byte(next) => 0,
            _ => return false,
        };
        self.push(kind, before);
        self.open("(");
        self.at += opener;
        self.quoted += 1;
        if opener > 0 {
            self.code_until(Some(b'}'));
        } else {
            self.take(Kind::Name, 1 + self.rest().bytes().skip(1).take_while(|b| is_name_byte(*b)).count());
            if matches!(self.byte(0), b'{' | b'[') && is_name_byte(self.byte(1)) | (self.byte(1) == b'\'') {
                let closer = closer_of(self.byte(0));
                self.open(&self.rest()[..1]);
                self.at += 1;
                self.code_until(Some(closer));
                self.close();
            }
        }
        self.quoted -= 1;
        self.close();
        true
    }

    fn regex(&mut self) -> bool {
        let (mut length, mut in_class) = (1, false);
        while length < MAX_REGEX_BYTES {
            match self.byte(length) {
                0 | b'\n' => break,
                b'\\' => length += 1,
                b'[' => in_class = true,
                b']' => in_class = false,
                b'/' if !in_class => {
                    self.take(Kind::Regex, length + 1);
                    self.skip_flags();
                    return true;
                }
                _ => {}
            }
            length += 1;
        }
        false
    }

    fn here_document(&mut self) -> bool {
        let marks = 2 + usize::from(b"<~-".contains(&self.byte(2)));
        let quote = usize::from(b"'\"".contains(&self.byte(marks)));
        let after = self.rest().get(marks + quote..).unwrap_or_default();
        let name = &after[..after.bytes().take_while(|byte| is_name_byte(*byte)).count()];
        if !name.starts_with(|first: char| first.is_ascii_uppercase() || quote == 1) {
            return false;
        }
        let line_end = || self.rest().find('\n').map_or(self.code.len(), |end| self.at + end + 1);
        let start = self.resume.unwrap_or_else(line_end);
        let body = self.code.get(start..).unwrap_or_default();
        let is_end = |line: &&str| {
            line.trim_start()
                .strip_prefix(name)
                .is_some_and(|rest| !rest.bytes().next().is_some_and(is_name_byte))
        };
        let length: usize = body.split_inclusive('\n').take_while(|line| !is_end(line)).map(str::len).sum();
        self.push(Kind::Raw, &body[..length]);
        self.at = (self.at + marks + name.len() + 2 * quote).min(self.code.len());
        self.at = self.code.ceil_char_boundary(self.at);
        let end = body[length..].find(name).map_or(body.len(), |indent| length + indent + name.len());
        self.resume = Some(start + end);
        true
    }
}

fn closer_of(opener: u8) -> u8 {
    match opener {
        b'(' => b')',
        b'[' | b'{' | b'<' => opener + 2,
        other => other,
    }
}

/// The text of a [`Kind::Text`] token.
pub(in crate::inline) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let coded = |skip: usize, digits: usize, radix: u32| {
            let code = u32::from_str_radix(after.get(skip..skip + digits)?, radix).ok()?;
            Some((char::from_u32(code).filter(|c| !crate::hole::is_hole(*c))?, skip + digits))
        };
        let escape = match after.chars().next() {
            Some('n') => Some(('\n', 1)),
            Some('t') => Some(('\t', 1)),
            Some('r') => Some(('\r', 1)),
            Some('x') => coded(1, 2, 16),
            Some('u') => coded(1, 4, 16),
            Some('0'..='3') => coded(0, 3, 8),
            Some('\n') => Some((' ', 1)),
            Some(same @ ('\\' | '\'' | '"' | '`' | '/' | '$' | '@')) => Some((same, 1)),
            _ => None,
        };
        let (meant, length) = escape.unwrap_or(('\\', 0));
        plain.push(meant);
        rest = &after[length..];
    }
    (plain + rest).into()
}

fn angled_glob(code: &str) -> Option<&str> {
    let end = 1 + code[1..].find(|c: char| c.is_whitespace() || "<>$;(=".contains(c))?;
    Some(&code[1..end]).filter(|pattern| code[end..].starts_with('>') && pattern.contains(['*', '/']))
}
