//! Template filters. Whatever an agent or a client wrote goes through `line`, `lines` or `prose`.
// `filter_fn` makes `pub` items.
#![allow(unreachable_pub)]

use std::fmt::{Display, Write};
use std::ops::Range;

use askama::filters::{Html, Safe, escape};
use askama::{Result, Values};
use creel_effects::replace_hidden;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::chart::{LEVELS, level_of};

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

/// One of Creel's own sentences, in which backticks set off code.
#[askama::filter_fn]
pub(crate) fn prose(text: impl Display, _: &dyn Values) -> Result<Safe<String>> {
    let text = text.to_string();
    // A path in it may have a backtick of its own.
    if text.matches('`').count() % 2 == 1 {
        return Ok(Safe(shown(&text, "")));
    }
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => shown(part, ""),
        _ => format!("<code>{}</code>", shown(part, "")),
    };
    Ok(Safe(text.split('`').enumerate().map(part).collect()))
}

/// An error's words as a sentence.
#[askama::filter_fn]
pub(crate) fn sentence(text: impl Display, _: &dyn Values) -> Result<String> {
    let mut text = text.to_string();
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    Ok(if text.ends_with(['.', '?']) { text } else { text + "." })
}

/// For an attribute, where no markup can stand. The template escapes it.
#[askama::filter_fn]
pub(crate) fn plain(text: impl Display, _: &dyn Values) -> Result<String> {
    Ok(creel_effects::visible(&text.to_string()).into_owned())
}

/// A count with its thousands set apart.
#[askama::filter_fn]
pub(crate) fn number(count: impl Display, _: &dyn Values) -> Result<String> {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Ok(groups.collect::<Vec<_>>().join(","))
}

/// A score from 1 to 10, as a tone.
#[askama::filter_fn]
pub(crate) fn tone(score: impl Display, _: &dyn Values) -> Result<&'static str> {
    Ok(LEVELS[level_of(score.to_string().parse().unwrap_or_default())].1)
}

/// The same for one sign of trouble, which must not look like good news when it is small.
#[askama::filter_fn]
pub(crate) fn concern(score: impl Display, _: &dyn Values) -> Result<&'static str> {
    Ok(match level_of(score.to_string().parse().unwrap_or_default()) {
        0 => "plain",
        level => LEVELS[level].1,
    })
}

/// A score's level as a word.
#[askama::filter_fn]
pub(crate) fn level(score: impl Display, _: &dyn Values) -> Result<&'static str> {
    Ok(LEVELS[level_of(score.to_string().parse().unwrap_or_default())].0)
}

/// Unix milliseconds in this machine's time zone, with the date unless it is today's.
#[askama::filter_fn]
pub(crate) fn when(time_ms: impl Display, _: &dyn Values) -> Result<Safe<String>> {
    let time = time_ms.to_string().parse().ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    let (time, zone) = (time.unwrap_or_default(), TimeZone::system());
    let (then, now) = (time.to_zoned_datetime(zone.clone()), Timestamp::now().to_zoned_datetime(zone));
    let format = match (then.date() == now.date(), then.year() == now.year()) {
        (true, _) => "%H:%M",
        (_, true) => "%b %-d, %H:%M",
        _ => "%b %-d %Y, %H:%M",
    };
    let (exact, short) = (then.strftime("%Y-%m-%d %H:%M:%S %:z"), then.strftime(format));
    Ok(Safe(format!("<time datetime=\"{time:.0}\" title=\"{exact}\">{short}</time>")))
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
