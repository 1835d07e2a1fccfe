//! An agent's risk across its sessions, and how it came about.

use creel_guard::{Course, WINDOW_HOURS, between, present_hour};
use creel_store::{Agent, Conduct, HOUR_MS, Page, Paging, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Score, each, scored};
use crate::api::{time, words};
use crate::socket::Door;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Profile {
    pub agent: String,
    /// What rules match as `agent-risk`.
    #[schema(minimum = 1, maximum = 10)]
    pub risk: u8,
    pub indicators: Vec<Score>,
    /// In the last seven days.
    pub calls: u64,
    #[schema(value_type = words::Time)]
    pub last: Timestamp,
    /// Oldest first. The last step holds the present moment.
    pub trend: Vec<TrendStep>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TrendStep {
    #[schema(value_type = words::Time)]
    pub start: Timestamp,
    /// The highest. There is none after a week without a call.
    pub risk: Option<u8>,
    pub calls: u64,
    pub approved: u64,
    pub denied: u64,
    pub refused: u64,
}

/// How far back a trend goes.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Span {
    Day,
    #[default]
    Week,
    Month,
}

impl Span {
    /// The hours in a step, and the steps.
    fn steps(self) -> (i64, i64) {
        match self {
            Self::Day => (1, 24),
            Self::Week => (6, 28),
            Self::Month => (24, 30),
        }
    }
}

impl Door {
    pub(crate) fn profiles(&self, paging: Paging) -> Result<Page<Profile>> {
        each(self.guard.recorder().index().agents(paging)?, |agent| self.profile_of(agent, Span::Week))
    }

    pub(crate) fn profile(&self, name: &str, span: Span) -> Result<Option<Profile>> {
        self.guard.recorder().index().agent(name)?.map(|agent| self.profile_of(agent, span)).transpose()
    }

    fn profile_of(&self, agent: Agent, span: Span) -> Result<Profile> {
        let (now, (length, steps)) = (present_hour(), span.steps());
        let first = now - now % length - length * (steps - 1);
        let hours = self.guard.recorder().index().hours(&agent.name, first - WINDOW_HOURS, now)?;
        let course = Course::of(&hours);
        let sum = |first, last, count: fn(&Conduct) -> u64| {
            between(&hours, first, last).iter().map(|(_, one)| count(one)).sum()
        };
        let step = |start: i64| {
            let end = now.min(start + length - 1);
            TrendStep {
                start: time(start * HOUR_MS),
                risk: (!between(&hours, start - WINDOW_HOURS + 1, end).is_empty())
                    .then(|| course.peak(start, end)),
                calls: sum(start, end, |one| one.calls),
                approved: sum(start, end, |one| one.approved),
                denied: sum(start, end, |one| one.denied.values().sum()),
                refused: sum(start, end, |one| one.refused.values().sum()),
            }
        };
        let (risk, indicators) = scored(course.at(now));
        Ok(Profile {
            risk,
            indicators,
            calls: sum(now - WINDOW_HOURS + 1, now, |one| one.calls),
            last: time(agent.last_ms),
            trend: (0..steps).map(|number| step(first + number * length)).collect(),
            agent: agent.name,
        })
    }
}
