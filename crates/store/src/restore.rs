//! Puts a backup in the record's place.

use std::fs;
use std::path::{Path, PathBuf};

use creel_record::{SignedCheckpoint, Trust};

use crate::batch::Change;
use crate::database::{Database, FILE_SUFFIXES, remove_database};
use crate::error::{During, Error, Result};
use crate::home::{Home, sync_parent, unless_missing, with_suffix};
use crate::keys::Keys;
use crate::reader::{Reader, is_database, open_buffered};
use crate::tables::{self, RESTRAINING};
use crate::writer::Writer;

/// What [`restore`] did.
#[derive(Clone, Debug)]
pub struct Restoration {
    /// How many entries the backup held, which is also the `restore` entry's sequence number.
    pub entries: u64,
    /// The last known head of the record that was replaced.
    pub abandoned: Option<SignedCheckpoint>,
    /// Where the replaced database is kept.
    pub replaced: Option<PathBuf>,
}

/// Replaces the record in `home`, which no daemon may be using, with a verified backup.
///
/// The copy is made ready beside the record, so a refusal changes nothing. After a crash, run it again.
pub fn restore(home: &Path, file: &Path) -> Result<Restoration> {
    let home = Home::at(home)?;
    let _lock = home.lock()?;
    if !is_database(&mut open_buffered(file)?, file)? {
        return Err(Error::NotABackup(file.to_owned()));
    }
    let abandoned = last_known_head(&home);
    let staged = home.folder().join("restoring.db");
    remove_database(&staged)?;
    let (entries, head) = stage(&home, file, &staged, abandoned.clone()).inspect_err(|_| {
        // The first error is the one to report, and the next restore removes what is left.
        let _ = remove_database(&staged);
    })?;

    let current = home.database();
    if current.exists() {
        // So that the kept file is whole by itself. It may be too damaged for that.
        let _ = Database::open(&current).and_then(|mut database| database.empty_wal());
    }
    let kept =
        home.folder().join(format!("replaced-{}.db", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
    for suffix in FILE_SUFFIXES {
        let from = with_suffix(&current, suffix);
        unless_missing(fs::rename(&from, with_suffix(&kept, suffix))).during("move aside", &from)?;
    }
    // The old write-ahead log must be gone for good before a new database takes the name.
    sync_parent(&current)?;
    fs::rename(&staged, &current).during("replace", &current)?;
    sync_parent(&current)?;
    home.write_checkpoint(&head)?;
    Ok(Restoration { entries, abandoned, replaced: kept.exists().then_some(kept) })
}

/// Copies, verifies and extends the backup. Gives its old size and its new head.
fn stage(
    home: &Home,
    file: &Path,
    staged: &Path,
    abandoned: Option<SignedCheckpoint>,
) -> Result<(u64, SignedCheckpoint)> {
    Reader::open_file(file)?.backup(staged)?;
    let report = Reader::open_file(staged)?.verify(&Trust::default())?;
    let keys = Keys::open(home)?;
    let mut writer = Writer::resume(Database::open(staged)?, &keys)?;
    keys.hasher()?;
    let name = file.file_name().map(|name| name.to_string_lossy().into_owned());
    writer.note_restore(name, abandoned, latest_restraints(home))?;
    writer.adopt_newest_key(&keys)?;
    writer.database.empty_wal()?;
    Ok((report.entries, writer.synced_head().clone()))
}

/// Either source may be damaged: that is why people restore.
fn last_known_head(home: &Home) -> Option<SignedCheckpoint> {
    let in_database = Reader::open(home.folder()).and_then(|reader| reader.head()).ok();
    let in_file = home.read_checkpoint().ok().flatten();
    in_database.into_iter().chain(in_file).max_by_key(|head| head.checkpoint().size)
}

/// What can still be read of them in the record that is replaced.
fn latest_restraints(home: &Home) -> Vec<Change> {
    let Ok(Reader { connection, .. }) = Reader::open(home.folder()) else { return Vec::new() };
    let rows = |space: &'static str| {
        let rows = tables::state(&connection, space).unwrap_or_default();
        rows.into_iter().map(move |(key, value)| Change::Put { space: space.into(), key, value })
    };
    RESTRAINING.into_iter().flat_map(rows).collect()
}
