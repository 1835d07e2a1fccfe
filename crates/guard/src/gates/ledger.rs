//! What one gate has let through.

use std::collections::BTreeMap;

use creel_policy::gates::{Gate, Millionths, Spending};
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::clock::{Moment, milliseconds};

/// Calls within one such part of the window share a line, which has the time of the latest.
const PARTS: i64 = 500;

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    /// Oldest first, each with its time.
    lines: Vec<(i64, Millionths)>,
    pub(super) last: Option<i64>,
    /// The local day that it is for, and when that ends.
    consent: Option<(Date, i64)>,
    /// The sources behind the latest call, with their weights.
    pub(super) witnesses: BTreeMap<String, f64>,
}

impl Ledger {
    pub(super) fn spending(&self, gate: &Gate, now: Moment) -> Spending {
        let window = window(gate);
        let counted = || self.lines.iter().filter(|(time, _)| time + window > now.time);
        Spending {
            spent: Millionths(counted().fold(0, |sum, (_, amount)| sum.saturating_add(amount.0))),
            frees_in_ms: counted().next().map_or(0, |(time, _)| (time + window - now.time).unsigned_abs()),
            idle_ms: self.last.map(|last| now.since(last)),
        }
    }

    pub(super) fn charge(&mut self, gate: &Gate, amount: Millionths, now: Moment) {
        let (window, time) = (window(gate), now.time.max(self.last.unwrap_or(now.time)));
        let part = |time: i64| time.div_euclid((window / PARTS).max(1));
        let shared = self.lines.pop_if(|(latest, _)| part(*latest) == part(time));
        self.lines.push((time, Millionths(shared.map_or(0, |(_, sum)| sum.0).saturating_add(amount.0))));
        self.lines.retain(|(own, _)| own + window > time);
        self.last = Some(time);
    }

    /// Takes back a charge. `before` is what `last` was until then.
    pub(super) fn refund(&mut self, time: i64, amount: Millionths, before: Option<i64>) {
        // Its line is the first that is not older, unless that has left the window, and then so has every older one.
        let is_kept = self.lines.first().is_some_and(|(oldest, _)| *oldest <= time);
        if let Some((_, sum)) = self.lines.iter_mut().find(|(own, _)| *own >= time).filter(|_| is_kept) {
            *sum = sum.less(amount);
        }
        self.lines.retain(|(_, sum)| sum.0 > 0);
        if self.last == Some(time) {
            self.last = before;
        }
    }

    /// A clock that is set back does not make it last.
    pub(super) fn has_consent(&self, now: Moment) -> bool {
        self.consent.is_some_and(|(day, until)| now.time < until && day == local(now).date())
    }

    pub(super) fn set_consent(&mut self, is_given: bool, now: Moment) {
        let today = local(now);
        let midnight = today.end_of_day().map_or(now.wall, |end| end.timestamp());
        self.consent = is_given.then(|| (today.date(), midnight.as_millisecond() - now.lead()));
    }
}

fn window(gate: &Gate) -> i64 {
    gate.budget.map_or(0, |(_, per)| milliseconds(per))
}

pub(super) fn second_of_day(now: Moment) -> u32 {
    local(now).time().duration_since(Time::midnight()).as_secs() as u32
}

fn local(now: Moment) -> jiff::ZonedDateTime {
    now.wall.to_zoned_datetime(TimeZone::system())
}
