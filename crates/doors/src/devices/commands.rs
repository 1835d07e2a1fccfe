//! A command to an actuator. It is sent once or not at all, and is never kept for a link that is down.

use std::thread;
use std::time::{Duration, Instant};

use creel_policy::device::{Actuator, Link, Transport};
use serde_json::{Map, Value, json};

use super::links::Message;
use super::live::{Drive, Live};
use super::{number, whole};
use crate::words::shortened;

/// A plain lamp acknowledges nothing, so it is told this many times more to go out.
const LAMP_REPEATS: u8 = 2;

pub(super) struct Command<'a> {
    pub(super) actuator: &'a Actuator,
    /// The tool's own parameters.
    pub(super) fields: Map<String, Value>,
    /// 0 turns it off.
    pub(super) seconds: f64,
}

pub(super) struct Running {
    id: String,
    pub(super) link: usize,
    started: Instant,
    /// By [`creel_guard::Guard::steady_ms`], since the hardware goes by its own timer whatever the clock says.
    until: i64,
}

/// Why nothing reached the wire.
pub(super) enum Unsent {
    Absent(String),
    Refused(String),
}

pub(super) struct Sent {
    pub(super) id: String,
    pub(super) reply: Reply,
}

pub(super) enum Reply {
    /// With all that the hardware said.
    Acknowledged(Map<String, Value>),
    Failed(String),
    Silent,
    /// A plain lamp never gives one.
    NotExpected,
}

impl Unsent {
    pub(super) fn into_words(self) -> String {
        let (Self::Absent(why) | Self::Refused(why)) = self;
        why
    }
}

impl Running {
    pub(super) fn left(&self, now_ms: i64) -> Duration {
        Duration::from_millis((self.until - now_ms).try_into().unwrap_or_default())
    }
}

impl Live {
    /// The position of an actuator's link, unless the device is stopped.
    pub(super) fn wired(&self, drive: &Drive, actuator: &str) -> Result<usize, Unsent> {
        let name = &self.device.name;
        if let Some(stop) = &drive.stop {
            return Err(Unsent::Refused(format!(
                "{stop} Only a person clears it, with `creel device clear {name}`."
            )));
        }
        self.device.link_of(actuator).ok_or_else(|| {
            Unsent::Absent(format!(
                "`{name}` has no {actuator}: none of its links in creel.toml has it in `drives`."
            ))
        })
    }

    /// The link that would take a command now. `channel` is one of the actuator's outputs.
    pub(super) fn ready(
        &self,
        drive: &Drive,
        actuator: &str,
        channel: Option<&str>,
    ) -> Result<usize, Unsent> {
        let position = self.wired(drive, actuator)?;
        if drive.probing.get(actuator).is_some_and(|prober| *prober != thread::current().id()) {
            return Err(Unsent::Refused(format!("The {actuator} is busy with a probe.")));
        }
        let link = &self.device.links[position];
        let is_lacking =
            |channel: &&str| !link.channels.is_empty() && link.channels.iter().all(|own| own != channel);
        if let Some(channel) = channel.filter(is_lacking) {
            return Err(Unsent::Absent(format!(
                "The {actuator} has no {channel}, only {}.",
                link.channels.join(", ")
            )));
        }
        drive.lines[position]
            .outlet
            .as_ref()
            .map(|_| position)
            .map_err(|why| unreachable_by(link, actuator, why))
    }

    /// A second command would cut the first one short, after both have been paid for.
    pub(super) fn ensure_idle(&self, drive: &Drive, actuator: &str) -> Result<(), Unsent> {
        match drive
            .running
            .get(actuator)
            .map(|running| running.left(self.steady_ms()))
            .filter(|left| !left.is_zero())
        {
            Some(left) => {
                Err(Unsent::Refused(format!("The {actuator} is busy for {} s more.", left.as_secs() + 1)))
            }
            None => Ok(()),
        }
    }

    /// Sends it, and waits for the acknowledgement.
    pub(super) fn command(
        &self,
        Command { actuator, mut fields, seconds }: Command<'_>,
    ) -> Result<Sent, Unsent> {
        let (id, now) = (new_id(), self.steady_ms());
        let length = Duration::from_secs_f64(seconds.clamp(0.0, actuator.max_seconds));
        let channel = actuator.channel.as_ref().and_then(|name| Some(fields.get(name)?.as_str()?.to_owned()));
        let mut drive = self.drive.lock();
        let position = self.ready(&drive, &actuator.name, channel.as_deref())?;
        if !length.is_zero() {
            self.ensure_idle(&drive, &actuator.name)?;
        }
        let link = &self.device.links[position];
        let text = if link.channels.is_empty() {
            let expires = jiff::Timestamp::now().as_millisecond() + actuator.ack_within.as_millis() as i64;
            let own = json!({ "id": id, "actuator": actuator.name, "seconds": number(length.as_secs_f64()), "expires": expires });
            fields
                .values_mut()
                .for_each(|value| *value = value.as_f64().map_or_else(|| value.clone(), whole));
            fields.extend(own.as_object().cloned().unwrap_or_default());
            Value::from(fields).to_string()
        } else {
            let level = actuator.level.as_ref().and_then(|name| fields.get(name)?.as_f64()).unwrap_or(1.0);
            levels(link, channel.as_deref().filter(|_| !length.is_zero()), level)
        };
        let sent = drive.lines[position].send(Message::Command { length }, &text);
        sent.map_err(|why| unreachable_by(link, &actuator.name, &why))?;
        drive.lines[position].halts_owed = 0;
        let until = now + length.as_millis() as i64;
        let running = Running { id: id.clone(), link: position, started: Instant::now(), until };
        drive.running.insert(actuator.name.clone(), running);
        self.changed.notify_all();
        if !link.channels.is_empty() {
            return Ok(Sent { id, reply: Reply::NotExpected });
        }
        let key = (position, id.clone());
        drive.awaited.insert(key.clone(), None);
        let is_awaited = |drive: &mut Drive| drive.awaited[&key].is_none() && !self.is_closed();
        self.changed.wait_while_for(&mut drive, is_awaited, actuator.ack_within);
        let reply = match drive.awaited.remove(&key).flatten() {
            Some(Value::Object(said)) => match error_in(&said) {
                Some(error) => Reply::Failed(error),
                None => Reply::Acknowledged(said),
            },
            _ => Reply::Silent,
        };
        Ok(Sent { id, reply })
    }

    /// For a message with `ack` or `done`.
    pub(super) fn answered(&self, link: usize, said: Map<String, Value>) {
        let id = |key: &str| said.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
        let (acknowledged, mut drive) = (id("ack"), self.drive.lock());
        let ended =
            if error_in(&said).is_some() && !acknowledged.is_empty() { id("ack") } else { id("done") };
        drive.running.retain(|_, running| running.link != link || running.id != ended);
        let is_stops = drive.stop.as_ref().is_some_and(|stop| stop.id == acknowledged);
        let line = &mut drive.lines[link];
        line.heard = Instant::now();
        if is_stops {
            line.has_acknowledged_stop |= error_in(&said).is_none();
            line.halts_owed = u8::from(!line.has_acknowledged_stop);
        }
        if let Some(awaited) = drive.awaited.get_mut(&(link, acknowledged)) {
            awaited.get_or_insert(said.into());
        }
        self.changed.notify_all();
    }

    /// Ends the commands whose time is up. Gives the reason for a stop, if a watchdog has one.
    pub(super) fn mind_running(&self, drive: &mut Drive) -> Option<String> {
        let (now, Drive { running, lines, stop, .. }) = (self.steady_ms(), drive);
        running.retain(|_, running| {
            let link = &self.device.links[running.link];
            let turn_off = |line: &mut super::live::Line| {
                line.halts_owed = LAMP_REPEATS;
                line.send(Message::Halt, &levels(link, None, 0.0))
            };
            !running.left(now).is_zero()
                || !link.channels.is_empty() && turn_off(&mut lines[running.link]).is_err()
        });
        running.iter().filter(|_| stop.is_none()).find_map(|(name, running)| {
            let watchdog = self.device.profile.actuator(name)?.watchdog?;
            let silence = lines[running.link].heard.max(running.started).elapsed();
            (silence > watchdog && self.device.links[running.link].has_heartbeat()).then(|| {
                format!("the {name} was running, and its link was silent for {} s", watchdog.as_secs())
            })
        })
    }

    /// Tells all that a link drives to stop.
    pub(super) fn halt(&self, drive: &mut Drive, position: usize) -> Result<(), String> {
        let link = &self.device.links[position];
        let id = drive.stop.as_ref().map_or_else(new_id, |stop| stop.id.clone());
        let line = &mut drive.lines[position];
        let sent =
            if link.drives.is_empty() { Ok(()) } else { line.send(Message::Halt, &halting(link, &id)) };
        line.unsent_halt = sent.clone().err();
        line.halts_owed = line.halts_owed.max(sent.is_err().into());
        self.changed.notify_all();
        sent
    }

    /// Turns off what is running, and latches nothing.
    pub(super) fn halt_running(&self, drive: &mut Drive) {
        for link in self.driving_links() {
            if drive.running.values().any(|running| running.link == link) && self.halt(drive, link).is_ok() {
                drive.running.retain(|_, running| running.link != link);
            }
        }
    }

    /// The positions of the links that drive something. A program is slow to start, so those come last.
    pub(super) fn driving_links(&self) -> Vec<usize> {
        let links = &self.device.links;
        let mut driving: Vec<usize> =
            (0..links.len()).filter(|link| !links[*link].drives.is_empty()).collect();
        driving.sort_by_key(|link| matches!(links[*link].transport, Transport::Command { .. }));
        driving
    }

    fn steady_ms(&self) -> i64 {
        self.door.upgrade().map_or(0, |door| door.guard.steady_ms())
    }

    pub(super) fn now_ms(&self) -> i64 {
        self.door.upgrade().map_or_else(jiff::Timestamp::now, |door| door.guard.now()).as_millisecond()
    }
}

/// What makes a link's hardware stop.
pub(super) fn halting(link: &Link, id: &str) -> String {
    if link.channels.is_empty() {
        json!({ "stop": true, "id": id }).to_string()
    } else {
        levels(link, None, 0.0)
    }
}

/// A plain lamp keeps any channel that is not named, so all are.
fn levels(link: &Link, lit: Option<&str>, level: f64) -> String {
    let own = |channel: &String| {
        (channel.clone(), number(if lit == Some(channel) { level.clamp(0.0, 1.0) } else { 0.0 }))
    };
    Value::Object(link.channels.iter().map(own).collect()).to_string()
}

/// It need only differ from recent ones, so a stop does not depend on the system's randomness.
pub(super) fn new_id() -> String {
    format!("{:016x}", getrandom::u64().unwrap_or_else(|_| jiff::Timestamp::now().as_nanosecond() as u64))
}

fn error_in(said: &Map<String, Value>) -> Option<String> {
    let error = said.get("error").filter(|error| !error.is_null() && **error != false && **error != "")?;
    Some(shortened(&error.as_str().map_or_else(|| error.to_string(), str::to_owned), 300).into_owned())
}

fn unreachable_by(link: &Link, actuator: &str, why: &str) -> Unsent {
    Unsent::Absent(format!("The {actuator} is out of reach: {} {why}. Nothing was sent.", link.address()))
}
