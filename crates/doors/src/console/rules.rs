//! What is in force and from where, and a box to try a call.

use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Form, Router};
use creel_guard::{ListStatus, Opening, Rulebook};
use creel_policy::{BUILT_IN, Call, Verdict};
use serde::Deserialize;

use super::{Frame, Shown, Visit, filters};
use crate::http::{Failure, Tried, try_call};
use crate::socket::Door;

#[derive(Template)]
#[template(path = "rules.html")]
struct Rules {
    frame: Frame,
    book: Rulebook,
    file: String,
    workspace: String,
    lists: Vec<ListStatus>,
    openings: Vec<Opening>,
}

#[derive(Template)]
#[template(path = "trial.html")]
struct Trial {
    frame: Frame,
    tried: Tried,
}

#[derive(Deserialize)]
struct Given {
    /// A shell command, or a call as JSON.
    call: String,
    #[serde(default)]
    workspace: String,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/rules", get(page)).route("/rules/try", post(trial))
}

async fn page(visit: Visit) -> Shown {
    visit
        .show(|door, frame| {
            Ok(Rules {
                frame,
                book: door.guard.rulebook()?,
                file: door.home.settings().display().to_string(),
                workspace: door.home.usual_workspace().display().to_string(),
                lists: door.guard.lists(),
                openings: door.guard.openings(),
            })
        })
        .await
}

async fn trial(visit: Visit, Form(given): Form<Given>) -> Shown {
    visit.show(move |door, frame| Ok(Trial { frame, tried: try_call(door, given.into_call()?)? })).await
}

impl Given {
    fn into_call(self) -> Result<Call, Failure> {
        // A form's line breaks may come as CRLF.
        let text = self.call.replace("\r\n", "\n");
        // A shell's `{` is followed by a command, and JSON's by a quote.
        if !text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
            return Ok(Call::shell(&text, &self.workspace));
        }
        let call = serde_json::from_str(&text).map_err(|error| {
            let example = r#"{"tool":"read","params":{"path":"notes.md"}}"#;
            Failure::new(
                StatusCode::BAD_REQUEST,
                format!("that is not a call ({error}); write one such as {example}"),
            )
        })?;
        Ok(Call { workspace: self.workspace, ..call })
    }
}
