//! A record as JSON Lines: a header, then entries and checkpoints in log order.

use std::borrow::Cow;
use std::io::{self, BufRead, Read, Write};

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Content, Damage, Entry, Item, MAX_BODY_BYTES, Report, Trust, Verifier};

/// Verifies an export as it is read.
pub fn verify(input: impl BufRead, trust: &Trust) -> Result<Report, ExportError> {
    let mut lines = Lines { input, line: Vec::new() };
    let first = lines.next()?.ok_or(ExportError::NotAnExport)?;
    let format: Format =
        parse(first).filter(|it: &Format| it.format == FORMAT).ok_or(ExportError::NotAnExport)?;
    if format.version != VERSION {
        return Err(ExportError::UnknownVersion(format.version));
    }
    let header: Header = parse(first).ok_or(ExportError::NotAnExport)?;
    let mut verifier = Verifier::new(&header.origin, trust);
    while let Some(line) = lines.next()? {
        match read_line(line) {
            Line::Entry(entry) => verifier.push(Item::Entry(entry)),
            Line::Checkpoint(note) => verifier.push(Item::Checkpoint(&note)),
            Line::Unreadable => verifier.push(Item::Unreadable),
        }?;
    }
    Ok(verifier.finish()?)
}

pub(crate) enum Line<'a> {
    Entry(Entry<'a>),
    Checkpoint(Cow<'a, str>),
    Unreadable,
}

pub(crate) fn read_line(line: &[u8]) -> Line<'_> {
    let checkpoint = || parse(line).map(|CheckpointLine { checkpoint }| Line::Checkpoint(checkpoint));
    parse(line)
        .and_then(EntryLine::into_entry)
        .map(Line::Entry)
        .or_else(checkpoint)
        .unwrap_or(Line::Unreadable)
}

pub fn write_header(out: &mut impl Write, origin: &str) -> io::Result<()> {
    write_line(out, &Header { format: FORMAT.into(), version: VERSION, origin: origin.into() })
}

/// Writes an item as it is stored, sound or not, so that damage shows in the export too.
pub fn write_item(out: &mut impl Write, item: &Item) -> io::Result<()> {
    match item {
        Item::Entry(entry) => write_entry(out, entry),
        Item::Checkpoint(note) => write_line(out, &CheckpointLine { checkpoint: (*note).into() }),
        Item::Unreadable => out.write_all(b"{\"unreadable\":true}\n"),
    }
}

/// Writes an entry's line.
pub fn write_entry(out: &mut impl Write, entry: &Entry) -> io::Result<()> {
    let time = format_time(entry.time_ms).unwrap_or_default();
    write!(out, r#"{{"v":{},"seq":{},"time":"{time}","kind":"#, entry.version, entry.seq)?;
    serde_json::to_writer(&mut *out, &entry.kind)?;
    out.write_all(br#","session":"#)?;
    serde_json::to_writer(&mut *out, &entry.session)?;
    match &entry.content {
        Some(Content { salt, body }) => write!(out, r#","body":{body},"salt":"{}""#, hex::encode(salt))?,
        None => out.write_all(br#","body":null,"salt":null"#)?,
    }
    let (body_hash, leaf_hash) = (hex::encode(entry.body_hash), hex::encode(entry.leaf_hash));
    writeln!(out, r#","body_hash":"{body_hash}","leaf_hash":"{leaf_hash}"}}"#)
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("cannot read the export: {0}")]
    Read(#[from] io::Error),
    #[error("not an export: the first line is not the header that `creel export` writes")]
    NotAnExport,
    #[error("the export has format version {0}, and this Creel reads version {VERSION}; upgrade Creel")]
    UnknownVersion(u64),
    #[error("a line of the export is over {} MiB, which Creel never writes", MAX_LINE_BYTES >> 20)]
    LineTooLong,
    #[error(transparent)]
    Damaged(#[from] Damage),
}

/// What the header of every version starts with.
#[derive(Deserialize)]
struct Format {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format: String,
    version: u64,
    origin: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckpointLine<'a> {
    checkpoint: Cow<'a, str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EntryLine<'a> {
    v: u8,
    seq: u64,
    time: &'a str,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    session: Cow<'a, str>,
    body: &'a RawValue,
    // Naming a function makes the key required, though it may be null.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    salt: Option<&'a str>,
    body_hash: &'a str,
    leaf_hash: &'a str,
}

impl<'a> EntryLine<'a> {
    /// Accepts one spelling of each value, so that no change goes unnoticed.
    fn into_entry(self) -> Option<Entry<'a>> {
        let time_ms = self.time.parse::<Timestamp>().ok()?.as_millisecond();
        if format_time(time_ms)? != self.time {
            return None;
        }
        let content = match (self.salt, self.body.get()) {
            (None, "null") => None,
            (salt, body) => Some(Content { salt: parse_hex(salt?)?, body: body.into() }),
        };
        Some(Entry {
            version: self.v,
            seq: self.seq,
            time_ms,
            kind: self.kind,
            session: self.session,
            body_hash: parse_hex(self.body_hash)?,
            leaf_hash: parse_hex(self.leaf_hash)?,
            content,
        })
    }
}

struct Lines<R> {
    input: R,
    line: Vec<u8>,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank.
    fn next(&mut self) -> Result<Option<&[u8]>, ExportError> {
        fn trim(line: &[u8]) -> &[u8] {
            line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
        }
        loop {
            self.line.clear();
            match self.input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.line)? {
                0 => return Ok(None),
                length if length > MAX_LINE_BYTES => return Err(ExportError::LineTooLong),
                _ if trim(&self.line).is_empty() => {}
                _ => return Ok(Some(trim(&self.line))),
            }
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Option<T> {
    // Serde would also fill a struct from an array.
    serde_json::from_str(str::from_utf8(line).ok().filter(|line| line.starts_with('{'))?).ok()
}

/// Reads lower-case hex. Branching on random digits would cost more than hashing the entry.
fn parse_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let valid = text.bytes().fold(true, |valid, digit| valid & matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let value = |digit: u8| (digit & 0xf) + 9 * (digit >> 6);
    let digits = text.as_bytes();
    (valid && digits.len() == 2 * N)
        .then(|| std::array::from_fn(|i| value(digits[2 * i]) << 4 | value(digits[2 * i + 1])))
}

fn format_time(time_ms: i64) -> Option<String> {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
    Some(PRINTER.timestamp_to_string(&Timestamp::from_millisecond(time_ms).ok()?))
}

fn write_line(out: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

const FORMAT: &str = "creel-record";
const VERSION: u64 = 1;

/// The largest body and the fields around it.
const MAX_LINE_BYTES: usize = MAX_BODY_BYTES + 4096;
