//! The queue of holds, and the answers to them.

use std::sync::Arc;

use askama::Template;
use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Form, Router};
use creel_guard::{AnswerError, Scope, kind};
use creel_store::Paging;
use serde::Deserialize;

use super::card::Card;
use super::helpers::TaskCard;
use super::timeline::Moment;
use super::{Frame, Shown, Told, Visit, filters, told};
use crate::http::{Failure, blocking, made_whole};
use crate::socket::Door;

/// The oldest ones. The rest follow as these are answered.
pub(super) const MAX_CARDS: usize = 30;
pub(super) const MAX_ANSWERS: usize = 10;

#[derive(Template)]
#[template(path = "approvals.html")]
pub(super) struct Approvals {
    pub(super) frame: Frame,
    pub(super) cards: Vec<Card>,
    /// The id of the one hold that the page is about.
    pub(super) only: Option<String>,
    /// How that one ended, if that is remembered.
    pub(super) ending: Option<String>,
    pub(super) answers: Vec<Moment>,
    /// Those of approved proposals, which their cards turn into.
    pub(super) tasks: Vec<TaskCard>,
}

#[derive(Deserialize)]
pub(super) struct Given {
    pub(super) answer: Word,
    #[serde(default)]
    pub(super) scope: Scope,
    pub(super) note: Option<String>,
    pub(super) task: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Word {
    Approve,
    Deny,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/approvals", get(queue))
        .route("/approvals/{id}", get(one).post(answer))
        .route("/approvals/{id}/preview", post(preview))
}

async fn queue(visit: Visit) -> Shown {
    visit
        .show(|door, frame| {
            let holds = door.guard.holds().into_iter().take(MAX_CARDS);
            let cards = holds.map(|hold| Card::new(door, hold, frame.caller.role)).collect();
            let tasks = TaskCard::latest(door, |task| task.hold.is_some());
            Ok(Approvals { frame, cards, tasks, only: None, ending: None, answers: recent_answers(door)? })
        })
        .await
}

async fn one(visit: Visit, Path(id): Path<String>) -> Shown {
    visit
        .show(move |door, frame| {
            let (cards, ending) = match door.guard.find_hold(&id) {
                Ok(hold) => (vec![Card::new(door, made_whole(door, hold)?, frame.caller.role)], None),
                Err(AnswerError::Answered(how)) => (Vec::new(), Some(how)),
                Err(_) => (Vec::new(), None),
            };
            let tasks = TaskCard::latest(door, |task| task.hold.as_ref() == Some(&id));
            Ok(Approvals { frame, cards, tasks, only: Some(id), ending, answers: recent_answers(door)? })
        })
        .await
}

async fn answer(Visit { door, caller, .. }: Visit, Path(id): Path<String>, Form(given): Form<Given>) -> Told {
    let Given { answer, scope, note, task } = given;
    let approved = answer == Word::Approve;
    let (hold, waits) =
        blocking(move || caller.answer(&door, &id, approved, note, scope, task.as_deref())).await?;
    told(match scope {
        _ if !approved => "Denied. The call will not run.",
        _ if hold.opens.is_some() => "Approved. The sandbox allows this from now on, in this workspace.",
        Scope::Always => "Approved, and the rule is in creel.toml.",
        Scope::Session => "Approved for this session.",
        Scope::Once if hold.task.is_some() => "Approved. The helper gets the task.",
        Scope::Once if waits => "Approved. The call goes ahead.",
        Scope::Once => "Approved. The agent had stopped waiting, and may now send the call again.",
    })
}

/// For an approval from now on.
async fn preview(Visit { door, .. }: Visit, Path(id): Path<String>) -> Shown {
    blocking(move || {
        let rules = door
            .guard
            .find_hold(&id)
            .and_then(|hold| hold.proposal.ok_or(AnswerError::NoRule))
            .map_err(Failure::of_answer)?;
        door.guard.flush()?;
        super::html(&super::RulePreview(crate::replay::preview_rules(&door.home, &rules)?))
    })
    .await
}

/// Newest first.
fn recent_answers(door: &Door) -> Result<Vec<Moment>, Failure> {
    let latest = door.guard.recorder().index().latest(kind::ANSWER, Paging::first(MAX_ANSWERS))?;
    Ok(latest.items.iter().map(Moment::of).collect())
}
