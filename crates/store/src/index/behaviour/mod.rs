//! Behaviour over time: each session's work in summaries and checkpoints, and each agent's by the hour.

mod conduct;
mod ledger;

use rusqlite::{Params, Row, params};
use serde::{Deserialize, Serialize};

pub use self::conduct::{Conduct, Counts};
pub(super) use self::ledger::Ledger;
use super::file::Open;
use super::page::Filling;
use super::{Index, MAX_PAGE, Page, Paging};
use crate::error::Result;

pub const HOUR_MS: i64 = 3_600_000;
/// A summary ends after this long without a call.
pub const IDLE_MS: i64 = HOUR_MS / 2;
/// In a session that never rests, it ends after this long or this many calls.
const INTERVAL_MS: i64 = 6 * HOUR_MS;
const INTERVAL_CALLS: u64 = 500;
const CHECKPOINT_CALLS: u64 = 25;

const SELECT_SUMMARIES: &str =
    "SELECT seq, summaries.agent, summaries.first_ms, summaries.last_ms, ending, conduct,
    narrative, account, id, key FROM summaries CROSS JOIN sessions ON number = session";

/// A stretch of one session's calls.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The number of its first call's entry, which also names it.
    pub seq: u64,
    pub session_id: String,
    pub session_key: String,
    pub agent: Option<String>,
    /// Of its first and its last call.
    pub first_ms: i64,
    pub last_ms: i64,
    ending: Option<Ending>,
    pub conduct: Conduct,
    /// The numbers of the entries in which the reviewer and the client tell of it.
    pub narrative: Option<u64>,
    pub account: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Idle,
    Ended,
    Interval,
}

/// A summary as it stood at one entry.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub seq: u64,
    pub time_ms: i64,
    pub conduct: Conduct,
    /// Then its entry has the client's words. Otherwise that is a call.
    pub is_posted: bool,
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    /// Of the last entry that counted.
    pub last_seq: u64,
    pub last_ms: i64,
}

/// Whose summaries to list.
#[derive(Clone, Copy)]
pub enum Whose<'a> {
    Session(&'a str),
    Agent(&'a str),
    /// Only those of the agent in which something was stopped or found.
    AgentEventful(&'a str),
}

impl Ending {
    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Ended => "ended",
            Self::Interval => "interval",
        }
    }
}

impl Summary {
    /// `None` while a call at that time would still belong to it.
    pub fn ending_at(&self, time_ms: i64) -> Option<Ending> {
        let is_idle = time_ms.saturating_sub(self.last_ms) >= IDLE_MS;
        let is_full = self.conduct.calls >= INTERVAL_CALLS || self.last_ms - self.first_ms >= INTERVAL_MS;
        self.ending.or(is_full.then_some(Ending::Interval)).or(is_idle.then_some(Ending::Idle))
    }

    fn of(row: &Row) -> rusqlite::Result<Self> {
        let ending = row.get_ref(4)?.as_str_or_null()?;
        Ok(Self {
            seq: row.get(0)?,
            agent: row.get(1)?,
            first_ms: row.get(2)?,
            last_ms: row.get(3)?,
            ending: [Ending::Idle, Ending::Ended, Ending::Interval]
                .into_iter()
                .find(|known| Some(known.name()) == ending),
            conduct: row.get(5)?,
            narrative: row.get(6)?,
            account: row.get(7)?,
            session_id: row.get(8)?,
            session_key: row.get::<_, Option<String>>(9)?.unwrap_or_default(),
        })
    }
}

impl Agent {
    fn of(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { name: row.get(0)?, last_seq: row.get(1)?, last_ms: row.get(2)? })
    }
}

impl Index {
    pub fn summaries(&self, whose: Whose, paging: Paging) -> Result<Page<Summary>> {
        self.query(|open| {
            let list = |condition: &str, value: &dyn rusqlite::ToSql| {
                let sql = format!("{SELECT_SUMMARIES} WHERE {condition} AND seq < ?2 ORDER BY seq DESC");
                page(open, &sql, params![value, paging.end()], paging, Summary::of, |one| one.seq)
            };
            match whose {
                Whose::Session(session) => list("session = ?1", &self.find(open, session)?),
                Whose::Agent(agent) => list("summaries.agent = ?1", &agent),
                Whose::AgentEventful(agent) => list("summaries.agent = ?1 AND is_eventful = 1", &agent),
            }
        })
    }

    /// The latest summaries that are over and have no narrative, if they are eventful or have `min_calls`.
    pub fn untold(&self, since_ms: i64, now_ms: i64, min_calls: u64) -> Result<Vec<Summary>> {
        let sql = format!(
            "{SELECT_SUMMARIES} WHERE summaries.last_ms >= ?1 AND (ending IS NOT NULL OR summaries.last_ms <= ?2)
             AND narrative IS NULL AND (is_eventful OR conduct ->> 'calls' >= ?3) ORDER BY summaries.last_ms DESC"
        );
        let (values, paging) = ((since_ms, now_ms - IDLE_MS, min_calls), Paging::first(MAX_PAGE));
        self.query(|open| Ok(page(open, &sql, values, paging, Summary::of, |one| one.seq)?.items))
    }

    pub fn checkpoints(&self, session: &str, paging: Paging) -> Result<Page<Checkpoint>> {
        let sql = "SELECT seq, time_ms, conduct, is_posted FROM checkpoints
                   WHERE session = ?1 AND seq < ?2 ORDER BY seq DESC";
        let read = |row: &Row| {
            let (seq, time_ms, conduct, is_posted) = row.try_into()?;
            Ok(Checkpoint { seq, time_ms, conduct, is_posted })
        };
        self.query(|open| {
            page(open, sql, (self.find(open, session)?, paging.end()), paging, read, |one| one.seq)
        })
    }

    /// By their latest activity.
    pub fn agents(&self, paging: Paging) -> Result<Page<Agent>> {
        let sql = "SELECT * FROM agents WHERE last_seq < ?1 ORDER BY last_seq DESC";
        self.query(|open| page(open, sql, [paging.end()], paging, Agent::of, |one| one.last_seq))
    }

    pub fn agent(&self, name: &str) -> Result<Option<Agent>> {
        let (sql, paging) = ("SELECT * FROM agents WHERE name = ?1", Paging::first(1));
        self.query(|open| Ok(page(open, sql, [name], paging, Agent::of, |one| one.last_seq)?.items.pop()))
    }

    /// The hours in which the agent did anything, oldest first. They are counted from 1970.
    pub fn hours(&self, agent: &str, first: i64, last: i64) -> Result<Vec<(i64, Conduct)>> {
        let sql = "SELECT hour, conduct FROM hours WHERE agent = ?1 AND hour BETWEEN ?2 AND ?3 ORDER BY hour";
        self.query(|open| {
            open.read(|db| {
                db.prepare_cached(sql)?.query_map((agent, first, last), |row| row.try_into())?.collect()
            })
        })
    }
}

fn page<T>(
    open: &Open,
    sql: &str,
    values: impl Params,
    paging: Paging,
    read: impl Fn(&Row) -> rusqlite::Result<T>,
    place: impl Fn(&T) -> u64,
) -> Result<Page<T>> {
    open.read(|db| {
        let (mut select, mut filling) = (db.prepare_cached(sql)?, Filling::new(paging, open.progress));
        let mut rows = select.query(values)?;
        while let Some(row) = rows.next()?.filter(|_| filling.has_room()) {
            let item = read(row)?;
            filling.add(place(&item), Some(item), 0);
        }
        Ok(filling.page)
    })
}
