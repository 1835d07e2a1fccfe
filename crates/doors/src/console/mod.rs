//! The web console. A page is a template that extends `page.html`, a handler that calls
//! [`Visit::show`], and a line in `frame.rs`'s navigation.

mod agents;
mod approvals;
mod assets;
mod behaviour;
mod card;
mod chart;
mod containment;
mod conversations;
mod devices;
mod diff;
pub(crate) mod filters;
mod frame;
mod helpers;
mod hub;
mod live;
mod login;
mod overview;
mod plot;
mod record;
mod rules;
mod servers;
mod timeline;
mod undo;

use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Html;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};

pub(crate) use self::card::{Card, LinkCard};
pub use self::diff::Line;
pub(crate) use self::diff::compare;
use self::frame::{Frame, Visit};
pub(crate) use self::hub::routes as hub_routes;
use crate::http::Failure;
use crate::socket::Door;

type Shown = Result<Html<String>, Failure>;
/// What a page's script shows after it has sent a form.
type Told = Result<Json<Value>, Failure>;

/// What a change of rules would have done.
#[derive(Template)]
#[template(path = "replayed.html")]
struct RulePreview(creel_guard::Replayed);

impl RulePreview {
    /// Each with its tone and its words.
    fn sides(&self) -> Vec<(&str, &str, &[creel_guard::Group])> {
        vec![
            ("deny", "newly stopped by", &self.0.stopped),
            ("allow", "no longer stopped by", &self.0.allowed),
        ]
    }
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .merge(overview::routes())
        .merge(approvals::routes())
        .merge(conversations::routes())
        .merge(behaviour::routes())
        .merge(agents::routes())
        .merge(containment::routes())
        .merge(devices::routes())
        .merge(rules::routes())
        .merge(servers::routes())
        .merge(helpers::routes())
        .merge(undo::routes())
        .merge(record::routes())
        .merge(live::routes())
        .merge(login::routes())
        .merge(assets::routes())
        .fallback(async || missing("there is nothing at this address"))
        .layer(middleware::from_fn(frame::explain_failure))
}

pub(crate) fn html(template: &impl Template) -> Shown {
    Ok(Html(template.render()?))
}

fn told(message: impl AsRef<str>) -> Told {
    Ok(Json(json!({ "message": message.as_ref() })))
}

fn missing(message: &str) -> Failure {
    Failure::new(StatusCode::NOT_FOUND, message)
}
