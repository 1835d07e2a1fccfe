//! Sensors and actuators. The gates decide what a call may do; this connects to the hardware, and does that much.

mod calls;
mod commands;
mod links;
mod live;
mod orders;
mod senses;
mod simulator;
mod slips;
mod status;
mod stop;
mod tools;

use std::sync::{Arc, Once, OnceLock, Weak};
use std::time::Instant;

use creel_guard::{DeviceGates, Event, Home};
use creel_policy::device::{Device, Kind, Tool};
use creel_policy::{Call, Restraint, Settings};
use creel_store::{Batch, Chronicle, Episode};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::calls::NO_DEVICES;
use self::live::Live;
pub use self::orders::DeviceOrder;
pub use self::simulator::Simulator;
pub use self::status::{ActuatorStatus, DeviceStatus, LinkStatus, SensorStatus};
pub use self::stop::{Stop, stop_without_daemon};
use crate::socket::Door;
use crate::words::shortened;

/// The kinds of episodes. They are stored.
pub(crate) mod episode {
    pub(crate) const ACTION: &str = "action";
    pub(crate) const REFUSAL: &str = "refusal";
    pub(crate) const STOP: &str = "stop";
    pub(crate) const NOTE: &str = "note";
}

const MAX_EPISODE_CHARS: usize = 4000;
const MAX_UNWRITTEN_EPISODES: usize = 1000;

pub(crate) struct Devices {
    door: OnceLock<Weak<Door>>,
    /// Nothing waits for the disk or the network with this locked, since the stop needs it.
    live: RwLock<Vec<Arc<Live>>>,
    following: Mutex<()>,
    chronicle: Chronicle,
    /// With their devices' names.
    unwritten: Mutex<Vec<(String, Episode)>>,
    /// Held while those are written, so that no reader gets ahead of them.
    writing: Mutex<()>,
    listening: Once,
    /// The simulator's table, and when it last said that it is there.
    attached: Mutex<Option<(String, Instant)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceTool {
    pub name: String,
    pub description: String,
    /// As JSON Schema.
    pub parameters: Value,
    pub acts: bool,
    pub is_stop: bool,
}

fn tools_of(settings: &Settings) -> Vec<DeviceTool> {
    let describe = |device: &Device, tool: &Tool| DeviceTool {
        name: device.tool_name(tool),
        description: tool.about.clone(),
        parameters: tool.schema(),
        acts: tool.kind.acts(),
        is_stop: tool.kind == Kind::Stop,
    };
    let devices = settings.devices.iter();
    devices.flat_map(|device| device.profile.tools.iter().map(|tool| describe(device, tool))).collect()
}

impl Devices {
    pub(crate) fn new(home: &Home) -> Self {
        Self {
            door: OnceLock::new(),
            live: RwLock::default(),
            following: Mutex::default(),
            chronicle: Chronicle::new(&home.folder),
            unwritten: Mutex::default(),
            writing: Mutex::default(),
            listening: Once::new(),
            attached: Mutex::default(),
        }
    }

    pub(crate) fn serve(&self, door: &Arc<Door>) {
        self.door.get_or_init(|| Arc::downgrade(door));
    }

    fn all(&self) -> Vec<Arc<Live>> {
        self.live.read().clone()
    }

    fn owner_of(&self, tool: &str) -> Option<Arc<Live>> {
        self.live.read().iter().find(|live| live.device.tool(tool).is_some()).cloned()
    }

    /// With all that has happened so far.
    pub(crate) fn chronicle(&self) -> creel_store::Result<&Chronicle> {
        let _writing = self.writing.lock();
        let unwritten = std::mem::take(&mut *self.unwritten.lock());
        unwritten.iter().try_for_each(|(device, episode)| self.chronicle.tell(device, episode))?;
        Ok(&self.chronicle)
    }

    /// It waits for nothing.
    fn tell(&self, device: &str, mut episode: Episode) {
        episode.text = shortened(&creel_record::redact_text(&episode.text), MAX_EPISODE_CHARS).into_owned();
        let mut unwritten = self.unwritten.lock();
        if unwritten.len() < MAX_UNWRITTEN_EPISODES {
            unwritten.push((device.into(), episode));
        }
    }
}

impl Door {
    pub(crate) fn device_tools(&self) -> Vec<DeviceTool> {
        self.guard.settings(tools_of)
    }

    /// Connects the devices that the settings name, and lets go of the others.
    pub fn follow_devices(&self) {
        let devices = &self.devices;
        let wanted = || self.guard.settings(|settings| settings.devices.clone());
        let is_followed = devices.live.read().iter().map(|live| &live.device).eq(&wanted());
        let Some(door) = devices.door.get().filter(|_| !is_followed) else { return };
        devices.listening.call_once(|| self.heed_events(door.clone()));
        let (_one_at_a_time, wanted) = (devices.following.lock(), wanted());
        let (kept, gone): (Vec<_>, Vec<_>) =
            devices.all().into_iter().partition(|live| wanted.contains(&live.device));
        gone.iter().for_each(|live| live.close());
        for live in &gone {
            live.forget_readings(&self.guard);
            live.bar_tools(&self.guard, false);
            if wanted.iter().all(|device| device.name != live.device.name) {
                let _ = self.guard.declare_device(&live.device.name, None);
            }
        }
        // Its gates stand before it can act. They hold even if they cannot be recorded.
        wanted.iter().for_each(|device| _ = self.guard.declare_device(&device.name, Some(gates_of(device))));
        let find_or_start = |device: Arc<Device>| {
            let earlier =
                gone.iter().find(|live| live.device.name == device.name).and_then(|live| live.stopped());
            let same = kept.iter().find(|live| live.device == device).cloned();
            same.unwrap_or_else(|| Live::start(&self.home, device, door.clone(), earlier))
        };
        // A stop comes wholly before this or wholly after it, and so is not lost.
        let mut all = devices.live.write();
        *all = wanted.into_iter().map(find_or_start).collect();
        drop(all);
        devices.all().iter().for_each(|live| live.bar_tools(&self.guard, true));
    }

    /// The daemon's upkeep: it also writes what has been measured.
    pub fn keep_devices(&self) -> anyhow::Result<()> {
        let detached = self.detach_if_silent();
        self.follow_devices();
        self.devices.chronicle()?.write()?;
        detached
    }

    /// Turns off what is running, before the daemon ends.
    pub fn close_devices(&self) {
        std::mem::take(&mut *self.devices.live.write()).iter().for_each(|live| live.close());
        let _ = self.devices.chronicle().and_then(Chronicle::write);
    }

    fn heed_events(&self, door: Weak<Door>) {
        self.guard.listen(move |event| match (event, door.upgrade()) {
            (Event::Refused { tool, session, sender, why }, Some(door)) => {
                let (tool, session, sender) = (tool.clone(), session.clone(), sender.clone());
                door.chronicle_call(
                    episode::REFUSAL,
                    &Call { tool, session, sender, ..Call::default() },
                    why.clone(),
                );
            }
            (Event::Contained, Some(door))
                if door.guard.restraint(None).is_some_and(Restraint::stops_commands) =>
            {
                door.devices.all().iter().for_each(|live| live.halt_running(&mut live.drive.lock()));
            }
            _ => {}
        });
    }

    fn chronicle_call(&self, kind: &str, call: &Call, text: String) {
        if let Some(live) = self.devices.owner_of(&call.tool) {
            let Call { tool, session, sender, .. } = call.clone();
            let time_ms = self.guard.now().as_millisecond();
            let text = self.guard.without_secrets(&text).unwrap_or(text);
            self.devices.tell(
                &live.device.name,
                Episode { number: 0, time_ms, kind: kind.into(), tool, text, session, sender },
            );
        }
    }
}

fn gates_of(device: &Device) -> DeviceGates {
    let names = |is_meant: fn(Kind) -> bool| {
        device
            .profile
            .tools
            .iter()
            .filter(|tool| is_meant(tool.kind))
            .map(|tool| device.tool_name(tool))
            .collect()
    };
    DeviceGates {
        gates: device.profile.gates.clone(),
        weights: device.profile.weights.clone(),
        reading_tools: names(|kind| !kind.acts()),
        acting_tools: names(|kind| kind.acts() && kind != Kind::Stop),
        stop_tools: names(|kind| kind == Kind::Stop),
    }
}

/// A `device` entry for the record.
fn entry(session: Option<&str>, mut body: Value) -> Batch {
    body["session"] = session.into();
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    creel_record::redact_json(&mut body);
    let mut batch = Batch::new();
    batch.entry(creel_guard::kind::DEVICE, session, body.to_string());
    batch
}

/// To three decimals.
fn number(value: f64) -> Value {
    whole(Some((value * 1000.0).round() / 1000.0).filter(|rounded| rounded.is_finite()).unwrap_or(value))
}

/// Without a fraction if it has none, since firmware may read `500.0` wrongly.
fn whole(value: f64) -> Value {
    const EXACT: f64 = 1e15;
    if value.fract() == 0.0 && value.abs() < EXACT { (value as i64).into() } else { value.into() }
}
