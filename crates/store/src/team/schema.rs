//! The tables, and how they come to be.

use creel_record::tree::Frontier;
use creel_record::{SigningKey, Witness};
use deadpool_postgres::Client;
use serde_json::json;

use super::{OWN_LOG, Result, TeamError};
use crate::keys::random;

/// A step runs once, and is never edited. It only adds, so that older replicas go on working beside it. One that cannot
/// raises `migrations.least`, and then those refuse to start.
pub const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];

/// Any number that other programs are unlikely to lock.
const LOCK: i64 = 0x6372_6565_6c00;

/// Runs the steps that are due, one replica at a time. Gives the hub's key, which the first one makes.
pub(super) async fn prepare(db: &mut Client, steps: &[&str]) -> Result<SigningKey> {
    let db = db.transaction().await?;
    // A step that waits for a table would make every query queue behind it, so it gives up soon.
    let start = format!(
        "SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock({LOCK}); SET LOCAL lock_timeout = '5s';
         CREATE TABLE IF NOT EXISTS migrations AS SELECT 0 AS done, 0 AS least"
    );
    db.batch_execute(&start).await?;
    let state = db.query_one("SELECT done, migrations.least FROM migrations", &[]).await?;
    let (done, least, known): (i32, i32, _) = (state.get(0), state.get(1), steps.len() as i32);
    if least > known {
        return Err(TeamError::Refused("the hub's database is from a newer Creel; upgrade Creel".into()));
    }
    // In another, the first entry with a character that it lacks would hold up its host's log for good.
    let encoding: String = db.query_one("SHOW server_encoding", &[]).await?.get(0);
    if done == 0 && !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
        return Err(TeamError::Refused(format!(
            "the database is in {encoding}; make one with `createdb --encoding=UTF8 --template=template0`"
        )));
    }
    for step in steps.iter().skip(done as usize) {
        db.batch_execute(step).await?;
    }
    if done < known {
        db.execute("UPDATE migrations SET done = $1", &[&known]).await?;
    }
    if done == 0 {
        let (name, seed) = (format!("creel-hub/{}", hex::encode(random::<16>()?)), random::<32>()?);
        db.execute("INSERT INTO hub (name, seed) VALUES ($1, $2)", &[&name, &&seed[..]]).await?;
        let key = SigningKey::from_seed(&name, &seed).public().clone();
        let start = json!(Witness { key, tree: Frontier::default() }).to_string();
        db.execute("INSERT INTO logs (id, start, witness, size) VALUES ($1, $2, $2, 0)", &[&OWN_LOG, &start])
            .await?;
    }
    let hub = db.query_one("SELECT name, seed FROM hub", &[]).await?;
    db.commit().await?;
    let seed =
        hub.get::<_, &[u8]>(1).try_into().map_err(|_| TeamError::Database("its key is damaged".into()))?;
    Ok(SigningKey::from_seed(hub.get(0), seed))
}
