//! Access to the console, and what its pages hold, over plain HTTP. `tests/console.test.mjs` has the browser.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Daemon, User, assert_has, exec, tree, until};

const SETTINGS: &str = "public-url = \"https://Creel.example.com/\"\nholds.wait = \"0s\"\n\
    [[rule]]\nname = \"ask-first\"\nverdict = \"ask\"\nwrite = \"held*\"\n";
const PAGES: [&str; 8] =
    ["/", "/approvals", "/approvals/0", "/conversations", "/rules", "/record", "/record/0", "/record/export"];

struct Console {
    user: User,
    address: String,
    daemon: Daemon,
}

struct Reply {
    status: u16,
    /// With the head.
    text: String,
}

/// The header lines that a browser sends once it is logged in.
struct Login {
    cookie: String,
    key: String,
    origin: String,
}

impl Console {
    fn new() -> Self {
        Self::start(User::with_settings(SETTINGS))
    }

    fn start(user: User) -> Self {
        let daemon = user.serve();
        Self { address: user.status()["url"].as_str().unwrap().replace("http://", ""), user, daemon }
    }

    fn connect(&self, start: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        // The daemon may refuse a request before it has all of it.
        let _ = stream.write_all(start.as_bytes());
        stream
    }

    /// HTTP/1.0 gets no chunks. Of two `Host` lines the first counts.
    fn open(&self, line: &str, headers: &[&str], form: &str) -> TcpStream {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let (host, length) = (&self.address, form.len());
        self.connect(&format!(
            "{line} HTTP/1.0\r\n{headers}Host: {host}\r\nContent-Type: application/x-www-form-urlencoded\r\n\
             Content-Length: {length}\r\n\r\n{form}"
        ))
    }

    fn get(&self, path: &str, headers: &[&str]) -> Reply {
        Reply::read(self.open(&format!("GET {path}"), headers, ""))
    }

    fn post(&self, path: &str, headers: &[&str], form: &str) -> Reply {
        Reply::read(self.open(&format!("POST {path}"), headers, form))
    }

    fn token(&self, role: &str) -> String {
        self.user.ok(&["token", "create", "--role", role, "--name", role]).trim().into()
    }

    fn bearer(&self, role: &str) -> String {
        format!("Authorization: Bearer {}", self.token(role))
    }

    fn link(&self) -> String {
        self.user.ok(&["console"]).trim().replace(&format!("http://{}", self.address), "")
    }

    fn login(&self, reply: &Reply) -> Login {
        Login {
            cookie: format!("Cookie: {}", reply.header("set-cookie").split(';').next().unwrap()),
            key: format!("Creel-Key: {}", reply.header("location").split_once("#key=").unwrap().1),
            origin: format!("Origin: http://{}", self.address),
        }
    }

    /// Gives the path of the hold's page.
    fn hold(&self, call: Value) -> String {
        format!("/approvals/{}", self.user.connect().decide(call).unwrap()["held"].as_str().unwrap())
    }

    fn waiting(&self) -> usize {
        self.user.lines(&["holds"]).len()
    }
}

impl Reply {
    fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        Self { status: text[9..12].parse().unwrap(), text }
    }

    fn header(&self, name: &str) -> &str {
        let mut head = self.text.lines().take_while(|line| !line.is_empty());
        head.find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }
}

impl Login {
    fn whole(&self) -> [&str; 3] {
        [&self.cookie, &self.key, &self.origin]
    }
}

#[test]
fn pages_need_a_login_or_a_token_that_may_read() {
    let console = Console::new();
    let (agent, viewer) = (console.token("agent"), console.bearer("viewer"));
    for page in PAGES {
        assert_eq!(console.get(page, &[]).status, 401, "{page}");
        assert_eq!(console.get(page, &["Authorization: Bearer wrong"]).status, 401, "{page}");
        assert_eq!(console.get(page, &[&format!("Authorization: Bearer {agent}")]).status, 403, "{page}");
        let reply = console.get(page, &[&viewer]);
        assert_eq!(reply.status, 200, "{page}");
        assert_has(
            reply.header("content-security-policy"),
            &["default-src 'none'", "frame-ancestors 'none'"],
        );
        assert!(!reply.header("content-security-policy").contains("unsafe"));
    }
    assert_eq!(console.get("/events", &[&format!("Authorization: Bearer {agent}")]).status, 403);
    assert_eq!(console.get("/rules", &["Accept: text/html"]).header("location"), "/login?next=%2Frules");
    let refused = console.post("/login", &[], &format!("token={agent}"));
    assert_eq!((refused.status, refused.header("set-cookie")), (403, ""));
}

#[test]
fn a_link_logs_in_once_and_the_login_ends() {
    let console = Console::new();
    let link = console.link();
    assert_eq!(Reply::read(console.open(&format!("HEAD {link}"), &[], "")).header("set-cookie"), "");
    let reply = console.get(&link, &[]);
    assert_has(reply.header("set-cookie"), &["HttpOnly", "SameSite=Lax"]);
    let (first, second) = (console.login(&reply), console.login(&console.get(&console.link(), &[])));
    assert_eq!(console.get(&link, &[]).status, 401);
    assert_eq!(console.get("/", &[&first.cookie]).status, 200);
    assert_eq!(console.get("/", &[&first.cookie, "Host: creel.example.com"]).status, 401);

    assert_eq!(console.post("/logout", &first.whole(), "").status, 204);
    assert_eq!([&first, &second].map(|login| console.get("/", &[&login.cookie]).status), [401, 200]);

    let Console { user, address, daemon } = console;
    drop(daemon);
    user.write(".creel/creel.toml", &format!("listen = \"{address}\""));
    assert_eq!(Console::start(user).get("/", &[&second.cookie]).status, 401);
}

#[test]
fn a_login_leads_only_to_a_page_of_ours() {
    let console = Console::new();
    let token = console.token("viewer");
    let place = |next: &str| {
        let reply = console.post("/login", &[], &format!("token={token}&next={next}"));
        reply.header("location").split('#').next().unwrap().to_owned()
    };
    for next in
        ["//example.com", "https://example.com", "/%5Cexample.com", "/%09/example.com", "/a%0D%0Ab:c", ""]
    {
        assert_eq!(place(next), "/", "{next}");
    }
    assert_eq!(place("/approvals/1"), "/approvals/1");
}

#[test]
fn a_change_needs_the_cookie_its_key_and_our_origin() {
    let console = Console::new();
    let hold = console.hold(exec("touch held"));
    let [login, other] = [(); 2].map(|()| console.login(&console.get(&console.link(), &[])));
    let [cookie, key, origin] = login.whole();
    let lacking: [&[&str]; 6] = [
        &[cookie, origin],
        &[cookie, key],
        &[key, origin],
        &[cookie, &other.key, origin],
        &[cookie, key, "Origin: http://127.0.0.1:1"],
        &[cookie, key, "Origin: null"],
    ];
    for headers in lacking {
        assert!(matches!(console.post(&hold, headers, "answer=approve").status, 401 | 403), "{headers:?}");
    }
    assert_eq!(console.post(&hold, &login.whole(), "answer=perhaps").status, 422);
    assert_eq!(console.waiting(), 1);

    let crowded =
        cookie.replace("Cookie: ", &format!("Cookie: café=é; {}=x; ", &cookie[8..cookie.find('=').unwrap()]));
    assert_eq!(console.post(&hold, &[&crowded, key, origin], "answer=approve").status, 200);
    assert!(console.user.connect().permits("touch held"));
}

#[test]
fn only_our_hosts_and_origins_are_served() {
    let console = Console::new();
    let status = |headers: &[&str]| console.get("/login", headers).status;
    for host in
        ["example.com", "127.0.0.1.example.com", "creel.example.com.test", "a@localhost", "192.0.2.1", ""]
    {
        assert_eq!(status(&[&format!("Host: {host}")]), 403, "{host}");
    }
    for host in ["localhost:8000", "LOCALHOST", "[::1]:39494", "creel.example.com"] {
        assert_eq!(status(&[&format!("Host: {host}")]), 200, "{host}");
    }
    let public = ["Host: creel.example.com", "Origin: https://creel.example.com"];
    assert_eq!(status(&[public[0], "Origin: http://creel.example.com"]), 403);
    let reply = console.post("/login", &public, &format!("token={}", console.token("viewer")));
    assert_has(reply.header("set-cookie"), &["; Secure"]);
    assert_eq!(console.get("/", &[public[0], &console.login(&reply).cookie]).status, 200);

    console.user.configure("public-url = \"https://example.com/creel\"");
    assert_has(&console.user.run(&["status"]).out, &["not a URL without a path"]);
}

#[test]
fn each_role_does_no_more_than_it_may() {
    let console = Console::new();
    let [agent, viewer, approver, admin] =
        ["agent", "viewer", "approver", "admin"].map(|role| console.bearer(role));
    let post = |who: &str, path: &str, form| console.post(path, &[who], form).status;
    let hold = console.hold(exec("touch held"));
    for who in [&agent, &viewer] {
        assert_eq!(post(who, &hold, "answer=approve"), 403);
        assert_eq!(post(who, "/containments", "restraint=quarantined"), 403);
    }
    assert_eq!(post(&approver, &hold, "answer=approve&scope=always"), 403);
    assert_eq!(console.waiting(), 1);
    assert_eq!([(); 2].map(|()| post(&approver, &hold, "answer=deny")), [200, 409]);

    assert_eq!(post(&approver, "/containments", "restraint=terminated"), 400);
    assert_eq!(post(&approver, "/containments", "restraint=quarantined"), 200);
    assert_eq!(post(&approver, "/containments/lift", ""), 403);
    assert!(!console.user.connect().permits("touch file"));
    assert_eq!(post(&admin, "/containments/lift", ""), 200);
    assert!(console.user.connect().permits("touch file"));
}

#[test]
fn a_token_is_kept_hashed_and_revoking_it_ends_everything() {
    let user = User::with_settings(SETTINGS);
    let token = user.ok(&["token", "create", "--role", "viewer", "--name", "phone"]).trim_end().to_owned();
    assert_has(&user.run(&["token", "create", "--role", "admin", "--name", "phone"]).err, &["already"]);
    let console = Console::start(user);
    let (user, bearer) = (&console.user, format!("Authorization: Bearer {token}"));
    assert!(user.connect().permits(&format!("echo {token}")));
    for file in tree(&user.home) {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).contains(&token), "{file:?}");
    }
    assert_has(&user.ok(&["token", "list"]), &["viewer", "phone"]);

    let login = console.login(&console.post("/login", &[], &format!("token={token}")));
    let streams = [&bearer, &login.cookie].map(|header| console.open("GET /events", &[header], ""));
    streams.iter().for_each(|stream| _ = stream.peek(&mut [0]).unwrap());
    user.ok(&["token", "revoke", "phone"]);
    assert_eq!(streams.map(|stream| Reply::read(stream).status), [200, 200]);
    assert_eq!([&bearer, &login.cookie].map(|header| console.get("/", &[header]).status), [401, 401]);
    let recorded: Vec<_> = user.lines(&["log", "--kind", "token"]);
    assert_eq!(
        recorded.iter().map(|entry| &entry["body"]["action"]).collect::<Vec<_>>(),
        ["created", "revoked"]
    );

    let Console { user, daemon, .. } = console;
    drop(daemon);
    assert_eq!(Console::start(user).get("/", &[&bearer]).status, 401);
}

#[cfg(target_os = "linux")]
#[test]
fn the_link_that_a_browser_is_started_with_logs_in_this_user_alone() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;

    let mut console = Console::new();
    let opener =
        console.user.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" > ~/opening && mv ~/opening ~/opened");
    fs::set_permissions(&opener, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", console.user.home.join("bin").display());
    console.user.env.extend([("DISPLAY", ":0".into()), ("PATH", path)]);
    let printed = console.link();
    until("the browser", || console.user.home.join("opened").exists());
    let opened = console.user.read("opened");
    let curl = || {
        let mut curl = std::process::Command::new("curl");
        curl.args(["-qso/dev/null", "--noproxy", "*", "-w%{http_code}", opened.trim()]).current_dir("/");
        curl
    };
    if rustix::process::geteuid().is_root() {
        assert_eq!(curl().uid(65534).output().unwrap().stdout, b"401");
    } else {
        eprintln!("only root can be another user, so that half is left to the unit test");
    }
    assert_eq!(curl().output().unwrap().stdout, b"303");
    assert!(!opened.contains(&printed) && console.get(&printed, &[]).status == 401);
}

#[cfg(target_os = "linux")]
#[test]
fn an_agent_mints_no_login_and_no_token() {
    let mut console = Console::new();
    console.token("admin");
    console.user.env.push(("OPENCLAW_SHELL", "exec".into()));
    for args in [&["console"][..], &["token", "create", "--role", "agent"], &["token", "revoke", "admin"]] {
        let ran = console.user.run(args);
        assert_eq!((ran.code, &*ran.out), (2, ""));
        assert_has(&ran.err, &["only the owner"]);
    }
    console.user.env.clear();
    assert_eq!(console.user.lines(&["token", "list"]).len(), 1);
}

#[test]
fn large_and_stalled_requests_are_dropped() {
    let console = Console::new();
    let mut silent = console.connect("GET /login HTTP/1.1\r\nHo");
    let slow = console.connect("POST /login HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nto");
    let form = |bytes: usize| format!("token={}", "x".repeat(bytes - 6));
    assert_eq!(console.post("/login", &[], &form(1 << 20)).status, 401);
    assert_eq!(console.post("/login", &[], &form((1 << 20) + 1)).status, 413);
    assert_eq!(Reply::read(slow).status, 408);
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_body_past_the_limit_is_refused_at_once_and_the_client_hears_that() {
    let console = Console::new();
    let (head, body) =
        ("POST /login HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n", vec![b'x'; 32 << 20]);
    let status = |stream: &mut TcpStream| {
        let mut line = [0; 12];
        stream.read_exact(&mut line).map(|()| String::from_utf8_lossy(&line[9..]).into_owned()).unwrap()
    };
    let mut declared = console.connect(&format!("{head}Content-Length: {}\r\n\r\n", body.len()));
    assert_eq!(status(&mut declared), "413");
    declared.write_all(&body).unwrap();
    let mut endless = console.connect(&format!("{head}Transfer-Encoding: chunked\r\n\r\nffffffff\r\n"));
    endless.write_all(&body).unwrap();
    assert_eq!(status(&mut endless), "413");
}

#[test]
fn stalled_clients_make_way_and_those_being_served_stay() {
    let console = Console::new();
    let viewer = console.bearer("viewer");
    let open = |path: &str| {
        let stream = console.open(&format!("GET {path}"), &[&viewer], "");
        stream.peek(&mut [0]).map(|_| stream).unwrap()
    };
    let mut streams: Vec<_> = ["/v1/events"; 32].into_iter().chain(["/events"; 64]).map(open).collect();
    assert_eq!(["/v1/events", "/events"].map(|path| console.get(path, &[&viewer]).status), [429, 429]);

    let starts = ["POST /login HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nto", "GET /log", ""];
    let stalled: Vec<_> = starts.iter().cycle().take(300).map(|start| console.connect(start)).collect();
    assert_eq!(console.get("/", &[&viewer]).status, 200);
    // Had it been waited for, it would have got a 408.
    assert_eq!(stalled[0].peek(&mut [0]).unwrap_or(0), 0);

    console.hold(exec("touch held"));
    let mut lines = BufReader::new(streams.remove(0)).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains("touch held")));
}

#[test]
fn a_diff_shows_the_change_and_no_secret() {
    let console = Console::new();
    let (user, approver, viewer) = (&console.user, console.bearer("approver"), console.bearer("viewer"));
    let page = |who: &str, tool: &str, params| {
        console.get(&console.hold(json!({ "tool": tool, "params": params })), &[who]).text
    };
    user.write("project/held.txt", "kept\nolder line\nDB_PASSWORD=first4test\nODD=second4test\n");
    let write =
        json!({ "path": "held.txt", "content": "kept\nnewer\nAPI_TOKEN=third4test9\n", "mode": "unusual" });
    let shown = page(&approver, "write", write.clone());
    assert_has(&shown, &["<span>kept</span>", "<del>older line</del>", "<ins>newer</ins>", "unusual"]);
    assert!(!shown.contains("4test"), "{shown}");
    assert!(!page(&viewer, "write", write).contains("older line"));

    let key = user.write(".ssh/id_ed25519", "shapeless\n");
    std::os::unix::fs::symlink(&key, user.home.join("project/held.link")).unwrap();
    for path in [&key, "held.link"] {
        let shown = page(&approver, "write", json!({ "path": path, "content": "other" }));
        assert!(shown.contains("<ins>other</ins>") && !shown.contains("shapeless"), "{shown}");
    }

    let edit = json!({ "path": "held.txt", "edits": [{ "oldText": "a\nb", "newText": "a\nc" }] });
    let patch = json!({ "input": "*** Begin Patch\n*** Update File: held.txt\n a\n-b\n+c\n*** End Patch" });
    for shown in [page(&approver, "edit", edit), page(&approver, "apply_patch", patch)] {
        assert_has(&shown, &["<span>a</span><del>b</del><ins>c</ins>"]);
    }
}

#[test]
fn a_large_call_is_approved_only_where_all_of_it_shows() {
    let console = Console::new();
    let approver = console.bearer("approver");
    let hold = console.hold(exec(&format!("echo {}; touch held; echo the-end", "word ".repeat(10_000))));
    let queue = console.get("/approvals", &[&approver]).text;
    assert!(queue.contains("value=\"deny\"") && !queue.contains("value=\"approve\""));
    assert_has(
        &console.get(&hold, &[&approver]).text,
        &["<mark>touch held</mark>; echo the-end", "value=\"approve\""],
    );
}

#[test]
fn trying_records_nothing_and_the_export_verifies() {
    let console = Console::new();
    let (user, viewer) = (&console.user, console.bearer("viewer"));
    let (before, tried) = (user.ok(&["export"]), |form| console.post("/rules/try", &[&viewer], form).text);
    assert_has(&tried("call=touch+held"), &["would be asked", "ask-first"]);
    assert_has(&tried(r#"call={"tool":"read","params":{"path":"a"}}"#), &["would be allowed"]);
    assert_has(&tried(r#"call={"tool""#), &["400", "not a call"]);
    assert_has(&console.get("/rules", &[&viewer]).text, &["ask-first", "line&nbsp;5", "protect-guard"]);

    let export = console.get("/record/export", &[&viewer]);
    assert_has(export.header("content-disposition"), &["attachment"]);
    assert_eq!(export.text.split_once("\r\n\r\n").unwrap().1, before);
    let says = |words| console.get("/record", &[&viewer]).text.contains(words);
    until("the verification", || says("The record is intact"));
    // An earlier checkpoint that the record does not continue.
    let stranger = Console::new();
    fs::copy(stranger.user.home.join(".creel/checkpoint"), user.home.join(".creel/checkpoint")).unwrap();
    assert_eq!(console.post("/record/verify", &[&viewer], "").status, 200);
    until("the damage", || says("The record does not verify"));
}
