//! What keeps a clock that is set from lengthening an approval, or from ageing what is kept.

use std::sync::OnceLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

/// Both go on while the machine sleeps.
#[cfg(target_os = "linux")]
const UPTIME: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const UPTIME: ClockId = ClockId::Monotonic;

/// Time servers step a clock by less.
const SLACK: SignedDuration = SignedDuration::from_secs(10);

/// A machine may boot with any time, and has heard from a time server by then.
const SETTLING: Duration = Duration::from_mins(10);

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

/// What is from before this time is surely older than `age`.
pub(crate) fn surely_older(age: Duration) -> i64 {
    older_at(age, surely_reached(), uptime())
}

fn older_at(age: Duration, now: i64, uptime: i64) -> i64 {
    let millis = |time: Duration| time.as_millis().try_into().unwrap_or(i64::MAX);
    if uptime < millis(age.min(SETTLING)) { 0 } else { now.saturating_sub(millis(age)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_old_by_the_clock_of_a_machine_that_has_just_booted() {
        let (day, now) = (Duration::from_hours(24), 4_000_000_000_000);
        assert_eq!(older_at(day, now, 30_000), 0);
        assert_eq!(older_at(day, now, 600_000), now - 86_400_000);
        assert_eq!(older_at(Duration::ZERO, now, 30_000), now);
    }
}
