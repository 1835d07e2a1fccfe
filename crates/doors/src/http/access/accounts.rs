//! Who made a request to a hub. A login has the same two parts as on one machine, and is kept in the database.

use std::sync::Arc;

use anyhow::Result;
use axum::body::HttpBody;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use creel_store::team::{Login, Person};

use super::caller::{offered_login, site_of};
use super::logins::Credentials;
use super::{Caller, bearer, secret};
use crate::http::{Failure, MAX_BODY_BYTES, gather};
use crate::hub::Hub;

/// A hub keeps thousands of connections, so someone without an account may send little more than a token.
const MAX_STRANGERS_BYTES: usize = 16 << 10;

impl FromRequestParts<Arc<Hub>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self, Failure> {
        let unknown = || {
            Failure::new(
                StatusCode::UNAUTHORIZED,
                "log in with your token; an admin gets you one with `creel hub people add`",
            )
        };
        if let Some(token) = bearer(&parts.headers) {
            return hub.holder(token).await?.ok_or_else(unknown);
        }
        let (site, (cookies, key)) = (site_of(parts)?, offered_login(parts)?);
        let cookies: Vec<String> = cookies.into_iter().map(secret::hash).collect();
        let (person, login) = hub.team.login(&cookies, site.is_direct).await?.ok_or_else(unknown)?;
        let caller = Self { via: "console", login: Some(login.id), ..caller_of(person)? };
        caller.by_login(parts, login.key == secret::hash(key))
    }
}

impl Hub {
    pub(crate) async fn holder(&self, token: &str) -> Result<Option<Caller>> {
        self.team.holder(&secret::hash(token)).await?.map(caller_of).transpose()
    }

    pub(crate) async fn log_in(&self, caller: &Caller, is_direct: bool) -> Result<Credentials> {
        let (id, given) = Credentials::generate()?;
        let login =
            Login { id, cookie: secret::hash(&given.cookie), key: secret::hash(&given.key), is_direct };
        Ok(self.team.log_in(&caller.name, &login).await.map(|()| given)?)
    }
}

pub(crate) async fn gather_at_hub(State(hub): State<Arc<Hub>>, request: Request) -> Result<Request, Failure> {
    if request.size_hint().upper().is_some_and(|bytes| bytes <= MAX_STRANGERS_BYTES as u64) {
        return gather(request, MAX_STRANGERS_BYTES).await;
    }
    let (mut parts, body) = request.into_parts();
    let caller = Caller::from_request_parts(&mut parts, &hub).await;
    let limit = if caller.is_ok() { MAX_BODY_BYTES } else { MAX_STRANGERS_BYTES };
    gather(Request::from_parts(parts, body), limit).await.map_err(|unread| caller.err().unwrap_or(unread))
}

fn caller_of(Person { name, role, .. }: Person) -> Result<Caller> {
    Ok(Caller::new(name, role.parse()?, Vec::new()))
}
