//! What each kind of tool does. None of them knows what the device is.

mod acting;
mod instruments;
mod looking;
mod memory;
mod ranking;

use creel_guard::Permit;
use creel_policy::Call;
use creel_policy::device::{Actuator, Kind, Tool};
use creel_store::{Chronicle, Episode};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::calls::Fault;
use super::commands::Unsent;
use super::live::Live;
use crate::socket::Door;

const USUAL_HOURS: f64 = 24.0;

type Answer = Result<Value, Fault>;

/// One permitted call, whose parameters fit its tool.
#[derive(Clone, Copy)]
pub(super) struct Use<'a> {
    pub(super) door: &'a Door,
    pub(super) live: &'a Live,
    pub(super) tool: &'a Tool,
    pub(super) call: &'a Call,
    pub(super) permit: &'a Permit,
}

/// Whether the hardware that a call needs is there, and free.
pub(super) fn ensure_ready(door: &Door, live: &Live, tool: &Tool, params: &Value) -> Result<(), Fault> {
    let steps = if tool.kind == Kind::Probe { instruments::steps(live, tool, params)? } else { Vec::new() };
    if let Ok(actuator) = actuator_of(live, tool) {
        let (drive, channel) =
            (live.drive.lock(), actuator.channel.as_ref().and_then(|name| params[name].as_str()));
        live.ready(&drive, &actuator.name, channel)?;
        steps.iter().try_for_each(|step| live.ready(&drive, &actuator.name, Some(step)).map(drop))?;
        if tool.kind != Kind::Off {
            live.ensure_idle(&drive, &actuator.name)?;
        }
    }
    if matches!(tool.kind, Kind::Signal | Kind::Probe) {
        instruments::sampled_sensor(door, live, tool)?;
    }
    Ok(())
}

fn actuator_of<'a>(live: &'a Live, tool: &Tool) -> Result<&'a Actuator, Unsent> {
    let actuator = tool.actuator.as_ref().and_then(|name| live.device.profile.actuator(name));
    actuator.ok_or_else(|| Unsent::Absent("This tool drives nothing.".into()))
}

impl<'a> Use<'a> {
    pub(super) fn run(self) -> Answer {
        match self.tool.kind {
            Kind::Reading => self.reading(),
            Kind::History => self.history(self.hours()),
            Kind::Diagnosis => Ok(self.diagnosis()),
            Kind::Explanation => self.explanation(),
            Kind::Evidence => self.evidence(),
            Kind::Hardware => Ok(self.hardware()),
            Kind::Recall => self.recall(),
            Kind::Question => self.question(),
            Kind::Signal => self.signal(),
            Kind::Capture => self.capture(),
            Kind::Probe => self.probe(),
            Kind::Note => self.note(),
            Kind::Report => self.report(),
            Kind::Actuator | Kind::Off => self.act(),
            Kind::Stop => Ok(self.door.stop_by_tool(self.call).unwrap_or_default()),
        }
    }

    /// Empty if it is not given.
    fn text(self, name: &str) -> &'a str {
        self.call.params[name].as_str().unwrap_or_default().trim()
    }

    fn hours(self) -> f64 {
        self.call.params["hours"].as_f64().unwrap_or(USUAL_HOURS)
    }

    fn name(self) -> &'a str {
        &self.live.device.name
    }

    fn chronicle(self) -> Result<&'a Chronicle, Fault> {
        Ok(self.door.devices.chronicle()?)
    }
}

fn time(ms: i64) -> String {
    format!("{:.0}", Timestamp::from_millisecond(ms).unwrap_or_default())
}

fn told(episode: &Episode) -> Value {
    json!({ "when": time(episode.time_ms), "kind": episode.kind, "what": episode.text })
}
