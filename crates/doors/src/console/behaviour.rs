//! A conversation's summaries, checkpoints and playback, and the button that clears its marks.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Form, Router};
use creel_store::{Page, Paging, Session, Whose};
use serde::Deserialize;

use super::conversations::find;
use super::timeline::Moment;
use super::{Frame, Shown, Told, Visit, filters, told};
use crate::behaviour::{Checkpoint, Summary};
use crate::http::blocking;
use crate::socket::Door;

const SUMMARIES_A_PAGE: usize = 20;
const CHECKPOINTS_A_PAGE: usize = 50;
const STEPS_A_PAGE: usize = 100;
/// One step is looked at a time, so it can show more than a timeline does.
const MAX_STEP_CHARS: usize = 6000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    before: Option<u64>,
    /// The entry at which playback starts.
    from: u64,
}

#[derive(Deserialize)]
struct Clearing {
    session: String,
}

#[derive(Template)]
#[template(path = "summaries.html")]
struct Summaries {
    frame: Frame,
    session: Session,
    summaries: Page<Summary>,
}

#[derive(Template)]
#[template(path = "checkpoints.html")]
struct Checkpoints {
    frame: Frame,
    session: Session,
    checkpoints: Page<Checkpoint>,
}

#[derive(Template)]
#[template(path = "playback.html")]
struct Playback {
    frame: Frame,
    session: Session,
    /// Oldest first.
    moments: Vec<Moment>,
    /// The `from` of the part on each side.
    earlier: Option<u64>,
    later: Option<u64>,
    records_output: bool,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/conversations/{id}/summaries", get(summaries))
        .route("/conversations/{id}/checkpoints", get(checkpoints))
        .route("/conversations/{id}/playback", get(playback))
        .route("/marks/clear", post(clear))
}

async fn summaries(visit: Visit, Path(id): Path<String>, Query(View { before, .. }): Query<View>) -> Shown {
    visit
        .show(move |door, frame| {
            let summaries =
                door.summaries(Whose::Session(&id), Paging { before, limit: SUMMARIES_A_PAGE })?;
            Ok(Summaries { frame, session: find(door, &id)?, summaries })
        })
        .await
}

async fn checkpoints(visit: Visit, Path(id): Path<String>, Query(View { before, .. }): Query<View>) -> Shown {
    visit
        .show(move |door, frame| {
            let checkpoints = door.checkpoints(&id, Paging { before, limit: CHECKPOINTS_A_PAGE })?;
            Ok(Checkpoints { frame, session: find(door, &id)?, checkpoints })
        })
        .await
}

async fn playback(visit: Visit, Path(id): Path<String>, Query(View { from, .. }): Query<View>) -> Shown {
    visit
        .show(move |door, frame| {
            let (index, session) = (door.guard.recorder().index(), find(door, &id)?);
            let part = index.passage(&id, from, STEPS_A_PAGE)?;
            Ok(Playback {
                frame,
                session,
                moments: part.entries.iter().map(|entry| Moment::within(entry, MAX_STEP_CHARS)).collect(),
                earlier: part.earlier,
                later: part.later,
                records_output: door.guard.settings(|settings| settings.record.output),
            })
        })
        .await
}

async fn clear(Visit { door, caller, .. }: Visit, Form(Clearing { session }): Form<Clearing>) -> Told {
    blocking(move || caller.clear_marks(&door, &session)).await?;
    told("Cleared.")
}
