//! Opening files. A write is always made for the caller; a read only where Landlock cannot judge it.

use creel_effects::{below, normalise};
use creel_policy::confine::{Level, Wanted};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, openat2, readlink};
use rustix::io::{Errno, Result};

use super::entries::Named;
use super::floor::{Hiding, is_stream};
use super::notify::{Reply, Request};
use super::processes;
use super::repository::Touch;
use super::resolve::{Pinned, Place, is_direct};
use super::sandbox::Sandbox;

/// Most reads are of these, which hold no links to anything of the user's.
const SYSTEM: [&str; 3] = ["/usr", "/lib", "/sys"];
/// In a process's folder of `/proc`: what it sets for itself, and what anyone may read.
const OWN_SETTINGS: [&str; 7] =
    ["comm", "oom_score_adj", "uid_map", "gid_map", "setgroups", "clear_refs", "coredump_filter"];
const PUBLIC_FACTS: [&str; 6] = ["stat", "statm", "status", "cmdline", "comm", "cgroup"];
/// `openat2` refuses the bits that `open` ignores.
const KNOWN_FLAGS: i32 = 0o37_777_703;

/// Who opens a file that may be opened.
#[derive(PartialEq)]
enum Opener {
    Kernel,
    Supervisor,
}

impl Sandbox {
    /// `openat2`, whose flags are in memory, and whose path may be limited in how it is resolved.
    pub(super) fn open_with_limits(&self, request: &Request, (folder, mut path): Named) -> Result<Reply> {
        let [flags, mode, limits] = request.numbers(request.args[2])?;
        let (flags, limits) = (flags as i32, ResolveFlags::from_bits(limits as u64).ok_or(Errno::INVAL)?);
        // Elsewhere, flags that are swapped after this look would gain something.
        let trusts_landlock = self.floor.lock().hiding != Hiding::Supervisor && self.supervisor.abi >= 3;
        if trusts_landlock
            && (flags & libc::O_PATH != 0
                || flags & (libc::O_DIRECTORY | libc::O_ACCMODE) == libc::O_DIRECTORY)
        {
            return Ok(Reply::Proceed);
        }
        let stays = flags & (libc::O_NOFOLLOW | libc::O_EXCL) != 0;
        let trial = OFlags::PATH | OFlags::CLOEXEC | if stays { OFlags::NOFOLLOW } else { OFlags::empty() };
        match openat2(request.locate_open(folder)?.pin()?.0, &path[..], trial, Mode::empty(), limits) {
            Err(errno @ (Errno::XDEV | Errno::LOOP | Errno::AGAIN)) => return Err(errno),
            Ok(found) if limits.contains(ResolveFlags::IN_ROOT) => {
                path = readlink(Pinned(found).path(), Vec::new())?.into_bytes()
            }
            // Callers fall back to their own walk.
            Err(Errno::NOENT) if limits.contains(ResolveFlags::IN_ROOT) && flags & libc::O_CREAT != 0 => {
                return Err(Errno::NOSYS);
            }
            Err(errno) if limits.contains(ResolveFlags::IN_ROOT) => return Err(errno),
            _ => {}
        }
        // A descriptor for a mere path cannot be handed over, and one for reading serves as well.
        let flags = if flags & libc::O_PATH == 0 {
            flags
        } else {
            flags & (libc::O_CLOEXEC | libc::O_DIRECTORY | libc::O_NOFOLLOW) | libc::O_NONBLOCK
        };
        self.open_as(request, (folder, path), flags, mode as u32, trusts_landlock)
    }

    pub(super) fn open(&self, request: &Request, named: Named, flags: i32, mode: u32) -> Result<Reply> {
        self.open_as(request, named, flags, mode, true)
    }

    fn open_as(
        &self,
        request: &Request,
        (folder, path): Named,
        flags: i32,
        mode: u32,
        may_proceed: bool,
    ) -> Result<Reply> {
        let has = |bits| flags & bits == bits;
        let changes = flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0;
        let path = request.absolute(folder, &path)?;
        if may_proceed && !changes && !has(libc::O_CREAT) && self.is_plainly_readable(&path) {
            return Ok(Reply::Proceed);
        }
        let is_exclusive = has(libc::O_CREAT | libc::O_EXCL);
        let place = request.locate(
            folder,
            &path,
            !(has(libc::O_NOFOLLOW) || is_exclusive) || path.ends_with(b"/"),
        )?;
        let creates = has(libc::O_TMPFILE) || place.stat.is_none();
        match place.stat {
            None if !has(libc::O_CREAT) => return Err(Errno::NOENT),
            Some(_) if is_exclusive => return Err(Errno::EXIST),
            _ => {}
        }
        // With `O_CREAT`, a file that was there a moment ago may be made.
        let may_create =
            creates || has(libc::O_CREAT) && self.confinement.files.level(&place.path) == Level::Write;
        let flags = if changes || may_create { flags } else { flags & !libc::O_CREAT };
        let has = |bits| flags & bits == bits;
        let opener = match place.path.strip_prefix("/dev/pts/").filter(|_| !is_stream(&place.path)) {
            Some(terminal) => self.judge_terminal(&place, terminal)?,
            None if changes || may_create => self.judge_write(request, &place)?,
            None => self.judge_read(request, &place, may_proceed)?,
        };
        // Before its third version, Landlock lets a file be emptied that may only be read.
        if may_proceed && opener == Opener::Kernel && (!changes || flags & libc::O_ACCMODE != 0) {
            return Ok(Reply::Proceed);
        }
        let own_flags = OFlags::from_bits_retain((flags & KNOWN_FLAGS | libc::O_NOCTTY) as u32);
        let closes_on_exec = has(libc::O_CLOEXEC);
        let runs = place.stat.filter(|_| !creates).map_or(mode, |stat| stat.st_mode) & 0o111 != 0;
        let reply = move |file| match changes && runs {
            true => Reply::Program { file, closes_on_exec },
            false => Reply::File { file, closes_on_exec },
        };
        if creates {
            let create = || place.open(own_flags, Mode::from_raw_mode(mode & 0o7777));
            return self.supervisor.umask.of_caller(request, create).map(reply);
        }
        // It counts only if the file is deleted just now, and then errs on the private side.
        let mode = Mode::from_raw_mode(if has(libc::O_CREAT) { mode & 0o700 } else { 0 });
        let blocks = !has(libc::O_NONBLOCK) && place.is(FileType::Fifo);
        let open = move || place.open(own_flags, mode).map(reply);
        if blocks { Ok(Reply::Later(Box::new(open))) } else { open() }
    }

    /// Whether Landlock allows the read, so that there is nothing to do or to report.
    fn is_plainly_readable(&self, given: &[u8]) -> bool {
        let Ok(text) = str::from_utf8(given) else { return false };
        let (path, floor) = (normalise(text), self.floor.lock());
        let is_system = |path: &str| SYSTEM.iter().any(|folder| below(path, folder).is_some());
        let is_covered = || {
            if is_system(text) && is_system(&path) {
                return floor.covers_folder_of("/usr/");
            }
            // Terminals are judged by who drives them.
            below(&path, "/dev").is_none() && floor.covers_folder_of(&path) && is_direct(given)
        };
        floor.hiding != Hiding::Supervisor
            && self.confinement.files.level(&path) > Level::Hidden
            && is_covered()
    }

    /// What is typed into the owner's other terminals is not the command's to read.
    fn judge_terminal(&self, place: &Place, number: &str) -> Result<Opener> {
        let is_own = self.supervisor.was_given(place, true)
            || self.confinement.files.level(&place.path) == Level::Write
            || processes::confined_one_drives(number);
        if is_own { Ok(Opener::Supervisor) } else { Err(self.deny(Wanted::Write, &place.path)) }
    }

    fn judge_read(&self, request: &Request, place: &Place, may_proceed: bool) -> Result<Opener> {
        let (floor, path) = (self.floor.lock(), &place.path);
        let is_free = path.is_empty() || is_stream(path);
        if !is_free
            && self.confinement.files.level(path) == Level::Hidden
            && !self.supervisor.was_given(place, false)
        {
            return Err(self.deny(Wanted::Read, path));
        }
        if may_proceed && floor.hiding != Hiding::Supervisor && (is_free || floor.covers(place)) {
            return Ok(Opener::Kernel);
        }
        // The kernel asks who opens these, and the supervisor may see more than its caller.
        let is_private = match process_entry(path) {
            Some((id, name)) => !PUBLIC_FACTS.contains(&name) && !processes::is_within(id, request.thread),
            None => ["/proc/kcore", "/proc/kmsg"].contains(&path.as_str()),
        };
        if is_private { Err(Errno::ACCESS) } else { Ok(Opener::Supervisor) }
    }

    fn judge_write(&self, request: &Request, place: &Place) -> Result<Opener> {
        let path = &place.path;
        if path.is_empty() || is_stream(path) {
            return Ok(Opener::Kernel);
        }
        let is_own_setting = process_entry(path).is_some_and(|(id, name)| {
            OWN_SETTINGS.contains(&name) && processes::is_within(id, request.thread)
        });
        if !is_own_setting && !self.supervisor.was_given(place, true) {
            self.ensure_writable(place, Touch::Content)?;
        }
        Ok(if place.is_device() { Opener::Kernel } else { Opener::Supervisor })
    }
}

/// The process and the last name of a path such as `/proc/12/task/13/comm`.
fn process_entry(path: &str) -> Option<(i32, &str)> {
    let (id, rest) = below(path, "/proc")?.split_once('/')?;
    Some((id.parse().ok()?, creel_effects::base_name(rest)))
}
