//! Each agent's risk profile, with its trend and its summaries.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::routing::get;
use creel_store::{Page, Paging, Whose};
use serde::Deserialize;

use super::chart::Chart;
use super::{Frame, Shown, Visit, filters, missing};
use crate::behaviour::{Profile, Span, Summary, TrendStep};
use crate::socket::Door;

const AGENTS_A_PAGE: usize = 10;
const SUMMARIES_A_PAGE: usize = 20;

/// Each with its name, and the format of its times.
const SPANS: [(Span, &str, &str); 3] =
    [(Span::Day, "day", "%H:%M"), (Span::Week, "week", "%a %H:%M"), (Span::Month, "month", "%b %-d")];

#[derive(Default, Deserialize)]
#[serde(default)]
struct View {
    last: Span,
    eventful: bool,
    before: Option<u64>,
}

#[derive(Template)]
#[template(path = "agents.html")]
struct Agents {
    frame: Frame,
    profiles: Page<Profile>,
}

#[derive(Template)]
#[template(path = "agent.html")]
struct Agent {
    frame: Frame,
    view: View,
    profile: Profile,
    summaries: Page<Summary>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new().route("/agents", get(list)).route("/agents/{name}", get(one))
}

async fn list(visit: Visit, Query(View { before, .. }): Query<View>) -> Shown {
    let paging = Paging { before, limit: AGENTS_A_PAGE };
    visit.show(move |door, frame| Ok(Agents { frame, profiles: door.profiles(paging)? })).await
}

async fn one(visit: Visit, Path(name): Path<String>, Query(view): Query<View>) -> Shown {
    visit
        .show(move |door, frame| {
            let profile = door.profile(&name, view.last)?;
            let profile =
                profile.ok_or_else(|| missing("there is no such agent; it may have been erased"))?;
            let whose = if view.eventful { Whose::AgentEventful(&name) } else { Whose::Agent(&name) };
            let summaries = door.summaries(whose, Paging { before: view.before, limit: SUMMARIES_A_PAGE })?;
            Ok(Agent { frame, view, profile, summaries })
        })
        .await
}

/// Its name and its format.
fn words(span: Span) -> (&'static str, &'static str) {
    SPANS.iter().find(|(known, ..)| *known == span).map_or(("", ""), |(_, name, format)| (name, format))
}

fn risk_chart(profile: &Profile, span: Span) -> Chart {
    let steps = profile.trend.iter().map(|step| (step.start.as_millisecond(), step.risk));
    Chart::of_scores("Highest risk", words(span).1, steps)
}

impl Agents {
    fn chart(&self, profile: &Profile) -> Chart {
        risk_chart(profile, Span::Week)
    }
}

impl Agent {
    fn span(&self) -> &str {
        words(self.view.last).0
    }

    fn charts(&self) -> [Chart; 3] {
        let chart = |title, series, values: fn(&TrendStep) -> Vec<u64>| {
            let steps = self.profile.trend.iter().map(|step| (step.start.as_millisecond(), values(step)));
            Chart::new(title, series, words(self.view.last).1, steps)
        };
        [
            risk_chart(&self.profile, self.view.last),
            chart("Calls", &[("Calls", "plain")], |step| vec![step.calls]),
            chart("Stopped", &[("Approved", "allow"), ("Denied", "ask"), ("Refused", "deny")], |step| {
                vec![step.approved, step.denied, step.refused]
            }),
        ]
    }
}
