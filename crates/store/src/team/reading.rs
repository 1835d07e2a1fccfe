//! Reads the hub's copies of the logs.

use creel_record::{Content, Damage, Entry, SignedCheckpoint, Witness};
use tokio_postgres::Row;

use super::{Result, Team, TeamError};

pub(super) const ENTRY_COLUMNS: &str =
    "seq, entries.version, time_ms, kind, session, body_hash, leaf_hash, salt, body";
const ENTRIES_AT_ONCE: i64 = 500;

pub struct Conversation {
    pub log: i32,
    pub host: String,
    pub host_id: i32,
    /// The session's pseudonym.
    pub id: String,
    /// These two are in bodies, which a host may withhold.
    pub key: Option<String>,
    pub prompt: Option<String>,
    pub last_ms: i64,
}

impl Team {
    /// The latest first. With `of`, those of one log, or only the one with that id.
    pub async fn conversations(
        &self,
        of: Option<(i32, Option<&str>)>,
        before_ms: Option<i64>,
        limit: i64,
    ) -> Result<Vec<Conversation>> {
        let (log, id) = of.map_or((None, None), |(log, id)| (Some(log), id.map(super::storable)));
        let chosen = match (log, &id) {
            (None, _) => "$3::int IS NULL AND $4::text IS NULL",
            (_, None) => "log = $3 AND $4::text IS NULL",
            _ => "log = $3 AND id = $4",
        };
        let sql = format!(
            "SELECT latest.log, latest.id, key, prompt, last_ms, hosts.name, hosts.id
             FROM (SELECT * FROM sessions WHERE last_ms < $1 AND {chosen} ORDER BY last_ms DESC FETCH FIRST $2 ROWS WITH TIES) AS latest
             JOIN logs ON logs.id = latest.log JOIN hosts ON hosts.id = logs.host ORDER BY last_ms DESC"
        );
        let rows = self.rows(&sql, &[&before_ms.unwrap_or(i64::MAX), &limit, &log, &id]).await?;
        let read = |row: &Row| Conversation {
            log: row.get(0),
            id: row.get(1),
            key: row.get(2),
            prompt: row.get(3),
            last_ms: row.get(4),
            host: row.get(5),
            host_id: row.get(6),
        };
        Ok(rows.iter().map(read).collect())
    }

    /// The latest entries before that number, of the log or of one session in it, newest first.
    pub async fn entries(
        &self,
        log: i32,
        session: Option<&str>,
        before: Option<u64>,
        limit: i64,
    ) -> Result<Vec<Entry<'static>>> {
        let chosen = if session.is_some() { "session = $4 AND session <> ''" } else { "$4::text IS NULL" };
        let sql = format!(
            "SELECT {ENTRY_COLUMNS} FROM entries WHERE log = $1 AND seq < $2 AND {chosen} ORDER BY seq DESC LIMIT $3"
        );
        let before = before.and_then(|seq| i64::try_from(seq).ok()).unwrap_or(i64::MAX);
        self.rows(&sql, &[&log, &before, &limit, &session.map(super::storable)])
            .await?
            .iter()
            .map(entry_of)
            .collect()
    }

    /// The latest checkpoint that the hub has signed, unless the log is still empty.
    pub async fn checkpoint(&self, log: i32) -> Result<Option<SignedCheckpoint>> {
        let row = self.row("SELECT note FROM logs WHERE id = $1", &[&log]).await?;
        Ok(row.and_then(|row| row.get::<_, Option<&str>>(0)?.parse().ok()))
    }

    /// Visits a log's entries in order, checking each and then their checkpoint. The inner error is that of `visit`, which ends it.
    pub async fn verify<E>(
        &self,
        log: i32,
        mut visit: impl FnMut(&Entry) -> Result<(), E>,
    ) -> Result<Result<(), E>> {
        let row = self.row("SELECT start, size, note FROM logs WHERE id = $1", &[&log]).await?;
        let row = row.ok_or_else(|| TeamError::Unknown("the hub has no such log".into()))?;
        let (mut witness, size): (Witness, i64) = (serde_json::from_str(row.get(0))?, row.get(1));
        let (first, mut keys) = (witness.tree.size(), vec![witness.key.clone()]);
        let sql = format!(
            "SELECT {ENTRY_COLUMNS} FROM entries WHERE log = $1 AND seq >= $2 AND seq < $3 ORDER BY seq LIMIT $4"
        );
        while (witness.tree.size() as i64) < size {
            let rows =
                self.rows(&sql, &[&log, &(witness.tree.size() as i64), &size, &ENTRIES_AT_ONCE]).await?;
            if rows.is_empty() {
                return Err(Damage::Cut { seq: witness.tree.size(), signed: Some(size as u64) }.into());
            }
            for entry in rows.iter().map(entry_of) {
                let entry = entry?;
                keys.extend(witness.push(&entry)?);
                if let Err(error) = visit(&entry) {
                    return Ok(Err(error));
                }
            }
        }
        let (size, note) = (witness.tree.size(), row.get::<_, Option<&str>>(2));
        if note.is_none() && size == first {
            return Ok(Ok(()));
        }
        let is_signed = |note: &SignedCheckpoint| {
            note.is_signed_by(self.key.public()) && keys.iter().any(|key| note.is_signed_by(key))
        };
        let note = note
            .and_then(|note| note.parse().ok())
            .filter(is_signed)
            .ok_or(Damage::BadCheckpoint { size })?;
        match note.checkpoint() {
            claim if claim.size > size => Err(Damage::Cut { seq: size, signed: Some(claim.size) }.into()),
            claim if claim.root != witness.tree.root() => {
                Err(Damage::Rewritten { first, last: size.saturating_sub(1) }.into())
            }
            _ => Ok(Ok(())),
        }
    }
}

/// From a row that starts with [`ENTRY_COLUMNS`].
pub(super) fn entry_of(row: &Row) -> Result<Entry<'static>> {
    let (seq, text) = (row.get::<_, i64>(0) as u64, |column: usize| row.get::<_, String>(column).into());
    let read = || {
        let content = match (row.get::<_, Option<&[u8]>>(7), row.get::<_, Option<String>>(8)) {
            (None, None) => None,
            (salt, body) => Some(Content { salt: salt?.try_into().ok()?, body: body?.into() }),
        };
        Some(Entry {
            seq,
            version: row.get::<_, i16>(1).try_into().ok()?,
            time_ms: row.get(2),
            kind: text(3),
            session: text(4),
            body_hash: row.get::<_, &[u8]>(5).try_into().ok()?,
            leaf_hash: row.get::<_, &[u8]>(6).try_into().ok()?,
            content,
        })
    };
    Ok(read().ok_or(Damage::Edited { seq })?)
}
