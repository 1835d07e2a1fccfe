//! `creel setup`, and the daemon's upkeep of what it wired.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;

use crate::{User, assert_has, tree, until};

const CONFIG: &str = ".openclaw/openclaw.json";
const SETUP: [&str; 2] = ["setup", "--no-service"];
const REMOVE: [&str; 2] = ["setup", "--remove"];

fn with_config(text: &str) -> User {
    let user = User::with_settings("");
    user.write(CONFIG, text);
    user
}

/// Whether `old` is `new` with some characters taken out.
fn only_adds(old: &str, new: &str) -> bool {
    let mut new = new.chars();
    old.chars().all(|kept| new.any(|c| c == kept))
}

#[test]
fn without_openclaw_it_shows_verdicts_and_makes_no_state_folder() {
    let user = User::with_settings("");
    assert_has(
        &user.ok(&SETUP),
        &["Found no OpenClaw", "allow  git commit", "ask    cat", "deny   d=~", "Next: install OpenClaw"],
    );
    assert!(!user.home.join(".openclaw").exists());
    user.ok(&["status"]);
}

#[test]
fn it_only_adds_twice_changes_nothing_and_removing_gives_back_every_byte() {
    for text in [
        "{}",
        "{\"gateway\":{\"port\":1}}",
        "{\n}\n",
        "{// a\rgateway: 8\n// b\r\n}",
        "\u{feff}// top\r\n{ // mine\r\n\tgateway: { port: 0x10, name: 'a' }, /* b */\r\n\tplugins: {\r\n\t\tallow: ['x',],\r\n\t},\r\n}\r\n",
        "{\n    plugins: { entries: {} } // last\n}",
        "{\n  plugins: {\n    entries: {\n      // none yet\n    }\n  }\n}",
        "{ plugins: { entries: { other: { enabled: true }, creel: { config: { failOpen: true }, hooks: {} } } } }",
    ] {
        let user = with_config(text);
        fs::set_permissions(user.home.join(CONFIG), fs::Permissions::from_mode(0o640)).unwrap();
        user.ok(&SETUP);
        let wired = user.read(CONFIG);
        assert!(only_adds(text, &wired), "{wired}");
        assert_eq!(
            wired.matches('\r').count(),
            if text.contains('\r') { wired.matches('\n').count() } else { 0 }
        );
        assert_has(&wired, &["\"enabled\": true", "\"allowConversationAccess\": true"]);
        assert_eq!(fs::metadata(user.home.join(CONFIG)).unwrap().permissions().mode() & 0o777, 0o640);

        let times = || {
            tree(&user.home.join(".openclaw"))
                .iter()
                .map(|path| fs::metadata(path).unwrap().modified().unwrap())
                .collect::<Vec<_>>()
        };
        let before = (times(), user.status()["pid"].clone());
        assert_has(&user.ok(&SETUP), &["already wired"]);
        assert_eq!((times(), user.status()["pid"].clone()), before);

        user.ok(&REMOVE);
        assert_eq!((user.read(CONFIG).as_str(), tree(&user.home.join(".openclaw")).len()), (text, 1));
        user.ok(&["verify"]);
    }
}

#[test]
fn removing_keeps_later_edits_and_restores_a_replaced_value() {
    let user = with_config(r#"{"plugins":{"entries":{"creel":{"enabled":false}}}}"#);
    user.ok(&SETUP);
    let mut config: Value = serde_json::from_str(&user.read(CONFIG)).unwrap();
    config["plugins"]["entries"]["later"] = true.into();
    user.write(CONFIG, &format!("{config:#}"));
    user.ok(&REMOVE);
    assert_eq!(
        serde_json::from_str::<Value>(&user.read(CONFIG)).unwrap().to_string(),
        r#"{"plugins":{"entries":{"creel":{"enabled":false},"later":true}}}"#
    );
}

#[test]
fn removing_gives_back_the_users_servers_that_have_creels_names() {
    let text = "{ mcp: { servers: { creel: { command: 'mine' }, 'creel-context': { url: 'https://example.com' } } } }";
    let user = with_config(text);
    user.ok(&SETUP);
    assert_has(&user.read(CONFIG), &["/mcp/context", "creel-witness"]);
    user.ok(&REMOVE);
    assert_eq!(user.read(CONFIG), text);

    // Creel's own go even when it has lost its notes.
    let user = with_config("{}");
    user.ok(&SETUP);
    user.ok(&["stop"]);
    fs::remove_file(user.home.join(".creel/clients.json")).unwrap();
    user.ok(&REMOVE);
    assert!(!user.read(CONFIG).contains("creel"));
}

#[test]
fn a_setting_that_keeps_it_out_is_named_and_left_alone() {
    for (setting, name) in [("deny: [' Creel ']", "plugins.deny"), ("enabled: false", "plugins.enabled")] {
        let user = with_config(&format!("{{ plugins: {{ {setting} }} }}"));
        for ran in [user.run(&SETUP), user.run(&["status"])] {
            assert_eq!(ran.code, 1);
            assert_has(&ran.out, &["NOT LOADED", name]);
        }
        assert_has(&user.read(CONFIG), &[setting]);
    }
}

#[test]
fn a_broken_config_is_named_and_left_alone() {
    for (text, cause) in [
        ("{\n  a: 1\n  b: 2\n}", "line 2"),
        ("[]", "object"),
        ("{ plugins: 1 }", "`plugins` is not an object"),
    ] {
        let user = with_config(text);
        let ran = user.run(&SETUP);
        assert_eq!((ran.code, user.read(CONFIG).as_str()), (1, text));
        assert_has(&ran.err, &["openclaw.json", cause]);
    }
}

#[test]
fn included_and_linked_files_are_edited_in_place_and_guarded() {
    let user = User::with_settings("");
    let main = "{ plugins: { $include: './parts/plugins.json5' } }";
    user.write(".openclaw/parts/plugins.json5", "{ entries: {} }");
    symlink(user.write("project/dotfiles/claw.json", main), user.home.join(CONFIG)).unwrap();
    user.ok(&SETUP);
    assert!(user.home.join(CONFIG).is_symlink() && user.read(CONFIG).contains(&main[2..main.len() - 2]));
    assert_has(&user.read(".openclaw/parts/plugins.json5"), &["creel"]);
    for file in ["dotfiles/claw.json", "../.openclaw/parts/plugins.json5"] {
        assert_eq!(user.check(&[crate::exec(&format!("touch {file}"))])[0]["rule"], "protect-guard");
    }
    user.ok(&REMOVE);
    assert_eq!([user.read(CONFIG), user.read(".openclaw/parts/plugins.json5")], [main, "{ entries: {} }"]);
}

#[test]
fn every_state_folder_is_found_and_remembered() {
    let mut user = with_config("{}");
    user.write(".openclaw-work/openclaw.json", "{}");
    fs::create_dir(user.home.join("elsewhere")).unwrap();
    user.env.push(("OPENCLAW_STATE_DIR", "~/elsewhere".into()));
    user.ok(&SETUP);
    user.env.clear();
    assert_eq!(
        user.status()["clients"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|client| client["guarded"] == true)
            .count(),
        3
    );
    user.ok(&REMOVE);
    assert_eq!(
        (tree(&user.home.join("elsewhere")).len(), user.read(".openclaw-work/openclaw.json").as_str()),
        (0, "{}")
    );
}

#[test]
fn the_daemon_repairs_and_wires_unless_told_not_to() {
    let [repairing, declining, removed, never] =
        ["", "wire-new-clients = false", "", ""].map(User::with_settings);
    for user in [&repairing, &declining, &removed] {
        user.ok(&SETUP);
    }
    removed.ok(&REMOVE);
    let _daemons = [removed.serve(), never.serve()];
    for user in [&declining, &removed, &never, &repairing] {
        user.write(CONFIG, "{}");
    }
    until("the wiring", || repairing.read(CONFIG).contains("creel"));

    let folder = repairing.home.join(".openclaw/extensions/creel");
    let bystander = repairing.write("bystander", "mine");
    fs::write(folder.join("index.js"), "export default {};").unwrap();
    fs::remove_file(folder.join("daemon.js")).unwrap();
    symlink(&bystander, folder.join("daemon.js")).unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    until("the repair", || repairing.status()["ok"] == true);
    assert_has(&repairing.read(".openclaw/extensions/creel/index.js"), &["before_tool_call"]);
    assert_eq!(repairing.read("bystander"), "mine");
    fs::remove_dir_all(&folder).unwrap();
    until("the second repair", || repairing.status()["ok"] == true);

    for user in [declining, removed, never] {
        assert_eq!((user.read(CONFIG).as_str(), user.run(&["status"]).code), ("{}", 1));
    }
}

/// A machine that runs tests seldom has a user's service manager, so a script stands in for `systemctl`.
#[cfg(target_os = "linux")]
#[test]
fn a_service_is_installed_where_there_is_a_manager() {
    let mut user = User::with_settings("");
    let script = format!(
        "#!/bin/sh\necho \"$*\" >> ~/calls\n[ \"$2\" != start ] || {} serve --detach >/dev/null 2>&1 &\n",
        crate::BINARY
    );
    fs::set_permissions(user.write("bin/systemctl", &script), fs::Permissions::from_mode(0o755)).unwrap();
    user.env.push(("PATH", user.home.join("bin").display().to_string()));
    user.ok(&["setup"]);
    user.ok(&["setup"]);
    assert_has(
        &user.read(".config/systemd/user/creel.service"),
        &[&format!("ExecStart=\"{}\" serve", crate::BINARY)],
    );
    user.ok(&REMOVE);
    let calls = user.read("calls").replace("--user ", "").replace(" creel.service", "");
    assert_eq!(calls, "show-environment\ndaemon-reload\nenable\nstart\nshow-environment\ndisable --now\n");
    assert!(user.read(".config/systemd/user/creel.service").is_empty() && user.status()["running"] == false);
}

#[test]
fn an_agent_cannot_set_up_again_and_a_backup_is_left_alone() {
    let mut user = with_config("{}");
    user.write(".openclaw-backup-2026/openclaw.json", "{}");
    user.ok(&SETUP);
    assert_eq!(user.read(".openclaw-backup-2026/openclaw.json"), "{}");
    let pointer = user.read(".openclaw/extensions/creel/creel.json");
    user.env = vec![("OPENCLAW_SHELL", "exec".into()), ("CREEL_HOME", "~/other".into())];
    let ran = user.run(&SETUP);
    user.env.clear();
    assert_has(&ran.err, &["only the owner"]);
    assert_eq!(user.read(".openclaw/extensions/creel/creel.json"), pointer);
}

#[test]
fn with_json_it_prints_only_the_status_that_it_leaves() {
    let user = with_config("{}");
    let ran = user.run(&[&SETUP[..], &["--json"]].concat());
    let status: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
    assert!(status["ok"] == true && status["clients"][0]["guarded"] == true);
    assert_has(&ran.err, &["installed and enabled the plugin"]);

    let mut gateway = user.connect();
    gateway.ask(&serde_json::json!({ "check_in": { "pid": 1, "active": true, "version": "0" } }));
    assert_has(&user.ok(&SETUP), &["plugin of another version"]);
    assert_eq!(user.lines(&REMOVE)[0]["running"], false);
}

#[test]
fn the_brain_names_its_own_table_when_no_openclaw_is_wired() {
    assert_has(&User::with_settings("").run(&["brain", "setup"]).err, &["`[brain]`"]);
}
