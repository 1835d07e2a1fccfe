//! What makes a large record quick to browse: counts over time, sessions, and text to search.
//!
//! It is derived from the record and kept in a file of its own, so no call waits for it and it can be thrown
//! away at any time. Entries that a query returns always come from the record itself.

mod audience;
mod behaviour;
mod body;
mod counts;
mod feed;
mod file;
mod follower;
mod lists;
mod page;
mod search;
mod sessions;
mod texts;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use creel_record::Entry;
use parking_lot::{Mutex, MutexGuard};

pub use audience::{Audience, Speaker};
pub use behaviour::{Agent, Checkpoint, Conduct, Counts, Ending, HOUR_MS, IDLE_MS, Summary, Whose};
pub(crate) use body::{Body, cut};
pub use counts::{MAX_STEPS, Period, Statistics, Verdicts};
use feed::Portion;
use file::Open;
pub(crate) use follower::Bell;
pub use lists::Passage;
pub use page::{MAX_PAGE, Page, Paging, Progress};
pub use search::{Hit, MAX_SEARCH_BYTES, excerpt};
pub(crate) use search::{checked, hit};
pub use sessions::Session;
pub(crate) use texts::fold;

use crate::error::Result;
use crate::home::Home;
use crate::keys::Hasher;

/// About 20 ms of work.
const QUERY_SLICES: usize = 4;

/// A query leaves a longer backlog to the index's own thread, since it could not finish it.
const QUERY_BACKLOG: u64 = 4000;

type Listener = Box<dyn Fn(Progress) + Send + Sync>;

/// Shared between threads. Every query blocks, and first takes in what was just committed.
pub struct Index {
    home: Home,
    path: PathBuf,
    hasher: Hasher,
    /// `None` until it is first needed, and after it was thrown away.
    open: Mutex<Option<Open>>,
    listeners: Mutex<Vec<Listener>>,
    pub(crate) bell: Bell,
    is_followed: AtomicBool,
    /// A query began or ended since the index's thread last looked.
    was_asked: AtomicBool,
}

impl Index {
    pub(crate) fn new(home: Home, hasher: Hasher) -> Self {
        Self {
            path: home.folder().join("index.db"),
            home,
            hasher,
            open: Mutex::default(),
            listeners: Mutex::default(),
            bell: Bell::default(),
            is_followed: AtomicBool::new(false),
            was_asked: AtomicBool::new(false),
        }
    }

    pub fn progress(&self) -> Result<Progress> {
        self.query(|open| Ok(open.progress))
    }

    pub fn statistics(&self, period: &Period) -> Result<Statistics> {
        self.query(|open| counts::statistics(open, period))
    }

    /// The subagents of `parent`, or else the sessions that have no parent. A subagent's activity counts as its parent's.
    pub fn sessions(&self, parent: Option<&str>, paging: Paging) -> Result<Page<Session>> {
        self.query(|open| match self.scope(open, parent)? {
            Scope::Nothing => Ok(Page::empty(open.progress)),
            Scope::Everything => sessions::list(open, None, paging),
            Scope::Session(parent) => sessions::list(open, Some(parent), paging),
        })
    }

    /// Here and below, a session is named by its id or its key.
    pub fn session(&self, name: &str) -> Result<Option<Session>> {
        self.query(|open| self.find(open, name)?.map(|number| sessions::get(open, number)).transpose())
    }

    /// The session that started it, or the one that started that, and so on; or else itself.
    pub fn root(&self, name: &str) -> Result<Option<Session>> {
        self.query(|open| self.find(open, name)?.map_or(Ok(None), |number| sessions::root(open, number)))
    }

    pub fn timeline(&self, session: &str, paging: Paging) -> Result<Page<Entry<'static>>> {
        self.query(|open| match self.find(open, session)? {
            Some(number) => lists::of_session(open, number, paging),
            None => Ok(Page::empty(open.progress)),
        })
    }

    /// Up to `limit` of the session's entries, from the number `from` on.
    pub fn passage(&self, session: &str, from: u64, limit: usize) -> Result<Passage> {
        self.query(|open| match self.find(open, session)? {
            Some(number) => lists::passage(open, number, from, Paging::first(limit)),
            None => Ok(Passage::default()),
        })
    }

    pub fn latest(&self, kind: &str, paging: Paging) -> Result<Page<Entry<'static>>> {
        self.query(|open| lists::of_kind(open, kind, paging))
    }

    /// A page's worth of entries from `first` on, oldest first, whether or not they are indexed yet.
    pub fn entries_from(&self, first: u64) -> Result<Vec<Entry<'static>>> {
        self.query(|open| Ok(lists::read(open, first..open.progress.total, Paging::first(MAX_PAGE))?.items))
    }

    pub fn entry(&self, seq: u64) -> Result<Option<Entry<'static>>> {
        self.query(|open| open.record.entry(seq))
    }

    /// The entries that hold `text` literally, in any case.
    pub fn search(&self, text: &str, session: Option<&str>, paging: Paging) -> Result<Page<Hit>> {
        let wanted = search::checked(text)?;
        self.query(|open| match self.scope(open, session)? {
            Scope::Nothing => Ok(Page::empty(open.progress)),
            Scope::Everything => search::search(open, &wanted, None, paging),
            Scope::Session(number) => search::search(open, &wanted, Some(number), paging),
        })
    }

    /// As [`Self::search`], in the sessions whose root `admits` takes. It must not ask the index.
    pub fn search_where(
        &self,
        text: &str,
        admits: impl Fn(&Session) -> bool,
        paging: Paging,
    ) -> Result<Page<Entry<'static>>> {
        let wanted = search::checked(text)?;
        self.query(|open| search::search_where(open, &wanted, &admits, paging))
    }

    /// Calls `listener` on the index's own thread whenever that has caught up with new entries.
    pub fn listen(&self, listener: impl Fn(Progress) + Send + Sync + 'static) {
        self.listeners.lock().push(Box::new(listener));
    }

    /// Deletes the files. It is the one sure way to leave nothing of an erased body in them.
    pub(crate) fn discard(&self) -> Result<()> {
        let mut open = self.open.lock();
        *open = None;
        self.bell.ring();
        file::remove(&self.path)
    }

    /// Runs `work` while the index has no file open, its own or the record's.
    pub(crate) fn while_closed<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut open = self.open.lock();
        *open = None;
        work()
    }

    fn query<T>(&self, read: impl Fn(&Open) -> Result<T>) -> Result<T> {
        self.was_asked.store(true, Relaxed);
        let longest_backlog = if self.is_followed.load(Relaxed) { QUERY_BACKLOG } else { u64::MAX };
        let result = self.after_feeding(Portion { slices: QUERY_SLICES, longest_backlog }, read);
        self.was_asked.store(true, Relaxed);
        result
    }

    fn after_feeding<T>(&self, portion: Portion, read: impl Fn(&Open) -> Result<T>) -> Result<T> {
        let mut open = self.open.lock();
        let mut attempt = |afresh| read(self.advance(&mut open, portion, afresh)?);
        let result = match attempt(false) {
            Err(error) if file::is_damage(&error, &self.path) => attempt(true),
            result => result,
        };
        // A backlog is indexed slice after slice, and a waiting query goes before the next one.
        MutexGuard::unlock_fair(open);
        result
    }

    /// Takes in new entries, starting over if the record no longer says what was indexed.
    fn advance<'a>(&self, slot: &'a mut Option<Open>, portion: Portion, afresh: bool) -> Result<&'a Open> {
        let kept = match slot.take() {
            _ if afresh => None,
            None => Open::existing(&self.home, &self.path)?,
            open => open,
        };
        let (feed, create) =
            (|open| feed::feed(open, portion, &self.hasher), || Open::create(&self.home, &self.path));
        let open = match kept.map(feed).transpose()?.flatten() {
            Some(open) => open,
            // Only an erasure in this very moment makes a new index stale.
            None => feed(create()?)?.map_or_else(create, Ok)?,
        };
        if !open.progress.is_complete() {
            self.bell.ring();
        }
        Ok(slot.insert(open))
    }

    fn find(&self, open: &Open, name: &str) -> Result<Option<u32>> {
        sessions::find(open, name, &self.hasher.pseudonym(name))
    }

    fn scope(&self, open: &Open, session: Option<&str>) -> Result<Scope> {
        let Some(name) = session else { return Ok(Scope::Everything) };
        Ok(self.find(open, name)?.map_or(Scope::Nothing, Scope::Session))
    }
}

enum Scope {
    Everything,
    Session(u32),
    /// The session is not known.
    Nothing,
}
