//! A child that takes one message a line, and gives its own the same way.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::socket::STACK_BYTES;

/// How long it has to end by itself, once its input is closed, and again after `SIGTERM`.
pub(crate) const GRACE: Duration = Duration::from_millis(500);
/// One that takes none of its input for this long hangs.
const WRITE_PATIENCE: Duration = Duration::from_secs(20);
const MAX_LOG_LINE_BYTES: usize = 64 << 10;

pub(crate) struct Piped {
    pub(crate) pid: u32,
    /// A socket, since a write to a pipe cannot time out.
    input: UnixStream,
    writing: Mutex<()>,
    child: Mutex<Option<Child>>,
}

/// Whoever has the child. A line that is past its limit comes as `None`.
pub(crate) trait Parent: Send + Sync + 'static {
    const MAX_MESSAGE_BYTES: usize;

    fn receive(&self, line: Option<&str>);

    fn log(&self, line: Option<&str>);

    /// Ends the child with all that it has started. Gives its status, if it ended by itself.
    fn stop(&self) -> Option<ExitStatus>;

    /// Nothing more comes.
    fn exited(&self, status: Option<ExitStatus>);
}

/// The child has stopped reading its input.
pub(crate) struct Stalled;

impl Piped {
    /// The command must make a process group of its own.
    pub(crate) fn start<P: Parent>(
        mut command: Command,
        adopt: impl FnOnce(Self) -> P,
    ) -> io::Result<Arc<P>> {
        let (input, theirs) = UnixStream::pair()?;
        input.set_write_timeout(Some(WRITE_PATIENCE))?;
        let ((output, out), (errors, err)) = (io::pipe()?, io::pipe()?);
        let child = command.stdin(OwnedFd::from(theirs)).stdout(out).stderr(err).spawn()?;
        let parent = Arc::new(adopt(Self {
            pid: child.id(),
            input,
            writing: Mutex::default(),
            child: Some(child).into(),
        }));
        let (logging, reading, (logs, logged)) = (parent.clone(), parent.clone(), mpsc::channel::<()>());
        let log = move || {
            while_lines(errors, MAX_LOG_LINE_BYTES, |line| logging.log(line));
            drop(logs);
        };
        let read = move || {
            while_lines(output, P::MAX_MESSAGE_BYTES, |line| reading.receive(line));
            let status = reading.stop();
            let _ = logged.recv_timeout(GRACE);
            reading.exited(status);
        };
        let thread = || thread::Builder::new().name("child".into()).stack_size(STACK_BYTES);
        thread().spawn(log).and_then(|_| thread().spawn(read)).inspect_err(|_| _ = parent.stop())?;
        Ok(parent)
    }

    /// A child that has ended is no error here, since its reader knows more.
    pub(crate) fn send(&self, message: String) -> Result<(), Stalled> {
        let _writing = self.writing.lock();
        match self.write(message) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => Err(Stalled),
            _ => Ok(()),
        }
    }

    /// For the reader. Behind a write that waits for the child, which waits to be read, neither would go on.
    pub(crate) fn send_unless_busy(&self, message: String) {
        if let Some(_writing) = self.writing.try_lock_for(GRACE) {
            let _ = self.write(message);
        }
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.child.try_lock().and_then(|mut child| child.as_mut()?.try_wait().ok()?).is_some()
    }

    /// Closes its input, then asks its group to end, and then kills that. `find` looks, while it lives, for what may
    /// have left the group, and gives what ends those.
    pub(crate) fn stop<End: FnOnce()>(&self, find: impl FnOnce(u32) -> End) -> Option<ExitStatus> {
        let mut slot = self.child.lock();
        let mut child = slot.take()?;
        let end_others = find(self.pid);
        let _ = self.input.shutdown(Shutdown::Both);
        let status = await_exit(&mut child);
        if status.is_none() {
            let _ = kill_process_group(Pid::from_child(&child), Signal::TERM);
            await_exit(&mut child);
        }
        end_others();
        super::kill_all(self.pid, &[]);
        let _ = child.wait();
        status
    }

    fn write(&self, message: String) -> io::Result<()> {
        (&self.input).write_all((message + "\n").as_bytes())
    }
}

fn await_exit(child: &mut Child) -> Option<ExitStatus> {
    let started = Instant::now();
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < GRACE {
        thread::sleep(Duration::from_millis(2));
    }
    child.try_wait().ok().flatten()
}

/// Until the stream ends. A line that is longer than `most` comes as `None`.
fn while_lines(stream: impl Read, most: usize, mut each: impl FnMut(Option<&str>)) {
    let mut reader = BufReader::with_capacity(64 << 10, stream);
    loop {
        let mut line = Vec::new();
        match reader.by_ref().take(most as u64 + 1).read_until(b'\n', &mut line) {
            Ok(0) | Err(_) => return,
            Ok(length) if length <= most || line.ends_with(b"\n") => {
                each(Some(&String::from_utf8_lossy(&line)))
            }
            Ok(_) => {
                each(None);
                let _ = reader.skip_until(b'\n');
            }
        }
    }
}
