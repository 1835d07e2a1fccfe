//! The process that its parent takes for the command. It passes signals to the supervisor, shows what that
//! has to say, and ends when the command does. The supervisor stays for as long as any job of the command's.

use std::ffi::CString;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};

use creel_effects::visible;
use parking_lot::Mutex;
use rustix::net::SendFlags;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::{processes, signals};
use crate::{Ending, Error};

const PASSED_ON: [i32; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

static LINE: AtomicI32 = AtomicI32::new(-1);

#[derive(Serialize, Deserialize)]
enum Message {
    Line(String),
    Ended(Ending),
    Failed(String),
}

/// The supervisor's end of the line to a front.
pub(super) struct Caller {
    pub(super) line: UnixStream,
    /// The command, while it runs.
    pub(super) running: Mutex<Option<Pid>>,
}

pub(super) fn wait(line: &UnixStream) -> Result<Ending, Error> {
    name_process(processes::FRONT);
    LINE.store(line.as_raw_fd(), Ordering::Relaxed);
    PASSED_ON.into_iter().for_each(pass_on);
    for message in BufReader::new(line).lines().map_while(|text| serde_json::from_str(&text.ok()?).ok()) {
        match message {
            Message::Line(text) => {
                _ = io::stderr().write_all(format!("creel: {}\n", visible(&text)).as_bytes())
            }
            Message::Ended(ending) => return Ok(ending),
            Message::Failed(cause) => return Err(Error::Reported(cause)),
        }
    }
    Err(Error::Reported("the sandbox's supervisor was ended from outside".into()))
}

impl Caller {
    pub(super) fn new(line: UnixStream) -> Self {
        Self { line, running: Mutex::new(None) }
    }

    pub(super) fn show(&self, text: &str) {
        self.send(&Message::Line(text.into()));
    }

    pub(super) fn end(&self, ending: Ending) {
        self.send(&Message::Ended(ending));
    }

    pub(super) fn fail(&self, error: &Error) {
        self.send(&Message::Failed(error.to_string()));
    }

    /// A front that is stopped must not stop the supervisor.
    fn send(&self, message: &Message) {
        let line = format!("{}\n", serde_json::json!(message));
        let _ = rustix::net::send(&self.line, line.as_bytes(), SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }

    /// Passes one signal on, and tells whether the front is still there. One that was killed takes its command along.
    pub(super) fn relay(&self, has_got: impl Fn(Pid, i32) -> bool) -> bool {
        let mut signal = [libc::SIGKILL as u8];
        let is_there = rustix::io::read(&self.line, &mut signal) == Ok(1);
        if let Some(command) = self.running.lock().filter(|command| !has_got(*command, signal[0].into())) {
            let _ = signals::send(command.as_raw_pid(), signal[0].into());
        }
        is_there
    }
}

fn pass_on(signal: i32) {
    extern "C" fn handle(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `info`, and `send` may be called in a handler.
        unsafe {
            // A terminal signals the whole group, and so the command itself. It hangs up on the first process only.
            if (*info).si_code != libc::SI_KERNEL || signal == libc::SIGHUP {
                libc::send(
                    LINE.load(Ordering::Relaxed),
                    [signal as u8].as_ptr().cast(),
                    1,
                    libc::MSG_NOSIGNAL,
                );
            }
        }
    }
    // SAFETY: all zeroes is a valid action, and the handler takes what `SA_SIGINFO` gives.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (handle as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

pub(super) fn name_process(name: &str) {
    let _ = rustix::thread::set_name(&CString::new(name).unwrap_or_default());
}

/// Takes the command's words out of this process's own, so that `pkill -f` finds the command and not its sandbox.
pub(super) fn blank_arguments() {
    let stat = processes::facts("/proc/self/stat").unwrap_or_default();
    // Fields 48 and 49 of proc(5), counted from the third.
    let mut bounds = stat
        .rsplit(") ")
        .next()
        .unwrap_or_default()
        .split(' ')
        .skip(45)
        .map_while(|field| field.parse::<usize>().ok());
    if let (Some(start @ 1..), Some(end)) = (bounds.next(), bounds.next()) {
        // SAFETY: the kernel put the arguments there, on this process's stack, and the caller has its copies of them.
        let words = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, end.saturating_sub(start)) };
        let name = processes::FRONT.bytes().take(words.len().saturating_sub(1));
        words.iter_mut().zip(name.chain(std::iter::repeat(0))).for_each(|(byte, new)| *byte = new);
    }
}
