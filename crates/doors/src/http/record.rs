//! Verifying and exporting the whole record, which take as long as it is large.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::thread;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use creel_record::{Report, Trust};
use creel_store::Reader;
use futures_util::stream;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};

use super::{Caller, Failure, Role, blocking};
use crate::socket::Door;

/// Each holds a view of the database open, which delays an erasure.
const MAX_EXPORTS: usize = 2;
static EXPORTS: Semaphore = Semaphore::const_new(MAX_EXPORTS);

#[derive(Default)]
pub(crate) struct Verification(Mutex<Verified>);

#[derive(Clone, Default)]
pub(crate) struct Verified {
    pub(crate) is_running: bool,
    /// When the last run ended, and its report or what it found wrong.
    pub(crate) last: Option<(Timestamp, Result<Report, String>)>,
}

impl Verification {
    pub(crate) fn state(&self) -> Verified {
        self.0.lock().clone()
    }

    /// Verifies in the background, unless that is under way.
    pub(crate) fn start(&self, door: &Arc<Door>) -> io::Result<()> {
        let (mut state, door) = (self.0.lock(), door.clone());
        if !state.is_running {
            thread::Builder::new().name("verify".into()).spawn(move || {
                let report = reader(&door).and_then(|reader| reader.verify(&Trust::default()));
                let last = Some((Timestamp::now(), report.map_err(|error| error.to_string())));
                *door.verification.0.lock() = Verified { is_running: false, last };
                door.changes.tell();
            })?;
            state.is_running = true;
        }
        Ok(())
    }
}

/// Streams what `creel export` prints. If that fails midway, the download fails too.
pub(crate) async fn export(door: Arc<Door>, caller: Caller) -> Result<Response, Failure> {
    caller.needs(Role::Viewer)?;
    let place = EXPORTS.try_acquire().map_err(|_| {
        let message = format!("{MAX_EXPORTS} exports are running; try again when one has ended");
        Failure::new(StatusCode::TOO_MANY_REQUESTS, message)
    })?;
    let reader = blocking(move || Ok(reader(&door)?)).await?;
    let (chunks, mut received) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let exported = reader.export(Download { chunks: &chunks, caller });
        drop(place);
        exported.map_err(|error| chunks.blocking_send(Err(io::Error::other(error.to_string()))))
    });
    let name = Timestamp::now().strftime("attachment; filename=\"creel-record-%Y-%m-%d.jsonl\"").to_string();
    let headers = [(CONTENT_TYPE, "application/jsonl"), (CONTENT_DISPOSITION, &name)];
    Ok((headers, Body::from_stream(stream::poll_fn(move |task| received.poll_recv(task)))).into_response())
}

fn reader(door: &Door) -> creel_store::Result<Reader> {
    // A record that cannot be written can still be read.
    let _ = door.guard.flush();
    Reader::open(&door.home.folder)
}

struct Download<'a> {
    chunks: &'a mpsc::Sender<io::Result<Bytes>>,
    caller: Caller,
}

impl Write for Download<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_sent =
            self.caller.is_valid() && self.chunks.blocking_send(Ok(Bytes::copy_from_slice(bytes))).is_ok();
        if is_sent { Ok(bytes.len()) } else { Err(ErrorKind::BrokenPipe.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
