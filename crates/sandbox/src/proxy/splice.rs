//! Moves a large transfer from socket to socket inside the kernel.

use std::io;
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::io::retry_on_intr;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

/// Most connections carry less than this, and never need a pipe.
pub(super) const WORTH_AFTER_BYTES: u64 = 256 * 1024;
const PIPE_BYTES: usize = 1024 * 1024;
/// All pipes of a user share one allowance, 64 MB by default. Past it every program gets tiny ones.
const MAX_PIPES: usize = 4;

static PIPES: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

impl Pipe {
    pub(super) fn new() -> Option<Self> {
        let one_more = |count| (count < MAX_PIPES).then_some(count + 1);
        one_more(PIPES.load(Ordering::Relaxed))?;
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC).ok()?;
        fcntl_setpipe_size(&inlet, PIPE_BYTES).ok()?;
        PIPES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok()?;
        Some(Self { outlet, inlet })
    }

    /// Gives the number of bytes passed, which is below `most` only if they ended.
    pub(super) fn pass(&self, from: &TcpStream, to: &TcpStream, most: u64) -> io::Result<u64> {
        block_sigpipe();
        let mut passed = 0;
        while passed < most {
            let mut in_pipe = shift(from, &self.inlet, (most - passed).min(PIPE_BYTES as u64) as usize)?;
            if in_pipe == 0 {
                break;
            }
            passed += in_pipe as u64;
            while in_pipe > 0 {
                match shift(&self.outlet, to, in_pipe)? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    count => in_pipe -= count,
                }
            }
        }
        Ok(passed)
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        PIPES.fetch_sub(1, Ordering::Relaxed);
    }
}

fn shift(from: &impl AsFd, to: &impl AsFd, most: usize) -> io::Result<usize> {
    Ok(retry_on_intr(|| splice(from, None, to, None, most, SpliceFlags::MOVE))?)
}

/// `splice` has no `MSG_NOSIGNAL`. The signal is sent to this thread alone, and goes away with it.
fn block_sigpipe() {
    let mut signals = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` fills in the set before the other two use it.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
    }
}
