//! Keeps a burst of holds from flooding a person.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;

use crate::http::client::doubled;

/// Slack takes one message a second.
const GAP: Duration = Duration::from_secs(1);
const MAX_A_MINUTE: usize = 10;
/// So many holds are told without waiting for an answer to any.
const FREE: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

/// When the latest messages left, newest first.
#[derive(Default)]
pub(super) struct Pace(VecDeque<Timestamp>);

impl Pace {
    pub(super) fn note(&mut self, time: Timestamp) {
        self.0.push_front(time);
        self.0.truncate(MAX_A_MINUTE);
    }

    pub(super) fn follow_clock(&mut self, now: Timestamp) {
        self.0.retain(|sent| *sent <= now);
    }

    /// When the next message of any kind may leave.
    pub(super) fn next(&self) -> Timestamp {
        let after =
            |position, pause| self.0.get(position).map_or(Timestamp::UNIX_EPOCH, |sent| *sent + pause);
        after(0, GAP).max(after(MAX_A_MINUTE - 1, Duration::from_mins(1)))
    }
}

/// Which hold to tell of next, and from when. `untold` is when each was made, oldest first, and
/// `unanswered` counts those that were told and still wait.
///
/// Each message says how many more holds wait. So while a person answers nothing, only a hold that is
/// newer than the last message is news, and the pauses grow.
pub(super) fn next_hold(
    untold: &[Timestamp],
    unanswered: u32,
    last_sent: Timestamp,
) -> Option<(usize, Timestamp)> {
    let newest = untold.len().checked_sub(1)?;
    let first_new = untold.iter().position(|created| *created >= last_sent);
    match unanswered.checked_sub(FREE) {
        None => Some((first_new.unwrap_or(newest), Timestamp::UNIX_EPOCH)),
        Some(over) => first_new.map(|_| (newest, last_sent + doubled(FIRST_PAUSE, over, LONGEST_PAUSE))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn a_hold_every_second_for_an_hour_makes_nine_messages() {
        let (mut untold, mut sent) = (Vec::new(), Vec::new());
        for now in 1..=3600 {
            untold.push(at(now));
            let next = next_hold(&untold, sent.len() as u32, at(sent.last().copied().unwrap_or(0)));
            if let Some((position, _)) = next.filter(|(_, due)| *due <= at(now)) {
                untold.remove(position);
                sent.push(now);
            }
        }
        assert_eq!(sent, [1, 2, 3, 63, 183, 423, 903, 1803, 2703]);
        assert_eq!(next_hold(&untold, 9, at(3601)), None, "a hold that was counted is no news");
        assert_eq!(next_hold(&untold, 2, at(3601)), Some((untold.len() - 1, at(0))), "answers make room");
    }

    #[test]
    fn holds_that_end_at_once_are_paced_too() {
        let mut pace = Pace::default();
        (1..10).for_each(|second| pace.note(at(second)));
        assert_eq!(pace.next(), at(10));
        pace.note(at(10));
        assert_eq!(pace.next(), at(61));
        pace.follow_clock(at(3));
        assert_eq!(pace.next(), at(4), "the clock was set back");
    }
}
