//! The daemon's HTTP address. The runtime has one thread, so whatever waits goes through [`blocking`].

mod access;
mod actions;
mod changes;
mod failure;
mod record;
mod server;
mod trial;

use std::sync::Arc;

use axum::{Router, middleware};

pub(crate) use self::access::{
    Access, Caller, Credentials, Site, bearer, ensure_name, header, random_hex, screen, secret,
};
pub use self::access::{Role, Token};
pub(crate) use self::changes::Changes;
pub(crate) use self::failure::{Failure, blocking};
pub(crate) use self::record::{Verification, Verified, export};
pub use self::server::HttpServer;
pub(crate) use self::server::converse;
pub(crate) use self::trial::{Tried, TriedEffect, try_call, workspace};
use crate::socket::Door;

fn routes(door: &Arc<Door>) -> Router<Arc<Door>> {
    Router::new()
        // Each door's own.
        .merge(crate::api::routes(door))
        .merge(crate::console::routes())
        .merge(crate::dispatch::routes())
        .merge(crate::intaris::routes())
        .merge(crate::mcp::routes())
        .merge(crate::notify::routes())
        .merge(crate::socket::remote::routes())
}

fn app(door: Arc<Door>, address: std::net::SocketAddr) -> Router {
    let asked = door.clone();
    let public = move || asked.guard.settings(|settings| settings.public_url.clone());
    routes(&door)
        .layer(middleware::from_fn(move |request, next| screen(request, next, address, public())))
        .with_state(door)
}
