//! The holds of every host, in one queue.

use std::sync::Arc;

use axum::extract::Path;
use axum::routing::get;
use axum::{Form, Router};
use creel_store::team::OWN_LOG;

use super::Visit;
use crate::console::approvals::{Approvals, Given, MAX_ANSWERS, MAX_CARDS, Word};
use crate::console::timeline::Moment;
use crate::console::{Card, Shown, Told, html, told};
use crate::http::Role;
use crate::hub::{Hub, RemoteHold};

/// Of the hub's latest acts, among which the answers are looked for.
const ACTS_READ: i64 = 100;

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/approvals", get(async |visit| show(visit, None).await))
        .route("/approvals/{id}", get(async |visit, Path(id)| show(visit, Some(id)).await).post(answer))
}

async fn show(visit: Visit, only: Option<String>) -> Shown {
    let team = &visit.hub.team;
    let cards = RemoteHold::list(team, only.as_deref(), Some(MAX_CARDS as i64))
        .await?
        .into_iter()
        .map(Card::remote)
        .collect();
    let acts = team.entries(OWN_LOG, None, None, ACTS_READ).await?;
    let answers =
        acts.iter().filter(|act| act.body().is_some_and(|body| body.contains(r#""action":"answer""#)));
    let answers = answers.take(MAX_ANSWERS).map(Moment::of).collect();
    html(&Approvals { frame: visit.frame().await?, cards, only, ending: None, answers, tasks: Vec::new() })
}

async fn answer(
    visit: Visit,
    Path(id): Path<String>,
    Form(Given { answer, scope, note, task }): Form<Given>,
) -> Told {
    let approved = answer == Word::Approve;
    visit.acting(Role::Approver)?.answer(&id, approved, scope, note, task).await?;
    told(if approved { "Approved. Its host is being told." } else { "Denied. Its host is being told." })
}
