//! The emergency stop. It goes to the wire first, and waits for no rule, hold, record or disk.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use anyhow::{Context, Result, bail, ensure};
use creel_guard::{Guard, Home, replace_file};
use creel_policy::device::Kind;
use creel_policy::{Call, Settings};
use creel_store::Episode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::commands::{Unsent, new_id};
use super::live::{Drive, Live};
use super::{entry, episode};
use crate::socket::Door;
use crate::words::{local_time, shortened};

const ACK_PATIENCE: Duration = Duration::from_secs(1);
const MAX_REASON_CHARS: usize = 500;

/// It is stored, in a file whose existence is the latch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stop {
    pub(super) id: String,
    pub time: Timestamp,
    pub reason: String,
    pub by: String,
    pub via: String,
}

impl Stop {
    pub fn new(reason: &str, by: &str, via: &str) -> Self {
        let reason = shortened(reason.trim(), MAX_REASON_CHARS).into_owned();
        Self { id: new_id(), time: Timestamp::now(), reason, by: by.into(), via: via.into() }
    }

    /// A file that was cut short by a full disk still counts.
    pub(super) fn read(home: &Home, device: &str) -> Option<Self> {
        let unknown = || Self::new("its reason was not kept", "someone", "");
        match fs::read(file(home, device)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => {
                Some(read.ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_else(unknown))
            }
        }
    }

    /// Redacting takes time, so it comes after the wire.
    fn redacted(&self) -> Self {
        Self { reason: creel_record::redact_text(&self.reason).into_owned(), ..self.clone() }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, reason, by, .. } = self.redacted();
        let reason = if reason.is_empty() { reason } else { format!(": {}", reason.trim_end_matches('.')) };
        write!(f, "The emergency stop was set at {} by {by}{reason}.", local_time(time))
    }
}

impl Live {
    pub(super) fn stopped(&self) -> Option<Stop> {
        self.drive.lock().stop.as_ref().map(Stop::redacted)
    }

    /// A later stop is sent again, and keeps the first one's reason.
    pub(super) fn stop(&self, stop: &Stop) {
        let mut drive = self.drive.lock();
        drive.stop.get_or_insert_with(|| stop.clone()).id.clone_from(&stop.id);
        for link in self.driving_links() {
            drive.lines[link].has_acknowledged_stop = false;
            if self.halt(&mut drive, link).is_ok() {
                drive.running.retain(|_, running| running.link != link);
            }
        }
        self.changed.notify_all();
    }

    /// Has the guard refuse, before anyone is asked, what could not run. Without `is_wanted`, it takes that back.
    pub(super) fn bar_tools(&self, guard: &Guard, is_wanted: bool) {
        let drive = self.drive.lock();
        for tool in &self.device.profile.tools {
            let actuator = tool.actuator.as_ref().filter(|_| is_wanted);
            let why =
                actuator.and_then(|actuator| self.wired(&drive, actuator).err()).map(Unsent::into_words);
            guard.bar_tool(&self.device.tool_name(tool), why.as_deref());
        }
    }

    /// Makes the file say what the memory says.
    fn keep_latch(&self) -> io::Result<()> {
        let (_one_at_a_time, path) = (self.latching.lock(), file(&self.home, &self.device.name));
        match self.stopped() {
            // An empty file needs no space.
            Some(stop) => replace_file(&path, json!(stop).to_string().as_bytes())
                .or_else(|_| fs::File::options().append(true).create(true).open(&path).map(drop)),
            None if path.exists() => fs::remove_file(&path),
            None => Ok(()),
        }
    }

    /// After [`Self::stop`]: latches it on disk, and gives what has come of it on each link.
    fn follow_up(&self, until: Instant) -> (Vec<Value>, Vec<String>) {
        let (name, links) = (&self.device.name, self.driving_links());
        let unlatched = self.keep_latch().err();
        let mut warnings: Vec<String> = unlatched
            .map(|error| format!("The stop of `{name}` will not outlast the daemon: {error}."))
            .into_iter()
            .collect();
        let can_answer = |link: usize| self.device.links[link].channels.is_empty();
        let is_awaited = |drive: &mut Drive| {
            let waits =
                |link: &usize| drive.lines[*link].outlet.is_ok() && !drive.lines[*link].has_acknowledged_stop;
            links.iter().any(|link| can_answer(*link) && waits(link))
        };
        let mut drive = self.drive.lock();
        self.changed.wait_while_until(&mut drive, is_awaited, until);
        let report = |position: &usize| {
            let (line, address) = (&drive.lines[*position], self.device.links[*position].address());
            let fault = line.outlet.as_ref().err().or(line.unsent_halt.as_ref());
            warnings.extend(match fault {
                Some(why) => {
                    Some(format!("{address} {why}. It gets the stop when it is back; check the hardware."))
                }
                None if can_answer(*position) && !line.has_acknowledged_stop => {
                    Some(format!("{address} has not acknowledged the stop; check the hardware."))
                }
                None => None,
            });
            json!({ "device": name, "link": address, "sent": fault.is_none(), "acknowledged": line.has_acknowledged_stop })
        };
        let reports = links.iter().map(report).collect();
        (reports, warnings)
    }
}

impl Door {
    /// `Some` for a stop tool, which has then stopped its device, whatever its parameters are.
    pub(crate) fn stop_by_tool(&self, call: &Call) -> Option<Value> {
        let live = self.devices.owner_of(&call.tool)?;
        live.device.tool(&call.tool).filter(|tool| tool.kind == Kind::Stop)?;
        let by = call.agent.as_deref().unwrap_or("a tool call");
        let stop = Stop::new(call.params["reason"].as_str().unwrap_or_default(), by, &call.tool);
        self.stop_devices(Some(&live.device.name), &stop, Some(call)).ok()
    }

    /// Stops the device of that name, or all. It fails only if there is none.
    pub(crate) fn stop_devices(&self, name: Option<&str>, stop: &Stop, call: Option<&Call>) -> Result<Value> {
        let all = self.devices.live.read();
        let chosen = choose(&all, name, |live| &live.device.name)?;
        chosen.iter().for_each(|live| live.stop(stop));
        drop(all);
        let result = follow_up(&chosen, stop);
        let Stop { reason, by, via, .. } = stop.redacted();
        let (session, sender) =
            call.map(|call| (call.session.clone(), call.sender.clone())).unwrap_or_default();
        for live in &chosen {
            live.bar_tools(&self.guard, true);
            let device = &live.device.name;
            let text = format!("Emergency stop by {by}. {reason}");
            let (time_ms, kind) = (self.guard.now().as_millisecond(), episode::STOP.into());
            let told = Episode {
                time_ms,
                kind,
                text,
                session: session.clone(),
                sender: sender.clone(),
                ..Episode::default()
            };
            self.devices.tell(device, told);
            let body = json!({ "action": "stop", "device": device, "id": stop.id, "reason": reason, "by": by, "via": via, "sender": sender });
            // It keeps its place until the record can be written again.
            let _ = self.guard.recorder().commit_later(entry(session.as_deref(), body));
        }
        self.changes.tell();
        Ok(result)
    }

    /// For a person. Gives the names of the devices that were stopped.
    pub(crate) fn clear_stops(&self, name: Option<&str>, by: &str, via: &str) -> Result<Vec<String>> {
        let mut cleared = Vec::new();
        for live in choose(&self.devices.all(), name, |live| &live.device.name)? {
            let (Some(stop), device) = (live.stopped(), &live.device.name) else { continue };
            let body = json!({ "action": "clear", "device": device, "id": stop.id, "by": by, "via": via });
            self.guard
                .recorder()
                .commit(entry(None, body))
                .context("the stop stays, as its clearing cannot be recorded")?;
            let taken = live.drive.lock().stop.take_if(|now| now.id == stop.id);
            ensure!(taken.is_some(), "`{device}` has just been stopped again; look at why, then clear it");
            live.bar_tools(&self.guard, true);
            live.keep_latch()
                .with_context(|| format!("cannot remove {}", file(&self.home, device).display()))?;
            cleared.push(device.clone());
        }
        self.changes.tell();
        Ok(cleared)
    }
}

/// Connects from this process, for as long as the stop takes.
pub fn stop_without_daemon(
    home: &Home,
    settings: &Settings,
    name: Option<&str>,
    stop: &Stop,
) -> Result<Value> {
    let start = |device| Live::start(home, device, Weak::new(), Some(stop.clone()));
    let chosen: Vec<_> =
        choose(&settings.devices, name, |device| &device.name)?.into_iter().map(start).collect();
    chosen.iter().for_each(|live| live.settle());
    Ok(follow_up(&chosen, stop))
}

fn follow_up(stopped: &[Arc<Live>], stop: &Stop) -> Value {
    let until = Instant::now() + ACK_PATIENCE;
    let (links, warnings): (Vec<_>, Vec<_>) = stopped.iter().map(|live| live.follow_up(until)).unzip();
    let devices: Vec<&String> = stopped.iter().map(|live| &live.device.name).collect();
    json!({
        "ok": true, "stopped": true, "reason": stop.redacted().reason, "devices": devices,
        "links": links.concat(), "warnings": warnings.concat(),
    })
}

fn choose<T: Clone>(all: &[T], wanted: Option<&str>, name: impl Fn(&T) -> &String) -> Result<Vec<T>> {
    let is_chosen = |one: &&T| wanted.is_none_or(|wanted| wanted.trim() == name(one));
    let chosen: Vec<T> = all.iter().filter(is_chosen).cloned().collect();
    match wanted {
        _ if all.is_empty() => bail!("{}", super::calls::NO_DEVICES),
        Some(wanted) if chosen.is_empty() => {
            let names: Vec<&str> = all.iter().map(|one| name(one).as_str()).collect();
            bail!("there is no device `{wanted}`; name one of {}, or none for all", names.join(", "))
        }
        _ => Ok(chosen),
    }
}

fn file(home: &Home, device: &str) -> PathBuf {
    home.folder.join(format!("stopped-{device}.json"))
}
