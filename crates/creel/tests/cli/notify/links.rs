//! The links in notifications, and the page that they open.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use serde_json::{Value, json};
use url::Url;

use super::stand_in::StandIn;
use super::{RULES, from_chat};
use crate::{User, assert_has, exec, until};

/// Gives the status and the whole response. `headers` replace the usual `Host`.
fn request(method: &str, link: &str, headers: &str, form: &str) -> (u16, String) {
    let link = Url::parse(link).unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", link.port().unwrap())).unwrap();
    let (path, length, mut response) = (link.path(), form.len(), String::new());
    let headers = if headers.is_empty() { "Host: localhost" } else { headers };
    let head =
        format!("{headers}\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: {length}");
    stream
        .write_all(
            format!("{method} {path} HTTP/1.1\r\n{head}\r\nConnection: close\r\n\r\n{form}").as_bytes(),
        )
        .unwrap();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response)
}

fn open(link: &str) -> (u16, String) {
    request("GET", link, "", "")
}

fn answer(link: &str, form: &str) -> u16 {
    request("POST", link, "", form).0
}

impl User {
    /// Gives the hold's id and its link.
    fn get_link(&self, service: &StandIn, command: &str) -> (String, String) {
        let position = service.requests().len();
        (self.get_held(command), service.message(position).link())
    }

    fn waiting(&self) -> usize {
        self.lines(&["holds"]).len()
    }

    /// The same link at the daemon's port of today.
    fn relocated(&self, link: &str) -> String {
        format!("{}{}", self.status()["url"].as_str().unwrap(), Url::parse(link).unwrap().path())
    }
}

#[test]
fn opening_a_link_answers_nothing_and_its_form_answers_one_hold_once() {
    let service = StandIn::new("webhook");
    let user = User::notifying([&service], "");
    let daemon = user.serve();
    let command = "echo '<script>alert(1)</script>\u{202e}'";
    let ((id, link), _) = (user.get_link(&service, command), user.get_link(&service, "echo other"));
    drop(daemon);
    let _daemon = user.serve();
    let link = user.relocated(&link);

    assert_eq!(["GET", "HEAD"].map(|method| request(method, &link, "", "answer=once").0), [200; 2]);
    let (_, page) = open(&link);
    assert_has(
        &page,
        &["alert(1)", r"\u{202e}", "Echoes need a yes.", r#"value="session""#, "no-store", "noindex"],
    );
    assert!(
        !page.contains("<script>alert") && !page.contains('\u{202e}') && !page.contains("echo other"),
        "{page}"
    );
    for refused in ["answer=always", "note=a", &format!("answer=once&note={}", "a".repeat(2001))] {
        assert!((400..500).contains(&answer(&link, refused)), "{refused}");
    }
    assert_eq!(
        request("POST", &link, "Host: localhost\r\nOrigin: https://example.com", "answer=once").0,
        403
    );
    assert_eq!(answer(&format!("{}{}", &link[..link.len() - 8], "0".repeat(8)), "answer=once"), 404);
    assert_eq!(user.waiting(), 2);

    let mut statuses = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| answer(&link, "answer=once&note=go+on")))
            .map(|post| post.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!((statuses, user.waiting()), ([303, 409, 409, 409], 1));
    let answers = user.lines(&["log", "--kind", "answer"]);
    let said =
        ["hold", "answer", "by", "via", "note"].map(|field| answers[0]["body"][field].as_str().unwrap());
    assert_eq!((answers.len(), said), (1, [id.as_str(), "approved", "webhook", "link", "go on"]));
    assert!(user.connect().decide(from_chat(command)).unwrap()["permit"].is_u64());

    user.get_held(command);
    assert_eq!(
        (answer(&link, "answer=once"), user.waiting()),
        (409, 2),
        "the same call's next hold is another"
    );
    let (_, page) = open(&link);
    assert!(
        page.contains("was approved through the link sent to webhook") && !page.contains("alert(1)"),
        "{page}"
    );
}

#[test]
fn a_link_denies_or_approves_for_the_session_and_says_how_a_hold_ended() {
    let service = StandIn::new("webhook");
    let user = User::notifying([&service], "");
    let _daemon = user.serve();
    let decide = |command| user.connect().decide(from_chat(command)).unwrap();

    let (_, link) = user.get_link(&service, "echo one");
    assert_eq!(answer(&link, "answer=deny&note=not+today"), 303);
    assert_has(decide("echo one")["refusal"].as_str().unwrap(), &["not today"]);
    assert_has(&open(&link).1, &["was denied"]);

    let (_, link) = user.get_link(&service, "sleep 1");
    assert_eq!(answer(&link, "answer=session"), 303, "a link may answer for the team");
    assert!((0..3).all(|_| decide("sleep 1")["permit"].is_u64()));
    assert_has(&open(&link).1, &["approved for its session"]);

    let (id, link) = user.get_link(&service, "echo two");
    user.ok(&["deny", &id]);
    assert_has(&request("POST", &link, "", "answer=once").1, &["did not count", "was denied by", "via cli"]);

    user.configure(&format!("[holds]\nexpire-after = '3s'\n{RULES}[[notify]]\nservice = 'webhook'"));
    let (_, link) = user.get_link(&service, "echo three");
    until("the expiry", || open(&link).1.contains("got no answer in time"));
    assert_eq!(answer(&link, "answer=once"), 409);
}

#[test]
fn a_links_page_shows_all_of_a_long_call() {
    let service = StandIn::new("webhook");
    let user = User::notifying([&service], "");
    let _daemon = user.serve();
    let (_, link) = user.get_link(&service, &format!("echo {} the-very-end", "a".repeat(20_000)));
    assert_has(&open(&link).1, &["the-very-end", r#"value="once""#]);
}

#[test]
fn a_link_expires_and_ends_with_its_notifier() {
    let service = StandIn::new("webhook");
    let user = User::notifying([&service], "");
    let _daemon = user.serve();
    let configure = |keys: &str| user.configure(&format!("{RULES}[[notify]]\nservice = 'webhook'\n{keys}"));
    let (_, lasting) = user.get_link(&service, "echo one");

    configure("link-lasts = '1ms'");
    let (_, brief) = user.get_link(&service, "echo two");
    until("the expiry", || open(&brief).1.contains("This link has expired"));
    assert!(answer(&brief, "answer=once") == 410 && !open(&brief).1.contains("echo two"));

    configure("links = false");
    assert!(user.get_link(&service, "echo three").1.contains("/approvals/"));
    assert_eq!((answer(&lasting, "answer=once"), user.waiting()), (410, 3));
    configure("");
    assert_eq!((answer(&lasting, "answer=once"), user.waiting()), (303, 2));
}

#[test]
#[cfg(target_os = "linux")]
fn setting_the_clock_back_neither_revives_a_link_nor_lengthens_its_life() {
    let service = StandIn::new("webhook");
    let user = User::notifying([&service], "link-lasts = '1h'");
    let (_daemon, set_clock) = user.serve_with_clock();
    let [timely, late] = ["echo one", "echo two"].map(|command| user.get_link(&service, command).1);
    set_clock("+30m");
    assert_eq!((answer(&timely, "answer=once"), user.waiting()), (303, 1));
    for shift in ["+2h", "+0"] {
        set_clock(shift);
        assert_eq!((answer(&late, "answer=once"), user.waiting()), (410, 1), "{shift}");
    }

    user.configure(&format!("{RULES}[[notify]]\nservice = 'webhook'\nlink-lasts = '1s'"));
    let (_, brief) = user.get_link(&service, "echo three");
    set_clock("-30d");
    until("the expiry", || open(&brief).1.contains("This link has expired"));
    assert_eq!((answer(&brief, "answer=once"), user.waiting()), (410, 2));
    user.ok(&["stop"]);
}

#[test]
fn links_lead_to_the_public_url() {
    let service = StandIn::new("pushover");
    let user = User::notifying([&service], "");
    user.configure(&format!(
        "public-url = 'https://creel.example.test'\n{RULES}[[notify]]\nservice = 'pushover'"
    ));
    let _daemon = user.serve();
    let (_, link) = user.get_link(&service, "echo one");
    assert!(link.starts_with("https://creel.example.test/answer/"), "{link}");
    let proxied = "Host: creel.example.test\r\nOrigin: https://creel.example.test";
    assert_eq!((request("POST", &user.relocated(&link), proxied, "answer=once").0, user.waiting()), (303, 0));
}

#[test]
fn the_rules_refuse_any_call_that_carries_a_link() {
    let user = User::with_settings("[[rule]]\nname = 'curl-is-fine'\nverdict = 'allow'\ncommand = 'curl'");
    let calls = |link: &str| {
        [
            exec(&format!("curl -d answer=once {link}")),
            json!({ "tool": "web_fetch", "params": { "url": link } }),
            json!({ "tool": "browser", "params": { "action": "open", "targetUrl": link } }),
            json!({ "tool": "write", "params": { "path": "a.txt", "content": link } }),
            json!({ "tool": "any__tool", "params": { "nested": [{ "text": link.replace('/', "%2F") }] } }),
        ]
    };
    let token = format!("creellink{}", "ab".repeat(20));
    for (end, rule) in [(token.as_str(), "protect-guard"), ("creellink", "")] {
        let calls = calls(&format!("https://creel.example.com/answer/{end}"));
        for (call, answer) in calls.iter().zip(user.check(&calls)) {
            assert!(
                if rule.is_empty() { answer["verdict"] == "allow" } else { answer["rule"] == rule },
                "{call} {answer}"
            );
        }
    }
}

#[test]
fn a_link_within_the_agents_reach_is_masked_and_stops_working() {
    let service = StandIn::new("webhook");
    let user = User::notifying([&service], "");
    let daemon = user.serve();
    let [in_prompt, in_result, in_call, unseen] =
        ["echo 1", "echo 2", "echo 3", "echo 4"].map(|command| user.get_link(&service, command).1);
    user.connect().ask(
        &json!({ "prompt": { "text": format!("In the channel: <{in_prompt}|Review>"), "session": "s" } }),
    );
    let result = json!({ "messages": [in_result] }).to_string();
    let masked =
        user.connect().ask(&json!({ "mask": { "tool": "message", "call_id": "1", "result": result } }));
    let masked: Value = serde_json::from_str(masked.unwrap()["ok"].as_str().unwrap()).unwrap();
    assert!(
        masked["messages"][0].as_str().unwrap().ends_with("/answer/[secret masked by Creel]"),
        "{masked}"
    );
    let refusal =
        user.connect().decide(json!({ "tool": "browser", "params": { "targetUrl": in_call } })).unwrap();
    assert_has(refusal["refusal"].as_str().unwrap(), &["protect-guard"]);
    drop(daemon);

    let _daemon = user.serve();
    for link in [in_prompt, in_result, in_call].map(|link| user.relocated(&link)) {
        assert_eq!(answer(&link, "answer=once"), 410);
        assert_has(&open(&link).1, &["switched off", "Answer in the console"]);
    }
    assert_eq!(user.waiting(), 4);
    assert_eq!((answer(&user.relocated(&unseen), "answer=once"), user.waiting()), (303, 3));
}
