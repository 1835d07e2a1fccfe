//! A tool's result, as the JSON text that is on its way to the model.

use creel_policy::flow::texts_of;
use serde_json::{Value, json};

/// The id of a call inside another holds that of the outer one.
pub(crate) fn is_within(id: &str, outer: &str) -> bool {
    id == outer || id.split(':').any(|part| part == outer)
}

/// What the model reads of it. Some tools put JSON in there, whose escapes would hide words.
pub(crate) fn text_of(result: &str) -> String {
    fn unwrapped(text: &str, depth: u8) -> String {
        match serde_json::from_str::<Value>(text) {
            Ok(inner) if depth > 0 && inner.is_object() => {
                let texts = match inner["content"].is_array() {
                    true => [texts_of(&inner["content"]), texts_of(&inner["structuredContent"])].concat(),
                    false => texts_of(&inner),
                };
                texts.iter().map(|text| unwrapped(text, depth - 1)).collect::<Vec<_>>().join("\n")
            }
            _ => text.into(),
        }
    }
    unwrapped(result, 4)
}

/// Its text as it stands, since redaction goes by the names beside values. Pictures and the like are only named.
pub(crate) fn shown(result: &str) -> String {
    let parsed: Value = serde_json::from_str(result).unwrap_or_default();
    let text = |part: &Value| match part["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!("[{}]", part["type"].as_str().unwrap_or("no text")),
    };
    match parsed["content"].as_array() {
        Some(parts) => parts.iter().map(text).collect::<Vec<_>>().join("\n"),
        None => parsed.as_str().unwrap_or(result).into(),
    }
}

/// `None` with no remarks.
pub(crate) fn with_remarks(result: &str, remarks: Vec<String>) -> Option<String> {
    let mut result: Value = remarks.first().and_then(|_| serde_json::from_str(result).ok())?;
    let content = result.get_mut("content")?.as_array_mut()?;
    content.extend(remarks.into_iter().map(|text| json!({ "type": "text", "text": text })));
    Some(result.to_string())
}
