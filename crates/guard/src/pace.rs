//! Counts each session's calls, to find the one that runs in a loop.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::Instant;

use creel_policy::{Call, ContainmentSettings, usual_tool_name};
use parking_lot::Mutex;

/// Different calls that are remembered for a session. Past it, those that came only once are forgotten.
const MAX_KINDS: usize = 256;

#[derive(Default)]
pub(crate) struct Pace(Mutex<HashMap<String, Period>>);

struct Period {
    since: Instant,
    calls: u32,
    /// By the hash of the tool and its parameters.
    identical: HashMap<u64, u32>,
}

impl Pace {
    /// Says which limit the call passes, if any.
    pub(crate) fn count(&self, call: &Call, limits: &ContainmentSettings) -> Option<String> {
        let session = call.session.as_ref()?;
        let mut periods = self.0.lock();
        if periods.get(session).is_none_or(|period| period.since.elapsed() >= limits.per) {
            periods.insert(
                session.clone(),
                Period { since: Instant::now(), calls: 0, identical: HashMap::new() },
            );
        }
        let period = periods.get_mut(session)?;
        period.calls = period.calls.saturating_add(1);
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
