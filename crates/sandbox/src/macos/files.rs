//! The rules for files, and for Unix sockets, which Seatbelt also knows by path.

use std::collections::BTreeSet;
use std::path::Path;

use creel_policy::confine::{Change, Files, Glob, Layer, Level, Paths};

use super::pattern;
use super::sbpl::{Rules, covering, filter, subpath, without};
use crate::Error;

/// What each level adds. Seatbelt cannot tell who made a socket, so one counts as the sandbox's own
/// if it lies where the sandbox writes.
const OPERATIONS: [(Level, &str); 2] = [
    (Level::Read, "file-read* file-map-executable process-exec"),
    (Level::Write, "file-write* file-link network-bind network-outbound"),
];
/// A rename takes its source away as a deletion does.
const TAKING_AWAY: &str = "deny file-write-unlink";

/// Sockets in temp folders that lead out of the sandbox: SSH agents, terminals and editors.
const WAYS_OUT: [&str; 10] = [
    "com.apple.launchd.*",
    "ssh-*/agent.*",
    "tmux-[0-9]*",
    ".screen",
    "zellij-[0-9]*",
    "emacs[0-9]*",
    "nvim.*",
    "vscode-*.sock",
    "podman/*.sock",
    "docker.sock",
];
const TEMP_FOLDERS: [&str; 2] = ["/private/tmp", "/private/var/folders/*/*/T"];
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/dtracehelper"];
const TERMINALS: &str = "^/dev/ttys[0-9]+$";

pub(super) fn add_files(rules: &mut Rules, files: &Files) -> Result<(), Error> {
    let hooks = hooks(if files.lets_git_run { &[] } else { &files.repositories });
    for (needed, operations) in OPERATIONS {
        let (allow, deny) = (format!("allow {operations}"), format!("deny {operations}"));
        // A folder sorts before all that is in it, so the innermost entry comes last.
        for (path, level) in &files.tree {
            rules.add(if *level >= needed { &allow } else { &deny }, [subpath(path)?]);
        }
        for layer in files.layers.iter().chain([&hooks]) {
            match layer.change {
                Change::AtLeast(least) if least >= needed => rules.add(&allow, covered_by(layer)?),
                Change::AtMost(most) if most < needed => rules.add(&deny, covered_by(layer)?),
                _ => {}
            }
        }
    }
    // To resolve a path, a program looks at each folder and link on the way, hidden or not.
    rules.add_always("allow file-read-metadata");
    // The loader opens the root.
    rules.add("allow file-read-data", [filter("literal", "/")?]);
    // To clone a file takes the right to read it, but a folder's clone takes along what is hidden in it.
    rules.add_always("allow file-clone");
    rules.add("deny file-clone", ["(vnode-type DIRECTORY)".to_owned()]);
    for layer in files.layers.iter().filter(|layer| layer.change == Change::Keep) {
        rules.add(TAKING_AWAY, covered_by(layer)?);
    }
    rules.add(TAKING_AWAY, folders_above_restrictions(files)?);
    for layer in files.layers.iter().filter(|layer| !matches!(layer.change, Change::AtLeast(_))) {
        rules.add(TAKING_AWAY, folders_on_the_way(layer)?);
    }
    Ok(())
}

/// `terminal` is the command's own. Of the others it reaches those that it opened itself.
pub(super) fn add_devices(rules: &mut Rules, terminal: Option<&str>) -> Result<(), Error> {
    let terminals = filter("regex", TERMINALS)?;
    let mut own = vec![format!("(require-all {terminals} (extension \"com.apple.sandbox.pty\"))")];
    own.push(subpath("/dev/fd")?);
    for device in DEVICES.into_iter().chain(terminal) {
        own.push(filter("literal", device)?);
    }
    rules.add("deny file-read* file-write*", [terminals]);
    rules.add("allow file-read* file-write*", own);
    Ok(())
}

pub(super) fn add_sockets(rules: &mut Rules, sockets: &Paths) -> Result<(), Error> {
    let globs = TEMP_FOLDERS.iter().flat_map(|temp| WAYS_OUT.map(|name| format!("{temp}/{name}")));
    let paths = Paths { plain: Vec::new(), globs: globs.map(|text| Glob::new(text, false)).collect() };
    let ways_out = Layer { change: Change::Keep, paths, except: Paths::default() };
    // Under another name, one would pass for the sandbox's own.
    rules.add("deny network-outbound file-link file-write-unlink", covered_by(&ways_out)?);
    rules.add(TAKING_AWAY, folders_on_the_way(&ways_out)?);
    rules.add("allow network-outbound", covering(sockets)?);
    Ok(())
}

fn covered_by(layer: &Layer) -> Result<Vec<String>, Error> {
    without(covering(&layer.paths)?, &layer.except)
}

/// `git init` makes the folder and its samples. The volume may not tell cases apart.
fn hooks(repositories: &[String]) -> Layer {
    let globs = |name: &str| {
        let mut paths = Paths::default();
        for folder in repositories {
            paths.add(folder, &format!("**/.git/hooks/{name}"));
            paths.add(folder, &format!("**/.git/modules/**/hooks/{name}"));
        }
        paths.globs.iter_mut().for_each(|glob| glob.any_case = true);
        paths
    };
    Layer { change: Change::AtMost(Level::Read), paths: globs("*"), except: globs("*.sample") }
}

/// Rules go by path, so to rename one of these would free all that is in it.
fn folders_above_restrictions(files: &Files) -> Result<Vec<String>, Error> {
    let folders: BTreeSet<&str> =
        files.landmarks().flat_map(|path| Path::new(path).ancestors()).filter_map(Path::to_str).collect();
    let is_at_risk = |folder: &&str| files.level(folder) == Level::Write && files.holds_restricted(folder);
    folders.into_iter().filter(is_at_risk).map(|folder| filter("literal", folder)).collect()
}

/// The folders that a layer's globs name before their last name, as `**/.vscode/tasks.json` does.
fn folders_on_the_way(layer: &Layer) -> Result<Vec<String>, Error> {
    let mut regexes = BTreeSet::new();
    for glob in &layer.paths.globs {
        let starts = glob.text.match_indices('/').map(|(end, _)| &glob.text[..end]);
        let starts = starts.filter(|start| start.len() > glob.folder().len() && !start.ends_with("**"));
        regexes.extend(starts.filter_map(|start| pattern::regex(start, glob.any_case)));
    }
    let folder = |regex: &String| {
        Ok(format!("(require-all (vnode-type DIRECTORY) {})", filter("regex", &format!("^{regex}$"))?))
    };
    without(regexes.iter().map(folder).collect::<Result<_, Error>>()?, &layer.except)
}
