//! The `[[device.link]]` tables: the ways to a device's hardware.

use std::collections::BTreeMap;
use std::time::Duration;

use creel_effects::{Host, Scope};
use serde::Deserialize;
use url::Url;

use super::{Device, ensure};
use crate::problem::Mistake;
use crate::units::some_period;

const MQTT_PORT: u16 = 1883;
const MQTT_TLS_PORT: u16 = 8883;
/// A broker's port is closed to commands on every host, and these carry ordinary work.
const SHARED_PORTS: [u16; 4] = [22, 53, 80, 443];

#[derive(Debug, PartialEq)]
pub struct Link {
    pub transport: Transport,
    /// The actuators that are wired to it.
    pub drives: Vec<String>,
    /// If there are any, it leads to a plain lamp, which takes the level of each and acknowledges nothing.
    pub channels: Vec<String>,
    /// The sensors in a line of comma-separated numbers.
    pub fields: Vec<String>,
    pub stale_after: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Transport {
    Mqtt(Broker),
    Serial { path: String, baud: u32 },
    Command { argv: Vec<String>, every: Option<Duration> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broker {
    pub host: String,
    pub port: u16,
    pub has_tls: bool,
    pub ca_file: Option<String>,
    pub state_topic: String,
    pub command_topic: String,
    pub ack_topic: String,
    pub heartbeat_topic: String,
    /// Sensors that have a topic to themselves, with a bare number.
    pub topics: BTreeMap<String, String>,
    /// The ports on which it may listen.
    pub ports: Vec<u16>,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct WrittenLink {
    /// A broker, such as "mqtts://broker.example.com". Its login goes in credentials.toml.
    mqtt: Option<String>,
    /// A port, such as "/dev/ttyUSB0".
    serial: Option<String>,
    /// A program's full path, and its arguments.
    command: Option<Vec<String>>,
    /// The actuators that are wired to it.
    drives: Vec<String>,
    /// The outputs of a plain lamp, which takes the level of each and acknowledges nothing.
    channels: Vec<String>,
    /// The sensors in a line of comma-separated numbers.
    fields: Option<Vec<String>>,
    /// How long its readings count.
    #[serde(deserialize_with = "some_period")]
    stale_after: Option<Duration>,
    /// What its MQTT topics start with.
    topic: Option<String>,
    /// Where the board publishes readings.
    state_topic: Option<String>,
    /// Where Creel publishes commands.
    command_topic: Option<String>,
    /// Sensors that have a topic to themselves, with a bare number.
    topics: BTreeMap<String, String>,
    /// The certificate that signed the broker's.
    ca_file: Option<String>,
    /// Further ports of the broker, which are closed to commands too.
    other_ports: Vec<u16>,
    /// The serial port's speed.
    baud: Option<u32>,
    /// How often `command` is run to read sensors.
    #[serde(deserialize_with = "some_period")]
    every: Option<Duration>,
    /// Read only to say where they belong.
    #[cfg_attr(test, schemars(skip))]
    username: Option<toml::Value>,
    #[cfg_attr(test, schemars(skip))]
    password: Option<toml::Value>,
}

impl Link {
    /// A program has no connection to hear one on, and a plain lamp would take it for levels.
    pub fn has_heartbeat(&self) -> bool {
        !self.drives.is_empty()
            && self.channels.is_empty()
            && !matches!(self.transport, Transport::Command { .. })
    }

    /// Whether a message of the one would count for the other too.
    pub(super) fn is_mistaken_for(&self, other: &Self) -> bool {
        let (Transport::Mqtt(own), Transport::Mqtt(theirs)) = (&self.transport, &other.transport) else {
            return false;
        };
        let shares = |own: &[String], theirs: &[String]| own.iter().any(|name| theirs.contains(name));
        let commands = own.command_topic == theirs.command_topic && shares(&self.drives, &other.drives);
        // Links with topics for each sensor, and plain lamps, may leave the usual one unused.
        let listens = |link: &Self, broker: &Broker| broker.topics.is_empty() && link.channels.is_empty();
        let readings = own.state_topic == theirs.state_topic && listens(self, own) && listens(other, theirs);
        let heartbeats =
            own.heartbeat_topic == theirs.heartbeat_topic && self.has_heartbeat() && other.has_heartbeat();
        (&own.host, own.port) == (&theirs.host, theirs.port) && (commands || readings || heartbeats)
    }

    /// For a person.
    pub fn address(&self) -> String {
        match &self.transport {
            Transport::Mqtt(Broker { host, port, has_tls, .. }) => {
                format!("mqtt{}://{host}:{port}", if *has_tls { "s" } else { "" })
            }
            Transport::Serial { path, .. } => path.clone(),
            // Its arguments may hold a secret.
            Transport::Command { argv, .. } => argv[0].clone(),
        }
    }
}

impl WrittenLink {
    /// `device` has the links before this one.
    pub(super) fn resolve(&self, device: &Device) -> Result<Link, Mistake> {
        let profile = &device.profile;
        ensure(self.username.is_none() && self.password.is_none(), LOGIN_HERE, &move_login(device))?;
        let (transport, stale_after) = self.transport(device)?;
        let fields = self.fields.clone().unwrap_or_else(|| profile.fields.clone());
        fields.iter().chain(self.topics.keys()).try_for_each(|name| profile.sensor_named(name).map(drop))?;
        for name in &self.drives {
            let actuator = profile.actuator_named(name)?;
            ensure(device.link_of(name).is_none(), &format!("two links drive `{name}`"), "Keep it in one.")?;
            if let Some(unit) = actuator.meters.as_ref().filter(|_| !device.rates.contains_key(name)) {
                let fix = format!(
                    "Measure how many {unit} it moves in a second, and add `rates.{name} = NUMBER` under `[[device]]`."
                );
                return Err((format!("`{name}` is driven, and has no rate"), fix));
            }
        }
        let has_channels = |name: &String| profile.actuator(name).is_some_and(|own| own.channel.is_some());
        ensure(
            self.channels.is_empty() || matches!(&*self.drives, [only] if has_channels(only)),
            "`channels` is for a link that drives one actuator with several outputs",
            "Name that one alone in `drives`, or take `channels` out.",
        )?;
        let stale_after = self.stale_after.unwrap_or(stale_after);
        Ok(Link {
            transport,
            drives: self.drives.clone(),
            channels: self.channels.clone(),
            fields,
            stale_after,
        })
    }

    /// With how soon its readings are stale.
    fn transport(&self, device: &Device) -> Result<(Transport, Duration), Mistake> {
        let has_mqtt_keys = [&self.topic, &self.state_topic, &self.command_topic, &self.ca_file]
            .iter()
            .any(|key| key.is_some())
            || !(self.topics.is_empty() && self.other_ports.is_empty());
        for (is_stray, keys) in [
            (has_mqtt_keys && self.mqtt.is_none(), "topics, ports and `ca-file` go with `mqtt`"),
            (self.baud.is_some() && self.serial.is_none(), "`baud` goes with `serial`"),
            (self.every.is_some() && self.command.is_none(), "`every` goes with `command`"),
        ] {
            ensure(!is_stray, keys, "Take that out of this link.")?;
        }
        let is_full = |path: &String| path.starts_with('/') || path.starts_with("~/");
        match (&self.mqtt, &self.serial, &self.command) {
            (Some(url), None, None) => {
                ensure(self.ca_file.iter().all(is_full), "`ca-file` is relative", "Give its full path.")?;
                Ok((Transport::Mqtt(self.broker(url, device)?), Duration::from_mins(5)))
            }
            (None, Some(path), None) => {
                ensure(is_full(path), "`serial` is not a full path", "Try \"/dev/ttyUSB0\".")?;
                let baud = self.baud.unwrap_or(if self.channels.is_empty() { 9600 } else { 115_200 });
                ensure(baud > 0, "`baud` is 0", "Try 9600 or 115200.")?;
                Ok((Transport::Serial { path: path.clone(), baud }, Duration::from_mins(2)))
            }
            (None, None, Some(argv)) => {
                let fix = "Start it with a full path, as in `[\"~/bin/pump\"]`.";
                ensure(argv.first().is_some_and(is_full), "`command` names no program for certain", fix)?;
                let fix = "Give it `every = \"1m\"` to read sensors, or `drives` for actuators.";
                ensure(self.every.is_some() || !self.drives.is_empty(), "this command would never run", fix)?;
                ensure(
                    self.every.is_none_or(|every| every.as_secs() > 0),
                    "`every` is too short",
                    "Try \"1s\".",
                )?;
                let stale_after =
                    self.every.unwrap_or_default().saturating_mul(3).max(Duration::from_mins(2));
                Ok((Transport::Command { argv: argv.clone(), every: self.every }, stale_after))
            }
            _ => Err((
                "a link needs exactly one of `mqtt`, `serial` and `command`".into(),
                "Give each a link.".into(),
            )),
        }
    }

    fn broker(&self, url: &str, device: &Device) -> Result<Broker, Mistake> {
        let url = Url::parse(url.trim()).ok().filter(|url| ["mqtt", "mqtts"].contains(&url.scheme()));
        let found = url.as_ref().and_then(|url| Some((url, Host::of(url.host_str()?)?)));
        let Some((url, host)) = found.filter(|(url, _)| url.path().len() <= 1) else {
            let fix = "Try \"mqtts://broker.example.com\", or \"mqtt://127.0.0.1:1883\".";
            return Err(("`mqtt` is not a broker's address".into(), fix.into()));
        };
        ensure(url.username().is_empty() && url.password().is_none(), LOGIN_HERE, &move_login(device))?;
        let has_tls = url.scheme() == "mqtts";
        let is_near = matches!(host.scope, Scope::Loopback | Scope::Private);
        ensure(
            has_tls || is_near,
            "plain `mqtt://` is only for loopback and private addresses",
            "Use `mqtts://`.",
        )?;
        ensure(has_tls || self.ca_file.is_none(), "`ca-file` has no use without TLS", "Use `mqtts://`.")?;
        let port = url.port().unwrap_or(if has_tls { MQTT_TLS_PORT } else { MQTT_PORT });
        let ports = [&[port, MQTT_PORT, MQTT_TLS_PORT], &*self.other_ports].concat();
        if let Some(shared) = ports.iter().find(|port| SHARED_PORTS.contains(port)) {
            let message =
                format!("a broker's port is closed to the agent's commands, and they need {shared}");
            return Err((message, format!("Use the broker's own port, such as {MQTT_TLS_PORT}.")));
        }
        let stem = self
            .topic
            .as_ref()
            .or(device.profile.topic.as_ref())
            .map_or("", |stem| stem.trim_end_matches('/'));
        let lamp = self.drives.first().filter(|_| !self.channels.is_empty() && self.topic.is_none());
        let lamps = lamp.and_then(|name| device.profile.actuator(name)?.channels_topic.clone());
        let broker = Broker {
            host: host.name,
            port,
            has_tls,
            ca_file: self.ca_file.clone(),
            state_topic: self.state_topic.clone().unwrap_or_else(|| format!("{stem}/state")),
            command_topic: self.command_topic.clone().or(lamps).unwrap_or_else(|| format!("{stem}/command")),
            ack_topic: format!("{stem}/ack"),
            heartbeat_topic: format!("{stem}/heartbeat"),
            topics: self.topics.clone(),
            ports,
        };
        let named = [&broker.state_topic, &broker.command_topic, &broker.ack_topic];
        let is_plain = named
            .into_iter()
            .chain(self.topics.values())
            .all(|topic| (1..=256).contains(&topic.len()) && !topic.contains(['+', '#', '\0']));
        ensure(is_plain, "a topic is empty, too long or has a wildcard", "Name each in full.")?;
        let mut own: Vec<&String> = self.topics.values().collect();
        own.sort();
        own.dedup();
        let fix = "One message must not count as two sources; give each sensor its own.";
        ensure(own.len() == self.topics.len(), "two sensors have the same topic", fix)?;
        Ok(broker)
    }
}

const LOGIN_HERE: &str = "the agent may read this file, so a login does not belong in it";

fn move_login(device: &Device) -> String {
    format!("Put `username` and `password` in credentials.toml beside it, under `[device.{}]`.", device.name)
}
