//! What a caller may see of the record. Every entry that a tool shows passes through here.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};
use creel_guard::{Circle, kind, summary};
use creel_store::{Entry, Index, MAX_PAGE, Page, Paging, Session};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Vouched;
use super::tool::Arguments;
use crate::http::Role;
use crate::socket::Door;
use crate::words::shortened;

/// One call looks through so many pages of the index at most.
pub(super) const MAX_PAGES: usize = 10;
pub(super) const MAX_TEXT_CHARS: usize = 600;

/// The kinds that are shown, with their fields. Scripts, output, effects and reasons stay out: they may quote a file.
const SHOWN: [(&str, &[&str]); 11] = [
    (kind::PROMPT, &["text", "sender"]),
    (kind::REPLY, &["text"]),
    (kind::DECISION, &["tool", "verdict", "result", "rule", "hold"]),
    (kind::ANSWER, &["hold", "answer", "rule", "note"]),
    (kind::OUTCOME, &["tool", "decision", "success", "exit_code"]),
    (kind::MARK, &["mark"]),
    (kind::CONTAINMENT, &["restraint", "action"]),
    (kind::MESSAGE, &["id", "state"]),
    (kind::TASK, &["task", "state", "role"]),
    (kind::SPAWN, &[]),
    (kind::END, &[]),
];

pub(crate) struct Viewer<'a> {
    pub(super) door: &'a Door,
    pub(super) vouched: Option<&'a Vouched>,
    sight: Sight,
    /// By the name of a session.
    roots: RefCell<HashMap<String, Option<Session>>>,
}

enum Sight {
    /// An agent's token alone.
    Nothing,
    Circle(Circle),
    /// A token that may read the whole record.
    Everything,
}

/// An entry that the caller may see.
pub(super) struct Seen {
    pub(super) entry: Entry<'static>,
    pub(super) body: Value,
    pub(super) root: Session,
}

impl<'a> Viewer<'a> {
    pub(crate) fn new(door: &'a Door, vouched: Option<&'a Vouched>, role: Role) -> Result<Self> {
        door.guard.flush()?;
        let sight = match vouched {
            Some(Vouched { call, .. }) => door.guard.circle(call)?.map_or(Sight::Nothing, Sight::Circle),
            None if role >= Role::Viewer => Sight::Everything,
            None => Sight::Nothing,
        };
        Ok(Self { door, vouched, sight, roots: RefCell::default() })
    }

    pub(super) fn index(&self) -> &'a Index {
        self.door.guard.recorder().index()
    }

    pub(super) fn session(&self) -> Option<&'a str> {
        self.vouched?.call.session.as_deref()
    }

    pub(super) fn ensure_known(&self) -> Result<()> {
        if matches!(self.sight, Sight::Nothing) {
            bail!(
                "this tool must know its caller; call it from an OpenClaw session that Creel guards, or with a token from \
                 `creel token create --role viewer`"
            );
        }
        Ok(())
    }

    pub(super) fn may_read(&self, root: &Session) -> bool {
        match &self.sight {
            Sight::Nothing => false,
            Sight::Circle(circle) => circle.may_read(root),
            Sight::Everything => true,
        }
    }

    /// Whether it is the caller's conversation, or the caller may read them all.
    pub(super) fn owns(&self, root: &Session) -> bool {
        match &self.sight {
            Sight::Circle(circle) => circle.is_own(root),
            _ => self.may_read(root),
        }
    }

    /// The conversation that a session belongs to, if it may be read.
    pub(super) fn root(&self, session: &str) -> Result<Option<Session>> {
        let mut roots = self.roots.borrow_mut();
        if !roots.contains_key(session) {
            roots.insert(session.into(), self.index().root(session)?.filter(|root| self.may_read(root)));
        }
        Ok(roots[session].clone())
    }

    pub(super) fn see(&self, entry: Entry<'static>) -> Result<Option<Seen>> {
        let start = if let Sight::Circle(circle) = &self.sight { circle.start() } else { 0 };
        if entry.seq < start || SHOWN.iter().all(|(kind, _)| *kind != entry.kind) {
            return Ok(None);
        }
        let Some(root) = self.root(&entry.session)? else { return Ok(None) };
        let body = entry.body().and_then(|body| serde_json::from_str(body).ok());
        Ok(body.map(|body| Seen { entry, body, root }))
    }

    /// Gives what `pick` takes, newest first. How it ends does not depend on what is hidden, which a search could probe.
    pub(super) fn gather<T>(
        &self,
        Paging { mut before, limit }: Paging,
        list: impl Fn(Paging) -> creel_store::Result<Page<Entry<'static>>>,
        pick: impl Fn(&Seen) -> Option<T>,
    ) -> Result<Vec<(Seen, T)>> {
        self.ensure_known()?;
        let mut found = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = list(Paging { before, limit: MAX_PAGE })?;
            for entry in page.items {
                found.extend(self.see(entry)?.and_then(|seen| pick(&seen).map(|picked| (seen, picked))));
                if found.len() >= limit {
                    return Ok(found);
                }
            }
            before = page.next;
            if before.is_none() {
                break;
            }
        }
        Ok(found)
    }

    /// A page of what was said and done. The caller takes on the marks of the other conversations in it.
    pub(super) fn tell(
        &self,
        arguments: &Arguments<'_>,
        list: impl Fn(Paging) -> creel_store::Result<Page<Entry<'static>>>,
        pick: impl Fn(&Seen) -> Option<Value>,
    ) -> Result<Value> {
        let found = self.gather(paging(arguments), list, pick)?;
        if let Some(session) = self.session() {
            let is_foreign =
                |seen: &&Seen| !self.owns(&seen.root) || seen.entry.seq < seen.root.audience.last_end;
            let foreign = found.iter().map(|(seen, _)| seen).filter(is_foreign);
            let roots: BTreeMap<_, _> = foreign.map(|seen| (&seen.root.id, &seen.root)).collect();
            roots.values().try_for_each(|root| self.door.guard.take_conversation(session, root))?;
        }
        Ok(page(found, arguments))
    }

    pub(super) fn timeline(&self, session: &str, arguments: &Arguments<'_>) -> Result<Value> {
        self.ensure_known()?;
        self.root(session)?
            .context("no such session can be read from here; `list_sessions` gives those that can")?;
        self.tell(arguments, |paging| self.index().timeline(session, paging), |seen| Some(seen.shown()))
    }
}

impl Seen {
    /// Where and when it is, with none of its text.
    pub(super) fn place(&self) -> Value {
        let session = self.body["session"].as_str().unwrap_or(&self.root.key);
        json!({ "entry": self.entry.seq, "time": time(self.entry.time_ms), "session": shortened(session, MAX_TEXT_CHARS) })
    }

    pub(super) fn shown(&self) -> Value {
        let cut = |value: &Value| {
            value.as_str().map_or_else(|| value.clone(), |text| shortened(text, MAX_TEXT_CHARS).into())
        };
        let mut shown = self.place();
        shown["kind"] = self.entry.kind.clone().into();
        let fields =
            SHOWN.iter().filter(|(kind, _)| *kind == self.entry.kind).flat_map(|(_, fields)| *fields);
        fields
            .filter(|field| !self.body[field].is_null())
            .for_each(|field| shown[field] = cut(&self.body[field]));
        if let Some(text) = self.text() {
            shown["text"] = cut(&text.into());
        }
        shown
    }

    /// All that was said, or a call's parameters.
    pub(super) fn text(&self) -> Option<String> {
        match &*self.entry.kind {
            kind::DECISION => Some(summary(&self.body["params"])),
            _ => self.body["text"].as_str().map(str::to_owned),
        }
    }
}

pub(super) fn paging(arguments: &Arguments<'_>) -> Paging {
    Paging { before: arguments.number("before"), limit: arguments.limit() }
}

pub(super) fn page(found: Vec<(Seen, Value)>, arguments: &Arguments<'_>) -> Value {
    let next = found.last().filter(|_| found.len() == arguments.limit()).map(|(seen, _)| seen.entry.seq);
    json!({ "entries": found.into_iter().map(|(_, shown)| shown).collect::<Vec<_>>(), "next": next })
}

pub(super) fn time(unix_ms: i64) -> Timestamp {
    Timestamp::from_second(unix_ms / 1000).unwrap_or_default()
}
