//! Names, operators, comments, brackets and the ends of lines. Any text gives some tokens.

use super::{BLOCK, Dialect, Kind, Token};

/// Longer ones come first.
const OPERATORS: [&str; 28] = [
    "===", "!==", "...", "||=", "??=", "<<-", "==", "!=", "<=", ">=", "=>", "->", "::", "&&", "||", "??",
    "?.", "+=", "-=", "/=", ".=", ":=", "=~", "++", "--", "..", ">>", "<<",
];
/// After these a value starts, so `/` opens a regular expression.
const BEFORE_VALUES: [&str; 16] = [
    "return", "typeof", "case", "in", "of", "if", "unless", "while", "and", "or", "not", "when", "split",
    "grep", "else", "print",
];

pub(super) struct Lexer<'a> {
    pub(super) dialect: Dialect,
    pub(super) code: &'a str,
    pub(super) at: usize,
    pub(super) tokens: Vec<Token<'a>>,
    /// The positions of the openers that are not yet closed.
    open: Vec<usize>,
    /// How many strings enclose this point.
    pub(super) quoted: usize,
    /// Where the code goes on after this line, whose here-documents are already read.
    pub(super) resume: Option<usize>,
    /// The columns of the enclosing Python blocks.
    indents: Vec<usize>,
    /// Where the line starts, until its first token is met.
    new_line: Option<usize>,
    /// This line's `do` belongs to a Ruby loop that has opened its block.
    in_loop_header: bool,
    spaced: bool,
}

pub(in crate::inline) fn tokens(dialect: Dialect, code: &str) -> Vec<Token<'_>> {
    let mut lexer = Lexer {
        dialect,
        code,
        at: if code.starts_with("#!") { code.find('\n').unwrap_or(code.len()) } else { 0 },
        tokens: Vec::with_capacity(code.len() / 4),
        open: Vec::new(),
        quoted: 0,
        resume: None,
        indents: Vec::new(),
        new_line: None,
        in_loop_header: false,
        spaced: true,
    };
    lexer.code_until(None);
    lexer.tokens
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

impl<'a> Lexer<'a> {
    pub(super) fn byte(&self, ahead: usize) -> u8 {
        self.code.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    pub(super) fn rest(&self) -> &'a str {
        self.code.get(self.at..).unwrap_or_default()
    }

    pub(super) fn push(&mut self, kind: Kind, text: &'a str) {
        self.tokens.push(Token { kind, text, spaced: std::mem::take(&mut self.spaced), reach: 0 });
    }

    pub(super) fn take(&mut self, kind: Kind, length: usize) {
        self.push(kind, self.rest().get(..length).unwrap_or_default());
        self.at += length;
    }

    pub(super) fn open(&mut self, text: &'a str) {
        self.open.push(self.tokens.len());
        self.push(Kind::Open, text);
    }

    pub(super) fn close(&mut self) {
        if let Some(opener) = self.open.pop() {
            self.tokens[opener].reach = u32::try_from(self.tokens.len() - opener).unwrap_or(0);
            self.push(Kind::Close, "");
        }
    }

    fn innermost(&self) -> &'a str {
        self.open.last().map_or(BLOCK, |opener| self.tokens[*opener].text)
    }

    pub(super) fn previous(&self) -> Token<'a> {
        self.tokens.last().copied().unwrap_or(Token { kind: Kind::Break, ..Token::END })
    }

    pub(super) fn expects_value(&self) -> bool {
        let previous = self.previous();
        match previous.kind {
            Kind::Operator => !matches!(previous.text, "++" | "--"),
            Kind::Open | Kind::Break => true,
            Kind::Name => BEFORE_VALUES.contains(&previous.text),
            _ => false,
        }
    }

    /// Moves past `end`, or to the end of the code.
    pub(super) fn skip_past(&mut self, end: &str) {
        self.at = self.rest().find(end).map_or(self.code.len(), |found| self.at + found + end.len());
    }

    /// Reads to the end, or past the `closer` of an expression inside a string.
    pub(super) fn code_until(&mut self, closer: Option<u8>) {
        let floor = self.open.len();
        while self.at < self.code.len() {
            let byte = self.byte(0);
            match byte {
                b'\n' => {
                    self.at = self.resume.take().unwrap_or(0).max(self.at + 1);
                    (self.new_line, self.spaced, self.in_loop_header) = (Some(self.at), true, false);
                }
                b' ' | b'\t' | b'\r' => (self.at, self.spaced) = (self.at + 1, true),
                b'\\' if self.byte(1) == b'\n' => self.at += 2,
                b'#' | b'/' | b'-' | b'(' | b'=' if self.comment() => self.spaced = true,
                b')' | b']' | b'}' => {
                    (self.at, self.new_line) = (self.at + 1, None);
                    if self.open.len() == floor && closer == Some(byte) {
                        return;
                    }
                    let stray = self.dialect == Dialect::Python && self.innermost() == BLOCK;
                    if self.open.len() > floor && !stray {
                        self.close();
                    }
                }
                // What follows in a Python field says how to format the value.
                b':' | b'!'
                    if self.dialect == Dialect::Python
                        && closer.is_some()
                        && self.open.len() == floor
                        && self.byte(1) != b'=' =>
                {
                    return self.skip_past("}");
                }
                _ => {
                    if let Some(start) = self.new_line.take() {
                        self.start_line(self.at - start);
                    }
                    self.token(byte, floor);
                }
            }
        }
        while self.open.len() > floor {
            self.close();
        }
    }

    fn comment(&mut self) -> bool {
        use Dialect::*;
        let starts_line = self.new_line == Some(self.at);
        let end = match (self.dialect, self.byte(0), self.byte(1)) {
            (JavaScript | Php, b'/', b'*') => "*/",
            (AppleScript, b'(', b'*') => "*)",
            (Lua, b'-', b'-') if self.rest().starts_with("--[[") => "]]",
            (Ruby, b'=', b'b') if starts_line => "\n=end",
            (Perl, b'=', b'a'..=b'z') if starts_line => "\n=cut",
            (JavaScript | Php, b'/', b'/') | (Lua | AppleScript, b'-', b'-') => "\n",
            (Python, b'#', _) if self.quoted == 0 => "\n",
            (Ruby | Perl | Php | R | Awk | AppleScript, b'#', _) => "\n",
            _ => return false,
        };
        if end == "\n" {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        } else {
            self.at += 2;
            self.skip_past(end);
        }
        true
    }

    fn start_line(&mut self, column: usize) {
        let (previous, innermost) = (self.previous(), self.innermost());
        if self.dialect != Dialect::Python {
            let goes_on = previous.kind == Kind::Operator && !matches!(previous.text, "++" | "--" | "|")
                || matches!(self.byte(0), b'.' | b'?' | b'+' | b'|' | b'&')
                || self.dialect == Dialect::JavaScript && matches!(self.byte(0), b':' | b'{');
            if matches!(innermost, BLOCK | "{") && !goes_on && !self.dialect.has_sigils() {
                self.push(Kind::Break, "");
            }
        } else if innermost == BLOCK {
            if previous.word() == ":" && column > self.indents.last().copied().unwrap_or(0) {
                self.indents.push(column);
                return self.open(BLOCK);
            }
            while self.indents.pop_if(|indent| *indent > column).is_some() {
                self.close();
            }
            self.push(Kind::Break, "");
        }
    }

    fn token(&mut self, byte: u8, floor: usize) {
        let sigil = match (self.dialect, byte) {
            (Dialect::JavaScript, b'$' | b'#') | (Dialect::Ruby, b'$' | b'@') => true,
            (Dialect::Php | Dialect::Awk, b'$') | (Dialect::Perl, b'$' | b'@') => true,
            (Dialect::Perl, b'%') => self.byte(1).is_ascii_alphabetic(),
            _ => false,
        };
        if byte.is_ascii_digit() {
            let length = self.rest().bytes().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            self.take(Kind::Number, length);
        } else if sigil || is_name_byte(byte) {
            self.name(floor);
        } else if self.literal(byte) {
        } else if matches!(byte, b'(' | b'[' | b'{') {
            self.open(&self.rest()[..1]);
            self.at += 1;
        } else if self.dialect == Dialect::R && self.rest().starts_with("<-") {
            self.push(Kind::Operator, "=");
            self.at += 2;
        } else {
            let rest = self.rest();
            let may_be_long = byte != b',' && b"=.|?<>:&+-~".contains(&self.byte(1));
            let long = may_be_long.then(|| OPERATORS.iter().find(|long| rest.starts_with(**long))).flatten();
            self.take(Kind::Operator, long.map_or(1, |long| long.len()));
        }
    }

    fn name(&mut self, floor: usize) {
        let (rest, dialect) = (self.rest(), self.dialect);
        let is_inner = |byte: &u8| {
            is_name_byte(*byte) || matches!((dialect, byte), (Dialect::JavaScript, b'$') | (Dialect::R, b'.'))
        };
        let mut length = 1 + rest.bytes().skip(1).take_while(is_inner).count();
        let has_ending = match (dialect, self.byte(length)) {
            (Dialect::Ruby, b'?' | b'!') => self.byte(length + 1) != b'=',
            // Such variables as `$#` and `$"` start no comment and no string.
            (Dialect::Perl | Dialect::Ruby, b'#' | b'"' | b'\'' | b'/' | b'`') => {
                rest.starts_with('$') && length == 1
            }
            _ => false,
        };
        length += usize::from(has_ending);
        let name = &rest[..length];
        if self.prefixed_literal(name) {
            return;
        }
        if !matches!(dialect, Dialect::Ruby | Dialect::Lua) || self.previous().word() == "." {
            return self.take(Kind::Name, length);
        }
        let previous = self.previous();
        let starts_statement = matches!(previous.kind, Kind::Break | Kind::Open | Kind::Operator);
        match (dialect, name) {
            (_, "end") if self.open.len() > floor && self.innermost() == BLOCK => self.close(),
            (_, "do") if self.in_loop_header => self.push(Kind::Break, ""),
            (_, "do") => self.open(BLOCK),
            (Dialect::Ruby, "def") | (Dialect::Lua, "function") => {
                self.push(Kind::Name, name);
                self.open(BLOCK);
            }
            (Dialect::Ruby, "if" | "unless" | "while" | "until" | "for") if !starts_statement => {
                self.push(Kind::Name, name);
            }
            (Dialect::Ruby, "unless" | "while" | "until" | "for" | "class" | "module" | "begin" | "case")
            | (_, "if") => {
                self.in_loop_header = matches!(name, "while" | "until" | "for");
                self.open(BLOCK);
                self.push(Kind::Name, name);
            }
            _ => self.push(Kind::Name, name),
        }
        self.at += length;
    }
}
