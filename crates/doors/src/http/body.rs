//! Reads a request's body whole, within a size and a time.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::time::timeout;

use super::server::READ_PATIENCE;
use super::{Failure, Seat};

pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;

/// After this no route waits for the client.
pub(crate) async fn gather(request: Request, limit: usize) -> Result<Request, Failure> {
    let (parts, body) = request.into_parts();
    let body = read_body(body, limit, READ_PATIENCE).await?;
    Seat::keep(&parts.extensions);
    Ok(Request::from_parts(parts, body.into()))
}

/// One that declares more than `limit` is refused before any of it is read.
pub(crate) async fn read_body(body: Body, limit: usize, patience: Duration) -> Result<Bytes, Failure> {
    let (declared, mut chunks) = (body.size_hint().lower(), body.into_data_stream());
    let read = async {
        let mut whole = Vec::new();
        while declared.max(whole.len() as u64) <= limit as u64 {
            let Some(chunk) = chunks.next().await else { return Ok(Some(whole)) };
            whole.extend_from_slice(&chunk?);
        }
        Ok::<_, axum::Error>(None)
    };
    match timeout(patience, read).await {
        Ok(Ok(Some(whole))) => Ok(whole.into()),
        Ok(Ok(None)) => {
            // A client that is cut off while it sends sees a network error and no refusal, and may fail open.
            tokio::spawn(timeout(READ_PATIENCE, chunks.all(async |chunk| chunk.is_ok())));
            let message = format!("the body is larger than the limit of {} KiB", limit >> 10);
            Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message))
        }
        Ok(Err(_)) | Err(_) => {
            let message = "the body was cut off, or came too slowly; send it again";
            Err(Failure::new(StatusCode::REQUEST_TIMEOUT, message))
        }
    }
}
