//! MCP over streamable HTTP. `docs/mcp.md` explains the design.

mod context;
mod server;
mod tool;
mod viewer;
mod vouchers;
mod witness;

use std::sync::Arc;

use axum::Router;
use creel_policy::Settings;

use self::tool::Server;
pub(crate) use self::viewer::Viewer;
pub(crate) use self::vouchers::{Vouched, Vouchers};
pub(crate) use self::witness::hold_status;
use crate::socket::Door;

const SERVERS: [&Server; 2] = [&witness::SERVER, &context::SERVER];

/// The name and the path of each server that a client is wired to.
pub(crate) fn offered(_: &Settings) -> Vec<(&'static str, &'static str)> {
    SERVERS.iter().map(|server| (server.name, server.path)).collect()
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    SERVERS.into_iter().fold(Router::new(), |router, own| router.route(own.path, server::route(own)))
}
