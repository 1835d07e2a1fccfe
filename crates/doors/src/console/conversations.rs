//! Sessions with their subagents, one session's timeline, and search.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::get;
use creel_guard::{Containment, Restraint, SessionMarks};
use creel_store::{Error, Hit, Page, Paging, Progress, Session};
use serde::Deserialize;

use super::timeline::Moment;
use super::{Frame, Shown, Visit, filters, missing};
use crate::http::Failure;
use crate::socket::Door;

const SESSIONS_A_PAGE: usize = 25;
const ENTRIES_A_PAGE: usize = 100;
/// Of each session in a tree. Its own list has the rest.
const MAX_CHILDREN: usize = 4;
const MAX_DEPTH: usize = 2;
/// How far behind a found entry its page goes on.
const ENTRIES_AFTER: u64 = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    q: String,
    /// The session to search in, or whose subagents to list.
    within: Option<String>,
    before: Option<u64>,
    /// An entry that the timeline must show.
    at: Option<u64>,
}

/// A session at its place in a tree.
struct Branch {
    session: Session,
    restraint: Option<Restraint>,
    children: Vec<Branch>,
}

#[derive(Template)]
#[template(path = "tree.html")]
struct Tree<'a>(&'a [Branch]);

#[derive(Template)]
#[template(path = "conversations.html")]
struct Conversations {
    frame: Frame,
    view: View,
    within: Option<Session>,
    branches: Vec<Branch>,
    hits: Vec<Hit>,
    /// What is wrong with the search.
    problem: Option<String>,
    next: Option<u64>,
    progress: Progress,
}

#[derive(Template)]
#[template(path = "conversation.html")]
struct Conversation {
    frame: Frame,
    branch: Branch,
    parent: Option<Session>,
    /// Those set on the session itself.
    containments: Vec<Containment>,
    marks: Option<SessionMarks>,
    /// Oldest first.
    moments: Vec<Moment>,
    earlier: Option<u64>,
    is_latest: bool,
    /// The ids of the holds that wait.
    waiting: Vec<String>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/conversations", get(list)).route("/conversations/{id}", get(one))
}

async fn list(visit: Visit, Query(view): Query<View>) -> Shown {
    visit
        .show(move |door, frame| {
            let index = door.guard.recorder().index();
            let within = view.within.as_deref().map(|id| find(door, id)).transpose()?;
            let (id, paging) = (view.within.clone(), Paging { before: view.before, limit: SESSIONS_A_PAGE });
            let (branches, hits, progress) = (Vec::new(), Vec::new(), index.progress()?);
            let mut page =
                Conversations { frame, view, within, branches, hits, problem: None, next: None, progress };
            if page.is_search() {
                match index.search(page.view.q.trim(), id.as_deref(), paging) {
                    Err(error @ Error::BadQuery { .. }) => page.problem = Some(error.to_string()),
                    found => Page { items: page.hits, next: page.next, .. } = found?,
                }
            } else {
                let sessions = index.sessions(id.as_deref(), paging)?;
                (page.branches, page.next) = (grow(door, sessions.items, MAX_DEPTH)?, sessions.next);
            }
            Ok(page)
        })
        .await
}

async fn one(visit: Visit, Path(id): Path<String>, Query(view): Query<View>) -> Shown {
    visit
        .show(move |door, frame| {
            let (index, session) = (door.guard.recorder().index(), find(door, &id)?);
            let read = |before, limit| index.timeline(&session.id, Paging { before, limit });
            let mut page =
                read(view.before.or(view.at.map(|at| at.saturating_add(ENTRIES_AFTER))), ENTRIES_A_PAGE)?;
            // A busy session fills the page before it gets back to that entry.
            if let Some(at) = view.at.filter(|at| page.items.iter().all(|entry| entry.seq != *at)) {
                page = read(Some(at.saturating_add(1)), ENTRIES_A_PAGE)?;
            }
            let is_own = |containment: &Containment| containment.session.as_ref() == Some(&session.key);
            let is_paged = view.before.or(view.at).is_some();
            let newest = |page: &Page<creel_store::Entry>| page.items.first().map(|entry| entry.seq);
            Ok(Conversation {
                frame,
                parent: session.parent.as_deref().map(|id| index.session(id)).transpose()?.flatten(),
                containments: door.guard.containments().into_iter().filter(is_own).collect(),
                marks: door.guard.marks().into_iter().find(|marked| marked.session == session.key),
                moments: page.items.iter().rev().map(Moment::of).collect(),
                earlier: page.next,
                is_latest: !is_paged || newest(&read(None, 1)?) == newest(&page),
                waiting: door.guard.holds().into_iter().map(|hold| hold.id).collect(),
                branch: Branch::new(door, session, MAX_DEPTH)?,
            })
        })
        .await
}

pub(super) fn find(door: &Door, id: &str) -> Result<Session, Failure> {
    let session = door.guard.recorder().index().session(id)?;
    session.ok_or_else(|| missing("there is no such conversation; it may have been erased"))
}

fn grow(door: &Door, sessions: Vec<Session>, depth: usize) -> Result<Vec<Branch>, Failure> {
    sessions.into_iter().map(|session| Branch::new(door, session, depth)).collect()
}

impl Branch {
    fn new(door: &Door, session: Session, depth: usize) -> Result<Self, Failure> {
        let mut children = Vec::new();
        if session.children > 0 && depth > 0 {
            let latest =
                door.guard.recorder().index().sessions(Some(&session.id), Paging::first(MAX_CHILDREN))?;
            children = grow(door, latest.items, depth - 1)?;
        }
        Ok(Self { restraint: door.guard.restraint(Some(&session.key)), session, children })
    }

    fn more_children(&self) -> u64 {
        self.session.children.saturating_sub(self.children.len() as u64)
    }

    fn subtree(&self) -> Tree<'_> {
        Tree(&self.children)
    }
}

impl askama::filters::HtmlSafe for Tree<'_> {}

impl Conversation {
    /// Each with its name, and where it came from.
    fn marked(&self) -> Vec<(&str, &str)> {
        let Some(SessionMarks { marks, .. }) = &self.marks else { return Vec::new() };
        let all = [
            ("Untrusted", &marks.untrusted),
            ("Injected", &marks.injected),
            ("Private", &marks.private),
            ("Local", &marks.local),
        ];
        all.into_iter().filter_map(|(name, mark)| Some((name, &*mark.as_ref()?.from))).collect()
    }
}

impl Conversations {
    fn is_search(&self) -> bool {
        !self.view.q.trim().is_empty()
    }

    fn tree(&self) -> Tree<'_> {
        Tree(&self.branches)
    }
}
