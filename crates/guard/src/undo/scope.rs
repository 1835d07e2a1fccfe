//! The paths that a call's effects name, and all that is at them.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use creel_effects::{
    Access, Action, Class, Effect, Hazard, Run, Target, Venue, Zone, below, hole, is_generated,
};
use creel_policy::Decision;

use super::node::parent;
use crate::real;
use crate::rules::Rules;

/// Of one call. A write gets an eighth of this and of the bytes: programs name a whole folder, and change little in it.
pub(super) const MAX_PATHS: usize = 20_000;
const WRITE_SHARE: u64 = 8;
/// How many names are looked at for one glob.
const MAX_NAMES: usize = 100_000;
/// Given a folder, they change nothing that is in it.
const OF_FOLDERS_ALONE: [&str; 9] =
    ["mkdir", "install", "touch", "chmod", "chown", "chgrp", "ln", "mv", "cp"];
/// They throw away what is in the work tree, and nothing else that was not committed.
const GIT_DISCARDS: [&str; 6] = ["reset", "clean", "checkout", "restore", "switch", "rm"];

#[derive(Default)]
pub(super) struct Scope {
    pub(super) roots: Vec<(String, bool)>,
    /// The globs that it writes, which may match more afterwards.
    pub(super) patterns: Vec<(String, bool)>,
    pub(super) found: Found,
    /// Each is a path with why it is left out.
    pub(super) gaps: Vec<String>,
    /// The positions of the effects that it has all of.
    pub(super) covered: Vec<usize>,
}

/// Paths that exist, with the size of the files among them.
#[derive(Default)]
pub(super) struct Found {
    pub(super) paths: BTreeSet<String>,
    pub(super) bytes: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Limit<'a> {
    paths: usize,
    bytes: u64,
    /// Creel's folder. Its keys must not be copied nor its record put back, and opening a database drops its locks.
    own: &'a str,
}

impl<'a> Limit<'a> {
    pub(super) fn of_call(rules: &'a Rules) -> Self {
        Self {
            paths: MAX_PATHS,
            bytes: rules.policy.settings.undo.max_call_size,
            own: &rules.site.places.creel,
        }
    }
}

impl Scope {
    pub(super) fn of(decision: &Decision, whole: Limit<'_>) -> Self {
        let mut this = Self::default();
        for (position, Effect { action, cause, .. }) in
            decision.findings.iter().map(|finding| &finding.effect).enumerate()
        {
            let run = cause.and_then(|cause| match &decision.findings[cause].effect.action {
                Action::Run(run) => Some(run),
                _ => None,
            });
            let mut is_work_tree = matches!(action, Action::Hazard(..));
            let (roots, is_write) = match action {
                Action::File(Access::Read | Access::Load, _) => continue,
                Action::File(_, Target { zone: Zone::Temp | Zone::Cache | Zone::Stream, .. }) => continue,
                // `tar -x` and `patch` name a folder, and may overwrite anything in it.
                Action::File(Access::Write, target @ Target { tree: false, path, .. })
                    if run.is_some_and(may_overwrite_inside) && Path::new(path).is_dir() =>
                {
                    is_work_tree = true;
                    (roots_of(&Target { tree: true, ..target.clone() }), true)
                }
                Action::File(access, target) => (roots_of(target), *access == Access::Write),
                Action::Hazard(Hazard::DiscardWork, _) if let Some(tree) = run.and_then(work_tree) => {
                    (Ok(vec![(tree, true)]), false)
                }
                _ => continue,
            };
            let left = Limit {
                paths: whole.paths.saturating_sub(this.found.paths.len()),
                bytes: whole.bytes.saturating_sub(this.found.bytes),
                ..whole
            };
            let share = Limit {
                paths: left.paths.min(MAX_PATHS / WRITE_SHARE as usize),
                bytes: left.bytes.min(whole.bytes / WRITE_SHARE),
                ..whole
            };
            let take = |mut roots: Vec<(String, bool)>| {
                roots.retain(|root| !this.roots.contains(root));
                let found = Found::at(&roots, if is_write { share } else { left }, is_work_tree)?;
                Ok((roots, found))
            };
            match roots.and_then(take) {
                Ok((roots, found)) => {
                    this.roots.extend(roots);
                    if let Action::File(Access::Write, Target { path, tree, .. }) = action
                        && !hole::is_known(path)
                        && !path.contains(hole::FRESH)
                    {
                        this.patterns.push((path.clone(), *tree));
                    }
                    this.found.bytes += found.bytes;
                    this.found.paths.extend(found.paths);
                    this.covered.push(position);
                }
                Err(why) => this.gaps.push(format!(
                    "{}, as {why}",
                    if let Action::File(..) = action { action.object() } else { "the work tree".into() }
                )),
            }
        }
        this
    }
}

impl Found {
    /// An error is words that follow "as". `is_work_tree` leaves git's own folder out.
    pub(super) fn at(roots: &[(String, bool)], limit: Limit<'_>, is_work_tree: bool) -> Result<Self, String> {
        let mut this = Self::default();
        let mut due: Vec<(String, bool, bool)> =
            roots.iter().map(|(path, is_tree)| (path.clone(), *is_tree, true)).collect();
        while let Some((path, is_tree, is_root)) = due.pop() {
            if below(&path, limit.own).is_some() {
                continue;
            }
            let found = match fs::symlink_metadata(&path) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    continue;
                }
                found => found.map_err(|error| format!("{path} cannot be read: {error}"))?,
            };
            if found.is_dir() && is_tree {
                let names = names_in(&path)?;
                // The tag alone is not enough: `uv venv .` puts one among the source.
                if !is_root
                    && path.ends_with("/target")
                    && names.iter().any(|(name, _)| name == "CACHEDIR.TAG")
                {
                    continue;
                }
                let is_wanted =
                    |entry: &&(String, bool)| !(is_output(entry) || is_work_tree && entry.0 == ".git");
                due.extend(
                    names.iter().filter(is_wanted).map(|(name, _)| (format!("{path}/{name}"), true, false)),
                );
            }
            if this.paths.insert(path) && found.is_file() {
                this.bytes += found.len();
            }
            if this.paths.len() + due.len() > limit.paths || this.bytes > limit.bytes {
                return Err("that is more than Creel keeps for one call".into());
            }
        }
        Ok(this)
    }
}

fn may_overwrite_inside(run: &Run) -> bool {
    let is_clone = run.name() == "git" && run.args.iter().any(|word| word == "clone");
    !is_clone && !OF_FOLDERS_ALONE.contains(&run.name())
}

fn is_output((name, is_folder): &(String, bool)) -> bool {
    *is_folder && (is_generated(name) || name == "site-packages")
}

/// Each with whether it is a folder, and no link to one.
fn names_in(folder: &str) -> Result<Vec<(String, bool)>, String> {
    let unreadable = |error| format!("{folder} cannot be read: {error}");
    let name = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().into_string().map_err(|_| format!("a name in {folder} is not UTF-8"))?;
        Ok((name, entry.file_type().is_ok_and(|kind| kind.is_dir())))
    };
    fs::read_dir(if folder.is_empty() { "/" } else { folder })
        .map_err(unreadable)?
        .take(MAX_NAMES + 1)
        .map(name)
        .collect()
}

fn roots_of(target: &Target) -> Result<Vec<(String, bool)>, String> {
    let Target { path, alias, tree, zone, class, .. } = target;
    if *zone == Zone::Remote {
        return Err("it is on another machine".into());
    }
    if !path.starts_with('/') || path.contains(hole::is_open) {
        return Err("its name is not known before the call runs".into());
    }
    // A name with a date or a random part is a new one.
    if path.contains(hole::FRESH) || path == "/" {
        return Ok(Vec::new());
    }
    let mut paths = if hole::is_known(path) { vec![path.clone()] } else { expand(path)? };
    // A glob may match the very link that it leads through.
    if let Some(alias) =
        alias.as_deref().filter(|alias| !hole::is_known(alias) && !alias.contains(hole::is_open))
    {
        paths.extend(expand(alias)?);
    }
    if *class == Some(Class::Disposable) {
        paths.retain(|path| !Path::new(path).is_dir() && !path.split('/').any(is_generated));
    }
    // Folders that the call makes on its way go again with what it put there.
    let above = paths.iter().flat_map(|path| {
        std::iter::successors(parent(path), |path| parent(path)).take_while(|path| !Path::new(path).exists())
    });
    let lone: Vec<String> = above
        .map(str::to_owned)
        .chain(alias.as_deref().filter(|alias| hole::is_known(alias)).map(with_real_folder))
        .collect();
    Ok(paths
        .into_iter()
        .map(|path| (path, *tree))
        .chain(lone.into_iter().map(|path| (path, false)))
        .collect())
}

/// All that the glob may match, and perhaps more, since letter case and hidden names are not told apart.
pub(super) fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let parts: Vec<&str> = pattern.split('/').skip(1).collect();
    let (mut due, mut matched, mut seen) = (vec![(String::new(), 0)], BTreeSet::new(), 0);
    while let Some((path, depth)) = due.pop() {
        let Some(part) = parts.get(depth) else {
            matched.extend(fs::symlink_metadata(&path).is_ok().then(|| with_real_folder(&path)));
            continue;
        };
        if hole::is_known(part) {
            due.push((format!("{path}/{part}"), depth + 1));
            continue;
        }
        let is_deep = part.contains(hole::DEEP);
        // `find` tests where it starts too.
        let is_start =
            path.rsplit_once('/').zip(parts.last()).is_some_and(|((_, name), last)| hole::may_be(last, name));
        if is_deep && is_start && hole::is_known(&parts[..depth].concat()) {
            due.push((path.clone(), parts.len()));
        }
        if !path.is_empty() && !Path::new(&path).is_dir() {
            continue;
        }
        let names = names_in(&path)?;
        seen += names.len();
        if seen > MAX_NAMES {
            return Err("it has too many names to look through".into());
        }
        if is_deep && depth + 1 < parts.len() {
            due.push((path.clone(), depth + 1));
        }
        for (name, is_folder) in names.into_iter().filter(|entry| !is_output(entry)) {
            if is_deep && is_folder {
                due.push((format!("{path}/{name}"), depth));
            }
            if hole::may_be(part, &name) && !(is_deep && depth + 1 < parts.len()) {
                due.push((format!("{path}/{name}"), depth + 1));
            }
        }
    }
    Ok(matched.into_iter().collect())
}

/// The last name stays, though it be a link.
fn with_real_folder(path: &str) -> String {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    format!("{}/{name}", real(Path::new(&format!("{folder}/"))).trim_end_matches('/'))
}

/// Git itself is not asked what has changed, since a repository's settings can make it run a program.
fn work_tree(run: &Run) -> Option<String> {
    let (mut folder, mut words) = (Path::new(&run.folder).to_owned(), run.args.iter().map(String::as_str));
    let action = loop {
        match words.next()? {
            "-C" => folder.push(words.next()?),
            "--no-pager" | "-P" => {}
            action => break action,
        }
    };
    let is_plain = run.name() == "git" && run.venue == Venue::Local && GIT_DISCARDS.contains(&action);
    let folder = Some(real(&folder)).filter(|folder| is_plain && hole::is_known(folder))?;
    let root = Path::new(&folder).ancestors().find(|folder| folder.join(".git").exists())?;
    root.to_str().filter(|root| *root != "/").map(str::to_owned)
}
