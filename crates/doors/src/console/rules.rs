//! What is in force and from where, and a box to try a call.

use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Form, Router};
use creel_guard::{ListStatus, Opening, Rulebook};
use creel_policy::{BUILT_IN, Call, Finding, Verdict};
use creel_record::redact_text;
use serde::Deserialize;

use super::{Frame, Shown, Visit, filters};
use crate::http::Failure;
use crate::socket::Door;

const MAX_EFFECTS: usize = 50;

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
    verdict: Verdict,
    rule: String,
    reason: String,
    instead: String,
    /// Each with its verdict and any rule.
    effects: Vec<(String, Verdict, Option<String>)>,
    more: usize,
}

#[derive(Deserialize)]
struct Tried {
    /// A shell command, or a call as JSON.
    call: String,
    #[serde(default)]
    workspace: String,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/rules", get(page)).route("/rules/try", post(try_call))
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

async fn try_call(visit: Visit, Form(tried): Form<Tried>) -> Shown {
    visit
        .show(move |door, frame| {
            let decision = door.guard.try_call(&tried.read(door)?)?;
            // The box must not be a way to read any file as a script.
            let is_shown =
                |finding: &&Finding| finding.effect.script.is_none() || finding.verdict() != Verdict::Allow;
            let effect = |finding: &Finding| {
                let rule = finding.ruling.as_ref().map(|ruling| ruling.rule.to_string());
                (redact_text(&finding.effect.action.to_string()).into_owned(), finding.verdict(), rule)
            };
            let effects: Vec<_> = decision.telling(MAX_EFFECTS).filter(is_shown).map(effect).collect();
            Ok(Trial {
                frame,
                verdict: decision.ruling.verdict,
                rule: decision.ruling.rule.to_string(),
                reason: redact_text(&decision.reason).into_owned(),
                instead: decision.ruling.instead.to_string(),
                more: decision.findings.len() - effects.len(),
                effects,
            })
        })
        .await
}

impl Tried {
    fn read(&self, door: &Door) -> Result<Call, Failure> {
        let unusable = |message: String| Failure::new(StatusCode::BAD_REQUEST, message);
        let workspace = match self.workspace.trim() {
            "" => door.home.usual_workspace(),
            given => door.home.expand(given.as_ref()),
        };
        if !workspace.is_absolute() {
            return Err(unusable("give the workspace as a full path, such as ~/project".into()));
        }
        // A form's line breaks come as CRLF.
        let (workspace, text) = (workspace.to_string_lossy().into_owned(), self.call.replace("\r\n", "\n"));
        // A shell's `{` is followed by a command, and JSON's by a quote.
        if !text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
            return Ok(Call::shell(&text, &workspace));
        }
        let example = r#"{"tool":"read","params":{"path":"notes.md"}}"#;
        let call = serde_json::from_str(&text).map_err(|error| {
            unusable(format!("that is not a call ({error}); write one such as {example}"))
        })?;
        Ok(Call { workspace, ..call })
    }
}
