//! The built binary, in temporary homes. Harmful commands are only ever judged, never run.
#![allow(clippy::unwrap_used, clippy::panic)]

mod api;
mod approvals;
mod behaviour;
mod brain;
mod check;
mod console;
mod containment;
mod daemon;
mod devices;
mod durability;
mod faults;
mod fence;
mod flow;
mod gates;
mod hook;
mod intaris;
mod lists;
mod manual;
mod notify;
mod record;
mod replay;
mod reviewer;
mod sandbox;
mod scenarios;
mod setup;
mod tools;
mod undo;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_creel");

/// A user with a home of their own.
struct User {
    home: PathBuf,
    env: Vec<(&'static str, String)>,
    _folder: TempDir,
}

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl User {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { home: folder.path().canonicalize().unwrap(), env: Vec::new(), _folder: folder }
    }

    fn with_settings(settings: &str) -> Self {
        let user = Self::new();
        user.configure(settings);
        user
    }

    fn configure(&self, settings: &str) {
        self.write(".creel/creel.toml", &format!("listen = \"127.0.0.1:0\"\n{settings}"));
    }

    fn write(&self, path: &str, text: &str) -> String {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path.to_str().unwrap().into()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.join(path)).unwrap_or_default()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &self.home)
            .envs(self.env.clone())
            .current_dir("/");
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        self.feed(args, b"")
    }

    fn feed(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut child = self
            .command(BINARY)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    fn ok(&self, args: &[&str]) -> String {
        let Ran { code, out, err } = self.run(args);
        assert_eq!(code, 0, "{args:?}: {out}{err}");
        out
    }

    fn lines(&self, args: &[&str]) -> Vec<Value> {
        json_lines(&self.run(&[args, &["--json"]].concat()).out)
    }

    fn status(&self) -> Value {
        self.lines(&["status"]).remove(0)
    }

    /// The answers of `creel check`, in the workspace `~/project`.
    fn check(&self, calls: &[Value]) -> Vec<Value> {
        let input: String = calls.iter().map(|call| format!("{call}\n")).collect();
        let ran = self.feed(&["check", "--json", "--workspace", "~/project"], input.as_bytes());
        assert_eq!((ran.code, ran.out.lines().count()), (0, calls.len()), "{}", ran.err);
        json_lines(&ran.out)
    }

    fn serve(&self) -> Daemon {
        self.launch(self.command(BINARY).arg("serve"))
    }

    fn launch(&self, command: &mut Command) -> Daemon {
        let daemon = Daemon(command.stderr(Stdio::null()).spawn().unwrap());
        until("the daemon", || UnixStream::connect(self.home.join(".creel/creel.sock")).is_ok());
        daemon
    }

    fn connect(&self) -> Socket {
        Socket(
            BufReader::new(UnixStream::connect(self.home.join(".creel/creel.sock")).unwrap()),
            self.home.join("project"),
        )
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let _ = self.command(BINARY).arg("stop").output();
    }
}

/// Killed when it is dropped.
struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Speaks as the plugin does, for a workspace.
struct Socket(BufReader<UnixStream>, PathBuf);

impl Socket {
    /// `None` when the daemon is gone.
    fn ask(&mut self, request: &Value) -> Option<Value> {
        self.0.get_mut().write_all(format!("1 {request}\n").as_bytes()).ok()?;
        self.next()
    }

    fn next(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        serde_json::from_str(line.strip_prefix("1 ")?).ok()
    }

    fn decide(&mut self, mut call: Value) -> Option<Value> {
        call["workspace"] = json!(self.1);
        self.ask(&json!({ "decide": { "call": call } }))
    }

    fn permits(&mut self, command: &str) -> bool {
        self.decide(exec(command)).unwrap()["permit"].is_u64()
    }
}

fn exec(command: &str) -> Value {
    json!({ "tool": "exec", "params": { "command": command } })
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(3));
    }
}

/// Every file and folder below `folder`.
fn tree(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| [vec![path.clone()], tree(&path)].concat()).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} not all in:\n{text}");
}
