//! Keeps calls and their sandboxes off a device's own wires, where no gate would see them.

use creel_effects::{Access, Action, Catalog, Host, Run, Scope, base_name, real_path};

use super::{Broker, Device, Transport};
use crate::built_in::BYPASS_GATES;
use crate::confine::{Wanted, is_interpreter};
use crate::{Call, Machine, Ruling, Settings};

const MQTT_CLIENTS: [&str; 7] =
    ["mosquitto_pub", "mosquitto_rr", "mosquitto_sub", "mosquitto_ctrl", "mqtt", "mqttx", "mqttui"];
const HOST_OPTIONS: [&str; 7] = ["-h", "--host", "--hostname", "-L", "--url", "-b", "--broker"];
const PORT_OPTIONS: [&str; 2] = ["-p", "--port"];
/// These name or list a serial port, and do not open it.
const NAMING_PROGRAMS: &str = "[ [[ basename dirname echo export getfacl git grep ls lsof printf readlink realpath rg stat test udevadm";

impl Settings {
    fn transports(&self) -> impl Iterator<Item = &Transport> {
        self.devices.iter().flat_map(|device| device.transports())
    }

    /// They are closed on every host, since a broker has many names and addresses.
    pub fn broker_ports(&self) -> Vec<u16> {
        let brokers = self.transports().filter_map(|transport| match transport {
            Transport::Mqtt(broker) => Some(&broker.ports),
            _ => None,
        });
        brokers.flatten().copied().collect()
    }

    /// Serial ports, free of links.
    pub(crate) fn serial_ports(&self, machine: Machine<'_>) -> Vec<String> {
        self.transports().filter_map(|transport| transport.port(machine)).collect()
    }

    /// What the daemon runs or trusts for a link, so that whoever changes it drives the device.
    pub(crate) fn link_files(&self, machine: Machine<'_>) -> Vec<String> {
        self.transports().flat_map(|transport| transport.files(machine)).collect()
    }
}

impl Device {
    fn transports(&self) -> impl Iterator<Item = &Transport> {
        self.links.iter().map(|link| &link.transport)
    }
}

impl Transport {
    fn port(&self, machine: Machine<'_>) -> Option<String> {
        let Self::Serial { path, .. } = self else { return None };
        full_path(path, "", machine)
    }

    fn files(&self, machine: Machine<'_>) -> Vec<String> {
        let named: Vec<&String> = match self {
            Self::Command { argv, .. } => argv.iter().collect(),
            Self::Mqtt(broker) => broker.ca_file.iter().collect(),
            Self::Serial { .. } => Vec::new(),
        };
        named.into_iter().filter_map(|word| full_path(word, "", machine)).collect()
    }

    fn is_used_by(&self, action: &Action, call: &Call, machine: Machine<'_>) -> bool {
        match (self, action) {
            (Self::Mqtt(broker), Action::Reach(host) | Action::Fetch(host)) => match &call.wants {
                Some(wants) => {
                    let port = wants.object.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
                    wants.wanted == Wanted::Host && port.is_some_and(|port| broker.ports.contains(&port))
                }
                None => broker.is_at(host) && broker.has_port_in(&call.params.to_string()),
            },
            (Self::Mqtt(broker), Action::Run(run)) => {
                MQTT_CLIENTS.contains(&run.name()) && broker.is_dialled_by(run)
            }
            (Self::Serial { .. }, Action::File(_, target)) => {
                self.port(machine).is_some_and(|port| port == target.path)
            }
            // Such as `picocom PORT`, `stty -F PORT` and `socat - PORT,b9600`.
            (Self::Serial { .. }, Action::Run(run))
                if !NAMING_PROGRAMS.split(' ').any(|name| name == run.name()) =>
            {
                let words = run.args.iter().flat_map(|word| word.split([',', '=', ':']));
                let mut paths =
                    words.filter(|word| word.starts_with('/')).map(|word| real_path(word, machine.facts));
                self.port(machine).is_some_and(|port| paths.any(|path| path == port))
            }
            (_, Action::File(Access::Write | Access::Delete, target)) => {
                self.files(machine).contains(&target.path)
            }
            (Self::Command { argv, .. }, Action::Run(run)) => is_command(argv, run, machine),
            _ => false,
        }
    }
}

impl Broker {
    fn is_at(&self, host: &Host) -> bool {
        let is_local = |host: &Host| host.scope == Scope::Loopback;
        host.name == self.host || is_local(host) && Host::of(&self.host).as_ref().is_some_and(is_local)
    }

    fn has_port_in(&self, text: &str) -> bool {
        text.split(|c: char| !c.is_ascii_digit())
            .any(|number| number.parse().is_ok_and(|port| self.ports.contains(&port)))
    }

    /// A client dials localhost and the usual port unless it is told otherwise.
    fn is_dialled_by(&self, run: &Run) -> bool {
        let words: Vec<&str> = run.args.iter().flat_map(|word| word.splitn(2, '=')).collect();
        let value =
            |options: &[&str]| words.windows(2).find(|pair| options.contains(&pair[0])).map(|pair| pair[1]);
        let address = value(&HOST_OPTIONS).unwrap_or("localhost");
        let ports = || value(&PORT_OPTIONS).into_iter().chain(port_of(address));
        !words.iter().any(|word| ["--help", "--version"].contains(word))
            && Host::of(address).is_some_and(|host| self.is_at(&host))
            && (ports().next().is_none() || ports().any(|port| self.has_port_in(port)))
    }
}

fn port_of(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    authority.rsplit(['@', ']']).next()?.split_once(':').map(|(_, port)| port)
}

/// Whether `run` starts what a link's `argv` does.
fn is_command(argv: &[String], run: &Run, machine: Machine<'_>) -> bool {
    // Interpreters, wrappers and the system's programs have other uses. The first file after them has none.
    let is_general = |word: &str, path: &str| {
        ["/usr/bin/", "/bin/"].iter().any(|folder| path.starts_with(folder))
            || is_interpreter(base_name(word))
            || Catalog::default().describes(base_name(word))
    };
    let mut files = argv.iter().filter_map(|word| Some((word, full_path(word, "", machine)?)));
    let Some((written, own)) = files.find(|(word, path)| !is_general(word, path)) else {
        return base_name(&argv[0]) == run.name() && run.args.starts_with(&argv[1..]);
    };
    let is_own = |word: &String| {
        word.contains(['/', '.']) && full_path(word, &run.folder, machine).as_ref() == Some(&own)
    };
    // A bare name is found through `PATH`.
    run.program == base_name(written)
        || is_own(&run.program)
        || is_interpreter(run.name()) && run.args.iter().any(is_own)
}

/// The ruling on an action that goes to a device's broker, port or command.
pub(crate) fn bypass(
    settings: &Settings,
    action: &Action,
    call: &Call,
    machine: Machine<'_>,
) -> Option<Ruling> {
    let is_used = |device: &&std::sync::Arc<Device>| {
        device.transports().any(|own| own.is_used_by(action, call, machine))
    };
    let Device { name, prefix, .. } = &**settings.devices.iter().find(is_used)?;
    let why = format!("That leads to the device `{name}` without passing its gates.").into();
    Some(Ruling {
        why,
        instead: format!("Use its tools, whose names start with `{prefix}`.").into(),
        ..BYPASS_GATES.ruling()
    })
}

/// Free of links. `None` for a relative word with no `folder`.
fn full_path(word: &str, folder: &str, machine: Machine<'_>) -> Option<String> {
    let path = match word.strip_prefix("~/") {
        Some(rest) => format!("{}/{rest}", machine.places.home),
        None if word.starts_with('/') => word.into(),
        None if folder.is_empty() => return None,
        None => format!("{folder}/{word}"),
    };
    Some(real_path(&path, machine.facts))
}
