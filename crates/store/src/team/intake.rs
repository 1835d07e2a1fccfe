//! Takes a host's entries, if they extend all that the hub has seen of its log.

use std::collections::BTreeMap;

use creel_record::kind::{ERASURE, ErasureBody};
use creel_record::{Damage, Entry, SignedCheckpoint, Witness};
use deadpool_postgres::{GenericClient, Transaction};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::acts::Act;
use super::search::{Words, forget_words};
use super::{Member, Result, Team, TeamError, Wake, rows, storable};
use crate::Verdicts;
use crate::index::{Body, cut};

/// A search reads a whole block for each word that it finds there.
const BLOCK_ENTRIES: usize = 64;
/// Of a kind, and of a session's pseudonym.
const MAX_NAME_BYTES: usize = 64;
const MAX_SHOWN_BYTES: usize = 200;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Received {
    /// The hub has the log up to this checkpoint, and has countersigned it.
    Witnessed(SignedCheckpoint),
    /// Nothing was taken, as the hub's copy has this many entries.
    Expects(u64),
    /// An admin has accepted that the log was rewritten, so the host says where the next copy starts.
    NeedsStart,
    Alarm(String),
}

impl Team {
    /// `lines` follow the first `after` entries. A request that comes twice or late finds another size, and does nothing.
    pub async fn receive(&self, member: &Member, after: u64, lines: &str) -> Result<Received> {
        let (log, witness) = match (&member.alarm, member.log.zip(member.witness.as_ref())) {
            (Some(alarm), _) => return Ok(Received::Alarm(alarm.clone())),
            (_, None) => return Ok(Received::NeedsStart),
            (_, Some(known)) => known,
        };
        let mut witness: Witness = serde_json::from_str(witness)?;
        if witness.tree.size() != after {
            return Ok(Received::Expects(witness.tree.size()));
        }
        let (entries, note) = match witness.follow(lines) {
            Ok(followed) => followed,
            Err(Damage::UnknownVersion { .. }) => {
                return Err(TeamError::Refused(
                    "these entries are from a newer Creel; upgrade the hub".into(),
                ));
            }
            Err(damage) => return self.raise_alarm(member, log, &damage, lines).await,
        };
        let is_name = |name: &str| name.len() <= MAX_NAME_BYTES && !name.contains('\0');
        if let Some(odd) = entries.iter().find(|entry| !is_name(&entry.kind) || !is_name(&entry.session)) {
            return self.raise_alarm(member, log, &Damage::Edited { seq: odd.seq }, lines).await;
        }
        let note = note.countersigned(&self.key);
        let erasures = entries.iter().filter(|entry| entry.kind == ERASURE);
        let erased = erasures.filter_map(|entry| serde_json::from_str::<ErasureBody>(entry.body()?).ok());
        let erased = merged(erased.flat_map(|erasure| erasure.ranges).collect());
        let mut db = self.pool.get().await?;
        let is_taken = if erased.is_empty() {
            append(&db, log, &entries, &witness, &note).await?
        } else {
            let db = db.transaction().await?;
            let is_taken = append(&db, log, &entries, &witness, &note).await?;
            if is_taken {
                // An earlier copy has the same entries up to where the next one starts.
                let sql = "SELECT id, (start::json ->> 'size')::int8 FROM logs WHERE host = $1 AND id <= $2 ORDER BY id DESC";
                let mut end = u64::MAX;
                for copy in rows(&db, sql, &[&member.id, &log]).await? {
                    erase(&db, copy.get(0), &erased, end).await?;
                    end = end.min(copy.get::<_, i64>(1) as u64);
                }
            }
            db.commit().await.map(|()| is_taken)?
        };
        // Otherwise another request was first. The next one learns how far that got.
        Ok(if is_taken { Received::Witnessed(note) } else { Received::Expects(after) })
    }

    /// After [`Received::NeedsStart`].
    pub async fn start_again(&self, member: &Member, start: &Witness) -> Result<()> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, &member.name).await?;
        let running =
            TeamError::Refused("the hub has a copy of this host's log, which it may only extend".into());
        act.row("SELECT 1 FROM hosts WHERE id = $1 AND log IS NULL", &[&member.id], running).await?;
        start_log(&act, member.id, start).await?;
        let text = format!("started a new copy of its log, at entry {}", start.tree.size());
        act.commit(text, json!({ "action": "start", "host": member.name, "key": start.key }), Wake::Console)
            .await
    }

    async fn raise_alarm(&self, member: &Member, log: i32, damage: &Damage, lines: &str) -> Result<Received> {
        let alarm = match damage {
            Damage::Cut { seq, signed: Some(known) } => {
                format!("its log was rolled back: it has {seq} entries, and the hub has seen {known}")
            }
            Damage::Forked { size } => {
                format!("its log was rewritten: the first {size} entries are not those that the hub has seen")
            }
            other => format!("its log does not verify: {other}"),
        };
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, "The hub").await?;
        let sql = "UPDATE hosts SET alarm = $3 WHERE id = $1 AND log = $2 AND alarm IS NULL RETURNING 1";
        if !act.rows(sql, &[&member.id, &log, &alarm]).await?.is_empty() {
            // The host's own signature on another history is the evidence.
            let offered = lines.lines().next_back().map(|line| storable(cut(line, 1000)));
            let body = json!({ "action": "alarm", "host": member.name, "offered": offered });
            act.commit(format!("raised an alarm about `{}`: {alarm}", member.name), body, Wake::Console)
                .await?;
        }
        Ok(Received::Alarm(alarm))
    }
}

pub(super) async fn start_log(act: &Act<'_>, host: i32, start: &Witness) -> Result<()> {
    let origin = start.key.name();
    // The hub countersigns for that name, so it must be neither its own nor another host's.
    let sql = "SELECT name FROM hosts WHERE origin = $1 AND state = 'member' AND id <> $2";
    if let Some(other) = act.rows(sql, &[&origin, &host]).await?.pop() {
        return Err(TeamError::Refused(format!(
            "the host `{}` has this very record; revoke that host, or if this machine is a copy of it, give it a new CREEL_HOME",
            other.get::<_, &str>(0)
        )));
    }
    if !origin.starts_with("creel/") || origin.len() > MAX_NAME_BYTES {
        return Err(TeamError::Refused("that is not the key of a host's record".into()));
    }
    let sql =
        "WITH new AS (INSERT INTO logs (host, start, witness, size) VALUES ($1, $2, $2, $3) RETURNING id)
        UPDATE hosts SET log = new.id, origin = $4 FROM new WHERE hosts.id = $1";
    act.rows(sql, &[&host, &json!(start).to_string(), &(start.tree.size() as i64), &origin]).await.map(drop)
}

/// One statement, which does nothing unless the log still ends where `entries` begin. Tells whether it did.
pub(super) async fn append(
    db: &impl GenericClient,
    log: i32,
    entries: &[Entry<'_>],
    after: &Witness,
    note: &SignedCheckpoint,
) -> Result<bool> {
    const SQL: &str = "
        WITH moved AS (
            UPDATE logs SET size = $3, witness = $4, note = $5, allowed = allowed + $6, asked = asked + $7, refused = refused + $8
            WHERE id = $1 AND size = $2 RETURNING id
        ), kept AS (
            INSERT INTO entries (log, seq, time_ms, version, kind, session, body_hash, leaf_hash, salt, body)
            SELECT id, new.* FROM moved, unnest(
                $9::int8[], $10::int8[], $11::int2[], $12::text[], $13::text[], $14::bytea[], $15::bytea[], $16::bytea[], $17::text[]
            ) AS new
        ), indexed AS (
            INSERT INTO blocks (log, first, last, words)
            SELECT id, first, last, ($22::int4[])[low:high]
            FROM moved, unnest($18::int8[], $19::int8[], $20::int4[], $21::int4[]) AS new (first, last, low, high)
            RETURNING id
        ), queued AS (
            INSERT INTO unstreamed SELECT indexed.id FROM indexed, hub WHERE hub.stream IS NOT NULL
        ), listed AS (
            INSERT INTO sessions SELECT moved.id, new.id, key, prompt, least(last_ms, now_ms())
            FROM moved, unnest($23::text[], $24::text[], $25::text[], $26::int8[]) AS new (id, key, prompt, last_ms)
            ON CONFLICT (log, id) DO UPDATE SET last_ms = excluded.last_ms,
                key = coalesce(excluded.key, sessions.key), prompt = coalesce(excluded.prompt, sessions.prompt)
        )
        SELECT FROM moved";
    let (mut verdicts, mut sessions) = (Verdicts::default(), BTreeMap::<&str, (_, _, i64)>::new());
    let (mut blocks, mut words) = (Vec::new(), Vec::new());
    for block in entries.chunks(BLOCK_ENTRIES) {
        let mut own = Words::default();
        for entry in block {
            let body = Body::of(entry);
            own.add(&body.searchable());
            if entry.kind == "decision" {
                verdicts += body.verdicts();
            }
            if !entry.session.is_empty() {
                let shown = |value: &serde_json::Value| Some(storable(cut(value.as_str()?, MAX_SHOWN_BYTES)));
                let (key, prompt, last_ms) = sessions.entry(&entry.session).or_insert((None, None, 0));
                *key = key.take().or_else(|| shown(&body.session));
                *prompt = (entry.kind == "prompt").then(|| shown(&body.text)).flatten().or(prompt.take());
                *last_ms = entry.time_ms;
            }
        }
        let (first, low) = (block[0].seq as i64, words.len() as i32 + 1);
        words.extend(own.into_hashes());
        blocks.push((first, first + block.len() as i64 - 1, low, words.len() as i32));
    }
    fn column<'a, R: 'a, T>(rows: impl IntoIterator<Item = &'a R>, pick: impl Fn(&'a R) -> T) -> Vec<T> {
        rows.into_iter().map(pick).collect()
    }
    let size = after.tree.size() as i64;
    let params: super::Params = &[
        &log,
        &(size - entries.len() as i64),
        &size,
        &json!(after).to_string(),
        &note.to_string(),
        &(verdicts.allow as i64),
        &(verdicts.ask as i64),
        &(verdicts.deny as i64),
        &column(entries, |entry| entry.seq as i64),
        &column(entries, |entry| entry.time_ms),
        &column(entries, |entry| i16::from(entry.version)),
        &column(entries, |entry| &*entry.kind),
        &column(entries, |entry| &*entry.session),
        &column(entries, |entry| &entry.body_hash[..]),
        &column(entries, |entry| &entry.leaf_hash[..]),
        &column(entries, |entry| entry.content.as_ref().map(|content| &content.salt[..])),
        &column(entries, Entry::body),
        &column(&blocks, |block| block.0),
        &column(&blocks, |block| block.1),
        &column(&blocks, |block| block.2),
        &column(&blocks, |block| block.3),
        &words,
        &column(sessions.keys(), |id| *id),
        &column(sessions.values(), |session| session.0.as_deref()),
        &column(sessions.values(), |session| session.1.as_deref()),
        &column(sessions.values(), |session| session.2),
    ];
    Ok(!rows(db, SQL, params).await?.is_empty())
}

/// What a host has erased goes here too, with all that was derived from it.
async fn erase(db: &Transaction<'_>, log: i32, ranges: &[(u64, u64)], end: u64) -> Result<()> {
    const SQL: &str = "
        WITH erased AS (
            UPDATE entries SET salt = NULL, body = NULL FROM unnest($2::int8[], $3::int8[]) AS range (first, last)
            WHERE log = $1 AND seq BETWEEN first AND last AND body IS NOT NULL AND kind NOT IN ('key', 'erasure', 'restore')
            RETURNING session
        )
        UPDATE sessions SET key = NULL, prompt = NULL WHERE log = $1 AND id IN (SELECT session FROM erased)";
    let number = |seq: u64| i64::try_from(seq).unwrap_or(i64::MAX);
    let (firsts, lasts): (Vec<_>, Vec<_>) = ranges
        .iter()
        .filter(|(first, _)| *first < end)
        .map(|(first, last)| (number(*first), number(*last.min(&(end - 1)))))
        .unzip();
    rows(db, SQL, &[&log, &firsts, &lasts]).await?;
    forget_words(db, log, &firsts, &lasts).await
}

/// In order and apart, so that the work is no more than the log is long.
fn merged(mut ranges: Vec<(u64, u64)>) -> Vec<(u64, u64)> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        if overlaps {
            kept.1 = kept.1.max(next.1);
        }
        overlaps
    });
    ranges
}
