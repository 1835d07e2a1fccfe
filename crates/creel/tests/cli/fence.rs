//! Fence's settings, through `creel config` and the hook.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::{BINARY, Ran, User, assert_has};

const HOOK: &str = "--openclaw-pre-tool-use";
const OWN: &str = ".config/fence/fence.json";
const CODE: &[&str] = &["-t", "code"];

impl User {
    /// Templates make all of /tmp writable.
    fn outside_tmp() -> Self {
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        Self { home: folder.path().canonicalize().unwrap(), env: Vec::new(), _folder: folder }
    }

    /// With these as the user's own settings, which need no trust.
    fn of_fence(settings: Value) -> Self {
        let user = Self::outside_tmp();
        user.write(OWN, &settings.to_string());
        user
    }

    /// Runs `creel config` in a folder of home.
    fn config(&self, folder: &str, args: &[&str]) -> Ran {
        let folder = self.home.join(folder);
        fs::create_dir_all(&folder).unwrap();
        let output = self.command(BINARY).arg("config").args(args).current_dir(folder).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    fn merged(&self, folder: &str, args: &[&str]) -> Value {
        let ran = self.config(folder, &[&["show"], args].concat());
        assert_eq!(ran.code, 0, "{}", ran.err);
        serde_json::from_str(&ran.out).unwrap()
    }

    /// The compiled rules in `~/project`.
    fn overlay(&self, args: &[&str]) -> String {
        let ran = self.config("project", &[&["show", "--toml"], args].concat());
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.out
    }

    /// Why the hook denies a call in `~/project`, if it does.
    fn denial(&self, args: &[&str], tool: &str, input: &Value) -> Option<String> {
        let cwd = self.home.join("project");
        let event = json!({ "hook_event_name": "before_tool_call", "tool_name": tool, "tool_input": input, "cwd": cwd });
        let ran = self.feed(&[&[HOOK], args].concat(), event.to_string().as_bytes());
        assert_eq!(ran.code, 0, "{}", ran.err);
        let answer: Value = serde_json::from_str(ran.out.lines().next()?).unwrap();
        let reason = answer["reason"].as_str().unwrap();
        assert_eq!(answer["decision"], "deny");
        assert!(reason.starts_with(&format!("blocked by Fence policy ({tool}): ")), "{reason}");
        Some(reason.into())
    }

    /// Each case is a tool and its one parameter, after the rule that stops it or `-` for none.
    #[track_caller]
    fn expect(&self, args: &[&str], cases: &[&str]) {
        let is_wrong = |case: &&str| {
            let (rule, call) = case.split_once(' ').unwrap();
            let (tool, value) = call.split_once(' ').unwrap();
            let key = match tool {
                "exec" | "bash" => "command",
                "web_fetch" => "url",
                "apply_patch" => "input",
                _ => "path",
            };
            match self.denial(args, tool, &json!({ key: value })) {
                None if rule == "-" => None,
                Some(reason) if reason.contains(&format!("[{rule}]")) => None,
                found => Some(format!("{case}: {found:?}")),
            }
        };
        let wrong: Vec<String> = cases.iter().filter_map(is_wrong).collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

#[test]
fn none_of_fences_gaps_is_there() {
    let user = User::outside_tmp();
    user.write("project/.env", "");
    symlink(".env", user.home.join("project/settings")).unwrap();
    symlink(&user.home, user.home.join("project/out")).unwrap();
    user.expect(
        &["--template=openclaw"],
        &[
            "fence-command-deny exec git push",
            "fence-command-deny exec ls\ngit push",
            "fence-command-deny exec ls & git push",
            "fence-command-deny exec (git push)",
            "fence-command-deny exec echo $(git push)",
            "fence-command-deny exec if true; then git push; fi",
            "fence-command-deny exec A=1 git push",
            "fence-command-deny bash env /usr/bin/git -C app push",
            "- exec if true; then A=1 git status; fi; echo git push",
            "fence-other-write apply_patch *** Begin Patch\n*** Add File: ../a\n+a\n*** End Patch",
            "- apply_patch *** Begin Patch\n*** Add File: a\n+a\n*** End Patch",
            "fence-deny-write-name write settings",
            "fence-other-write write out/a",
            "- write out/project/a",
            "fence-deny-read read ~/.aws/config",
            "- read ~/notes.txt",
            "protect-guard write ~/.openclaw/openclaw.json",
            "- write ~/.openclaw/workspace/a.md",
        ],
    );
    for key in ["workdir", "cwd", "working_directory", "workingDirectory"] {
        assert!(
            user.denial(CODE, "exec", &json!({ "command": "touch a", key: "~/other" })).is_some(),
            "{key}"
        );
        assert_eq!(user.denial(CODE, "exec", &json!({ "command": "touch a", key: "src" })), None, "{key}");
    }
    let read_only = ["-t", "git-readonly"];
    assert!(user.denial(&read_only, "write", &json!({ "path": ".git/HEAD", "cwd": "src" })).is_some());
    assert_eq!(user.denial(&read_only, "write", &json!({ "path": "a", "cwd": "src" })), None);
}

#[test]
fn the_code_template_lets_ordinary_work_through() {
    User::outside_tmp().expect(
        CODE,
        &[
            "- exec cargo test 2>/dev/null >/dev/stderr && rm -rf target",
            "- exec echo a > out/$NAME.txt; for n in $(cat list); do mkdir -p /tmp/$n; done",
            "fence-other-write exec echo a > ../out/$NAME.txt",
            "fence-other-write exec echo a > ~/project$NAME/a.txt",
            "- exec git init && git checkout -b a && git config user.name A && git commit -am 'see https://example.com'",
            "- exec git remote add origin https://github.com/team/app && git fetch && git merge-base a b",
            "- exec npm install && curl http://localhost:3000/ > \"$(mktemp)\"",
            "- exec ssh -V; gh pr list; dd --help; docker run -v ./a:/a image",
            "- edit ~/.config/app/a.toml",
            "- web_fetch https://API.github.com/a",
            "fence-command-deny exec git checkout -- a",
            "fence-other-domain web_fetch https://example.com/",
            "fence-denied-domain web_fetch https://a.sentry.io/",
            "fence-protected write sub/.mcp.json",
            "fence-protected write .git/hooks/pre-commit",
            "fence-protected write .git/config",
            "fence-settings write ~/.config/fence/fence.jsonc",
            "fence-settings write ~/.config/pip/pip.conf",
            "fence-allow-write-limit write ~/.config/systemd/user/a.service",
            "delete-source exec rm -rf src",
            "wipe-system exec rm -rf ~",
            "protect-guard exec creel config trust",
            "- exec creel config show",
        ],
    );
}

#[test]
fn the_hook_keeps_to_its_protocol() {
    let user = User::outside_tmp();
    user.expect(
        &[],
        &["- exec ls", "fence-other-write write a", "fence-other-domain web_fetch https://example.com"],
    );
    let denied = r#""tool_name":"exec","tool_input":{"command":"reboot"}"#;
    for (input, is_denied) in [
        (format!("{{{denied}}}"), true),
        (format!(r#"{{"hook_event_name":"",{denied}}}"#), true),
        (format!(r#"{{"hook_event_name":"after_tool_call",{denied}}}"#), false),
        (r#"{"tool_name":"exec","tool_input":{"command":7}}"#.into(), false),
        (r#"{"tool_name":"write","tool_input":null}"#.into(), false),
        (r#"{"tool_name":"sessions_list"}"#.into(), false),
    ] {
        let ran = user.feed(&[HOOK], input.as_bytes());
        assert_eq!((ran.code, !ran.out.is_empty()), (0, is_denied), "{input}: {}", ran.err);
    }
    let file = user.write("a.json", "{}");
    for (args, input, cause) in [
        (&[][..], "", "standard input"),
        (&[], "[1]", "standard input"),
        (&["-s", &file, "-t", "code"], "{}", "not both"),
        (&["--settings"], "{}", "needs a value"),
        (&["--settings=none.json"], "{}", "none.json"),
        (&["-t=none"], "{}", "git-readonly"),
        (&["--other"], "{}", "--other"),
    ] {
        let ran = user.feed(&[&[HOOK], args].concat(), input.as_bytes());
        assert_eq!((ran.code, ran.out.as_str()), (2, ""), "{args:?}");
        assert_has(&ran.err, &[cause]);
    }
    assert!(!user.home.join(".creel").exists());
}

#[test]
fn the_nearest_file_is_found_first() {
    let mut user = User::outside_tmp();
    user.env.push(("XDG_CONFIG_HOME", user.home.join(".config").to_str().unwrap().into()));
    assert_eq!(user.merged("a/b", &[]), json!({}));
    let files = [
        ".fence.json",
        ".fence.jsonc",
        OWN,
        ".config/fence/fence.jsonc",
        "a/fence.json",
        "a/fence.jsonc",
        "a/b/fence.json",
    ];
    for file in files {
        user.write(file, &json!({ "command": { "deny": [file] } }).to_string());
        assert_eq!(user.merged("a/b", &[])["command"]["deny"], json!([file]));
    }
    assert_eq!(user.merged("a/b", &["-s", "../fence.json"])["command"]["deny"], json!(["a/fence.json"]));
    assert_eq!(
        user.merged("a/b", &["-s", "../fence.json", "-t", "local-dev-server"])["command"],
        Value::Null
    );
    user.write("other/fence.json", r#"{"command":{"deny":["make"]}}"#);
    assert!(user.denial(&[], "exec", &json!({ "command": "make", "cwd": "../other" })).is_some());
    assert_eq!(user.denial(&[], "exec", &json!({ "command": "make" })), None);
}

#[test]
fn files_merge_along_extends() {
    let user = User::of_fence(json!({
        "extends": "git-readonly",
        "allowPty": true,
        "network": { "httpProxyPort": 8001, "socksProxyPort": 8002, "allowLocalOutbound": true },
        "command": { "useDefaults": true, "runtimeExecPolicy": "argv" },
    }));
    user.write("shared/base.json", r#"{"extends":"@base","filesystem":{"allowWrite":["a","."]}}"#);
    user.write(
        "project/fence.json",
        "\u{feff}// ours\r\n{\"$schema\": \"a\", \"extends\": \"../shared/base.json\", \"allowPty\": false,\r\n\
         \"Network\": {\"httpProxyPort\": 0, \"socksproxyport\": 9, \"allowLocalOutbound\": false,}, \"ssh\": null,\r\n\
         \"filesystem\": {\"allowWrite\": [\"b\", \"a\",]}, /* a */ \"command\": {\"useDefaults\": false, \"runtimeExecPolicy\": \"\"}}",
    );
    let merged = user.merged("project", &[]);
    assert_eq!(merged["filesystem"], json!({ "allowWrite": [".", "a", "b"], "denyWrite": [".git"] }));
    assert_eq!(
        merged["network"],
        json!({ "httpProxyPort": 8001, "socksProxyPort": 9, "allowLocalOutbound": false })
    );
    assert_eq!([&merged["allowPty"], &merged["command"]["useDefaults"]], [true, false]);
    assert_eq!(merged["command"]["runtimeExecPolicy"], "argv");
    assert_has(
        &user.config("project", &["show"]).err,
        &["project/fence.json", "base.json", OWN, "`git-readonly`"],
    );

    for level in 0..=10 {
        user.write(&format!("{level}.json"), &format!(r#"{{"extends":"./{}.json"}}"#, level + 1));
    }
    user.write("11.json", "// nothing");
    assert_eq!(user.merged("", &["-s", "1.json"]), json!({}));
    assert_has(&user.config("", &["show", "-s", "0.json"]).err, &["10 levels"]);
    user.write("3.json", r#"{"extends":"shared/../1.json"}"#);
    assert_has(&user.config("", &["show", "-s", "1.json"]).err, &["3.json", "circle"]);
}

#[test]
fn a_bad_file_is_refused_with_its_key() {
    let user = User::outside_tmp();
    let refuses = |text: &str, cause: &str| {
        user.write(OWN, text);
        let ran = user.config("project", &["show"]);
        assert_eq!((ran.code, ran.out.as_str()), (2, ""), "{text:.80}");
        assert_has(&ran.err, &["fence.json", cause]);
    };
    let domains = [
        "https://example.com",
        "example.com:443",
        "example.com/a",
        "*.com",
        "a.*.com",
        "intranet",
        "!a.test",
    ];
    let others = [
        ("network.defaultAction", json!("allow")),
        ("network.upstreamProxy", json!("https://proxy.test")),
        ("network.allowLocalOutboundPorts", json!([0])),
        ("network.httpProxyPort", json!(65536)),
        ("network.allowLocalBinding", json!("true")),
        ("filesystem.allowWrite", json!(".")),
        ("filesystem.denyRead", json!([""])),
        ("filesystem.denyWrite", json!(["a[b"])),
        ("command.deny", json!([" "])),
        ("command.runtimeExecPolicy", json!("all")),
        ("ssh.allowedHosts", json!(["me@a.test"])),
        ("devices.allow", json!(["/dev/../etc"])),
        ("devices.mode", json!("none")),
        ("macos.mach.lookup", json!(["a.*.b"])),
        ("extends", json!(["code"])),
        ("network", json!([])),
    ];
    for (key, value) in
        domains.map(|domain| ("network.allowedDomains", json!([domain]))).into_iter().chain(others)
    {
        refuses(
            &key.rsplit('.').fold(value, |inner, name| json!({ name: inner })).to_string(),
            &format!(":1: `{key}`"),
        );
    }
    refuses(r#"{"network":{"defaultAction":"proxy"}}"#, "network.upstreamProxy");
    refuses(r#"{"devices":{"mode":"host"}}"#, "`devices.mode`");
    refuses(r#"{"extends":"cod"}"#, "no template `cod`");
    refuses(r#"{"extends":"./none.json"}"#, "none.json");
    refuses("{\n\"a\": 1 \"b\": 2}", "line 2");
    refuses("[]", "one object");
    refuses(&"[".repeat(500_000), "not JSON");
    refuses(&" ".repeat((1 << 20) + 1), "1 MiB");

    user.write(OWN, r#"{"$schema":"a","notes":1,"denyRead":[],"netwrok":{},"command":{"denny":[]}}"#);
    let ran = user.config("project", &["show"]);
    assert_eq!((ran.code, ran.err.matches("did you mean").count()), (0, 3), "{}", ran.err);
    assert_has(&ran.err, &["`filesystem.denyRead`", "`network`", "`command.deny`"]);
}

#[test]
fn command_keys_keep_their_meaning() {
    let command = json!({
        "deny": ["git\u{a0}push", "make 'a b'", "tool --mode=", "rm ~/keep", "sudo"],
        "allow": ["git push origin docs", "chroot", "git reset --hard", "sudo apt list", "bash"],
    });
    let user = User::of_fence(json!({ "command": command, "filesystem": { "allowWrite": ["~"] } }));
    user.write("project/a.sh", "git push");
    user.expect(
        &[],
        &[
            "fence-command-deny exec git push origin main",
            "- exec git push origin docs",
            "fence-command-deny exec git push origin docs; git push",
            "fence-command-deny exec bash a.sh",
            "fence-command-deny exec bash -c 'git push'",
            "fence-command-deny exec make \"a b\"",
            "- exec make a b",
            "fence-command-deny exec tool run --mode=fast",
            "- exec tool run",
            "fence-command-deny exec rm ~/keep",
            "- exec rm ~/other",
            "- exec sudo apt list",
            "fence-command-deny exec sudo apt upgrade",
            "- exec git reset --hard",
            "discard-work exec git clean -fd",
            "fence-command-defaults exec unshare -r true",
            "fence-command-defaults exec dd of=a if=b",
            "fence-command-defaults exec mkfs.ext4 a.img",
            "fence-command-defaults exec docker run -v /:/host image",
            "- exec chroot a true",
        ],
    );
    User::of_fence(json!({ "command": { "useDefaults": false } })).expect(&[], &["- exec unshare -r true"]);
}

#[test]
fn ssh_keys_bind_only_ssh() {
    let ssh = json!({ "allowedHosts": ["web-*.test"], "deniedHosts": ["web-9.test"], "allowedCommands": ["ls", "tail -f", "touch"] });
    User::of_fence(json!({ "ssh": ssh })).expect(
        &[],
        &[
            "- exec ssh -p 2222 me@web-1.test",
            "- exec ssh web-1.test 'ls /srv | tail -f; touch /srv/a' | sort",
            "fence-ssh-other-command exec ssh web-1.test 'ls && uptime'",
            "fence-ssh-other-command exec ssh web-1.test <<E\nuptime\nE",
            "fence-ssh-other-command exec ssh web-1.test 'ls $(uptime)'",
            "fence-ssh-denied-host exec ssh web-9.test ls",
            "fence-ssh-other-host exec ssh db.test ls",
            "fence-other-fetch web_fetch https://web-1.test",
            "- exec docker exec app uptime",
        ],
    );
    for (inherits, rule) in [(true, "fence-ssh-inherited"), (false, "-")] {
        let ssh = json!({ "allowedHosts": ["web"], "allowAllCommands": true, "deniedCommands": ["make"], "inheritDeny": inherits });
        User::of_fence(json!({ "ssh": ssh, "command": { "deny": ["git pull"] } })).expect(
            &[],
            &[
                "fence-ssh-denied-command exec ssh web make",
                "- exec make; ssh web uptime",
                &format!("{rule} exec ssh web git pull"),
            ],
        );
    }
}

#[test]
fn filesystem_keys_keep_their_meaning() {
    let mut filesystem = json!({
        "allowWrite": ["./src", "../notes/**", "*.log", ".git"],
        "denyWrite": ["src/fixed", "**/*.lock"],
        "allowRead": ["~/docs"],
        "allowExecute": ["~/tools/a"],
        "denyRead": ["~/docs/private"],
        "defaultDenyRead": true,
        "allowGitConfig": true,
    });
    let user = User::of_fence(json!({ "filesystem": filesystem }));
    // Another user of this machine may own the usual one.
    let own = format!("/tmp/fence-{}", rustix::process::geteuid().as_raw());
    let temp = if user.overlay(&[]).contains(&own) { &own } else { "/tmp/fence" };
    user.expect(
        &[],
        &[
            "- write src/a/b",
            &format!("- exec touch ~/notes/a a.log {temp}/a; rm ~/notes/b"),
            "fence-other-write write docs/a.log",
            "fence-other-write exec rm a",
            "fence-deny-write exec rm src/fixed/a",
            "fence-deny-write-name write ~/notes/a.lock",
            "fence-protected write src/.vscode/tasks.json",
            "persistence write .git/config",
            "- exec cat src/a ~/docs/a ~/tools/a /usr/share/a ~/.nvm/a",
            "fence-deny-read read ~/docs/private/a",
            "fence-other-read read ~/a",
        ],
    );
    filesystem["strictDenyRead"] = filesystem["defaultDenyRead"].take();
    User::of_fence(json!({ "filesystem": filesystem }))
        .expect(&[], &["fence-other-read read /usr/share/a", "- read ~/docs/a"]);
}

#[test]
fn network_keys_become_rules_and_sandbox_settings() {
    let mut settings = json!({
        "network": {
            "allowedDomains": ["*.example.com", "wiki.test"],
            "deniedDomains": ["bad.example.com"],
            "allowLocalOutbound": true,
            "allowLocalOutboundPorts": [5432],
            "allowUnixSockets": ["/run/app.sock"],
            "httpProxyPort": 8001,
            "socksProxyPort": 8002,
            "upstreamProxy": "http://proxy.test:3128",
        },
        "filesystem": { "wslInterop": true },
        "devices": { "mode": "minimal", "allow": ["/dev/dri"] },
        "macos": { "mach": { "lookup": ["org.example.*"], "register": ["org.example.app"] } },
        "command": { "acceptSharedBinaryCannotRuntimeDeny": ["dd"] },
    });
    let fetches = [
        "- web_fetch https://a.b.example.com",
        "fence-denied-domain web_fetch https://BAD.example.com",
        "fence-scheme web_fetch ftp://wiki.test",
    ];
    let user = User::of_fence(settings.clone());
    user.expect(&[], &[&fetches[..], &["fence-other-domain web_fetch https://example.com"]].concat());
    let overlay = user.overlay(&[]);
    assert_has(
        &overlay,
        &[
            "name = \"fence-other-domain\"\nverdict = \"deny\"",
            "network = \"filtered\"",
            "listen = false",
            "proxy-ports = [8001, 8002]",
            "private-hosts = [\"wiki.test\"]",
            "sockets = [\"/run/app.sock\", \"/run/WSL\"]",
            "read = \"/dev/dri\"",
            "mach-lookup = [\"org.example.*\"]",
            "mach-register = [\"org.example.app\"]",
            if cfg!(target_os = "macos") { "local-ports = \"*\"" } else { "local-ports = [5432]" },
        ],
    );
    assert!(!overlay.contains("upstream-proxy"));

    settings["network"]["defaultAction"] = "proxy".into();
    settings["network"]["allowAllUnixSockets"] = true.into();
    let user = User::of_fence(settings);
    user.expect(&[], &[&fetches[..], &["fence-other-fetch web_fetch https://example.com"]].concat());
    assert_has(&user.overlay(&[]), &["upstream-proxy = \"http://proxy.test:3128\"", "sockets = [\"/\"]"]);

    assert!(
        !User::of_fence(json!({ "network": { "allowedDomains": ["*"] } })).overlay(&[]).contains("filtered")
    );
    user.expect(
        &["-t", "code-relaxed"],
        &["- web_fetch https://example.org", "fence-private-domain web_fetch http://10.0.0.1"],
    );
}

#[test]
fn templates_take_registries_from_the_users_settings() {
    let mut user = User::outside_tmp();
    user.env.push(("GOPROXY", "https://go.test,https://go2.test|direct".into()));
    user.env.push(("npm_config_registry", "http://127.0.0.1:4873/".into()));
    user.env.push(("PIP_CONFIG_FILE", user.write("project/pip.conf", "index-url = https://no.test")));
    user.write("project/.npmrc", "registry=https://no.test");
    user.write(
        ".npmrc",
        "@team:registry=https://me:pw@npm.test/\n;registry=https://no.test\nhttps-proxy=http://no.test\n",
    );
    user.write(
        ".config/pip/pip.conf",
        "[global]\nextra-index-url =\n  https://pip.test/simple\nproxy = http://no.test",
    );
    user.write(".cargo/config.toml", "[source.mirror]\nregistry = \"sparse+https://cargo.test/\"");
    user.write(".gemrc", ":sources:\n- https://gem.test\n:http_proxy: http://no.test");
    user.write(".m2/settings.xml", "<!-- <url>https://no.test</url>\n --><url>https://maven.test/a</url>");
    let overlay = user.overlay(CODE);
    let private = overlay.lines().find(|line| line.starts_with("private-hosts")).unwrap();
    assert_has(
        private,
        &["go.test", "go2.test", "\"npm.test", "pip.test", "cargo.test", "gem.test", "maven.test"],
    );
    assert!(!overlay.contains("no.test") && !overlay.contains("pw@"), "{overlay}");
    assert!(overlay.contains("4873") || cfg!(target_os = "macos"));
    user.expect(CODE, &["- web_fetch https://pip.test/a", "fence-other-domain web_fetch https://no.test"]);

    for (settings, verdict) in [(json!({}), "ask"), (json!({ "defaultAction": "deny" }), "deny")] {
        user.write(OWN, &json!({ "extends": "code", "network": settings }).to_string());
        assert_has(
            &user.overlay(&[]),
            &[&format!("name = \"fence-other-domain\"\nverdict = \"{verdict}\""), "pip.test"],
        );
    }
    user.write(OWN, "");
    assert!(!user.overlay(&[]).contains("pip.test"));
}

#[test]
fn every_template_can_be_pasted_into_the_settings() {
    for template in creel_doors::fence::templates() {
        let user = User::outside_tmp();
        assert!(template.description().starts_with(char::is_uppercase), "{}", template.name);
        assert!(!user.config("project", &["show", "-t", template.name]).err.contains("creel:"));
        user.configure(&user.overlay(&["-t", template.name]));
        let answers = user.check(&[crate::exec("ls"), crate::exec("nsenter true")]);
        assert_eq!([&answers[0]["verdict"], &answers[1]["rule"]], ["allow", "fence-command-defaults"]);
    }
}

#[test]
fn a_projects_file_only_tightens_until_it_is_trusted() {
    let user = User::outside_tmp();
    user.write("project/more.json", r#"{"command":{"allow":["git reset --hard"],"deny":["make"]}}"#);
    let settings = json!({
        "extends": "./more.json",
        "filesystem": { "allowWrite": [".", "~/notes"] },
        "network": { "allowedDomains": ["wiki.internal"], "allowAllUnixSockets": true, "defaultAction": "proxy", "upstreamProxy": "http://a.test" },
    });
    user.write("project/fence.json", &settings.to_string());
    let either_way = ["- write a", "fence-command-deny exec make", "fence-settings write more.json"];
    let loosened = ["- write ~/notes/a", "- exec git reset --hard", "- web_fetch http://wiki.internal"];
    let assert_distrust = || {
        let stopped = [
            "write-outside write ~/notes/a",
            "discard-work exec git reset --hard",
            "private-address web_fetch http://wiki.internal",
        ];
        user.expect(&[], &[either_way, stopped].concat());
        let ran = user.config("project/src", &["show", "--toml"]);
        assert_has(&ran.err, &["creel config trust", "command.allow", "network.upstreamProxy"]);
        assert!(
            ["\"allow\"", "sockets", "upstream", "private-hosts"].iter().all(|key| !ran.out.contains(key)),
            "{}",
            ran.out
        );
    };
    assert_distrust();
    user.expect(&["-s", "~/project/fence.json"], &loosened);
    assert_has(&user.config("project", &["trust"]).out, &["fence.json", "more.json"]);
    user.expect(&[], &[either_way, loosened].concat());
    user.write("project/more.json", &format!("{} ", user.read("project/more.json")));
    assert_distrust();
    assert_eq!(user.config("elsewhere", &["trust"]).code, 2);
}

#[test]
fn a_file_that_is_not_trusted_hides_no_other() {
    let user = User::of_fence(json!({ "command": { "deny": ["make"] } }));
    user.write("project/fence.json", r#"{"command":{"allow":["make"]}}"#);
    user.expect(&[], &["fence-2-command-deny exec make", "- exec ls"]);
    user.config("project", &["trust"]);
    user.expect(&[], &["- exec make"]);
}

#[test]
fn a_link_in_the_workspace_opens_nothing_beyond_it() {
    let user = User::of_fence(json!({ "filesystem": { "allowWrite": ["out", "~/link"] } }));
    user.write("project/a", "");
    symlink("../notes", user.home.join("project/out")).unwrap();
    symlink("data", user.home.join("link")).unwrap();
    user.expect(&[], &["write-outside write out/a", "- write ~/data/a"]);
}
