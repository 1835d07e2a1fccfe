//! Who made a request, by its bearer token or its login.

use std::sync::Arc;

use anyhow::Context;
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, COOKIE, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use futures_util::FutureExt;
use futures_util::future::{pending, select_all};
use tokio::sync::watch;
use tokio::time::sleep_until;

use super::{Deadline, Role, Site};
use crate::http::Failure;
use crate::socket::Door;

/// Carries the part of a login that is no cookie.
const KEY_HEADER: &str = "creel-key";

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) name: String,
    pub(crate) role: Role,
    /// `api` for a bearer token, and `console` for a login.
    pub(crate) via: &'static str,
    /// The id of its token. Empty for the owner's link.
    pub(crate) token: String,
    /// The login's id, which is no secret.
    pub(crate) login: Option<String>,
    pub(super) expires: Option<Deadline>,
    /// Of the token and of the login. When one closes, the caller has no more access.
    pub(super) lifelines: Vec<watch::Receiver<()>>,
}

impl Caller {
    pub(super) fn new(name: String, role: Role, lifelines: Vec<watch::Receiver<()>>) -> Self {
        Self { name, role, via: "api", token: String::new(), login: None, expires: None, lifelines }
    }

    pub(crate) fn needs(&self, role: Role) -> Result<(), Failure> {
        if self.role >= role {
            return Ok(());
        }
        let message = format!(
            "this needs the role `{role}`, and `{}` has `{}`; the owner can run `creel token create --role {role}`",
            self.name, self.role
        );
        Err(Failure::new(StatusCode::FORBIDDEN, message))
    }

    pub(super) fn by_login(self, parts: &Parts, has_key: bool) -> Result<Self, Failure> {
        if parts.method.is_safe() || has_key && parts.headers.contains_key(ORIGIN) {
            return Ok(self);
        }
        let message = "a login's cookie alone only reads; to change anything, log in again in this browser";
        Err(Failure::new(StatusCode::FORBIDDEN, message))
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.lifelines.iter().all(|line| line.has_changed().is_ok())
            && !self.expires.is_some_and(Deadline::has_passed)
    }

    /// Resolves once the token is revoked or the login is over.
    pub(crate) async fn ended(self) {
        let closed =
            self.lifelines.into_iter().map(|mut line| async move { _ = line.changed().await }.boxed());
        let expired =
            self.expires.map_or(pending().boxed(), |expires| sleep_until(expires.steady.into()).boxed());
        select_all(closed.chain([expired])).await;
    }
}

impl FromRequestParts<Arc<Door>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Failure> {
        let (headers, unknown) = (&parts.headers, |message| Failure::new(StatusCode::UNAUTHORIZED, message));
        if let Some(token) = bearer(headers) {
            let holder = door.access.tokens.holder(token);
            return holder.ok_or_else(|| match door.access.tokens.find(token) {
                Some(_) => {
                    Failure::new(StatusCode::FORBIDDEN, "a helper's token opens only its host's inbox")
                }
                None => unknown("that token is unknown or revoked; the owner can run `creel token create`"),
            });
        }
        let (site, (cookies, key)) = (site_of(parts)?, offered_login(parts)?);
        let (caller, has_key) = (cookies.into_iter())
            .find_map(|cookie| door.access.logins.find(cookie, key, site.is_direct))
            .ok_or_else(|| unknown("log in with `creel console`, or send `Authorization: Bearer TOKEN`"))?;
        caller.by_login(parts, has_key)
    }
}

pub(super) fn site_of(parts: &Parts) -> anyhow::Result<Site> {
    parts.extensions.get().copied().context("the request was not screened")
}

/// The cookies and the key. Another port's page can add a cookie of the same name, so each is to be tried.
pub(super) fn offered_login(parts: &Parts) -> anyhow::Result<(Vec<&str>, &str)> {
    let name = site_of(parts)?.cookie_name();
    // Other programs' cookies on this host need not be ASCII.
    let pairs =
        parts.headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let cookies =
        pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&name)?.strip_prefix('='));
    Ok((cookies.collect(), text(&parts.headers, KEY_HEADER)))
}

/// A proxy in front may add an `Authorization` of another scheme.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, AUTHORIZATION.as_str()).split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
