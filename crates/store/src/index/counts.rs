//! Decisions counted by the minute, the hour and the day, so that any period is the sum of a few rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::{AddAssign, Range};

use rusqlite::{Connection, Row, params};

use super::Progress;
use super::body::Body;
use super::file::Open;
use crate::error::{Error, Result};

pub const MAX_STEPS: usize = 400;

const MINUTE_MS: i64 = 60_000;

/// In minutes. Each is a multiple of the next.
const SPANS: [i64; 3] = [24 * 60, 60, 1];

/// A held call counts once, as `ask`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdicts {
    pub allow: u64,
    pub ask: u64,
    pub deny: u64,
}

impl Verdicts {
    pub fn total(self) -> u64 {
        self.allow + self.ask + self.deny
    }

    pub(super) fn of(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { allow: row.get("allow")?, ask: row.get("ask")?, deny: row.get("deny")? })
    }
}

impl AddAssign for Verdicts {
    fn add_assign(&mut self, other: Self) {
        *self =
            Self { allow: self.allow + other.allow, ask: self.ask + other.ask, deny: self.deny + other.deny };
    }
}

/// Steps of equal length. Their edges are rounded down to the minute.
#[derive(Clone, Debug)]
pub struct Period {
    pub since_ms: i64,
    pub step_ms: i64,
    pub steps: usize,
    /// Only this agent's calls.
    pub agent: Option<String>,
}

impl Period {
    /// The last step holds the present moment. The edges are multiples of the step, in UTC.
    pub fn ending_now(step_ms: i64, steps: usize) -> Self {
        let now = jiff::Timestamp::now().as_millisecond();
        let last = now - now.rem_euclid(step_ms.max(1));
        let earlier = steps.clamp(1, MAX_STEPS) as i64 - 1;
        Self { since_ms: last.saturating_sub(step_ms.saturating_mul(earlier)), step_ms, steps, agent: None }
    }

    /// In minutes.
    fn edges(&self) -> Result<Vec<i64>> {
        let edge =
            |step| Some(self.step_ms.checked_mul(step)?.checked_add(self.since_ms)?.div_euclid(MINUTE_MS));
        let is_sound = (1..=MAX_STEPS).contains(&self.steps) && self.step_ms >= MINUTE_MS;
        let edges = is_sound.then(|| (0..=self.steps as i64).map(edge).collect());
        edges.flatten().ok_or_else(|| {
            Error::BadQuery(format!("a period has 1 to {MAX_STEPS} steps, each of a minute or more"))
        })
    }
}

#[derive(Clone, Debug)]
pub struct Statistics {
    /// Each step's start in Unix milliseconds, oldest first.
    pub steps: Vec<(i64, Verdicts)>,
    pub total: Verdicts,
    /// Every rule that decided, the busiest first.
    pub rules: Vec<(String, Verdicts)>,
    pub progress: Progress,
}

pub(super) fn statistics(open: &Open, period: &Period) -> Result<Statistics> {
    let (edges, agent) = (period.edges()?, period.agent.as_deref());
    open.read(|db| {
        let _snapshot = db.unchecked_transaction()?;
        let mut steps = Vec::new();
        for edges in edges.windows(2) {
            let mut sum = Verdicts::default();
            visit(db, edges[0]..edges[1], &SPANS, agent, &mut |_, verdicts| sum += verdicts)?;
            steps.push((edges[0].saturating_mul(MINUTE_MS), sum));
        }
        let (mut rules, mut total) = (BTreeMap::<String, Verdicts>::new(), Verdicts::default());
        visit(db, edges[0]..edges[period.steps], &SPANS, agent, &mut |rule, verdicts| {
            *rules.entry(rule.into()).or_default() += verdicts;
            total += verdicts;
        })?;
        let mut rules: Vec<_> = rules.into_iter().collect();
        rules.sort_by_key(|(_, verdicts)| Reverse(verdicts.total()));
        Ok(Statistics { steps, total, rules, progress: open.progress })
    })
}

/// Visits the longest spans that lie inside `minutes`, and shorter ones for what is left on each side.
fn visit(
    db: &Connection,
    minutes: Range<i64>,
    spans: &[i64],
    agent: Option<&str>,
    add: &mut impl FnMut(&str, Verdicts),
) -> rusqlite::Result<()> {
    let Some((span, shorter)) = spans.split_first().filter(|_| !minutes.is_empty()) else { return Ok(()) };
    let whole = floor(minutes.start + span - 1, *span)..floor(minutes.end, *span);
    if whole.is_empty() {
        return visit(db, minutes, shorter, agent, add);
    }
    visit(db, minutes.start..whole.start, shorter, agent, add)?;
    visit(db, whole.end..minutes.end, shorter, agent, add)?;
    let mut select = db.prepare_cached(
        "SELECT rule, allow, ask, deny FROM counts
         WHERE span = ?1 AND minute >= ?2 AND minute < ?3 AND (?4 IS NULL OR agent = ?4)",
    )?;
    let mut rows = select.query(params![span, whole.start, whole.end, agent])?;
    while let Some(row) = rows.next()? {
        add(row.get_ref(0)?.as_str()?, Verdicts::of(row)?);
    }
    Ok(())
}

fn floor(minute: i64, span: i64) -> i64 {
    minute - minute.rem_euclid(span)
}

/// A slice's decisions, by minute, agent and rule.
#[derive(Default)]
pub(super) struct Tally(HashMap<(i64, String, String), Verdicts>);

impl Tally {
    pub(super) fn add(&mut self, time_ms: i64, body: &Body) {
        let verdicts = body.verdicts();
        if verdicts.total() > 0 {
            let [agent, rule] =
                [&body.agent, &body.rule].map(|name| name.as_str().unwrap_or_default().into());
            *self.0.entry((time_ms.div_euclid(MINUTE_MS), agent, rule)).or_default() += verdicts;
        }
    }

    pub(super) fn store(self, db: &Connection) -> rusqlite::Result<()> {
        let mut add = db.prepare_cached(
            "INSERT INTO counts VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET allow = allow + ?5, ask = ask + ?6, deny = deny + ?7",
        )?;
        for ((minute, agent, rule), Verdicts { allow, ask, deny }) in self.0 {
            for span in SPANS {
                add.execute(params![span, floor(minute, span), agent, rule, allow, ask, deny])?;
            }
        }
        Ok(())
    }
}
