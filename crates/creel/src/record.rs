//! The commands that verify, copy and keep up the record.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{self, ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use creel_doors::openclaw::ensure_owner;
use creel_doors::socket::{Client, Erasure, Request};
use creel_guard::Home;
use creel_record::{Report, Trust};
use creel_store::{Error, Reader};
use jiff::Timestamp;
use serde_json::json;

use crate::args::{Erase, Verify};
use crate::control;
use crate::terminal::{counted, say, warn, write_json};

/// A checkpoint with many witnesses' signatures is still far smaller.
const MAX_NOTE_BYTES: u64 = 1 << 20;

/// Opens the record, with what a running daemon has not written yet.
pub(crate) fn reader(home: &Home) -> creel_store::Result<Reader> {
    // Reading needs no daemon, so one that fails is no reason to stop.
    let _ = Client::connect(home).map(|client| client.map(|mut client| client.ask::<()>(&Request::Flush)));
    Reader::open(&home.folder)
}

pub(crate) fn verify(home: &Home, arguments: &Verify, json: bool) -> Result<ExitCode> {
    let key = arguments.key.as_ref().map(|key| {
        let text = if Path::new(key).is_file() { read_note(Path::new(key))? } else { key.clone() };
        text.trim().parse().map_err(|error| anyhow!("`--key` is not usable: {error}"))
    });
    let checkpoints = arguments
        .checkpoint
        .iter()
        .map(|file| read_note(file)?.parse().with_context(|| format!("cannot use {}", file.display())));
    let trust = Trust { key: key.transpose()?, checkpoints: checkpoints.collect::<Result<_>>()? };
    let verified = match arguments.file.as_deref() {
        Some(file) => {
            creel_store::verify_file(if file == "-" { Path::new("/dev/stdin") } else { file }, &trust)
        }
        None => reader(home).and_then(|reader| reader.verify(&trust)),
    };
    let Report { entries, erased, root, keys, restores, origin, .. } = match verified {
        Ok(report) => report,
        Err(error @ (Error::NoRecord(_) | Error::Io { .. } | Error::NewerSchema { .. })) => {
            return Err(error.into());
        }
        Err(damage) => {
            if json {
                write_json(&mut io::stdout(), &json!({ "ok": false, "damage": damage.to_string() }))?;
            } else {
                say!("DAMAGED: {damage}");
            }
            return Ok(ExitCode::FAILURE);
        }
    };
    let (keys, restores): (Vec<_>, Vec<_>) =
        (keys.iter().map(|used| &used.key).collect(), restores.iter().map(|restore| restore.seq).collect());
    if json {
        let report = json!({ "ok": true, "origin": origin, "entries": entries, "erased": erased, "root": hex::encode(root), "keys": keys, "restores": restores });
        write_json(&mut io::stdout(), &report)?;
        return Ok(ExitCode::SUCCESS);
    }
    say!(
        "Verified {}, of which {erased} erased. Root {}",
        counted(entries, "entry", "entries"),
        hex::encode(root)
    );
    for key in keys {
        say!("Signed by {key}");
    }
    for seq in restores {
        say!("Entry {seq} restores an earlier copy.");
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads a key or a checkpoint, however it was saved.
fn read_note(file: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(file)
        .and_then(|file| file.take(MAX_NOTE_BYTES).read_to_string(&mut text))
        .with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n") + "\n")
}

pub(crate) fn export(home: &Home) -> Result<()> {
    Ok(reader(home)?.export(io::stdout().lock())?)
}

pub(crate) fn checkpoint(home: &Home) -> Result<()> {
    Ok(write!(io::stdout(), "{}", reader(home)?.head()?)?)
}

pub(crate) fn show_key(home: &Home) -> Result<()> {
    say!("{}", reader(home)?.public_key()?);
    Ok(())
}

pub(crate) fn rotate_key(home: &Home) -> Result<()> {
    say!("{}", control::ask::<String>(home, Request::RotateKey)?);
    Ok(())
}

pub(crate) fn erase(home: &Home, Erase { older_than, session, sender }: Erase) -> Result<()> {
    ensure!(
        older_than.is_none_or(|time| time <= Timestamp::now().as_millisecond()),
        "that time is yet to come, so nothing was erased; `--older-than 0s` erases everything"
    );
    let erasure =
        older_than.map(Erasure::Before).or(session.map(Erasure::Session)).or(sender.map(Erasure::Sender));
    let erased: u64 = control::ask(home, Request::Erase(erasure.context("say what to erase")?))?;
    say!("Erased {}.", counted(erased, "body", "bodies"));
    if erased == 0 && older_than.is_none() {
        warn("no body has exactly that session or sender; `creel log --json` shows how they are written");
    }
    Ok(())
}

pub(crate) fn backup(home: &Home, file: &Path) -> Result<()> {
    let entries = counted(reader(home)?.backup(file)?.checkpoint().size, "entry", "entries");
    say!(
        "Copied {entries} to {}. It holds no keys: save {} apart.",
        file.display(),
        home.folder.join("keys").display()
    );
    Ok(())
}

pub(crate) fn restore(home: &Home, file: &Path) -> Result<()> {
    ensure_owner(home, Some(process::id()))?;
    let restoration = creel_store::restore(&home.folder, file)?;
    say!("Restored {}.", counted(restoration.entries, "entry", "entries"));
    if let Some(replaced) = restoration.replaced {
        say!("The record that was there is now {}.", replaced.display());
    }
    say!(
        "Holds, approvals and tokens are dropped; containments and budgets stay. What was erased since the backup is back."
    );
    say!("Run `creel setup`, which starts the daemon and gives OpenClaw a new token.");
    Ok(())
}
