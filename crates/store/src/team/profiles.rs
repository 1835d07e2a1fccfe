//! Groups of hosts, each with its profile. Earlier versions are in the hub's log.

use serde::Serialize;
use serde_json::json;
use tokio_postgres::Row;

use super::{Result, Team, TeamError, Wake, storable};

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    pub profile: String,
    pub version: i64,
    pub changed_ms: i64,
    pub changed_by: Option<String>,
}

const SELECT: &str = "SELECT name, profile, version, changed, changed_by FROM groups";

impl Team {
    /// Each with the number of its hosts.
    pub async fn groups(&self) -> Result<Vec<(Group, i64)>> {
        let count = "SELECT group_name AS name, count(*) FROM hosts WHERE state = 'member' GROUP BY 1";
        let sql = format!(
            "SELECT own.*, coalesce(count, 0) FROM ({SELECT}) AS own LEFT JOIN ({count}) AS sizes USING (name) ORDER BY name"
        );
        Ok(self.rows(&sql, &[]).await?.iter().map(|row| (group_of(row), row.get(5))).collect())
    }

    pub async fn group(&self, name: &str) -> Result<Group> {
        let row = self.row(&format!("{SELECT} WHERE name = $1"), &[&storable(name)]).await?;
        row.as_ref().map(group_of).ok_or_else(|| no_group(name))
    }

    /// Makes the group if there is none. With `based_on`, someone else's change since that version is not overwritten.
    pub async fn set_profile(
        &self,
        group: &str,
        (profile, peers): (&str, &[String]),
        based_on: Option<i64>,
        by: &str,
    ) -> Result<i64> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by).await?;
        let version = act.next_version().await?;
        let sql = "INSERT INTO groups VALUES ($1, $2, $3, $4, now_ms(), $5)
            ON CONFLICT (name) DO UPDATE SET profile = $2, version = $3, peers = $4, changed = now_ms(), changed_by = $5
            WHERE $6::int8 IS NULL OR groups.version = $6 RETURNING 1";
        let overtaken = TeamError::Refused(format!(
            "`{group}` was saved by someone else meanwhile; copy your text, and reload"
        ));
        act.row(sql, &[&group, &profile, &version, &peers, &by, &based_on], overtaken).await?;
        let body = json!({ "action": "profile", "group": group, "version": version, "profile": profile });
        let text = format!("saved version {version} of the profile of `{group}`");
        act.commit(text, body, Wake::Group(group.into())).await.map(|()| version)
    }
}

fn group_of(row: &Row) -> Group {
    Group {
        name: row.get(0),
        profile: row.get(1),
        version: row.get(2),
        changed_ms: row.get(3),
        changed_by: row.get(4),
    }
}

pub(super) fn no_group(name: &str) -> TeamError {
    TeamError::Unknown(format!(
        "there is no group `{name}`; giving it a profile makes it, with `creel hub profile`"
    ))
}
