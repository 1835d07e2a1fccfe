//! Changing a file's mode, owner, times, length and attributes, most of which Landlock does not see.

use std::os::fd::RawFd;

use creel_policy::confine::Wanted;
use rustix::fs::{AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::entries::Named;
use super::floor::is_stream;
use super::notify::{DONE, Reply, Request};
use super::repository::Touch;
use super::sandbox::Sandbox;
use super::unix::CONFINED_MARK;

const MAX_ATTRIBUTE_BYTES: u64 = 1 << 16;
/// The others give privileges.
const PLAIN_ATTRIBUTES: [&[u8]; 2] = [b"user.", b"system."];

pub(super) enum Target {
    /// With `AT_` flags.
    Named(Named, i32),
    Open(RawFd),
}

pub(super) enum Change {
    Mode(u32),
    Owner(u32, u32),
    Times(Timestamps),
    Length(u64),
    Attribute { name: Vec<u8>, value: Vec<u8>, flags: u32 },
    NoAttribute(Vec<u8>),
}

impl Change {
    /// `unit` is the nanoseconds in one of the caller's fractions of a second.
    pub(super) fn times(request: &Request, address: u64, unit: i64) -> Result<Self> {
        let [accessed, access_part, modified, modify_part] = match address {
            0 => return Ok(Self::at([0, libc::UTIME_NOW, 0, libc::UTIME_NOW])),
            _ => request.numbers(address)?,
        };
        Ok(Self::at([accessed, access_part.saturating_mul(unit), modified, modify_part.saturating_mul(unit)]))
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn whole_seconds(request: &Request, address: u64) -> Result<Self> {
        match address {
            0 => Self::times(request, 0, 1),
            _ => request.numbers(address).map(|[accessed, modified]| Self::at([accessed, 0, modified, 0])),
        }
    }

    fn at([accessed, access_part, modified, modify_part]: [i64; 4]) -> Self {
        Self::Times(Timestamps {
            last_access: Timespec { tv_sec: accessed, tv_nsec: access_part },
            last_modification: Timespec { tv_sec: modified, tv_nsec: modify_part },
        })
    }

    pub(super) fn attribute(request: &Request) -> Result<Self> {
        let [_, _, address, length, flags, _] = request.args;
        let length = Some(length).filter(|length| *length <= MAX_ATTRIBUTE_BYTES).ok_or(Errno::TOOBIG)?;
        Ok(Self::Attribute {
            name: request.path(1)?,
            value: request.bytes(address, length as usize)?,
            flags: flags as u32,
        })
    }
}

impl Sandbox {
    pub(super) fn change(&self, request: &Request, target: Target, change: Change) -> Result<Reply> {
        let place = match target {
            Target::Named((folder, path), flags) => request.locate_by(folder, &path, flags)?,
            Target::Open(number) => request.locate_open(number)?,
        };
        place.stat.ok_or(Errno::NOENT)?;
        // A terminal's server sets the mode of its terminal, which has a fitting one already.
        if is_stream(&place.path) || place.path.starts_with("/dev/pts/") {
            return Ok(DONE);
        }
        if place.is_device() {
            return Err(self.deny(Wanted::Write, &place.path));
        }
        if !place.path.is_empty() {
            let touch = if matches!(change, Change::Length(_)) { Touch::Content } else { Touch::Attributes };
            self.ensure_writable(&place, touch)?;
        }
        let file = place.pin()?;
        let path = file.path();
        match change {
            Change::Mode(mode) => {
                let now = rustix::fs::fstat(&file.0)?.st_mode;
                let kept = if FileType::from_raw_mode(now) == FileType::Socket { CONFINED_MARK } else { 0 };
                rustix::fs::chmod(path, Mode::from_raw_mode(mode & 0o7777 & !kept | now & kept))
            }
            Change::Owner(user, group) => {
                let given = |id: u32| Some(id).filter(|id| *id != u32::MAX);
                rustix::fs::chown(path, given(user).map(Uid::from_raw), given(group).map(Gid::from_raw))
            }
            Change::Times(times) => rustix::fs::utimensat(CWD, path, &times, AtFlags::empty()),
            Change::Length(length) => {
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                rustix::fs::ftruncate(rustix::fs::open(path, flags, Mode::empty())?, length)
            }
            Change::Attribute { name, .. } | Change::NoAttribute(name)
                if !PLAIN_ATTRIBUTES.iter().any(|start| name.starts_with(start)) =>
            {
                Err(Errno::OPNOTSUPP)
            }
            Change::Attribute { name, value, flags } => {
                rustix::fs::setxattr(path, &name[..], &value, XattrFlags::from_bits_retain(flags))
            }
            Change::NoAttribute(name) => rustix::fs::removexattr(path, &name[..]),
        }
        .map(|()| DONE)
    }
}
