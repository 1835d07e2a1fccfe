//! How a machine comes to be a host.

use std::time::Duration;

use creel_record::Witness;
use serde_json::json;

use super::profiles::no_group;
use super::{Group, Result, Team, TeamError, Wake, intake, storable};

pub const MAX_INVITE_LIFE: Duration = Duration::from_hours(30 * 24);

impl Team {
    /// Where replicas said last that the hub is reached. With `url`, that is now there.
    pub async fn url(&self, url: Option<&str>) -> Result<Option<String>> {
        Ok(self
            .row("UPDATE hub SET url = coalesce($1, url) RETURNING url", &[&url])
            .await?
            .and_then(|row| row.get(0)))
    }

    pub async fn invite(
        &self,
        hash: &str,
        group: &str,
        name: Option<&str>,
        lasts: Duration,
        by: &str,
    ) -> Result<()> {
        let mut db = self.pool.get().await?;
        let (act, lasts) = (self.begin(&mut db, by).await?, lasts.as_millis() as i64);
        let sql = "INSERT INTO invites SELECT $1, name, $3, now_ms() + $4 FROM groups WHERE name = $2 RETURNING expires";
        let expires: i64 =
            act.row(sql, &[&hash, &storable(group), &name, &lasts], no_group(group)).await?.get(0);
        let body = json!({ "action": "invite", "group": group, "host": name, "invite": &hash[..8], "expires": expires });
        act.commit(format!("invited a host to `{group}`"), body, Wake::Console).await
    }

    /// The group that an invite is for.
    pub async fn invitation(&self, hash: &str) -> Result<Group> {
        let row = self
            .row("SELECT group_name FROM invites WHERE hash = $1 AND expires > now_ms()", &[&hash])
            .await?;
        self.group(row.ok_or_else(no_invite)?.get(0)).await
    }

    /// Uses the invite up. `name` counts unless that has one.
    pub async fn join(&self, invite: &str, token: &str, name: &str, start: &Witness) -> Result<()> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, "The hub").await?;
        // The answer to its first request was lost.
        if !act.rows("SELECT 1 FROM hosts WHERE token = $1", &[&token]).await?.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM invites WHERE hash = $1 AND expires > now_ms() RETURNING group_name, coalesce(name, $2)";
        let invited = act.row(sql, &[&invite, &name], no_invite()).await?;
        let (group, name): (&str, &str) = (invited.get(0), invited.get(1));
        let taken = TeamError::Refused(format!(
            "the hub has a host `{name}` already; choose another `--name`, or have an admin run `creel hub revoke {name}`"
        ));
        let sql = "INSERT INTO hosts (name, group_name, token, origin) VALUES ($1, $2, $3, $3) ON CONFLICT DO NOTHING RETURNING id";
        let id = act.row(sql, &[&name, &group, &token], taken).await?.get(0);
        intake::start_log(&act, id, start).await?;
        let body = json!({ "action": "join", "host": name, "group": group, "invite": &invite[..8], "key": start.key });
        act.commit(format!("enrolled `{name}` in `{group}`"), body, Wake::Console).await
    }
}

fn no_invite() -> TeamError {
    TeamError::Unknown("that invite has been used, or has expired; `creel hub invite` makes another".into())
}
