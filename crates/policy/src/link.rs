//! The token in a notification's link. It answers a hold, so no agent may handle one.

use std::ops::Range;
use std::sync::LazyLock;

use creel_effects::{Hazard, Step};
use memchr::memmem::Finder;
use serde_json::Value;

use crate::Call;

/// Letters alone, so that no escaping for JSON, a URL or Markdown changes a token.
pub const PREFIX: &str = "creellink";
/// So many bytes follow the prefix, in hexadecimal.
pub const SECRET_BYTES: usize = 20;

/// Where the tokens in a text are.
pub fn tokens_in(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(PREFIX));
    FINDER.find_iter(text).map(|start| start..start + PREFIX.len() + 2 * SECRET_BYTES).filter(|span| {
        text.get(span.clone()).is_some_and(|token| token[PREFIX.len()..].iter().all(u8::is_ascii_hexdigit))
    })
}

/// Whatever the tool, and wherever in its parameters.
pub(crate) fn carried_by(call: &Call) -> Option<Step> {
    is_in(&call.params)
        .then_some(Step::Hazard(Hazard::Tamper, "carries a link with which a person answers a hold"))
}

fn is_in(params: &Value) -> bool {
    let has_token = |text: &str| tokens_in(text.as_bytes()).next().is_some();
    match params {
        Value::String(text) => has_token(text),
        Value::Array(items) => items.iter().any(is_in),
        Value::Object(fields) => fields.iter().any(|(key, field)| has_token(key) || is_in(field)),
        _ => false,
    }
}
