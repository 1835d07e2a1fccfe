//! Decisions over time.

use axum::extract::Query;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::reply::{Daemon, Progress, Reply, of_query, reply, time};
use super::words;

/// A held call counts once, as `ask`.
#[derive(Serialize, ToSchema)]
pub(super) struct Verdicts {
    allow: u64,
    ask: u64,
    deny: u64,
}

impl From<creel_store::Verdicts> for Verdicts {
    fn from(creel_store::Verdicts { allow, ask, deny }: creel_store::Verdicts) -> Self {
        Self { allow, ask, deny }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Period {
    /// The length of a step: 60 unless given.
    #[param(minimum = 1)]
    minutes: Option<u32>,
    /// 24 unless given.
    #[param(minimum = 1, maximum = 400)]
    steps: Option<usize>,
    /// When the first step starts. Without it, the last step holds the present moment.
    #[param(value_type = Option<words::Time>)]
    since: Option<Timestamp>,
    /// Only this agent's calls.
    agent: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Statistics {
    total: Verdicts,
    /// Oldest first.
    steps: Vec<Step>,
    /// Every rule that decided, the busiest first.
    rules: Vec<Firings>,
    progress: Progress,
}

#[derive(Serialize, ToSchema)]
struct Step {
    #[schema(value_type = words::Time)]
    start: Timestamp,
    verdicts: Verdicts,
}

#[derive(Serialize, ToSchema)]
struct Firings {
    rule: String,
    verdicts: Verdicts,
}

/// Decisions by verdict over time, and by rule
#[utoipa::path(get, path = "/v1/statistics", params(Period), responses(
    (status = OK, description = "The counts", body = Statistics),
))]
pub(super) async fn statistics(door: Daemon, Query(period): Query<Period>) -> Reply<Statistics> {
    let Period { minutes, steps, since, agent } = period;
    let recent =
        creel_store::Period::ending_now(i64::from(minutes.unwrap_or(60)) * 60_000, steps.unwrap_or(24));
    let since_ms = since.map_or(recent.since_ms, |since| since.as_millisecond());
    let period = creel_store::Period { since_ms, agent, ..recent };
    reply(door, move |door| {
        let counted = door.guard.recorder().index().statistics(&period).map_err(of_query)?;
        let steps =
            counted.steps.into_iter().map(|(start, sum)| Step { start: time(start), verdicts: sum.into() });
        let rules = counted.rules.into_iter().map(|(rule, sum)| Firings { rule, verdicts: sum.into() });
        Ok(Statistics {
            total: counted.total.into(),
            steps: steps.collect(),
            rules: rules.collect(),
            progress: counted.progress.into(),
        })
    })
    .await
}
