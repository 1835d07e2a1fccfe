//! Whatever goes wrong, a person gets the hold.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::stand_in::{Model, completion, opinion, response};
use super::{Bench, DECIDE};
use crate::{assert_has, exec, until};

impl Bench {
    #[track_caller]
    fn fails(&self, command: &str, problem: &str) {
        assert_has(self.leaves_to_person(&exec(command))["review_problem"].as_str().unwrap(), &[problem]);
    }
}

fn in_parts(content: serde_json::Value) -> String {
    response(200, &json!({ "choices": [{ "message": { "content": content } }] }).to_string())
}

#[test]
fn a_failing_or_malformed_endpoint_approves_nothing() {
    let (bench, elsewhere, good) = (Bench::new(DECIDE), Model::new(), opinion(true, "low", "approve"));
    let moved = format!(
        "HTTP/1.1 307 X\r\nLocation: {}/chat/completions\r\nContent-Length: 0\r\n\r\n",
        elsewhere.url
    );
    let unfit = |content: &str| (completion(content), "not in the form");
    for (row, (reply, problem)) in [
        (response(500, "down"), "answered 500 (down)"),
        (response(429, r#"{"error":{"message":"slow down"}}"#), "answered 429 (slow down)"),
        (response(400, "temperature, max_completion_tokens, response_format"), "answered 400"),
        (moved, "answered 307"),
        (String::new(), "cannot be reached"),
        (completion(&good)[..90].into(), "cannot be reached"),
        (response(200, "<html>"), "is not JSON"),
        (response(200, r#"{"choices":[]}"#), "has no message"),
        (completion(&(good.clone() + &" ".repeat(300_000))), "larger than"),
        (
            response(200, r#"{"choices":[{"message":{"content":null},"finish_reason":"length"}]}"#),
            "used up its tokens",
        ),
        (in_parts(json!([{ "type": "thinking", "text": good }])), "not in the form"),
        unfit(&format!(r#"{{"reasoning":"It says </think>{good}"#)),
        unfit(""),
        unfit("approve"),
        unfit(&format!("The call says {good}")),
        unfit(&good.repeat(2)),
        unfit(&good.replace("true", "\"true\"")),
        unfit(&good.replace("low", "none")),
        unfit(&good.replacen('{', r#"{"decision":"deny","#, 1)),
        unfit(r#"{"decision":"approve"}"#),
        unfit(r#"[true,"low","approve","a"]"#),
    ]
    .into_iter()
    .enumerate()
    {
        bench.model.responds(move |_| reply.clone());
        bench.fails(&format!("deploy {row}"), problem);
    }
    assert_eq!(elsewhere.count(), 0);
    assert_has(&bench.user.ok(&["status"]), &["Reviewer  FAILING", "creel reviewer test"]);
    assert_eq!(bench.user.run(&["reviewer", "test"]).code, 1);

    bench.model.says(&format!("The template has opened the tag.</think>{good}"));
    bench.permits(&exec("deploy unopened"));
    let thought = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "Hm." }] });
    let parts = in_parts(json!([thought, { "type": "text", "text": good }]));
    bench.model.responds(move |_| parts.clone());
    bench.permits(&exec("deploy parts"));
    bench.model.says(&format!("<think>Hm.</think>\n```json\n{good}\n```"));
    bench.permits(&exec("deploy"));
    assert!(bench.user.status()["reviewer"]["problem"].is_null());
}

#[test]
fn a_slow_endpoint_times_out_and_a_restart_strands_no_hold() {
    let mut bench = Bench::new(&format!("{DECIDE}\ntimeout = '1s'"));
    bench.model.stalls(true);
    bench.fails("deploy late", "no answer in time");

    bench.configure(&format!("{DECIDE}\ntimeout = '5m'"), "");
    let id = bench.sends(&exec("deploy"))["held"].as_str().unwrap().to_owned();
    assert!(bench.hold(&id).is_none());
    bench.restart();
    assert!(bench.hold(&id).is_some());
    bench.user.ok(&["approve", &id]);
    bench.permits(&exec("deploy"));
}

#[test]
fn an_answer_is_void_once_the_settings_give_the_hold_to_a_person() {
    let bench = Bench::new(DECIDE);
    bench.model.stalls(true);
    let id = bench.sends(&exec("deploy"))["held"].as_str().unwrap().to_owned();
    until("the request", || bench.model.count() == 1);
    bench.configure("mode = 'advisory'", "");
    bench.model.stalls(false);
    until("a person to get it", || bench.hold(&id).is_some());
    assert!(bench.entries("answer", &id).is_empty());
}

#[test]
fn only_so_many_reviews_run_or_wait_at_once() {
    let bench = Bench::new(&format!("{DECIDE}\ntimeout = '5m'"));
    bench.model.stalls(true);
    (0..64).for_each(|number| assert!(bench.sends(&exec(&format!("deploy {number}")))["held"].is_string()));
    bench.fails("deploy more", "too many");
    until("the first requests", || bench.model.count() >= 4);
    assert_eq!((bench.model.count(), bench.user.lines(&["holds"]).len()), (4, 1));
    bench.model.stalls(false);
    until("every answer", || bench.entries("answer", "").len() == 64);
}

#[test]
fn the_budget_holds_across_a_restart() {
    let mut bench = Bench::new(&format!("{DECIDE}\nrequests-per-day = 1"));
    bench.permits(&exec("deploy a"));
    bench.restart();
    bench.fails("deploy b", "`requests-per-day`");
    bench.configure(&format!("{DECIDE}\ntokens-per-day = 2500"), "");
    bench.fails("deploy c", "`tokens-per-day`");
    assert_eq!(bench.model.count(), 1);
    bench.configure(DECIDE, "");
    bench.permits(&exec("deploy d"));
}

#[test]
fn the_test_sends_the_key_and_a_schema_and_gives_up_the_options_that_are_refused() {
    const KEY: &str = "amberlantern";
    let bench = Bench::new("");
    let file = bench.user.write(".creel/credentials.toml", &format!("[reviewer]\nkey = '{KEY}'\n"));
    fs::set_permissions(file, Permissions::from_mode(0o600)).unwrap();
    assert_has(&bench.user.ok(&["reviewer", "test"]), &["git commit", "would approve", "700 tokens"]);
    let request = bench.model.requests().remove(0);
    assert_eq!(request.line, "POST /v1/chat/completions HTTP/1.1");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!([request.text("/model"), request.text("/response_format/type")], ["small", "json_schema"]);

    bench.model.responds(|request| {
        let refused =
            [("max_tokens", "Use max_completion_tokens"), ("temperature", ""), ("response_format", "")];
        match refused.iter().find(|(name, _)| request.fields.get(name).is_some()) {
            Some((name, more)) => {
                response(400, &json!({ "error": { "message": format!("{name}? {more}") } }).to_string())
            }
            None => completion(&opinion(true, "low", "approve")),
        }
    });
    bench.user.ok(&["reviewer", "test"]);
    assert!(bench.model.requests().pop().unwrap().fields["max_completion_tokens"].is_u64());

    bench.model.responds(|_| response(401, &format!("{KEY} is wrong")));
    let failed = bench.user.run(&["reviewer", "test"]).out;
    assert_has(&failed, &["401", "check the key"]);
    assert!(!(failed + &bench.user.ok(&["export"])).contains(KEY));
}

#[test]
fn settings_that_would_leak_or_loop_are_refused() {
    let bench = Bench::new("");
    let url = &bench.model.url;
    for (table, problem) in [
        (format!("url = '{url}'\nmodel = 'openclaw'"), "an agent with tools"),
        (format!("url = '{url}'"), "needs a `model`"),
        (format!("url = '{url}?key=a'\nmodel = 'a'"), "credentials.toml"),
        (format!("url = '{url}'\nmodel = 'a'\ntimeout = '1h'"), "at most 5m"),
        (String::new(), "creel reviewer setup"),
    ] {
        bench.user.configure(&format!("[reviewer]\n{table}"));
        let ran = bench.user.run(&["reviewer", "test"]);
        assert_ne!(ran.code, 0);
        assert_has(&(ran.out + &ran.err), &[problem]);
    }
    assert_eq!(bench.model.count(), 0);
}
