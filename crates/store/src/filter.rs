//! Lists the entries that match a filter.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::ops::{ControlFlow, Range};

use creel_record::{Damage, Entry};
use serde_json::value::RawValue;

use crate::error::{During, Result};
use crate::reader::Reader;
use crate::tables::{self, SELECT_ENTRIES};

/// An entry must meet every condition that is set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Any of these kinds.
    pub kinds: Vec<String>,
    /// A session key, or the pseudonym in an envelope.
    pub session: Option<String>,
    /// From this time on, in Unix milliseconds.
    pub since_ms: Option<i64>,
    /// Before this time.
    pub until_ms: Option<i64>,
    /// Top-level fields of the body, and their values. Numbers and booleans match as they are written.
    pub fields: Vec<(String, String)>,
    /// Literal text anywhere in the body, in any case.
    pub text: Option<String>,
    /// Only entries after this sequence number.
    pub after: Option<u64>,
    /// Only the last so many of those that match.
    pub last: Option<u64>,
}

/// Matching entries, oldest first, up to where the record ended when it was asked.
///
/// Reads in short bursts, so that a slow consumer holds up neither the writer nor an erasure.
pub struct Entries<'a> {
    reader: &'a Reader,
    matcher: Matcher,
    unread: Range<u64>,
    ready: VecDeque<Entry<'static>>,
}

impl<'a> Entries<'a> {
    /// `pseudonym` is that of the filter's session key, if the caller can compute it.
    pub(crate) fn new(reader: &'a Reader, filter: &Filter, pseudonym: Option<String>) -> Result<Self> {
        let end = tables::end(&reader.connection).during("read", &reader.path)?;
        let mut unread = filter.after.map_or(0, |after| after.saturating_add(1)).min(end)..end;
        let mut matcher = Matcher::new(filter, pseudonym);
        // Without the secret, any body that names the session gives its pseudonym.
        if let (Some(session), None) = (&matcher.session, &matcher.pseudonym) {
            let mut found = None;
            scan(reader, &unread, "DESC", |entry| {
                if !entry.session.is_empty() && (entry.session == session.value || session.is_in(&entry)) {
                    found = Some(entry.session.into_owned());
                }
                stop_if(found.is_some())
            })?;
            matcher.pseudonym = found;
        }
        if let Some(mut wanted) = filter.last {
            let mut start = end;
            scan(reader, &unread, "DESC", |entry| {
                if wanted > 0 && matcher.matches(&entry) {
                    (start, wanted) = (entry.seq, wanted - 1);
                }
                stop_if(wanted == 0)
            })?;
            unread.start = start;
        }
        Ok(Self { reader, matcher, unread, ready: VecDeque::new() })
    }

    /// The last sequence number that this listing covers. To follow, ask again with it as `after`.
    pub fn last_seq(&self) -> u64 {
        self.unread.end.saturating_sub(1)
    }

    fn read_burst(&mut self) -> Result<()> {
        let range = self.unread.clone();
        self.unread.start = range.end;
        let mut bytes = 0;
        scan(self.reader, &range, "ASC", |entry| {
            bytes += size_of::<Entry>() + entry.body().map_or(0, str::len);
            if bytes > BURST_BYTES {
                self.unread.start = entry.seq + 1;
            }
            if self.matcher.matches(&entry) {
                self.ready.push_back(entry.into_owned());
            }
            stop_if(bytes > BURST_BYTES)
        })
    }
}

impl Iterator for Entries<'_> {
    type Item = Result<Entry<'static>>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.unread.is_empty() {
            if let Err(error) = self.read_burst() {
                self.ready.clear();
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

fn scan(
    reader: &Reader,
    range: &Range<u64>,
    order: &str,
    mut visit: impl FnMut(Entry) -> ControlFlow<()>,
) -> Result<()> {
    let sql = format!("{SELECT_ENTRIES} WHERE seq >= ?1 AND seq < ?2 ORDER BY seq {order}");
    let mut select = reader.connection.prepare_cached(&sql).during("read", &reader.path)?;
    let mut rows = select.query([range.start, range.end]).during("read", &reader.path)?;
    while let Some(row) = rows.next().during("read", &reader.path)? {
        let entry =
            tables::entry_of(row).ok_or_else(|| Damage::Edited { seq: row.get(0).unwrap_or_default() })?;
        if visit(entry).is_break() {
            break;
        }
    }
    Ok(())
}

fn stop_if(done: bool) -> ControlFlow<()> {
    if done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

struct Matcher {
    kinds: Vec<String>,
    time: Range<i64>,
    session: Option<Field>,
    pseudonym: Option<String>,
    fields: Vec<Field>,
    /// In lower case, and escaped as it would be inside a JSON string.
    text: Option<String>,
}

impl Matcher {
    fn new(filter: &Filter, pseudonym: Option<String>) -> Self {
        Self {
            kinds: filter.kinds.clone(),
            time: filter.since_ms.unwrap_or(i64::MIN)..filter.until_ms.unwrap_or(i64::MAX),
            session: filter.session.as_deref().map(|key| Field::new("session", key)),
            pseudonym,
            fields: filter.fields.iter().map(|(name, value)| Field::new(name, value)).collect(),
            text: filter.text.as_deref().map(|text| escape(&text.to_lowercase())),
        }
    }

    fn matches(&self, entry: &Entry) -> bool {
        let in_session = |session: &Field| {
            let named = |name: &str| !name.is_empty() && entry.session == name;
            self.pseudonym.as_deref().is_some_and(named) || named(&session.value) || session.is_in(entry)
        };
        (self.kinds.is_empty() || self.kinds.iter().any(|kind| *kind == entry.kind))
            && self.time.contains(&entry.time_ms)
            && self.session.as_ref().is_none_or(in_session)
            && self.fields.iter().all(|field| field.is_in(entry))
            && self
                .text
                .as_ref()
                .is_none_or(|text| entry.body().is_some_and(|body| body.to_lowercase().contains(text)))
    }
}

/// A top-level field of a body, with a given value.
struct Field {
    name: String,
    value: String,
    escaped: String,
}

impl Field {
    fn new(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: value.into(), escaped: escape(value) }
    }

    fn is_in(&self, entry: &Entry) -> bool {
        // Parsing is the slow part, and needless unless the value appears or could be spelled otherwise.
        let may_hold =
            |body: &&str| body.contains(&self.escaped) || body.contains("\\u") || body.contains("\\/");
        let parse = |body| serde_json::from_str::<HashMap<Cow<str>, &RawValue>>(body).ok();
        let Some(raw) =
            entry.body().filter(may_hold).and_then(parse).and_then(|mut fields| fields.remove(&*self.name))
        else {
            return false;
        };
        serde_json::from_str::<String>(raw.get()).map_or(raw.get() == self.value, |text| text == self.value)
    }
}

fn escape(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// About a millisecond of reading.
const BURST_BYTES: usize = 1 << 20;
