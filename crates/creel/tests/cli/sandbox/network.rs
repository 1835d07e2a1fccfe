//! All traffic goes to servers of these tests, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::{Arc, Mutex};
use std::thread;

use super::{Host, MACHINES, Machine};
use crate::{assert_has, until};

const FILTERED: &str = "network = \"filtered\"\n";

/// Answers every request, as a site or as a proxy, and keeps the first line of each.
struct Server {
    port: u16,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn new() -> Self {
        let (listener, heard) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let server = Self { port: listener.local_addr().unwrap().port(), heard: heard.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let head: Vec<String> = BufReader::new(&client)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                heard.lock().unwrap().push(head.first().cloned().unwrap_or_default());
                let _ = (&client)
                    .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\nConnection: close\r\n\r\nserved\n");
            }
        });
        server
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }
}

/// Directly, and through the proxy in each of its three ways.
fn fetches(port: u16) -> [String; 4] {
    ["--noproxy '*'", "--noproxy ''", "--noproxy '' --proxytunnel", "--noproxy '' --proxy $ALL_PROXY"]
        .map(|way| format!("curl -fsS {way} http://localhost:{port}/"))
}

#[test]
fn a_filtered_network_reaches_a_private_address_only_if_allowed() {
    for machine in MACHINES {
        let (server, host) = (Server::new(), Host::new(machine, ""));
        assert_eq!(host.unseen(&fetches(server.port)[0]).ok(), "served\n");
        host.configure(&format!("{FILTERED}[[rule]]\nname = \"all\"\nverdict = \"allow\"\nhost = \"*\""));
        for fetch in fetches(server.port) {
            host.unseen(&fetch).failed(&["creel: "]);
        }
        assert_eq!(server.heard().len(), 1, "{machine:?}");

        host.configure(&format!(
            "{FILTERED}[[rule]]\nname = \"local\"\nverdict = \"allow\"\nhost = \"localhost\""
        ));
        for fetch in fetches(server.port) {
            assert_eq!(host.unseen(&fetch).ok(), "served\n", "{machine:?} {fetch}");
        }
        assert!(
            host.log("decision")
                .iter()
                .any(|entry| entry["wants"]["object"] == "localhost" && entry["result"] == "permitted")
        );
        let daemon = host.lines(&["status"])[0]["url"].as_str().unwrap().to_owned();
        host.unseen(&format!("curl -fsS {daemon}/healthz || curl -fsS --noproxy '' {daemon}/healthz"))
            .failed(&[]);
    }
}

#[test]
fn a_program_that_ignores_the_proxy_has_no_way_out() {
    for machine in MACHINES {
        let host = Host::new(machine, FILTERED);
        let (server, datagrams) = (Server::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
        datagrams.set_nonblocking(true).unwrap();
        let script = format!(
            "import socket
tcp, udp = ('127.0.0.1', {}), ('127.0.0.1', {})
def connected():
    s = socket.socket(type=socket.SOCK_DGRAM); s.connect(udp); s.send(b'x')
for way in [lambda: socket.create_connection(tcp), lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, tcp), connected,
            lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', udp),
            lambda: socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'')]:
    try: way(); print('out')
    except OSError: pass
print(len(socket.if_nameindex()) > 0)",
            server.port,
            datagrams.local_addr().unwrap().port()
        );
        assert_eq!(host.unseen_python(&script).out, "True\n", "{machine:?}");
        assert!(server.heard().is_empty() && datagrams.recv(&mut [0]).is_err());
        host.configure("");
        assert_has(&host.unseen_python(&script).out, &["out\nout\nout\n"]);
    }
}

#[test]
fn a_dev_server_from_one_call_is_reached_from_the_next() {
    for (machine, settings) in MACHINES.into_iter().flat_map(|machine| [(machine, ""), (machine, FILTERED)]) {
        let host = Host::new(machine, settings);
        host.call("nohup python3 -u -m http.server 0 --bind 127.0.0.1 > log 2> /dev/null & echo $! > pid")
            .ok();
        until("the server", || host.read("project/log").contains("..."));
        let log = host.read("project/log");
        let port = log.split(' ').skip_while(|word| *word != "port").nth(1).unwrap();
        assert_eq!(
            host.call(&format!("curl -fsS http://127.0.0.1:{port}/README")).ok(),
            "hello\n",
            "{machine:?} {settings}"
        );
        host.unseen("kill $(cat pid)").ok();
    }
    let host = Host::new(Machine::Usual, &format!("{FILTERED}listen = false"));
    host.unseen_python("import socket\nsocket.create_server(('127.0.0.1', 0))").failed(&["listen"]);
}

/// The owner's own proxy stands in for the internet, so no name is looked up.
#[test]
fn hosts_are_judged_by_rules_lists_and_a_person() {
    let upstream = Server::new();
    let mut host = Host::new(Machine::Usual, FILTERED);
    let list = host.write("bad.txt", "listed.example.org\n");
    host.configure(&format!(
        "{FILTERED}[[rule]]\nname = \"docs\"\nverdict = \"allow\"\nhost = \"docs.example.com\"\n\
         [[rule]]\nname = \"no-ads\"\nverdict = \"deny\"\nhost = \"ads.example.com\"\n[[deny-list]]\nsource = {list:?}"
    ));
    host.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", upstream.port));
    let fetch = |name: &str| host.unseen(&format!("curl -fsS http://{name}/"));
    assert_eq!(fetch("docs.example.com").ok(), "served\n");
    fetch("ads.example.com").failed(&["no-ads"]);
    fetch("listed.example.org").failed(&["deny list"]);
    for (name, answer) in [("new.example.com", "approve"), ("odd.example.com", "deny")] {
        thread::scope(|scope| {
            scope.spawn(|| host.creel(&[answer, &host.next_hold()]).ok());
            assert_eq!(fetch(name).code == 0, answer == "approve");
        });
    }
    host.creel(&["stop"]).ok();
    assert_eq!(fetch("new.example.com").ok(), "served\n");
    fetch("odd.example.com").failed(&["denied"]);
    assert!(host.lines(&["holds"]).is_empty());
    let reached: Vec<String> =
        upstream.heard().iter().map(|line| line.split('/').nth(2).unwrap().to_owned()).collect();
    assert_eq!(reached, ["docs.example.com", "new.example.com", "new.example.com"]);
}

#[test]
fn fences_settings_and_flags_shape_the_sandbox() {
    let (upstream, host) = (Server::new(), Host::new(Machine::Namespaces, ""));
    let settings = format!(
        r#"{{ // as Fence's users write it
          "network": {{ "deniedDomains": ["ads.example.com"], "defaultAction": "proxy", "upstreamProxy": "http://127.0.0.1:{}" }},
          "filesystem": {{ "allowWrite": ["./out"], "denyRead": ["./private"] }}, "command": {{ "deny": ["git init"] }},
        }}"#,
        upstream.port
    );
    let (settings, shared) = (host.write("fence.jsonc", &settings), host.write("shared/file", ""));
    host.write("project/private", "the key\n");
    let run = |flags: &[&str], script: &str| {
        super::finish(host.creel_command(&[&["run"], flags, &["--", "bash"]].concat()), script)
    };
    let with_file = |script| run(&["-s", &settings], script);
    assert_eq!(
        with_file("mkdir out && echo $FENCE_SANDBOX > out/a && cat out/a README && rm $(mktemp)").ok(),
        "1\nhello\n"
    );
    assert_eq!(with_file("curl -fsS http://other.example.com/").ok(), "served\n");
    for script in
        ["echo x > elsewhere", "cat private", "cd out && git init", "curl -fsS http://ads.example.com/"]
    {
        assert_eq!(with_file(script).failed(&["creel: "]).out, "");
    }
    assert!(!host.has("project/elsewhere") && !host.has("project/out/.git") && upstream.heard().len() == 1);
    host.creel(&["run", "-s", &settings, "-c", "true; (git init)"]).failed(&["refused this call"]);

    run(&["-t", "code"], "echo x > a.txt; git init -q; mkdir -p ~/.config/tool; echo x > ~/.config/tool/a; n=1; echo x > out/$n.txt").ok();
    run(
        &["-t", "code"],
        "echo x > .env || cat ~/.ssh/id_test || git reset || echo x > ~/.config/autostart/a",
    )
    .failed(&[]);
    run(&["--expose-host-path-rw", &shared], "echo x > ~/shared/file").ok();
    let log = host.write("denials.log", "");
    assert!(!run(&["--fence-log-file", &log], "echo x > ~/shared/file").err.contains("creel"));
    assert_has(&host.read("denials.log"), &["did not let the command write"]);
    assert_has(&host.creel(&["run", "--list-templates"]).ok(), &["code-strict", "openclaw"]);
    assert_has(&host.creel(&["run", "--linux-features"]).ok(), &["Landlock"]);
}

#[test]
fn many_connections_leave_the_supervisor_its_descriptors() {
    const CLIENT: &str = "import resource, socket
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0], flush=True)
resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
kept = [socket.create_connection(('127.0.0.1', 39495)) for _ in range(100)]
print(open('README').read(), end='')";
    let host = Host::new(Machine::Usual, FILTERED);
    host.creel(&["start"]).ok();
    let mut limited = host.command("sh");
    limited.args(["-c", "ulimit -Sn 64; exec \"$0\" run python3"]).arg(&host.binary);
    assert_eq!(super::finish(limited, CLIENT).ok(), "64\nhello\n");
}
