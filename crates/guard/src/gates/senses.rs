//! The latest readings, and what each source says. They come from devices and from people, and never from a call.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use creel_policy::gates::{Assessment, CUE_LASTS, Cue, Evidence, Reading, Risk};
use creel_store::{Batch, Recorder, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::clock::{Moment, milliseconds};
use crate::Guard;

const CUES: &str = "gate-cue";
const WEIGHTS: &str = "gate-weight";
/// Far more than devices have. Further names are not kept, so a gate that needs one refuses.
const MAX_NAMES: usize = 10_000;
const MAX_DETAIL_BYTES: usize = 200;
/// A cue that is only repeated is stored this often.
const STORE_EVERY_MS: u64 = 10 * 60_000;

/// Readings do not outlast the daemon.
pub(super) struct Senses {
    /// Each with its time, and the time after which its sensor is stale.
    readings: Mutex<HashMap<String, (f64, i64, i64)>>,
    /// By claim, and then by source.
    cues: Mutex<HashMap<String, BTreeMap<String, Said>>>,
    /// Those that a person's verdicts have moved, by the source's name under its device's.
    weights: Mutex<HashMap<String, f64>>,
}

/// It is stored, so fields may be added but not changed.
#[derive(Serialize, Deserialize)]
struct Said {
    strength: f64,
    weight: f64,
    detail: String,
    since: i64,
    seen: i64,
    /// The same by the clock, which may know of a time when the machine was off.
    seen_wall: i64,
    /// After this its sensor is stale. It then counts no more, but if it is said again it has held meanwhile.
    lasts_ms: u64,
    #[serde(skip)]
    stored: i64,
}

impl Said {
    fn age(&self, now: Moment) -> u64 {
        now.since(self.seen).max(u64::try_from(now.wall.as_millisecond() - self.seen_wall).unwrap_or(0))
    }

    fn is_remembered(&self, now: Moment) -> bool {
        self.age(now) <= milliseconds(CUE_LASTS).unsigned_abs()
    }
}

impl Senses {
    pub(super) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self {
            readings: Mutex::default(),
            cues: Mutex::new(crate::stored::all(recorder, CUES)?),
            weights: Mutex::new(crate::stored::all(recorder, WEIGHTS)?),
        })
    }

    pub(super) fn reading(&self, name: &str, now: Moment) -> Option<Reading> {
        let (value, time, until) = *self.readings.lock().get(name)?;
        (now.time <= until).then(|| Reading { value, age_ms: now.since(time) })
    }

    pub(super) fn cues(&self, claim: &str, now: Moment) -> Vec<Cue> {
        let (cues, weights) = (self.cues.lock(), self.weights.lock());
        let cue = |(source, said): (&String, &Said)| Cue {
            source: source.clone(),
            strength: said.strength,
            weight: weights.get(&beside(claim, source)).copied().unwrap_or(said.weight),
            detail: said.detail.clone(),
            held_ms: now.since(said.since),
            age_ms: said.age(now),
        };
        cues.get(claim)
            .into_iter()
            .flatten()
            .filter(|(_, said)| said.age(now) <= said.lasts_ms)
            .map(cue)
            .collect()
    }

    pub(super) fn forget(&self, device: &str, batch: &mut Batch) {
        let start = format!("{device}.");
        self.readings.lock().retain(|name, _| !name.starts_with(&start));
        for (claim, _) in self.cues.lock().extract_if(|claim, _| claim.starts_with(&start)) {
            batch.delete(CUES, &claim);
        }
    }

    /// Moves the weights of a claim's sources, and gives the new ones.
    pub(super) fn reweigh(
        &self,
        claim: &str,
        mut sources: BTreeMap<String, f64>,
        by: f64,
        batch: &mut Batch,
    ) -> BTreeMap<String, f64> {
        let mut weights = self.weights.lock();
        for (source, weight) in &mut sources {
            let own = weights.entry(beside(claim, source)).or_insert(*weight);
            *own = (((*own + by) * 100.0).round() / 100.0).clamp(0.1, 1.0);
            *weight = *own;
            batch.put(WEIGHTS, &beside(claim, source), json!(own).to_string());
        }
        sources
    }
}

/// A name under the same device as the claim.
fn beside(claim: &str, name: &str) -> String {
    claim.split_once('.').map_or_else(|| name.into(), |(device, _)| format!("{device}.{name}"))
}

impl Guard {
    /// No gate takes it for longer than it `lasts`.
    pub fn note_reading(&self, device: &str, name: &str, value: f64, lasts: Duration) {
        let (name, time) = (format!("{device}.{name}"), self.steady_ms());
        let mut readings = self.gates.senses.readings.lock();
        if !value.is_finite() {
            readings.remove(&name);
        } else if readings.len() < MAX_NAMES || readings.contains_key(&name) {
            readings.insert(name, (value, time, time + milliseconds(lasts)));
        }
    }

    pub fn forget_reading(&self, device: &str, name: &str) {
        self.gates.senses.readings.lock().remove(&format!("{device}.{name}"));
    }

    /// A source says that the claim is true, with a strength of up to 1 and for a time, or with 0 that it no longer does.
    pub fn note_cue(
        &self,
        device: &str,
        claim: &str,
        source: &str,
        (strength, lasts): (f64, Duration),
        detail: &str,
    ) {
        let weight = self.gates.declared.weight(device, source);
        self.take_cue(&format!("{device}.{claim}"), source, (strength, weight, lasts), detail);
    }

    pub(super) fn take_cue(
        &self,
        claim: &str,
        source: &str,
        (strength, weight, lasts): (f64, f64, Duration),
        detail: &str,
    ) {
        let (now, mut cues) = (self.gates.timeline.now(), self.gates.senses.cues.lock());
        let earlier = cues.get_mut(claim).and_then(|sources| sources.remove(source));
        let is_said = strength > 0.0 && weight > 0.0;
        if earlier.is_none() && !(is_said && cues.len() < MAX_NAMES) {
            return;
        }
        let (sources, earlier) =
            (cues.entry(claim.into()).or_default(), earlier.filter(|said| said.is_remembered(now)));
        let stored = earlier.as_ref().map(|said| said.stored);
        let stored = stored.filter(|stored| is_said && now.since(*stored) < STORE_EVERY_MS);
        let said = Said {
            strength: strength.min(1.0),
            weight: weight.min(1.0),
            detail: detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)].into(),
            since: earlier.map_or(now.time, |said| said.since),
            seen: now.time,
            seen_wall: now.wall.as_millisecond(),
            lasts_ms: milliseconds(lasts.min(CUE_LASTS)).unsigned_abs(),
            stored: stored.unwrap_or(now.time),
        };
        sources.extend(is_said.then(|| (source.into(), said)));
        if stored.is_some() {
            return;
        }
        let mut batch = self.gates.anchored(now);
        if sources.is_empty() {
            cues.remove(claim);
            batch.delete(CUES, claim);
        } else {
            batch.put(CUES, claim, json!(sources).to_string());
        }
        // `creel status` reports a record that cannot be written.
        let _ = self.recorder.commit_later(batch);
    }

    /// Whether an action of that risk would have its evidence now.
    pub fn evidence(&self, device: &str, claim: &str, risk: Risk) -> Assessment {
        let cues = self.gates.senses.cues(&format!("{device}.{claim}"), self.gates.timeline.now());
        Evidence { claim: claim.into(), demand: risk.into() }.assess(&cues)
    }
}
