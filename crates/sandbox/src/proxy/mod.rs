//! The only way out of a filtered network: an HTTP and SOCKS5 proxy on one port.
//!
//! It holds no policy and resolves no target's name. It asks for a route, and obeys.

mod body;
mod dial;
mod head;
mod http;
mod relay;
mod socks;
#[cfg(target_os = "linux")]
mod splice;
mod target;
#[cfg(test)]
mod tests;
mod wire;

use std::io::BufRead;
use std::net::TcpStream;
use std::time::Duration;

use self::dial::Router;
use self::wire::Incoming;

/// How long a client may take to say what it wants.
const HEAD_TIME: Duration = Duration::from_secs(30);

/// Handles one connection to its end. `route` gets a name in lower case, or an address with no brackets.
///
/// It wants a thread of its own, in which it may leave `SIGPIPE` blocked.
pub(crate) fn serve(client: TcpStream, route: &Router) {
    serve_within(HEAD_TIME, &client, route);
}

fn serve_within(head_time: Duration, client: &TcpStream, route: &Router) {
    // On macOS an accepted socket takes over its listener's mode.
    let _ = (client.set_nonblocking(false), client.set_nodelay(true));
    // The client is on this machine, where a default that paces, such as BBR, only halves the throughput.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_congestion(client, "reno");
    let mut from_client = Incoming::new(client);
    from_client.limit_time(Some(head_time));
    // An error means that the client has gone, so there is nobody to tell.
    let _ = match from_client.fill_buf() {
        Ok([socks::VERSION, ..]) => socks::serve(from_client, route),
        Ok([_, ..]) => http::serve(from_client, route),
        Ok([]) | Err(_) => Ok(()),
    };
}
