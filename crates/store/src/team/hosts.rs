//! The machines of the team: how they stand, and what an admin does to them.

use serde::Serialize;
use serde_json::{Value, json};
use tokio_postgres::Row;

use super::acts::Act;

use super::{Result, Team, TeamError, Wake, storable};

/// A host reports every minute. A report from the future was made before the clock was set back.
/// As a subquery the time is worked out once, and not for each host.
const IS_PRESENT: &str = "seen - (SELECT now_ms()) BETWEEN -150000 AND 150000";
/// So that no host can use up the versions by what it reports.
const MAX_VERSION: i64 = 1 << 50;

/// A host that has shown its token.
pub struct Member {
    pub id: i32,
    pub name: String,
    pub group: String,
    /// Of the profile that it should have.
    pub version: i64,
    pub quarantine: Option<String>,
    pub has_orders: bool,
    pub(super) alarm: Option<String>,
    pub(super) log: Option<i32>,
    pub(super) witness: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Host {
    pub id: i32,
    pub name: String,
    pub group: String,
    /// `member`, `revoked` or `left`.
    pub state: String,
    /// It has been heard of lately, and then said that every client is guarded, under the profile that it should have.
    pub guarded: bool,
    pub present: bool,
    pub profile_version: i64,
    pub wanted_version: i64,
    pub seen_ms: i64,
    pub joined_ms: i64,
    pub alarm: Option<String>,
    pub quarantine: Option<Value>,
    /// As the host sent it.
    pub report: Value,
    #[serde(skip)]
    pub log: Option<i32>,
    /// How long the hub knows its log to be.
    pub entries: i64,
}

#[derive(Default)]
pub struct HostFilter<'a> {
    pub id: Option<i32>,
    /// Part of a host's name, or a group's name.
    pub text: &'a str,
    pub skip: i64,
    pub limit: Option<i64>,
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Host(&'a str),
    Group(&'a str),
    All,
}

/// What a host says of itself.
pub struct Report {
    pub is_guarded: bool,
    pub version: i64,
    pub details: Value,
    /// The SHA-256 of that profile's text.
    pub digest: Vec<u8>,
    /// By id, each with when it expires.
    pub holds: std::collections::BTreeMap<String, (String, i64)>,
    /// By the same clock, which may be far from the database's.
    pub time_ms: Option<i64>,
}

pub struct Census {
    pub hosts: i64,
    pub guarded: i64,
    pub alarms: i64,
    pub quarantined: i64,
    pub allowed: i64,
    pub asked: i64,
    pub refused: i64,
}

fn is_guarded() -> String {
    format!(
        "(state = 'member' AND is_guarded AND alarm IS NULL AND {IS_PRESENT} AND hosts.version = greatest(groups.version, moved))"
    )
}

impl Team {
    pub async fn member(&self, token: &str) -> Result<Option<Member>> {
        let sql = "SELECT hosts.id, hosts.name, group_name, greatest(groups.version, moved), quarantine, alarm, log, witness,
                EXISTS (SELECT FROM orders WHERE orders.host = hosts.id AND body IS NOT NULL)
            FROM hosts JOIN groups ON groups.name = group_name LEFT JOIN logs ON logs.id = log
            WHERE token = $1 AND state = 'member'";
        Ok(self.row(sql, &[&token]).await?.map(|row| Member {
            id: row.get(0),
            name: row.get(1),
            group: row.get(2),
            version: row.get(3),
            quarantine: row.get(4),
            alarm: row.get(5),
            log: row.get(6),
            witness: row.get(7),
            has_orders: row.get(8),
        }))
    }

    pub async fn report(
        &self,
        member: &Member,
        Report { is_guarded, version, details, digest, holds, time_ms }: Report,
    ) -> Result<()> {
        const SQL: &str = "
            WITH host AS (
                -- After the hub was restored, a host may come back with a higher version than that of a profile saved since.
                UPDATE hosts SET seen = now_ms(), is_guarded = $2, version = $3, report = $4, moved = CASE
                    WHEN changed > seen AND $3 >= greatest(groups.version, moved) AND sha256(convert_to(profile, 'UTF8')) <> $8
                    THEN $3 + 1 ELSE moved END
                FROM groups WHERE groups.name = group_name AND id = $1 AND state = 'member'
                RETURNING id, moved > $3 AS is_behind
            ), ended AS (
                DELETE FROM holds WHERE host = $1 AND id <> ALL($5) RETURNING 1
            ), changed AS (
                INSERT INTO holds (host, id, body, expires) SELECT host.id, new.id, body, expires + coalesce(now_ms() - $9, 0)
                FROM host, unnest($5::text[], $6::text[], $7::int8[]) AS new (id, body, expires)
                ON CONFLICT (host, id) DO UPDATE SET body = excluded.body, expires = excluded.expires
                WHERE holds.body <> excluded.body OR abs(holds.expires - excluded.expires) > 60000 RETURNING 1
            )
            SELECT pg_notify('creel', CASE WHEN is_behind THEN 'host ' || id ELSE '' END) FROM host
            WHERE is_behind OR EXISTS (SELECT FROM ended) OR EXISTS (SELECT FROM changed)";
        let (ids, (bodies, ends)): (Vec<_>, (Vec<_>, Vec<_>)) = holds.into_iter().unzip();
        let (version, details) = (version.clamp(0, MAX_VERSION), details.to_string());
        self.rows(
            SQL,
            &[&member.id, &is_guarded, &version, &details, &ids, &bodies, &ends, &digest, &time_ms],
        )
        .await
        .map(drop)
    }

    /// Those that need a look come first, and those that are gone last.
    pub async fn hosts(&self, HostFilter { id, text, skip, limit }: HostFilter<'_>) -> Result<Vec<Host>> {
        let sql = format!(
            "SELECT hosts.id, hosts.name, group_name, state, {} AS guarded, {IS_PRESENT}, hosts.version,
                CASE state WHEN 'member' THEN greatest(groups.version, moved) ELSE hosts.version END, seen, joined, alarm, quarantine, report, log,
                coalesce((SELECT size FROM logs WHERE logs.id = log), 0)
             FROM hosts JOIN groups ON groups.name = group_name
             WHERE ($1::int IS NULL OR hosts.id = $1) AND (strpos(lower(hosts.name), lower($2)) > 0 OR group_name = $2)
             ORDER BY state <> 'member', alarm IS NULL, guarded, hosts.name, hosts.id DESC OFFSET $3 LIMIT $4",
            is_guarded()
        );
        let read = |row: &Row| {
            Ok(Host {
                id: row.get(0),
                name: row.get(1),
                group: row.get(2),
                state: row.get(3),
                guarded: row.get(4),
                present: row.get(5),
                profile_version: row.get(6),
                wanted_version: row.get(7),
                seen_ms: row.get(8),
                joined_ms: row.get(9),
                alarm: row.get(10),
                quarantine: row.get::<_, Option<&str>>(11).map(serde_json::from_str).transpose()?,
                report: serde_json::from_str(row.get(12))?,
                log: row.get(13),
                entries: row.get(14),
            })
        };
        self.rows(&sql, &[&id, &storable(text), &skip.max(0), &limit]).await?.iter().map(read).collect()
    }

    /// The copies of the logs of every host that has had this name, or of all, oldest first. Each is with its host's name.
    pub async fn logs(&self, host: Option<&str>) -> Result<Vec<(i32, String)>> {
        let sql = "SELECT logs.id, name FROM logs JOIN hosts ON hosts.id = host WHERE $1::text IS NULL OR name = $1 ORDER BY logs.id";
        let logs: Vec<_> =
            self.rows(sql, &[&host]).await?.iter().map(|row| (row.get(0), row.get(1))).collect();
        host.filter(|_| logs.is_empty()).map_or(Ok(logs), |host| Err(no_host(host)))
    }

    pub async fn census(&self) -> Result<Census> {
        let sql = format!(
            "SELECT * FROM (
                SELECT count(*), count(*) FILTER (WHERE {}), count(alarm), count(quarantine)
                FROM hosts JOIN groups ON groups.name = group_name WHERE state = 'member'
             ) AS members (hosts, guarded, alarms, quarantined),
             (SELECT sum(allowed)::int8, sum(asked)::int8, sum(refused)::int8 FROM logs) AS calls (allowed, asked, refused)",
            is_guarded()
        );
        let rows = self.rows(&sql, &[]).await?;
        let [hosts, guarded, alarms, quarantined, allowed, asked, refused] =
            std::array::from_fn(|at| rows[0].get(at));
        Ok(Census { hosts, guarded, alarms, quarantined, allowed, asked, refused })
    }

    /// With no `by`, the host itself leaves. Its entries stay.
    pub async fn remove(&self, name: &str, by: Option<&str>) -> Result<()> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by.unwrap_or(name)).await?;
        let (state, text) = match by {
            Some(_) => ("revoked", format!("revoked `{name}`")),
            None => ("left", "left the team".into()),
        };
        let id = change(&act, name, "state = $2", &state).await?;
        act.rows("DELETE FROM holds WHERE host = $1", &[&id]).await?;
        act.rows("UPDATE orders SET body = NULL WHERE $1 IN (host, sender) AND body IS NOT NULL", &[&id])
            .await?;
        act.commit(text, json!({ "action": state, "host": name }), Wake::Host(id)).await
    }

    pub async fn move_host(&self, name: &str, group: &str, by: &str) -> Result<()> {
        self.group(group).await?;
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by).await?;
        change(&act, name, "moved = $2", &act.next_version().await?).await?;
        let id = change(&act, name, "group_name = $2", &group).await?;
        let body = json!({ "action": "move", "host": name, "group": group });
        act.commit(format!("moved `{name}` to `{group}`"), body, Wake::Host(id)).await
    }

    /// Ends an alarm. The hub keeps the copy that it has, and starts another.
    pub async fn accept(&self, name: &str, by: &str) -> Result<()> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by).await?;
        let sql = "UPDATE hosts SET alarm = NULL, log = NULL WHERE name = $1 AND state = 'member' AND alarm IS NOT NULL RETURNING id";
        let calm = TeamError::Refused(format!(
            "no host `{name}` has an alarm; `creel hub hosts` shows those that do"
        ));
        act.row(sql, &[&storable(name)], calm).await?;
        let body = json!({ "action": "accept", "host": name });
        act.commit(format!("accepted the changed log of `{name}`"), body, Wake::Console).await
    }

    /// With no `reason`, which may be empty, it is lifted. Gives the number of hosts that this changes.
    pub async fn quarantine(&self, target: Target<'_>, reason: Option<&str>, by: &str) -> Result<usize> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by).await?;
        let (host, group, whom) = match target {
            Target::Host(name) => (Some(storable(name)), None, format!("`{name}`")),
            Target::Group(name) => (None, Some(storable(name)), format!("the group `{name}`")),
            Target::All => (None, None, "every host".into()),
        };
        let order =
            reason.map(|reason| json!({ "by": by, "reason": creel_record::redact_text(reason) }).to_string());
        let sql = "WITH chosen AS (
                SELECT id, (quarantine IS NULL) <> ($3::text IS NULL) AS changes FROM hosts
                WHERE state = 'member' AND ($1::text IS NULL OR name = $1) AND ($2::text IS NULL OR group_name = $2)
            ), changed AS (UPDATE hosts SET quarantine = $3 FROM chosen WHERE hosts.id = chosen.id AND changes)
            SELECT min(id), count(*) FILTER (WHERE changes) FROM chosen HAVING count(*) > 0";
        let none = TeamError::Unknown(format!(
            "no member of the team is meant by {whom}; `creel hub hosts` shows who is one"
        ));
        let chosen = act.row(sql, &[&host, &group, &order], none).await?;
        let wake = match target {
            Target::Host(_) => Wake::Host(chosen.get(0)),
            Target::Group(name) => Wake::Group(name.into()),
            Target::All => Wake::All,
        };
        let (action, verb) = if reason.is_some() {
            ("quarantine", "quarantined")
        } else {
            ("lift", "lifted the quarantine of")
        };
        let body = json!({ "action": action, "host": host, "group": group, "reason": reason });
        act.commit(format!("{verb} {whom}"), body, wake).await.map(|()| chosen.get::<_, i64>(1) as usize)
    }
}

/// Gives the member's id.
async fn change(
    act: &Act<'_>,
    name: &str,
    set: &str,
    to: &(dyn tokio_postgres::types::ToSql + Sync),
) -> Result<i32> {
    let sql = format!("UPDATE hosts SET {set} WHERE name = $1 AND state = 'member' RETURNING id");
    Ok(act.row(&sql, &[&storable(name), to], no_host(name)).await?.get(0))
}

pub(super) fn no_host(name: &str) -> TeamError {
    TeamError::Unknown(format!("the hub has no host `{name}`; `creel hub hosts` lists them"))
}
