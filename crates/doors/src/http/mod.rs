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

pub(crate) use self::access::{Access, Caller, Site, bearer, header, random_hex};
pub use self::access::{Role, Token};
pub(crate) use self::changes::Changes;
pub(crate) use self::failure::{Failure, blocking};
pub(crate) use self::record::{Verification, Verified, export};
pub use self::server::HttpServer;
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
    routes(&door)
        .layer(middleware::from_fn_with_state((door.clone(), address), access::screen))
        .with_state(door)
}
