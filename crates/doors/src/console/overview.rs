//! Is each client guarded, and what has been decided lately.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use creel_guard::Containment;
use creel_store::{Period, Statistics, Verdicts};
use serde::Deserialize;

use super::chart::Chart;
use super::{Frame, Shown, Visit, filters};
use crate::socket::Door;
use crate::status::Status;

const MAX_RULES: usize = 8;
const MINUTE_MS: i64 = 60_000;

#[derive(PartialEq)]
struct Range {
    name: &'static str,
    step_minutes: i64,
    steps: usize,
    format: &'static str,
}

const RANGES: &[Range] = &[
    Range { name: "hour", step_minutes: 1, steps: 60, format: "%H:%M" },
    Range { name: "day", step_minutes: 30, steps: 48, format: "%H:%M" },
    Range { name: "week", step_minutes: 180, steps: 56, format: "%a %H:%M" },
    Range { name: "month", step_minutes: 720, steps: 60, format: "%b %-d %Hh" },
];

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    status: Status,
    range: &'static Range,
    statistics: Statistics,
    charts: [Chart; 2],
    /// Each with its session's id.
    containments: Vec<(Containment, Option<String>)>,
}

#[derive(Deserialize)]
struct Choice {
    last: Option<String>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/", get(page))
}

async fn page(visit: Visit, Query(Choice { last }): Query<Choice>) -> Shown {
    let range = RANGES.iter().find(|range| Some(range.name) == last.as_deref()).unwrap_or(&RANGES[1]);
    visit
        .show(move |door, frame| {
            let index = door.guard.recorder().index();
            let statistics =
                index.statistics(&Period::ending_now(range.step_minutes * MINUTE_MS, range.steps))?;
            let chart = |title, series, values: fn(&Verdicts) -> Vec<u64>| {
                let steps = statistics.steps.iter().map(|(start, verdicts)| (*start, values(verdicts)));
                Chart::new(title, series, range.format, steps)
            };
            // Allowed calls outnumber the rest so far that one scale would hide those.
            let charts = [
                chart("Allowed", &[("Allowed", "allow")], |step| vec![step.allow]),
                chart("Stopped", &[("Asked", "ask"), ("Refused", "deny")], |step| vec![step.ask, step.deny]),
            ];
            let with_id = |containment: Containment| {
                let session = containment.session.as_ref().and_then(|key| index.session(key).ok()?);
                (containment, session.map(|session| session.id))
            };
            let mut status = Status::of(door);
            // Containments have a section of their own.
            status.notes.retain(|note| status.containments.iter().all(|one| one.to_string() != *note));
            let containments = std::mem::take(&mut status.containments).into_iter().map(with_id).collect();
            Ok(Overview { frame, status, range, statistics, charts, containments })
        })
        .await
}

impl Overview {
    /// A tone, a headline and a line more.
    fn standing(&self) -> (&'static str, &'static str, &'static str) {
        let Self { frame, status, .. } = self;
        if frame.is_quarantined {
            (
                "deny",
                "This machine is in quarantine",
                "Agents have only a minimal set of tools until an admin lifts it.",
            )
        } else if status.clients.iter().any(|client| !client.guarded) {
            ("deny", "A client is not guarded", "Its calls may run unchecked.")
        } else if !status.ok {
            ("deny", "Something needs your attention", "Each problem below says how to fix it.")
        } else if frame.only_observes {
            ("ask", "Only observing", "Calls are recorded, but only tampering with Creel is refused.")
        } else if status.clients.is_empty() {
            ("plain", "No client to guard yet", "Creel is running, and has found no OpenClaw.")
        } else {
            ("allow", "Every client is guarded", "Each tool call is checked and recorded before it runs.")
        }
    }

    /// The rules that fire most, each with its strictest verdict, its count, and the first one's count.
    fn top_rules(&self) -> Vec<(&str, &'static str, u64, u64)> {
        let mut most = 0;
        let rules = self.statistics.rules.iter().filter(|(rule, _)| rule != "ordinary").take(MAX_RULES);
        rules
            .map(|(rule, verdicts)| {
                most = most.max(verdicts.total());
                let tone = match verdicts {
                    Verdicts { deny: 1.., .. } => "deny",
                    Verdicts { ask: 1.., .. } => "ask",
                    _ => "allow",
                };
                (rule.as_str(), tone, verdicts.total(), most)
            })
            .collect()
    }
}
