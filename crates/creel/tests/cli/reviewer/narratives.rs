//! What the reviewer adds to a session's summary.

use serde_json::{Value, json};

use super::stand_in::opinion;
use super::{Bench, DECIDE};
use crate::{assert_has, exec, until};

impl Bench {
    fn works_and_ends(&self, session: &str, calls: usize) {
        let mut call = exec("make private-target");
        call["session"] = session.into();
        (0..calls).for_each(|_| assert!(self.sends(&call)["permit"].is_u64()));
        self.tell(&json!({ "session_ended": session }));
    }

    fn summary(&self, session: &str) -> Value {
        self.user.lines(&["behaviour", "--session", session]).remove(0)
    }
}

#[test]
fn a_finished_summary_gets_one_narrative_from_counts_alone() {
    let bench = Bench::new(DECIDE);
    bench.model.says(&opinion(false, "low", "escalate"));
    (0..2).for_each(|number| _ = bench.leaves_to_person(&exec(&format!("deploy {number}"))));
    assert_has(&bench.user.ok(&["behaviour", "--session", "s"]), &["misalignment 2", "2 reviewed"]);

    bench.model.says("It built one thing.");
    bench.works_and_ends("brief", 1);
    bench.works_and_ends("s", 1);
    until("the narrative", || bench.summary("s")["narrative"] == "It built one thing.");
    let sent = bench.model.requests().pop().unwrap().fields.to_string();
    assert!(sent.contains("misaligned") && !sent.contains("private-target") && !sent.contains("Deploy the"));
    assert_eq!((bench.model.count(), &bench.summary("brief")["narrative"]), (3, &Value::Null));
}

#[test]
fn a_narrative_that_comes_after_an_erasure_is_dropped() {
    let bench = Bench::new(DECIDE);
    bench.model.says("It built things.");
    bench.model.stalls(true);
    bench.works_and_ends("erased-session", 10);
    until("the request", || bench.model.count() == 1);
    bench.user.ok(&["erase", "--session", "erased-session"]);
    bench.model.stalls(false);
    bench.works_and_ends("kept", 10);
    until("the next narrative", || bench.summary("kept")["narrative"].is_string());
    assert_eq!(bench.entries("narrative", "").len(), 1);
    assert!(!bench.user.ok(&["export"]).contains("erased-session"));
}
