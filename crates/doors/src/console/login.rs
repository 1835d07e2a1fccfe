//! Logging in, by the link from `creel console` or by a token, and out.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use serde::Deserialize;

use super::html;
use crate::http::{Caller, Credentials, Failure, Peer, Role, Site};
use crate::socket::Door;

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage<'a> {
    next: &'a str,
    problem: Option<&'a str>,
    is_hub: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Given {
    pub(super) token: String,
    next: String,
    #[serde(skip)]
    is_hub: bool,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/login", get(page).post(by_token))
        // A look at the headers must not use the link up.
        .route("/login/{code}", get(by_link).head(async || ()))
        .route("/logout", post(log_out))
}

async fn page(Query(given): Query<Given>) -> Result<impl IntoResponse, Failure> {
    given.page(StatusCode::OK, None)
}

async fn by_link(
    State(door): State<Arc<Door>>,
    Extension(site): Extension<Site>,
    Extension(peer): Extension<Option<Peer>>,
    Path(code): Path<String>,
    earlier: Result<Caller, Failure>,
) -> Result<Response, Failure> {
    match (door.access.logins.use_link(&code, || peer.is_some_and(Peer::is_own)), earlier) {
        (Some(caller), _) => log_in(&door, site, caller, "/"),
        // `creel console` has opened the link, and now its printed copy is clicked.
        (None, Ok(_)) => Ok(Redirect::to("/").into_response()),
        (None, Err(_)) => Given::default().page(
            StatusCode::UNAUTHORIZED,
            Some("That link has been used, or has expired. Run creel console for a new one."),
        ),
    }
}

async fn by_token(
    State(door): State<Arc<Door>>,
    Extension(site): Extension<Site>,
    Form(given): Form<Given>,
) -> Result<Response, Failure> {
    match door.access.tokens.holder(&given.token) {
        Some(caller) if caller.role >= Role::Viewer => log_in(&door, site, caller, given.next()),
        Some(_) => given.page(StatusCode::FORBIDDEN, Some("An agent's token does not open the console.")),
        None => given.page(StatusCode::UNAUTHORIZED, Some("That token is unknown, or has been revoked.")),
    }
}

async fn log_out(
    State(door): State<Arc<Door>>,
    Extension(site): Extension<Site>,
    caller: Caller,
) -> impl IntoResponse {
    door.access.logins.end(&caller);
    farewell(site)
}

fn log_in(door: &Door, site: Site, caller: Caller, next: &str) -> Result<Response, Failure> {
    Ok(welcome(site, &door.access.logins.begin(caller, site.is_direct)?, next))
}

/// The key travels as the fragment, which a browser sends to no server.
pub(super) fn welcome(site: Site, given: &Credentials, next: &str) -> Response {
    let cookie = [(SET_COOKIE, site.cookie(Some(&given.cookie)))];
    (cookie, Redirect::to(&format!("{next}#key={}", given.key))).into_response()
}

pub(super) fn farewell(site: Site) -> Response {
    ([(SET_COOKIE, site.cookie(None))], StatusCode::NO_CONTENT).into_response()
}

impl Given {
    pub(super) fn at_hub(self) -> Self {
        Self { is_hub: true, ..self }
    }

    pub(super) fn page(&self, status: StatusCode, problem: Option<&str>) -> Result<Response, Failure> {
        Ok((status, html(&LoginPage { next: self.next(), problem, is_hub: self.is_hub })?).into_response())
    }

    /// The key goes wherever this leads, so it is a page of ours or nothing.
    pub(super) fn next(&self) -> &str {
        let is_plain = self.next.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\#".contains(&byte));
        let is_ours = self.next.strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        if is_plain && is_ours { &self.next } else { "/" }
    }
}
