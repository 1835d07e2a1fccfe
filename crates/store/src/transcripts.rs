//! Reads the events in an OpenClaw agent's database, and changes nothing in it.

use std::io::Read;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use crate::error::{During, Result};

/// OpenClaw compresses none that is larger.
const MAX_EVENT_BYTES: u64 = 4 << 20;

/// Visits each event as JSON, with its session's key and its time. Those of one conversation come together, in order.
/// Gives how many could not be read.
pub fn read_transcripts(database: &Path, mut visit: impl FnMut(&str, i64, &str)) -> Result<u64> {
    let mut read = || {
        let db = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let mut select = db.prepare(
            "SELECT session_key, transcript_events.created_at, event_json, event_zstd
             FROM transcript_events JOIN session_windows USING (session_id) ORDER BY session_id, seq",
        )?;
        let (mut rows, mut unreadable) = (select.query([])?, 0);
        while let Some(row) = rows.next()? {
            let unpack = |packed: Vec<u8>| {
                let decoder = ruzstd::decoding::StreamingDecoder::new(&packed[..]).ok()?;
                std::io::read_to_string(decoder.take(MAX_EVENT_BYTES)).ok()
            };
            match row.get::<_, Option<String>>(2)?.or(row.get::<_, Option<_>>(3)?.and_then(unpack)) {
                Some(event) => visit(row.get_ref(0)?.as_str()?, row.get(1)?, &event),
                None => unreadable += 1,
            }
        }
        Ok::<_, rusqlite::Error>(unreadable)
    };
    read().during("read OpenClaw's transcripts in", database)
}
