//! What keeps a clock that is set from lengthening an approval, or from ageing what is kept.

use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

/// Both go on while the machine sleeps.
#[cfg(target_os = "linux")]
const UPTIME: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const UPTIME: ClockId = ClockId::Monotonic;

/// Time servers step a clock by less.
const SLACK: SignedDuration = SignedDuration::from_secs(10);

/// In milliseconds.
pub(crate) fn uptime() -> i64 {
    let time = clock_gettime(UPTIME);
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

/// Whether the clock has been set back to before this time. Nobody can then tell how long ago it was.
pub(crate) fn is_yet_to_come(past: Option<Timestamp>) -> bool {
    past.is_some_and(|past| Timestamp::now().duration_until(past) > SLACK)
}

/// The clock's time in Unix milliseconds, less what it was set forward by since this was first asked.
pub(crate) fn surely_reached() -> i64 {
    static BOOTED: OnceLock<i64> = OnceLock::new();
    let now = Timestamp::now().as_millisecond();
    now.min(BOOTED.get_or_init(|| now - uptime()) + uptime())
}
