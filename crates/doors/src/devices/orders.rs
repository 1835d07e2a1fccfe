//! What `creel device` asks of the daemon.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use creel_guard::Trace;
use creel_policy::Call;
use creel_policy::device::Device;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Stop;
use crate::openclaw::ensure_owner;
use crate::socket::{Client, Conclusion, Door, Next, Request, Response};

/// A simulator that was killed is let go after this.
const LEASE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceOrder {
    List,
    Tools,
    /// The names in gates that look mistyped.
    Slips,
    Call {
        tool: String,
        params: Value,
        by: String,
    },
    /// With no device, it is for all. Anyone may give it.
    Stop {
        device: Option<String>,
        reason: String,
        by: String,
    },
    Clear {
        device: Option<String>,
        by: String,
    },
    /// A `[[device]]` table, which holds for as long as it is sent again and again.
    Attach(String),
    Detach(String),
}

impl DeviceOrder {
    /// `on_hold` gets the id of a hold that a call waits for.
    pub fn give<T: serde::de::DeserializeOwned>(
        self,
        client: &mut Client,
        on_hold: impl Fn(&str),
    ) -> Result<T> {
        client.wait_for(&Request::Device(self), on_hold)?.into_value()
    }
}

impl Door {
    pub(crate) fn obey_device_order(&self, order: DeviceOrder, asker: Option<u32>) -> Result<Next> {
        let done = |value| Ok(Next::Done(Response::Ok(value)));
        let refresh = || {
            let _ = self.guard.rules();
            self.follow_devices();
        };
        match order {
            DeviceOrder::Stop { device, reason, by } => {
                let stop = Stop::new(&reason, &by, "cli");
                let stop_now = || self.stop_devices(device.as_deref(), &stop, None);
                // It may have been declared a moment ago.
                done(stop_now().or_else(|_| {
                    refresh();
                    stop_now()
                })?)
            }
            DeviceOrder::Call { tool, params, by } => {
                let workspace = self.home.usual_workspace().to_string_lossy().into_owned();
                let mut call = Call {
                    tool,
                    params,
                    agent: Some(by),
                    channel: Some("cli".into()),
                    workspace,
                    ..Call::default()
                };
                if let Some(stopped) = self.stop_by_tool(&call) {
                    return done(stopped);
                }
                // An agent would shed its session here, and with that its containment.
                ensure_owner(&self.home, asker)?;
                let mut trace = Trace::default();
                if let Some(result) = self.meet_device_call(&mut call, &mut trace) {
                    return done(result);
                }
                let conclude: Conclusion = Box::new(|door, call, trace, admitted| {
                    Ok(Response::Ok(door.conclude_device_call(call, trace, admitted)))
                });
                Ok(Next::Admit(Box::new((call, trace)), conclude))
            }
            DeviceOrder::List => {
                refresh();
                self.devices.all().iter().for_each(|live| live.settle());
                done(json!(self.device_statuses()))
            }
            DeviceOrder::Tools => {
                refresh();
                done(json!(self.device_tools()))
            }
            DeviceOrder::Slips => done(json!(self.slips_in_gates())),
            DeviceOrder::Clear { device, by } => {
                ensure_owner(&self.home, asker)?;
                refresh();
                done(json!(self.clear_stops(device.as_deref(), &by, "cli")?))
            }
            DeviceOrder::Attach(table) => {
                done(json!(ensure_owner(&self.home, asker).and_then(|()| self.attach(table))?))
            }
            DeviceOrder::Detach(table) => {
                ensure_owner(&self.home, asker)?;
                done(json!(self.detach_if(|(own, _)| *own == table)?))
            }
        }
    }

    fn attach(&self, table: String) -> Result<()> {
        let mut attached = self.devices.attached.lock();
        match &mut *attached {
            Some((own, heard)) if *own == table => *heard = Instant::now(),
            Some((_, heard)) if heard.elapsed() < LEASE / 2 => {
                bail!(
                    "another simulator is attached; stop that one, or if it is gone try again in a few seconds"
                )
            }
            _ => {
                let device = Device::parse(&table)?;
                self.guard.attach_device(&table)?;
                *attached = Some((table, Instant::now()));
                self.follow_devices();
                // A declared device keeps its name and its tools.
                if !self.guard.settings(|settings| settings.devices.contains(&device)) {
                    drop(attached);
                    self.detach_if(|_| true)?;
                    bail!(
                        "a device in creel.toml has its name or its tools; simulate with another `--prefix`"
                    );
                }
            }
        }
        Ok(())
    }

    pub(super) fn detach_if_silent(&self) -> Result<()> {
        self.detach_if(|(_, heard)| heard.elapsed() > LEASE)
    }

    fn detach_if(&self, is_over: impl FnOnce(&(String, Instant)) -> bool) -> Result<()> {
        let mut attached = self.devices.attached.lock();
        if attached.as_ref().is_some_and(is_over) {
            self.guard.attach_device("")?;
            *attached = None;
            self.follow_devices();
        }
        Ok(())
    }
}
