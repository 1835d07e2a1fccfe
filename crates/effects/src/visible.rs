//! What an agent wrote stays text: it can neither move a cursor nor pose as a line of ours.

use std::borrow::Cow;
use std::fmt::Write;

/// Spells out control, invisible and direction-changing characters, line breaks too.
pub fn visible(text: &str) -> Cow<'_, str> {
    replace_hidden(text, |shown, c| shown.extend(c.escape_default()))
}

/// In JSON on one line such characters can stand only inside strings, where an escape means the same.
pub fn visible_json(json: &str) -> Cow<'_, str> {
    replace_hidden(json, |shown, c| {
        c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"))
    })
}

pub fn replace_hidden(text: &str, escape: impl Fn(&mut String, char)) -> Cow<'_, str> {
    let is_hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    if text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
        || !text.contains(is_hidden)
    {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_hidden(c) { escape(&mut shown, c) } else { shown.push(c) });
    shown.into()
}
