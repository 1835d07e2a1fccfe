use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::head::{MAX_HEAD_BYTES, Request, Response};
use super::*;
use creel_policy::confine::Route;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: keep-alive\r\n\r\nhello";
const CONNECT: &str = "CONNECT example.test:443 HTTP/1.1\r\n\r\n";
const ESTABLISHED: &str = "HTTP/1.1 200 Connection established\r\n\r\n";

/// Takes one connection.
fn server<T: Send + 'static>(
    work: impl FnOnce(TcpStream) -> T + Send + 'static,
) -> (SocketAddr, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (listener.local_addr().unwrap(), thread::spawn(move || work(listener.accept().unwrap().0)))
}

/// Sends each answer once it has heard the words that go with it, and gives all that it heard.
fn scripted(script: &'static [(&str, &str)]) -> (SocketAddr, JoinHandle<String>) {
    server(move |mut socket| {
        let mut heard = String::new();
        for (end, answer) in script {
            heard += &read_up_to(&mut socket, end);
            socket.write_all(answer.as_bytes()).unwrap();
        }
        socket.shutdown(Shutdown::Write).unwrap();
        heard + &rest(socket)
    })
}

/// Answers only after the end of what it is sent.
fn echo() -> SocketAddr {
    let work = |mut socket: TcpStream| {
        let mut heard = Vec::new();
        socket.read_to_end(&mut heard).and_then(|_| socket.write_all(&heard))
    };
    server(work).0
}

/// Also gives the hosts that it asked a route for.
fn proxy(route: Route) -> (SocketAddr, Receiver<String>) {
    let (ask, asked) = mpsc::channel();
    let route = move |host: &str, port| {
        let _ = ask.send(format!("{host} {port}"));
        route.clone()
    };
    (server(move |client| serve(client, &route)).0, asked)
}

fn direct(address: SocketAddr) -> SocketAddr {
    proxy(Route::Direct(vec![address])).0
}

/// Its port stays taken, with nothing listening, for as long as the socket lives.
fn dead_address() -> (SocketAddr, TcpStream) {
    let socket = TcpStream::connect(echo()).unwrap();
    (socket.local_addr().unwrap(), socket)
}

fn send(to: SocketAddr, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = TcpStream::connect(to).unwrap();
    socket.write_all(bytes.as_ref()).unwrap();
    socket
}

fn talk(to: SocketAddr, bytes: impl AsRef<[u8]>) -> String {
    let socket = send(to, bytes);
    socket.shutdown(Shutdown::Write).unwrap();
    rest(socket)
}

fn rest(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn read_up_to(socket: &mut TcpStream, end: &str) -> String {
    let (mut text, mut byte) = (String::new(), [0]);
    while !text.ends_with(end) {
        socket.read_exact(&mut byte).unwrap();
        text.push(byte[0].into());
    }
    text
}

fn socks(command: u8, address: &[u8]) -> Vec<u8> {
    [&[5, 1, 0, 5, command, 0], address, &[1, 187]].concat()
}

fn socks_reply(code: u8) -> String {
    String::from_utf8(vec![5, 0, 5, code, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap()
}

fn curl(scheme: &str, proxy: SocketAddr, args: &[&str]) -> String {
    let mut curl = Command::new("curl");
    curl.args(["-q", "-sS", "--noproxy", "", "-x", &format!("{scheme}://{proxy}")]).args(args);
    let output = curl.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn curl_gets_through_by_each_protocol() {
    for (scheme, option) in [("http", "-g"), ("http", "--proxytunnel"), ("socks5h", "-g")] {
        let (origin, heard) = scripted(&[("\r\n\r\n", OK)]);
        let (proxy, asked) = proxy(Route::Direct(vec![origin]));
        assert_eq!(curl(scheme, proxy, &[option, "http://example.test:81/a?b"]), "hello");
        assert!(heard.join().unwrap().starts_with("GET /a?b HTTP/1.1\r\nHost: example.test:81\r\n"));
        assert_eq!(asked.iter().collect::<Vec<_>>(), ["example.test 81"]);
    }
}

#[test]
fn curl_uploads_chunks_after_the_server_asks_for_them() {
    let (origin, heard) = scripted(&[("\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\n"), ("0\r\n\r\n", OK)]);
    let fields = ["-H", "Transfer-Encoding: chunked", "-H", "Expect: 100-continue"];
    let shown =
        curl("http", direct(origin), &[&fields[..], &["-id", "data", "http://example.test/"]].concat());
    assert!(shown.starts_with("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK") && shown.ends_with("hello"));
    assert!(heard.join().unwrap().ends_with("\r\n\r\n4\r\ndata\r\n0\r\n\r\n"));
}

#[test]
fn a_plain_request_loses_what_was_meant_for_the_proxy() {
    let (origin, heard) = scripted(&[("body", OK)]);
    let request = "POST http://me@EXAMPLE.test/a/../%2f HTTP/1.1\r\nHost: example.org\r\nProxy-Authorization: x\r\n\
        Connection: Own, Content-Length\r\nOwn: 1\r\nKeep-Alive: 5\r\nContent-Length: 4\r\nAccept: */*\r\n\r\nbody";
    assert_eq!(rest(send(direct(origin), request)), OK.replace("keep-alive", "close"));
    assert_eq!(
        heard.join().unwrap(),
        "POST /a/../%2f HTTP/1.1\r\nHost: example.test\r\nContent-Length: 4\r\nAccept: */*\r\n\
        Connection: close\r\n\r\nbody"
    );
}

#[test]
fn a_later_request_never_rides_on_the_first_ones_route() {
    for (ending, passed) in [
        ("\r\n", "\r\n\r\n"),
        ("Content-Length: 2\r\n\r\nab", "\r\n\r\nab"),
        (
            "Transfer-Encoding: chunked\r\n\r\n02;x\r\nab\r\n0\r\nSum:1\r\n\r\n",
            "\n2\r\nab\r\n0\r\nSum: 1\r\n\r\n",
        ),
        ("Transfer-Encoding: chunked\r\n\r\n2\r\nab", "\r\n\r\n2\r\nab"),
        ("Connection: upgrade\r\nUpgrade: websocket\r\n\r\n", "Upgrade\r\n\r\n"),
    ] {
        let (upstream, heard) = server(move |mut socket| {
            let heard = read_up_to(&mut socket, passed);
            socket.write_all(OK.as_bytes()).unwrap();
            heard + &rest(socket)
        });
        let (proxy, _) = proxy(Route::Upstream(format!("http://{upstream}")));
        let requests =
            format!("PUT http://example.test/ HTTP/1.1\r\n{ending}GET http://example.org/ HTTP/1.1\r\n\r\n");
        assert!(talk(proxy, requests).ends_with("Connection: close\r\n\r\nhello"));
        assert!(heard.join().unwrap().ends_with(passed), "{ending}");
    }
}

#[test]
fn an_upgrade_that_the_server_accepts_becomes_a_tunnel() {
    const SWITCH: &str =
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nhi";
    let (origin, heard) = scripted(&[("\r\n\r\n", SWITCH), ("ping", "pong")]);
    let request =
        "GET http://example.test/ HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nping";
    assert_eq!(talk(direct(origin), request), [SWITCH, "pong"].concat());
    assert!(heard.join().unwrap().ends_with("Upgrade: websocket\r\nConnection: Upgrade\r\n\r\nping"));
}

#[test]
fn a_tunnel_keeps_early_bytes_and_passes_on_a_half_close() {
    let bulk: String = (0..500_000).map(|number| format!("{number} ")).collect();
    assert!(talk(direct(echo()), [CONNECT, &bulk].concat()) == [ESTABLISHED, &bulk].concat());
}

#[test]
fn a_large_body_is_passed_up_to_its_last_byte() {
    let body = "x".repeat(3_000_000);
    let (origin, heard) = server(|mut socket| {
        read_up_to(&mut socket, "\r\n\r\n");
        socket.write_all(OK.as_bytes()).unwrap();
        rest(socket)
    });
    let head = format!("PUT http://example.test/ HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len());
    talk(direct(origin), [&head, &body, "more"].concat());
    assert!(heard.join().unwrap() == body);
}

#[test]
fn a_client_that_goes_away_ends_an_endless_download() {
    let (origin, sending) = server(|mut socket| io::copy(&mut io::repeat(1), &mut socket));
    let mut client = send(direct(origin), CONNECT);
    client.read_exact(&mut vec![0; 2_000_000]).unwrap();
    drop(client);
    assert!(sending.join().unwrap().is_err());
}

#[test]
fn socks_takes_names_and_both_kinds_of_address() {
    let ipv6 = [&[4][..], &[0; 15], &[1]].concat();
    for (address, host) in
        [(&b"\x03\x0cExample.test"[..], "example.test"), (&[1, 127, 0, 0, 1], "127.0.0.1"), (&ipv6, "::1")]
    {
        let (proxy, asked) = proxy(Route::Direct(vec![echo()]));
        assert_eq!(talk(proxy, [&socks(1, address)[..], b"early"].concat()), socks_reply(0) + "early");
        assert_eq!(asked.recv().unwrap(), format!("{host} 443"));
    }
}

#[test]
fn what_is_malformed_or_not_offered_is_refused_before_any_route() {
    let post = |fields: &str| format!("POST http://example.test/ HTTP/1.1\r\n{fields}\r\n\r\n").into_bytes();
    let bad = || "HTTP/1.1 400 ".to_owned();
    for (request, answer) in [
        (socks(2, &[1, 127, 0, 0, 1]), socks_reply(7)),
        (socks(3, &[1, 127, 0, 0, 1]), socks_reply(7)),
        (socks(1, &[9]), socks_reply(8)),
        (socks(1, b"\x03\x07a\r\nB: c"), socks_reply(1)),
        (vec![5, 1, 2], "\x05\u{fffd}".to_owned()),
        (vec![0x16, 3, 1], bad()),
        ("GET / HTTP/1.1\r\nHost: example.test\r\n\r\n".into(), bad()),
        ("GET https://example.test/ HTTP/1.1\r\n\r\n".into(), bad()),
        ("GET http://a%0d%0ab/ HTTP/1.1\r\n\r\n".into(), bad()),
        ("CONNECT example.test HTTP/1.1\r\n\r\n".into(), bad()),
        (post("Content-Length: 1\r\nTransfer-Encoding: chunked"), bad()),
        (post("Content-Length: 1\r\nContent-Length: 2"), bad()),
        (post("Content-Length: +1"), bad()),
        (post(&format!("Long: {}", "x".repeat(MAX_HEAD_BYTES))), bad()),
    ] {
        let (proxy, asked) = proxy(Route::Direct(Vec::new()));
        let heard = talk(proxy, &request);
        assert!(heard.starts_with(&answer), "{heard:?}");
        assert_eq!(asked.iter().count(), 0);
    }
}

#[test]
fn a_head_that_never_ends_is_given_up() {
    let route = |_: &str, _| Route::Refused("routed".into());
    let (proxy, _) = server(move |client| serve_within(Duration::from_millis(200), &client, &route));
    assert!(!rest(send(proxy, "GET http://example.test/ HTTP/1.1\r\n")).contains("routed"));
}

#[test]
fn a_route_that_leads_nowhere_is_explained() {
    let (dead, _keep) = dead_address();
    for (route, status, why, code) in [
        (Route::Refused("no\r\nX: y".into()), 403, "no\r\nX: y\n", 2),
        (Route::Failed("no address".into()), 502, "no address\n", 4),
        (Route::Direct(vec![dead]), 502, "example.test:443 cannot be reached", 4),
        (Route::Upstream(format!("http://me:secret@{dead}")), 502, "the upstream proxy cannot be reached", 4),
    ] {
        for request in [CONNECT, "GET http://example.test:443/ HTTP/1.1\r\n\r\n"] {
            let answer = talk(proxy(route.clone()).0, request);
            let (head, body) = answer.split_once("\r\n\r\n").unwrap();
            assert!(head.starts_with(&format!("HTTP/1.1 {status} ")) && !head.contains("X: y"), "{head}");
            assert!(body.starts_with(why) && !body.contains("secret"), "{body}");
        }
        assert_eq!(talk(proxy(route).0, socks(1, b"\x03\x0cexample.test")), socks_reply(code));
    }
}

#[test]
fn a_dead_address_gives_way_to_the_next() {
    let (dead, _keep) = dead_address();
    let (proxy, _) = proxy(Route::Direct(vec![dead, echo()]));
    assert_eq!(talk(proxy, [CONNECT, "hi"].concat()), [ESTABLISHED, "hi"].concat());
    let [a, b, c] = ["[::1]:1", "[::1]:2", "127.0.0.1:3"].map(|text| text.parse().unwrap());
    assert_eq!(dial::by_turns(&[a, b, c]), [a, c, b]);
}

#[test]
fn an_upstream_proxy_gets_the_name_and_the_login() {
    const LOGIN: &str = "Proxy-Authorization: Basic bWU6cEBzcw==\r\n";
    let through = |script, request: &str| {
        let (upstream, heard) = scripted(script);
        (
            talk(proxy(Route::Upstream(format!("http://me:p%40ss@{upstream}"))).0, request),
            heard.join().unwrap(),
        )
    };
    let (answer, heard) = through(
        &[("\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\nhi")],
        "CONNECT [::1]:22 HTTP/1.1\r\n\r\nho",
    );
    assert_eq!(answer, [ESTABLISHED, "hi"].concat());
    assert_eq!(heard, format!("CONNECT [::1]:22 HTTP/1.1\r\nHost: [::1]:22\r\n{LOGIN}\r\nho"));

    let (answer, heard) = through(&[("\r\n\r\n", OK)], "GET http://example.test?a HTTP/1.1\r\n\r\n");
    assert!(answer.ends_with("hello"));
    assert!(
        heard.starts_with(&format!("GET http://example.test/?a HTTP/1.1\r\nHost: example.test\r\n{LOGIN}"))
    );

    let (answer, heard) = through(&[("\r\n\r\n", "HTTP/1.1 403 No\r\n\r\n")], &[CONNECT, "early"].concat());
    assert!(answer.starts_with("HTTP/1.1 403 ") && !heard.contains("early"));
}

#[test]
fn a_peer_that_vanishes_is_found_out() {
    let (target, address) = (target::Target::new("example.test", 443).unwrap(), echo());
    let hop = dial::Hop::to(&target, &|_, _| Route::Direct(vec![address])).unwrap();
    assert_eq!(rustix::net::sockopt::socket_keepalive(&hop.socket), Ok(true));
}

fn pieces() -> impl Strategy<Value = Vec<u8>> {
    let words = "http://|example.test|[::1]|:|80|/|@|%0a|é|\r\n|\n|\r| |0|ffffffffffffffff|;|chunked|A: b|\
        Content-Length: |Transfer-Encoding: |Connection: |\x05\x01\0\x03";
    let word = prop::sample::select(words.split('|').map(Vec::from).collect::<Vec<_>>());
    let piece = prop_oneof![9 => word, 1 => any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_input_panics_a_parser_or_breaks_a_line(url in pieces(), fields in pieces()) {
        let _ = (socks::read_request(&mut &url[..]), body::chunk_size(&mut &url[..]), body::trailer(&mut &url[..]));
        for start in ["", "CONNECT ", "GET http://", "GET http://example.test/", "HTTP/1.1 200 "] {
            let bytes = [start.as_bytes(), &url, b" HTTP/1.1\r\n", &fields, b"\r\n\r\n"].concat();
            let _ = Response::read(&mut &bytes[..]);
            if let Ok(Ok((Some(plain), target))) = Request::read(&mut &bytes[..]).map(http::understand) {
                let head = plain.head(&target, Some(""));
                let text = String::from_utf8_lossy(&head);
                prop_assert!(!text.replace("\r\n", "").contains(['\r', '\n']));
                prop_assert_eq!(text.find("\r\n\r\n"), Some(text.len() - 4));
                let (_, again) = http::understand(Request::read(&mut &head[..]).unwrap()).unwrap();
                prop_assert_eq!(again, target);
            }
        }
    }
}
