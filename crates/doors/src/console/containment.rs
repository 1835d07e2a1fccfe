//! The controls that contain a session or the machine, and lift that.

use std::sync::Arc;

use axum::routing::post;
use axum::{Form, Router};
use creel_guard::Restraint;
use serde::Deserialize;

use super::{Told, Visit, told};
use crate::http::blocking;
use crate::socket::Door;
use crate::words::counted;

#[derive(Deserialize)]
struct Order {
    /// With none, it is about the machine.
    session: Option<String>,
    restraint: Restraint,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Lifting {
    session: Option<String>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/containments", post(contain)).route("/containments/lift", post(lift))
}

async fn contain(Visit { door, caller, .. }: Visit, Form(order): Form<Order>) -> Told {
    let Order { session, restraint, reason } = order;
    let what =
        format!("The {} is {}.", if session.is_some() { "session" } else { "machine" }, restraint.name());
    match blocking(move || caller.contain(&door, session, restraint, reason)).await? {
        0 => told(what),
        stopped => told(format!("{what} Stopped {}.", counted(stopped, "command", "commands"))),
    }
}

async fn lift(Visit { door, caller, .. }: Visit, Form(Lifting { session }): Form<Lifting>) -> Told {
    let lifted = blocking(move || caller.lift(&door, session.as_deref())).await?;
    told(if lifted.is_empty() { "That was lifted already." } else { "Lifted." })
}
