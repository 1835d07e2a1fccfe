//! How each device is doing, for its tools, the terminal and the console.

use creel_guard::Guard;
use serde::{Deserialize, Serialize};

use super::Stop;
use super::live::Live;
use crate::socket::Door;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceStatus {
    pub name: String,
    pub about: String,
    /// What its tools' names start with.
    pub prefix: String,
    pub stop: Option<Stop>,
    pub links: Vec<LinkStatus>,
    pub sensors: Vec<SensorStatus>,
    pub actuators: Vec<ActuatorStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkStatus {
    pub address: String,
    pub drives: Vec<String>,
    /// In words that follow the address.
    pub problem: Option<String>,
    /// The latest message that was not taken, and why.
    pub dropped: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SensorStatus {
    pub name: String,
    pub unit: String,
    pub ideal: Option<[f64; 2]>,
    /// `None` until it has been heard since the daemon started.
    pub value: Option<f64>,
    pub age_seconds: Option<u64>,
    pub is_stale: bool,
    /// For a fresh value outside the ideal range.
    pub sign: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ActuatorStatus {
    pub name: String,
    pub is_wired: bool,
    pub running_seconds: Option<u64>,
}

impl DeviceStatus {
    /// What its owner should know of.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let name = &self.name;
        let stop = self
            .stop
            .iter()
            .map(move |stop| format!("`{name}` is stopped. {stop} `creel device clear {name}` ends that"));
        let links = self.links.iter().filter_map(move |LinkStatus { address, problem, .. }| {
            Some(format!("the link of `{name}` to {address} {}", problem.as_ref()?))
        });
        stop.chain(links)
    }
}

impl SensorStatus {
    /// Such as `21.5°C`.
    pub fn shown(&self) -> Option<String> {
        Some(format!("{}{}", super::number((self.value? * 100.0).round() / 100.0), self.unit))
    }
}

impl Live {
    pub(super) fn status(&self, guard: &Guard) -> DeviceStatus {
        let (device, now, stop) = (&self.device, guard.steady_ms(), self.stopped());
        let sensors = device.profile.sensors.iter().enumerate().map(|(position, sensor)| {
            let last = self.senses.last(guard, position);
            SensorStatus {
                name: sensor.name.clone(),
                unit: sensor.unit.clone(),
                ideal: sensor.ideal,
                value: last.map(|(value, ..)| value),
                age_seconds: last.map(|(_, age, _)| age.as_secs()),
                is_stale: last.is_some_and(|(.., is_fresh)| !is_fresh),
                sign: last
                    .filter(|(.., is_fresh)| *is_fresh)
                    .and_then(|(value, ..)| Some(sensor.sign(value)?.detail)),
            }
        });
        let sensors = sensors.collect();
        let drive = self.drive.lock();
        let links = device.links.iter().zip(&drive.lines).map(|(link, line)| LinkStatus {
            address: link.address(),
            drives: link.drives.clone(),
            problem: line.outlet.as_ref().err().cloned(),
            dropped: line.dropped.clone(),
        });
        let actuators = device.profile.actuators.iter().map(|actuator| {
            let left = drive.running.get(&actuator.name).map(|running| running.left(now));
            ActuatorStatus {
                name: actuator.name.clone(),
                is_wired: device.link_of(&actuator.name).is_some(),
                running_seconds: left.filter(|left| !left.is_zero()).map(|left| left.as_secs() + 1),
            }
        });
        DeviceStatus {
            name: device.name.clone(),
            about: device.profile.about.clone(),
            prefix: device.prefix.clone(),
            stop,
            links: links.collect(),
            sensors,
            actuators: actuators.collect(),
        }
    }
}

impl Door {
    pub(crate) fn device_statuses(&self) -> Vec<DeviceStatus> {
        self.devices.all().iter().map(|live| live.status(&self.guard)).collect()
    }
}
