//! What devices have measured and done, in a database of its own. It is not signed, and no gate relies on it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};

use crate::Erase;
use crate::error::{During, Result};
use crate::home::private_file;

const DAY_MS: i64 = 86_400_000;
/// Readings are summed up by the second, the minute and the hour: each span in milliseconds, and how long it is kept.
const SPANS: [(i64, i64); 3] = [(1000, DAY_MS / 4), (60_000, 31 * DAY_MS), (3_600_000, i64::MAX / 2)];
/// Of each kind, for each device.
const MAX_EPISODES: usize = 10_000;

const SCHEMA: &str = "
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4194304;
CREATE TABLE IF NOT EXISTS readings (
    device TEXT, sensor TEXT, span INTEGER, start INTEGER, count INTEGER, sum REAL, least REAL, most REAL,
    PRIMARY KEY (device, sensor, span, start)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS episodes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT, time INTEGER, kind TEXT, tool TEXT, text TEXT,
    session TEXT, sender TEXT, model TEXT, vector BLOB
);
CREATE INDEX IF NOT EXISTS episodes_by_time ON episodes (device, kind, time);
CREATE INDEX IF NOT EXISTS episodes_by_tool ON episodes (device, kind, tool, time);
";

/// The file is made by the first use.
pub struct Chronicle {
    path: PathBuf,
    db: Mutex<Option<Connection>>,
    /// By device, sensor and second. They have a lock of their own, so that a reading never waits for the disk.
    unwritten: Mutex<HashMap<(String, String, i64), Bucket>>,
}

/// The readings of one sensor in a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    /// In Unix milliseconds.
    pub start: i64,
    pub count: u64,
    pub sum: f64,
    pub least: f64,
    pub most: f64,
}

/// Something that happened to a device, in words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Episode {
    /// Given when it is read.
    pub number: i64,
    pub time_ms: i64,
    pub kind: String,
    pub tool: String,
    pub text: String,
    pub session: Option<String>,
    pub sender: Option<String>,
}

impl Bucket {
    pub fn of(start: i64, value: f64) -> Self {
        Self { start, count: 1, sum: value, least: value, most: value }
    }

    pub fn add(&mut self, other: &Self) {
        (self.count, self.sum) = (self.count + other.count, self.sum + other.sum);
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }
}

impl Chronicle {
    pub fn new(home: &Path) -> Self {
        Self { path: home.join("devices.db"), db: Mutex::default(), unwritten: Mutex::default() }
    }

    /// In memory, until [`Self::write`].
    pub fn add(&self, device: &str, sensor: &str, time_ms: i64, value: f64) {
        let bucket = Bucket::of(time_ms - time_ms.rem_euclid(1000), value);
        let mut unwritten = self.unwritten.lock();
        let entry = unwritten.entry((device.into(), sensor.into(), bucket.start));
        entry.and_modify(|known| known.add(&bucket)).or_insert(bucket);
    }

    /// Readings that cannot be written are dropped, so that a full disk does not fill the memory too.
    pub fn write(&self) -> Result<()> {
        if self.unwritten.lock().is_empty() {
            return Ok(());
        }
        let mut db = self.db.lock();
        let buckets = std::mem::take(&mut *self.unwritten.lock());
        self.run(&mut db, |db| {
            let transaction = db.transaction()?;
            for ((device, sensor, _), Bucket { start, count, sum, least, most }) in &buckets {
                for (span, kept) in SPANS {
                    let own_start = start - start.rem_euclid(span);
                    transaction
                        .prepare_cached(
                            "INSERT INTO readings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
                             count = count + ?5, sum = sum + ?6, least = min(least, ?7), most = max(most, ?8)",
                        )?
                        .execute(params![device, sensor, span, own_start, count, sum, least, most])?;
                    transaction
                        .prepare_cached(
                            "DELETE FROM readings WHERE device = ?1 AND sensor = ?2 AND span = ?3 AND start < ?4",
                        )?
                        .execute(params![device, sensor, span, start - kept])?;
                }
            }
            transaction.commit()
        })
    }

    /// The readings of the `length_ms` before `now_ms`, in about `steps` stretches at most. Empty ones are left out.
    pub fn series(
        &self,
        device: &str,
        sensor: &str,
        now_ms: i64,
        length_ms: i64,
        steps: i64,
    ) -> Result<Vec<Bucket>> {
        self.write()?;
        // The coarsest span that gives enough detail, or else the finest that reaches so far back.
        let mut reaching = SPANS.iter().filter(|(_, kept)| *kept >= length_ms).map(|(span, _)| *span);
        let span = reaching
            .clone()
            .rfind(|span| *span <= length_ms / steps)
            .or(reaching.next())
            .unwrap_or(SPANS[2].0);
        let step = (length_ms / steps / span).max(1) * span;
        self.with(|db| {
            let mut statement = db.prepare_cached(
                "SELECT start, count, sum, least, most FROM readings
                 WHERE device = ?1 AND sensor = ?2 AND span = ?3 AND start > ?4 AND start <= ?5 ORDER BY start",
            )?;
            let mut rows = statement.query(params![device, sensor, span, now_ms - length_ms - span, now_ms])?;
            let mut series: Vec<Bucket> = Vec::new();
            while let Some(row) = rows.next()? {
                let (start, count, sum, least, most): (i64, _, _, _, _) = row.try_into()?;
                let bucket = Bucket { start: start - start.rem_euclid(step), count, sum, least, most };
                match series.last_mut().filter(|last| last.start == bucket.start) {
                    Some(last) => last.add(&bucket),
                    None => series.push(bucket),
                }
            }
            Ok(series)
        })
    }

    pub fn tell(&self, device: &str, episode: &Episode) -> Result<()> {
        let Episode { time_ms, kind, tool, text, session, sender, .. } = episode;
        self.with(|db| {
            db.execute(
                "INSERT INTO episodes (device, time, kind, tool, text, session, sender) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
                params![device, time_ms, kind, tool, text, session, sender],
            )?;
            let surplus = "DELETE FROM episodes WHERE number IN
                (SELECT number FROM episodes WHERE device = ?1 AND kind = ?2 ORDER BY time DESC LIMIT -1 OFFSET ?3)";
            db.execute(surplus, params![device, kind, MAX_EPISODES]).map(drop)
        })
    }

    /// The latest `limit` of these kinds since a time, newest first.
    pub fn episodes(
        &self,
        device: &str,
        kinds: &[&str],
        since_ms: i64,
        limit: usize,
    ) -> Result<Vec<Episode>> {
        let query = format!(
            "{EPISODES} AND kind IN (SELECT value FROM json_each(?2)) AND time >= ?3 ORDER BY time DESC, number DESC LIMIT ?4"
        );
        let kinds = serde_json::json!(kinds).to_string();
        self.with(|db| {
            db.prepare_cached(&query)?.query_map(params![device, kinds, since_ms, limit], episode)?.collect()
        })
    }

    pub fn latest(&self, device: &str, kind: &str, tool: &str) -> Result<Option<Episode>> {
        let query = format!("{EPISODES} AND kind = ?2 AND tool = ?3 ORDER BY time DESC LIMIT 1");
        self.with(|db| {
            db.prepare_cached(&query)?.query_map([device, kind, tool], episode)?.next().transpose()
        })
    }

    /// An episode's embedding, if `model` made it.
    pub fn vector(&self, episode: i64, model: &str) -> Result<Option<Vec<f32>>> {
        self.with(|db| {
            let mut statement =
                db.prepare_cached("SELECT vector FROM episodes WHERE number = ?1 AND model = ?2")?;
            let bytes = statement
                .query_map(params![episode, model], |row| row.get::<_, Vec<u8>>(0))?
                .next()
                .transpose()?;
            Ok(bytes
                .map(|bytes| bytes.as_chunks().0.iter().map(|number| f32::from_le_bytes(*number)).collect()))
        })
    }

    pub fn keep_vector(&self, episode: i64, model: &str, vector: &[f32]) -> Result<()> {
        let bytes: Vec<u8> = vector.iter().flat_map(|number| number.to_le_bytes()).collect();
        let update = "UPDATE episodes SET model = ?2, vector = ?3 WHERE number = ?1";
        self.with(|db| db.execute(update, params![episode, model, bytes]).map(drop))
    }

    /// Episodes repeat what calls said. Readings stay.
    pub fn erase(&self, selector: &Erase) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        self.with(|db| {
            match selector {
                Erase::Before(time) => db.execute("DELETE FROM episodes WHERE time < ?1", [time]),
                Erase::Session(session) => db.execute("DELETE FROM episodes WHERE session = ?1", [session]),
                Erase::Sender(sender) => db.execute("DELETE FROM episodes WHERE sender = ?1", [sender]),
            }?;
            db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.run(&mut self.db.lock(), work)
    }

    fn run<T>(
        &self,
        db: &mut Option<Connection>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        // A file that is deleted or fails is opened afresh.
        let mut open = match db.take().filter(|_| self.path.exists()) {
            Some(open) => open,
            None => {
                private_file().create(true).open(&self.path).during("create", &self.path)?;
                let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
                let open = self.explained(Connection::open_with_flags(&self.path, flags))?;
                self.explained(open.execute_batch(SCHEMA)).map(|()| open)?
            }
        };
        self.explained(work(&mut open)).inspect(|_| *db = Some(open))
    }

    /// The usual advice on damage is about the record.
    fn explained<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        match result.as_ref().err().and_then(rusqlite::Error::sqlite_error_code) {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Err(io::Error::other("it is damaged; move it aside to start a new history"))
                    .during("use", &self.path)
            }
            _ => result.during("use", &self.path),
        }
    }
}

const EPISODES: &str =
    "SELECT number, time, kind, tool, text, session, sender FROM episodes WHERE device = ?1";

fn episode(row: &Row<'_>) -> rusqlite::Result<Episode> {
    let (number, time_ms, kind, tool, text, session, sender) = row.try_into()?;
    Ok(Episode { number, time_ms, kind, tool, text, session, sender })
}
