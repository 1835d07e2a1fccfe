//! Quarantine, and what an approval from now on opens.

use super::Host;
use crate::until;

#[test]
fn quarantine_stops_what_an_earlier_call_left_running_also_after_a_restart() {
    let (host, other) = (Host::usual(), Host::usual());
    let leave = |host: &Host| {
        let id =
            host.unseen("setsid sh -c 'trap \"\" TERM; sleep 100' </dev/null >/dev/null 2>&1 & echo $!").ok();
        move || std::fs::exists(format!("/proc/{}", id.trim())).unwrap()
    };
    let (runs, others_runs) = (leave(&host), leave(&other));
    host.creel(&["log"]).ok();
    host.creel(&["stop"]).ok();
    assert!(runs());
    assert_eq!(host.lines(&["quarantine"])[0]["stopped"], 1);
    assert!(!runs() && others_runs());
    assert_eq!((host.call("touch a").code, host.has("project/a")), (126, false));
    host.creel(&["quarantine", "--lift"]).ok();
    host.call("touch a").ok();
    other.creel(&["quarantine"]).ok();
    until("the other to end", || !others_runs());
}

#[test]
fn the_rule_of_an_approval_opens_its_folder_in_the_sandbox() {
    let host = Host::usual();
    host.configure("[[rule]]\nname = \"drafts\"\nverdict = \"ask\"\nwrite = \"drafts\"");
    for (first, second) in [("../notes/a", "../notes/b"), ("drafts/a", "drafts/a")] {
        host.write(&format!("project/{first}.keep"), "");
        std::thread::scope(|scope| {
            scope.spawn(|| host.creel(&["approve", &host.next_hold(), "--always"]).ok());
            host.call(&format!("echo one > {first}")).ok();
        });
        host.call(&format!("echo two > {second}")).ok();
        assert_eq!(host.read(&format!("project/{second}")), "two\n");
    }
    assert_ne!(host.unseen("echo three > drafts/c").code, 0);
}
