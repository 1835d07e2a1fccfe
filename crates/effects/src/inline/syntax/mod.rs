//! Tokens of the scripting languages, with every bracket matched to its end.

mod lexer;
mod quotes;

pub(super) use lexer::tokens;
pub(super) use quotes::unescape;

/// Openers that the text spells in some other way: an indented or `do … end` block, a string with
/// expressions in it, and such a string that is run as a command.
pub(super) const BLOCK: &str = "{{";
pub(super) const TEMPLATE: &str = "\"";
pub(super) const COMMAND: &str = "`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Python,
    JavaScript,
    Ruby,
    Perl,
    Php,
    Lua,
    R,
    Awk,
    AppleScript,
}

impl Dialect {
    /// By the `#!` line, or else by the interpreter. Other languages write calls much as Ruby does.
    pub(super) fn of(interpreter: &str, code: &str) -> Self {
        const NAMES: [(&str, Dialect); 8] = [
            ("perl", Dialect::Perl),
            ("php", Dialect::Php),
            ("artisan", Dialect::Php),
            ("lua", Dialect::Lua),
            ("Rscript", Dialect::R),
            ("osascript", Dialect::AppleScript),
            ("ruby", Dialect::Ruby),
            ("awk", Dialect::Awk),
        ];
        let first_line = code.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
        let named = |text: &str| NAMES.iter().find(|(name, _)| text.contains(name)).map(|entry| entry.1);
        let other = if interpreter == "R" { Self::R } else { Self::Ruby };
        named(first_line).or_else(|| named(interpreter)).unwrap_or(other)
    }

    pub(super) fn has_sigils(self) -> bool {
        matches!(self, Self::Perl | Self::Php)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Name,
    Number,
    /// A string whose escapes are still to be read.
    Text,
    Raw,
    /// A list written as words, as in `qw(a b)`.
    Words,
    Regex,
    Operator,
    /// The end of a line that ends a statement.
    Break,
    Open,
    Close,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    /// White space comes before it.
    pub(super) spaced: bool,
    /// How many tokens further on an opener is closed.
    reach: u32,
}

impl<'a> Token<'a> {
    /// What lies past the end.
    pub(super) const END: Self = Self { kind: Kind::Close, text: "", spaced: true, reach: 0 };

    /// The text if it is code, so that no string is taken for a keyword or an operator.
    pub(super) fn word(&self) -> &'a str {
        if self.is_data() { "" } else { self.text }
    }

    pub(super) fn is_data(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::Raw | Kind::Words | Kind::Regex)
    }

    pub(super) fn ends_statement(&self) -> bool {
        matches!(self.kind, Kind::Break | Kind::Close) || self.word() == ";"
    }

    /// The number of tokens in it: one, or a whole bracket.
    pub(super) fn width(&self) -> usize {
        self.reach as usize + 1
    }
}
