//! Takes the copies before a call, and notes afterwards what it has changed.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;
use std::time::Duration;

use creel_effects::{Access, Action, Class, Hazard, Zone, below};
use creel_policy::{Call, Finding, Mode, Origin, Verdict};
use creel_store::{Adding, Copies, Label};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::known::Known;
use super::node::Node;
use super::scope::{Found, Limit, Scope, expand};
use super::{Change, Files, Result, Undo, UndoError, read};
use crate::Guard;
use crate::entries::{Judged, redacted, summary};
use crate::hold::shown;
use crate::rules::Rules;

/// So that copies never take the room that the record needs.
const SPARE_BYTES: u64 = 16 << 20;
/// What nobody was asked about because of its copy is not dropped to make room for this long.
const PINNED_FOR: Duration = Duration::from_hours(24);
const MAX_RUNNING: usize = 1024;
const MAX_SUMMARY_BYTES: usize = 300;
const MAX_GAPS: usize = 8;
/// They end at once, and change nothing that they do not name.
const PLAIN_PROGRAMS: [&str; 14] = [
    "cd", "pushd", "pwd", "ls", "find", "xargs", "echo", "printf", "cat", "test", "[", "true", "set", "mkdir",
];

/// Whether a held call can be undone. It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outlook {
    /// All that is asked about can be, and no file that the call names is left out.
    pub can: bool,
    pub words: String,
}

/// Dropped without a permit, its copies go again.
pub(crate) struct Kept<'a> {
    undo: &'a Undo,
    id: Option<u64>,
    pub(crate) outlook: Outlook,
    /// The source folders that it deletes, if nothing of the call is left out.
    pub(crate) folders: Vec<String>,
}

/// Lets an error of the disk and one of the store take one way.
pub(super) enum Fault {
    Disk(io::Error),
    Store(creel_store::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl Guard {
    /// A failure here stops no call: it only cannot be undone.
    pub(crate) fn keep(
        &self,
        Judged { call, trace, decision, secrets, .. }: &Judged<'_>,
        rules: &Rules,
    ) -> Kept<'_> {
        let (settings, ruling) = (&rules.policy.settings, &decision.ruling);
        let is_refused = ruling.verdict == Verdict::Deny
            && (settings.mode == Mode::Enforce || ruling.origin == Origin::Locked);
        // Of the clients that have only a token, just the MCP proxy's tools surely act on this machine.
        let is_here = call.elsewhere.is_none() && (!trace.is_by_token || call.tool.contains("__"));
        let is_wanted = settings.undo.enabled && is_here && !is_refused && call.wants.is_none();
        let mut scope = if is_wanted { Scope::of(decision, Limit::of_call(rules)) } else { Scope::default() };
        let is_helpers = call.agent.as_ref().is_some_and(|agent| agent.starts_with("helper:"));
        let source = |position: &usize| match &decision.findings[*position].effect.action {
            Action::File(Access::Delete, target)
                if target.class == Some(Class::Source) && target.zone == Zone::Workspace =>
            {
                Some(target.path.clone())
            }
            _ => None,
        };
        let mut folders: Vec<String> = scope.covered.iter().filter_map(source).collect();
        let names_files = !scope.roots.is_empty() || !scope.patterns.is_empty() || !scope.gaps.is_empty();
        let may_outlast = decision.findings.iter().any(is_background);
        let last = scope.covered.iter().rfind(|position| source(position).is_some());
        let is_prompt = !may_outlast && last.is_some_and(|last| is_prompt(&decision.findings[..=*last]));
        let mut id = None;
        if names_files {
            let mut text = match scope.roots.first() {
                _ if !secrets.is_empty() => String::new(),
                Some((path, _)) if call.params["command"].is_null() => shown(path),
                _ => summary(&redacted(&opening_of(call), decision).params),
            };
            text.truncate(text.floor_char_boundary(MAX_SUMMARY_BYTES));
            scope.gaps = scope.gaps.iter().take(MAX_GAPS).map(|gap| shown(gap)).collect();
            let (time, session) = (Timestamp::now(), call.session.clone());
            let change = Change {
                time,
                tool: call.tool.clone(),
                summary: text,
                session,
                gaps: scope.gaps.clone(),
                sender: call.sender.clone(),
                may_outlast,
                ..Change::default()
            };
            let pinned_ms =
                if folders.is_empty() { 0 } else { time.as_millisecond() + PINNED_FOR.as_millis() as i64 };
            let label = Label {
                time_ms: time.as_millisecond(),
                pinned_ms,
                session: call.session.as_deref(),
                sender: call.sender.as_deref(),
            };
            match self.store(&label, &change, &scope, settings.undo.max_size) {
                Ok(stored) => id = Some(stored),
                Err(error) => {
                    (scope.covered, scope.gaps) = (Vec::new(), vec![shown(&format!("any file: {error}"))])
                }
            }
        }
        let is_sure = scope.gaps.is_empty() && !scope.found.paths.is_empty();
        folders.retain(|_| {
            is_sure
                && is_prompt
                && call.is_local_exec()
                && !is_helpers
                && !trace.is_by_token
                && !call.history.is_tightened()
        });
        Kept { undo: &self.undo, id, outlook: outlook(&decision.findings, &scope), folders }
    }

    fn store(
        &self,
        label: &Label,
        change: &Change,
        Scope { roots, patterns, found, .. }: &Scope,
        max_size: u64,
    ) -> Result<u64> {
        let mut copies = self.undo.copies()?;
        self.undo.ensure_room(&mut copies, found.bytes, max_size, None)?;
        let fill = |adding: &mut Adding| {
            let (known, mut recall) = (&self.undo.known, self.undo.known.recall());
            let before = found.paths.iter().map(|path| {
                let node = match recall(path) {
                    Some(node @ Node::File { hash, .. }) if adding.share(hash)? => node,
                    _ => known.learn(path, || copy(adding, path))?,
                };
                Ok((path.clone(), node))
            });
            let files = Files {
                roots: roots.clone(),
                patterns: patterns.clone(),
                before: before.collect::<creel_store::Result<_>>()?,
                after: None,
            };
            Ok((json!(change).to_string(), json!(files).to_string()))
        };
        Ok(copies.add(label, fill)?)
    }

    /// The call of this decision has ended. If that cannot be noted, its change stays one whose end was not seen.
    pub(crate) fn note_end(&self, decision: u64, is_still_running: bool) {
        let Some(id) = self.undo.running.lock().get(&decision).copied() else { return };
        let note = || -> Result<()> {
            let (mut change, mut files) = read(&*self.undo.copies()?, id)?;
            let rules = self.rules.last();
            let limit = Limit::of_call(&rules);
            files.after = (!is_still_running).then(|| differences(&files, limit, &self.undo.known)).flatten();
            files.after.take_if(|after| after.is_empty() && change.may_outlast);
            (change.decision, change.changed) = (Some(decision), files.after.as_ref().map(BTreeMap::len));
            Ok(self.undo.copies()?.update(&[change.row(Some(&files))])?)
        };
        let _ = note();
        self.undo.running.lock().remove(&decision);
    }
}

impl Undo {
    pub(super) fn ensure_room(
        &self,
        copies: &mut Copies,
        bytes: u64,
        max_size: u64,
        spared: Option<u64>,
    ) -> Result<()> {
        if !copies.make_room(bytes, max_size, crate::clock::surely_reached(), spared)? {
            return Err(UndoError::Refused("the copies would take more than `undo.max-size`".into()));
        }
        let free = rustix::fs::statvfs(Copies::folder(&self.home))
            .map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        // SQLite writes it to its log first.
        let has_room = free >= 2 * bytes + SPARE_BYTES;
        has_room.then_some(()).ok_or_else(|| UndoError::Refused("the disk is too full for the copies".into()))
    }
}

impl Kept<'_> {
    pub(crate) fn confirm(mut self, decision: u64) {
        let Some(id) = self.id.take() else { return };
        let mut running = self.undo.running.lock();
        // Some clients never tell of an end.
        if running.len() >= MAX_RUNNING {
            running.retain(|_, earlier| *earlier + MAX_RUNNING as u64 / 2 > id);
        }
        running.insert(decision, id);
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        let _ = self.id.map(|id| self.undo.copies()?.discard(id));
    }
}

pub(super) fn copy(adding: &mut Adding, path: &str) -> creel_store::Result<Node> {
    Node::at(path, |file| adding.keep(file, Path::new(path)).map_err(Fault::Store)).map_err(|fault| {
        match fault {
            Fault::Store(error) => error,
            Fault::Disk(cause) => {
                creel_store::Error::Io { step: "read", path: path.into(), cause: cause.into() }
            }
        }
    })
}

/// Enough of a command for its summary, and for finding each secret that reaches into that.
fn opening_of(call: &Call) -> Call {
    let params = call.params["command"].as_str().map_or_else(
        || call.params.clone(),
        |command| json!({ "command": command[..command.floor_char_boundary(16 << 10)] }),
    );
    Call { params, ..Call::default() }
}

fn is_background(finding: &Finding) -> bool {
    matches!(&finding.effect.action, Action::Run(run) if run.is_background)
}

/// Whether nothing runs between the copy and the last of these that could add to a folder unseen, or take long.
fn is_prompt(findings: &[Finding]) -> bool {
    let changers: HashSet<usize> = findings
        .iter()
        .filter(|finding| matches!(finding.effect.action, Action::File(Access::Write | Access::Delete, _)))
        .filter_map(|finding| finding.effect.cause)
        .collect();
    findings.iter().enumerate().all(|(position, finding)| match &finding.effect.action {
        _ if finding.effect.script.is_some() => false,
        Action::Run(run) if ["sh", "bash"].contains(&run.name()) => {
            run.args.first().is_some_and(|first| first == "-c")
        }
        Action::Run(run) if ["rm", "mv", "cp", "git"].contains(&run.name()) => changers.contains(&position),
        Action::Run(run) => PLAIN_PROGRAMS.contains(&run.name()),
        _ => true,
    })
}

fn differences(
    Files { roots, patterns, before, .. }: &Files,
    limit: Limit<'_>,
    known: &Known,
) -> Option<BTreeMap<String, Node>> {
    let mut roots = roots.clone();
    for (pattern, is_tree) in patterns {
        roots.extend(expand(pattern).ok()?.into_iter().map(|path| (path, *is_tree)));
    }
    // A repository's own folder was left out, unless it is among what was kept.
    let has_git = before.keys().any(|path| path.ends_with("/.git"));
    let had_tree = roots.iter().any(|(root, is_tree)| {
        *is_tree && before.contains_key(root) && Path::new(root).join(".git").exists()
    });
    let mut paths = Found::at(&roots, limit, had_tree && !has_git).ok()?.paths;
    paths.extend(before.keys().cloned());
    let (mut after, mut recall) = (BTreeMap::new(), known.recall());
    for path in paths
        .into_iter()
        .filter(|path| roots.iter().any(|(root, _)| below(path, root).is_some()) || before.contains_key(path))
    {
        let now = recall(&path).or_else(|| Node::now(&path).ok())?;
        if now != before.get(&path).cloned().unwrap_or_default() {
            after.insert(path, now);
        }
    }
    Some(after)
}

fn outlook(findings: &[Finding], Scope { roots, gaps, covered, .. }: &Scope) -> Outlook {
    let is_final = |(position, finding): (usize, &Finding)| match finding.effect.action {
        _ if covered.contains(&position) => false,
        Action::Send(_) | Action::Hazard(..) => true,
        // A rule about a command asks about its start too.
        Action::Run(_) => {
            finding.verdict() != Verdict::Allow
                && !covered.iter().any(|own| findings[*own].effect.cause == Some(position))
        }
        _ => finding.verdict() != Verdict::Allow,
    };
    let is_git = covered
        .iter()
        .any(|own| matches!(findings[*own].effect.action, Action::Hazard(Hazard::DiscardWork, _)));
    let (can, words) = match gaps.first() {
        Some(gap) => (false, format!("It cannot be undone: no copy is kept of {gap}.")),
        None if roots.is_empty() || covered.is_empty() => (false, "Creel cannot undo it.".into()),
        None if findings.iter().enumerate().any(is_final) => {
            (false, "Only its changes to the files that it names can be undone.".into())
        }
        None if is_git => (
            true,
            "It can be undone: `creel undo` puts the work tree back, though not git's index or branch."
                .into(),
        ),
        None => (true, "It can be undone: `creel undo` puts back the files that it names.".into()),
    };
    Outlook { can, words }
}
