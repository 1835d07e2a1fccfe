//! Every host and how it stands, and one host's own page.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Form, Router};
use creel_record::SignedCheckpoint;
use creel_store::team::{Conversation, Group, Host, HostFilter, Target};
use serde::Deserialize;

use super::Visit;
use crate::console::{Frame, Shown, Told, filters, html, missing, told};
use crate::http::Role;
use crate::hub::wire::Details;
use crate::hub::{HOSTS_A_PAGE, Hub, Survey, standing};
use crate::words::{counted, shortened};

const INVITE_LIFE: Duration = Duration::from_hours(24);

#[derive(Template)]
#[template(path = "hub/hosts.html")]
struct Hosts {
    frame: Frame,
    view: View,
    survey: Arc<Survey>,
    hosts: Vec<Host>,
    stream_problem: Option<String>,
}

#[derive(Template)]
#[template(path = "hub/host.html")]
struct HostPage {
    frame: Frame,
    host: Host,
    details: Details,
    groups: Vec<(Group, i64)>,
    checkpoint: Option<SignedCheckpoint>,
    conversations: Vec<Conversation>,
}

/// A secret that is shown this once.
#[derive(Template)]
#[template(path = "hub/secret.html")]
pub(super) struct Secret {
    pub(super) about: String,
    pub(super) text: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    q: String,
    skip: u32,
}

/// With no host, it is for all.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Given {
    host: Option<String>,
    group: String,
    reason: String,
}

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/", get(all))
        .route("/hosts/{id}", get(one))
        .route("/invites", post(invite))
        .route("/actions/{action}", post(act))
}

async fn all(visit: Visit, Query(view): Query<View>) -> Shown {
    let team = &visit.hub.team;
    let filter =
        HostFilter { text: view.q.trim(), skip: view.skip.into(), limit: Some(HOSTS_A_PAGE), id: None };
    let survey = visit.hub.survey().await?;
    let is_first_page = filter.text.is_empty() && filter.skip == 0;
    let hosts = if is_first_page { survey.first_page.clone() } else { team.hosts(filter).await? };
    html(&Hosts {
        frame: visit.frame().await?,
        view,
        survey,
        hosts,
        stream_problem: team.stream_problem().await?,
    })
}

async fn one(visit: Visit, Path(id): Path<i32>) -> Shown {
    let team = &visit.hub.team;
    let host = team.hosts(HostFilter { id: Some(id), ..HostFilter::default() }).await?.pop();
    let host = host.ok_or_else(|| missing("the hub has no such host"))?;
    let (checkpoint, conversations) = match host.log {
        Some(log) => (team.checkpoint(log).await?, team.conversations(Some((log, None)), None, 10).await?),
        None => Default::default(),
    };
    let details = Details::deserialize(&host.report).unwrap_or_default();
    html(&HostPage {
        frame: visit.frame().await?,
        host,
        details,
        groups: team.groups().await?,
        checkpoint,
        conversations,
    })
}

async fn invite(visit: Visit, Form(given): Form<Given>) -> Shown {
    let invite =
        visit.acting(Role::Admin)?.invite(Some(&visit.hub.url), &given.group, None, INVITE_LIFE).await?;
    html(&Secret {
        about: "Run this on the machine. It works once, within a day.".into(),
        text: format!("creel join {invite}"),
    })
}

async fn act(
    visit: Visit,
    Path(action): Path<String>,
    Form(Given { host, group, reason }): Form<Given>,
) -> Told {
    let admin = visit.acting(if action == "quarantine" { Role::Approver } else { Role::Admin })?;
    let (team, by, name) = (admin.team, admin.by, host.as_deref().unwrap_or_default());
    let (target, hosts) =
        (host.as_deref().map_or(Target::All, Target::Host), |count| counted(count, "host", "hosts"));
    match &*action {
        "quarantine" => {
            let count = team.quarantine(target, Some(&shortened(&reason, 2000)), by).await?;
            told(format!("Quarantined {}. One that is away follows when it is back.", hosts(count)))
        }
        "lift" => {
            told(format!("Lifted the quarantine of {}.", hosts(team.quarantine(target, None, by).await?)))
        }
        "move" => team.move_host(name, &group, by).await.map(|()| told("Moved."))?,
        "accept" => {
            team.accept(name, by).await.map(|()| told("Accepted. The earlier copy of its log is kept."))?
        }
        "revoke" => team.remove(name, Some(by)).await.map(|()| told("Revoked."))?,
        _ => Err(missing("there is no such action")),
    }
}
