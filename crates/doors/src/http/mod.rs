//! The daemon's HTTP address. The runtime has one thread, so whatever waits goes through [`blocking`].

mod access;
mod actions;
mod body;
mod changes;
pub(crate) mod client;
mod failure;
mod holds;
mod record;
mod room;
mod server;
mod trial;

use std::sync::Arc;

use axum::{Router, middleware};

pub(crate) use self::access::{
    Access, Caller, Credentials, Deadline, Site, bearer, ensure_name, gather_at_hub, header, random_hex,
    screen, secret,
};
pub use self::access::{Role, Token};
pub(crate) use self::body::read_body;
use self::body::{MAX_BODY_BYTES, gather};
pub(crate) use self::changes::{Changes, UNBUFFERED};
pub(crate) use self::failure::{Failure, blocking, encode};
pub(crate) use self::holds::{latest_about, made_whole};
pub(crate) use self::record::{Verification, Verified, export};
pub(crate) use self::room::{Capacity, Room, Seat};
pub use self::server::HttpServer;
pub(crate) use self::server::{Peer, accept, converse, listen, most_files};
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
        .layer(middleware::map_request(|request| gather(request, MAX_BODY_BYTES)))
        .layer(middleware::from_fn(move |request, next| screen(request, next, address, public())))
        .with_state(door)
}
