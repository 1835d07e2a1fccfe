//! Takes secrets out of text before it is recorded or shown.
//!
//! A person approves a call from its redacted text, so a redaction never covers anything that a
//! shell would expand or run. Where the two aims collide, part of the secret stays.

mod json;
mod named;
mod names;
mod pem;
mod rules;
#[cfg(test)]
mod tests;
mod value;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};

pub use self::json::redact_json;
use self::rules::{RULES, Shape};
use self::value::Values;

/// Replaces each secret with `[redacted:KIND]`.
pub fn redact_text(text: &str) -> Cow<'_, str> {
    replace(text, find_secrets(text))
}

/// Redacts the value of each `NAME=value`, for text that is known to go into a file of secrets.
pub fn redact_settings(text: &str) -> Cow<'_, str> {
    let mut values = Values::new(text);
    let mut secrets = Vec::new();
    for (at, _) in text.match_indices('=') {
        let lead = text[..at].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let opening = lead.strip_suffix("export ").unwrap_or(lead);
        // Elsewhere in a line, a name in small letters is more likely an option, and a second word a command.
        let starts_line = lead.len() < at && (opening.is_empty() || opening.ends_with('\n'));
        let is_named =
            starts_line || text[..at].ends_with(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit());
        let quote = text.as_bytes().get(at + 1).filter(|byte| b"\"'".contains(byte));
        let start = at + 1 + usize::from(quote.is_some());
        if !is_named || text[start..].starts_with(MARK) {
            continue;
        }
        let phrase = quote.filter(|_| starts_line).and_then(|quote| values.quoted_at(at + 1, *quote, true));
        let span = phrase.or_else(|| values.word_at(start));
        secrets.extend(span.map(|span| Secret { span, kind: "setting" }));
    }
    replace(text, secrets)
}

/// The secrets that [`redact_text`] would take out.
pub fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    find_secrets(text).into_iter().map(|secret| &text[secret.span])
}

struct Secret {
    span: Range<usize>,
    kind: &'static str,
}

fn replace(text: &str, mut secrets: Vec<Secret>) -> Cow<'_, str> {
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    // The sort is stable, so the earlier and more exact rule names a secret that two rules find.
    secrets.sort_by_key(|secret| secret.span.start);
    let mut redacted = String::with_capacity(text.len());
    let mut done = 0;
    for Secret { span, kind } in secrets {
        if span.start >= done {
            redacted.extend([&text[done..span.start], MARK, kind, "]"]);
        }
        done = done.max(span.end);
    }
    redacted.push_str(&text[done..]);
    Cow::Owned(redacted)
}

fn find_secrets(text: &str) -> Vec<Secret> {
    let mut woken = [false; RULES.len()];
    let mut named = named::Scanner::new(text);
    for hit in KEYWORDS.matcher.find_overlapping_iter(text) {
        match KEYWORDS.rules[hit.pattern()] {
            Some(rule) => woken[rule] = true,
            None => named.look_at(hit.start()),
        }
    }
    let mut secrets = Vec::new();
    for (index, rule) in RULES.iter().enumerate().filter(|(index, _)| woken[*index]) {
        let mut values = Values::new(text);
        let mut resume = 0;
        for found in pattern(index).find_iter(text.as_bytes()) {
            if found.start() < resume {
                continue;
            }
            let mut add = |span: Range<usize>| secrets.push(Secret { span, kind: rule.kind });
            match rule.shape {
                Shape::Token if value::names_a_variable(text, found.start()) => {}
                Shape::Token => add(found.range()),
                Shape::Argument => values.secret_at(found.end(), true).into_iter().for_each(add),
                Shape::Word => values.word_at(found.end()).into_iter().for_each(add),
                Shape::Prose => values.prose_at(found.end()).into_iter().for_each(add),
                Shape::UrlPassword => values.url_password_at(found.end()).into_iter().for_each(add),
                Shape::Pem => resume = pem::find_key_material(text, found.end(), add),
            }
        }
    }
    secrets.append(&mut named.secrets);
    secrets
}

struct Keywords {
    matcher: AhoCorasick,
    /// For each keyword, the rule that it wakes; `None` for a part of a secret's name.
    rules: Vec<Option<usize>>,
}

static KEYWORDS: LazyLock<Keywords> = LazyLock::new(|| {
    let of_rules = RULES
        .iter()
        .enumerate()
        .flat_map(|(index, rule)| rule.keywords.iter().map(move |word| (word, Some(index))));
    let (words, rules): (Vec<&&str>, _) =
        of_rules.chain(names::KEYWORDS.iter().map(|word| (word, None))).unzip();
    let matcher =
        AhoCorasick::builder().ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA)).build(words);
    Keywords { matcher: matcher.expect("a few short keywords"), rules }
});

/// Compiles a rule's pattern the first time that one of its keywords is seen.
fn pattern(rule: usize) -> &'static Regex {
    static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
    PATTERNS[rule].get_or_init(|| {
        RegexBuilder::new(RULES[rule].pattern).unicode(false).build().expect("a valid pattern")
    })
}

const MARK: &str = "[redacted:";
