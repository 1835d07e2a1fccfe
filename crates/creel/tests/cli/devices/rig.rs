//! Hardware's side: real Mosquitto with its own clients, and a pseudo-terminal.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Daemon, until};

pub(super) const PASSWORD: &str = "wet leaves 7";

type Writer = Arc<dyn Fn(&str, &str) + Send + Sync>;

pub(super) struct Broker {
    pub(super) port: u16,
    pub(super) folder: TempDir,
    /// What its clients need to get in.
    options: Vec<String>,
    process: Option<Daemon>,
}

/// It keeps what it gets, and acknowledges what has an id.
pub(super) struct Board {
    state: Arc<Mutex<State>>,
    write: Writer,
    _process: Option<Daemon>,
}

struct State {
    heard: Vec<Value>,
    /// What goes with each acknowledgement. With null, none is sent.
    answer: Value,
}

impl Broker {
    pub(super) fn plain() -> Self {
        Self::start(|_| ("allow_anonymous true".into(), Vec::new()))
    }

    /// With a certificate for `localhost` from the authority in `ca.pem`, and the user `creel`.
    pub(super) fn secure() -> Self {
        Self::start(|folder| {
            let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
            let script = format!(
                "openssl req -x509 {key} -keyout ca.key -out ca.pem -subj /CN=authority &&
                 openssl req {key} -keyout own.key -out own.csr -subj /CN=localhost &&
                 echo subjectAltName=DNS:localhost > names &&
                 openssl x509 -req -in own.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out own.pem &&
                 mosquitto_passwd -b -c logins creel '{PASSWORD}'"
            );
            assert!(
                Command::new("sh")
                    .args(["-c", &script])
                    .current_dir(folder)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            let settings =
                format!("certfile {folder}/own.pem\nkeyfile {folder}/own.key\npassword_file {folder}/logins");
            (
                settings,
                ["--cafile", &format!("{folder}/ca.pem"), "-u", "creel", "-P", PASSWORD]
                    .map(String::from)
                    .into(),
            )
        })
    }

    fn start(prepare: impl FnOnce(&str) -> (String, Vec<String>)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (settings, mut options) = prepare(folder.path().to_str().unwrap());
        // Started by root, it would become a user who cannot read the folder.
        fs::write(folder.path().join("conf"), format!("user root\nlistener {port} 127.0.0.1\n{settings}\n"))
            .unwrap();
        options.extend(["-h", "localhost", "-p", &port.to_string()].map(String::from));
        let mut broker = Self { port, folder, options, process: None };
        broker.resume();
        broker
    }

    pub(super) fn kill(&mut self) {
        self.process = None;
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.as_ref().unwrap().0), signal).unwrap();
    }

    pub(super) fn resume(&mut self) {
        let path = format!("{}:/usr/sbin:/opt/homebrew/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new("mosquitto");
        command.env("PATH", path).arg("-c").arg(self.folder.path().join("conf")).stderr(Stdio::null());
        self.process = Some(Daemon(command.spawn().unwrap()));
        until("Mosquitto", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub(super) fn link(&self, more: &str) -> String {
        format!("[[device.link]]\nmqtt = \"mqtt://127.0.0.1:{}\"\n{more}\n", self.port)
    }

    pub(super) fn publish(&self, topic: &str, text: &str, more: &[&str]) {
        publish(&self.options, topic, text, more);
    }

    /// A board that listens on `STEM/END` for each of `ends`.
    pub(super) fn board(&self, stem: &'static str, ends: &[&str]) -> Board {
        let topics = ends.iter().chain(&["hello"]).flat_map(|end| ["-t".into(), format!("{stem}/{end}")]);
        let mut command = Command::new("mosquitto_sub");
        let mut child = command
            .args(&self.options)
            .args(topics)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let options = self.options.clone();
        let write: Writer = Arc::new(move |end, text| publish(&options, &format!("{stem}/{end}"), text, &[]));
        let board = Board::new(child.stdout.take().unwrap(), write, Some(Daemon(child)));
        until("the board's subscription", || {
            (board.write)("hello", r#"{"hello": true}"#);
            !board.got("hello").is_empty()
        });
        board
    }
}

fn publish(options: &[String], topic: &str, text: &str, more: &[&str]) {
    let _ = Command::new("mosquitto_pub")
        .args(options)
        .args(["-t", topic, "-m", text])
        .args(more)
        .output()
        .unwrap();
}

impl Board {
    /// With the path of the line's other end.
    pub(super) fn serial() -> (Self, PathBuf) {
        let own = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        rustix::io::fcntl_setfd(&own, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&own).and_then(|()| pty::unlockpt(&own)).unwrap();
        let path = pty::ptsname(&own, Vec::new()).unwrap().into_string().unwrap();
        let other =
            rustix::fs::open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        let mut settings = termios::tcgetattr(&other).unwrap();
        settings.make_raw();
        termios::tcsetattr(&other, OptionalActions::Now, &settings).unwrap();
        let input = own.try_clone().unwrap();
        let write: Writer = Arc::new(move |_, text| {
            // The kernel keeps a killed daemon's claim on a pseudo-terminal.
            let _ = termios::ioctl_tiocnxcl(&other);
            (&own).write_all(format!("{text}\r\n").as_bytes()).unwrap();
        });
        (Self::new(input, write, None), path.into())
    }

    fn new(input: impl Read + Send + 'static, write: Writer, process: Option<Daemon>) -> Self {
        let state = Arc::new(Mutex::new(State { heard: Vec::new(), answer: json!({}) }));
        let board = Self { state: state.clone(), write: write.clone(), _process: process };
        thread::spawn(move || {
            for line in BufReader::new(input).lines().map_while(Result::ok) {
                let (message, mut state) =
                    (serde_json::from_str::<Value>(&line).unwrap(), state.lock().unwrap());
                let mut answer = state.answer.clone();
                state.heard.push(message.clone());
                drop(state);
                if message["id"].is_string() && !answer.is_null() {
                    answer["ack"] = message["id"].clone();
                    write("ack", &answer.to_string());
                }
            }
        });
        board
    }

    pub(super) fn answers(&self, answer: Value) {
        self.state.lock().unwrap().answer = answer;
    }

    pub(super) fn send(&self, text: impl ToString) {
        (self.write)("state", &text.to_string());
    }

    /// The messages that have this key.
    pub(super) fn got(&self, key: &str) -> Vec<Value> {
        self.state.lock().unwrap().heard.iter().filter(|message| !message[key].is_null()).cloned().collect()
    }

    /// Waits for a further heartbeat, after which all that was sent before it has come.
    pub(super) fn heartbeat(&self) -> Value {
        let before = self.got("heartbeat").len();
        until("a heartbeat", || self.got("heartbeat").len() > before);
        self.got("heartbeat").pop().unwrap()
    }
}
