//! A server that is a command. Creel's launcher stands in its place, and runs it in a sandbox.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use creel_guard::{Home, real};
use creel_policy::mcp::ServerSettings;
use creel_sandbox::{PASSED, Running};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

use super::credentials::Credentials;
use super::inbox::Inbox;
use super::wire::MAX_MESSAGE_BYTES;
use crate::launch::{SERVER, Served};
use crate::process::while_lines;

/// How long it has to end by itself, once its input is closed.
const GRACE: Duration = Duration::from_millis(500);
/// A server that takes none of its input for this long hangs.
const WRITE_PATIENCE: Duration = Duration::from_secs(20);
const MAX_LOG_LINE_BYTES: usize = 64 << 10;

pub(super) struct Process {
    inbox: Arc<Inbox>,
    /// A socket, since a write to a pipe cannot time out.
    input: UnixStream,
    writing: Mutex<()>,
    child: Mutex<Option<Child>>,
}

pub(super) fn workspace(home: &Home, settings: &ServerSettings) -> PathBuf {
    settings.folder.as_ref().map_or_else(|| home.usual_workspace(), |folder| home.expand(folder.as_ref()))
}

impl Process {
    pub(super) fn start(
        home: &Home,
        settings: &ServerSettings,
        credentials: &Credentials,
        inbox: Arc<Inbox>,
    ) -> io::Result<Arc<Self>> {
        let (input, theirs) = UnixStream::pair()?;
        input.set_write_timeout(Some(WRITE_PATIENCE))?;
        let ((output, out), (errors, err)) = (io::pipe()?, io::pipe()?);
        let child = launcher(home, settings, credentials)?
            .stdin(Stdio::from(OwnedFd::from(theirs)))
            .stdout(out)
            .stderr(err)
            .spawn()?;
        let this = Arc::new(Self { inbox, input, writing: Mutex::default(), child: Some(child).into() });
        let (logging, reading, (logs, logged)) = (this.inbox.clone(), this.clone(), mpsc::channel::<()>());
        let log = move || {
            while_lines(&errors, MAX_LOG_LINE_BYTES, |line| logging.log(line.unwrap_or("[a long line]")));
            drop(logs);
        };
        let read = move || {
            while_lines(output, MAX_MESSAGE_BYTES, |line| reading.receive(line));
            let status = reading.stop();
            let _ = logged.recv_timeout(GRACE);
            reading.inbox.end(&status.map_or("has ended".into(), |status| format!("has ended ({status})")));
        };
        super::spawn(log).and_then(|()| super::spawn(read)).inspect_err(|_| _ = this.stop())?;
        Ok(this)
    }

    /// After a failure the inbox ends.
    pub(super) fn send(&self, mut message: String) {
        message.push('\n');
        let writing = self.writing.lock();
        let Err(error) = (&self.input).write_all(message.as_bytes()) else { return };
        drop(writing);
        // For one that has ended, its reader knows more.
        if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
            self.inbox.end("has stopped reading its input");
            self.stop();
        }
    }

    /// Ends it with all that it has started. Gives its status, if it ended by itself.
    pub(super) fn stop(&self) -> Option<ExitStatus> {
        let mut slot = self.child.lock();
        let mut child = slot.take()?;
        let sandboxes: Vec<_> =
            crate::process::children(child.id()).into_iter().filter_map(Running::of).collect();
        let (_, started) = (self.input.shutdown(Shutdown::Both), Instant::now());
        while matches!(child.try_wait(), Ok(None)) && started.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(5));
        }
        let status = child.try_wait().ok().flatten();
        sandboxes.iter().for_each(|sandbox| _ = sandbox.stop());
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
        status
    }

    fn receive(&self, line: Option<&str>) {
        let Some(line) = line else {
            self.inbox.end(&format!("sent a message of more than {} MiB", MAX_MESSAGE_BYTES >> 20));
            self.stop();
            return;
        };
        // Behind a write that waits for the server, which waits to be read, neither would go on.
        if let Some(response) = self.inbox.receive(line)
            && let Some(_writing) = self.writing.try_lock_for(GRACE)
        {
            let _ = (&self.input).write_all((response + "\n").as_bytes());
        }
    }
}

fn launcher(home: &Home, settings: &ServerSettings, credentials: &Credentials) -> io::Result<Command> {
    let (workspace, declared) = (workspace(home, settings), settings.env.iter().chain(&credentials.env));
    let served = Served {
        folder: home.folder.clone(),
        user: home.user.clone(),
        workspace: real(&workspace),
        declared: declared.clone().map(|(name, _)| name.clone()).collect(),
    };
    // Programs load code from the folder that they start in, and the agent writes to its workspace.
    let is_apart = settings.folder.is_none() && (!credentials.env.is_empty() || !workspace.is_dir());
    if !is_apart && !workspace.is_dir() {
        return Err(io::Error::other("its `folder` does not exist"));
    }
    let usual = [("HOME", Some(home.user.clone().into())), ("PATH", env::var_os("PATH"))];
    let usual = usual.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let variables = usual.chain(declared.map(|(name, value)| (name.as_str(), OsString::from(value))));
    let mut command = Command::new(env::current_exe()?);
    command
        .args([SERVER, &serde_json::json!(served).to_string()])
        .args(settings.command.iter().chain(&settings.args).map(|word| match word.starts_with("~/") {
            true => home.expand(word.as_ref()),
            false => word.into(),
        }))
        .env_clear()
        .envs(variables.map(|(name, value)| (format!("{PASSED}{name}"), value)))
        .current_dir(if is_apart { Path::new("/") } else { &workspace })
        .process_group(0);
    Ok(command)
}
