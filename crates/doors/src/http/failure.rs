//! A request that was not served, and why.

use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use creel_effects::visible_json;
use creel_store::team::TeamError;
use serde::Serialize;
use serde_json::json;

use super::client::JSON;

/// It responds as `{"error": message}`.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) status: StatusCode,
    /// The cause and the fix, for a person.
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match error.downcast_ref() {
            Some(TeamError::Unknown(_)) => StatusCode::NOT_FOUND,
            Some(TeamError::Refused(_)) => StatusCode::CONFLICT,
            Some(TeamError::Invalid(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Some(TeamError::Database(_)) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, format_args!("{error:#}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = encode(&json!({ "error": self.message })).unwrap_or_default();
        let mut response = (self.status, [JSON], body).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // The console shows it as a page.
        response.extensions_mut().insert(self);
        response
    }
}

/// Runs work that touches SQLite, the disk or the guard.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await?
}

/// JSON that is safe to print in a terminal.
pub(crate) fn encode(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(visible_json(&serde_json::to_string(value)?).into_owned())
}
