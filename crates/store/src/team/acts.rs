//! An administrative act: one transaction, with its entry in the hub's own signed log.

use creel_record::{Checkpoint, Witness, redact_json};
use deadpool_postgres::{Client, Transaction};
use serde_json::Value;
use tokio_postgres::Row;

use super::{Params, Result, Team, TeamError, intake, rows};
use crate::batch::{now_ms, unplaced_entry};

pub const OWN_LOG: i32 = 0;
/// The kind of its entries.
pub const ACT: &str = "hub";

/// Whose state has changed. The console looks again in any case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wake {
    Console,
    Host(i32),
    Group(String),
    All,
}

/// Acts take turns, since each has the end of the log locked.
pub(super) struct Act<'a> {
    pub(super) db: Transaction<'a>,
    team: &'a Team,
    by: &'a str,
    log: Witness,
}

impl Wake {
    pub(super) fn read(payload: &str) -> Self {
        match payload.split_once(' ') {
            Some(("host", id)) => id.parse().map_or(Self::All, Self::Host),
            Some(("group", name)) => Self::Group(name.into()),
            _ if payload == "all" => Self::All,
            _ => Self::Console,
        }
    }

    pub(super) fn payload(&self) -> String {
        match self {
            Self::Console => String::new(),
            Self::Host(id) => format!("host {id}"),
            Self::Group(name) => format!("group {name}"),
            Self::All => "all".into(),
        }
    }
}

impl Team {
    pub(super) async fn begin<'a>(&'a self, db: &'a mut Client, by: &'a str) -> Result<Act<'a>> {
        let db = db.transaction().await?;
        let end = db.query_one("SELECT witness FROM logs WHERE id = $1 FOR UPDATE", &[&OWN_LOG]).await?;
        Ok(Act { log: serde_json::from_str(end.get(0))?, db, team: self, by })
    }
}

impl Act<'_> {
    pub(super) async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        rows(&self.db, sql, params).await
    }

    /// `missing` is the error if the statement gives no row.
    pub(super) async fn row(&self, sql: &str, params: Params<'_>, missing: TeamError) -> Result<Row> {
        self.rows(sql, params).await?.pop().ok_or(missing)
    }

    /// Above every version that a profile has, or that a host has had. The two differ after a restore.
    pub(super) async fn next_version(&self) -> Result<i64> {
        let sql = "SELECT greatest(max(version), (SELECT max(greatest(version, moved)) FROM hosts)) + 1 FROM groups";
        Ok(self.db.query_one(sql, &[]).await?.get(0))
    }

    /// `text` is words that follow the name of whoever did it, and `body` has the same as fields.
    pub(super) async fn commit(mut self, text: String, mut body: Value, wake: Wake) -> Result<()> {
        (body["by"], body["text"]) = (self.by.into(), text.into());
        redact_json(&mut body);
        let (key, before) = (&self.team.key, self.log.tree.size());
        let mut entry = unplaced_entry(now_ms(), ACT.into(), String::new(), body.to_string())?;
        entry.seq = before;
        entry.leaf_hash = entry.compute_leaf_hash(key.public().name());
        self.log.push(&entry)?;
        let (origin, root) = (key.public().name().into(), self.log.tree.root());
        let note = Checkpoint { origin, size: before + 1, root, interim: false }.sign(key);
        intake::append(&self.db, OWN_LOG, &[entry], &self.log, &note).await?;
        self.rows("SELECT pg_notify('creel', $1)", &[&wake.payload()]).await?;
        Ok(self.db.commit().await?)
    }
}
