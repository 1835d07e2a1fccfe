//! The gates and tools that devices bring with them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use creel_policy::Policy;
use creel_policy::gates::{Gate, Reach};
use creel_store::{Batch, Result};
use parking_lot::RwLock;
use serde_json::json;

use crate::Guard;
use crate::entries::{body, kind};

/// The weight of a source that the device gives none.
const USUAL_WEIGHT: f64 = 0.5;
pub(super) const HUMAN: &str = "human";

/// Tools have their full names. Gates, claims and readings are named as the profile names them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceGates {
    pub gates: Vec<Gate>,
    /// Of the sources of evidence.
    pub weights: BTreeMap<String, f64>,
    pub reading_tools: Vec<String>,
    pub acting_tools: Vec<String>,
    pub stop_tools: Vec<String>,
}

#[derive(Default)]
pub(super) struct Declared {
    devices: RwLock<Devices>,
    /// Tools that take no call now, with why.
    pub(super) barred: RwLock<HashMap<String, String>>,
}

/// By name, as they are at one moment.
#[derive(Clone, Default)]
pub(super) struct Devices(Arc<BTreeMap<String, DeviceGates>>);

impl Declared {
    pub(super) fn devices(&self) -> Devices {
        self.devices.read().clone()
    }

    pub(super) fn weight(&self, device: &str, source: &str) -> f64 {
        let own = self.devices.read().0.get(device).and_then(|own| own.weights.get(source).copied());
        own.unwrap_or(if source == HUMAN { 1.0 } else { USUAL_WEIGHT })
    }
}

impl Devices {
    /// The owner's, and then the devices'.
    pub(super) fn gates<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a Gate> {
        policy.settings.gates.iter().chain(self.0.values().flat_map(|device| &device.gates))
    }
}

impl Guard {
    /// `None` takes the device away, with its readings and cues, and leaves its ledgers. It holds even if it cannot be recorded.
    pub fn declare_device(&self, device: &str, declared: Option<DeviceGates>) -> Result<()> {
        let scoped = |own: DeviceGates| DeviceGates {
            gates: own.gates.into_iter().map(|gate| gate.scoped(device)).collect(),
            ..own
        };
        let (declared, mut devices) = (declared.map(scoped), self.gates.declared.devices.write());
        if devices.0.get(device) == declared.as_ref() {
            return Ok(());
        }
        let (mut batch, all) = (Batch::new(), Arc::make_mut(&mut devices.0));
        let entry = json!({ "action": "declare", "device": device, "gates": declared.as_ref().map(|own| &own.gates) });
        batch.entry(kind::GATE, None, body(entry));
        match declared {
            Some(declared) => drop(all.insert(device.into(), declared)),
            None => {
                all.remove(device);
                self.gates.senses.forget(device, &mut batch);
            }
        }
        // It keeps its place ahead of the first decision that rests on it.
        self.recorder.commit_later(batch)
    }

    /// While there is a reason, calls to the tool are refused before anyone is asked or anything is spent.
    pub fn bar_tool(&self, tool: &str, why: Option<&str>) {
        let mut barred = self.gates.declared.barred.write();
        match why {
            Some(why) => barred.insert(tool.into(), why.into()),
            None => barred.remove(tool),
        };
    }

    /// `None` unless the tool is a device's.
    pub fn reach_of(&self, tool: &str) -> Option<Reach> {
        self.gates.declared.devices.read().0.values().find_map(|own| {
            let kinds = [
                (&own.stop_tools, Reach::Stop),
                (&own.acting_tools, Reach::Acting),
                (&own.reading_tools, Reach::Reading),
            ];
            kinds.into_iter().find(|(tools, _)| tools.iter().any(|own| own == tool)).map(|(_, reach)| reach)
        })
    }

    pub fn has_devices(&self) -> bool {
        !self.gates.declared.devices.read().0.is_empty()
    }
}
