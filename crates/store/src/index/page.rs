//! Lists that are read a page at a time, newest first.

/// The most items that a page holds.
pub const MAX_PAGE: usize = 200;

/// How much of the record an answer covers: always its oldest entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub indexed: u64,
    pub total: u64,
}

impl Progress {
    pub fn is_complete(self) -> bool {
        self.indexed >= self.total
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Paging {
    /// Only what is older than the entry with this number.
    pub before: Option<u64>,
    /// Kept between 1 and [`MAX_PAGE`].
    pub limit: usize,
}

impl Paging {
    pub fn first(limit: usize) -> Self {
        Self { before: None, limit }
    }

    /// As a number that SQLite can hold.
    pub(super) fn end(self) -> u64 {
        self.before.unwrap_or(u64::MAX).min(i64::MAX as u64)
    }

    pub(super) fn size(self) -> usize {
        self.limit.clamp(1, MAX_PAGE)
    }
}

#[derive(Clone, Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `before` of the next page, if there is one.
    pub next: Option<u64>,
    pub progress: Progress,
}

impl<T> Page<T> {
    pub(super) fn empty(progress: Progress) -> Self {
        Self { items: Vec::new(), next: None, progress }
    }
}

/// Fills a page. It ends early once large bodies were read for it.
pub(super) struct Filling<T> {
    pub(super) page: Page<T>,
    size: usize,
    last: u64,
    bytes_read: usize,
}

impl<T> Filling<T> {
    pub(super) fn new(paging: Paging, progress: Progress) -> Self {
        Self { page: Page::empty(progress), size: paging.size(), last: paging.end(), bytes_read: 0 }
    }

    /// Called when there is one more item. If that has no room, it will start the next page.
    pub(super) fn has_room(&mut self) -> bool {
        let has_room = self.page.items.len() < self.size && self.bytes_read < MAX_BYTES_READ;
        self.page.next = (!has_room).then_some(self.last);
        has_room
    }

    pub(super) fn add(&mut self, seq: u64, item: Option<T>, bytes_read: usize) {
        self.page.items.extend(item);
        self.last = seq;
        self.bytes_read += bytes_read;
    }
}

const MAX_BYTES_READ: usize = 4 << 20;
