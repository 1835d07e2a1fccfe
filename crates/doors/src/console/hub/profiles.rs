//! The groups, and the profile of each.

use std::sync::Arc;

use askama::Template;
use axum::extract::Query;
use axum::routing::{get, post};
use axum::{Form, Router};
use creel_policy::team::read_profile;
use creel_store::team::Group;
use serde::Deserialize;

use super::Visit;
use crate::console::{Frame, Shown, Told, filters, html, told};
use crate::http::Role;
use crate::hub::{Hub, what_leaves};

#[derive(Template)]
#[template(path = "hub/profiles.html")]
struct Profiles {
    frame: Frame,
    groups: Vec<(Group, i64)>,
    shown: Group,
}

#[derive(Deserialize)]
struct View {
    group: Option<String>,
}

#[derive(Deserialize)]
struct Given {
    group: String,
    #[serde(default)]
    profile: String,
    /// The one that was edited. A new group has 0, which no group has.
    version: i64,
}

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new().route("/profiles", get(page).post(save)).route("/profiles/preview", post(preview))
}

async fn page(visit: Visit, Query(View { group }): Query<View>) -> Shown {
    let team = &visit.hub.team;
    let shown = team.group(group.as_deref().unwrap_or("default")).await?;
    html(&Profiles { frame: visit.frame().await?, groups: team.groups().await?, shown })
}

async fn preview(visit: Visit, Form(Given { group, profile, .. }): Form<Given>) -> Shown {
    html(&crate::console::RulePreview(
        visit.acting(Role::Admin)?.preview_profile(group.trim(), &profile).await?,
    ))
}

async fn save(visit: Visit, Form(Given { group, profile, version }): Form<Given>) -> Told {
    let version = visit.acting(Role::Admin)?.set_profile(group.trim(), &profile, Some(version)).await?;
    told(format!("Saved as version {version}."))
}

impl Profiles {
    fn leaving(&self) -> Vec<String> {
        what_leaves(
            &read_profile(&self.shown.profile).ok().and_then(|settings| settings.team).unwrap_or_default(),
        )
    }
}
