//! The moment at which a process starts a program: rules are asked, and a program with a grant is sent
//! to a sandbox of its own. Landlock can only narrow, so the supervisor starts that one, and the caller
//! becomes a stand-in that waits for it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use creel_effects::{Catalog, base_name, hole};
use creel_policy::confine::{Children, Confinement, Grant, Level, Wanted, is_interpreter};
use rustix::fs::{Access, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::entries::Named;
use super::kin::is_jump;
use super::notify::{Reply, Request, errno};
use super::processes::{MARK_LIMIT, Status, limit_of};
use super::resolve::Place;
use super::sandbox::Sandbox;
use super::spawn::Manners;

/// `execve` takes no longer word, and by default no more than this in all.
const MAX_WORD_BYTES: usize = 128 << 10;
const MAX_ARGUMENT_BYTES: usize = 2 << 20;
/// Marks a process that the call's own text does not account for. The kernel no longer uses the limit on
/// locks, children inherit it, and no confined process can raise it again.
const STRANGER: u64 = 1 << 40;

/// Where a stand-in's program is to run.
pub(super) struct Detour {
    pub(super) program: OsString,
    pub(super) argv: Vec<OsString>,
    /// With none, it goes back to the call's sandbox.
    pub(super) grant: Option<Grant>,
    /// A stand-in ignores more than its program would have.
    pub(super) ignored_signals: u64,
    patch: Patch,
}

/// The caller's path, overwritten with Creel's.
struct Patch {
    memory: File,
    address: u64,
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Sandbox {
    /// `execveat` has each argument one later, which is the `shift`.
    pub(super) fn start_program(
        self: &Arc<Self>,
        request: Request,
        (folder, path): Named,
        shift: usize,
    ) -> Result<Reply> {
        if self.awaits_own_program.swap(false, Ordering::Relaxed) {
            return Ok(Reply::Proceed);
        }
        let flags = if shift == 1 { request.int(4) } else { 0 };
        // A search of `PATH` tries many that are not there.
        let real = request
            .locate_by(folder, &path, flags)
            .and_then(|real| real.stat.ok_or(Errno::NOENT).map(|_| real))?;
        let Confinement { apart, watched, .. } = &*self.confinement;
        if self.granted.is_none() && apart.is_empty() && watched.is_empty() && !self.is_too_new(&real) {
            return Ok(Reply::Proceed);
        }
        let named = request.locate_by(folder, &path, flags | libc::AT_SYMLINK_NOFOLLOW)?.path;
        let argv = request.words(request.args[shift + 1])?;
        let rest = argv.iter().skip(1).map(|word| word.to_string_lossy().into_owned());
        let words: Vec<String> = std::iter::once(named.clone()).chain(rest).collect();

        // A link is checked as what it leads to, and a script with its interpreter.
        let posed = argv.first().map(|word| word.to_string_lossy().into_owned());
        let spelling =
            [named.clone(), real.path.clone()].into_iter().chain(posed).find(|path| self.is_watched(path));
        let program =
            spelling.or_else(|| words.get(1).is_some_and(|script| self.is_watched(script)).then_some(named));
        let checked = program.map(|program| [&[program], &words[1..]].concat());
        let this = self.clone();
        let go_on = move || this.place_program(&request, shift, &real, &words, argv);
        let Some(checked) = checked else { return go_on() };
        let this = self.clone();
        Ok(Reply::Later(Box::new(move || {
            let folder = request.folder(libc::AT_FDCWD)?;
            match this.supervisor.witness.may_run(&checked, &String::from_utf8_lossy(&folder)) {
                Ok(()) => go_on(),
                Err(why) => {
                    this.supervisor.show(&why);
                    Err(this.deny(Wanted::Run, base_name(&checked[0])))
                }
            }
        })))
    }

    /// Landlock has no rule for a folder that was made after the sandbox. One that is made now has.
    fn is_too_new(&self, program: &Place) -> bool {
        !program.path.is_empty()
            && !self.floor.lock().covers(program)
            && self.confinement.files.level(&program.path) > Level::Hidden
    }

    fn is_watched(&self, path: &str) -> bool {
        let name = base_name(path);
        // `git-push` is `git push`.
        let names = || Catalog::spellings(name).chain(name.strip_prefix("git-").map(|_| "git"));
        self.confinement.watched.iter().any(|pattern| names().any(|name| hole::fits(pattern, name)))
    }

    fn place_program(
        &self,
        request: &Request,
        shift: usize,
        real: &Place,
        words: &[String],
        mut argv: Vec<OsString>,
    ) -> Result<Reply> {
        let confinement = &self.confinement;
        let is_installed = !self.supervisor.is_agents(&real.path) && !self.supervisor.is_agents(&words[0]);
        let apart = confinement.apart.iter().find(|apart| is_installed && apart.matches(words));
        let mut program = OsString::from(&words[0]);
        let grant = match (apart, &self.granted) {
            (Some(apart), granted) if granted.is_some() || !is_stranger(request.thread) => {
                Some(apart.grant.clone())
            }
            (_, Some((name, grant)))
                if name == "git"
                    && let Some(lfs) = self.supervisor.lfs_behind(real) =>
            {
                argv.splice(..argv.len().min(1), [lfs.clone(), "pre-push".into()]);
                program = lfs;
                Some(grant.clone())
            }
            (_, Some((name, Grant { children, .. })))
                if !(*children == Children::All
                    || is_installed && self.may_stay(request, name, *children, words)) =>
            {
                None
            }
            (_, None) if self.is_too_new(real) => None,
            (_, Some(_)) => return Ok(Reply::Proceed),
            (_, None) => {
                let is_starter = confinement
                    .starters
                    .iter()
                    .any(|starter| (0..words.len().min(3)).any(|start| starter.matches(&words[start..])));
                if !is_starter && !confinement.apart.is_empty() {
                    let limit = Rlimit { current: Some(STRANGER), maximum: Some(STRANGER) };
                    prlimit(Pid::from_raw(request.thread), Resource::Locks, limit)?;
                }
                return Ok(Reply::Proceed);
            }
        };
        ensure_runnable(real)?;
        let Status { process, ignored_signals, .. } = Status::of(request.thread).ok_or(Errno::SRCH)?;
        let patch = self.turn_into_stand_in(request, shift)?;
        let mut detours = self.detours.lock();
        // One whose `execve` failed, or that was killed, never comes for its own.
        detours.retain(|process, _| Status::of(*process).is_some());
        detours.insert(process, Detour { program, argv, grant, ignored_signals, patch });
        Ok(Reply::Proceed)
    }

    /// Whether an installed program may share the grant of the one called `name`.
    fn may_stay(&self, request: &Request, name: &str, children: Children, words: &[String]) -> bool {
        let own_name = base_name(&words[0]);
        if !is_interpreter(own_name) {
            return children != Children::Kin || own_name.starts_with(name);
        }
        let options = words[1..].iter().take_while(|word| word.starts_with('-'));
        let has = |letters: &[char]| {
            options.clone().any(|option| {
                option.starts_with("--eval") || !option.starts_with("--") && option.ends_with(letters)
            })
        };
        let script = words
            .get(1 + options.clone().count())
            .and_then(|script| request.locate(libc::AT_FDCWD, script.as_bytes(), true).ok());
        match has(&['c', 'e', 'p', 'r']) {
            true => {
                let jumps = name == "ssh" && matches!(words, [_, _, command] if is_jump(command));
                (children == Children::Shell || jumps) && own_name.ends_with("sh")
            }
            false => {
                // Only an isolated Python does not look for a module in the working folder.
                has(&['m']) && options.clone().any(|option| option.contains('I'))
                    || script.is_some_and(|script| {
                        script.stat.is_some() && !self.supervisor.is_agents(&script.path)
                    })
            }
        }
    }

    fn turn_into_stand_in(&self, request: &Request, shift: usize) -> Result<Patch> {
        let memory = File::options().read(true).write(true).open(request.in_proc("mem")).map_err(errno)?;
        if !self.listener.is_waiting(request) {
            return Err(Errno::SRCH);
        }
        let creel = rustix::fs::open("/proc/self/exe", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let number = self.listener.give(request, creel.as_fd(), None, true)?;
        // It takes the path's place. Past one as short as `/bin/sh`, it covers two more bytes until it is undone.
        let (address, after) =
            (request.args[shift], format!("{}{number}\0", super::stand_in::PATH_START).into_bytes());
        let before = request.bytes(address, after.len())?;
        memory.write_all_at(&after, address).map_err(errno)?;
        Ok(Patch { memory, address, before, after })
    }

    /// A stranger that could steer the call's shell could claim its grants.
    pub(super) fn trace(&self, request: &Request, target: i32) -> Result<Reply> {
        if is_stranger(request.thread) && !is_stranger(target) {
            Err(Errno::PERM)
        } else {
            Ok(Reply::Proceed)
        }
    }

    /// A stand-in asks for its line.
    pub(super) fn meet_stand_in(&self, request: &Request) -> Result<Reply> {
        let detour = self.detours.lock().remove(&request.thread);
        let is_entitled = |detour: &Detour| {
            detour.grant.is_none() || self.granted.is_some() || !is_stranger(request.thread)
        };
        if !detour.as_ref().map_or(self.supervisor.gateway.is_some(), is_entitled) {
            return Err(Errno::INVAL);
        }
        detour.iter().for_each(|detour| detour.patch.undo());
        let folder = OsStr::from_bytes(&request.folder(libc::AT_FDCWD)?).to_owned();
        let manners =
            Manners::of(request.thread, detour.as_ref().map_or(0, |detour| detour.ignored_signals))?;
        let (ours, theirs) = UnixStream::pair().map_err(errno)?;
        let supervisor = self.supervisor.clone();
        let start = move || supervisor.start_apart(ours, detour, folder, manners);
        std::thread::Builder::new().spawn(start).map_err(|_| Errno::AGAIN)?;
        Ok(Reply::File { file: theirs.into(), closes_on_exec: true })
    }
}

impl Patch {
    /// After `vfork` the memory is the parent's, which may have put it to another use by now.
    fn undo(&self) {
        let mut now = vec![0; self.after.len()];
        if self.memory.read_exact_at(&mut now, self.address).is_ok() && now == self.after {
            let _ = self.memory.write_all_at(&self.before, self.address);
        }
    }
}

impl Request {
    fn words(&self, list: u64) -> Result<Vec<OsString>> {
        let (mut words, mut room) = (Vec::new(), MAX_ARGUMENT_BYTES);
        for at in (list..).step_by(8).take_while(|_| list != 0) {
            let [address] = self.numbers(at)?;
            if address == 0 {
                break;
            }
            let word = self
                .text(address as u64, MAX_WORD_BYTES)
                .map_err(|errno| if errno == Errno::NAMETOOLONG { Errno::TOOBIG } else { errno })?;
            room = room.checked_sub(word.len() + 8).ok_or(Errno::TOOBIG)?;
            words.push(OsString::from_vec(word));
        }
        Ok(words)
    }
}

/// A shell that hears of these goes on in its own way, so it must hear of them at once.
fn ensure_runnable(program: &Place) -> Result<()> {
    let file = program.pin()?;
    rustix::fs::access(file.path(), Access::EXEC_OK)
        .ok()
        .filter(|()| program.is(FileType::RegularFile))
        .ok_or(Errno::ACCESS)?;
    let mut start = [0; 2];
    let is_text = File::open(file.path()).and_then(|file| file.read_at(&mut start, 0)).is_ok()
        && ![*b"#!", *b"\x7fE"].contains(&start);
    if is_text { Err(Errno::NOEXEC) } else { Ok(()) }
}

fn is_stranger(thread: i32) -> bool {
    limit_of(thread, MARK_LIMIT).is_none_or(|limit| limit.rlim_max <= STRANGER)
}
