//! The time that ledgers go by. It follows the machine's uptime, so setting the clock neither refills a budget nor
//! ages evidence. Only across a reboot does it take the clock's word.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::uptime;

/// For tests, names a file with the seconds that have passed, and then perhaps those by which the clock is wrong.
const SHIFT_VARIABLE: &str = "CREEL_CLOCK_FILE";

/// What the machine says of the time, in milliseconds.
pub(super) struct Clocks {
    /// Tells one boot from another, where the system does.
    pub(super) boot: Option<String>,
    /// The uptime, and the Unix time.
    pub(super) read: Box<dyn Fn() -> (i64, i64) + Send + Sync>,
}

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Anchor {
    boot: Option<String>,
    uptime: i64,
    time: i64,
    /// The most that the clock has ever been ahead of `time`. That much is never taken for time that has passed.
    pub(super) lead: i64,
}

pub(super) struct Timeline {
    clocks: Clocks,
    /// Added to the uptime.
    offset: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    /// In milliseconds on the timeline.
    pub(super) time: i64,
    pub(super) wall: Timestamp,
}

impl Clocks {
    pub(super) fn of_machine() -> Self {
        let file = env::var_os(SHIFT_VARIABLE).map(PathBuf::from);
        let read = move || {
            let text = file.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
            let mut numbers =
                text.split_whitespace().map(|word| i64::from(word.parse().unwrap_or(0_i32)) * 1000);
            let [shift, error] = [(); 2].map(|()| numbers.next().unwrap_or(0));
            (uptime() + shift, Timestamp::now().as_millisecond() + shift + error)
        };
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().into());
        Self { boot, read: Box::new(read) }
    }
}

impl Timeline {
    /// Goes on from the anchor, which is as late as anything that was stored.
    pub(super) fn resume(clocks: Clocks, anchor: Option<&Anchor>) -> Self {
        let (uptime, wall) = (clocks.read)();
        let time = anchor.map_or(wall, |anchor| match anchor.boot.is_some() && anchor.boot == clocks.boot {
            true => anchor.time + (uptime - anchor.uptime).max(0),
            false => anchor.time.max(wall - anchor.lead),
        });
        Self { clocks, offset: time - uptime }
    }

    pub(super) fn now(&self) -> Moment {
        let (uptime, wall) = (self.clocks.read)();
        Moment { time: uptime + self.offset, wall: Timestamp::from_millisecond(wall).unwrap_or_default() }
    }

    pub(super) fn anchor(&self, now: Moment, earlier: Option<&Anchor>) -> Anchor {
        let lead = earlier.map_or(now.lead(), |earlier| earlier.lead.max(now.lead()));
        Anchor { boot: self.clocks.boot.clone(), uptime: now.time - self.offset, time: now.time, lead }
    }
}

impl Moment {
    pub(super) fn lead(self) -> i64 {
        self.wall.as_millisecond() - self.time
    }

    pub(super) fn since(self, time: i64) -> u64 {
        u64::try_from(self.time - time).unwrap_or(0)
    }
}

pub(super) fn milliseconds(period: Duration) -> i64 {
    // Far enough from the ends that times can be added to it.
    period.as_millis().min(1 << 60) as i64
}
