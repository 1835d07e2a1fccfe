//! The MCP servers behind the proxy, and their tools.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};

use super::{Frame, Shown, Told, Visit, filters, told};
use crate::http::{Failure, Role, blocking};
use crate::mcp::proxy::{Health, PATH, Survey};
use crate::socket::Door;

#[derive(Template)]
#[template(path = "servers.html")]
struct Servers {
    frame: Frame,
    endpoint: String,
    servers: Vec<Survey>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/servers", get(page)).route("/servers/{name}/restart", post(restart))
}

async fn page(visit: Visit) -> Shown {
    visit
        .show(|door, frame| {
            door.guard.rules()?;
            door.follow_servers();
            Ok(Servers {
                frame,
                endpoint: door.url().unwrap_or_default() + PATH,
                servers: door.proxy.survey(door),
            })
        })
        .await
}

async fn restart(Visit { door, caller, .. }: Visit, Path(name): Path<String>) -> Told {
    caller.needs(Role::Admin)?;
    let failed = |error| Failure::new(StatusCode::CONFLICT, format_args!("{error:#}"));
    blocking(move || door.proxy.restart(&door, &name).map_err(failed)).await?;
    told("The server is running.")
}
