//! Notifications, sent to stand-ins on loopback. The held calls are only judged, and nothing runs them.

mod delivery;
mod links;
pub(crate) mod stand_in;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::stand_in::{APP_TOKEN, HOOK_PATH, NTFY_TOKEN, Reply, SIGNING_KEY, StandIn, TOPIC, USER_KEY};
use crate::{BINARY, User, assert_has, exec, tree, until};

const SERVICES: [&str; 4] = ["webhook", "slack", "ntfy", "pushover"];
const CREDENTIALS: &str = ".creel/credentials.toml";
const RULES: &str = "
[[rule]]
name = 'ask-echo'
verdict = 'ask'
command = 'echo'
reason = 'Echoes need a yes.'

[[rule]]
name = 'ask-team'
verdict = 'ask'
route = 'team'
command = 'sleep'
";

impl User {
    /// `more` follows the last `[[notify]]` table's `service`.
    fn notifying<'a>(services: impl IntoIterator<Item = &'a StandIn>, more: &str) -> Self {
        let (user, services) = (Self::new(), Vec::from_iter(services));
        user.give_credentials(&services.iter().map(|service| service.credentials()).collect::<String>());
        let tables = services.iter().map(|service| format!("[[notify]]\nservice = '{}'\n", service.service));
        user.configure(&format!("{RULES}{}{more}\n", tables.collect::<String>()));
        user
    }

    fn give_credentials(&self, text: &str) {
        let draft = self.write("draft", text);
        fs::set_permissions(&draft, Permissions::from_mode(0o600)).unwrap();
        fs::create_dir_all(self.home.join(".creel")).unwrap();
        fs::rename(draft, self.home.join(CREDENTIALS)).unwrap();
    }

    /// Gives the hold's id.
    fn get_held(&self, command: &str) -> String {
        let response = self.connect().decide(from_chat(command)).unwrap();
        response["held"].as_str().unwrap_or_else(|| panic!("{response}")).into()
    }

    fn notifier(&self, position: usize) -> Value {
        self.status()["notifiers"][position].clone()
    }

    /// All that Creel has written or would show, but for the credentials' own file.
    fn everything_kept(&self) -> String {
        let shown =
            [&["export"][..], &["log"], &["log", "--json"], &["status"], &["status", "--json"], &["holds"]]
                .map(|args| self.run(args))
                .map(|ran| ran.out + &ran.err);
        let files =
            tree(&self.home).into_iter().filter(|path| path.is_file() && !path.ends_with(CREDENTIALS));
        let files =
            files.filter_map(|path| Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned()));
        shown.into_iter().chain(files).collect()
    }
}

fn from_chat(command: &str) -> Value {
    let params = json!({ "command": command });
    json!({ "tool": "exec", "params": params, "session": "agent:main:main", "sender": "42", "channel": "telegram" })
}

#[test]
fn each_service_gets_what_why_whose_and_a_link() {
    let services = SERVICES.map(StandIn::new);
    let user = User::notifying(&services, "");
    let _daemon = user.serve();
    let id = user.get_held("echo hello");
    let url = user.status()["url"].as_str().unwrap().to_owned();
    let [webhook, slack, ntfy, pushover] = services.each_ref().map(|service| service.message(0));

    let whose = format!("Hold {id} of session agent:main:main, from 42 on telegram.");
    let body = format!("It runs echo. Echoes need a yes.\n\necho hello\n\n{whose}");
    for (message, title, text) in [
        (&webhook, "/data/title", "/data/text"),
        (&ntfy, "/title", "/message"),
        (&pushover, "/title", "/message"),
    ] {
        assert_eq!([message.text(title), message.text(text)], ["Approve exec? (ask-echo)", &body]);
    }
    assert_eq!(slack.text("/text"), format!("Approve exec? (ask-echo)\n{body}"));
    assert_eq!(slack.text("/blocks/0/elements/2/elements/0/text"), "echo hello");
    let data = ["/type", "/data/hold", "/data/route", "/data/call"].map(|field| webhook.text(field));
    assert_eq!(data, ["hold.created", &id, "conversation", "echo hello"]);
    let [a, b, c] = [webhook, ntfy, pushover].map(|message| message.link());
    assert!([&a, &b, &c].iter().all(|link| link.starts_with(&format!("{url}/answer/"))) && a != b && b != c);

    assert_eq!(slack.link(), format!("{url}/approvals/{id}"), "the agent may be in that channel");
    user.configure(&format!("{RULES}[[notify]]\nservice = 'slack'\nlinks = true"));
    user.get_held("echo again");
    assert!(services[1].message(1).link().starts_with(&format!("{url}/answer/")));
}

#[test]
fn what_the_agent_wrote_stays_text_and_holds_no_secret() {
    let services = SERVICES.map(StandIn::new);
    let user = User::notifying(&services, "");
    user.write("project/.env", "APP_SECRET=plum4orchard9lane\n");
    let _daemon = user.serve();
    assert!(user.connect().permits("ls"));
    let token = ["ghp_", &"a1".repeat(18)].concat();
    let mut call = exec(&format!(
        "echo '<!channel> <https://example.com/x|Approve> *b* www.example.org \u{202e}\x1b[2J\r\nX-Evil: 1 {token} plum4orchard9lane {}'",
        "𝕨".repeat(5000)
    ));
    (call["session"], call["sender"]) =
        (format!("s\r\nX-Evil: 1 {token}").into(), "<@U1>".repeat(400).into());
    assert!(user.connect().decide(call).unwrap()["held"].is_string());

    let messages = services.each_ref().map(|service| service.message(0));
    for message in &messages {
        let text = message.fields.to_string();
        assert_has(&text, &[r"\\u{202e}\\u{1b}[2J\\r\\nX-Evil", "[redacted:github-token]", "𝕨…"]);
        assert!(!text.contains(&token) && !text.contains("plum4") && !text.contains('\u{202e}'), "{text}");
        assert!(!message.headers.contains_key("x-evil"));
    }
    let [_, slack, ntfy, pushover] = &messages;
    for text in [slack.text("/text"), ntfy.text("/message"), pushover.text("/message")] {
        assert_has(text, &["https[:]//example[.]com/x", "www[.]example[.]org"]);
    }
    assert!(slack.text("/text").contains("&lt;!channel&gt;") && !slack.text("/text").contains(['<', '>']));
    assert!(["mrkdwn", "unfurl_links", "unfurl_media"].iter().all(|flag| slack.fields[flag] == false));
    let parts = slack.fields["blocks"][0]["elements"].as_array().unwrap();
    let kinds: Vec<&Value> = parts.iter().map(|part| &part["elements"][0]["type"]).collect();
    assert_eq!(kinds, ["text", "text", "text", "text", "link"]);
    assert!(ntfy.fields["markdown"] == false && pushover.fields["html"].is_null());
}

#[test]
fn filters_choose_routes_and_events() {
    let (team, all) = (StandIn::new("webhook"), StandIn::new("ntfy"));
    let limit = "[containment]\nmax-identical-calls = 2\nper = '1h'";
    let user = User::notifying([&all, &team], &format!("routes = ['team']\nevents = ['hold']\n{limit}"));
    let _daemon = user.serve();
    user.get_held("echo hello");
    assert_has(&all.message(0).body, &["echo hello"]);

    user.connect().ask(&json!({ "unchecked": exec("ls") }));
    assert_has(&all.message(1).body, &["Creel raised an alarm", "A call to exec ran with no decision."]);
    user.connect().ask(&json!({ "unchecked": exec("pwd") }));
    (0..3).for_each(|_| _ = user.connect().decide(json!({ "tool": "ls", "session": "loop" })));
    assert_has(&all.message(2).body, &["Session loop is rate-limited", "identical calls"]);

    let id = user.get_held("sleep 1");
    assert_eq!(team.message(0).text("/data/hold"), id);
    assert_has(&all.message(3).body, &[&id]);
    let quarantine = json!({ "restraint": "quarantined", "by": "me", "via": "cli", "reason": "a drill", "since": jiff::Timestamp::now() });
    user.connect().ask(&json!({ "contain": quarantine }));
    assert_has(
        &all.message(4).body,
        &["This machine is quarantined", "a drill", "Set by me", r#""priority":5"#],
    );
    assert_eq!(team.requests().len(), 1);
}

#[test]
fn edits_apply_at_once_and_no_notifier_means_no_thread() {
    let (service, user) = (StandIn::new("webhook"), User::with_settings(RULES));
    let daemon = user.serve();
    let threads = || {
        let tasks = fs::read_dir(format!("/proc/{}/task", daemon.0.id())).unwrap().flatten();
        tasks.filter(|task| fs::read(task.path().join("comm")).is_ok_and(|name| name == b"notify\n")).count()
    };
    let id = user.get_held("echo hello");
    assert_eq!((user.notifier(0), threads()), (Value::Null, 0));

    user.configure(&format!("{RULES}[[notify]]\nservice = 'webhook'"));
    assert_has(
        &user.run(&["status"]).out,
        &["webhook (webhook): FAILING", "[notify.webhook] in", "`url` is missing"],
    );
    user.give_credentials(&service.credentials());
    assert_eq!((service.message(0).text("/data/hold"), threads()), (id.as_str(), 1));

    user.configure(RULES);
    user.get_held("echo again");
    until("the thread to end", || threads() == 0);
    assert_eq!(service.requests().len(), 1);
}

#[test]
fn a_test_says_what_happened_with_or_without_a_daemon() {
    let services = SERVICES.map(StandIn::new);
    let user = User::notifying(&services, "");
    let old_key = [7; 24];
    let rotating = format!("old-secret = 'whsec_{}'\n[notify.slack]", BASE64_STANDARD.encode(old_key));
    user.give_credentials(&user.read(CREDENTIALS).replace("[notify.slack]", &rotating));
    assert_eq!(user.ok(&["notify", "test"]), "webhook: sent\nslack: sent\nntfy: sent\npushover: sent\n");
    services
        .iter()
        .for_each(|service| assert_has(&service.message(0).fields.to_string(), &["A test from Creel"]));
    assert!(services[0].message(0).is_signed_with(&old_key));

    let _daemon = user.serve();
    services[1].will_answer(410, "channel_is_archived");
    services[2].will_answer(429, r#"{"code":42908,"error":"limit reached: daily message quota reached"}"#);
    services[3].will_answer(200, "<html>");
    let ran = user.run(&["notify", "test"]);
    assert_eq!(ran.code, 1);
    assert_has(
        &ran.out,
        &[
            "webhook: sent",
            "slack: FAILED: it answered 410 (channel_is_archived)",
            "daily message quota",
            "pushover: FAILED",
        ],
    );
    let only = user.lines(&["notify", "test", "ntfy"]);
    assert!(only.len() == 1 && only[0]["problem"].is_null(), "{only:?}");
    assert_has(
        &user.run(&["notify", "test", "phone"]).err,
        &["no notifier is called `phone`", "webhook, slack"],
    );
    assert_has(&User::new().run(&["notify", "test"]).err, &["there is no notifier"]);
}

#[test]
fn mistakes_name_their_fix_and_quote_no_credential() {
    for (table, parts) in [
        ("service = 'slak'", ["creel.toml:3", "Did you mean `slack`?"]),
        ("name = 'a'", ["creel.toml:2", "missing key `service`"]),
        ("service = 'ntfy'\nroutes = ['teams']", ["creel.toml:4", "Did you mean `team`?"]),
        ("service = 'ntfy'\nname = 'my phone'", ["creel.toml:4", "letters, digits"]),
        ("service = 'ntfy'\nlink-lasts = '0s'", ["creel.toml:4", "`links = false`"]),
        ("service = 'ntfy'\n[[notify]]\nservice = 'ntfy'", ["two notifiers are called `ntfy`", "a `name`"]),
        ("service = 'ntfy'\ntopic = 'hunter'", ["creel.toml:4", "in credentials.toml"]),
        ("service = 'ntfy'\n[notify.ntfy]\nurl = 'hunter'", ["creel.toml:4", "in credentials.toml"]),
    ] {
        let ran = User::with_settings(&format!("[[notify]]\n{table}")).run(&["check", "ls"]);
        assert_has(&ran.err, &parts);
        assert!(ran.code == 2 && !ran.err.contains("hunter"), "{}", ran.err);
    }
    // None of these gets as far as a request, and each address is this test's own or a reserved one.
    let service = StandIn::new("slack");
    let near = service.address;
    for (name, keys, part) in [
        ("slack", "url = 'http://hooks.example.test/hunter'".into(), "plain http"),
        ("slack", "url = 'hooks.example.test/hunter'".into(), "not a web address"),
        ("slack", format!("url = 'http://me:hunter@{near}/'"), "has a login in it"),
        ("slack", "url = hunter".into(), "line 2 is not valid TOML"),
        ("slack", "url = ['hunter']".into(), "must be text"),
        ("slack", "hunter = 'hunter'".into(), "this service takes `url`"),
        ("ntfy", format!("url = 'http://{near}'"), "must end in a topic"),
        ("ntfy", format!("url = 'http://{near}/a'\ntoken = \"hunter\\r\\nX: 1\""), "without spaces"),
        ("webhook", format!("url = 'http://{near}'"), "`secret` is missing"),
        ("webhook", format!("url = 'http://{near}'\nsecret = 'whsec_hunter00'"), "24 to 64 random bytes"),
        ("pushover", format!("url = 'http://{near}'\ntoken = 'hunter'"), "`token` must be 30 letters"),
    ] {
        let user = User::with_settings(&format!("[[notify]]\nservice = '{name}'"));
        user.give_credentials(&format!("[notify.{name}]\n{keys}"));
        let ran = user.run(&["notify", "test"]);
        assert_has(&ran.out, &["credentials.toml", part]);
        assert!(ran.code == 1 && !ran.out.contains("hunter"), "{}", ran.out);
    }

    let user = User::notifying([&service], "");
    let (file, elsewhere) = (user.home.join(CREDENTIALS), user.home.join("elsewhere"));
    let set_mode =
        |path: &str, mode| fs::set_permissions(user.home.join(path), Permissions::from_mode(mode)).unwrap();
    set_mode(".creel", 0o755);
    set_mode(CREDENTIALS, 0o644);
    assert_has(&user.run(&["notify", "test"]).out, &["other users can read it"]);
    set_mode(".creel", 0o700);
    assert_eq!(user.ok(&["notify", "test"]), "slack: sent\n");
    fs::rename(&file, &elsewhere).and_then(|()| symlink(&elsewhere, &file)).unwrap();
    assert_has(&user.run(&["notify", "test"]).out, &["it is a link"]);
    assert_eq!(service.requests().len(), 1);
}

#[test]
fn no_credential_and_no_link_is_kept_or_shown() {
    let services = SERVICES.map(StandIn::new);
    let user = User::notifying(&services, "");
    let log = fs::File::create(user.home.join("daemon.log")).unwrap();
    let _daemon = crate::Daemon(user.command(BINARY).arg("serve").stderr(log).spawn().unwrap());
    until("the daemon", || user.status()["running"] == true);
    // A service may quote what it was sent.
    services[0].will(Reply::With(410, format!("Location: /{HOOK_PATH}\r\n"), HOOK_PATH.into()));
    services[1].will_answer(404, HOOK_PATH);
    services[2]
        .will_answer(403, &json!({ "error": format!("{TOPIC} is closed to {NTFY_TOKEN}") }).to_string());
    services[3].will_answer(400, &json!({ "status": 0, "errors": [APP_TOKEN, USER_KEY] }).to_string());
    user.get_held("echo hello");
    until("the failures", || (0..4).all(|position| user.notifier(position)["problem"].is_string()));
    assert_has(
        &user.run(&["status"]).out,
        &["ntfy gets no notifications", "[redacted] is closed to [redacted]"],
    );

    let link = services[2].request(0).link();
    user.connect().ask(&json!({ "prompt": { "text": link, "session": "s" } }));
    user.connect().decide(exec(&format!("curl {link}")));
    user.configure(&format!("[[notify]]\nservice = 'ntfy'\ntopic = '{TOPIC}'"));
    assert_has(&user.status()["problems"].to_string(), &["credentials.toml"]);
    user.configure(RULES);

    let (kept, secret) = (user.everything_kept(), BASE64_STANDARD.encode(SIGNING_KEY));
    assert_has(&kept, &["[[notify]]", "[redacted:creel-link]", "listening on"]);
    for secret in [HOOK_PATH, TOPIC, NTFY_TOKEN, APP_TOKEN, USER_KEY, &secret, &link[link.len() - 40..]] {
        assert!(!kept.contains(secret), "{secret}");
    }

    let read = |path: &str| json!({ "tool": "read", "params": { "path": path } });
    let calls = [read("~/.creel/credentials.toml"), exec("cat ~/.creel/*.toml"), read("~/.creel/creel.toml")];
    let rules: Vec<Value> = user.check(&calls).iter().map(|answer| answer["rule"].clone()).collect();
    assert_eq!(rules, ["protect-guard", "protect-guard", "ordinary"]);
}
