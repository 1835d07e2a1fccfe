//! The shapes that all replies share.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::ALLOW;
use axum::response::{IntoResponse, Response};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::client::JSON;
use crate::http::{Failure, blocking, encode};
use crate::socket::Door;

const USUAL_PAGE: usize = 50;

/// Of axum's own words about a request. They may quote it.
const MAX_EXPLANATION_BYTES: usize = 4096;

pub(super) type Daemon = State<Arc<Door>>;
pub(super) type Reply<T> = Result<Encoded<T>, Failure>;

pub(super) struct Encoded<T>(String, PhantomData<fn() -> T>);

impl<T> IntoResponse for Encoded<T> {
    fn into_response(self) -> Response {
        ([JSON], self.0).into_response()
    }
}

/// Does the work, and encodes what it gives, off the runtime's thread.
pub(super) async fn reply<T: Serialize + 'static>(
    State(door): Daemon,
    work: impl FnOnce(&Arc<Door>) -> Result<T, Failure> + Send + 'static,
) -> Reply<T> {
    blocking(move || Ok(Encoded(encode(&work(&door)?)? + "\n", PhantomData))).await
}

/// Gives axum's own refusals, of a method, a query or a body, the shape of ours.
pub(crate) async fn explain(response: Response) -> Response {
    if !response.status().is_client_error() || response.extensions().get::<Failure>().is_some() {
        return response;
    }
    let (parts, body) = response.into_parts();
    let said = to_bytes(body, MAX_EXPLANATION_BYTES).await.ok().filter(|said| !said.is_empty());
    let usual = parts.status.canonical_reason().unwrap_or_default();
    let cause = said.as_deref().map_or(usual.into(), String::from_utf8_lossy);
    let mut response = Failure::new(parts.status, format_args!("{cause}; see /openapi.json")).into_response();
    response.headers_mut().extend(parts.headers.get(ALLOW).map(|methods| (ALLOW, methods.clone())));
    response
}

/// A query that the index refuses is the caller's to mend.
pub(super) fn of_query(error: creel_store::Error) -> Failure {
    match error {
        creel_store::Error::BadQuery(fix) => Failure::new(StatusCode::BAD_REQUEST, fix),
        other => other.into(),
    }
}

pub(crate) fn time(unix_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(unix_ms).unwrap_or_default()
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what a `Failure` sends")]
pub(super) struct Problem {
    /// The cause and the fix, for a person.
    error: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    before: Option<u64>,
    /// 50 unless given, and never more than 200.
    limit: Option<usize>,
}

impl From<Paging> for creel_store::Paging {
    fn from(Paging { before, limit }: Paging) -> Self {
        Self { before, limit: limit.unwrap_or(USUAL_PAGE) }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Page<T> {
    /// Newest first.
    items: Vec<T>,
    /// The `before` of the next page. Only the last page has none.
    next: Option<u64>,
    progress: Progress,
}

impl<T: From<Stored>, Stored> From<creel_store::Page<Stored>> for Page<T> {
    fn from(creel_store::Page { items, next, progress }: creel_store::Page<Stored>) -> Self {
        Self { items: items.into_iter().map(T::from).collect(), next, progress: progress.into() }
    }
}

/// While the index is being built, answers cover only the oldest `indexed` of the `total` entries.
#[derive(Serialize, ToSchema)]
pub(super) struct Progress {
    indexed: u64,
    total: u64,
}

impl From<creel_store::Progress> for Progress {
    fn from(creel_store::Progress { indexed, total }: creel_store::Progress) -> Self {
        Self { indexed, total }
    }
}
