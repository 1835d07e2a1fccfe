//! Counts each session's calls, to find the one that runs in a loop.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::Instant;

use creel_policy::{Call, ContainmentSettings, usual_tool_name};
use parking_lot::Mutex;

use crate::recency::cutoff;

/// Past it, the half whose last call is longest ago is forgotten. One that loops is not among those.
const MAX_SESSIONS: usize = 1000;
/// Different calls that are remembered for a session. Past it, those that came only once are forgotten.
const MAX_KINDS: usize = 256;

#[derive(Default)]
pub(crate) struct Pace(Mutex<HashMap<String, Period>>);

struct Period {
    since: Instant,
    last: Instant,
    calls: u32,
    /// By the hash of the tool and its parameters.
    identical: HashMap<u64, u32>,
}

impl Pace {
    /// Says which limit the call passes, if any.
    pub(crate) fn count(&self, call: &Call, limits: &ContainmentSettings) -> Option<String> {
        let session = call.session.as_ref()?;
        let (mut periods, now) = (self.0.lock(), Instant::now());
        if let Some(middle) =
            cutoff(periods.values().map(|period| period.last), MAX_SESSIONS, MAX_SESSIONS / 2)
        {
            periods.retain(|_, period| period.last > middle);
        }
        if periods.get(session).is_none_or(|period| period.since.elapsed() >= limits.per) {
            periods.insert(
                session.clone(),
                Period { since: now, last: now, calls: 0, identical: HashMap::new() },
            );
        }
        let period = periods.get_mut(session)?;
        (period.calls, period.last) = (period.calls.saturating_add(1), now);
        if period.identical.len() >= MAX_KINDS {
            period.identical.retain(|_, count| *count > 1);
        }
        let kind = period.identical.hasher().hash_one((&call.tool, &call.params));
        // Waiting for a long command takes many identical polls.
        let is_counted = period.identical.len() < MAX_KINDS && usual_tool_name(&call.tool) != "process";
        let repeats =
            is_counted.then(|| *period.identical.entry(kind).and_modify(|count| *count += 1).or_insert(1));
        let passed = |count, most, what| {
            (most > 0 && count > most).then(|| format!("more than {most} {what} in {:?}", limits.per))
        };
        passed(period.calls, limits.max_calls, "calls")
            .or_else(|| passed(repeats?, limits.max_identical_calls, "identical calls"))
    }

    pub(crate) fn forget(&self, session: &str) {
        self.0.lock().remove(session);
    }

    pub(crate) fn prune(&self, limits: &ContainmentSettings) {
        self.0.lock().retain(|_, period| period.since.elapsed() < limits.per);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_found_among_more_sessions_than_are_kept() {
        let (pace, limits) = (Pace::default(), ContainmentSettings::default());
        let passes = |session: String| {
            pace.count(&Call { session: Some(session), ..Call::default() }, &limits).is_some()
        };
        let first = (0..1000).position(|round| {
            assert!(!(0..50).any(|other| passes(format!("{round}-{other}"))));
            passes("loop".into())
        });
        assert_eq!(first, Some(limits.max_identical_calls as usize));
        assert!(pace.0.lock().len() <= MAX_SESSIONS + 1);
    }
}
