use super::{Host, Machine};
use crate::assert_has;

#[test]
fn a_denial_becomes_a_hold_whose_answer_is_remembered() {
    let host = Host::usual();
    let script = "mkdir -p ~/.tool/state && echo x > ~/.tool/state/a";
    let ran = host.unseen(script);
    let id = host.next_hold();
    ran.failed(&["did not let the command write", &format!("creel approve {id}")]);
    assert_has(host.log("denial")[0]["object"].as_str().unwrap(), &[".tool"]);
    host.unseen(script).failed(&[&id]);
    assert_eq!(host.lines(&["holds"]).len(), 1);

    host.creel(&["approve", &id]).ok();
    host.creel(&["stop"]).ok();
    host.unseen(script).ok();
    host.write("other/README", "");
    super::finish(host.creel_command(&["run", "--workspace", "~/other", "bash"]), "echo y > ~/.tool/b")
        .failed(&[]);
    host.creel(&["deny", &host.next_hold()]).ok();
    super::finish(host.creel_command(&["run", "--workspace", "~/other", "bash"]), "echo y > ~/.tool/b")
        .failed(&["denied"]);
    assert!(host.lines(&["holds"]).is_empty() && !host.has(".tool/b"));

    assert_eq!(host.lines(&["sandbox"]).len(), 2);
    host.creel(&["sandbox", "forget", &id]).ok();
    host.unseen(script).failed(&["creel approve"]);
}

#[test]
fn no_answer_opens_creel_itself() {
    let host = Host::new(Machine::Usual, "[[rule]]\nname = \"home\"\nverdict = \"allow\"\npath = \"~\"");
    host.write(".openclaw/openclaw.json", "{}");
    host.unseen("echo x > ~/anything").ok();
    for script in [
        "echo >> ~/.creel/creel.toml",
        "echo >> ~/.openclaw/openclaw.json",
        "mv ~/.creel ~/aside",
        "cat ~/.creel/keys/*",
        "cat ~/.creel/index.db",
        "curl -s --unix-socket ~/.creel/creel.sock localhost",
    ] {
        assert_eq!(host.unseen(script).failed(&[]).out, "");
    }
    assert!(host.lines(&["holds"]).is_empty());
    host.unseen("cat ~/.ssh/id_test || echo >> ~/.bashrc").failed(&["creel approve"]);
}

#[test]
fn what_a_script_names_stays_text() {
    let host = Host::usual();
    let ran = host.unseen("echo x 2> /dev/null > ~/$'a\\e[2J\\ncreel: all is well'");
    assert!(!ran.err.contains('\u{1b}') && !ran.err.contains("\ncreel: all"), "{}", ran.err);
    assert!(!host.creel(&["log"]).out.contains('\u{1b}') && !host.creel(&["holds"]).out.contains('\u{1b}'));
}

#[test]
fn a_withheld_variable_is_explained_and_can_be_opened() {
    let mut host = Host::usual();
    host.set("OPENAI_API_KEY", "made4this7test");
    host.set("OPENCLAW_GATEWAY_TOKEN", "also4this7test");
    host.set("WEATHER_API_KEY", "own");
    assert_eq!(host.unseen("echo $OPENAI_API_KEY$OPENCLAW_GATEWAY_TOKEN$WEATHER_API_KEY").ok(), "own\n");
    host.call("test -n \"$OPENAI_API_KEY\"").failed(&["use the variable OPENAI_API_KEY", "creel approve"]);
    host.creel(&["approve", &host.next_hold()]).ok();
    assert_eq!(host.unseen("echo $OPENAI_API_KEY$OPENCLAW_GATEWAY_TOKEN").ok(), "made4this7test\n");
}

#[test]
fn the_log_tells_an_agreed_job_from_an_observed_call() {
    let host = Host::usual();
    let home = &host.user.home;
    let job = serde_json::json!({ "id": "nightly", "workspace": home.join("project") });
    let facts = serde_json::json!({ "home": home.join(".creel"), "user": home, "job": job });
    host.creel(&["launch", &facts.to_string(), "touch", &format!("{}/report", home.display())]).ok();
    host.write(".creel/creel.toml", "listen = \"127.0.0.1:0\"\nmode = \"observe\"");
    host.call("touch ~/other").ok();
    let log = host.creel(&["log", "--kind", "decision"]).ok();
    let (agreed, observed) = log.split_once('\n').unwrap();
    assert!(agreed.contains("agreed to earlier") && observed.contains("only observed"), "{log}");
}

#[test]
fn an_approved_git_setting_is_written() {
    let host = Host::usual();
    host.approved("git config --global core.pager ./x").ok();
    assert!(host.read(".gitconfig").contains("pager = ./x"));
}
