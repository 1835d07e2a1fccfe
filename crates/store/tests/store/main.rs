//! The store as its callers use it, on real files.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod behaviour;
mod damage;
mod erasure;
mod index;
mod reading;
mod recovery;
mod team;
mod writing;

use std::fs;
use std::path::{Path, PathBuf};

use creel_record::{Damage, Entry, Report, Trust};
use creel_store::{Batch, Error, Filter, Reader, Recorder, Result};
use serde_json::json;
use tempfile::TempDir;

/// A home folder that does not exist yet, with room beside it.
struct Home {
    scratch: TempDir,
    path: PathBuf,
}

impl Home {
    fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        Self { path: scratch.path().join("home"), scratch }
    }

    /// A closed record of `entries` entries, counting the first key.
    fn with_entries(entries: u64) -> Self {
        let home = Self::new();
        home.open().commit(decisions(1..entries)).unwrap();
        home
    }

    /// Another home with this one's files as they are now, as a crash would leave them.
    fn copy(&self) -> Self {
        let copy = Self::new();
        fs::create_dir_all(copy.file("keys")).unwrap();
        for file in self.files().iter().filter(|file| !file.ends_with("record.db-shm")) {
            fs::copy(file, copy.path.join(file.strip_prefix(&self.path).unwrap())).unwrap();
        }
        copy
    }

    fn files(&self) -> Vec<PathBuf> {
        let list = |folder: &Path| fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
        let all = list(&self.path).chain(list(&self.file("keys")));
        all.filter(|path| path.is_file() && !path.ends_with("checkpoint.new")).collect()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn beside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn open(&self) -> Recorder {
        Recorder::open(&self.path).unwrap()
    }

    fn refusal(&self) -> Error {
        Recorder::open(&self.path).err().unwrap()
    }

    fn reader(&self) -> Reader {
        Reader::open(&self.path).unwrap()
    }

    fn verify(&self) -> Result<Report> {
        self.reader().verify(&Trust::default())
    }

    fn entries(&self, filter: &Filter) -> Vec<Entry<'static>> {
        self.reader().entries(filter).unwrap().map(Result::unwrap).collect()
    }

    fn export(&self) -> String {
        let mut bytes = Vec::new();
        self.reader().export(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    fn sql(&self, statements: &str) {
        rusqlite::Connection::open(self.file("record.db")).unwrap().execute_batch(statements).unwrap();
    }
}

fn decisions(numbers: impl IntoIterator<Item = u64>) -> Batch {
    let mut batch = Batch::new();
    for n in numbers {
        let session = format!("agent:main:{}", n % 3);
        let body =
            json!({ "n": n, "session": session, "sender": format!("+1555010{}", n % 2), "verdict": "allow" });
        batch.entry("decision", Some(&session), body.to_string());
    }
    batch
}

fn damage(result: Result<Report>) -> Damage {
    match result {
        Err(Error::Damaged(damage)) => Some(damage),
        _ => None,
    }
    .unwrap()
}
