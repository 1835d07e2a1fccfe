//! Accounts, and the browsers that are logged in to them. Secrets come and go as hashes.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tokio_postgres::Row;

use super::{Result, Team, TeamError, Wake, storable};

pub const LOGIN_LIFE: Duration = Duration::from_hours(7 * 24);
/// Of one person. A further one ends the oldest.
const MAX_LOGINS: i64 = 16;

#[derive(Serialize)]
pub struct Person {
    pub name: String,
    pub role: String,
    pub created_ms: i64,
}

pub struct Login {
    pub id: String,
    pub cookie: String,
    pub key: String,
    pub is_direct: bool,
}

impl Team {
    pub async fn people(&self) -> Result<Vec<Person>> {
        Ok(self
            .rows("SELECT name, role, created FROM people ORDER BY name", &[])
            .await?
            .iter()
            .map(person_of)
            .collect())
    }

    pub async fn add_person(&self, name: &str, role: &str, token: &str, by: &str) -> Result<()> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by).await?;
        let taken = TeamError::Refused(format!(
            "`{name}` has an account already; for another role or token, remove that first"
        ));
        act.row(
            "INSERT INTO people VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING 1",
            &[&name, &role, &token],
            taken,
        )
        .await?;
        let body = json!({ "action": "add-person", "person": name, "role": role });
        act.commit(format!("gave `{name}` an account, as {role}"), body, Wake::Console).await
    }

    /// That ends their logins too.
    pub async fn remove_person(&self, name: &str, by: &str) -> Result<()> {
        let mut db = self.pool.get().await?;
        let act = self.begin(&mut db, by).await?;
        let unknown =
            TeamError::Unknown(format!("`{name}` has no account; `creel hub people` lists those who do"));
        act.row("DELETE FROM people WHERE name = $1 RETURNING 1", &[&storable(name)], unknown).await?;
        let body = json!({ "action": "remove-person", "person": name });
        act.commit(format!("removed the account of `{name}`"), body, Wake::Console).await
    }

    pub async fn holder(&self, token: &str) -> Result<Option<Person>> {
        Ok(self
            .row("SELECT name, role, created FROM people WHERE token = $1", &[&token])
            .await?
            .as_ref()
            .map(person_of))
    }

    pub async fn log_in(&self, person: &str, Login { id, cookie, key, is_direct }: &Login) -> Result<()> {
        let sql = "WITH ended AS (
                DELETE FROM logins WHERE id IN (SELECT id FROM logins WHERE person = $2 ORDER BY expires DESC OFFSET $7)
            )
            INSERT INTO logins VALUES ($1, $2, $3, $4, $5, now_ms() + $6)";
        self.rows(
            sql,
            &[id, &person, cookie, key, is_direct, &(LOGIN_LIFE.as_millis() as i64), &(MAX_LOGINS - 1)],
        )
        .await
        .map(drop)
    }

    /// By any of these cookies.
    pub async fn login(&self, cookies: &[String], is_direct: bool) -> Result<Option<(Person, Login)>> {
        let sql = "SELECT name, role, created, id, cookie, key FROM logins JOIN people ON name = person
            WHERE cookie = ANY($1) AND is_direct = $2 AND expires > now_ms()";
        let read = |row: Row| {
            (person_of(&row), Login { id: row.get(3), cookie: row.get(4), key: row.get(5), is_direct })
        };
        Ok(self.row(sql, &[&cookies, &is_direct]).await?.map(read))
    }

    pub async fn log_out(&self, id: &str) -> Result<()> {
        self.rows("DELETE FROM logins WHERE id = $1", &[&id]).await.map(drop)
    }
}

fn person_of(row: &Row) -> Person {
    Person { name: row.get(0), role: row.get(1), created_ms: row.get(2) }
}
