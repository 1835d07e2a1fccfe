//! Children that a program with a grant reaches through a shell, and that need the grant too.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;

use creel_effects::base_name;
use rustix::fs::FileType;

use super::resolve::Place;
use super::supervisor::Supervisor;

/// Git LFS's own hook is a third of this.
const MAX_HOOK_BYTES: u64 = 1024;

impl Supervisor {
    /// The installed `git-lfs`, if `hook` does nothing but start its `pre-push`. It is run in the hook's place,
    /// so a change to the hook after this look gains nothing.
    pub(super) fn lfs_behind(&self, hook: &Place) -> Option<OsString> {
        let file = (hook.path.ends_with("/pre-push") && hook.is(FileType::RegularFile))
            .then(|| hook.pin().ok())??;
        let mut text = String::new();
        File::open(file.path()).ok()?.take(MAX_HOOK_BYTES).read_to_string(&mut text).ok()?;
        let is_stock = matches!(
            text.lines().collect::<Vec<_>>()[..],
            ["#!/bin/sh", check, "git lfs pre-push \"$@\""] if check.starts_with("command -v git-lfs ") && check.ends_with("exit 2; }")
        );
        let folders = env::split_paths(self.owners.get(OsStr::new("PATH")).filter(|_| is_stock)?);
        folders
            .map(|folder| folder.join("git-lfs"))
            .find(|path| path.is_file() && self.is_owners(path))
            .map(Into::into)
    }
}

/// Whether a shell command is only the `ssh -W` by which ssh goes through a jump host.
pub(super) fn is_jump(command: &str) -> bool {
    let is_plain = |word: &str| {
        // Brackets outside quotes are a pattern, which a file's name could fill.
        let quoted = word.strip_prefix('\'').and_then(|word| word.strip_suffix('\''));
        let (text, brackets) = quoted.map_or((word, ""), |text| (text, "[]"));
        !text.starts_with('-')
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "@.:,_-/".contains(c) || brackets.contains(c))
    };
    let mut words = command.split(' ').filter(|word| !word.is_empty());
    words.next() == Some("exec")
        && words.next().is_some_and(|program| is_plain(program) && base_name(program) == "ssh")
        && words
            .all(|word| ["-W", "-J", "-l", "-p", "-q", "-v", "-vv", "-vvv"].contains(&word) || is_plain(word))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_jump_carries_nothing_else() {
        for command in
            ["exec /usr/bin/ssh -l me -p 22 -J a,b -W '[example.com]:22' gate", "exec ssh -q -W app:22 gate"]
        {
            assert!(super::is_jump(command), "{command}");
        }
        for rest in [
            "gate; id",
            "$(id)",
            "gate\nid",
            "-F own gate",
            "'-Fown' gate",
            "[-]Fown gate",
            "-l 'a b' gate",
            "< key",
        ] {
            assert!(!super::is_jump(&format!("exec ssh -W app:22 {rest}")), "{rest}");
        }
        assert!(!super::is_jump("exec cat key"));
    }
}
