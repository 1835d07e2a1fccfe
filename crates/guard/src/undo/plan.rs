//! Works out what taking changes back would do, and does it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::{fs, iter};

use creel_record::redact_settings;
use creel_store::{Adding, Batch, Copies, Label};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::keeping::copy;
use super::node::{Node, Place, parent};
use super::{Change, Files, Result, UndoError, list, read};
use crate::Guard;
use crate::entries::{body, kind};

const MAX_TEXT_BYTES: u64 = 256 << 10;
/// Of all the texts in one preview.
const MAX_SHOWN_BYTES: usize = 4 << 20;
const USUAL_FOLDER: Node = Node::Folder(0o755);
/// Of the latest changes, among which the last call's is looked for.
const MAX_CANDIDATES: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Which {
    /// The latest call that has changed something, and is not undone.
    Last,
    Change(u64),
    Session(String),
}

pub struct Preview {
    /// Newest first.
    pub changes: Vec<Change>,
    pub files: Vec<FileChange>,
    /// Each is a path with why it cannot be put back.
    pub conflicts: Vec<String>,
    /// Tells this plan from any other.
    pub token: String,
}

pub struct FileChange {
    pub path: String,
    /// Words such as "is put back".
    pub words: String,
    /// What it holds now and what it would, if both are text. They are redacted.
    pub texts: Option<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Undone {
    /// Undoing this change does it all again.
    pub id: u64,
    pub paths: usize,
}

#[derive(Default)]
struct Plan {
    changes: Vec<Change>,
    /// What is at each path, and what should be.
    steps: BTreeMap<String, (Node, Node)>,
    conflicts: BTreeMap<String, &'static str>,
}

impl Guard {
    /// With `is_forced`, later changes are overwritten. They are kept like any other.
    pub fn preview_undo(&self, which: &Which, is_forced: bool) -> Result<Preview> {
        self.await_ends();
        let copies = self.undo.copies()?;
        let (plan, mut room) = (Plan::make(&copies, which, is_forced)?, MAX_SHOWN_BYTES);
        let mut file = |(path, (now, wanted)): (&String, &(Node, Node))| {
            let text = |node: &Node, read: &dyn Fn() -> Option<String>| match node {
                Node::File { .. } => read().map(|text| redact_settings(&self.cleaned(&text)).into_owned()),
                _ => Some(String::new()),
            };
            let present = || {
                let mut text = None;
                let _ = Node::at(path, |file| io::Result::Ok([0; 32]).inspect(|_| text = text_of(file)));
                text
            };
            let kept = || {
                if let Node::File { hash, .. } = wanted { text_of(copies.content(hash).ok()?) } else { None }
            };
            let texts = (room > 0).then(|| text(now, &present).zip(text(wanted, &kept))).flatten();
            room = room.saturating_sub(texts.as_ref().map_or(0, |(now, wanted)| now.len() + wanted.len()));
            FileChange { path: path.clone(), words: describe(now, wanted), texts }
        };
        Ok(Preview {
            files: plan.steps.iter().map(&mut file).collect(),
            conflicts: plan.conflicts.iter().map(|(path, why)| format!("{path} {why}")).collect(),
            token: plan.token(),
            changes: plan.changes,
        })
    }

    /// Does what the preview with that `token` showed, or nothing.
    pub fn undo(
        &self,
        which: &Which,
        is_forced: bool,
        token: &str,
        (by, via): (&str, &str),
    ) -> Result<Undone> {
        let mut copies = self.undo.copies()?;
        let plan = Plan::make(&copies, which, is_forced)?;
        let refuse = |why: &str| Err(UndoError::Refused(why.into()));
        match plan.conflicts.first_key_value() {
            Some((path, why)) => return refuse(&format!("nothing was undone, as {path} {why}")),
            None if plan.token() != token => {
                return refuse(
                    "nothing was undone, as files have changed since the diff was made; look again",
                );
            }
            None if plan.steps.is_empty() => return refuse("the files are as they were already"),
            None => {}
        }
        let (time, undoes) = (Timestamp::now(), Vec::from_iter(plan.changes.iter().map(|change| change.id)));
        let bytes = plan
            .steps
            .keys()
            .filter_map(|path| fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file))
            .map(|file| file.len());
        let max_size = self.settings(|settings| settings.undo.max_size);
        self.undo.ensure_room(&mut copies, bytes.sum(), max_size, undoes.last().copied()).map_err(
            |error| {
                UndoError::Refused(format!(
                    "nothing was undone, since what is there now cannot be kept: {error}"
                ))
            },
        )?;
        let summary = match &plan.changes[..] {
            [only] => format!("Undid change {}: {}", only.id, only.summary),
            all => format!("Undid {} changes of one session", all.len()),
        };
        let (session, changed) = (plan.changes[0].session.clone(), Some(plan.steps.len()));
        let mut change = Change {
            time,
            tool: "undo".into(),
            summary,
            session,
            changed,
            undoes,
            is_unfinished: true,
            sender: plan.changes.iter().find_map(|change| change.sender.clone()),
            ..Change::default()
        };
        let mut files = Files::default();
        let fill = |adding: &mut Adding| {
            for (path, (now, wanted)) in &plan.steps {
                if copy(adding, path)? != *now {
                    return Err(creel_store::Error::BadQuery(format!(
                        "nothing was undone, as {path} has just changed"
                    )));
                }
                if let Node::File { hash, .. } = wanted
                    && !adding.share(*hash)?
                {
                    let missing = "a copy is missing from the undo folder, so nothing was changed";
                    return Err(creel_store::Error::BadQuery(missing.into()));
                }
                files.before.insert(path.clone(), now.clone());
                files.after.get_or_insert_default().insert(path.clone(), wanted.clone());
            }
            Ok((json!(change).to_string(), json!(files).to_string()))
        };
        let label = Label {
            time_ms: time.as_millisecond(),
            pinned_ms: 0,
            session: change.session.as_deref(),
            sender: change.sender.as_deref(),
        };
        change.id = copies.add(&label, fill)?;
        let (mut batch, decisions) =
            (Batch::new(), Vec::from_iter(plan.changes.iter().filter_map(|change| change.decision)));
        let entry = json!({
            "session": change.session, "change": change.id, "undoes": change.undoes, "decisions": decisions,
            "paths": plan.steps.len(), "forced": is_forced, "by": by, "via": via,
        });
        batch.entry(kind::UNDO, change.session.as_deref(), body(entry));
        if let Err(error) = copies.sync().and_then(|()| self.recorder.commit(batch)) {
            return Err(copies.discard(change.id).err().unwrap_or(error).into());
        }
        let id = change.id;
        finish(&mut copies, change, &files).map(|()| Undone { id, paths: plan.steps.len() })
    }

    pub(super) fn finish_undoing(&self) -> Result<()> {
        let mut copies = self.undo.copies()?;
        for change in list(&copies, None, 1, |change| change.is_unfinished)? {
            let (_, files) = read(&copies, change.id)?;
            finish(&mut copies, change, &files)?;
        }
        Ok(())
    }
}

impl Plan {
    fn make(copies: &Copies, which: &Which, is_forced: bool) -> Result<Self> {
        let is_open =
            |change: &Change| change.changed != Some(0) && !change.is_undone && change.undoes.is_empty();
        let none = |what: &str| {
            UndoError::Refused(format!(
                "{what} has changed files that Creel keeps; `creel undo --list` shows what it has"
            ))
        };
        match which {
            Which::Change(id) => Self::of(copies, &[*id], is_forced),
            Which::Session(key) => {
                let ids: Vec<u64> = list(copies, Some(key.trim()), usize::MAX, is_open)?
                    .iter()
                    .map(|change| change.id)
                    .collect();
                if ids.is_empty() {
                    Err(none("no further call of that session"))
                } else {
                    Self::of(copies, &ids, is_forced)
                }
            }
            Which::Last => {
                let plans = list(copies, None, MAX_CANDIDATES, is_open)?
                    .into_iter()
                    .map(|change| Self::of(copies, &[change.id], is_forced));
                let is_idle = |plan: &Result<Self>| {
                    plan.as_ref().is_ok_and(|plan| plan.steps.is_empty() && plan.conflicts.is_empty())
                };
                { plans }.find(|plan| !is_idle(plan)).unwrap_or_else(|| Err(none("no further call")))
            }
        }
    }

    /// `ids` are newest first.
    fn of(copies: &Copies, ids: &[u64], is_forced: bool) -> Result<Self> {
        let mut this = Self::default();
        for id in ids {
            let (change, Files { before, after, .. }) = read(copies, *id)?;
            // What a command left running may have done its work after the end was noted.
            let is_blind = after.as_ref().is_none_or(|after| is_forced && after.is_empty());
            let paths: BTreeSet<&String> = before
                .keys()
                .filter(|_| is_blind || is_forced)
                .chain(after.iter().flat_map(BTreeMap::keys))
                .collect();
            for path in paths {
                let (old, left) = (
                    before.get(path).cloned().unwrap_or_default(),
                    after.as_ref().and_then(|after| after.get(path)),
                );
                let state = this.state(path)?.clone();
                let conflict = match left {
                    _ if state == old || old == Node::Other => continue,
                    _ if state == Node::Other => "is now a socket, a pipe or a device",
                    Some(left) if state == *left || is_forced => "",
                    None if state == Node::Absent || is_forced && is_blind => "",
                    None if is_forced => continue,
                    Some(_) => "has changed since; `--force` overwrites that, and keeps a copy",
                    None => {
                        "differs, and the call's end was not seen, so that may be later work; `--force` overwrites it, and keeps a copy"
                    }
                };
                if conflict.is_empty() {
                    this.want(path, old);
                } else {
                    this.conflicts.insert(path.clone(), conflict);
                }
            }
            this.changes.push(change);
        }
        this.fit_folders()?;
        this.steps.retain(|_, (now, wanted)| now != wanted);
        Ok(this)
    }

    /// What is at the path once the steps so far are done.
    fn state(&mut self, path: &str) -> Result<&Node> {
        if !self.steps.contains_key(path) {
            let now = Node::now(path)
                .map_err(|error| UndoError::Refused(format!("cannot read {path}: {error}")))?;
            self.steps.insert(path.into(), (now.clone(), now));
        }
        Ok(&self.steps[path].1)
    }

    fn want(&mut self, path: &str, node: Node) {
        self.steps.get_mut(path).into_iter().for_each(|step| step.1 = node.clone());
    }

    /// What comes back needs its folders, and a folder that has gained something stays.
    fn fit_folders(&mut self) -> Result<()> {
        let paths: Vec<String> = self
            .steps
            .iter()
            .filter(|(_, (now, wanted))| now != wanted)
            .map(|(path, _)| path.clone())
            .collect();
        for path in paths.iter().rev() {
            let (now, wanted) = self.steps[path].clone();
            let stays = |entry: io::Result<fs::DirEntry>| {
                let own = entry.ok().and_then(|entry| entry.path().into_os_string().into_string().ok());
                own.and_then(|own| self.steps.get(&own)).is_none_or(|(_, wanted)| *wanted != Node::Absent)
            };
            if now.is_folder()
                && !wanted.is_folder()
                && fs::read_dir(path).is_ok_and(|mut entries| entries.any(stays))
            {
                if wanted != Node::Absent {
                    self.conflicts
                        .insert(path.clone(), "is now a folder with other things in it; move those away");
                }
                self.want(path, now);
            }
        }
        for path in &paths {
            if self.steps[path].1 == Node::Absent {
                continue;
            }
            for folder in iter::successors(parent(path), |path| parent(path)) {
                match self.state(folder)? {
                    Node::Folder(_) => break,
                    Node::Absent => self.want(folder, USUAL_FOLDER),
                    _ => _ = self.conflicts.insert(folder.into(), "is no longer a folder; move it away"),
                }
            }
        }
        Ok(())
    }

    fn token(&self) -> String {
        let ids: Vec<u64> = self.changes.iter().map(|change| change.id).collect();
        hex::encode(&Sha256::digest(json!([ids, self.steps]).to_string())[..16])
    }
}

/// Makes the files what an undoing leaves. After a crash it is run again, and goes on where it was.
fn finish(copies: &mut Copies, mut change: Change, files: &Files) -> Result<()> {
    let failure = restore(copies, files).err();
    change.is_unfinished = false;
    let (mut rows, mut due) = (vec![change.row(None)], vec![(change.undoes.clone(), true)]);
    while let Some((ids, is_undone)) = due.pop().filter(|_| failure.is_none()) {
        // An undoing that is undone has its own changes stand again.
        for (earlier, _) in ids.into_iter().filter_map(|id| read(copies, id).ok()) {
            rows.push(Change { is_undone, ..earlier.clone() }.row(None));
            due.push((earlier.undoes, !is_undone));
        }
    }
    copies.update(&rows).and_then(|()| copies.sync())?;
    failure.map_or(Ok(()), |(path, error)| {
        let id = change.id;
        Err(UndoError::Refused(format!("cannot put back {path}: {error}. Mend that and undo again; `creel undo {id}` takes back what was done so far")))
    })
}

fn restore<'a>(
    copies: &Copies,
    Files { before, after, .. }: &'a Files,
) -> Result<(), (&'a String, io::Error)> {
    let steps: Vec<(&String, &Node)> = after.iter().flatten().collect();
    let run = |(path, wanted): &(&'a String, &Node),
               work: &dyn Fn(&Place, &Node, &Node) -> io::Result<()>| {
        let attempt = || {
            let now = Node::now(path)?;
            let is_expected = [&Node::Absent, wanted].contains(&&now) || Some(&now) == before.get(*path);
            if !is_expected
                && !(now.is_folder()
                    && (wanted.is_folder() || before.get(*path).is_some_and(Node::is_folder)))
            {
                return Err(io::Error::other("it has just been changed"));
            }
            Place::of(path)?.map_or(Ok(()), |place| work(&place, &now, wanted))
        };
        attempt().map_err(|error| (*path, error))
    };
    let open_up = |place: &Place, now: &Node, _: &Node| match now {
        Node::Folder(mode) if mode & 0o700 != 0o700 => place.set_folder_mode(mode | 0o700),
        _ => Ok(()),
    };
    let remove = |place: &Place, now: &Node, wanted: &Node| {
        let is_in_the_way =
            *now != Node::Absent && (*wanted == Node::Absent || now.is_folder() != wanted.is_folder());
        if is_in_the_way { place.remove(now) } else { Ok(()) }
    };
    let put = |place: &Place, now: &Node, wanted: &Node| match wanted {
        _ if now == wanted => Ok(()),
        Node::Folder(_) if !now.is_folder() => place.make_folder(),
        Node::File { hash, mode } => {
            place.put_file(copies.content(hash).map_err(io::Error::other)?, hash, *mode)
        }
        Node::Link(target) => place.put_link(target),
        _ => Ok(()),
    };
    let close = |place: &Place, now: &Node, wanted: &Node| match wanted {
        Node::Folder(mode) if now != wanted => place.set_folder_mode(*mode),
        _ => Ok(()),
    };
    let is_of_folder = |(path, wanted): &&(&String, &Node)| {
        wanted.is_folder() || before.get(*path).is_some_and(Node::is_folder)
    };
    steps.iter().filter(is_of_folder).try_for_each(|step| run(step, &open_up))?;
    steps
        .iter()
        .rev()
        .filter(|step| is_of_folder(step) || *step.1 == Node::Absent)
        .try_for_each(|step| run(step, &remove))?;
    steps.iter().try_for_each(|step| run(step, &put))?;
    steps.iter().rev().filter(is_of_folder).try_for_each(|step| run(step, &close))?;
    let one_in_each_folder: BTreeMap<_, _> = steps.iter().map(|step| (parent(step.0), *step)).collect();
    one_in_each_folder.into_values().try_for_each(|(path, wanted)| {
        let sync = || match Place::of(path)? {
            Some(place) => place.sync(),
            None if *wanted == Node::Absent => Ok(()),
            None => Err(io::Error::other("its folder has just been taken away")),
        };
        sync().map_err(|error| (path, error))
    })
}

fn text_of(content: impl Read) -> Option<String> {
    let text = io::read_to_string(content.take(MAX_TEXT_BYTES + 1)).ok()?;
    (text.len() as u64 <= MAX_TEXT_BYTES && !text.contains('\0')).then_some(text)
}

fn describe(now: &Node, wanted: &Node) -> String {
    match (now, wanted) {
        (_, Node::Absent) => "is removed".into(),
        (Node::Folder(_), Node::Folder(mode)) => format!("gets the mode {mode:o}"),
        (Node::File { hash: own, .. }, Node::File { hash, mode }) if own == hash => {
            format!("gets the mode {mode:o}")
        }
        (_, Node::Link(target)) => format!("becomes a link to {target}"),
        (Node::Absent, _) => "is brought back".into(),
        _ => "is put back".into(),
    }
}
