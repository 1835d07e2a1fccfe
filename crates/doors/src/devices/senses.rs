//! What comes from the hardware. It is the only way in for a reading, so no model can supply one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use creel_guard::Guard;
use creel_policy::device::{Device, Kind};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::live::Live;
use crate::socket::Door;
use crate::words::shortened;

const MAX_SAMPLES: usize = 60_000;
/// A sensor that says the same again within this does not have its cues worked out again.
const CUE_PAUSE_MS: i64 = 1000;
/// Only Creel's own messages have these. A board that echoes them must not turn a destination into a position.
const ECHOED: [&str; 3] = ["actuator", "heartbeat", "stop"];

/// One for each sensor.
pub(super) struct Senses(Mutex<Vec<Sensed>>);

#[derive(Default)]
struct Sensed {
    /// With its time by [`Guard::steady_ms`].
    last: Option<(f64, i64)>,
    stale_after: Duration,
    /// When its cues were given, and its deviation then, in hundredths.
    cued: Option<(i64, i64)>,
    /// For a sensor whose signal a tool looks at.
    samples: Option<VecDeque<(Instant, f64)>>,
}

impl Sensed {
    fn fresh(&self, now_ms: i64) -> Option<f64> {
        let is_fresh = |(_, time): &(f64, i64)| age(*time, now_ms) <= self.stale_after;
        self.last.filter(is_fresh).map(|(value, _)| value)
    }
}

impl Senses {
    pub(super) fn new(device: &Device) -> Self {
        let (sensors, tools) = (&device.profile.sensors, &device.profile.tools);
        let is_sampled = |name: &String| {
            tools
                .iter()
                .any(|tool| matches!(tool.kind, Kind::Signal | Kind::Probe) && tool.sensors.contains(name))
        };
        let sensed = |name| Sensed { samples: is_sampled(name).then(VecDeque::new), ..Sensed::default() };
        Self(sensors.iter().map(|sensor| sensed(&sensor.name)).collect::<Vec<_>>().into())
    }

    /// A sensor's latest value, its age, and whether it is fresh.
    pub(super) fn last(&self, guard: &Guard, sensor: usize) -> Option<(f64, Duration, bool)> {
        let (sensed, now) = (&self.0.lock()[sensor], guard.steady_ms());
        let (value, time) = sensed.last?;
        Some((value, age(time, now), sensed.fresh(now).is_some()))
    }

    /// The samples of the latest stretch of time, oldest first.
    pub(super) fn samples(&self, sensor: usize, length: Duration) -> Vec<f64> {
        let (latest, now) = (self.0.lock(), Instant::now());
        let samples = latest[sensor].samples.iter().flatten();
        samples.filter(|(time, _)| now - *time <= length).map(|(_, value)| *value).collect()
    }
}

impl Live {
    /// One line or one message: a JSON object, or numbers with commas between.
    pub(super) fn hear(&self, link: usize, message: &[u8]) {
        let text = String::from_utf8_lossy(message);
        let (text, fields) = (text.trim(), &self.device.links[link].fields);
        let object = match text.starts_with('{') {
            true => serde_json::from_str::<Map<_, _>>(text).ok(),
            false => columns(text, fields),
        };
        match object {
            None if text.is_empty() => {}
            None => self.drop_message(link, text, "it is neither a JSON object nor a row of numbers"),
            Some(object) if object.contains_key("ack") || object.contains_key("done") => {
                self.answered(link, object)
            }
            Some(object) if ECHOED.iter().any(|key| object.contains_key(*key)) => {}
            Some(object) if self.sense_all(link, &object) == 0 && !self.names_sensor(&object) => {
                self.drop_message(link, text, "it names no sensor of the profile")
            }
            Some(_) => {}
        }
    }

    pub(super) fn drop_message(&self, link: usize, text: &str, why: &str) {
        self.drive.lock().lines[link].dropped = Some(format!("`{}`, as {why}", shortened(text, 60)));
    }

    fn names_sensor(&self, object: &Map<String, Value>) -> bool {
        object.keys().any(|name| self.device.profile.sensor(name).is_some())
    }

    /// Takes the fields that are readings, and counts them.
    pub(super) fn sense_all(&self, link: usize, object: &Map<String, Value>) -> usize {
        self.drive.lock().lines[link].heard = Instant::now();
        let (Some(door), profile) = (self.door.upgrade(), &self.device.profile) else { return 0 };
        let take = |(name, value): &(&String, &Value)| {
            let Some(position) = profile.sensor(name) else { return false };
            let sensor = &profile.sensors[position];
            match value_of(value).filter(|value| sensor.accepts(*value)) {
                _ if !sensor.score_of.is_empty() => {
                    self.drop_message(link, name, "Creel works that out by itself")
                }
                None => self.drop_message(link, &format!("{name}: {value}"), "that is no valid value for it"),
                Some(value) => {
                    self.sense(&door, position, value, self.device.links[link].stale_after);
                    return true;
                }
            }
            false
        };
        object.iter().filter(take).count()
    }

    /// `stale_after` holds unless the sensor has its own.
    pub(super) fn sense(&self, door: &Door, sensor: usize, value: f64, stale_after: Duration) {
        let (profile, mut latest) = (&self.device.profile, self.senses.0.lock());
        if self.is_closed() || !self.take(door, &mut latest, sensor, value, stale_after) {
            return;
        }
        let (scores, now) = (profile.sensors.iter().enumerate(), door.guard.steady_ms());
        for (position, score) in
            scores.filter(|(_, score)| score.score_of.contains(&profile.sensors[sensor].name))
        {
            // Without a part that has fallen silent, the score would look better than it is.
            let mut parts = score.score_of.iter().filter_map(|name| profile.sensor(name));
            if parts.any(|part| latest[part].last.is_some() && latest[part].fresh(now).is_none()) {
                latest[position].last = None;
                door.guard.forget_reading(&self.device.name, &score.name);
            } else if let Some(value) = profile.score(score, |part| latest[part].fresh(now)) {
                self.take(door, &mut latest, position, value, stale_after);
            }
        }
    }

    /// Tells whether its cues were given anew.
    fn take(
        &self,
        door: &Door,
        latest: &mut [Sensed],
        position: usize,
        value: f64,
        stale_after: Duration,
    ) -> bool {
        let (guard, device) = (&door.guard, &self.device);
        let (sensor, sensed) = (&device.profile.sensors[position], &mut latest[position]);
        let now = guard.steady_ms();
        (sensed.last, sensed.stale_after) = (Some((value, now)), sensor.stale_after.unwrap_or(stale_after));
        guard.note_reading(&device.name, &sensor.name, value, sensed.stale_after);
        door.devices.chronicle.add(&device.name, &sensor.name, guard.now().as_millisecond(), value);
        if let Some(samples) = &mut sensed.samples {
            samples.drain(..usize::from(samples.len() == MAX_SAMPLES));
            samples.push_back((Instant::now(), value));
        }
        let deviation = sensor.deviation(value);
        let step = (deviation.abs() * 100.0).ceil().copysign(deviation) as i64;
        let is_same = |(time, earlier): (i64, i64)| earlier == step && (now - time).abs() < CUE_PAUSE_MS;
        if sensor.ideal.is_none() || sensed.cued.is_some_and(is_same) {
            return false;
        }
        sensed.cued = Some((now, step));
        let lasts = sensed.stale_after;
        for (claim, sign) in device.profile.cues(sensor, |other| latest[other].fresh(now)) {
            let (strength, detail) = sign.map(|sign| (sign.strength, sign.detail)).unwrap_or_default();
            guard.note_cue(&device.name, &claim, sensor.source(), (strength, lasts), &detail);
        }
        true
    }

    pub(super) fn forget_readings(&self, guard: &Guard) {
        let _none_on_its_way = self.senses.0.lock();
        self.device
            .profile
            .sensors
            .iter()
            .for_each(|sensor| guard.forget_reading(&self.device.name, &sensor.name));
    }
}

fn age(time_ms: i64, now_ms: i64) -> Duration {
    Duration::from_millis((now_ms - time_ms).try_into().unwrap_or_default())
}

/// A lone number is more likely a board's chatter, unless only one is expected.
fn columns(text: &str, fields: &[String]) -> Option<Map<String, Value>> {
    let numbers: Vec<f64> = text.split(',').map(|part| part.trim().parse().ok()).collect::<Option<_>>()?;
    let row = fields.iter().cloned().zip(numbers.iter().map(|number| Value::from(*number)));
    (numbers.len() >= fields.len().min(2)).then(|| row.collect())
}

fn value_of(value: &Value) -> Option<f64> {
    match value {
        Value::Bool(is_on) => Some(u8::from(*is_on).into()),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    }
}
