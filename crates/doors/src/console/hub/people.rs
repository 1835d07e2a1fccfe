//! Who has an account.

use std::sync::Arc;

use askama::Template;
use axum::routing::{get, post};
use axum::{Form, Router};
use creel_store::team::Person;
use serde::Deserialize;

use super::Visit;
use super::hosts::Secret;
use crate::console::{Frame, Shown, Told, filters, html, told};
use crate::http::Role;
use crate::hub::Hub;

#[derive(Template)]
#[template(path = "hub/people.html")]
struct People {
    frame: Frame,
    people: Vec<Person>,
}

#[derive(Deserialize)]
struct Given {
    name: String,
    role: Option<Role>,
}

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new().route("/people", get(page).post(add)).route("/people/remove", post(remove))
}

async fn page(visit: Visit) -> Shown {
    html(&People { frame: visit.frame().await?, people: visit.hub.team.people().await? })
}

async fn add(visit: Visit, Form(Given { name, role }): Form<Given>) -> Shown {
    let text = visit.acting(Role::Admin)?.add_person(&name, role.unwrap_or(Role::Viewer)).await?;
    html(&Secret { about: format!("{} logs in with this token. It is shown only now.", name.trim()), text })
}

async fn remove(visit: Visit, Form(Given { name, .. }): Form<Given>) -> Told {
    let admin = visit.acting(Role::Admin)?;
    admin.team.remove_person(&name, admin.by).await?;
    told("Removed, and logged out everywhere.")
}
