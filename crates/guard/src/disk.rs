//! The facts of this machine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use creel_effects::{Facts, Question, below, real_path};

pub struct Disk;

/// How many entries of a folder are looked at for the folders among them.
const MAX_ENTRIES: usize = 4096;
const PAGE_BYTES: u64 = 4096;
const NEW_FOR: Duration = Duration::from_hours(6);
const CLONE_TAKES: Duration = Duration::from_mins(1);

impl Facts for Disk {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        let path = Path::new(subject);
        match question {
            Question::Link => Some(fs::read_link(path).ok()?.to_string_lossy().into_owned()),
            Question::Kind if !fs::metadata(path).ok()?.is_dir() => Some(Question::FILE.into()),
            Question::Kind => {
                let is_empty = fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
                let age = |path: &Path| fs::metadata(path).ok()?.created().ok()?.elapsed().ok();
                let ages = age(path).zip(path.parent().and_then(age));
                let is_new = ages.is_some_and(|(own, parents)| own < NEW_FOR && parents > own + CLONE_TAKES);
                Some(
                    if is_empty {
                        Question::EMPTY_FOLDER
                    } else if is_new {
                        Question::NEW_FOLDER
                    } else {
                        Question::FOLDER
                    }
                    .into(),
                )
            }
            Question::Folders => {
                let entries = fs::read_dir(path).ok()?.take(MAX_ENTRIES).flatten();
                let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                let mut names: Vec<String> =
                    folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
                names.sort();
                Some(names.join("/"))
            }
            Question::Entries => {
                let mut listing = String::from("/");
                for (count, entry) in fs::read_dir(path).ok()?.flatten().enumerate() {
                    (count < MAX_ENTRIES).then_some(())?;
                    let mark = if entry.file_type().is_ok_and(|kind| kind.is_symlink()) { "@" } else { "-" };
                    listing.extend([mark, &entry.file_name().to_string_lossy(), "/"]);
                }
                Some(listing)
            }
            Question::Script => small_text(path),
            Question::Branch => reference(&git_folder(path)?.join("HEAD"), "refs/heads/"),
            Question::DefaultBranch => reference(
                &common_folder(git_folder(path)?).join("refs/remotes/origin/HEAD"),
                "refs/remotes/origin/",
            ),
            Question::Listed
            | Question::Named
            | Question::Carried
            | Question::Secret
            | Question::Remote
            | Question::Denied
            | Question::Kindred => None,
            Question::Variable => {
                let (name, file) = subject.split_once('=')?;
                creel_effects::dotenv_value(&small_text(Path::new(file))?, name)
            }
            Question::Process => Some(small_text(Path::new(&format!("/proc/{subject}/comm")))?.trim().into()),
        }
    }
}

/// Opens only a plain file, since opening a pipe or a device can block.
fn small_text(path: &Path) -> Option<String> {
    let size = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    if size > Question::MAX_SCRIPT_BYTES || size.is_multiple_of(PAGE_BYTES) && is_of_open_database(path) {
        return None;
    }
    let mut file = BufReader::with_capacity(512, fs::File::open(path).ok()?.take(Question::MAX_SCRIPT_BYTES));
    // A NUL at the start marks a binary, as it does for bash.
    file.fill_buf().ok().filter(|start| !start.contains(&0))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Closing one of the daemon's own would drop the locks that SQLite has on it, after which a reader could corrupt it.
fn is_of_open_database(path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|path| {
        path.extension().is_some_and(|end| end == "db" || end == "db-shm")
            && path.with_extension("db-shm").exists()
    })
}

fn git_folder(folder: &Path) -> Option<PathBuf> {
    let git = folder.ancestors().map(|folder| folder.join(".git")).find(|git| git.exists())?;
    match small_text(&git) {
        Some(pointer) => Some(git.parent()?.join(pointer.strip_prefix("gitdir:")?.trim())),
        None => Some(git),
    }
}

/// What all of a repository's worktrees share.
fn common_folder(own: PathBuf) -> PathBuf {
    small_text(&own.join("commondir")).map_or(own.clone(), |common| own.join(common.trim()))
}

/// OpenClaw calls them `workspace` and `workspace-AGENT`.
pub(crate) fn agent_workspaces(clients: &[String]) -> Vec<String> {
    let entries = clients.iter().filter_map(|client| fs::read_dir(client).ok()).flatten().flatten();
    let named =
        entries.filter(|entry| entry.file_name().to_string_lossy().split('-').next() == Some("workspace"));
    named.map(|entry| entry.path().to_string_lossy().into_owned()).collect()
}

/// Where the repository that holds `workspace` keeps its history, if that is elsewhere. A home full of dotfiles is not the workspace's.
pub(crate) fn git_folders(workspace: &str, home: &str) -> Option<String> {
    let own = git_folder(Path::new(workspace))?;
    let (folder, own) = (real(&common_folder(own.clone())), real(&own));
    // A worktree's pointer to what it shares is a file that commands can write.
    let is_apart = below(&own, &folder).is_some()
        && below(&folder, &real(Path::new(workspace))).is_none()
        && folder != format!("{home}/.git");
    Some(folder).filter(|folder| is_apart && (folder.contains("/.git/") || folder.ends_with(".git")))
}

fn reference(file: &Path, prefix: &str) -> Option<String> {
    Some(small_text(file)?.trim().strip_prefix("ref: ")?.strip_prefix(prefix)?.into())
}

/// An absolute path with its links followed. It need not exist.
pub fn real(path: &Path) -> String {
    real_path(&path.to_string_lossy(), &Disk)
}

/// Asks once for each fact, and keeps the answers for the record.
pub(crate) struct Consulted<'a>(RefCell<BTreeMap<(Question, String), Option<String>>>, &'a dyn Facts);

impl Facts for Consulted<'_> {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        self.0
            .borrow_mut()
            .entry((question, subject.into()))
            .or_insert_with(|| self.1.ask(question, subject))
            .clone()
    }
}

impl<'a> Consulted<'a> {
    pub(crate) fn new(facts: &'a dyn Facts) -> Self {
        Self(RefCell::default(), facts)
    }

    /// A question that is not listed had no answer.
    pub(crate) fn answers(self) -> Vec<(Question, String, String)> {
        self.0
            .into_inner()
            .into_iter()
            .filter_map(|((question, subject), answer)| Some((question, subject, answer?)))
            .collect()
    }
}

/// Changes whenever the file does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp(Option<([u64; 3], [i64; 4])>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        fs::metadata(path).map(|file| Self::of_found(&file)).unwrap_or_default()
    }

    pub(crate) fn of_found(file: &fs::Metadata) -> Self {
        let times = [file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec()];
        Self(Some(([file.dev(), file.ino(), file.len()], times)))
    }
}
