//! What a reading outside its ideal range is evidence of.

use super::{Profile, Sensor};

/// A reading just outside its range has this strength, and one at the end of its scale has 1.
const LEAST_STRENGTH: f64 = 0.6;

#[derive(Clone, Debug, PartialEq)]
pub struct Sign {
    /// Such as `soil_low`.
    pub claim: String,
    pub strength: f64,
    /// The observation, in words.
    pub detail: String,
}

impl Sensor {
    /// The claims for a value that is too low, and for one that is too high.
    pub fn claims(&self) -> [String; 2] {
        ["low", "high"].map(|side| format!("{}_{side}", self.name))
    }

    /// How far a value is from its ideal range towards the end of its scale, from -1 to 1.
    pub fn deviation(&self, value: f64) -> f64 {
        let Some([low, high]) = self.ideal else { return 0.0 };
        let [least, most] = self.valid.unwrap_or([low - (high - low), high + (high - low)]);
        let share = |by: f64, room: f64| if by > 0.0 { (by / room.abs()).min(1.0) } else { 0.0 };
        share(value - high, most - high) - share(low - value, low - least)
    }

    pub fn sign(&self, value: f64) -> Option<Sign> {
        let (deviation, [low, high]) = (self.deviation(value), self.ideal?);
        let ([too_low, too_high], Self { name, unit, .. }) = (self.claims(), self);
        (deviation != 0.0).then(|| Sign {
            claim: if deviation < 0.0 { too_low } else { too_high },
            strength: LEAST_STRENGTH + (1.0 - LEAST_STRENGTH) * deviation.abs(),
            detail: format!(
                "{name} is {}{unit}, and should be {low} to {high}",
                (value * 100.0).round() / 100.0
            ),
        })
    }
}

impl Profile {
    /// Each claim that a sensor bears on, with the strongest sign of it that its source now shows.
    /// `value_of` gives a sensor's present value, by its position.
    pub fn cues(
        &self,
        sensor: &Sensor,
        value_of: impl Fn(usize) -> Option<f64>,
    ) -> Vec<(String, Option<Sign>)> {
        let kin = self.sensors.iter().enumerate().filter(|(_, other)| other.source() == sensor.source());
        let shown: Vec<Sign> = kin.filter_map(|(position, other)| other.sign(value_of(position)?)).collect();
        let own = sensor.claims();
        let borne =
            self.conditions.iter().filter(|condition| own.iter().any(|sign| condition.signs.contains(sign)));
        let mut claims: Vec<&String> = borne.map(|condition| &condition.name).chain(&own).collect();
        claims.sort();
        claims.dedup();
        let strongest = |claim: &String| {
            let condition = self.conditions.iter().find(|condition| condition.name == *claim);
            let supports = |sign: &&Sign| {
                sign.claim == *claim || condition.is_some_and(|own| own.signs.contains(&sign.claim))
            };
            (
                claim.clone(),
                shown.iter().filter(supports).max_by(|a, b| a.strength.total_cmp(&b.strength)).cloned(),
            )
        };
        claims.into_iter().map(strongest).collect()
    }

    /// `None` unless one of its parts has a value.
    pub fn score(&self, score: &Sensor, value_of: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let parts = score.score_of.iter().filter_map(|name| self.sensor(name));
        let deviations = parts.filter_map(|part| Some(self.sensors[part].deviation(value_of(part)?).abs()));
        deviations.reduce(f64::max).map(|worst| (100.0 * (1.0 - worst)).round())
    }
}
