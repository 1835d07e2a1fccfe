//! One thread for each connection. It decides calls itself, so that a decision crosses no thread;
//! only a held call gets a thread of its own.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use creel_guard::{Admission, Refusal, Trace, Waiter};
use creel_policy::{Call, own_tools};
use parking_lot::Mutex;

use super::protocol::{Decide, Response};
use super::remote::Remote;
use super::sandboxes::{Conclusion, Next, Work};
use super::{Door, Request};
use crate::mcp::Vouched;
use crate::openclaw::{News, PLUGIN_VERSION, ensure_gateway, ensure_owner, is_wrapper};
use crate::{hooks, process};

/// Twice the longest command, which leaves room for JSON's escapes.
pub const MAX_LINE_BYTES: usize = 32 << 20;
/// Room for the deepest nesting that the analysis follows. Only what is used takes memory.
pub const STACK_BYTES: usize = 32 << 20;
/// A client that reads nothing for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// On one remote connection. Each has a thread.
const MAX_WAITERS: usize = 64;

const MISMATCH: &str = "After an upgrade, run `creel setup` and restart the Gateway";
const FAILED: &str = "Creel failed on it; the daemon's log has the details";

pub(super) fn serve_remote(door: Arc<Door>, remote: Arc<Remote>) -> io::Result<()> {
    spawn(move || {
        let _ = Connection::serve(door, &remote.stream, Some(remote.clone()));
        remote.close();
    })
}

pub(super) struct Connection {
    door: Arc<Door>,
    peer: Option<u32>,
    remote: Option<Arc<Remote>>,
    writer: Mutex<UnixStream>,
    /// Held calls, by the number of their request.
    waiters: Mutex<HashMap<u64, Arc<Waiter>>>,
    checked_in: Mutex<Option<(u32, bool)>>,
    subscription: Mutex<Option<Arc<Sender<News>>>>,
    /// For a wrapped Gateway, the rules that it runs under.
    overlay: OnceLock<String>,
}

impl Connection {
    pub(super) fn serve(door: Arc<Door>, stream: &UnixStream, remote: Option<Arc<Remote>>) -> io::Result<()> {
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let (peer, writer) = (process::peer(stream), stream.try_clone()?.into());
        let this = Arc::new(Self {
            door,
            peer,
            remote,
            writer,
            waiters: Mutex::default(),
            checked_in: Mutex::default(),
            subscription: Mutex::default(),
            overlay: OnceLock::new(),
        });
        let mut reader = BufReader::with_capacity(32 << 10, stream);
        while let Ok(Some((line, is_whole))) = read_line(&mut reader) {
            let (number, json) =
                line.split_at(line.iter().take(24).position(|byte| *byte == b' ').unwrap_or(0));
            let Ok(number) = String::from_utf8_lossy(number).parse() else { break };
            this.door.notifiers.void_links_in(&this.door.guard, json);
            // A fault in reading one call must refuse that call, and not end the guard.
            let response = catch_unwind(AssertUnwindSafe(|| match serde_json::from_slice(json) {
                _ if !is_whole => Some(Response::Error(format!(
                    "it is larger than the limit of {} MiB; split it",
                    MAX_LINE_BYTES >> 20
                ))),
                Ok(request) => this.handle(number, request),
                Err(error) => Some(Response::Error(format!("it cannot be read: {error}. {MISMATCH}"))),
            }));
            let response = response.unwrap_or_else(|_| Some(Response::Error(FAILED.into())));
            response.inspect(|response| this.send(number, response));
        }
        this.check_in(None);
        this.waiters.lock().values().for_each(|waiter| this.door.guard.release(waiter, false));
        Ok(())
    }

    /// `None` when the response comes later.
    fn handle(self: &Arc<Self>, number: u64, request: Request) -> Option<Response> {
        let (door, done) = (&self.door, Ok(Next::Done(Response::Ok(().into()))));
        let mut waited = Duration::ZERO;
        if let Request::Decide(decide) = &request {
            waited = Duration::from_millis(decide.waited_ms);
        }
        let is_about_connection = matches!(request, Request::CheckIn { .. } | Request::Release { .. });
        let next = match request {
            _ if let Some(remote) = self.remote.as_ref().filter(|_| !is_about_connection) => {
                remote.handle(door, request)
            }
            Request::Decide(decide) => Ok(self.decide(*decide)),
            Request::Hook(fired) => door.hook(&fired, self.peer).map(|(next, skipped)| {
                waited = skipped;
                next
            }),
            Request::Device(order) => door.obey_device_order(order, self.peer),
            Request::UseDevice(asked) => ensure_gateway(self.peer).map(|()| {
                let Call { tool, params, agent, session, sender, channel, workspace, .. } = asked.call;
                let call =
                    Call { tool, params, agent, session, sender, channel, workspace, ..Call::default() };
                let overlay = self.overlay.get().cloned().unwrap_or_default();
                door.take_device_call(
                    call,
                    Trace { call_id: asked.trace.call_id, overlay, ..Trace::default() },
                )
            }),
            Request::Think(task) => ensure_owner(&door.home, self.peer).map(|()| {
                Next::Work(Box::new(move |door, waiter, tell| {
                    Ok(serde_json::json!(door.think(&task, false, waiter, tell)?))
                }))
            }),
            Request::Launch(launching) => door.launch(*launching, self.peer),
            Request::StartChild { ticket, argv, folder } => door.start_child(&ticket, &argv, folder),
            Request::Route { ticket, host, port } => door.route(*ticket, &host, port),
            Request::Within(overlay) => {
                self.overlay.get_or_init(|| overlay);
                done
            }
            Request::CheckIn { pid, active, version } => {
                // The peer of a wrapped Gateway's connection is its supervisor.
                let pid = self.peer.filter(|_| self.overlay.get().is_none()).unwrap_or(pid);
                self.check_in(active.then_some((pid, version.as_ref() == Some(&PLUGIN_VERSION))));
                done
            }
            Request::Release { request, withdraw } => {
                let waiter = self.waiters.lock().get(&request).cloned();
                waiter.inspect(|waiter| door.guard.release(waiter, withdraw));
                done
            }
            other => door.handle(other, self.peer).map(|value| Next::Done(Response::Ok(value))),
        };
        match next {
            Ok(Next::Done(response)) => Some(response),
            Ok(Next::Admit(asked, conclude)) => self.admit(number, *asked, waited, conclude),
            Ok(Next::Work(work)) => self.work(number, work),
            Err(error) => Some(failure(error)),
        }
    }

    fn decide(&self, Decide { mut call, mut trace, voucher, client, .. }: Decide) -> Next {
        if is_wrapper(&call.tool) {
            return Next::Done(Response::Permit(None));
        }
        if let Some(settled) = self.door.settle_device_call(&mut call) {
            return settled.into();
        }
        if let Some(client) = client.as_deref().and_then(crate::hooks::client) {
            client.admit_notes(&self.door.home, &mut call);
        }
        let starts_here = call.is_local_exec();
        (call.wants, call.elsewhere) = (None, None);
        call.is_unconfined = starts_here && (call.is_unconfined || self.door.guard.ability().is_err());
        self.door.complete(&mut call);
        (trace.overlay, trace.takes_cuts) = (self.overlay.get().cloned().unwrap_or_default(), true);
        // A command could claim to be any session.
        let voucher = voucher.filter(|_| {
            own_tools::is_own(&call.tool) && self.peer.is_some() && ensure_gateway(self.peer).is_ok()
        });
        trace.is_vouched = voucher.is_some();
        if call.tool == own_tools::DISPATCH_HELPER {
            let refusal =
                || Response::Refusal("Only Creel's plugin in a Gateway on its machine can dispatch.".into());
            return Next::Done(
                voucher.map_or_else(refusal, |voucher| self.door.propose(&voucher, call, trace)),
            );
        }
        let conclude: Conclusion = Box::new(move |door, call, trace, admitted| match admitted {
            Ok(permit) => {
                let response = Response::of_permit(&permit, &call);
                door.note_permit(&permit, &call, &trace);
                // A harness with a shell of its own never comes for its permit, and no other command may.
                if starts_here && (!call.is_unconfined || door.guard.ability().is_err()) {
                    door.permits.keep(permit, call, trace);
                } else if let Some(voucher) = voucher {
                    door.vouchers.keep(voucher, Vouched { permit, call, trace });
                } else {
                    door.proxy.permits.keep(permit, call);
                }
                Ok(response)
            }
            Err(Refusal(message)) => Ok(Response::Refusal(message)),
        });
        Next::Admit(Box::new((call, trace)), conclude)
    }

    fn admit(
        self: &Arc<Self>,
        number: u64,
        (mut call, trace): (Call, Trace),
        waited: Duration,
        conclude: Conclusion,
    ) -> Option<Response> {
        let admitted = match self.door.guard.admit(&mut call, &trace) {
            Admission::Permit(permit) => Ok(permit),
            Admission::Refusal(refusal) => Err(refusal),
            Admission::Held(_) if self.remote.is_some() && !self.has_room_for(number) => {
                return Some(Response::Error(format!(
                    "it is held, and at most {MAX_WAITERS} calls may wait"
                )));
            }
            Admission::Held(hold) => {
                let (this, waiter) = (self.clone(), Arc::<Waiter>::default());
                self.waiters.lock().insert(number, waiter.clone());
                self.send(number, &Response::Held(hold.id.clone()));
                let waiting = spawn(move || {
                    if call.session.as_deref().is_some_and(hooks::owns) && !waited.is_zero() {
                        this.door.await_review(&hold.id, hooks::REVIEW_PATIENCE);
                    }
                    let admitted = this.door.guard.wait(*hold, &mut call, &trace, waited, &waiter);
                    this.waiters.lock().remove(&number);
                    this.send(number, &conclude(&this.door, call, trace, admitted).unwrap_or_else(failure));
                });
                return waiting
                    .err()
                    .map(|error| Response::Error(format!("it cannot wait for its approval: {error}")));
            }
        };
        Some(conclude(&self.door, call, trace, admitted).unwrap_or_else(failure))
    }

    fn work(self: &Arc<Self>, number: u64, work: Work) -> Option<Response> {
        if !self.has_room_for(number) {
            return Some(Response::Error(format!("at most {MAX_WAITERS} calls may wait")));
        }
        let (this, telling) = (self.clone(), Arc::downgrade(self));
        let waiter = Arc::new(Waiter::telling(move |hold| {
            telling.upgrade().inspect(|this| this.send(number, &Response::Held(hold.id.clone())));
        }));
        self.waiters.lock().insert(number, waiter.clone());
        let working = spawn(move || {
            let tell = |step| this.send(number, &Response::Step(step));
            let done = catch_unwind(AssertUnwindSafe(|| work(&this.door, &waiter, &tell)));
            this.waiters.lock().remove(&number);
            let done = done.unwrap_or_else(|_| Err(anyhow::anyhow!(FAILED)));
            this.send(number, &done.map_or_else(failure, Response::Ok));
        });
        working.err().map(|error| Response::Error(format!("it cannot be started: {error}")))
    }

    fn has_room_for(&self, number: u64) -> bool {
        let waiters = self.waiters.lock();
        waiters.len() < MAX_WAITERS && !waiters.contains_key(&number)
    }

    fn check_in(self: &Arc<Self>, gateway: Option<(u32, bool)>) {
        let prefix = self.remote.as_ref().map_or("", |remote| remote.prefix());
        *self.subscription.lock() = gateway.map(|_| {
            let ((sender, news), this) =
                (self.door.newsroom.subscribe(prefix, || self.door.guard.holds()), self.clone());
            let _ = spawn(move || {
                let own = |news| match &this.remote {
                    Some(remote) => remote.news(news),
                    None => Some(news),
                };
                news.iter().filter_map(own).for_each(|news| this.write(0, &news));
            });
            sender
        });
        if let Some(remote) = &self.remote {
            return remote.check_in(gateway.is_some());
        }
        let (mut own, mut all) = (self.checked_in.lock(), self.door.checked_in.lock());
        if let Some(index) = all.iter().position(|known| Some(*known) == *own) {
            all.swap_remove(index);
        }
        all.extend(gateway);
        *own = gateway;
    }

    fn send(&self, number: u64, response: &Response) {
        if number == 0 {
            if let Response::Error(error) = response {
                let _ = writeln!(io::stderr(), "creel: a report was lost: {error}");
            }
            return;
        }
        self.write(number, response);
    }

    fn write(&self, number: u64, message: &impl serde::Serialize) {
        let line = format!("{number} {}\n", serde_json::to_string(message).unwrap_or_default());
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

fn failure(error: anyhow::Error) -> Response {
    Response::Error(format!("{error:#}"))
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("socket".into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}
