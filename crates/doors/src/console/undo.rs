//! The changes that can be undone, and the diff that comes first.

use std::sync::Arc;

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Form, Router};
use creel_guard::{Change, UndoError, Which};
use serde::Deserialize;

use super::{Frame, Shown, Told, Visit, filters, told};
use crate::http::{Failure, Role, blocking};
use crate::socket::Door;
use crate::undo::UndoPreview;
use crate::words::counted;

const CHANGES_A_PAGE: usize = 100;
const FILES_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "changes.html")]
struct Changes {
    frame: Frame,
    session: Option<String>,
    changes: Vec<Change>,
}

#[derive(Template)]
#[template(path = "undo.html")]
struct Undo {
    frame: Frame,
    given: Given,
    /// Or why there is none.
    preview: Result<UndoPreview, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Given {
    change: Option<u64>,
    session: Option<String>,
    force: bool,
    token: String,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/changes", get(list)).route("/changes/undo", get(preview).post(undo))
}

async fn list(visit: Visit, Query(Given { session, .. }): Query<Given>) -> Shown {
    visit
        .show(move |door, frame| {
            Ok(Changes { frame, changes: door.guard.changes(session.as_deref(), CHANGES_A_PAGE)?, session })
        })
        .await
}

async fn preview(visit: Visit, Query(given): Query<Given>) -> Shown {
    // What files hold is not in the record, so it is not for whoever may only read that.
    visit.caller.needs(Role::Admin)?;
    let preview = |door: &Door, given: &Given| {
        door.preview_undo(&given.which(), given.force).map_err(|error| error.to_string())
    };
    visit.show(move |door, frame| Ok(Undo { frame, preview: preview(door, &given), given })).await
}

async fn undo(Visit { door, caller, .. }: Visit, Form(given): Form<Given>) -> Told {
    caller.needs(Role::Admin)?;
    let undone = blocking(move || {
        door.guard.undo(&given.which(), given.force, &given.token, (&caller.name, caller.via)).map_err(
            |error| match error {
                UndoError::Refused(why) => Failure::new(StatusCode::CONFLICT, why),
                error => error.into(),
            },
        )
    });
    let undone = undone.await?;
    told(format!(
        "Put back {}. Undoing change {} does it all again.",
        counted(undone.paths, "path", "paths"),
        undone.id
    ))
}

impl Given {
    fn which(&self) -> Which {
        self.change.map(Which::Change).or(self.session.clone().map(Which::Session)).unwrap_or(Which::Last)
    }
}
