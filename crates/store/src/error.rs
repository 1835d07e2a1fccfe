//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use creel_record::export::ExportError;
use creel_record::{Damage, MAX_BODY_BYTES};
use rusqlite::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Can be cloned because one failure reaches every caller in a group.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no record in {} yet; the daemon starts one", .0.display())]
    NoRecord(PathBuf),
    #[error("another process is writing the record in {}; stop it with `creel stop`", .0.display())]
    Locked(PathBuf),
    #[error("{} has schema version {version}, from a newer Creel; upgrade Creel", path.display())]
    NewerSchema { path: PathBuf, version: i64 },
    #[error("{} is not a Creel record; give a file that `creel backup` wrote", .0.display())]
    NotABackup(PathBuf),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("cannot go on from {}: {damage}; {RESTORE_OR_START_OVER}", path.display())]
    Unsound { path: PathBuf, damage: Damage },
    #[error("the signed head of {} is missing or was edited; {RESTORE_OR_START_OVER}", .0.display())]
    BadHead(PathBuf),
    #[error("{} is missing or empty, though it once held {entries} entries; {RESTORE_OR_START_OVER}", path.display())]
    Lost { path: PathBuf, entries: u64 },
    #[error("{} is not a signed checkpoint; delete it, then run `creel verify`", .0.display())]
    BadCheckpointFile(PathBuf),
    #[error("{} lacks a sound copy of {what}; put the keys that belong to this record there. If they are lost, {START_OVER}", folder.display())]
    KeyLost { folder: PathBuf, what: String },
    #[error("{} was deleted or replaced while in use; restart the daemon", .0.display())]
    Replaced(PathBuf),
    #[error("`{0}` cannot be an entry's kind: it is empty, too long or reserved")]
    BadKind(String),
    #[error("the body of a `{0}` entry is not a JSON object")]
    BadBody(String),
    #[error("cannot record {0} bytes in one piece; the limit is {limit} MiB", limit = MAX_BODY_BYTES >> 20)]
    TooLarge(usize),
    #[error("the name of a session, a sender, a channel or a turn has {0} bytes; the limit is {1}")]
    LongName(usize, usize),
    #[error("{0}")]
    BadQuery(String),
    #[error("a reader is keeping old pages of {} on disk; let it finish, then try again", .0.display())]
    Busy(PathBuf),
    #[error("cannot {step} {}: {cause}", path.display())]
    Io { step: &'static str, path: PathBuf, cause: Arc<io::Error> },
    #[error("cannot {step} {}: {cause}{}", path.display(), advice(cause, path))]
    Database { step: &'static str, path: PathBuf, cause: Arc<rusqlite::Error> },
    /// Writing an export failed, perhaps on a closed pipe.
    #[error("cannot write the export: {0}")]
    Output(Arc<io::Error>),
    #[error("{0}")]
    Export(Arc<ExportError>),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
}

impl From<ExportError> for Error {
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Damaged(damage) => Self::Damaged(damage),
            other => Self::Export(Arc::new(other)),
        }
    }
}

/// Adds the step and the file to a lower error.
pub(crate) trait During<T> {
    fn during(self, step: &'static str, path: &Path) -> Result<T>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, step: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { step, path: path.to_owned(), cause: Arc::new(cause) })
    }
}

impl<T> During<T> for rusqlite::Result<T> {
    fn during(self, step: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Database { step, path: path.to_owned(), cause: Arc::new(cause) })
    }
}

fn advice(cause: &rusqlite::Error, path: &Path) -> String {
    let is_beside_record = ["undo.db", "devices.db", "index.db"].iter().any(|name| path.ends_with(name));
    match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "; free some space on its disk".to_owned(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) if is_beside_record => {
            "; run `creel stop` and move it aside with its `-wal` and `-shm` files, which leaves the record whole".to_owned()
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => format!("; {RESTORE_OR_START_OVER}"),
        Some(ErrorCode::DatabaseBusy) => "; close the other program that has it open".to_owned(),
        _ => String::new(),
    }
}

const START_OVER: &str = "move `record.db*`, `checkpoint` and `keys` aside to start a new record";
const RESTORE_OR_START_OVER: &str = "bring back a backup with `creel restore FILE`, or move `record.db*` and `checkpoint` aside to start a new record";
