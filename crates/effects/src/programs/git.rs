//! The git settings that name a program. The rules ask about the same ones that the sandbox refuses.

use super::Arguments;
use crate::Hazard;
use crate::analysis::Analysis;
use crate::hole::fits;

const NAMING: &[&str] = &[
    "include.path",
    "includeif.*",
    "init.templatedir",
    "hook.*",
    "pager.*",
    "protocol.*allow",
    "sendemail.*",
    "core.hookspath",
    "core.fsmonitor",
    "core.askpass",
    "core.gitproxy",
    "core.worktree",
    "*.pager",
    "*.editor",
    "*.helper",
    "*command",
    "*.cmd",
    "*.program",
    "*.browser",
    "*.tunnel",
    "diff.external",
    "diff.*.textconv",
    "merge.*.driver",
    "filter.*.clean",
    "filter.*.smudge",
    "filter.*.process",
    "*tool.*.path",
    "browser.*.path",
    "man.*.path",
    "interactive.difffilter",
    "instaweb.httpd",
    "remote.*.uploadpack",
    "remote.*.receivepack",
    "remote.*.vcs",
    "uploadpack.packobjectshook",
    "gc.recentobjectshook",
    "lfs.customtransfer.*",
    "lfs.extension.*",
    // These name no program, but would hand a later login to a stranger.
    "http.*proxy",
    "http.*sslverify",
    "http.*sslca*",
    "http.*curloptresolve",
    "remote.*.proxy",
];
/// Those of them whose value is a path.
const PATHS: [&str; 6] =
    ["include.path", "includeif.*", "init.templatedir", "core.hookspath", "core.worktree", "http.*sslca*"];
/// Programs that people really name, and that run nothing of the agent's.
const HARMLESS: &[&str] = &[
    "",
    "true",
    "false",
    "cat",
    "less",
    "more",
    "vi",
    "vim",
    "nvim",
    "nano",
    "code --wait",
    "/dev/null",
    "store",
    "cache",
    "!gh auth git-credential",
    "!/usr/bin/gh auth git-credential",
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs filter-process",
];

impl Analysis<'_> {
    pub(super) fn git_config(&mut self, name: &str, arguments: &Arguments<'_>) {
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
        if name == "git"
            && !sets_nothing.iter().any(|option| arguments.has(option))
            && git_setting_names_program(key, value)
        {
            self.hazard(Hazard::Persistence, "changes what git runs or trusts from now on");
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
        _ if PATHS.iter().any(|pattern| fits(pattern, key)) => value == "/dev/null",
        _ => HARMLESS.contains(&value),
    };
    NAMING.iter().any(|pattern| fits(pattern, key)) && !is_harmless && !is_submodules
}
