//! Making, removing, moving and linking the entries of folders, for the caller.

use std::os::fd::RawFd;

use creel_effects::below;
use creel_policy::confine::{Level, Wanted};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, RenameFlags, linkat, mkdirat, mknodat, renameat_with, symlinkat, unlinkat,
};
use rustix::io::{Errno, Result};

use super::notify::{DONE, Reply, Request};
use super::repository::Touch;
use super::resolve::Place;
use super::sandbox::Sandbox;

/// A folder's descriptor, and a path from there.
pub(super) type Named = (RawFd, Vec<u8>);

impl Sandbox {
    pub(super) fn make_folder(&self, request: &Request, named: Named, mode: u32) -> Result<Reply> {
        let place = vacancy(request, named)?;
        let files = &self.confinement.files;
        // `mkdir -p` makes its way to a folder that may be written.
        let leads_on =
            |inner: &str| below(inner, &place.path).is_some() && files.level(inner) == Level::Write;
        if files.level(&place.path) == Level::Write || !files.landmarks().any(leads_on) {
            self.ensure_writable(&place, Touch::NewFolder)?;
        }
        let (folder, name) = place.parts()?;
        self.supervisor
            .umask
            .of_caller(request, || mkdirat(folder, name, Mode::from_raw_mode(mode & 0o7777)))?;
        self.supervisor.repositories.note_folder(&place.path);
        Ok(DONE)
    }

    pub(super) fn make_node(&self, request: &Request, named: Named, mode: u32) -> Result<Reply> {
        let place = vacancy(request, named)?;
        let kind = match FileType::from_raw_mode(mode) {
            FileType::Fifo => FileType::Fifo,
            _ if [0, libc::S_IFREG].contains(&(mode & libc::S_IFMT)) => FileType::RegularFile,
            _ => return Err(Errno::PERM),
        };
        self.ensure_writable(&place, Touch::Content)?;
        let (folder, name) = place.parts()?;
        let mode = Mode::from_raw_mode(mode & 0o7777);
        self.supervisor.umask.of_caller(request, || mknodat(folder, name, kind, mode, 0)).map(|()| DONE)
    }

    pub(super) fn make_symlink(&self, request: &Request, target: &[u8], named: Named) -> Result<Reply> {
        let place = vacancy(request, named)?;
        self.ensure_free(&place, Touch::Link)?;
        let (folder, name) = place.parts()?;
        symlinkat(target, folder, name).map(|()| DONE)
    }

    pub(super) fn remove(&self, request: &Request, named: Named, flags: i32) -> Result<Reply> {
        let place = existing(request, named)?;
        self.ensure_removable(&place)?;
        let (folder, name) = place.parts()?;
        unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32))?;
        self.floor.lock().forget(&place.path);
        self.supervisor.repositories.forget(&place.path);
        Ok(DONE)
    }

    pub(super) fn rename(
        &self,
        request: &Request,
        from: Named,
        (folder, path): Named,
        flags: u32,
    ) -> Result<Reply> {
        let (from, to) = (existing(request, from)?, request.locate(folder, &path, false)?);
        let flags = RenameFlags::from_bits(flags)
            .filter(|flags| !flags.contains(RenameFlags::WHITEOUT))
            .ok_or(Errno::INVAL)?;
        if flags.contains(RenameFlags::NOREPLACE) && to.stat.is_some() {
            return Err(Errno::EXIST);
        }
        if flags.is_empty() && self.replaces_git_settings(&from, &to)? {
            return Ok(DONE);
        }
        let ways = [(&from, &to), (&to, &from)];
        for (from, to) in &ways[..if flags.contains(RenameFlags::EXCHANGE) { 2 } else { 1 }] {
            self.ensure_removable(from)?;
            if from.is(FileType::Directory) {
                self.ensure_free(from, Touch::MovedAway)?;
                self.ensure_free(to, Touch::MovedHere(from))?;
            } else if from.is(FileType::Symlink) {
                self.ensure_free(to, Touch::Link)?;
            } else {
                self.ensure_writable(to, Touch::Content)?;
            }
        }
        let ((old_folder, old_name), (new_folder, new_name)) = (from.parts()?, to.parts()?);
        renameat_with(old_folder, old_name, new_folder, new_name, flags)?;
        let mut floor = self.floor.lock();
        [&from, &to].into_iter().for_each(|place| floor.forget(&place.path));
        Ok(DONE)
    }

    pub(super) fn link(
        &self,
        request: &Request,
        (folder, path): Named,
        to: Named,
        flags: i32,
    ) -> Result<Reply> {
        let stays = if flags & libc::AT_SYMLINK_FOLLOW == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
        let (from, to) = (request.locate_by(folder, &path, flags | stays)?, vacancy(request, to)?);
        from.stat.ok_or(Errno::NOENT)?;
        // A second name would be a way to write it. Programs that hear of another device make a copy.
        match self.confinement.files.level(&from.path) {
            _ if from.path.is_empty() => return Err(Errno::XDEV),
            Level::Hidden => return Err(self.deny(Wanted::Read, &from.path)),
            Level::Write if self.may_touch_repository(&from.path, Touch::Content) => {}
            _ => return Err(Errno::XDEV),
        }
        if from.is(FileType::Symlink) {
            self.ensure_free(&to, Touch::Link)
        } else {
            self.ensure_writable(&to, Touch::Content)
        }?;
        let (folder, name) = to.parts()?;
        linkat(CWD, from.pin()?.path(), folder, name, AtFlags::SYMLINK_FOLLOW).map(|()| DONE)
    }

    pub(super) fn ensure_writable(&self, place: &Place, touch: Touch<'_>) -> Result<()> {
        let is_writable = self.confinement.files.level(&place.path) == Level::Write
            && self.may_touch_repository(&place.path, touch);
        if is_writable { Ok(()) } else { Err(self.deny(Wanted::Write, &place.path)) }
    }

    /// For a folder or a link, which also decides what is found below its name.
    fn ensure_free(&self, place: &Place, touch: Touch<'_>) -> Result<()> {
        if self.confinement.files.holds_restricted(&place.path) {
            return Err(self.deny(Wanted::Write, &place.path));
        }
        self.ensure_writable(place, touch)
    }

    fn ensure_removable(&self, place: &Place) -> Result<()> {
        let files = &self.confinement.files;
        let is_removable = files.level(&place.path) == Level::Write && !files.is_kept(&place.path);
        if is_removable { Ok(()) } else { Err(self.deny(Wanted::Delete, &place.path)) }
    }
}

/// Programs look by trying, so what is there or missing is told before any denial.
fn vacancy(request: &Request, (folder, path): Named) -> Result<Place> {
    Some(request.locate(folder, &path, false)?).filter(|place| place.stat.is_none()).ok_or(Errno::EXIST)
}

fn existing(request: &Request, (folder, path): Named) -> Result<Place> {
    Some(request.locate(folder, &path, false)?).filter(|place| place.stat.is_some()).ok_or(Errno::NOENT)
}
