//! The value of a key that takes patterns.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// One text or a list of them. An empty one is refused, since it would silently widen its rule.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Texts(pub(crate) Vec<String>);

impl Texts {
    pub(crate) fn list(given: Option<&Self>) -> Vec<String> {
        given.map(|texts| texts.0.clone()).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let texts = deserializer.deserialize_any(TextsVisitor)?;
        if texts.is_empty() || texts.iter().any(String::is_empty) {
            return Err(serde::de::Error::custom(
                "a pattern cannot be empty; try \"*\" for anything, or remove the key",
            ));
        }
        Ok(Self(texts))
    }
}

struct TextsVisitor;

impl<'de> Visitor<'de> for TextsVisitor {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes, or a list of such texts")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![text.trim().to_owned()])
    }

    /// Chat services name senders by number.
    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut texts = Vec::new();
        while let Some(Texts(more)) = items.next_element()? {
            texts.extend(more);
        }
        Ok(texts)
    }
}
