//! Devices: a profile says what one is, and a `[[device]]` table says how it is wired. `docs/devices.md` explains both.

mod bypass;
mod link;
mod profile;
mod signs;
mod tool;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use toml::{Spanned, Table, Value};

pub(crate) use self::bypass::bypass;
pub use self::link::{Broker, Link, Transport};
pub use self::profile::{Actuator, Condition, Profile, Sensor};
pub use self::signs::Sign;
pub use self::tool::{Kind, Tool};
use crate::gates::Gate;
use crate::problem::{File, Mistake, suggest};
use crate::{Problem, Sources};

pub const BUILT_IN_PROFILES: [(&str, &str); 2] =
    [("plant", include_str!("profiles/plant.toml")), ("heater", include_str!("profiles/heater.toml"))];
pub(crate) const MOVE_LOGIN: &str = "Put a broker's `username` and `password` in credentials.toml beside this file, \
    under `[device.NAME]`. A device's links go under `[[device.link]]`.";
const MAX_DEVICES: usize = 16;
const MAX_LINKS: usize = 8;
const MAX_NAME_BYTES: usize = 24;

#[derive(Debug, PartialEq)]
pub struct Device {
    pub name: String,
    /// What its tools' names start with, such as `plant_`.
    pub prefix: String,
    /// With the owner's changes.
    pub profile: Profile,
    pub links: Vec<Link>,
    /// How much of its amount an actuator moves in a second.
    pub rates: BTreeMap<String, f64>,
    pub embedding_model: Option<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct WrittenDevice {
    /// "plant", "heater", or the name of a file in `profiles/`.
    profile: String,
    /// The default is the profile's name.
    name: Option<String>,
    /// What its tools' names start with. The default is its name.
    prefix: Option<String>,
    /// The model by which notes are recalled.
    embedding_model: Option<String>,
    /// How much each actuator moves in a second.
    #[serde(default)]
    rates: BTreeMap<String, f64>,
    /// For each sensor, the range that is healthy.
    #[serde(default)]
    ideal: BTreeMap<String, [f64; 2]>,
    /// Keys that replace those of the profile's gate of that name.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, crate::schema::Table>"))]
    gate: BTreeMap<String, Table>,
    /// The ways to its hardware.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<link::WrittenLink>"))]
    link: Vec<Spanned<link::WrittenLink>>,
}

impl Device {
    /// Reads one `[[device]]` table with a built-in profile, which is in no file.
    pub fn parse(text: &str) -> Result<Arc<Self>, Problem> {
        let file = File { name: "the attached device", text };
        let all = resolve(&file.parse::<crate::Settings>()?.written_devices, file, &BTreeMap::new(), "")?;
        let none = || file.problem(0..0, ("there is no device".into(), "Add a `[[device]]` table.".into()));
        all.into_iter().next().ok_or_else(none)
    }

    pub fn tool_name(&self, tool: &Tool) -> String {
        [&*self.prefix, &tool.name].concat()
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let own = name.strip_prefix(&self.prefix)?;
        self.profile.tools.iter().find(|tool| tool.name == own)
    }

    /// The position of the link that drives an actuator.
    pub fn link_of(&self, actuator: &str) -> Option<usize> {
        self.links.iter().position(|link| link.drives.iter().any(|driven| driven == actuator))
    }

    /// Whether the two could not be told apart.
    fn clashes_with(&self, other: &Self) -> bool {
        self.name == other.name
            || self.profile.tools.iter().any(|tool| other.tool(&self.tool_name(tool)).is_some())
    }
}

/// The owner's, and an attached one unless one of those has its name or its tools.
pub(crate) fn all(
    written: &[Spanned<WrittenDevice>],
    file: File<'_>,
    sources: &Sources,
    folder: &str,
) -> Result<Vec<Arc<Device>>, Problem> {
    let mut devices = resolve(written, file, &sources.profiles, folder)?;
    let attached = (!sources.attached.is_empty()).then(|| Device::parse(&sources.attached)).transpose()?;
    devices.extend(attached.filter(|attached| !devices.iter().any(|other| other.clashes_with(attached))));
    Ok(devices)
}

/// `profiles` are the owner's, by the names of their files in `folder`.
fn resolve(
    written: &[Spanned<WrittenDevice>],
    file: File<'_>,
    profiles: &BTreeMap<String, String>,
    folder: &str,
) -> Result<Vec<Arc<Device>>, Problem> {
    let owners = profiles
        .iter()
        .map(|(name, text)| (name.rsplit_once('.').map_or(&**name, |(stem, _)| stem), &**text));
    let known = owners.chain(BUILT_IN_PROFILES);
    let mut devices: Vec<Arc<Device>> = Vec::new();
    for one in written {
        let (place, wanted) = (|mistake| file.problem(one.span(), mistake), &one.get_ref().profile);
        let Some((_, text)) = known.clone().find(|(name, _)| name == wanted) else {
            let fix = suggest(wanted, known.clone().map(|(name, _)| name));
            return Err(place((
                format!("there is no profile `{wanted}`, built in or in {folder}/profiles"),
                fix,
            )));
        };
        let profile_file = File { name: &format!("{folder}/profiles/{wanted}.toml"), text };
        let mut device = one.get_ref().apply(Profile::read(profile_file)?, text).map_err(place)?;
        for link in &one.get_ref().link {
            let resolved =
                link.get_ref().resolve(&device).map_err(|mistake| file.problem(link.span(), mistake))?;
            device.links.push(resolved);
        }
        if devices.iter().any(|other| other.clashes_with(&device)) {
            let message = format!("`{}` has the name or the tools of another device", device.name);
            return Err(place((message, "Give each device a `name` of its own.".into())));
        }
        let links = devices.iter().flat_map(|other| other.links.iter().map(move |link| (other, link)));
        if let Some((other, _)) =
            { links }.find(|(_, link)| device.links.iter().any(|own| own.is_mistaken_for(link)))
        {
            let message = format!(
                "`{}` and `{}` would take each other's readings or commands",
                other.name, device.name
            );
            return Err(place((message, "Give each its own `topic`.".into())));
        }
        if devices.len() == MAX_DEVICES || device.links.len() > MAX_LINKS {
            let fix = format!("Keep to {MAX_DEVICES} devices, each with {MAX_LINKS} links at most.");
            return Err(place(("there are too many devices or links".into(), fix)));
        }
        devices.push(device.into());
    }
    Ok(devices)
}

impl WrittenDevice {
    /// All but the links. `text` is the profile's.
    fn apply(&self, mut profile: Profile, text: &str) -> Result<Device, Mistake> {
        let name = self.name.clone().unwrap_or_else(|| self.profile.clone());
        let prefix = self.prefix.as_deref().unwrap_or(&name).trim_end_matches('_').replace('-', "_");
        [&name, &prefix].into_iter().try_for_each(|name| ensure_name(name))?;
        for (sensor, ideal) in &self.ideal {
            let position = profile.sensor_named(sensor)?;
            profile.sensors[position].ideal = Some(*ideal);
            profile.sensors[position].check()?;
        }
        for (actuator, rate) in &self.rates {
            profile.actuator_named(actuator)?;
            ensure(
                rate.is_finite() && *rate > 0.0,
                &format!("the rate of `{actuator}` is {rate}"),
                "Give a number above 0.",
            )?;
        }
        if !self.gate.is_empty() {
            profile.gates = self.changed_gates(text)?;
        }
        let prefix = prefix + "_";
        profile.gates.iter_mut().for_each(|gate| gate.prefix_tools(&prefix));
        profile.topic.get_or_insert_with(|| format!("creel/{name}"));
        let (rates, embedding_model) = (self.rates.clone(), self.embedding_model.clone());
        Ok(Device { name, prefix, profile, links: Vec::new(), rates, embedding_model })
    }

    fn changed_gates(&self, profile: &str) -> Result<Vec<Gate>, Mistake> {
        let written = profile.parse::<Table>().ok().and_then(|mut profile| profile.remove("gate"));
        let mut gates: Vec<Table> = written.and_then(|gates| gates.try_into().ok()).unwrap_or_default();
        for (name, changes) in &self.gate {
            let names = gates.iter().map(|gate| gate.get("name").and_then(Value::as_str).unwrap_or_default());
            let position = find("gate", name, names)?;
            merge(&mut gates[position], changes);
        }
        let read = |gate: Table| {
            let name = gate.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
            gate.try_into().map_err(|error: toml::de::Error| {
                let (message, fix) = crate::problem::explain(error.message(), "");
                (format!("in `[device.gate.{name}]`, {message}"), fix)
            })
        };
        gates.into_iter().map(read).collect()
    }
}

/// `false` takes a key out.
fn merge(table: &mut Table, changes: &Table) {
    for (key, change) in changes {
        match (table.get_mut(key), change) {
            (Some(Value::Table(inner)), Value::Table(changes)) => merge(inner, changes),
            (Some(_), Value::Boolean(false)) => _ = table.remove(key),
            _ => _ = table.insert(key.clone(), change.clone()),
        }
    }
}

/// The position of one of the profile's things.
fn find<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<usize, Mistake> {
    let position = known.clone().position(|own| own == name);
    position.ok_or_else(|| (format!("the profile has no {what} `{name}`"), suggest(name, known)))
}

/// It becomes part of tools' names, of topics and of a file's name.
fn ensure_name(name: &str) -> Result<(), Mistake> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
        && name.starts_with(char::is_lowercase)
        && name.len() <= MAX_NAME_BYTES
        && !name.contains("__")
        && name != "creel";
    let fix = format!(
        "Use at most {MAX_NAME_BYTES} small letters, digits, `-` and single `_`, and start with a letter."
    );
    ensure(is_plain, &format!("`{name}` cannot be a name"), &fix)
}

fn ensure(holds: bool, message: &str, fix: &str) -> Result<(), Mistake> {
    holds.then_some(()).ok_or_else(|| (message.into(), fix.into()))
}
