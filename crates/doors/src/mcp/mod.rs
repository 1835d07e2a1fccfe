//! MCP over streamable HTTP. `docs/mcp.md` explains the design.

mod context;
pub(crate) mod proxy;
mod server;
mod tool;
mod viewer;
mod vouchers;
mod witness;

use std::sync::Arc;

use axum::Router;
use creel_policy::Settings;
use creel_policy::mcp::PROXY_NAME;

use self::tool::Server;
pub(crate) use self::viewer::Viewer;
pub(crate) use self::vouchers::{Vouched, Vouchers};
pub(crate) use self::witness::hold_status;
use crate::socket::Door;

const SERVERS: [&Server; 2] = [&witness::SERVER, &context::SERVER];

/// The name and the path of each server that a client is wired to.
pub(crate) fn offered(settings: &Settings) -> Vec<(&'static str, &'static str)> {
    let has_upstream = !settings.mcp_servers.is_empty();
    every_server().filter(|(name, _)| has_upstream || *name != PROXY_NAME).collect()
}

pub(crate) fn every_server() -> impl Iterator<Item = (&'static str, &'static str)> {
    SERVERS.iter().map(|server| (server.name, server.path)).chain([(PROXY_NAME, proxy::PATH)])
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    let proxied = Router::new().route(proxy::PATH, proxy::service());
    SERVERS.into_iter().fold(proxied, |router, own| router.route(own.path, server::route(own)))
}
