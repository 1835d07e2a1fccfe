//! Fathom's routes for the tokens that each open one host's inbox.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{delete, get};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::inbox::{Created, Daemon};
use crate::http::{Caller, Failure, Role, Token, blocking};
use crate::socket::Door;

#[derive(Deserialize)]
struct NewToken {
    name: Option<String>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/v1/admin/helpers/{host}/tokens", get(list_tokens).post(create_token))
        .route("/v1/admin/helpers/{host}/tokens/{id}", delete(revoke_token))
}

async fn create_token(
    State(door): Daemon,
    caller: Caller,
    Path(host): Path<String>,
    Json(new): Json<NewToken>,
) -> Created {
    caller.needs(Role::Admin)?;
    let name = new.name.filter(|name| !name.trim().is_empty());
    let (token, secret) = blocking(move || {
        let created = door.access.tokens.create_for_host(door.guard.recorder(), &host, name, &caller.name);
        created.map_err(|error| Failure::new(StatusCode::BAD_REQUEST, format_args!("{error:#}")))
    })
    .await?;
    let mut shown = shown(&token);
    shown["token"] = secret.into();
    Ok((StatusCode::CREATED, Json(shown)))
}

async fn list_tokens(
    State(door): Daemon,
    caller: Caller,
    Path(host): Path<String>,
) -> Result<Json<Value>, Failure> {
    caller.needs(Role::Admin)?;
    Ok(Json(
        door.access
            .tokens
            .list()
            .iter()
            .filter(|token| token.host.as_ref() == Some(&host))
            .map(shown)
            .collect(),
    ))
}

async fn revoke_token(
    State(door): Daemon,
    caller: Caller,
    Path((host, id)): Path<(String, String)>,
) -> Result<Json<Value>, Failure> {
    caller.needs(Role::Admin)?;
    if !door.access.tokens.list().iter().any(|token| token.id == id && token.host.as_ref() == Some(&host)) {
        return Err(Failure::new(
            StatusCode::NOT_FOUND,
            "this host has no token with that id; list its tokens",
        ));
    }
    blocking(move || Ok(door.access.tokens.revoke(door.guard.recorder(), &id, &caller.name)?)).await?;
    Ok(Json(json!({ "deleted": true })))
}

fn shown(Token { id, name, host, created, .. }: &Token) -> Value {
    json!({ "id": id, "name": name, "scopes": ["helper"], "helper_host": host, "created_at": created })
}
