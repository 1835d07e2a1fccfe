//! Counts a slice of entries into summaries, checkpoints and each agent's hours.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use creel_record::Entry;
use rusqlite::{Connection, OptionalExtension, params};

use super::conduct::{Conduct, count};
use super::{CHECKPOINT_CALLS, Ending, HOUR_MS, SELECT_SUMMARIES, Summary};
use crate::index::body::Body;
use crate::index::sessions::name;

#[derive(Default)]
pub(in crate::index) struct Ledger {
    /// Each session's latest, by the session's number.
    summaries: HashMap<u32, Option<Summary>>,
    hours: HashMap<(String, i64), Hour>,
}

struct Hour {
    conduct: Conduct,
    /// The number and the time of the last entry that counted.
    last: (u64, i64),
}

impl Ledger {
    pub(in crate::index) fn add(
        &mut self,
        db: &Connection,
        entry: &Entry,
        body: &Body,
        session: Option<u32>,
    ) -> rusqlite::Result<()> {
        if !Conduct::default().add(&entry.kind, body) {
            return session.map_or(Ok(()), |session| self.attach(db, entry, body, session));
        }
        let is_call = entry.kind == "decision" && body.is_call();
        let mut agent = name(&body.agent).map(str::to_owned);
        if let Some(session) = session {
            let latest = self.latest(db, session)?;
            if is_call {
                begin_if_due(db, latest, entry, session)?;
            }
            // What follows from a call, such as a late answer, starts no summary of its own.
            if let Some(summary) = latest {
                summary.conduct.add(&entry.kind, body);
                agent = agent.or_else(|| summary.agent.clone());
                if is_call {
                    count(&mut summary.conduct.tools, &body.tool);
                    (summary.agent, summary.last_ms) = (agent.clone(), entry.time_ms);
                    if summary.conduct.calls.is_multiple_of(CHECKPOINT_CALLS) {
                        checkpoint(db, session, entry, &summary.conduct, false)?;
                    }
                }
            }
        }
        if let Some(agent) = agent {
            let hour = self.hour(db, agent, entry.time_ms.div_euclid(HOUR_MS))?;
            hour.conduct.add(&entry.kind, body);
            hour.last = (entry.seq, entry.time_ms);
        }
        Ok(())
    }

    /// For the entries that are about a summary.
    fn attach(&mut self, db: &Connection, entry: &Entry, body: &Body, session: u32) -> rusqlite::Result<()> {
        match &*entry.kind {
            _ if entry.body().is_none() => {}
            "checkpoint" => {
                let so_far = self.latest(db, session)?.as_ref().map(|summary| summary.conduct.clone());
                checkpoint(db, session, entry, &so_far.unwrap_or_default(), true)?;
            }
            "summary" => self.latest(db, session)?.iter_mut().for_each(|own| own.account = Some(entry.seq)),
            "end" => {
                if let Some(summary) = self.latest(db, session)? {
                    summary.ending = summary.ending_at(entry.time_ms).or(Some(Ending::Ended));
                }
            }
            "narrative" => {
                // The slice may not have stored that summary yet.
                self.store_summaries(db)?;
                db.prepare_cached("UPDATE summaries SET narrative = ?1 WHERE seq = ?2 AND session = ?3")?
                    .execute(params![entry.seq, body.summary.as_i64(), session])?;
            }
            _ => {}
        }
        Ok(())
    }

    fn latest(&mut self, db: &Connection, session: u32) -> rusqlite::Result<&mut Option<Summary>> {
        Ok(match self.summaries.entry(session) {
            Occupied(known) => known.into_mut(),
            Vacant(place) => {
                let sql = format!("{SELECT_SUMMARIES} WHERE session = ?1 ORDER BY seq DESC LIMIT 1");
                place.insert(db.prepare_cached(&sql)?.query_row([session], Summary::of).optional()?)
            }
        })
    }

    fn hour(&mut self, db: &Connection, agent: String, hour: i64) -> rusqlite::Result<&mut Hour> {
        Ok(match self.hours.entry((agent, hour)) {
            Occupied(known) => known.into_mut(),
            Vacant(place) => {
                let mut select =
                    db.prepare_cached("SELECT conduct FROM hours WHERE agent = ?1 AND hour = ?2")?;
                let stored = select.query_row(params![place.key().0, hour], |row| row.get(0)).optional()?;
                place.insert(Hour { conduct: stored.unwrap_or_default(), last: (0, 0) })
            }
        })
    }

    fn store_summaries(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let mut all = self.summaries.drain().filter_map(|(session, summary)| Some((session, summary?)));
        all.try_for_each(|(session, summary)| store(db, session, &summary))
    }

    pub(in crate::index) fn store(mut self, db: &Connection) -> rusqlite::Result<()> {
        self.store_summaries(db)?;
        let mut put = db.prepare_cached("REPLACE INTO hours VALUES (?1, ?2, ?3)")?;
        let mut touch = db.prepare_cached(
            "INSERT INTO agents VALUES (?1, ?2, ?3)
             ON CONFLICT (name) DO UPDATE SET last_seq = ?2, last_ms = ?3 WHERE last_seq < ?2",
        )?;
        for ((agent, hour), Hour { conduct, last: (seq, time_ms) }) in self.hours {
            put.execute(params![agent, hour, conduct.stored()])?;
            touch.execute(params![agent, seq, time_ms])?;
        }
        Ok(())
    }
}

fn begin_if_due(
    db: &Connection,
    latest: &mut Option<Summary>,
    call: &Entry,
    session: u32,
) -> rusqlite::Result<()> {
    if let Some(summary) = latest {
        summary.ending = summary.ending_at(call.time_ms);
        if summary.ending.is_none() {
            return Ok(());
        }
        store(db, session, summary)?;
    }
    *latest = Some(Summary { seq: call.seq, first_ms: call.time_ms, ..Summary::default() });
    Ok(())
}

fn store(db: &Connection, session: u32, summary: &Summary) -> rusqlite::Result<()> {
    let Summary { seq, agent, first_ms, last_ms, ending, conduct, narrative, account, .. } = summary;
    let (ending, is_eventful, conduct) = (ending.map(Ending::name), conduct.is_eventful(), conduct.stored());
    db.prepare_cached("REPLACE INTO summaries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)")?
        .execute(params![
            seq,
            session,
            agent,
            first_ms,
            last_ms,
            ending,
            conduct,
            is_eventful,
            narrative,
            account
        ])
        .map(drop)
}

fn checkpoint(
    db: &Connection,
    session: u32,
    entry: &Entry,
    so_far: &Conduct,
    is_posted: bool,
) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT INTO checkpoints VALUES (?1, ?2, ?3, ?4, ?5)")?
        .execute(params![session, entry.seq, entry.time_ms, so_far.stored(), is_posted])
        .map(drop)
}
