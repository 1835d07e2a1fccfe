//! The plain encodings in which a secret is still found.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

const MAX_FOUND: usize = 64;

/// `None` with no secrets. Letter case is ignored, since a host's name loses it.
pub(crate) fn matcher(secrets: &[String]) -> Option<AhoCorasick> {
    let mut builder = AhoCorasick::builder();
    builder.ascii_case_insensitive(true).match_kind(MatchKind::LeftmostLongest);
    builder.build(secrets.iter().flat_map(|secret| of(secret))).ok().filter(|_| !secrets.is_empty())
}

/// As the text spells each, which for percent escapes is the whole word.
pub(crate) fn found_in(texts: &[&str], matcher: &AhoCorasick) -> Vec<String> {
    let plain = texts.iter().flat_map(|text| matcher.find_iter(text).map(|found| &text[found.range()]));
    let words = texts
        .iter()
        .filter(|text| text.contains('%'))
        .flat_map(|text| text.split(|c: char| c.is_whitespace() || "&?=\"'".contains(c)));
    let is_escaped = |word: &&str| {
        word.contains('%')
            && matcher.is_match(&*percent_encoding::percent_decode_str(word).decode_utf8_lossy())
    };
    let found: BTreeSet<&str> = plain.chain(words.filter(is_escaped)).collect();
    found.into_iter().take(MAX_FOUND).map(str::to_owned).collect()
}

fn of(secret: &str) -> Vec<String> {
    let rotated = |c: char| match c {
        'a'..='m' | 'A'..='M' => char::from(c as u8 + 13),
        'n'..='z' | 'N'..='Z' => char::from(c as u8 - 13),
        other => other,
    };
    let mut all = vec![
        secret.into(),
        hex::encode(secret),
        secret.chars().rev().collect(),
        secret.chars().map(rotated).collect(),
    ];
    // In Base64 its letters depend on where it starts. Those that it shares with its neighbours are left out.
    for offset in 0..3 {
        let bytes = [&[0; 2][..offset], secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        all.extend(
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
                .map(|alphabet| alphabet.encode(&bytes)[own.clone()].to_owned()),
        );
    }
    all
}

impl crate::Guard {
    /// Without the known secrets, also where they are plainly encoded.
    pub(crate) fn without_spellings(&self, mut text: String, mask: &str) -> String {
        let Some(matcher) = self.secrets.spellings(&self.rules.last().site.places) else { return text };
        loop {
            // It finds a bounded number at a time.
            let found = found_in(&[&text], &matcher);
            if found.is_empty() {
                return text;
            }
            text = found.iter().fold(text, |text, secret| text.replace(secret, mask));
        }
    }
}
