//! Redaction of structured values, where a key says what its value is.

use std::borrow::Cow;

use serde_json::Value;

use super::names::secret_kind;
use super::value::{Values, may_be_secret};
use super::{MARK, Secret, find_secrets, named, replace};

/// Redacts every string as text, and the values of keys and flags with secret names.
pub fn redact_json(value: &mut Value) {
    let mut pending = vec![(value, None)];
    while let Some((value, kind)) = pending.pop() {
        match value {
            Value::String(text) => {
                if let Cow::Owned(redacted) = replace(text, secrets_in(text, kind)) {
                    *text = redacted;
                }
            }
            Value::Number(_) if kind == Some("password") => *value = format!("{MARK}password]").into(),
            Value::Array(items) => {
                let mut after_flag = None;
                for item in items {
                    let flag = item.as_str().filter(|word| word.starts_with('-'));
                    let item_kind = kind.or(after_flag.filter(|_| flag.is_none()));
                    after_flag = flag.filter(|flag| !flag.contains(['=', ' '])).and_then(secret_kind);
                    pending.push((item, item_kind));
                }
            }
            Value::Object(fields) => {
                // Environments and headers are often lists of {"name": …, "value": …}.
                // So are the fields of a form, with a "type".
                let of_pair =
                    ["name", "type"].iter().find_map(|key| secret_kind(fields.get(*key)?.as_str()?));
                let kind_of = |key: &str| if key == "value" { of_pair.or(kind) } else { secret_kind(key) };
                pending.extend(fields.iter_mut().map(|(key, field)| (field, kind_of(key))));
            }
            _ => {}
        }
    }
}

fn secrets_in(text: &str, kind: Option<&'static str>) -> Vec<Secret> {
    let mut secrets = find_secrets(text);
    let Some(kind) = kind.filter(|_| may_be_secret(text)) else { return secrets };
    let mut header = named::Scanner::new(text);
    if header.header_at(kind, 0) {
        secrets.append(&mut header.secrets);
    } else if text.contains(MARK) || reads_as_shell(text) {
        secrets.extend(Values::new(text).word_at(0).map(|span| Secret { span, kind }));
    } else {
        secrets.push(Secret { span: 0..text.len(), kind });
    }
    secrets
}

/// A field's value is not shell, so `p&ss` goes whole; but a tool may hand it to one.
fn reads_as_shell(text: &str) -> bool {
    let is_expansion = |rest: &str| rest.starts_with(|c: char| matches!(c, '(' | '{' | '_' | 'A'..='Z'));
    text.contains('`')
        || (text.starts_with('$') && !text[1..].starts_with(|c: char| c.is_ascii_digit()))
        || text.split('$').skip(1).any(is_expansion)
        || (text.contains([';', '|', '&', '<', '>', '\n']) && text.contains(' '))
}
