//! A system call that waits for the supervisor, and the ways to answer it.

use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::processes::{Status, descriptor_fact};

const PAGE_BYTES: u64 = 4096;
const SYNC_WAKE_UP: libc::c_ulong = 1;

pub(super) struct Listener(OwnedFd);

/// Its arguments are the caller's registers, which cannot change. What they point to can, at any time:
/// it is read once, and the kernel is left to read it again only where Landlock would stop a swap.
#[derive(Clone, Copy)]
pub(super) struct Request {
    id: u64,
    pub(super) thread: i32,
    pub(super) number: libc::c_long,
    pub(super) args: [u64; 6],
}

pub(super) enum Reply {
    Value(i64),
    /// The kernel carries the call out, within Landlock.
    Proceed,
    /// The caller gets this as its call's result.
    File {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    /// As that, for a program that is open for writing. It cannot be run until the supervisor has closed it too.
    Program {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    /// It may block, so it gets a thread.
    Later(Box<dyn FnOnce() -> Result<Reply> + Send>),
}

pub(super) const DONE: Reply = Reply::Value(0);

impl Listener {
    pub(super) fn new(fd: OwnedFd) -> Self {
        // Hands the processor straight from caller to supervisor and back. Kernels before 6.6 refuse it.
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(fd)
    }

    /// `None` when the caller was interrupted meanwhile.
    pub(super) fn receive(&self) -> Option<Request> {
        // SAFETY: the type is plain integers, and the kernel wants it zeroed.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice).ok()?;
        Some(Request {
            id: notice.id,
            thread: notice.pid as i32,
            number: notice.data.nr.into(),
            args: notice.data.args,
        })
    }

    /// A caller that has died gets nothing.
    pub(super) fn answer(&self, request: &Request, reply: Result<Reply>) {
        let (val, error, flags) = match reply {
            Ok(Reply::Value(value)) => (value, 0, 0),
            Ok(Reply::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Reply::Later(work)) => return self.answer(request, work()),
            Ok(Reply::Program { file, closes_on_exec }) => {
                let number = self.give(request, file.as_fd(), None, closes_on_exec);
                drop(file);
                return self.answer(request, number.map(|number| Reply::Value(number.into())));
            }
            Ok(Reply::File { file, closes_on_exec }) => {
                match self.add(request, file.as_fd(), libc::SECCOMP_ADDFD_FLAG_SEND as u32, 0, closes_on_exec)
                {
                    Ok(_) => return,
                    Err(errno) => (0, -errno.raw_os_error(), 0),
                }
            }
            Err(errno) => (0, -errno.raw_os_error(), 0),
        };
        let _ = self.control(
            libc::SECCOMP_IOCTL_NOTIF_SEND,
            &mut libc::seccomp_notif_resp { id: request.id, val, error, flags },
        );
    }

    /// Gives the caller `file`, in the place of `replaced` if there is one, and tells its number there.
    pub(super) fn give(
        &self,
        request: &Request,
        file: BorrowedFd<'_>,
        replaced: Option<RawFd>,
        closes_on_exec: bool,
    ) -> Result<RawFd> {
        let flags = replaced.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32);
        self.add(request, file, flags, replaced.unwrap_or(0), closes_on_exec)
    }

    /// Whether the caller still waits, so that its id is not another process's by now.
    pub(super) fn is_waiting(&self, request: &Request) -> bool {
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { request.id }).is_ok()
    }

    fn add(
        &self,
        request: &Request,
        file: BorrowedFd<'_>,
        flags: u32,
        number: RawFd,
        closes_on_exec: bool,
    ) -> Result<RawFd> {
        let mut addition = libc::seccomp_notif_addfd {
            id: request.id,
            flags,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition)
    }

    fn control<T>(&self, operation: libc::Ioctl, argument: &mut T) -> Result<i32> {
        // SAFETY: each caller above passes the type that its operation's number encodes.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), operation, std::ptr::from_mut(argument)) })
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Request {
    /// An argument that the kernel takes as an `int`.
    pub(super) fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    pub(super) fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        read_memory(self.thread, address, &mut bytes).map(|()| bytes)
    }

    /// Without its NUL.
    pub(super) fn text(&self, mut address: u64, limit: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < limit {
            // The next page may not be mapped, and most texts are short.
            let length = ((PAGE_BYTES - address % PAGE_BYTES) as usize).min(256.max(text.len()));
            let start = text.len();
            text.resize(start + length, 0);
            read_memory(self.thread, address, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|byte| *byte == 0) {
                text.truncate(start + end);
                return Ok(text);
            }
            address += length as u64;
        }
        Err(Errno::NAMETOOLONG)
    }

    pub(super) fn path(&self, index: usize) -> Result<Vec<u8>> {
        self.text(self.args[index], libc::PATH_MAX as usize)
    }

    pub(super) fn numbers<const N: usize>(&self, address: u64) -> Result<[i64; N]> {
        let bytes = self.bytes(address, 8 * N)?;
        Ok(std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index])))
    }

    /// The caller's own open file. Docker's default filter forbids this.
    pub(super) fn file(&self, number: RawFd) -> Result<OwnedFd> {
        let open = |id| pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, PidfdFlags::empty());
        let process =
            open(self.thread).or_else(|_| open(Status::of(self.thread).ok_or(Errno::SRCH)?.process))?;
        pidfd_getfd(process, number, PidfdGetfdFlags::empty())
    }

    /// What the kernel tells of the descriptor that is the first argument.
    pub(super) fn descriptor_fact(&self, name: &str) -> Result<String> {
        descriptor_fact(self.thread, self.int(0), name).ok_or(Errno::BADF)
    }

    /// The path of one of the caller's entries in `/proc`.
    pub(super) fn in_proc(&self, entry: impl std::fmt::Display) -> String {
        format!("/proc/{}/{entry}", self.thread)
    }
}

pub(super) fn read_memory(thread: i32, address: u64, into: &mut [u8]) -> Result<()> {
    let wanted = into.len();
    let (local, remote) =
        (IoSliceMut::new(into), libc::iovec { iov_base: address as *mut _, iov_len: wanted });
    // SAFETY: `IoSliceMut` is an `iovec` for a live buffer, and only the kernel follows the remote pointer.
    let read =
        checked(unsafe { libc::process_vm_readv(thread, (&raw const local).cast(), 1, &remote, 1, 0) })?;
    if read as usize == wanted { Ok(()) } else { Err(Errno::FAULT) }
}

/// Turns libc's -1 into the error.
pub(super) fn checked<T: From<i8> + PartialEq>(result: T) -> Result<T> {
    if result == T::from(-1) { Err(errno(std::io::Error::last_os_error())) } else { Ok(result) }
}

pub(super) fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
