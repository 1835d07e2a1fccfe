//! What waits for a host: answers to its holds, and letters from other hosts. Each is given until the host says it is done.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hosts::no_host;
use super::{Member, Result, Team, TeamError, Wake, storable};

const ORDERS_AT_ONCE: i64 = 16;
/// And one order more. A quarantine travels with them, so they must never be too much for a host.
const BYTES_AT_ONCE: i64 = 1 << 20;
/// From one host for another.
const MAX_WAITING: i64 = 1000;
const MAX_PEERS: i64 = 500;
/// Whether the hosts of the group `$1` may write to the one in `hosts`.
const IS_PEER: &str = "(SELECT peers && ARRAY[$1, '*'] FROM groups WHERE name = group_name)";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    pub id: i64,
    /// An answer that did not count puts its hold back in the queue.
    pub counted: bool,
}

pub struct WaitingHold {
    pub host: String,
    pub host_id: i32,
    pub body: String,
}

impl Team {
    /// People's first, and then the oldest, each with its id and the host that sent it.
    pub async fn orders(&self, member: &Member) -> Result<Vec<(i64, Option<String>, String)>> {
        let sql = "SELECT id, (SELECT name FROM hosts WHERE hosts.id = sender), body FROM (
                SELECT *, sum(octet_length(body)) OVER (ORDER BY sender IS NOT NULL, id) - octet_length(body) AS ahead FROM orders
                WHERE host = $1 AND body IS NOT NULL
            ) AS waiting WHERE ahead < $3 ORDER BY sender IS NOT NULL, id LIMIT $2";
        let rows = self.rows(sql, &[&member.id, &ORDERS_AT_ONCE, &BYTES_AT_ONCE]).await?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1), row.get(2))).collect())
    }

    pub async fn finish_orders(&self, member: &Member, done: &[Done]) -> Result<()> {
        let sql = "WITH ended AS (
                UPDATE orders SET body = NULL FROM unnest($2::int8[], $3::bool[]) AS done (id, counted)
                WHERE host = $1 AND orders.id = done.id AND body IS NOT NULL RETURNING sender, key, counted
            )
            UPDATE holds SET is_answered = false FROM ended WHERE host = $1 AND id = key AND sender IS NULL AND NOT counted";
        let (ids, counted): (Vec<_>, Vec<_>) = done.iter().map(|done| (done.id, done.counted)).unzip();
        self.rows(sql, &[&member.id, &ids, &counted]).await.map(drop)
    }

    /// The same `key` is passed on once. A letter needs the recipient's leave, unless it `follows` one between the two.
    pub async fn send(
        &self,
        from: &Member,
        to: &str,
        key: &str,
        follows: Option<&str>,
        body: &str,
    ) -> Result<()> {
        let sql = format!(
            "SELECT id, {IS_PEER}, EXISTS (
                SELECT FROM orders WHERE key = $4 AND (sender = hosts.id AND host = $3 OR sender = $3 AND host = hosts.id)
             ), (SELECT count(*) FROM orders WHERE host = hosts.id AND sender = $3 AND body IS NOT NULL),
             EXISTS (SELECT FROM orders WHERE sender = $3 AND host = hosts.id AND key = $5)
             FROM hosts WHERE name = $2 AND state = 'member'"
        );
        let found = self.row(&sql, &[&from.group, &storable(to), &from.id, &follows, &key]).await?;
        let found = found.ok_or_else(|| no_host(to))?;
        let (is_peer, is_sequel, waiting, is_known): (bool, bool, i64, bool) =
            (found.get(1), found.get(2), found.get(3), found.get(4));
        if is_known {
            return Ok(());
        }
        if follows.is_some() && !is_sequel {
            return Err(TeamError::Refused(format!(
                "no such task or message has passed between this host and `{to}`"
            )));
        }
        if !is_peer && !is_sequel {
            return Err(TeamError::Refused(format!(
                "`{to}` takes no tasks or messages from the group `{}`; an admin can add that to `team.peers` in its profile",
                from.group
            )));
        }
        if !is_sequel && waiting >= MAX_WAITING {
            return Err(TeamError::Refused(format!(
                "{MAX_WAITING} letters wait for `{to}` already; see that it is running"
            )));
        }
        let id: i32 = found.get(0);
        let sql = "WITH new AS (INSERT INTO orders (host, sender, key, body) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING)
            SELECT pg_notify('creel', $5)";
        self.rows(sql, &[&id, &from.id, &key, &body, &Wake::Host(id).payload()]).await.map(drop)
    }

    /// The hosts that this one may write to, each with when it was seen and what it reported.
    pub async fn peers(&self, member: &Member) -> Result<Vec<(String, i64, Value)>> {
        let sql = format!(
            "SELECT name, seen, report FROM hosts WHERE state = 'member' AND id <> $2 AND {IS_PEER} ORDER BY name LIMIT $3"
        );
        let rows = self.rows(&sql, &[&member.group, &member.id, &MAX_PEERS]).await?;
        rows.iter().map(|row| Ok((row.get(0), row.get(1), serde_json::from_str(row.get(2))?))).collect()
    }

    /// Those with no answer, oldest first, or the one of that host and id.
    pub async fn holds(&self, only: Option<(&str, &str)>, limit: Option<i64>) -> Result<Vec<WaitingHold>> {
        let sql = "SELECT name, host, body FROM holds JOIN hosts ON hosts.id = host
            WHERE NOT is_answered AND expires > now_ms() AND ($1::text IS NULL OR name = $1 AND holds.id = $2) ORDER BY created, host, holds.id LIMIT $3";
        let (host, id) = only.map(|(host, id)| (storable(host), storable(id))).unzip();
        let rows = self.rows(sql, &[&host, &id, &limit]).await?;
        Ok(rows
            .iter()
            .map(|row| WaitingHold { host: row.get(0), host_id: row.get(1), body: row.get(2) })
            .collect())
    }

    pub async fn count_holds(&self) -> Result<usize> {
        let rows =
            self.rows("SELECT count(*) FROM holds WHERE NOT is_answered AND expires > now_ms()", &[]).await?;
        Ok(rows[0].get::<_, i64>(0) as usize)
    }

    /// The first answer counts. `order` is what the host gets, and `text` and `entry` are for the hub's log.
    pub async fn answer(
        &self,
        (host, hold): (i32, &str),
        order: &str,
        (text, entry): (String, Value),
        by: &str,
    ) -> Result<()> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by).await?;
        let sql = "WITH answered AS (UPDATE holds SET is_answered = true WHERE host = $1 AND id = $2 AND NOT is_answered RETURNING 1)
            INSERT INTO orders (host, key, body) SELECT $1, $2, $3 FROM answered RETURNING 1";
        act.row(sql, &[&host, &hold, &order], TeamError::Refused("that hold has just been answered".into()))
            .await?;
        act.commit(text, entry, Wake::Host(host)).await
    }
}
