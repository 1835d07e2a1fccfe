//! Sessions and their subagents.

use std::collections::HashMap;

use creel_record::Entry;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde_json::{Value, json};

use super::body::{Body, cut};
use super::file::Open;
use super::page::Filling;
use super::{Audience, Page, Paging, Verdicts};
use crate::error::Result;
use crate::keys::Hasher;

const MAX_PROMPT_CHARS: usize = 200;

/// Of a session's key, and of the names of its agent, channel and sender.
const MAX_NAME_BYTES: usize = 1024;

const SELECT: &str =
    "SELECT own.*, (SELECT id FROM sessions WHERE number = own.parent) AS parent_id FROM sessions own";

/// A session whose bodies were all erased is not known.
#[derive(Clone, Debug)]
pub struct Session {
    /// The pseudonym in its entries' envelopes.
    pub id: String,
    /// The client's name for it.
    pub key: String,
    /// The id of the session that started it.
    pub parent: Option<String>,
    pub agent: Option<String>,
    pub channel: Option<String>,
    /// The latest, since a group chat has many.
    pub sender: Option<String>,
    /// The start of the latest one.
    pub prompt: Option<String>,
    pub first_ms: i64,
    /// A subagent's activity counts too.
    pub last_ms: i64,
    pub entries: u64,
    pub verdicts: Verdicts,
    /// How many subagents it started itself.
    pub children: u64,
    pub audience: Audience,
}

impl Session {
    fn of(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            key: row.get("key")?,
            parent: row.get("parent_id")?,
            agent: row.get("agent")?,
            channel: row.get("channel")?,
            sender: row.get("sender")?,
            prompt: row.get("prompt")?,
            first_ms: row.get("first_ms")?,
            last_ms: row.get("last_ms")?,
            entries: row.get("entries")?,
            verdicts: Verdicts::of(row)?,
            children: row.get("children")?,
            audience: audience(row)?,
        })
    }
}

/// The number that stands for a session inside the index.
pub(super) fn find(open: &Open, id: &str, other_id: &str) -> Result<Option<u32>> {
    let sql = "SELECT number FROM sessions WHERE id IN (?1, ?2) AND key IS NOT NULL";
    open.read(|db| db.prepare_cached(sql)?.query_row([id, other_id], |row| row.get(0)).optional())
}

pub(super) fn get(open: &Open, number: u32) -> Result<Session> {
    open.read(|db| {
        db.prepare_cached(&format!("{SELECT} WHERE number = ?1"))?.query_row([number], Session::of)
    })
}

/// `None` if it is not known.
pub(super) fn root(open: &Open, number: u32) -> Result<Option<Session>> {
    let sql = format!(
        "WITH RECURSIVE above(number) AS (VALUES (?1) UNION SELECT parent FROM sessions JOIN above USING (number))
         {SELECT} WHERE number IN above AND +parent IS NULL AND key IS NOT NULL"
    );
    open.read(|db| db.prepare_cached(&sql)?.query_row([number], Session::of).optional())
}

fn audience(row: &Row) -> rusqlite::Result<Audience> {
    let text = row.get_ref("audience")?.as_str_or_null()?;
    let parsed = text.map_or_else(|| Ok(Audience::default()), serde_json::from_str);
    parsed.map_err(|error| rusqlite::types::FromSqlError::Other(error.into()).into())
}

/// No two sessions with the same parent have the same last entry, so its number can mark a page's end.
pub(super) fn list(open: &Open, parent: Option<u32>, paging: Paging) -> Result<Page<Session>> {
    let sql =
        format!("{SELECT} WHERE parent IS ?1 AND key IS NOT NULL AND last_seq < ?2 ORDER BY last_seq DESC");
    open.read(|db| {
        let (mut select, mut filling) = (db.prepare_cached(&sql)?, Filling::new(paging, open.progress));
        let mut rows = select.query(params![parent, paging.end()])?;
        while let Some(row) = rows.next()?.filter(|_| filling.has_room()) {
            filling.add(row.get("last_seq")?, Some(Session::of(row)?), 0);
        }
        Ok(filling.page)
    })
}

/// What a slice adds to each session, by its id.
#[derive(Default)]
pub(super) struct Activity(HashMap<String, Added>);

#[derive(Default)]
struct Added {
    number: u32,
    has_parent: bool,
    /// Its key, agent, channel and sender.
    names: [Option<String>; 4],
    prompt: Option<String>,
    audience: Audience,
    last_ms: i64,
    last_seq: u64,
    entries: u64,
    verdicts: Verdicts,
}

impl Activity {
    /// Gives the number of the entry's session.
    pub(super) fn add(
        &mut self,
        db: &Connection,
        entry: &Entry,
        body: &Body,
        hasher: &Hasher,
    ) -> rusqlite::Result<Option<u32>> {
        if entry.session.is_empty() {
            return Ok(None);
        }
        let added = match self.0.get_mut(&*entry.session) {
            Some(added) => added,
            None => {
                let (number, has_parent, audience) = enrol(db, &entry.session, entry)?;
                self.0.entry(entry.session.to_string()).or_insert(Added {
                    number,
                    has_parent,
                    audience,
                    ..Added::default()
                })
            }
        };
        if let Some(parent) = body.parent.as_str().filter(|_| !added.has_parent) {
            added.has_parent = adopt(db, added.number, parent, entry, hasher)?;
        }
        for (known, told) in
            added.names.iter_mut().zip([&body.session, &body.agent, &body.channel, &body.sender])
        {
            if let Some(name) = name(told).filter(|name| known.as_deref() != Some(name)) {
                *known = Some(name.into());
            }
        }
        if let Some(prompt) = body.text.as_str().filter(|_| entry.kind == "prompt") {
            added.prompt = Some(prompt.chars().take(MAX_PROMPT_CHARS).collect());
        }
        (added.last_ms, added.last_seq) = (entry.time_ms, entry.seq);
        added.audience.add(entry, body);
        added.entries += 1;
        added.verdicts += body.verdicts();
        Ok(Some(added.number))
    }

    pub(super) fn store(self, db: &Connection) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(
            "UPDATE sessions SET key = ifnull(?2, key), agent = ifnull(?3, agent), channel = ifnull(?4, channel),
                 sender = ifnull(?5, sender), prompt = ifnull(?6, prompt), audience = ?11,
                 entries = entries + ?7, allow = allow + ?8, ask = ask + ?9, deny = deny + ?10
             WHERE number = ?1",
        )?;
        let mut touch = db.prepare_cached(
            "UPDATE sessions SET last_ms = ?2, last_seq = ?3 WHERE number = ?1 AND last_seq < ?3 RETURNING parent",
        )?;
        let mut all: Vec<_> = self.0.into_values().collect();
        // The latest first, so that the walk from any other ends at the first ancestor that they share.
        all.sort_unstable_by_key(|added| std::cmp::Reverse(added.last_seq));
        for Added { number, names, prompt, audience, last_ms, last_seq, entries, verdicts, .. } in all {
            let ([key, agent, channel, sender], Verdicts { allow, ask, deny }) = (names, verdicts);
            let audience = json!(audience).to_string();
            update.execute(params![
                number, key, agent, channel, sender, prompt, entries, allow, ask, deny, audience
            ])?;
            let mut next = Some(number);
            while let Some(number) = next {
                next = touch
                    .query_row(params![number, last_ms, last_seq], |row| row.get(0))
                    .optional()?
                    .flatten();
            }
        }
        Ok(())
    }
}

pub(super) fn name(value: &Value) -> Option<&str> {
    value.as_str().map(|name| cut(name, MAX_NAME_BYTES))
}

/// Gives the session's number, whether it has a parent, and its audience.
fn enrol(db: &Connection, id: &str, entry: &Entry) -> rusqlite::Result<(u32, bool, Audience)> {
    let read = |row: &Row| Ok((row.get(0)?, row.get(1)?, audience(row)?));
    let mut select =
        db.prepare_cached("SELECT number, parent IS NOT NULL, audience FROM sessions WHERE id = ?1")?;
    if let Some(known) = select.query_row([id], read).optional()? {
        return Ok(known);
    }
    db.prepare_cached(
        "INSERT INTO sessions (id, first_ms, last_seq) VALUES (?1, ?2, -1) RETURNING number, false, audience",
    )?
    .query_row(params![id, entry.time_ms], read)
}

/// A session that has subagents takes no parent, so that no family runs in a circle and is never listed.
fn adopt(
    db: &Connection,
    child: u32,
    parent_key: &str,
    entry: &Entry,
    hasher: &Hasher,
) -> rusqlite::Result<bool> {
    let (parent, ..) = enrol(db, &hasher.pseudonym(parent_key), entry)?;
    let link = "UPDATE sessions SET parent = ?2 WHERE number = ?1 AND number != ?2 AND children = 0";
    let is_linked = db.prepare_cached(link)?.execute([child, parent])? > 0;
    if is_linked {
        db.prepare_cached(
            "UPDATE sessions SET children = children + 1, key = ifnull(key, ?2) WHERE number = ?1",
        )?
        .execute(params![parent, cut(parent_key, MAX_NAME_BYTES)])?;
    }
    Ok(is_linked)
}
