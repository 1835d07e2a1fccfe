//! The files that a call's own permit opens, and those that earlier answers have opened.

use creel_effects::{Access, Action, Class, Hazard, Question, Target, Zone, below, hole};

use super::profile::Builder;
use super::{Change, Files, Glob, Layer, Level, Paths, Wanted};
use crate::{Finding, Verdict};

/// Beside a file: where editors and `sed -i` put its next version, and its backup.
const DRAFTS: [&str; 5] = ["{}.*", "{}~", ".{}.*", "sed??????", "XX??????"];

impl<'a> Builder<'a> {
    pub(super) fn targets(self) -> impl Iterator<Item = (&'a Finding, Access, &'a Target)> {
        self.decision.findings.iter().filter_map(|finding| match &finding.effect.action {
            Action::File(access, target)
                if target.path.starts_with('/') && !matches!(target.zone, Zone::Remote | Zone::Stream) =>
            {
                Some((finding, *access, target))
            }
            _ => None,
        })
    }

    /// What the call reads that is no credential, though scripts may not see it.
    pub(super) fn open_what_is_read(self, files: &mut Files, protected: &[String]) {
        let is_plain = |access, target: &Target| {
            matches!(access, Access::Read | Access::Load)
                && target.class.is_none()
                && !target.path.starts_with("/dev/")
        };
        let is_file = |path: &str| {
            self.machine.facts.ask(Question::Kind, path).is_none_or(|kind| kind == Question::FILE)
        };
        let mut globs = Paths::default();
        for (_, _, target) in self.targets().filter(|(_, access, target)| is_plain(*access, target)) {
            match glob_of(target) {
                // A folder that is not searched was not judged by what is in it.
                None if files.level(&target.path) == Level::Hidden
                    && (target.tree || is_file(&target.path)) =>
                {
                    files.open(&target.path, Level::Read)
                }
                Some(glob)
                    if files.level(glob.folder()) == Level::Hidden
                        && !target.path.contains(hole::is_open) =>
                {
                    globs.globs.push(glob)
                }
                _ => {}
            }
        }
        lift(files, Level::Read, globs, protected);
    }

    /// What a person or a rule let this call do, and the denials that a person has opened.
    pub(super) fn open_what_is_approved(self, files: &mut Files, protected: &[String]) {
        let (mut read, mut written, mut deleted) = (Paths::default(), Paths::default(), Vec::new());
        for (finding, access, target) in self.targets() {
            let (lifted, level) = match access {
                Access::Write | Access::Delete if finding.ruling.is_some() => (&mut written, Level::Write),
                Access::Read if finding.ruling.is_some() => (&mut read, Level::Read),
                _ => continue,
            };
            if let Some(glob) = glob_of(target) {
                lifted.globs.push(glob);
                continue;
            }
            deleted.extend((access == Access::Delete).then(|| target.path.clone()));
            if target.class == Some(Class::Credential)
                || finding.verdict() == Verdict::Ask && access == Access::Delete
            {
                // All that is in it was meant.
                files.tree.retain(|inner, own| *own >= level || below(inner, &target.path).is_none());
            }
            name(files, lifted, &target.path, level);
            let (folder, name) = target.path.rsplit_once('/').unwrap_or_default();
            let drafts = DRAFTS
                .iter()
                .filter(|_| access == Access::Write && !target.tree && files.level(folder) < level);
            drafts.for_each(|draft| lifted.add(folder, &draft.replace("{}", &globset::escape(name))));
        }
        self.opened(Wanted::Read).for_each(|path| name(files, &mut read, path, Level::Read));
        self.opened(Wanted::Write)
            .chain(self.opened(Wanted::Delete))
            .for_each(|path| name(files, &mut written, path, Level::Write));
        deleted.extend(self.opened(Wanted::Delete).map(str::to_owned));
        for layer in files.layers.iter_mut().filter(|layer| layer.change == Change::Keep) {
            layer.except.plain.extend(deleted.iter().cloned());
        }
        lift(files, Level::Read, read, protected);
        lift(files, Level::Write, written, protected);
        // Such as `git config core.hooksPath`, which names no file.
        files.lets_git_run = self
            .decision
            .findings
            .iter()
            .any(|finding| matches!(finding.effect.action, Action::Hazard(Hazard::Persistence, _)));
    }
}

/// Gives `path` an entry of its own, and adds it to what is `lifted` if a layer still holds it down.
fn name(files: &mut Files, lifted: &mut Paths, path: &str, level: Level) {
    if level == Level::Write || files.level(path) < level {
        files.tree.insert(path.to_owned(), level);
    }
    if files.level(path) < level {
        lifted.plain.push(path.to_owned());
    }
}

/// Of what is `protected`, it reaches only what a pattern starts in, as `~/.ssh/*.pub` does.
fn lift(files: &mut Files, level: Level, paths: Paths, protected: &[String]) {
    let starts = || paths.plain.iter().map(String::as_str).chain(paths.globs.iter().map(Glob::folder));
    if !paths.is_empty() {
        let except = protected
            .iter()
            .filter(|path| starts().all(|start| below(start, path).is_none()))
            .cloned()
            .collect();
        files.layers.push(Layer { change: Change::AtLeast(level), paths, except });
    }
}

/// `None` for a path that is fully known.
fn glob_of(target: &Target) -> Option<Glob> {
    let piece = |c: char| match c {
        hole::DEEP => "**".to_owned(),
        hole::ONE => "?".to_owned(),
        c if hole::is_hole(c) => "*".to_owned(),
        c => globset::escape(&c.to_string()),
    };
    (!hole::is_known(&target.path)).then(|| Glob::new(target.path.chars().map(piece).collect(), false))
}
