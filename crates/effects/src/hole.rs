//! Text that is only partly known.
//!
//! What cannot be known before a command runs is written as a hole: a Unicode noncharacter that
//! says where the missing text comes from. Values, pipes and nested scripts are then plain strings,
//! and a hole travels through them as the real text would.

use std::borrow::Cow;

/// Any text, perhaps none.
pub const UNKNOWN: char = '\u{FDD0}';
/// [`UNKNOWN`] alone, where a `str` is needed.
pub(crate) const UNKNOWN_TEXT: &str = "\u{FDD0}";
/// A variable that the command never sets: inherited, or empty.
pub(crate) const UNSET: char = '\u{FDD1}';
/// A variable whose assignment may not have run.
pub(crate) const SKIPPED: char = '\u{FDD2}';
/// Text from the network.
pub(crate) const FETCHED: char = '\u{FDD3}';
/// What a tool prints for a shell to take in, as `pyenv init` does.
pub(crate) const SETUP: char = '\u{FDD4}';
/// A credential, or the whole environment.
pub const SECRET: char = '\u{FDD5}';
/// A number, date or random name: never empty, and never the name of something that matters.
pub const FRESH: char = '\u{FDD6}';
/// A live `*`.
pub const STAR: char = '\u{FDD7}';
/// A live `?` or `[…]`.
pub const ONE: char = '\u{FDD8}';
/// Any number of folders, as `find` walks them.
pub const DEEP: char = '\u{FDD9}';

pub fn is_hole(c: char) -> bool {
    (UNKNOWN..=DEEP).contains(&c)
}

/// Whether the hole can stand for any text at all.
pub fn is_open(c: char) -> bool {
    (UNKNOWN..=SECRET).contains(&c)
}

fn is_wide(c: char) -> bool {
    is_open(c) || c == STAR || c == DEEP
}

pub fn is_known(text: &str) -> bool {
    text.is_ascii() || !text.contains(is_hole)
}

/// Whether the text stands for every name.
pub(crate) fn is_anything(text: &str) -> bool {
    text.contains(is_wide) && text.chars().all(|c| is_wide(c) || c == ONE)
}

/// Text that only looks as if it had holes, made literal.
pub(crate) fn literal(text: &str) -> Cow<'_, str> {
    if is_known(text) { text.into() } else { text.replace(is_hole, "\u{FFFD}").into() }
}

/// Unknown text computed from `sources`: it is as fetched or as secret as they are.
pub(crate) fn derived<'a>(sources: impl IntoIterator<Item = &'a str>) -> String {
    let mut marks = String::new();
    for source in sources.into_iter().filter(|source| !source.is_ascii()) {
        for mark in [FETCHED, SECRET] {
            if source.contains(mark) && !marks.contains(mark) {
                marks.push(mark);
            }
        }
    }
    if marks.is_empty() { UNKNOWN.into() } else { marks }
}

/// The text for people to read.
pub fn show(text: &str) -> Cow<'_, str> {
    if is_known(text) {
        return text.into();
    }
    text.replace(DEEP, "**").replace(STAR, "*").replace(ONE, "?").replace(is_hole, "…").into()
}

/// Appends `text` with its glob characters made live.
pub(crate) fn push_glob(pattern: &mut String, text: &str) {
    if !text.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'(')) {
        return pattern.push_str(text);
    }
    // Known in advance, so that a run of unclosed openers is not searched again and again.
    let (last_bracket, last_paren) = (text.rfind(']'), text.rfind(')'));
    let mut next = 0;
    for (at, c) in text.char_indices() {
        if at < next {
            continue;
        }
        let rest = &text[at..];
        if "?*+@!".contains(c) && rest[1..].starts_with('(') && last_paren > Some(at) {
            next = at + rest.find(')').unwrap_or(0) + 1;
            pattern.push(STAR);
        } else if c == '[' && last_bracket > Some(at + 1) {
            next = at + rest.match_indices(']').find(|(end, _)| *end > 1).map_or(0, |(end, _)| end) + 1;
            pattern.push(ONE);
        } else {
            pattern.push(match c {
                '*' => STAR,
                '?' => ONE,
                other => other,
            });
        }
    }
}

/// Whether text with holes could turn out to be `text`, in any letter case.
pub fn may_be(pattern: &str, text: &str) -> bool {
    wildcard(pattern, text, is_wide, |p, t| p == ONE || p.eq_ignore_ascii_case(&t))
}

/// Whether a live shell pattern matches `text` exactly.
pub(crate) fn glob_matches(pattern: &str, text: &str) -> bool {
    wildcard(pattern, text, |c| c == STAR, |p, t| p == ONE || p == t)
}

/// Whether `text` fits a written pattern, in which `*` is any text. Letter case is ignored.
pub fn fits(pattern: &str, text: &str) -> bool {
    // Nearly every pattern in the tables fails on its first or last byte.
    let may_meet = |wanted: Option<u8>, found: Option<u8>| {
        wanted == Some(b'*') || wanted.map(|byte| byte | 32) == found.map(|byte| byte | 32)
    };
    may_meet(pattern.bytes().next(), text.bytes().next())
        && may_meet(pattern.bytes().next_back(), text.bytes().next_back())
        && wildcard(pattern, text, |c| c == '*', |p, t| p.eq_ignore_ascii_case(&t))
}

/// As [`fits`], but letter case counts.
pub fn fits_exactly(pattern: &str, text: &str) -> bool {
    wildcard(pattern, text, |c| c == '*', |p, t| p == t)
}

fn wildcard(
    pattern: &str,
    text: &str,
    wide: impl Fn(char) -> bool,
    same: impl Fn(char, char) -> bool,
) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    let mut retry = None;
    loop {
        let wanted = pattern.next();
        if wanted.is_some_and(&wide) {
            if pattern.as_str().is_empty() {
                return true;
            }
            retry = Some((pattern.clone(), text.clone()));
            continue;
        }
        match (wanted, text.next(), &mut retry) {
            (None, None, _) => return true,
            (Some(wanted), Some(found), _) if same(wanted, found) => {}
            (_, Some(_), Some((after_wide, from))) => {
                from.next();
                (pattern, text) = (after_wide.clone(), from.clone());
            }
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn glob(text: &str) -> String {
        let mut pattern = String::new();
        push_glob(&mut pattern, text);
        pattern
    }

    #[test]
    fn globs_become_holes() {
        assert_eq!(show(&glob("a*.[ch]?")), "a*.??");
        assert_eq!(show(&glob("!(keep)/[]x]é")), "*/?é");
        assert_eq!(glob("[ a( b"), "[ a( b");
    }

    #[test]
    fn wildcards_backtrack() {
        assert!(fits("*ab*c", "aAbxabc"));
        assert!(!fits("*ab*c", "aabxab"));
        assert!(!fits_exactly("a*", "Ab"));
        assert!(may_be(&glob(".e?v*"), ".env"));
        assert!(!may_be(&FRESH.to_string(), "etc"));
    }
}
