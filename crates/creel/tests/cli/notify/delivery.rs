//! Retries, restarts and bursts.

use std::time::Duration;

use serde_json::json;

use super::stand_in::{Reply, StandIn};
use crate::{User, assert_has, exec, until};

#[test]
fn a_retry_waits_as_told_is_the_same_message_and_outlives_a_crash() {
    let service = StandIn::new("webhook");
    let user = User::notifying([&service], "");
    let daemon = user.serve();
    service.will_answer(404, "");
    service.will(Reply::With(503, "Retry-After: 13\r\n".into(), String::new()));
    user.get_held("echo one");
    until("two failures", || user.notifier(0)["problem"].is_string());
    assert_has(&user.run(&["status"]).out, &["FAILING", "it answered 503"]);
    drop(daemon);

    let daemon = user.serve();
    let [first, second, third] = [service.request(0), service.request(1), service.message(2)];
    assert!(second.time - first.time >= Duration::from_secs(5));
    assert!(third.time - second.time >= Duration::from_secs(13));
    assert_eq!((&first.body, &first.headers["webhook-id"]), (&second.body, &third.headers["webhook-id"]));
    until("the success", || user.notifier(0)["problem"].is_null());
    drop(daemon);

    let _daemon = user.serve();
    let id = user.get_held("echo two");
    assert_eq!(
        service.message(3).text("/data/hold"),
        id,
        "the first hold still waits, and is not told again"
    );
}

#[test]
fn an_ended_hold_is_not_retried() {
    let service = StandIn::new("slack");
    let user = User::notifying([&service], "");
    let _daemon = user.serve();
    service.will(Reply::With(429, "Retry-After: 10\r\n".into(), "rate_limited".into()));
    let ended = user.get_held("echo one");
    service.request(0);
    user.ok(&["deny", &ended]);
    let waiting = user.get_held("echo two");
    let message = service.message(1);
    assert!(message.body.contains(&waiting) && !message.body.contains("more call"), "{}", message.body);
}

#[test]
fn a_refusal_is_not_repeated_until_something_changes() {
    let (gone, spent) = (StandIn::new("webhook"), StandIn::new("pushover"));
    let user = User::notifying([&gone, &spent], "");
    let _daemon = user.serve();
    gone.will_answer(410, "");
    spent.will_answer(429, r#"{"status":0,"errors":["quota exceeded"]}"#);
    let first = user.get_held("echo one");
    until("the refusals", || (0..2).all(|position| user.notifier(position)["problem"].is_string()));
    let second = user.get_held("echo two");
    assert_has(&spent.message(1).body, &[&second]);
    assert_eq!(gone.requests().len(), 1, "410 switches a webhook off");

    user.ok(&["notify", "test", "webhook"]);
    assert!([2, 3].iter().any(|position| gone.message(*position).text("/data/hold") == first));
    assert_eq!(spent.requests().len(), 2);
    user.give_credentials(&(gone.credentials() + &spent.credentials() + "device = 'phone'"));
    let again = spent.message(2);
    assert!(again.body.contains(&first) && again.text("/device") == "phone");
}

#[test]
fn a_stalled_service_delays_no_other_and_no_decision() {
    let (stalled, quick) = (StandIn::new("slack"), StandIn::new("webhook"));
    let user = User::notifying([&stalled, &quick], "");
    let _daemon = user.serve();
    stalled.will(Reply::Never);
    let id = user.get_held("echo one");
    stalled.request(0);
    user.get_held("echo two");
    quick.message(1);
    assert!(user.connect().permits("ls"));
    user.ok(&["approve", &id]);
    assert_eq!(stalled.requests().len(), 1, "all that happened while its first request was open");
}

#[test]
fn no_redirect_is_followed() {
    let (moved, elsewhere) = (StandIn::new("ntfy"), StandIn::new("ntfy"));
    let user = User::notifying([&moved], "");
    for status in [301, 302, 307, 308] {
        moved.will(Reply::With(
            status,
            format!("Location: http://{}/\r\n", elsewhere.address),
            String::new(),
        ));
        assert_has(&user.run(&["notify", "test"]).out, &["FAILED", "a redirect, which is never followed"]);
    }
    assert!(elsewhere.requests().is_empty());
    user.give_credentials(&elsewhere.credentials());
    assert_eq!(user.ok(&["notify", "test"]), "ntfy: sent\n");
}

#[test]
fn a_burst_reaches_a_phone_as_three_messages_and_a_program_whole() {
    let (phone, program) = (StandIn::new("ntfy"), StandIn::new("webhook"));
    let user = User::notifying([&phone, &program], "");
    user.configure(super::RULES);
    let _daemon = user.serve();
    let ids: Vec<String> = (0..20).map(|number| user.get_held(&format!("echo {number}"))).collect();
    user.configure(&format!("{}[[notify]]\nservice = 'ntfy'\n[[notify]]\nservice = 'webhook'", super::RULES));
    assert_eq!(program.message(19).text("/data/hold"), ids[19]);
    assert_has(&phone.message(0).body, &[&ids[0], "19 more calls wait."]);
    phone.message(2);

    user.connect().ask(&json!({ "unchecked": exec("ls") }));
    assert_has(&phone.message(3).body, &["alarm", "20 calls wait for an answer."]);
    user.ok(&["deny", &ids[0]]);
    assert_has(&phone.message(4).body, &[&ids[17], "18 more calls wait."]);
    assert!(phone.message(1).time - phone.message(0).time >= Duration::from_secs(1));
}
