//! Short tables that are written as one text, with a space between their words.

pub(crate) fn lists(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
