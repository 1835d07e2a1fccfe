//! Files are made under the caller's umask. It is the kernel that applies it, since a folder's default ACL overrides it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use rustix::fs::Mode;

use super::notify::Request;
use super::processes::umask_in;

/// The umask comes second in a status, after the name.
const STATUS_HEAD_BYTES: usize = 256;

/// The supervisor's own, which its threads share. It starts at 0.
#[derive(Default)]
pub(super) struct Umask {
    current: Mutex<u32>,
    /// The latest caller's thread with its open status, as one that makes a file mostly makes more.
    latest: Mutex<Option<(i32, File)>>,
}

impl Umask {
    pub(super) fn of_caller<T>(&self, request: &Request, make: impl FnOnce() -> T) -> T {
        let head = |status: &File| {
            let mut bytes = [0; STATUS_HEAD_BYTES];
            status
                .read_at(&mut bytes, 0)
                .ok()
                .map(|length| String::from_utf8_lossy(&bytes[..length]).into_owned())
        };
        let mut latest = self.latest.lock();
        // A dead thread's status cannot be read, even when another has its id.
        let known = latest.as_ref().filter(|(thread, _)| *thread == request.thread);
        let status = known.and_then(|(_, status)| head(status)).or_else(|| {
            head(&latest.insert((request.thread, File::open(request.in_proc("status")).ok()?)).1)
        });
        drop(latest);
        self.with(umask_in(&status.unwrap_or_default()), make)
    }

    pub(super) fn with<T>(&self, mask: u32, make: impl FnOnce() -> T) -> T {
        let mut current = self.current.lock();
        if std::mem::replace(&mut *current, mask) != mask {
            rustix::process::umask(Mode::from_raw_mode(mask));
        }
        make()
    }
}
