//! Group commit. A caller that finds nobody writing writes all that is queued, on its own thread.

use std::mem;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::batch::Sealed;
use crate::error::Result;
use crate::home::Home;
use crate::writer::Writer;

pub(crate) struct Queue {
    pub(crate) writer: Mutex<Writer>,
    home: Home,
    line: Mutex<Line>,
    group_done: Condvar,
    /// Wakes [`Self::keep_up`].
    stirred: Condvar,
    /// The size of the head in the `checkpoint` file.
    published: Mutex<u64>,
    last_write: Mutex<Result<()>>,
}

/// Proof that a batch is signed and on disk.
#[derive(Debug)]
pub struct Receipt {
    first_seq: u64,
}

impl Receipt {
    /// The sequence number of the batch's first entry; the others follow it.
    pub fn first_seq(&self) -> u64 {
        self.first_seq
    }
}

#[derive(Default)]
struct Line {
    batches: Vec<Sealed>,
    /// For each batch, where its caller waits for the first sequence number, if one does.
    tickets: Vec<Option<Ticket>>,
    /// The size of the batches that nobody waits for.
    deferred_bytes: usize,
    has_leader: bool,
    /// A group was written since the last tick.
    busy: bool,
    /// [`Queue::keep_up`] is ticking, and needs no waking.
    ticking: bool,
    closing: bool,
}

type Ticket = Arc<OnceLock<Result<u64>>>;

impl Line {
    fn push(&mut self, batch: Sealed, ticket: Option<Ticket>) {
        self.deferred_bytes += if ticket.is_none() { batch.bytes() } else { 0 };
        self.batches.push(batch);
        self.tickets.push(ticket);
    }

    fn take(&mut self) -> (Vec<Sealed>, Vec<Option<Ticket>>) {
        self.deferred_bytes = 0;
        (mem::take(&mut self.batches), mem::take(&mut self.tickets))
    }
}

impl Queue {
    pub(crate) fn new(home: Home, writer: Writer) -> Self {
        Self {
            writer: Mutex::new(writer),
            home,
            line: Mutex::default(),
            group_done: Condvar::new(),
            stirred: Condvar::new(),
            published: Mutex::new(0),
            last_write: Mutex::new(Ok(())),
        }
    }

    pub(crate) fn commit(&self, batch: Sealed) -> Result<Receipt> {
        let ticket = Ticket::default();
        let mut line = self.line.lock();
        line.push(batch, Some(ticket.clone()));
        loop {
            match ticket.get() {
                Some(result) => return result.clone().map(|first_seq| Receipt { first_seq }),
                None if line.has_leader => self.group_done.wait(&mut line),
                None => self.lead(&mut line),
            }
        }
    }

    pub(crate) fn commit_later(&self, batch: Sealed) -> Result<()> {
        let mut line = self.line.lock();
        if line.deferred_bytes + batch.bytes() > MAX_DEFERRED_BYTES {
            drop(line);
            return self.commit(batch).map(drop);
        }
        line.push(batch, None);
        self.stir(&mut line);
        Ok(())
    }

    /// Returns once all that was queued before is on disk.
    pub(crate) fn drain(&self) -> Result<()> {
        let line = self.line.lock();
        let is_idle = line.batches.is_empty() && !line.has_leader;
        drop(line);
        if is_idle { Ok(()) } else { self.commit(Sealed::default()).map(drop) }
    }

    /// Brings the `checkpoint` file up to the last synced head.
    pub(crate) fn publish(&self) -> Result<()> {
        let mut published = self.published.lock();
        let head = self.writer.lock().synced_head().clone();
        if head.checkpoint().size > *published {
            self.home.write_checkpoint(&head)?;
            *published = head.checkpoint().size;
        }
        Ok(())
    }

    /// Writes deferred batches and the `checkpoint` file until [`Self::close`]. Sleeps while idle.
    /// Calls `on_growth` at each tick that follows a write.
    pub(crate) fn keep_up(&self, on_growth: impl Fn()) {
        let mut published_at = Instant::now();
        let mut line = self.line.lock();
        while !line.closing {
            if !line.ticking {
                self.stirred.wait(&mut line);
                continue;
            }
            self.stirred.wait_for(&mut line, TICK);
            if !line.has_leader && !line.batches.is_empty() {
                self.lead(&mut line);
            }
            if line.busy {
                on_growth();
            }
            line.ticking = mem::take(&mut line.busy) || !line.batches.is_empty();
            if !line.ticking || published_at.elapsed() > MAX_CHECKPOINT_AGE {
                // A stale copy is still a true one, and the next commit brings another try.
                let _ = MutexGuard::unlocked(&mut line, || self.publish());
                published_at = Instant::now();
            }
        }
    }

    pub(crate) fn last_write(&self) -> Result<()> {
        self.last_write.lock().clone()
    }

    pub(crate) fn close(&self) {
        self.line.lock().closing = true;
        self.stirred.notify_one();
    }

    fn lead(&self, line: &mut MutexGuard<Line>) {
        line.has_leader = true;
        let (batches, tickets) = line.take();
        let unwritten = MutexGuard::unlocked(line, || self.write_group(batches, tickets));
        if !unwritten.is_empty() {
            let (newer, tickets) = line.take();
            let in_order =
                unwritten.into_iter().map(|batch| (batch, None)).chain(newer.into_iter().zip(tickets));
            in_order.for_each(|(batch, ticket)| line.push(batch, ticket));
        }
        line.has_leader = false;
        line.busy = true;
        self.group_done.notify_all();
        self.stir(line);
    }

    /// Answers every ticket. Gives back the deferred batches if they were not written.
    fn write_group(&self, mut batches: Vec<Sealed>, tickets: Vec<Option<Ticket>>) -> Vec<Sealed> {
        let mut writer = self.writer.lock();
        let mut seq = writer.head().tree.size();
        let appended = writer.append(&mut batches, None);
        let result = appended.clone().and_then(|()| writer.sync());
        self.last_write.lock().clone_from(&result);
        drop(writer);
        let mut unwritten = Vec::new();
        for (batch, ticket) in batches.into_iter().zip(tickets) {
            let first_seq = seq;
            seq += batch.entries.len() as u64;
            match ticket {
                Some(ticket) => drop(ticket.set(result.clone().map(|()| first_seq))),
                None if appended.is_err() => unwritten.push(batch),
                None => {}
            }
        }
        unwritten
    }

    fn stir(&self, line: &mut Line) {
        if !mem::replace(&mut line.ticking, true) {
            self.stirred.notify_one();
        }
    }
}

/// How long a deferred batch waits for a group to ride with.
const TICK: Duration = Duration::from_millis(200);

/// A daemon that is never idle still refreshes the `checkpoint` file this often.
const MAX_CHECKPOINT_AGE: Duration = Duration::from_secs(5);

/// Bounds memory while the disk is slow or full. Past it, deferring blocks like a commit.
const MAX_DEFERRED_BYTES: usize = 4 << 20;
