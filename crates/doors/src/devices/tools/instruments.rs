//! Tools that measure. What they find becomes readings, and so evidence; a call chooses only when to look.

use std::time::Duration;

use creel_policy::device::Tool;
use serde_json::{Map, Value, json};

use super::{Answer, Use, actuator_of};
use crate::devices::calls::Fault;
use crate::devices::commands::{Command, Reply, Unsent};
use crate::devices::live::Live;
use crate::devices::number;
use crate::socket::Door;
use crate::words::shortened;

const USUAL_SECONDS: f64 = 60.0;
/// A spike is this many standard deviations from the mean.
const SPIKE: f64 = 3.0;
const MIN_SAMPLES: usize = 3;
/// A control's response must stand out from the noise by this many standard errors.
const CLEAR: f64 = 2.0;

struct Summary {
    count: f64,
    mean: f64,
    deviation: f64,
}

impl Summary {
    fn of(samples: &[f64]) -> Option<Self> {
        let count = samples.len() as f64;
        let mean = samples.iter().sum::<f64>() / count;
        let variance = samples.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        (samples.len() >= MIN_SAMPLES).then(|| Self { count, mean, deviation: variance.sqrt() })
    }
}

/// The position of a tool's one sensor, if that is sending.
pub(super) fn sampled_sensor(door: &Door, live: &Live, tool: &Tool) -> Result<usize, Unsent> {
    let (name, device) = (&tool.sensors[0], &live.device.name);
    let is_sending =
        |sensor: &usize| live.senses.last(&door.guard, *sensor).is_some_and(|(.., is_fresh)| is_fresh);
    let sensor = live.device.profile.sensor(name).filter(is_sending);
    sensor.ok_or_else(|| Unsent::Absent(format!("`{device}` has no {name} sensor, or it is not sending.")))
}

/// The control, and then the steps that the call names, or else all that the hardware has.
pub(super) fn steps<'a>(live: &Live, tool: &'a Tool, params: &Value) -> Result<Vec<&'a String>, Fault> {
    let lists = tool.sent(params);
    let named = lists.values().filter_map(Value::as_str).flat_map(|list| list.split(','));
    let named: Vec<&str> = named.map(str::trim).filter(|step| !step.is_empty()).collect();
    if let Some(unknown) = named.iter().find(|step| tool.steps.iter().all(|own| own != *step)) {
        return Err(Fault::Failed(format!(
            "`{unknown}` is no step of this probe; use some of {}",
            tool.steps.join(", ")
        )));
    }
    let link = tool.actuator.as_ref().and_then(|name| live.device.link_of(name));
    let channels = link.map_or(&[][..], |link| &live.device.links[link].channels);
    let is_wanted = |step: &&String| match named.is_empty() {
        true => channels.is_empty() || channels.contains(step),
        false => named.contains(&step.as_str()),
    };
    Ok(tool.steps[..1].iter().chain(tool.steps[1..].iter().filter(is_wanted)).collect())
}

impl Use<'_> {
    pub(super) fn signal(self) -> Answer {
        let sensor = sampled_sensor(self.door, self.live, self.tool)?;
        let seconds = self.call.params["seconds"].as_f64().unwrap_or(USUAL_SECONDS);
        let samples = self.live.senses.samples(sensor, Duration::from_secs_f64(seconds));
        let too_few =
            || Fault::Failed(format!("only {} samples came in that time; look further back", samples.len()));
        let Summary { mean, deviation, .. } = Summary::of(&samples).ok_or_else(too_few)?;
        let is_far = |value: f64| (value - mean).abs() > SPIKE * deviation;
        let spikes = samples.windows(2).filter(|pair| !is_far(pair[0]) && is_far(pair[1])).count();
        let (early, late) = samples.split_at(samples.len() / 2);
        let drift =
            Summary::of(late).zip(Summary::of(early)).map(|(late, early)| number(late.mean - early.mean));
        let extreme = |pick: fn(f64, f64) -> f64| samples.iter().copied().reduce(pick).map(number);
        Ok(json!({
            "seconds": number(seconds), "samples": samples.len(), "unit": self.live.device.profile.sensors[sensor].unit.trim(),
            "mean": number(mean), "deviation": number(deviation), "min": extreme(f64::min), "max": extreme(f64::max),
            "spikes": spikes, "drift": drift,
        }))
    }

    pub(super) fn capture(self) -> Answer {
        let Self { live, tool, call, .. } = self;
        let actuator = actuator_of(live, tool)?;
        let seconds = tool.seconds.unwrap_or(actuator.max_seconds);
        let sent = self.send(Command { actuator, fields: tool.sent(&call.params), seconds })?;
        live.drive.lock().running.remove(&actuator.name);
        let Reply::Acknowledged(mut said) = sent.reply else {
            return Err(Fault::Failed(
                sent.reply.trouble(&actuator.name).unwrap_or("It gave no answer.".into()),
            ));
        };
        // A board that repeats its command must not turn a parameter into a reading.
        said.retain(|name, _| call.params[name].is_null());
        let status = |live: &Live| live.status(&self.door.guard).sensors;
        let before = status(live);
        live.device.link_of(&actuator.name).inspect(|link| _ = live.sense_all(*link, &said));
        let after = status(live);
        let is_taken = |position: &usize| {
            let sensor = &live.device.profile.sensors[*position];
            said.contains_key(&sensor.name) && after[*position].age_seconds.is_some_and(|age| age <= 1)
        };
        let (mut readings, mut change, mut findings) = (Map::new(), Map::new(), Vec::new());
        for (now, earlier) in
            (0..after.len()).filter(is_taken).map(|position| (&after[position], &before[position]))
        {
            readings.extend(now.value.map(|value| (now.name.clone(), number(value))));
            change.extend(
                now.value
                    .zip(earlier.value)
                    .map(|(value, earlier)| (now.name.clone(), number(value - earlier))),
            );
            findings.extend(now.sign.clone());
        }
        let description = said.get("description").and_then(Value::as_str).map(|text| shortened(text, 1000));
        Ok(
            json!({ "description": description, "readings": readings, "change": change, "findings": findings }),
        )
    }

    pub(super) fn probe(self) -> Answer {
        let (live, actuator) = (self.live, &actuator_of(self.live, self.tool)?.name);
        let mut drive = live.drive.lock();
        live.ready(&drive, actuator, None)?;
        live.ensure_idle(&drive, actuator)?;
        drive.probing.insert(actuator.clone(), std::thread::current().id());
        drop(drive);
        let answer = self.compare_pulses();
        live.drive.lock().probing.remove(actuator);
        answer
    }

    fn compare_pulses(self) -> Answer {
        let Self { door, live, tool, call, .. } = self;
        let (sensor, steps) = (sampled_sensor(door, live, tool)?, steps(live, tool, &call.params)?);
        let (control, noise) = self.pulse(sensor, steps[0])?;
        if control <= CLEAR * noise {
            return Err(Fault::Failed(format!(
                "{} gave no clear response, so there is nothing to compare with",
                steps[0]
            )));
        }
        let (mut responses, mut findings, profile) = (Map::new(), Vec::new(), &live.device.profile);
        for step in &steps[1..] {
            // The earlier pulses have been sent, so the call is spent.
            let (response, _) = self.pulse(sensor, step).map_err(|fault| match fault {
                Fault::Unsent(unsent) => Fault::Failed(unsent.into_words()),
                failed => failed,
            })?;
            let ratio = response / control;
            responses.insert(step.to_string(), number(ratio));
            let kept = profile
                .sensor(&format!("{step}_response"))
                .filter(|kept| profile.sensors[*kept].accepts(ratio));
            if let Some(kept) = kept {
                live.sense(door, kept, ratio, Duration::from_hours(1));
                findings.extend(profile.sensors[kept].sign(ratio).map(|sign| sign.detail));
            }
        }
        Ok(json!({ "control": steps[0], "responses": responses, "findings": findings }))
    }

    /// How far one pulse moves the signal from its rest, and the standard error of that.
    fn pulse(self, sensor: usize, step: &str) -> Result<(f64, f64), Fault> {
        let (live, actuator) = (self.live, actuator_of(self.live, self.tool)?);
        let seconds = self.tool.seconds.unwrap_or_default().min(actuator.max_seconds);
        let watch = |share: f64| {
            let length = Duration::from_secs_f64(seconds * share);
            live.rest(length);
            let slow = || {
                Fault::Failed(format!(
                    "the sensor sent under {MIN_SAMPLES} samples in {} s; it must send faster",
                    seconds * share
                ))
            };
            Summary::of(&live.senses.samples(sensor, length)).ok_or_else(slow)
        };
        let rest = watch(0.5)?;
        let channel = actuator.channel.iter().map(|name| (name.clone(), step.into()));
        let fields = channel.chain(actuator.level.iter().map(|name| (name.clone(), 1.into()))).collect();
        if let Some(trouble) = self.send(Command { actuator, fields, seconds })?.reply.trouble(&actuator.name)
        {
            return Err(Fault::Failed(trouble));
        }
        let lit = watch(1.0)?;
        // The weak response to a pulse that was cut short would pass for evidence.
        if self.door.guard.restraint(None).is_some()
            || live.ready(&live.drive.lock(), &actuator.name, None).is_err()
        {
            return Err(Fault::Failed("the probe was cut short".into()));
        }
        // A plain lamp goes out a moment late.
        live.rest(Duration::from_millis(300));
        Ok(((lit.mean - rest.mean).abs(), rest.deviation * (1.0 / rest.count + 1.0 / lit.count).sqrt()))
    }
}
