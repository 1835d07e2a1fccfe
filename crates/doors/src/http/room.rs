//! Room for connections. When there is none, the one that has kept the server waiting longest makes way, so that
//! clients which stall cannot keep others out.

use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::Extensions;
use futures_util::future::select;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

pub(crate) struct Room {
    capacity: Capacity,
    occupants: Mutex<Occupants>,
    freed: Notify,
}

pub(crate) struct Capacity {
    pub(crate) open: usize,
    /// Of those, how many may be without a request that is being served.
    pub(crate) idle: usize,
    /// None is dropped sooner, so a burst of clients that are merely many only queues.
    pub(crate) grace: Duration,
}

#[derive(Default)]
struct Occupants {
    open: usize,
    admitted: u64,
    /// By since when, and by number. Each has the signal that drops it.
    idle: BTreeMap<(Instant, u64), Arc<Notify>>,
}

/// One connection's. It is an extension of each of its requests.
pub(crate) struct Seat {
    room: Arc<Room>,
    number: u64,
    idle_since: Mutex<Instant>,
    dismissal: Arc<Notify>,
}

/// A response's body, after which its connection is idle.
pub(super) struct LastWord {
    pub(super) body: Body,
    pub(super) seat: Arc<Seat>,
}

impl Room {
    pub(crate) fn new(capacity: Capacity) -> Arc<Self> {
        Arc::new(Self { capacity, occupants: Mutex::default(), freed: Notify::new() })
    }

    /// Waits for a seat, and then runs `converse` in the background until it ends or must make way.
    pub(crate) async fn admit<Conversation: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        converse: impl FnOnce(Arc<Seat>) -> Conversation,
    ) {
        let number = loop {
            let freed = self.freed.notified();
            match self.enter() {
                Ok(number) => break number,
                Err(pause) => _ = timeout(pause, freed).await,
            }
        };
        let (idle_since, dismissal) = (Mutex::new(Instant::now()), Arc::default());
        let seat = Arc::new(Seat { room: self.clone(), number, idle_since, dismissal });
        seat.fall_idle();
        let conversation = converse(seat.clone());
        tokio::spawn(async move { _ = select(pin!(seat.dismissal.notified()), pin!(conversation)).await });
    }

    /// Gives a number, or else how long to wait at most before trying again.
    fn enter(&self) -> Result<u64, Duration> {
        let (mut occupants, Capacity { open, idle, grace }) = (self.occupants.lock(), &self.capacity);
        if occupants.open < *open && occupants.idle.len() < *idle {
            occupants.open += 1;
            occupants.admitted += 1;
            return Ok(occupants.admitted);
        }
        let oldest = occupants.idle.first_entry().ok_or(*grace)?;
        if let Some(left) = grace.checked_sub(oldest.key().0.elapsed()) {
            return Err(left);
        }
        oldest.remove().notify_one();
        Err(*grace)
    }
}

impl Seat {
    /// Keeps a request's connection until its response has been given.
    pub(crate) fn keep(request: &Extensions) {
        request.get::<Arc<Self>>().inspect(|seat| seat.end_idleness());
    }

    fn end_idleness(&self) {
        let since = self.idle_since.lock();
        self.room.occupants.lock().idle.remove(&(*since, self.number));
        self.room.freed.notify_waiters();
    }

    fn fall_idle(&self) {
        let (mut since, mut occupants) = (self.idle_since.lock(), self.room.occupants.lock());
        occupants.idle.remove(&(*since, self.number));
        *since = Instant::now();
        occupants.idle.insert((*since, self.number), self.dismissal.clone());
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.room.occupants.lock().open -= 1;
        self.end_idleness();
    }
}

impl HttpBody for LastWord {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(task)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for LastWord {
    fn drop(&mut self) {
        self.seat.fall_idle();
    }
}
