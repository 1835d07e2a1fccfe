//! A program of the owner's. It runs once for each reading or command, gets the command on its standard input, and
//! prints the same lines as a board would.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use rustix::fs::Access;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde_json::{Value, json};

use super::{Live, Message, Outlet, read_lines};

/// How long a run may take, besides its command's own time.
const PATIENCE: Duration = Duration::from_secs(30);
/// Between asking a run to end and killing it.
const GRACE: Duration = Duration::from_secs(2);
/// For its last lines, since what it has left running may keep its output open.
const LAST_LINES: Duration = Duration::from_millis(200);
const MAX_RUNS: usize = 16;

#[derive(Clone)]
struct Program {
    live: Weak<Live>,
    link: usize,
    argv: Vec<String>,
    /// By process id. A run leaves under this lock when it is reaped, so no stranger is ever signalled.
    runs: Arc<Mutex<HashMap<u32, Run>>>,
}

struct Run {
    child: Child,
    until: Instant,
    /// It was started for a command, and so may have something switched on.
    acts: bool,
    is_ending: bool,
    /// Tells its waiter that it has exited, or that `until` has changed.
    wake: mpsc::Sender<()>,
}

pub(super) fn listen(live: &Arc<Live>, link: usize, argv: &[String], every: Option<Duration>) -> Result<()> {
    let argv: Vec<String> = argv.iter().map(|word| expanded(live, word)).collect();
    let runnable = rustix::fs::access(&argv[0], Access::EXEC_OK);
    runnable.map_err(|errno| anyhow!("cannot be run ({errno}); check its path, and run `chmod +x` on it"))?;
    ensure!(Path::new(&argv[0]).is_file(), "is not a program");
    let program = Program { live: Arc::downgrade(live), link, argv, runs: Arc::default() };
    live.connected(link, Box::new(program.clone()));
    loop {
        let started = Instant::now();
        if every.is_some() {
            let read = program.start("", Duration::ZERO, false).and_then(|finish| finish());
            read.unwrap_or_else(|why| live.drop_message(link, "a reading", &format!("the program {why}")));
        }
        if !live.rest(every.unwrap_or(Duration::from_hours(24)).saturating_sub(started.elapsed())) {
            return Ok(());
        }
    }
}

fn expanded(live: &Live, word: &str) -> String {
    live.home.expand(Path::new(word)).to_string_lossy().into_owned()
}

impl Program {
    /// Gives a function that waits for the run's end.
    fn start(
        &self,
        input: &str,
        length: Duration,
        acts: bool,
    ) -> Result<impl FnOnce() -> Result<(), String> + use<>, String> {
        let live = self.live.upgrade().ok_or("has been closed")?;
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child =
            command.spawn().map_err(|error| crate::process::cannot_start(self.argv[0].as_ref(), &error))?;
        // A command is far smaller than a pipe's buffer.
        let _ = child
            .stdin
            .take()
            .filter(|_| !input.is_empty())
            .map(|mut stdin| stdin.write_all(format!("{input}\n").as_bytes()));
        let (id, output, link, runs) = (child.id(), child.stdout.take(), self.link, self.runs.clone());
        let ((wake, woken), pid, until) =
            (mpsc::channel(), Pid::from_child(&child), Instant::now() + length + PATIENCE);
        runs.lock().insert(id, Run { child, until, acts, is_ending: false, wake: wake.clone() });
        Ok(move || {
            let _ = thread::Builder::new().spawn(move || {
                let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), unreaped));
                wake.send(())
            });
            let (reading, has_read) = mpsc::channel::<()>();
            let _ = thread::Builder::new().spawn(move || {
                let _ = output.map(|output| read_lines(BufReader::new(output), |line| live.hear(link, line)));
                drop(reading);
            });
            let ended = await_end(&runs, id, &woken);
            let _ = has_read.recv_timeout(LAST_LINES);
            ended
        })
    }
}

fn await_end(runs: &Mutex<HashMap<u32, Run>>, id: u32, woken: &mpsc::Receiver<()>) -> Result<(), String> {
    loop {
        let left = runs.lock().get(&id).map(|run| run.until.saturating_duration_since(Instant::now()));
        let _ = woken.recv_timeout(left.unwrap_or_default());
        let mut runs = runs.lock();
        let Some(run) = runs.get_mut(&id) else { return Ok(()) };
        let ended = match run.child.try_wait() {
            Ok(None) if Instant::now() < run.until => continue,
            Ok(None) => {
                run.end();
                continue;
            }
            Ok(Some(_)) if run.is_ending => Err("was ended before it had finished".into()),
            Ok(Some(status)) if status.success() => Ok(()),
            Ok(Some(status)) => Err(format!("failed with {status}; the daemon's log has what it said")),
            Err(error) => Err(format!("was lost ({error})")),
        };
        runs.remove(&id);
        return ended;
    }
}

impl Run {
    /// The first time, it may switch its hardware off.
    fn end(&mut self) {
        let signal = if std::mem::replace(&mut self.is_ending, true) { Signal::KILL } else { Signal::TERM };
        let _ = kill_process_group(Pid::from_child(&self.child), signal);
        self.until = Instant::now() + GRACE;
        let _ = self.wake.send(());
    }
}

impl Outlet for Program {
    fn send(&mut self, message: Message, text: &str) -> Result<(), String> {
        let length = match message {
            Message::Heartbeat => return Ok(()),
            Message::Halt => {
                self.runs.lock().values_mut().filter(|run| run.acts && !run.is_ending).for_each(Run::end);
                None
            }
            Message::Command { .. } if self.runs.lock().len() >= MAX_RUNS => {
                return Err(format!("is running {MAX_RUNS} times already"));
            }
            Message::Command { length } => Some(length),
        };
        let finish = self.start(text, length.unwrap_or_default(), length.is_some())?;
        let id = serde_json::from_str::<Value>(text).unwrap_or_default()["id"].take();
        let (live, link) = (self.live.clone(), self.link);
        // Ending well is an acknowledgement too.
        let _ = thread::Builder::new().name("device".into()).spawn(move || {
            let said = json!({ "ack": id, "error": finish().err().map(|why| format!("the program {why}")) });
            live.upgrade().inspect(|live| live.hear(link, said.to_string().as_bytes()));
        });
        Ok(())
    }
}
