//! The git settings that name a program. The rules ask about the same ones that the sandbox refuses.

use super::Arguments;
use crate::Hazard;
use crate::analysis::Analysis;
use crate::hole::fits;
use crate::words::lists;

/// Their value is a command. `*command` takes in those of ssh.
const COMMANDS: &[&str] = &[
    "pager.*",
    "core.fsmonitor",
    "core.askpass",
    "core.gitproxy",
    "*.pager",
    "*.editor",
    "*.helper",
    "*command",
    "*.cmd",
    "*.program",
    "*.tunnel",
    "diff.external",
    "diff.*.textconv",
    "merge.*.driver",
    "filter.*.clean",
    "filter.*.smudge",
    "filter.*.process",
    "interactive.difffilter",
    "remote.*.uploadpack",
    "remote.*.receivepack",
    "uploadpack.packobjectshook",
    "gc.recentobjectshook",
];
/// Their value is a path.
const PATHS: &[&str] =
    &["include.path", "includeif.*", "init.templatedir", "core.hookspath", "core.worktree", "http.*sslca*"];
/// These choose a program in some other way.
const CHOOSING: &[&str] = &[
    "hook.*",
    "protocol.*allow",
    "sendemail.*",
    "*.browser",
    "*tool.*.path",
    "browser.*.path",
    "man.*.path",
    "instaweb.httpd",
    "remote.*.vcs",
    "lfs.customtransfer.*",
    "lfs.extension.*",
];
/// These name no program, but would hand a later login to a stranger.
const MISLEADING: &[&str] = &["http.*proxy", "http.*sslverify", "http.*curloptresolve", "remote.*.proxy"];
/// Of the settings of `sendemail`, those that choose no program and no server.
const MAIL_SETTINGS: &str = "from to smtpuser confirm annotate thread chainreplyto suppresscc suppressfrom";
/// Commands that people really name, and that run nothing of the agent's.
const HARMLESS: &[&str] = &[
    "",
    "/dev/null",
    "!gh auth git-credential",
    "!/usr/bin/gh auth git-credential",
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs filter-process",
];
/// Programs of that kind, and the options that leave them so. `#` is a number, or `HARMLESS_LETTERS`.
const HARMLESS_PROGRAMS: [(&str, &str); 6] = [
    ("true false cat more vi vim nvim nano micro hx store osxkeychain libsecret manager", ""),
    ("code codium cursor subl zed mate", "-w --wait -n --new-window"),
    ("emacs", "-nw"),
    ("less", "-#"),
    ("delta diff-so-fancy", "--color-only --dark --light --side-by-side --line-numbers --navigate"),
    ("cache", "--timeout --timeout=# #"),
];
/// The switches of `less` that name no file.
const HARMLESS_LETTERS: &str = "FIKMNRSXeimnqrsx";

impl Analysis<'_> {
    pub(super) fn git_config(&mut self, arguments: &Arguments<'_>) {
        let words: Vec<&str> = arguments.words.iter().map(|word| word.text).collect();
        let (["config", "set", key, value, ..] | ["config", key, value, ..]) = words[..] else { return };
        let sets_nothing = [
            "--get",
            "--get-all",
            "--get-regexp",
            "--get-urlmatch",
            "--unset",
            "--unset-all",
            "--rename-section",
        ];
        if !sets_nothing.iter().any(|option| arguments.has(option)) && git_setting_names_program(key, value) {
            self.hazard(Hazard::Persistence, "changes what git runs or trusts from now on");
        }
    }

    /// Takes `NAME=VALUE`, as given to one run of git or ssh.
    pub(super) fn setting_value(&mut self, setting: &str) {
        let Some((name, value)) = setting.split_once(['=', ' ']) else { return };
        if fits("alias.*", name) || is_among(COMMANDS, name) {
            self.may_run(value.trim_start_matches('!'));
        }
    }
}

pub fn git_setting_names_program(key: &str, value: &str) -> bool {
    if fits("alias.*", key) || fits("submodule.*.update", key) {
        // An alias can also set a program by an option, or hand one to a subcommand.
        let options =
            ["-c", "--config", "-x", "--exec", "--ext", "-O", "--open", "--upload-pack", "--receive-pack"];
        let is_running = |word: &str| {
            ["foreach", "run", "filter-branch"].contains(&word)
                || options.iter().any(|option| word.starts_with(option))
        };
        return value.starts_with('!')
            || value.contains(['\\', '\'', '"'])
                && value.replace(['\\', '\'', '"'], "").split_whitespace().any(is_running)
            || value.split_whitespace().any(is_running);
    }
    // A submodule's settings point back to its folder so.
    let is_submodules = fits("core.worktree", key) && value.starts_with("../");
    let is_harmless = match key {
        _ if fits("*.sslverify", key) => value == "true",
        // Here `cat` would be a file or a folder of the agent's.
        _ if is_among(PATHS, key) => value == "/dev/null",
        _ if fits("sendemail.*", key)
            && key.rsplit('.').next().is_some_and(|last| lists(MAIL_SETTINGS, &last.to_lowercase())) =>
        {
            true
        }
        _ => is_harmless_command(value),
    };
    [COMMANDS, PATHS, CHOOSING, MISLEADING].iter().any(|keys| is_among(keys, key))
        && !is_harmless
        && !is_submodules
}

fn is_harmless_command(command: &str) -> bool {
    let mut words = command.split(' ');
    let program = words.next().unwrap_or_default();
    let is_filling = |rest: &str| rest.chars().all(|c| c.is_ascii_digit() || HARMLESS_LETTERS.contains(c));
    let takes = |options: &str, word: &str| {
        options.split(' ').any(|option| match option.strip_suffix('#') {
            Some(start) => word.strip_prefix(start).is_some_and(is_filling),
            None => option == word,
        })
    };
    let known = HARMLESS_PROGRAMS.iter().find(|(programs, _)| lists(programs, program));
    HARMLESS.contains(&command) || known.is_some_and(|(_, options)| words.all(|word| takes(options, word)))
}

fn is_among(patterns: &[&str], key: &str) -> bool {
    patterns.iter().any(|pattern| fits(pattern, key))
}
