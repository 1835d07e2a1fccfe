//! The console's pages at a hub. They share the frame, the cards and the timeline with those of one machine.

mod approvals;
mod conversations;
mod hosts;
mod people;
mod profiles;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router, middleware};
use tokio::sync::Semaphore;

use super::login::{self, Given};
use super::{Frame, assets, frame, live, missing};
use crate::http::{Caller, Failure, Role, Site};
use crate::hub::{Admin, Hub};

static STREAMS: Semaphore = Semaphore::const_new(2000);

/// A request by someone who has an account.
struct Visit {
    hub: Arc<Hub>,
    caller: Caller,
    path: String,
}

pub(crate) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .merge(hosts::routes())
        .merge(approvals::routes())
        .merge(conversations::routes())
        .merge(profiles::routes())
        .merge(people::routes())
        .merge(assets::routes())
        .route(
            "/events",
            get(async |visit: Visit| {
                live::stream(&STREAMS, visit.hub.wakes.console.subscribe(), visit.caller)
            }),
        )
        .route(
            "/login",
            get(async |Query(given): Query<Given>| given.at_hub().page(StatusCode::OK, None)).post(log_in),
        )
        .route("/logout", post(log_out))
        .fallback(async || missing("there is nothing at this address"))
        .layer(middleware::from_fn(frame::explain_failure))
}

impl FromRequestParts<Arc<Hub>> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self, Failure> {
        Ok(Self {
            caller: Caller::from_request_parts(parts, hub).await?,
            hub: hub.clone(),
            path: parts.uri.path().into(),
        })
    }
}

impl Visit {
    async fn frame(&self) -> Result<Frame, Failure> {
        Ok(Frame::at_hub(self.caller.clone(), self.path.clone(), self.hub.team.count_holds().await?))
    }

    fn acting(&self, role: Role) -> Result<Admin<'_>, Failure> {
        if self.caller.role < role {
            let message =
                format!("this needs the role `{role}`, and you have `{}`; ask an admin", self.caller.role);
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
        Ok(Admin { team: &self.hub.team, by: &self.caller.name })
    }
}

async fn log_in(
    State(hub): State<Arc<Hub>>,
    Extension(site): Extension<Site>,
    Form(given): Form<Given>,
) -> Result<Response, Failure> {
    match hub.holder(&given.token).await? {
        Some(caller) => Ok(login::welcome(site, &hub.log_in(&caller, site.is_direct).await?, given.next())),
        None => given
            .at_hub()
            .page(StatusCode::UNAUTHORIZED, Some("That token is unknown, or its account has been removed.")),
    }
}

async fn log_out(visit: Visit, Extension(site): Extension<Site>) -> Result<impl IntoResponse, Failure> {
    visit.hub.team.log_out(visit.caller.login.as_deref().unwrap_or_default()).await?;
    Ok(login::farewell(site))
}
