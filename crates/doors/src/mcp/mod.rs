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
use creel_guard::Guard;
use creel_policy::mcp::PROXY_NAME;

pub(crate) use self::server::serve;
use self::tool::Server;
pub(crate) use self::viewer::Viewer;
pub(crate) use self::vouchers::{Vouched, Vouchers};
pub(crate) use self::witness::hold_status;
use crate::lent;
use crate::socket::Door;

const SERVERS: [&Server; 2] = [&witness::SERVER, &context::SERVER];

/// The name and the path of each server that a client is wired to.
pub(crate) fn offered(guard: &Guard) -> Vec<(&'static str, &'static str)> {
    let has_tools = |name| match name {
        PROXY_NAME => guard.settings(|settings| !settings.mcp_servers.is_empty()),
        lent::SERVER => guard.has_devices(),
        _ => true,
    };
    every_server().filter(|(name, _)| has_tools(*name)).collect()
}

pub(crate) fn every_server() -> impl Iterator<Item = (&'static str, &'static str)> {
    SERVERS
        .iter()
        .map(|server| (server.name, server.path))
        .chain([(PROXY_NAME, proxy::PATH), (lent::SERVER, lent::PATH)])
}

pub(crate) fn routes() -> Router<Arc<Door>> {
    let proxied = Router::new().route(proxy::PATH, proxy::service()).route(lent::PATH, lent::route());
    SERVERS.into_iter().fold(proxied, |router, own| router.route(own.path, server::route(own)))
}
