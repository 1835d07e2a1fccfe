//! Tools that only look at what Creel knows already.

use std::fs;

use creel_policy::device::Condition;
use creel_policy::gates::Risk;
use creel_store::Bucket;
use serde_json::{Map, Value, json};

use super::{Answer, Use, time, told};
use crate::devices::calls::Fault;
use crate::devices::commands::Unsent;
use crate::devices::{SensorStatus, episode, number};

const MAX_EPISODES: usize = 20;
const HISTORY_STEPS: i64 = 120;
/// A change of less than this share of a sensor's range counts as none.
const STEADY: f64 = 0.05;
const DAY_MS: f64 = 86_400_000.0;

impl<'a> Use<'a> {
    pub(super) fn reading(self) -> Answer {
        let Self { door, live, tool, .. } = self;
        let status = live.status(&door.guard);
        let is_meant =
            |sensor: &&SensorStatus| tool.sensors.is_empty() || tool.sensors.contains(&sensor.name);
        let (heard, absent): (Vec<_>, Vec<_>) =
            status.sensors.iter().filter(is_meant).partition(|one| one.value.is_some());
        let notes: Vec<String> = status.notes().collect();
        if heard.is_empty() {
            let which = if tool.sensors.is_empty() { "any sensor".into() } else { tool.sensors.join(", ") };
            let why = format!("`{}` has sent no reading of {which}.", status.name);
            return Err(
                Unsent::Absent(notes.iter().fold(why, |why, note| format!("{why} Also, {note}."))).into()
            );
        }
        let each = |is_stale: bool, value: fn(&SensorStatus) -> Value| -> Map<_, _> {
            heard
                .iter()
                .filter(|one| one.is_stale == is_stale)
                .map(|one| (one.name.clone(), value(one)))
                .collect()
        };
        let mut units = each(false, |one| one.unit.trim().into());
        units.retain(|_, unit| unit != "");
        let running =
            status.actuators.iter().filter_map(|one| Some((one.name.clone(), one.running_seconds?.into())));
        let mut result = json!({
            "readings": each(false, |one| json!(one.value.map(number))),
            "units": units,
            "ageSeconds": each(false, |one| json!(one.age_seconds)),
            "stale": each(true, |one| json!({ "last": one.value.map(number), "ageSeconds": one.age_seconds })),
            "absent": absent.iter().map(|one| &one.name).collect::<Vec<_>>(),
            "outOfRange": heard.iter().filter_map(|one| one.sign.as_ref()).collect::<Vec<_>>(),
            "runningSeconds": running.collect::<Map<_, _>>(),
            "stopped": status.stop.is_some(),
            "notes": notes,
        });
        // The present must show even while the history cannot be read.
        if let Some(last) = self.last_actions().ok().filter(|_| tool.sensors.is_empty()) {
            result["last"] = last.into();
        }
        Ok(result)
    }

    fn last_actions(self) -> Result<Map<String, Value>, Fault> {
        let (device, mut last) = (&self.live.device, Map::new());
        for tool in device.profile.tools.iter().filter(|tool| tool.kind.acts() && tool.actuator.is_some()) {
            let latest = self.chronicle()?.latest(&device.name, episode::ACTION, &device.tool_name(tool))?;
            last.extend(latest.map(|latest| {
                let days = number((self.live.now_ms() - latest.time_ms) as f64 / DAY_MS);
                (
                    tool.name.clone(),
                    json!({ "when": time(latest.time_ms), "daysAgo": days, "what": latest.text }),
                )
            }));
        }
        Ok(last)
    }

    pub(super) fn history(self, hours: f64) -> Answer {
        let (chronicle, now, length) = (self.chronicle()?, self.live.now_ms(), (hours * 3_600_000.0) as i64);
        let (mut stats, mut count) = (Map::new(), 0);
        for sensor in &self.live.device.profile.sensors {
            let series = chronicle.series(self.name(), &sensor.name, now, length, HISTORY_STEPS)?;
            let Some(all) = total(&series) else { continue };
            let third = series.len().div_ceil(3);
            let ends = total(&series[..third]).zip(total(&series[series.len() - third..]));
            let change = ends.map_or(0.0, |(first, last)| last.mean() - first.mean());
            let range = sensor.ideal.map_or(all.most - all.least, |[low, high]| high - low);
            let trend = match change {
                _ if change.abs() <= range * STEADY => "steady",
                0.0.. => "rising",
                _ => "falling",
            };
            count += all.count;
            let own = json!({
                "min": number(all.least), "max": number(all.most), "average": number(all.mean()),
                "change": number(change), "trend": trend, "count": all.count,
            });
            stats.insert(sensor.name.clone(), own);
        }
        let kinds = [episode::ACTION, episode::REFUSAL, episode::STOP, episode::NOTE];
        let events: Vec<_> =
            chronicle.episodes(self.name(), &kinds, now - length, MAX_EPISODES)?.iter().map(told).collect();
        Ok(json!({ "hours": number(hours), "readings": count, "stats": stats, "events": events }))
    }

    pub(super) fn diagnosis(self) -> Value {
        let (profile, guard) = (&self.live.device.profile, &self.door.guard);
        let values = profile.sensors.iter().enumerate().filter_map(|(position, sensor)| {
            self.live
                .senses
                .last(guard, position)
                .filter(|(.., is_fresh)| *is_fresh)
                .map(|(value, ..)| (sensor, value))
        });
        let values: Vec<_> = values.collect();
        let signs: Vec<_> = values.iter().filter_map(|(sensor, value)| sensor.sign(*value)).collect();
        let conclude = |condition: &'a Condition| {
            let own = signs.iter().filter(|sign| condition.signs.contains(&sign.claim));
            let because: Vec<&String> = own.map(|sign| &sign.detail).collect();
            let confidence = guard.evidence(self.name(), &condition.name, Risk::Low).score;
            (!because.is_empty()).then_some((confidence, condition, because))
        };
        let mut found: Vec<_> = profile.conditions.iter().filter_map(conclude).collect();
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        let explanation = match found.first() {
            _ if values.is_empty() => "There is no fresh reading, so nothing can be said.",
            None => "No reading points to a known condition.",
            Some((_, likeliest, _)) => &likeliest.about,
        };
        let conclusion = |(confidence, condition, because): &(f64, &Condition, Vec<&String>)| json!({ "condition": condition.name, "confidence": number(*confidence), "because": because });
        json!({
            "conclusions": found.iter().map(conclusion).collect::<Vec<_>>(),
            "treatments": found.iter().flat_map(|(_, condition, _)| &condition.treatments).collect::<Vec<_>>(),
            "explanation": explanation,
        })
    }

    pub(super) fn explanation(self) -> Answer {
        let (wanted, conditions) = (plain(self.text("condition")), &self.live.device.profile.conditions);
        let found = conditions.iter().find(|condition| plain(&condition.name) == wanted);
        found.map(|condition| json!(condition)).ok_or_else(|| {
            let names: Vec<&str> = conditions.iter().map(|condition| &*condition.name).collect();
            Fault::Failed(format!("there is no such condition; the conditions are {}", names.join(", ")))
        })
    }

    pub(super) fn evidence(self) -> Answer {
        let device = &self.live.device;
        let conditions = device.profile.conditions.iter().map(|condition| condition.name.clone());
        let signs = device
            .profile
            .sensors
            .iter()
            .filter(|sensor| sensor.ideal.is_some())
            .flat_map(|sensor| sensor.claims());
        let wanted = plain(self.text("claim").trim_start_matches(&format!("{}.", device.name)));
        let risk = serde_json::from_value(self.call.params["risk"].clone()).unwrap_or(Risk::Medium);
        let claim = conditions.clone().chain(signs).find(|claim| plain(claim) == wanted);
        let mut result =
            json!(self.door.guard.evidence(&device.name, claim.as_ref().unwrap_or(&wanted), risk));
        if claim.is_none() {
            let conditions = conditions.collect::<Vec<_>>().join(", ");
            result["note"] =
                format!("No sensor bears on that claim. The conditions are {conditions}.").into();
        }
        Ok(result)
    }

    pub(super) fn hardware(self) -> Value {
        let status = self.live.status(&self.door.guard);
        let names = |is_heard: bool| -> Vec<&String> {
            status.sensors.iter().filter(|one| one.value.is_some() == is_heard).map(|one| &one.name).collect()
        };
        let actuators = |is_wired: bool| -> Vec<&String> {
            status.actuators.iter().filter(|one| one.is_wired == is_wired).map(|one| &one.name).collect()
        };
        let entries = fs::read_dir("/dev").into_iter().flatten().flatten();
        let mut files: Vec<String> =
            entries.map(|entry| entry.path().to_string_lossy().into_owned()).collect();
        files.sort();
        let found = |starts: &[&str]| -> Vec<&String> {
            files
                .iter()
                .filter(|path| starts.iter().any(|start| path["/dev/".len()..].starts_with(start)))
                .collect()
        };
        let board = fs::read_to_string("/proc/device-tree/model").ok();
        json!({
            "links": status.links,
            "sensors": { "sending": names(true), "absent": names(false) },
            "actuators": { "wired": actuators(true), "absent": actuators(false) },
            "machine": {
                "board": board.as_deref().map(|model| model.trim_end_matches('\0')),
                "serial": found(&["ttyUSB", "ttyACM", "ttyAMA", "cu.usb"]),
                "i2c": found(&["i2c-"]),
                "cameras": found(&["video"]),
            },
        })
    }
}

fn total(series: &[Bucket]) -> Option<Bucket> {
    series.iter().copied().reduce(|mut sum, bucket| {
        sum.add(&bucket);
        sum
    })
}

/// A model may write `Root rot` for `root_rot`.
fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}
