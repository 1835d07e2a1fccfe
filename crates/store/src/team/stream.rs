//! The entries that have yet to reach a log system. Replicas share the work, and one that dies leaves its part to the others.

use creel_record::Entry;
use serde_json::json;

use super::reading::{ENTRY_COLUMNS, entry_of};
use super::{Result, Team, TeamError, Wake, rows};

const BLOCKS_AT_ONCE: i64 = 16;

pub struct Streamed {
    /// Empty for the hub's own log.
    pub host: String,
    pub entry: Entry<'static>,
}

impl Team {
    /// `setting` says where entries go from now on, and `shown` is what the hub's log may say of that.
    pub async fn set_stream(&self, setting: Option<(&str, &str)>, by: &str) -> Result<()> {
        let mut db = self.pool.get().await?;
        let (act, (setting, shown)) = (self.begin(&mut db, by).await?, setting.unzip());
        act.rows("UPDATE hub SET stream = $1, stream_problem = NULL", &[&setting]).await?;
        act.rows("DELETE FROM unstreamed WHERE $1", &[&setting.is_none()]).await?;
        let text = shown
            .map_or("turned the stream of entries off".into(), |shown| format!("streams entries to {shown}"));
        act.commit(text, json!({ "action": "stream", "to": shown }), Wake::Console).await
    }

    pub async fn stream_problem(&self) -> Result<Option<String>> {
        Ok(self.row("SELECT stream_problem FROM hub", &[]).await?.and_then(|row| row.get(0)))
    }

    /// Hands some to `deliver`, with the setting, on a thread that may wait. Tells whether there were any.
    /// After an error they are given again. A remark is about some that will never be taken.
    pub async fn stream(
        &self,
        deliver: impl FnOnce(&str, &[Streamed]) -> Result<Option<String>, String> + Send + 'static,
    ) -> Result<bool> {
        let mut client = self.pool.get().await?;
        let db = client.transaction().await?;
        let sql = format!(
            "WITH taken AS (
                DELETE FROM unstreamed WHERE block IN (SELECT block FROM unstreamed ORDER BY block LIMIT $1 FOR UPDATE SKIP LOCKED)
                RETURNING block
             )
             SELECT {ENTRY_COLUMNS}, coalesce(hosts.name, '') AS host, (SELECT stream FROM hub)
             FROM taken JOIN blocks ON blocks.id = block JOIN logs ON logs.id = blocks.log LEFT JOIN hosts ON hosts.id = logs.host,
             LATERAL (SELECT * FROM entries WHERE log = blocks.log AND seq BETWEEN first AND last OFFSET 0) AS entries
             ORDER BY block, seq"
        );
        let taken = rows(&db, &sql, &[&BLOCKS_AT_ONCE]).await?;
        let Some(setting) = taken.first().and_then(|row| row.get::<_, Option<String>>("stream")) else {
            return Ok(db.commit().await.map(|()| false)?);
        };
        let entries = taken.iter().map(|row| Ok(Streamed { host: row.get("host"), entry: entry_of(row)? }));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        let delivered = tokio::task::spawn_blocking(move || deliver(&setting, &entries)).await;
        let delivered = delivered.unwrap_or_else(|error| Err(error.to_string()));
        if delivered.is_err() { db.rollback().await } else { db.commit().await }?;
        let problem = delivered.clone().unwrap_or_else(Some);
        rows(
            &client,
            "UPDATE hub SET stream_problem = $1 WHERE stream_problem IS DISTINCT FROM $1",
            &[&problem],
        )
        .await?;
        delivered.map(|_| true).map_err(TeamError::Refused)
    }
}
