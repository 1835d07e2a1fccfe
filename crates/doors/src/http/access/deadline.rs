//! When something that gives access ends.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// It passes by either of two clocks: the time of day can be set back, and the steady one stops while the machine sleeps.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub(super) wall: Timestamp,
    pub(super) steady: Instant,
}

impl Deadline {
    pub(super) fn after(life: Duration) -> Self {
        Self { wall: Timestamp::now() + life, steady: Instant::now() + life }
    }

    pub(crate) fn at(wall: Timestamp) -> Self {
        let left: Duration = Timestamp::now().duration_until(wall).try_into().unwrap_or_default();
        Self { wall, steady: Instant::now() + left }
    }

    pub(crate) fn has_passed(self) -> bool {
        self.wall <= Timestamp::now() || self.steady <= Instant::now()
    }
}
