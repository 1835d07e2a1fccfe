//! Mounts that cover hidden paths, in a namespace of the command's own.

use std::ffi::{CStr, CString};
use std::fs;
use std::os::fd::OwnedFd;

use creel_effects::below;
use rustix::fs::{CWD, FileType, Mode, OFlags, mkdir, mknodat, open};
use rustix::io::{Errno, Result, write};
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};
use rustix::thread::UnshareFlags;

use super::floor::parent;

/// All is worked out beforehand, as the process that mounts must not allocate.
pub(super) struct Masks {
    steps: Vec<Step>,
    identities: [(&'static CStr, String); 3],
}

enum Step {
    CoverFolder(CString),
    CoverFile(CString),
    MakeFolder(CString),
    MakeFile(CString),
    /// Brings back what a cover took away, from a copy that is made first.
    Show(CString, Option<OwnedFd>),
}

impl Masks {
    /// `edges` are paths, each with whether it is readable.
    pub(super) fn new(edges: &[(String, bool)]) -> Self {
        let mut edges: Vec<_> = edges
            .iter()
            .filter_map(|(path, shown)| Some((path, *shown, fs::symlink_metadata(path).ok()?)))
            .collect();
        edges.sort_by_key(|(path, ..)| path.len());
        let text = |path: &str| CString::new(path).unwrap_or_default();
        let (mut steps, mut covers) = (Vec::new(), Vec::<&str>::new());
        for (path, shown, found) in edges.iter().filter(|(.., found)| !found.is_symlink()) {
            if !shown {
                steps.push(if found.is_dir() { Step::CoverFolder } else { Step::CoverFile }(text(path)));
                covers.push(path);
            } else if let Some(cover) = covers.iter().rfind(|cover| below(path, cover).is_some()) {
                let above = std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)));
                let above: Vec<&str> = above.take_while(|folder| folder != cover).collect();
                steps.extend(above.into_iter().rev().map(|folder| Step::MakeFolder(text(folder))));
                steps.push(if found.is_dir() { Step::MakeFolder } else { Step::MakeFile }(text(path)));
                steps.push(Step::Show(text(path), None));
            }
        }
        let same = |id: u32| format!("{id} {id} 1");
        let identities = [
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", same(rustix::process::geteuid().as_raw())),
            (c"/proc/self/gid_map", same(rustix::process::getegid().as_raw())),
        ];
        Self { steps, identities }
    }

    /// Runs in the new process.
    pub(super) fn mount(&mut self) -> Result<()> {
        // SAFETY: the table of descriptors is not among what is unshared.
        let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
        // Root needs no user namespace, in which other users' files would seem to be nobody's.
        if unshare(UnshareFlags::NEWNS).is_err() {
            unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
            for (file, text) in &self.identities {
                write(open(*file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes())?;
            }
        }
        rustix::mount::mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        for step in &mut self.steps {
            if let Step::Show(path, copy) = step {
                let flags = OpenTreeFlags::OPEN_TREE_CLONE
                    | OpenTreeFlags::OPEN_TREE_CLOEXEC
                    | OpenTreeFlags::AT_RECURSIVE;
                *copy = Some(rustix::mount::open_tree(CWD, &**path, flags)?);
            }
        }
        rustix::process::umask(Mode::empty());
        self.steps.iter().try_for_each(|step| match step {
            Step::CoverFolder(path) => {
                rustix::mount::mount(c"creel", &**path, c"tmpfs", MountFlags::NOSUID, c"mode=700")
            }
            Step::CoverFile(path) => rustix::mount::mount_bind(c"/dev/null", &**path),
            Step::MakeFolder(path) => mkdir(&**path, Mode::RWXU)
                .or_else(|errno| if errno == Errno::EXIST { Ok(()) } else { Err(errno) }),
            Step::MakeFile(path) => mknodat(CWD, &**path, FileType::RegularFile, Mode::RUSR, 0),
            Step::Show(path, copy) => rustix::mount::move_mount(
                copy.as_ref().ok_or(Errno::BADF)?,
                c"",
                CWD,
                &**path,
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
            ),
        })
    }
}
