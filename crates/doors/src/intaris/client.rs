//! Who makes a request, and which sessions that lets it see.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::KEY_PREFIX;
use super::sessions::Session;
use crate::http::client::JSON;
use crate::http::{Caller, Failure, Role, bearer, blocking, encode, header};
use crate::socket::Door;

pub(super) type Reply = Result<Response, Failure>;

pub(super) struct Client {
    pub(super) door: Arc<Door>,
    pub(super) caller: Caller,
    /// `X-Agent-Id` and `X-User-Id`. They are only the client's word.
    pub(super) agent: Option<String>,
    pub(super) user: Option<String>,
}

impl FromRequestParts<Arc<Door>> for Client {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, door: &Arc<Door>) -> Result<Self, Failure> {
        let given = |name| Some(header(&parts.headers, name)).filter(|text| !text.is_empty());
        let key = bearer(&parts.headers).or_else(|| given("x-api-key"));
        let caller = key.and_then(|key| door.access.tokens.holder(key)).ok_or_else(|| {
            let message =
                "the API key is missing, unknown or revoked; `creel token create --role agent` makes one";
            Failure::new(StatusCode::UNAUTHORIZED, message)
        })?;
        let (agent, user) = (given("x-agent-id").map(name), given("x-user-id").map(name));
        Ok(Self { door: door.clone(), caller, agent, user })
    }
}

impl Client {
    /// Does the work, and encodes what it gives, off the runtime's thread.
    pub(super) async fn serve<T: Serialize>(
        self,
        work: impl FnOnce(&Self) -> Result<T, Failure> + Send + 'static,
    ) -> Reply {
        blocking(move || encoded(&work(&self)?)).await
    }

    pub(super) async fn serve_body<Body: DeserializeOwned, T: Serialize>(
        self,
        body: Bytes,
        work: impl FnOnce(&Self, Body) -> Result<T, Failure> + Send + 'static,
    ) -> Reply {
        self.serve(move |client| {
            client.door.notifiers.void_links_in(&client.door.guard, &body);
            work(client, decoded(&body)?)
        })
        .await
    }

    /// The guard's key for a session of this token.
    pub(super) fn key(&self, id: &str) -> String {
        format!("{KEY_PREFIX}{}:{id}", self.caller.token)
    }

    pub(super) fn owns(&self, key: &str) -> bool {
        key.starts_with(&self.key(""))
    }

    pub(super) fn may_read(&self, key: &str) -> bool {
        self.owns(key) || self.caller.role >= Role::Viewer
    }

    pub(super) fn own_session(&self, id: &str) -> Result<Arc<Session>, Failure> {
        self.door.intaris.sessions.get(&self.key(id)).ok_or_else(unknown_session)
    }

    /// Its own, or for a viewer and above also another token's, by its id or its key.
    pub(super) fn any_session(&self, id: &str) -> Result<Arc<Session>, Failure> {
        let own = self.own_session(id);
        if own.is_ok() || self.caller.role < Role::Viewer {
            return own;
        }
        match &self.door.intaris.sessions.called(id)[..] {
            [] => own,
            [only] => Ok(only.clone()),
            [first, ..] => {
                let message =
                    format!("several tokens have a session of that id; give its key, such as {}", first.key);
                Err(Failure::new(StatusCode::CONFLICT, message))
            }
        }
    }

    /// A client that was given too strong a token must still not be able to let its own agent through.
    pub(super) fn needs_say_over(&self, key: &str) -> Result<(), Failure> {
        self.caller.needs(Role::Approver)?;
        let message =
            "a token has no say over its own sessions; use another approver's token, or the console";
        if self.owns(key) { Err(Failure::new(StatusCode::FORBIDDEN, message)) } else { Ok(()) }
    }
}

pub(super) fn encoded(value: &impl Serialize) -> Reply {
    Ok(([JSON], encode(value)?).into_response())
}

pub(super) fn decoded<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| invalid(format!("the body cannot be read: {error}")))
}

pub(super) fn invalid(message: impl ToString) -> Failure {
    Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message)
}

/// The client's name for an agent, a user or a channel, as it may be recorded.
pub(super) fn name(given: &str) -> String {
    const MAX_CHARS: usize = 128;
    kept(given, MAX_CHARS)
}

/// Redacted and cut, since refusing a long text would block all of a session's calls.
pub(super) fn kept(text: &str, most_chars: usize) -> String {
    creel_record::redact_text(text.trim()).chars().take(most_chars).collect()
}

fn unknown_session() -> Failure {
    let message =
        "this token has no such session; `POST /api/v1/intention` makes one, as does `/new` in OpenClaw";
    Failure::new(StatusCode::NOT_FOUND, message)
}
