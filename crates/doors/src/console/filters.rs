//! Template filters. Whatever an agent or a client wrote goes through `line`, `lines` or `prose`.
// `filter_fn` makes `pub` items.
#![allow(unreachable_pub)]

use std::fmt::{Display, Write};
use std::ops::Range;

use askama::filters::{Html, Safe, escape};
use askama::{Result, Values};
use creel_effects::replace_hidden;

/// Text on one line, with every hidden character spelled out.
#[askama::filter_fn]
pub(crate) fn line(text: impl Display, _: &dyn Values) -> Result<Safe<String>> {
    Ok(Safe(shown(&text.to_string(), "")))
}

/// The same, but line breaks and tabs stay.
#[askama::filter_fn]
pub(crate) fn lines(text: impl Display, _: &dyn Values) -> Result<Safe<String>> {
    Ok(marked(&text.to_string(), &[]))
}

/// As `lines`, with `marks` highlighted. They are in order, and do not overlap.
pub(super) fn marked(text: &str, marks: &[Range<usize>]) -> Safe<String> {
    let (mut html, mut done, part) = (String::new(), 0, |part: &str| shown(part, "\n\t"));
    for mark in marks {
        _ = write!(html, "{}<mark>{}</mark>", part(&text[done..mark.start]), part(&text[mark.clone()]));
        done = mark.end;
    }
    Safe(html + &part(&text[done..]))
}

/// HTML in which a spelled-out character cannot be mistaken for the same letters typed.
fn shown(text: &str, kept: &str) -> String {
    let Ok(escaped) = escape(text, Html);
    let spell = |html: &mut String, c: char| match kept.contains(c) {
        true => html.push(c),
        false => _ = write!(html, "<span class=\"unseen\">{}</span>", c.escape_default()),
    };
    replace_hidden(&escaped.to_string(), spell).into_owned()
}
