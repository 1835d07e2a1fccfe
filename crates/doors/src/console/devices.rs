//! Each device's readings, budgets and links, and its emergency stop.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::routing::{get, post};
use creel_guard::GateStatus;
use creel_policy::gates::spoken;
use creel_store::Episode;
use serde::Deserialize;

use super::plot::{Plot, Window, tone};
use super::{Frame, Shown, Told, Visit, filters, told};
use crate::devices::{DeviceStatus, Stop, episode};
use crate::http::{Failure, Role, blocking};
use crate::socket::Door;

/// Each period's name, and its hours.
const PERIODS: [(&str, i64); 5] =
    [("hour", 1), ("day", 24), ("week", 7 * 24), ("month", 30 * 24), ("year", 365 * 24)];
const SHORTEST_MS: i64 = 4 * 60_000;
const POINTS: i64 = 240;
/// Of each kind.
const MAX_MARKS: usize = 2000;
const LISTED: usize = 8;

#[derive(Template)]
#[template(path = "devices.html")]
struct Devices {
    frame: Frame,
    period: &'static str,
    panels: Vec<Panel>,
}

struct Panel {
    device: DeviceStatus,
    gates: Vec<GateStatus>,
    /// Or why the history cannot be read. The stop must show all the same.
    past: Result<(Vec<Plot>, Vec<Episode>), String>,
}

#[derive(Deserialize)]
struct Choice {
    last: Option<String>,
}

pub(super) fn routes() -> Router<Arc<Door>> {
    Router::new()
        .route("/devices", get(page))
        .route("/devices/{name}/stop", post(stop))
        .route("/devices/{name}/clear", post(clear))
}

async fn page(visit: Visit, Query(Choice { last }): Query<Choice>) -> Shown {
    let chosen = PERIODS.into_iter().find(|(name, _)| last.as_deref() == Some(name));
    visit
        .show(move |door, frame| {
            let (end_ms, (period, hours)) = (door.guard.now().as_millisecond(), chosen.unwrap_or(PERIODS[1]));
            let window = Window { end_ms, length_ms: hours * 3_600_000 };
            let panel = |device: DeviceStatus| Panel {
                gates: door.guard.gate_statuses(Some(&device.name)),
                past: past(door, &device, window, chosen.is_none()).map_err(|error| error.to_string()),
                device,
            };
            Ok(Devices { frame, period, panels: door.device_statuses().into_iter().map(panel).collect() })
        })
        .await
}

/// Starts the window at the device's first reading in it, since one that is new would be a dot at the edge.
fn fitted(door: &Door, device: &DeviceStatus, window: Window) -> creel_store::Result<Window> {
    let (chronicle, mut length_ms) = (door.devices.chronicle()?, SHORTEST_MS);
    for sensor in &device.sensors {
        let series = chronicle.series(&device.name, &sensor.name, window.end_ms, window.length_ms, POINTS)?;
        length_ms = series.first().map_or(length_ms, |first| length_ms.max(window.end_ms - first.start));
    }
    Ok(Window { length_ms: length_ms.min(window.length_ms), ..window })
}

/// The plots, and the latest episodes.
fn past(
    door: &Door,
    device: &DeviceStatus,
    window: Window,
    fits: bool,
) -> creel_store::Result<(Vec<Plot>, Vec<Episode>)> {
    let (chronicle, mut episodes, mut plots) = (door.devices.chronicle()?, Vec::new(), Vec::new());
    for kind in [episode::ACTION, episode::REFUSAL, episode::STOP] {
        episodes.extend(chronicle.episodes(
            &device.name,
            &[kind],
            window.end_ms - window.length_ms,
            MAX_MARKS,
        )?);
    }
    episodes.sort_by_key(|episode| (episode.time_ms, episode.number));
    let window = if fits { fitted(door, device, window)? } else { window };
    let marks = window.marks(&episodes);
    for sensor in &device.sensors {
        let series = chronicle.series(&device.name, &sensor.name, window.end_ms, window.length_ms, POINTS)?;
        plots.extend((!series.is_empty()).then(|| Plot::new(sensor.clone(), window, series, marks.clone())));
    }
    Ok((plots, episodes.into_iter().rev().take(LISTED).collect()))
}

/// Whoever can see the page may stop.
async fn stop(Visit { door, caller, .. }: Visit, Path(name): Path<String>) -> Told {
    let stop = Stop::new("", &caller.name, "console");
    let result = blocking(move || door.stop_devices(Some(&name), &stop, None).map_err(conflict)).await?;
    let warnings = result["warnings"].as_array().into_iter().flatten().filter_map(|warning| warning.as_str());
    match warnings.collect::<Vec<_>>().join(" ") {
        none if none.is_empty() => told("Stopped."),
        warnings => {
            Err(Failure::new(StatusCode::BAD_GATEWAY, format_args!("The stop is set, but {warnings}")))
        }
    }
}

async fn clear(Visit { door, caller, .. }: Visit, Path(name): Path<String>) -> Told {
    caller.needs(Role::Approver)?;
    let cleared =
        blocking(move || door.clear_stops(Some(&name), &caller.name, "console").map_err(conflict)).await?;
    told(if cleared.is_empty() { "That was cleared already." } else { "Cleared." })
}

fn conflict(error: anyhow::Error) -> Failure {
    Failure::new(StatusCode::CONFLICT, format_args!("{error:#}"))
}

impl Panel {
    fn can_stop(&self) -> bool {
        self.device.actuators.iter().any(|actuator| actuator.is_wired)
    }

    /// Each with its name, and what is spent of it in words.
    fn budgets(&self) -> impl Iterator<Item = (&str, String, &GateStatus)> {
        self.gates.iter().filter_map(|gate| {
            let (spent, per) =
                ((gate.spent * 100.0).round() / 100.0 + 0.0, spoken(Duration::from_secs(gate.per_seconds?)));
            let words = format!("{spent} of {} {} in {per}", gate.budget?, gate.unit);
            Some((gate.name.split_once('.').map_or(&*gate.name, |(_, own)| own), words, gate))
        })
    }

    fn pause(gate: &GateStatus) -> Option<String> {
        (gate.cool_down_left_seconds > 0).then(|| spoken(Duration::from_secs(gate.cool_down_left_seconds)))
    }
}
