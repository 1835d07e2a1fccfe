//! The hosts' sessions and search, and the hub's own record.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::get;
use creel_record::{PublicKey, SignedCheckpoint};
use creel_store::team::{Conversation, Found, OWN_LOG, TeamError};
use serde::Deserialize;

use super::Visit;
use crate::console::record::EntryPage;
use crate::console::timeline::Moment;
use crate::console::{Frame, Shown, filters, html, missing};
use crate::hub::Hub;

const SESSIONS_A_PAGE: i64 = 25;
const ENTRIES_A_PAGE: i64 = 100;
/// How far behind a found entry its page goes on.
const ENTRIES_AFTER: u64 = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    q: String,
    before: Option<u64>,
    at: Option<u64>,
    log: i32,
}

#[derive(Template)]
#[template(path = "hub/conversations.html")]
struct Conversations {
    frame: Frame,
    view: View,
    conversations: Vec<Conversation>,
    found: Vec<Found>,
    problem: Option<String>,
    next: Option<i64>,
}

/// Of one session, or with none of the hub itself.
#[derive(Template)]
#[template(path = "hub/timeline.html")]
struct Timeline {
    frame: Frame,
    conversation: Option<Conversation>,
    proof: Option<(SignedCheckpoint, PublicKey)>,
    /// Oldest first.
    moments: Vec<Moment>,
    earlier: Option<u64>,
    is_latest: bool,
}

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/conversations", get(list))
        .route(
            "/conversations/{log}/{id}",
            get(async |visit, Path(which), Query(view)| timeline(visit, Some(which), view).await),
        )
        .route("/record", get(async |visit, Query(view)| timeline(visit, None, view).await))
        .route("/record/{seq}", get(entry))
}

async fn list(visit: Visit, Query(view): Query<View>) -> Shown {
    let (team, before) = (&visit.hub.team, view.before.and_then(|before| before.try_into().ok()));
    let (conversations, found, problem, next) = Default::default();
    let mut page = Conversations { frame: visit.frame().await?, view, conversations, found, problem, next };
    if page.is_search() {
        match team.search(&page.view.q, before).await {
            Err(TeamError::Store(error)) => page.problem = Some(error.to_string()),
            found => (page.found, page.next) = found?,
        }
    } else {
        page.conversations = team.conversations(None, before, SESSIONS_A_PAGE).await?;
        page.next = page.conversations.get(SESSIONS_A_PAGE as usize - 1).map(|last| last.last_ms);
    }
    html(&page)
}

async fn timeline(visit: Visit, which: Option<(i32, String)>, view: View) -> Shown {
    let team = &visit.hub.team;
    let (log, session) = which.as_ref().map_or((OWN_LOG, None), |(log, id)| (*log, Some(id.as_str())));
    let (conversation, proof) = match session {
        Some(_) => {
            let found = team.conversations(Some((log, session)), None, 1).await?.pop();
            (Some(found.ok_or_else(|| missing("there is no such conversation"))?), None)
        }
        None => (None, team.checkpoint(log).await?.map(|note| (note, team.key().public().clone()))),
    };
    let before = view.before.or(view.at.map(|at| at.saturating_add(ENTRIES_AFTER)));
    let entries = team.entries(log, session, before, ENTRIES_A_PAGE).await?;
    html(&Timeline {
        frame: visit.frame().await?,
        conversation,
        proof,
        moments: entries.iter().rev().map(|entry| Moment::at_hub(entry, log)).collect(),
        earlier: entries.get(ENTRIES_A_PAGE as usize - 1).map(|first| first.seq),
        is_latest: before.is_none(),
    })
}

async fn entry(visit: Visit, Path(seq): Path<u64>, Query(View { log, .. }): Query<View>) -> Shown {
    let entry = visit.hub.team.entries(log, None, Some(seq.saturating_add(1)), 1).await?.pop();
    let entry = entry.filter(|entry| entry.seq == seq).ok_or_else(|| missing("the hub has no such entry"))?;
    let conversation = format!(
        "{log}/{}",
        percent_encoding::utf8_percent_encode(&entry.session, percent_encoding::NON_ALPHANUMERIC)
    );
    html(&EntryPage::new(visit.frame().await?, entry, conversation)?)
}

impl Conversations {
    fn is_search(&self) -> bool {
        !self.view.q.trim().is_empty()
    }
}
