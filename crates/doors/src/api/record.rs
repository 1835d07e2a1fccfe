//! Verifying and exporting the record.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::reply::{Daemon, Encoded, Reply, reply};
use super::words;
use crate::http::{Caller, Failure, Verified};

/// The last verification since the daemon started. One that has ended has a `report` or else `damage`.
#[derive(Serialize, ToSchema)]
pub(super) struct Verification {
    /// Whether a newer one is under way.
    running: bool,
    #[schema(value_type = Option<words::Time>)]
    ended: Option<Timestamp>,
    report: Option<Report>,
    damage: Option<String>,
}

/// A sound record.
#[derive(Serialize, ToSchema)]
struct Report {
    entries: u64,
    erased: u64,
    /// In hex.
    root: String,
    /// The signed head, as `creel checkpoint` prints it.
    checkpoint: String,
    /// Those that have signed, oldest first.
    keys: Vec<String>,
    /// The entries that restore an earlier copy.
    restores: Vec<u64>,
}

impl From<Verified> for Verification {
    fn from(Verified { is_running, last }: Verified) -> Self {
        let (ended, result) = last.unzip();
        let report = result.as_ref().and_then(|result| result.as_ref().ok()).map(|report| Report {
            entries: report.entries,
            erased: report.erased,
            root: hex::encode(report.root),
            checkpoint: report.head.to_string(),
            keys: report.keys.iter().map(|used| used.key.to_string()).collect(),
            restores: report.restores.iter().map(|restore| restore.seq).collect(),
        });
        Self { running: is_running, ended, report, damage: result.and_then(Result::err) }
    }
}

/// What the last verification found
#[utoipa::path(get, path = "/v1/record/verification", responses(
    (status = OK, description = "Its state", body = Verification),
))]
pub(super) async fn get_verification(door: Daemon) -> Reply<Verification> {
    reply(door, |door| Ok(door.verification.state().into())).await
}

/// Starts to verify the record, unless that is under way
#[utoipa::path(post, path = "/v1/record/verification", responses(
    (status = ACCEPTED, description = "Ask again until `running` is false", body = Verification),
))]
pub(super) async fn verify(door: Daemon) -> Result<(StatusCode, Encoded<Verification>), Failure> {
    door.verification.start(&door)?;
    Ok((StatusCode::ACCEPTED, get_verification(door).await?))
}

/// The whole record, as `creel export` prints it
#[utoipa::path(get, path = "/v1/record/export", responses(
    (status = OK, description = "JSON Lines", body = String, content_type = "application/jsonl"),
))]
pub(super) async fn export(State(door): Daemon, caller: Caller) -> Result<Response, Failure> {
    crate::http::export(door, caller).await
}
