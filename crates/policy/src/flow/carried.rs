//! Data that rides in an address, where a plain download would otherwise hide it.

use serde_json::Value;

/// Longer than a search, an id or a file's name.
const MAX_QUERY_BYTES: usize = 160;
const MIN_BLOB_BYTES: usize = 24;

/// Every text in a call's parameters.
pub fn texts_of(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_of).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_of).collect(),
        _ => Vec::new(),
    }
}

pub fn urls_in(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|c: char| c.is_whitespace() || "\"'`<>()[]\\".contains(c));
    pieces.filter_map(|piece| {
        Some(piece[piece.find("http").filter(|_| piece.contains("://"))?..].trim_end_matches(['.', ',', ';']))
    })
}

/// The words by which private data is known again: mail addresses, and long numbers and codes other than dates.
pub fn distinctive(text: &str) -> impl Iterator<Item = &str> {
    let words = text
        .split(|c: char| !c.is_alphanumeric() && !"@.-".contains(c))
        .map(|word| word.trim_matches(['.', '-']));
    words.filter(|word| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let is_date_or_version = word.len() == 10 && word.starts_with("20") || word.matches('.').count() >= 2;
        word.len() >= 5 && (word.contains('@') || digits >= 4 && !is_date_or_version)
    })
}

/// Whether a URL that the model made up holds more than a place to look. `is_private` knows [`distinctive`] words.
pub fn carried(url: &str, is_private: impl Fn(&str) -> bool) -> bool {
    let url = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
    let query = url.split_once('?').map_or("", |(_, query)| query);
    // A commit or a checksum is hexadecimal, and of one of these lengths.
    let is_digest =
        |word: &str| [32, 40, 64].contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_blob = |word: &str| {
        word.len() >= MIN_BLOB_BYTES && word.contains(|c: char| c.is_ascii_digit()) && !is_digest(word)
    };
    query.len() > MAX_QUERY_BYTES
        || url.split(|c: char| !c.is_ascii_alphanumeric()).any(is_blob)
        || distinctive(&url).any(is_private)
}
