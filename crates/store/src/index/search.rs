//! Finds entries by their text, and quotes the match from the record.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use creel_record::Entry;
use serde_json::Value;

use super::body::Body;
use super::file::Open;
use super::page::Filling;
use super::texts::{self, fold, fold_char};
use super::{Page, Paging, Session, lists, sessions};
use crate::error::{Error, Result};

pub const MAX_SEARCH_BYTES: usize = 256;

/// On each side of a match.
const CONTEXT_BYTES: usize = 100;

#[derive(Clone, Debug)]
pub struct Hit {
    pub seq: u64,
    pub time_ms: i64,
    pub kind: String,
    /// The session's id.
    pub session: Option<String>,
    pub session_key: Option<String>,
    pub tool: Option<String>,
    pub verdict: Option<String>,
    /// An excerpt in three parts, from the lines that hold the first match. An ellipsis marks a cut.
    pub before: String,
    pub matched: String,
    pub after: String,
}

/// The text as it is sought.
pub(crate) fn checked(text: &str) -> Result<String> {
    if text.trim().is_empty() || text.len() > MAX_SEARCH_BYTES {
        return Err(Error::BadQuery(format!("search for some text, of at most {MAX_SEARCH_BYTES} bytes")));
    }
    Ok(fold(text))
}

pub(super) fn search(open: &Open, wanted: &str, session: Option<u32>, paging: Paging) -> Result<Page<Hit>> {
    let mut filling = Filling::new(paging, open.progress);
    let visit = |seq| {
        if !filling.has_room() {
            return ControlFlow::Break(Ok(()));
        }
        match open.record.entry(seq) {
            Err(error) => ControlFlow::Break(Err(error)),
            Ok(entry) => {
                let bytes = entry.as_ref().and_then(Entry::body).map_or(0, str::len);
                filling.add(seq, entry.and_then(|entry| hit(&entry, wanted)), bytes);
                ControlFlow::Continue(())
            }
        }
    };
    open.read(|db| {
        texts::find(db, wanted, |own| session.is_none_or(|session| own == session), paging.end(), visit)
    })?
    .transpose()?;
    Ok(filling.page)
}

pub(super) fn search_where(
    open: &Open,
    wanted: &str,
    admits: &dyn Fn(&Session) -> bool,
    paging: Paging,
) -> Result<Page<Entry<'static>>> {
    let (known, mut numbers) = (RefCell::new(HashMap::new()), Vec::new());
    let is_admitted =
        |number| sessions::root(open, number).is_ok_and(|root| root.as_ref().is_some_and(admits));
    let has_session = |number| *known.borrow_mut().entry(number).or_insert_with(|| is_admitted(number));
    let visit = |seq| {
        numbers.push(seq);
        if numbers.len() > paging.size() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    open.read(|db| texts::find(db, wanted, has_session, paging.end(), visit))?;
    lists::read(open, numbers, paging)
}

/// `None` if the body is being erased.
pub(crate) fn hit(entry: &Entry, wanted: &str) -> Option<Hit> {
    let body = Body::of(entry);
    let [before, matched, after] = excerpt(&body.searchable(), wanted)?;
    let name = |value: &Value| value.as_str().map(str::to_owned);
    Some(Hit {
        seq: entry.seq,
        time_ms: entry.time_ms,
        kind: entry.kind.to_string(),
        session: Some(entry.session.to_string()).filter(|id| !id.is_empty()),
        session_key: name(&body.session),
        tool: name(&body.tool),
        verdict: name(&body.verdict),
        before,
        matched,
        after,
    })
}

/// The first match in any case, between what is before and after it on its lines. An ellipsis marks a cut.
pub fn excerpt(text: &str, wanted: &str) -> Option<[String; 3]> {
    let Range { start, end } = locate(text, &fold(wanted))?;
    let (before, after) = (text[..start].rsplit('\n').next()?, text[end..].split('\n').next()?);
    let from = before.ceil_char_boundary(before.len().saturating_sub(CONTEXT_BYTES));
    let to = after.floor_char_boundary(CONTEXT_BYTES);
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    Some([
        [ellipsis(from > 0), &before[from..]].concat(),
        text[start..end].into(),
        [&after[..to], ellipsis(to < after.len())].concat(),
    ])
}

/// Where `text` has the folded text `wanted`. Folding can change a character's length.
fn locate(text: &str, wanted: &str) -> Option<Range<usize>> {
    let start = fold(text).find(wanted)?;
    let mut folded_end = 0;
    let mut letters = text.char_indices().map(|(at, letter)| {
        folded_end += fold_char(letter).map(char::len_utf8).sum::<usize>();
        (at..at + letter.len_utf8(), folded_end)
    });
    let first = letters.find(|(_, end)| *end > start)?;
    let last = [first.clone()].into_iter().chain(letters).find(|(_, end)| *end >= start + wanted.len())?;
    Some(first.0.start..last.0.end)
}
