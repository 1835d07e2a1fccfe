//! The web console.

mod assets;
pub(crate) mod filters;
mod login;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::response::Html;

use crate::http::Failure;
use crate::socket::Door;

pub(crate) fn routes() -> Router<Arc<Door>> {
    Router::new().merge(assets::routes()).merge(login::routes())
}

pub(crate) fn html(template: &impl Template) -> Result<Html<String>, Failure> {
    Ok(Html(template.render()?))
}
