//! Whether a battery holds a move, the way home, and a reserve.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Inputs;
use super::amounts::positive;
use super::path::{Point, distance};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Reserve {
    /// The reading of the charge, in percent.
    pub(super) charge: String,
    /// The reading that is above 0 while it charges.
    pub(super) charging: String,
    /// What the full battery holds.
    capacity_wh: f64,
    /// What the motors draw.
    moving_watts: f64,
    /// What all else draws.
    idle_watts: f64,
    /// In metres a second, for the way home and for a call that gives none.
    speed: f64,
    /// The percent that must be left at home.
    keep: f64,
    /// At this percent or less, nothing moves unless it is charging.
    floor: f64,
}

impl Default for Reserve {
    fn default() -> Self {
        Self {
            charge: "battery".into(),
            charging: "charging".into(),
            capacity_wh: 50.0,
            moving_watts: 12.0,
            idle_watts: 0.5,
            speed: 0.15,
            keep: 15.0,
            floor: 10.0,
        }
    }
}

impl Reserve {
    pub(super) fn is_sound(&self) -> bool {
        let is_positive = |number: &f64| number.is_finite() && *number > 0.0;
        [self.capacity_wh, self.moving_watts, self.speed].iter().all(is_positive)
            && self.idle_watts >= 0.0
            && [self.keep, self.floor].iter().all(|percent| (0.0..100.0).contains(percent))
    }

    pub(super) fn check(
        &self,
        [from, to, home]: [Point; 3],
        params: &Value,
        inputs: &Inputs,
        fresh: Duration,
    ) -> Result<(), String> {
        let Self { keep, floor, .. } = self;
        let charge = inputs.reading(&self.charge, fresh)?.min(100.0);
        if charge <= *floor && !inputs.reading(&self.charging, fresh).is_ok_and(|charging| charging > 0.0) {
            return Err(format!("the charge is {charge}%, and at {floor}% or less nothing moves"));
        }
        let speed = positive(params, "speed")?.unwrap_or(self.speed);
        let seconds = distance(from, to) / speed + distance(to, home) / self.speed;
        let needed = (self.moving_watts + self.idle_watts) * seconds / 3600.0 / self.capacity_wh * 100.0;
        (charge - needed >= *keep).then_some(()).ok_or_else(|| {
            format!(
                "the trip and the way home take {needed:.1}% of a charge of {charge}%, and {keep}% must stay"
            )
        })
    }
}
