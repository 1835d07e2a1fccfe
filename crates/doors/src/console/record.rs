//! The record: whether it verifies, its export, and any one entry whole.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use creel_record::{PublicKey, SignedCheckpoint};
use creel_store::{Entry, Reader};
use serde_json::Value;

use super::{Frame, Shown, Told, Visit, filters, missing, told};
use crate::http::{Failure, Verified, export};
use crate::socket::Door;

#[derive(Template)]
#[template(path = "record.html")]
struct Record {
    frame: Frame,
    verified: Verified,
    /// What a damaged record may not give.
    head: Option<(SignedCheckpoint, PublicKey)>,
}

#[derive(Template)]
#[template(path = "entry.html")]
pub(super) struct EntryPage {
    /// What follows `/conversations/` in the address of its session.
    conversation: String,
    frame: Frame,
    entry: Entry<'static>,
    /// With those of nested objects under dotted names, so that text shows as it was written.
    fields: Vec<(String, String)>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/record", get(page))
        .route("/record/verify", post(verify))
        .route("/record/export", get(async |visit: Visit| export(visit.door, visit.caller).await))
        .route("/record/{seq}", get(entry))
}

async fn page(visit: Visit) -> Shown {
    visit
        .show(|door, frame| {
            if door.verification.state().last.is_none() {
                door.verification.start(door)?;
            }
            let head =
                Reader::open(&door.home.folder).and_then(|read| Ok((read.head()?, read.public_key()?)));
            Ok(Record { frame, verified: door.verification.state(), head: head.ok() })
        })
        .await
}

async fn verify(Visit { door, .. }: Visit) -> Told {
    door.verification.start(&door)?;
    told("Verifying the whole record.")
}

async fn entry(visit: Visit, Path(seq): Path<u64>) -> Shown {
    visit
        .show(move |door, frame| {
            let entry = door.guard.recorder().index().entry(seq)?;
            let entry = entry.ok_or_else(|| missing("the record has no such entry"))?;
            let conversation = entry.session.to_string();
            EntryPage::new(frame, entry, conversation)
        })
        .await
}

impl EntryPage {
    pub(super) fn new(frame: Frame, entry: Entry<'static>, conversation: String) -> Result<Self, Failure> {
        let body = entry.body().map(serde_json::from_str::<Value>).transpose()?;
        Ok(Self { conversation, frame, fields: body.map(|body| fields("", body)).unwrap_or_default(), entry })
    }
}

fn fields(name: &str, value: Value) -> Vec<(String, String)> {
    match value {
        Value::Object(inner) if !inner.is_empty() => {
            let dot = if name.is_empty() { "" } else { "." };
            inner.into_iter().flat_map(|(key, value)| fields(&format!("{name}{dot}{key}"), value)).collect()
        }
        Value::String(text) => vec![(name.into(), text)],
        Value::Array(items) => vec![(name.into(), items.iter().map(|item| format!("{item}\n")).collect())],
        other => vec![(name.into(), other.to_string())],
    }
}
