//! The HTTP proxy: tunnels, and plain requests.
//!
//! A connection carries one plain request. Both sides are told so, and nothing after its body is passed on,
//! so a later request can never ride on this one's route.

use std::io::{self, BufRead, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use super::body::Body;
use super::dial::{Failure, Hop, Router};
use super::head::{Connection, Request, Response};
use super::relay;
use super::target::Target;
use super::wire::{Incoming, LINGER, invalid};

const SWITCHING_PROTOCOLS: u16 = 101;

pub(super) fn serve(mut client: Incoming, route: &Router) -> io::Result<()> {
    let (request, target, hop) = match accept(&mut client, route) {
        Ok(accepted) => accepted,
        Err(failure) => return client.close_with(&answer(&failure)),
    };
    match request {
        Some(plain) => plain.exchange(client, &target, &hop),
        None => match hop.open_tunnel(&target) {
            Ok(server) => {
                client.socket().write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
                relay::tunnel(client, server)
            }
            Err(failure) => client.close_with(&answer(&failure)),
        },
    }
}

/// With no plain request, the client wants a tunnel.
fn accept(client: &mut Incoming, route: &Router) -> Result<(Option<Plain>, Target, Hop), Failure> {
    let request = Request::read(client)
        .map_err(|error| Failure::Malformed(format!("the proxy cannot read the request: {error}")))?;
    let (plain, target) = understand(request)?;
    let hop = Hop::to(&target, route)?;
    Ok((plain, target, hop))
}

pub(super) fn understand(request: Request) -> Result<(Option<Plain>, Target), Failure> {
    let malformed = |why: &str| Failure::Malformed(why.to_owned());
    if request.method == "CONNECT" {
        let target = Target::parse(&request.target, None);
        return Ok((None, target.ok_or_else(|| malformed("CONNECT needs a host and a port"))?));
    }
    // To a lenient upstream proxy, this would be a tunnel.
    if request.method.eq_ignore_ascii_case("CONNECT") {
        return Err(malformed("CONNECT is written in capitals"));
    }
    let (target, path) = split_url(&request.target)
        .ok_or_else(|| malformed("the proxy needs a whole http:// URL; for anything else use CONNECT"))?;
    let body = Body::of(&request)
        .ok_or_else(|| malformed("a body needs either one Content-Length or chunked encoding"))?;
    Ok((Some(Plain { request, path, body }), target))
}

/// The path stays as the client spelled it, since it may be signed.
fn split_url(url: &str) -> Option<(Target, String)> {
    let (_, rest) = url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))?;
    let rest = rest.split('#').next()?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let target = Target::parse(authority.rsplit('@').next()?, Some(80))?;
    Some((target, if path.starts_with('/') { path.to_owned() } else { format!("/{path}") }))
}

pub(super) struct Plain {
    request: Request,
    path: String,
    body: Body,
}

impl Plain {
    pub(super) fn head(&self, target: &Target, proxy_login: Option<&str>) -> Vec<u8> {
        let Self { request: Request { method, version, fields, .. }, path, .. } = self;
        let authority = target.to_string();
        let host = authority.strip_suffix(":80").unwrap_or(&authority);
        let origin = proxy_login.map(|_| format!("http://{host}")).unwrap_or_default();
        let login = proxy_login.unwrap_or_default();
        let start = format!("{method} {origin}{path} HTTP/1.{version}\r\nHost: {host}\r\n{login}");
        fields.pass_on(start, if fields.names_upgrade() { Connection::Upgrade } else { Connection::Close })
    }

    /// Both directions run at once: a server may answer before the body, or ask for it.
    fn exchange(&self, mut client: Incoming, target: &Target, hop: &Hop) -> io::Result<()> {
        client.limit_time(None);
        let (to_client, mut to_server) = (client.socket(), &hop.socket);
        // A server that has gone shows in the lack of an answer.
        let _ = to_server.write_all(&self.head(target, hop.proxy_login.as_deref()));
        let (switch, switched) = mpsc::channel();
        let (uploading, upload_ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, move || {
                self.upload(client, to_server, &switched);
                drop(uploading);
            })?;
            let mut server = Incoming::new(to_server);
            match self.pass_heads(&mut server, to_client, switch) {
                Ok(connection) => {
                    relay::pass_all(&mut server, to_client);
                    if connection == Connection::Upgrade {
                        return Ok(());
                    }
                }
                Err(error) => {
                    let failure = Failure::Unreachable(format!("{target} gave no answer: {error}"));
                    let _ = ({ to_client }.write_all(&answer(&failure)), to_client.shutdown(Shutdown::Write));
                }
            }
            let _ = (to_server.shutdown(Shutdown::Both), upload_ended.recv_timeout(LINGER));
            to_client.shutdown(Shutdown::Both)
        })
    }

    fn upload(&self, mut client: Incoming, to_server: &TcpStream, switched: &Receiver<()>) {
        if self.body.pass(&mut client, to_server).is_err() {
            let _ = to_server.shutdown(Shutdown::Write);
        } else if client.fill_buf().is_ok_and(|more| !more.is_empty()) && switched.recv().is_ok() {
            return relay::pass_all(&mut client, to_server);
        }
        let _ = to_server.shutdown(if client.discard().is_ok() { Shutdown::Write } else { Shutdown::Both });
    }

    /// Passes on interim heads and the final one. `switch` lets the client's later bytes through.
    fn pass_heads(
        &self,
        server: &mut Incoming,
        mut to: &TcpStream,
        switch: Sender<()>,
    ) -> io::Result<Connection> {
        loop {
            let response = Response::read(server)?;
            let connection = match response.status {
                SWITCHING_PROTOCOLS if self.request.fields.names_upgrade() => Connection::Upgrade,
                SWITCHING_PROTOCOLS => return Err(invalid("it switched protocols unasked")),
                100..200 => Connection::Interim,
                _ => Connection::Close,
            };
            to.write_all(&response.fields.pass_on(response.status_line + "\r\n", connection))?;
            if connection == Connection::Upgrade {
                let _ = switch.send(());
            }
            if connection != Connection::Interim {
                return Ok(connection);
            }
        }
    }
}

fn answer(failure: &Failure) -> Vec<u8> {
    let (status, why) = match failure {
        Failure::Malformed(why) => ("400 Bad Request", why),
        Failure::Refused(why) => ("403 Forbidden", why),
        Failure::Unreachable(why) => ("502 Bad Gateway", why),
    };
    let fields = "Content-Type: text/plain; charset=utf-8\r\nConnection: close";
    format!("HTTP/1.1 {status}\r\n{fields}\r\nContent-Length: {}\r\n\r\n{why}\n", why.len() + 1).into_bytes()
}
