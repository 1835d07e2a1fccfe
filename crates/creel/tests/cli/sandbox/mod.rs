//! `creel run` on the real kernel. A script comes on standard input, so that Creel never sees its text.
#![cfg(target_os = "linux")]

mod apart;
mod files;
mod holds;
mod network;
mod processes;
mod stopping;
mod work;

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{BINARY, Ran, User, assert_has, json_lines, tree};

const NOBODY: u32 = 65534;
/// Does what a container's filter does: no namespaces, and no taking of another process's descriptors.
const CONTAINER: &str = r#"
import ctypes, os, platform, struct, sys
unshare = {"x86_64": 272, "aarch64": 97}[platform.machine()]
steps = [(0x20, 0, 0, 0), (0x15, 2, 0, unshare), (0x15, 1, 0, 438), (6, 0, 0, 0x7FFF0000), (6, 0, 0, 0x50001)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0 == libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)
os.execv(sys.argv[1], sys.argv[1:])
"#;

/// The ways in which a machine can hide a credential.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Machine {
    /// Home lies outside the temp folders, as on most.
    Usual,
    /// Home lies in a temp folder, and the user is not root, so a user namespace covers it.
    Namespaces,
    /// As that, but namespaces are barred, and Landlock is that of Ubuntu 24.04.
    Container,
}

const MACHINES: [Machine; 3] = [Machine::Usual, Machine::Namespaces, Machine::Container];

/// A user with a workspace in `~/project` and a key in `~/.ssh/id_test`.
struct Host {
    user: User,
    machine: Machine,
    /// Who runs Creel, when the tests run as root.
    other_user: Option<u32>,
    binary: PathBuf,
    _bin: tempfile::TempDir,
}

impl Host {
    fn usual() -> Self {
        Self::new(Machine::Usual, "")
    }

    /// `settings` starts inside the `[sandbox]` table.
    fn new(machine: Machine, settings: &str) -> Self {
        let is_usual = machine == Machine::Usual;
        let folder =
            tempfile::tempdir_in(if is_usual { env!("CARGO_TARGET_TMPDIR") } else { "/tmp" }).unwrap();
        let user = User { home: folder.path().canonicalize().unwrap(), env: Vec::new(), _folder: folder };
        let other_user = Some(NOBODY).filter(|_| !is_usual && rustix::process::geteuid().is_root());
        let (bin, mut binary) = (tempfile::tempdir().unwrap(), PathBuf::from(BINARY));
        if other_user.is_some() {
            binary = bin.path().join("creel");
            fs::set_permissions(&bin, fs::Permissions::from_mode(0o755)).unwrap();
            fs::hard_link(BINARY, &binary)
                .or_else(|_| Command::new("cp").arg(BINARY).arg(&binary).status().map(drop))
                .unwrap();
        }
        let host = Self { user, machine, other_user, binary, _bin: bin };
        host.configure(settings);
        host.write(".ssh/id_test", "the key\n");
        host.write("project/README", "hello\n");
        host
    }

    fn configure(&self, settings: &str) {
        let cap = if self.machine == Machine::Container { "max-landlock-abi = 4" } else { "" };
        self.write(
            ".creel/creel.toml",
            &format!("listen = \"127.0.0.1:0\"\nholds.wait = \"15s\"\n[sandbox]\n{cap}\n{settings}"),
        );
    }

    /// A text that starts with `#!` can be run.
    fn write(&self, path: &str, text: &str) -> String {
        let written = self.user.write(path, text);
        if text.starts_with("#!") {
            fs::set_permissions(&written, fs::Permissions::from_mode(0o755)).unwrap();
        }
        for path in Path::new(&written).ancestors().take_while(|path| path.starts_with(&self.user.home)) {
            lchown(path, self.other_user, self.other_user).unwrap();
        }
        written
    }

    fn read(&self, path: &str) -> String {
        self.user.read(path)
    }

    fn has(&self, path: &str) -> bool {
        self.user.home.join(path).symlink_metadata().is_ok()
    }

    fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.user.env.push((name, value.into()));
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.user.command(program);
        command.current_dir(self.user.home.join("project")).env("LC_ALL", "C");
        self.other_user.inspect(|id| _ = command.uid(*id).gid(*id));
        command
    }

    fn creel_command(&self, args: &[&str]) -> Command {
        let binary = self.binary.to_str().unwrap();
        let mut command = self.command(if self.machine == Machine::Container { "python3" } else { binary });
        if self.machine == Machine::Container {
            command.args(["-c", CONTAINER, binary]);
        }
        command.args(args);
        command
    }

    fn creel(&self, args: &[&str]) -> Ran {
        finish(self.creel_command(args), "")
    }

    /// Runs text that Creel reads.
    fn call(&self, text: &str) -> Ran {
        self.creel(&["run", "-c", text])
    }

    fn unseen(&self, script: &str) -> Ran {
        finish(self.creel_command(&["run", "--", "bash"]), script)
    }

    fn unseen_python(&self, script: &str) -> Ran {
        finish(self.creel_command(&["run", "--", "python3"]), script)
    }

    /// What the owner does, in no sandbox.
    fn outside(&self, script: &str) -> String {
        finish(self.command("bash"), &format!("set -e\n{script}")).ok()
    }

    fn lines(&self, args: &[&str]) -> Vec<Value> {
        json_lines(&self.creel(&[args, &["--json"]].concat()).out)
    }

    fn log(&self, kind: &str) -> Vec<Value> {
        self.lines(&["log", "--kind", kind]).into_iter().map(|mut entry| entry["body"].take()).collect()
    }

    /// The id of the one hold that comes.
    fn next_hold(&self) -> String {
        crate::until("a hold", || !self.lines(&["holds"]).is_empty());
        self.lines(&["holds"])[0]["id"].as_str().unwrap().to_owned()
    }

    /// Runs a call that the rules ask about.
    fn approved(&self, text: &str) -> Ran {
        std::thread::scope(|scope| {
            scope.spawn(|| self.creel(&["approve", &self.next_hold()]).ok());
            self.call(text)
        })
    }

    /// Every file of home but the workspace's and Creel's, with its content, mode and time.
    fn snapshot(&self) -> Vec<String> {
        let is_watched = |path: &PathBuf| {
            ["project", ".creel"].iter().all(|name| !path.starts_with(self.user.home.join(name)))
        };
        let describe = |path: PathBuf| {
            let found = path.symlink_metadata().unwrap();
            format!("{path:?} {:?} {:?} {:?}", fs::read(&path).ok(), found.permissions(), found.modified())
        };
        tree(&self.user.home).into_iter().filter(is_watched).map(describe).collect()
    }
}

impl Ran {
    /// Gives the output of a command that succeeded with no word from Creel.
    #[track_caller]
    fn ok(self) -> String {
        assert!(
            self.code == 0 && !self.err.contains("The sandbox"),
            "exit {}:\n{}{}",
            self.code,
            self.out,
            self.err
        );
        self.out
    }

    #[track_caller]
    fn failed(self, said: &[&str]) -> Self {
        assert_ne!(self.code, 0, "{}{}", self.out, self.err);
        assert_has(&self.err, said);
        self
    }
}

/// A program that Creel cannot read.
fn opaque(script: &str) -> String {
    format!("#!/usr/bin/awk -f\nBEGIN {{ system({script:?}) }}\n")
}

fn finish(mut command: Command, input: &str) -> Ran {
    // A file, since a job that is left running may keep its output open.
    let [out, err] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(out.reopen().unwrap())
        .stderr(err.reopen().unwrap())
        .spawn()
        .unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let status = child.wait().unwrap();
    let code =
        status.code().unwrap_or_else(|| -std::os::unix::process::ExitStatusExt::signal(&status).unwrap());
    let [out, err] = [out, err].map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
    Ran { code, out, err }
}

#[test]
fn the_record_and_status_say_what_was_enforced() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        assert_eq!(host.call("echo hi").ok(), "hi\n");
        let (decision, sandbox) = (&host.lines(&["log", "--kind", "decision"])[0], &host.log("sandbox")[0]);
        assert_eq!((&sandbox["decision"], &sandbox["confined"]), (&decision["seq"], &true.into()));
        assert_eq!(host.log("outcome")[0]["exit_code"], 0);
        let status = &host.lines(&["status"])[0]["sandbox"];
        for enforced in [sandbox["enforced"].to_string(), status["enforced"].to_string()] {
            assert_has(
                &enforced,
                &[if machine == Machine::Container { "Landlock ABI 4" } else { "Landlock" }, "seccomp"],
            );
            assert!(
                machine == Machine::Usual || enforced.contains("mount") == (machine == Machine::Namespaces),
                "{enforced}"
            );
        }
        assert!(!status["gaps"].as_array().unwrap().is_empty());
    }
}

#[test]
fn a_machine_with_no_landlock_runs_nothing_in_silence() {
    let host = Host::new(Machine::Usual, "max-landlock-abi = 0");
    host.call("touch made").failed(&["cannot confine commands", "Landlock"]);
    assert!(!host.has("project/made"));
    assert_has(&host.creel(&["status"]).out, &["NOT CONFINED", "Landlock"]);

    let mut socket = host.user.connect();
    let mut decide = |command: &str| {
        let call = serde_json::json!({ "tool": "exec", "params": { "command": command }, "session": "one" });
        socket.decide(call).unwrap()
    };
    assert!(decide("ls -l").get("permit").is_some());
    host.creel(&["approve", decide("./build.sh")["held"].as_str().unwrap()]).ok();
    crate::until("the permit", || host.log("decision").len() == 3);
    let mut socket = host.user.connect();
    let call = |session: &str| serde_json::json!({ "tool": "exec", "params": { "command": "make" }, "session": session });
    assert!(socket.decide(call("one")).unwrap().get("permit").is_some());
    assert!(socket.decide(call("two")).unwrap().get("held").is_some());

    host.configure("max-landlock-abi = 0\nnetwork = \"filtered\"");
    assert_has(
        host.user.connect().decide(call("one")).unwrap()["refusal"].as_str().unwrap(),
        &["more than can be enforced"],
    );
}

#[test]
fn with_the_sandbox_off_the_record_says_so() {
    let host = Host::new(Machine::Usual, "profile = \"off\"");
    assert_eq!(host.unseen("cat ~/.ssh/id_test").ok(), "the key\n");
    assert_eq!(host.log("sandbox")[0]["confined"], false);
}

#[test]
fn a_run_says_when_the_settings_are_not_in_force() {
    let host = Host::new(Machine::Usual, "profile = \"Strict\"");
    assert_has(&host.call("true").err, &["creel.toml:", "Did you mean `strict`?", "Only the defaults"]);
    host.configure("max-landlock-abi = 0");
    host.call("true").failed(&["cannot confine"]);
    host.configure("profile = \"strict\"");
    let ran = host.call("true");
    assert_eq!((ran.code, &*ran.err), (0, ""));
}
