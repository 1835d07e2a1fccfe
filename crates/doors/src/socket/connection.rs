//! One thread for each connection. It decides calls itself, so that a decision crosses no thread;
//! only a held call gets a thread of its own.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use creel_guard::{Admission, Permit, Refusal, Waiter};
use creel_policy::Call;
use parking_lot::Mutex;

use super::protocol::{Decide, Response};
use super::{Door, Request, with_address};
use crate::openclaw::is_wrapper;
use crate::process;

/// Twice the longest command, which leaves room for JSON's escapes.
pub const MAX_LINE_BYTES: usize = 32 << 20;
/// Room for the deepest nesting that the analysis follows. Only what is used takes memory.
pub const STACK_BYTES: usize = 32 << 20;
/// A client that reads nothing for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Listener(UnixListener);

impl Listener {
    /// The caller holds the record's lock, so a socket that is there is a dead daemon's.
    pub fn bind(socket: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(socket);
        let listener = with_address(socket, |address| UnixListener::bind(address))?;
        fs::set_permissions(socket, Permissions::from_mode(0o600)).map(|()| Self(listener))
    }

    pub fn serve(self, door: &Arc<Door>) {
        for stream in self.0.incoming() {
            let door = door.clone();
            if stream.and_then(|stream| spawn(move || _ = Connection::serve(door, &stream))).is_err() {
                // Out of descriptors or threads, for now.
                thread::sleep(Duration::from_millis(50));
            }
        }
    }
}

struct Connection {
    door: Arc<Door>,
    peer: Option<u32>,
    writer: Mutex<UnixStream>,
    /// Held calls, by the number of their request.
    waiters: Mutex<HashMap<u64, Arc<Waiter>>>,
    checked_in: Mutex<Option<u32>>,
}

impl Connection {
    fn serve(door: Arc<Door>, stream: &UnixStream) -> io::Result<()> {
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let (peer, writer) = (process::peer(stream), stream.try_clone()?.into());
        let this =
            Arc::new(Self { door, peer, writer, waiters: Mutex::default(), checked_in: Mutex::default() });
        let mut reader = BufReader::with_capacity(32 << 10, stream);
        while let Ok(Some((line, is_whole))) = read_line(&mut reader) {
            let (number, json) =
                line.split_at(line.iter().take(24).position(|byte| *byte == b' ').unwrap_or(0));
            let Ok(number) = String::from_utf8_lossy(number).parse() else { break };
            // A fault in reading one call must refuse that call, and not end the guard.
            let response = catch_unwind(AssertUnwindSafe(|| match serde_json::from_slice(json) {
                _ if !is_whole => Some(Response::Error(format!(
                    "it is larger than the limit of {} MiB; split it",
                    MAX_LINE_BYTES >> 20
                ))),
                Ok(request) => this.handle(number, request),
                Err(error) => Some(Response::Error(format!("it cannot be read: {error}"))),
            }));
            let response = response.unwrap_or_else(|_| {
                Some(Response::Error("Creel failed on it; the daemon's log has the details".into()))
            });
            response.inspect(|response| this.send(number, response));
        }
        this.check_in(None);
        this.waiters.lock().values().for_each(|waiter| this.door.guard.release(waiter, false));
        Ok(())
    }

    fn handle(self: &Arc<Self>, number: u64, request: Request) -> Option<Response> {
        match request {
            Request::Decide(decide) => return self.decide(number, *decide),
            Request::CheckIn { pid, active } => self.check_in(active.then(|| self.peer.unwrap_or(pid))),
            Request::Release { request, withdraw } => {
                let waiter = self.waiters.lock().get(&request).cloned();
                waiter.inspect(|waiter| self.door.guard.release(waiter, withdraw));
            }
            other => {
                return Some(
                    self.door
                        .handle(other, self.peer)
                        .map_or_else(|error| Response::Error(format!("{error:#}")), Response::Ok),
                );
            }
        }
        Some(Response::Ok(().into()))
    }

    /// `None` when the response comes later.
    fn decide(
        self: &Arc<Self>,
        number: u64,
        Decide { mut call, trace, waited_ms }: Decide,
    ) -> Option<Response> {
        if is_wrapper(&call.tool) {
            return Some(Response::Permit(None));
        }
        call.receiver = self.door.receivers.of(&call);
        let hold = match self.door.guard.admit(&mut call, &trace) {
            Admission::Permit(permit) => return Some(self.conclude(&call, Ok(permit))),
            Admission::Refusal(refusal) => return Some(self.conclude(&call, Err(refusal))),
            Admission::Held(hold) => hold,
        };
        let (this, waiter) = (self.clone(), Arc::<Waiter>::default());
        self.waiters.lock().insert(number, waiter.clone());
        self.send(number, &Response::Held(hold.id.clone()));
        let waiting = spawn(move || {
            let result =
                this.door.guard.wait(*hold, &mut call, &trace, Duration::from_millis(waited_ms), &waiter);
            this.waiters.lock().remove(&number);
            this.send(number, &this.conclude(&call, result));
        });
        waiting.err().map(|error| Response::Error(format!("it cannot wait for its approval: {error}")))
    }

    fn conclude(&self, call: &Call, result: Result<Permit, Refusal>) -> Response {
        match result {
            Ok(permit) => {
                self.door.receivers.typed(call);
                Response::Permit(Some(permit.decision()))
            }
            Err(Refusal(message)) => Response::Refusal(message),
        }
    }

    fn check_in(&self, pid: Option<u32>) {
        let (mut own, mut all) = (self.checked_in.lock(), self.door.checked_in.lock());
        if let Some(index) = all.iter().position(|known| Some(*known) == *own) {
            all.swap_remove(index);
        }
        all.extend(pid);
        *own = pid;
    }

    fn send(&self, number: u64, response: &Response) {
        if number == 0 {
            if let Response::Error(error) = response {
                let _ = writeln!(io::stderr(), "creel: a report from the plugin was lost: {error}");
            }
            return;
        }
        let line = format!("{number} {}\n", serde_json::json!(response));
        let mut writer = self.writer.lock();
        if writer.write_all(line.as_bytes()).is_err() {
            let _ = writer.shutdown(std::net::Shutdown::Both);
        }
    }
}

/// The next line, and whether it is within [`MAX_LINE_BYTES`]. The rest of a longer one is dropped.
pub fn read_line(reader: &mut impl BufRead) -> io::Result<Option<(Vec<u8>, bool)>> {
    let mut line = Vec::new();
    reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
    let is_whole = line.len() <= MAX_LINE_BYTES || line.ends_with(b"\n");
    if !is_whole {
        reader.skip_until(b'\n')?;
        line.truncate(32);
    }
    Ok((!line.is_empty()).then_some((line, is_whole)))
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("socket".into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}
