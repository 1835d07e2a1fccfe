//! The tokens of SQL, and the commands that its shells take between statements.

/// Has psql run each row of the query before it as a statement.
pub(super) const RUN_ROWS: &str = "\\gexec";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::inline) enum Quoting {
    Standard,
    /// Backslashes escape, `#` starts a comment, and `/*! … */` is code.
    MySql,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    /// A name in quotes, which is never a keyword.
    Quoted(&'a str),
    Text(&'a str),
    Mark(u8),
    /// A line such as `\! ls` or `.shell ls`.
    Command(&'a str),
}

impl Token<'_> {
    pub(super) fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub(super) fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

pub(super) fn tokens(code: &str, quoting: Quoting) -> Vec<Token<'_>> {
    let (mut tokens, mut rest, mut starts_line) = (Vec::new(), code, true);
    let mysql = quoting == Quoting::MySql;
    while let Some(&byte) = rest.as_bytes().first() {
        let next = rest.as_bytes().get(1).copied().unwrap_or(0);
        let line = || rest.find('\n').unwrap_or(rest.len());
        let between = matches!(tokens.last(), None | Some(Token::Mark(b';') | Token::Command(_)));
        let (token, length) = match byte {
            b' ' | b'\t' | b'\r' | b'\n' => (None, 1),
            b'-' if next == b'-' => (None, line()),
            b'#' if mysql || starts_line => (None, line()),
            b'/' if mysql && rest.starts_with("/*!") => {
                (None, 3 + rest[3..].bytes().take_while(u8::is_ascii_digit).count())
            }
            b'/' if next == b'*' => (None, rest[2..].find("*/").map_or(rest.len(), |end| end + 4)),
            b'\\' if rest.starts_with(RUN_ROWS) => (Some(Token::Command(RUN_ROWS)), RUN_ROWS.len()),
            b'\\' if matches!(next, b'g' | b'G') => (Some(Token::Mark(b';')), 2),
            b'\\' => (Some(Token::Command(&rest[..line()])), line()),
            b'.' if between && next.is_ascii_alphabetic() => (Some(Token::Command(&rest[..line()])), line()),
            b'\'' | b'"' | b'`' => {
                let escapes = mysql || tokens.last().is_some_and(|prefix| prefix.is("E"));
                let (text, length) = quoted(rest, escapes);
                (Some(if byte == b'\'' { Token::Text(text) } else { Token::Quoted(text) }), length)
            }
            b'$' => dollar_quoted(rest).map_or((None, 1), |(text, length)| (Some(Token::Text(text)), length)),
            _ if is_word_byte(byte) => {
                let length = rest.bytes().take_while(|byte| is_word_byte(*byte) || *byte == b'$').count();
                let word = Token::Word(&rest[..length]);
                (Some(if starts_line && word.is("GO") { Token::Mark(b';') } else { word }), length)
            }
            _ => (Some(Token::Mark(byte)), 1),
        };
        starts_line = byte == b'\n' || starts_line && token.is_none();
        tokens.extend(token);
        rest = &rest[length..];
    }
    tokens
}

/// What is inside the quotes that start `text`, and the length of the whole.
fn quoted(text: &str, escapes: bool) -> (&str, usize) {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        if byte == bytes[0] && bytes.get(at + 1) != Some(&byte) {
            return (&text[1..at], at + 1);
        }
        at += if byte == bytes[0] || byte == b'\\' && escapes { 2 } else { 1 };
    }
    (&text[1..], text.len())
}

fn dollar_quoted(text: &str) -> Option<(&str, usize)> {
    let name = text[1..].bytes().take_while(|byte| byte.is_ascii_alphabetic() || *byte == b'_').count();
    let tag = text.get(..name + 2).filter(|tag| tag.ends_with('$'))?;
    let body = &text[tag.len()..];
    Some(body.find(tag).map_or((body, text.len()), |end| (&body[..end], end + 2 * tag.len())))
}

/// The tokens that are in no parentheses, with their positions. It ends at an unmatched `)`.
pub(super) fn outermost<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = (usize, &'t Token<'a>)> {
    let with_depth = tokens.iter().enumerate().scan(0_usize, |depth, (at, token)| {
        let outer = *depth == 0;
        match token {
            Token::Mark(b'(') => *depth += 1,
            Token::Mark(b')') => *depth = depth.checked_sub(1)?,
            _ => {}
        }
        Some(outer.then_some((at, token)))
    });
    with_depth.flatten()
}
