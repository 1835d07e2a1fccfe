//! The text that a `process` or `terminal` call types.

use super::Params;

const NAMED_KEYS: [(&str, &str); 10] = [
    ("enter", "\n"),
    ("return", "\n"),
    ("kpenter", "\n"),
    ("tab", "\t"),
    ("space", " "),
    ("bspace", "\x7f"),
    ("backspace", "\x7f"),
    ("escape", "\x1b"),
    ("esc", "\x1b"),
    ("btab", "\x1b[Z"),
];
/// Keys that send an escape sequence and type nothing.
const MOVING_KEYS: [&str; 19] = [
    "up", "down", "left", "right", "home", "end", "pageup", "pgup", "ppage", "pagedown", "pgdn", "npage",
    "insert", "ic", "delete", "del", "dc", "f1", "f2",
];

/// `None` for an action that types nothing.
pub(crate) fn typed_text(params: Params<'_>) -> Option<String> {
    let mut text: String = params.texts(&["data", "text", "literal", "chars"]).collect();
    let digits =
        params.texts(&["hex"]).map(|byte| byte.trim().trim_start_matches("0x").trim_start_matches("0X"));
    text.push_str(&String::from_utf8_lossy(
        &digits.filter_map(|byte| u8::from_str_radix(byte, 16).ok()).collect::<Vec<u8>>(),
    ));
    text.extend(params.texts(&["keys"]).map(key));
    if params.word("action") == "submit" {
        text.push('\n');
    }
    // A terminal turns a carriage return into a newline.
    (!text.is_empty()).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A token that names no key is sent as text.
fn key(token: &str) -> String {
    let (token, name) = (token.trim(), token.trim().to_ascii_lowercase());
    let controlled =
        name.strip_prefix("c-").or_else(|| name.strip_prefix('^')).filter(|letter| letter.len() == 1);
    match (controlled, NAMED_KEYS.iter().find(|(known, _)| *known == name)) {
        (Some(letter), _) => char::from(letter.as_bytes()[0] & 0x1f).into(),
        (_, Some((_, text))) => (*text).into(),
        _ if MOVING_KEYS.contains(&name.as_str()) => "\x1b[A".into(),
        // A modifier may leave the key as it is, or turn it into an edit.
        _ if ["s-", "m-", "c-"].iter().any(|modifier| name.starts_with(modifier)) => {
            let last = name.rsplit('-').next().unwrap_or_default();
            ["\x1b[A", if NAMED_KEYS.contains(&(last, "\n")) { "\n" } else { token }].concat()
        }
        _ => token.into(),
    }
}
