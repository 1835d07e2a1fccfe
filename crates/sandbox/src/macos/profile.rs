//! A confinement as a Seatbelt profile, and what of it that cannot express.

use creel_policy::confine::{Confinement, MacSettings, Network};

use super::files::{add_devices, add_files, add_sockets};
use super::sbpl::{Rules, filter};
use crate::Error;

const BASE: &str = include_str!("base.sb");
const NAME_SERVICES: [&str; 3] =
    ["com.apple.dnssd.service", "com.apple.networkd", "com.apple.SystemConfiguration.DNSConfiguration"];
const NAME_SOCKET: &str = "/private/var/run/mDNSResponder";

/// `terminal` is the device of the command's terminal.
pub(super) fn profile(
    confinement: &Confinement,
    proxy_ports: &[u16],
    terminal: Option<&str>,
) -> Result<String, Error> {
    let mut rules = Rules(BASE.to_owned());
    add_files(&mut rules, &confinement.files)?;
    add_devices(&mut rules, terminal)?;
    add_sockets(&mut rules, &confinement.sockets)?;
    add_network(&mut rules, &confinement.network, proxy_ports)?;
    add_services(&mut rules, &confinement.macos)?;
    if confinement.signals_others {
        rules.add_always("allow signal");
        // `pkill` gets its list of processes there.
        rules.add("allow mach-lookup", [service("com.apple.sysmond")?]);
    }
    Ok(rules.0)
}

/// Seatbelt knows two hosts: `*`, and `localhost` for every address of this machine.
fn add_network(rules: &mut Rules, network: &Network, proxy_ports: &[u16]) -> Result<(), Error> {
    const SERVING: &str = "allow network-bind network-inbound";
    const REACHING: &str = "allow network-outbound";
    let local = |address: &str| format!("(local ip \"{address}\")");
    let remote = |address: &str| format!("(remote ip \"{address}\")");
    if network.is_filtered {
        rules.add(REACHING, proxy_ports.iter().map(|port| format!("(remote tcp \"localhost:{port}\")")));
        rules.add(REACHING, network.local_ports.iter().map(|port| remote(&format!("localhost:{port}"))));
        rules.add(REACHING, network.all_local_ports.then(|| remote("localhost:*")));
        rules.add(SERVING, network.listens.then(|| local("localhost:*")));
        rules.add(SERVING, network.exposed.iter().map(|address| local(&format!("*:{}", address.port()))));
    } else {
        let system = filter("control-name", "com.apple.netsrc")?;
        rules.add(REACHING, [remote("*:*"), filter("literal", NAME_SOCKET)?, system]);
        rules.add(SERVING, [local("*:*")]);
        rules
            .add("allow mach-lookup", NAME_SERVICES.map(service).into_iter().collect::<Result<Vec<_>, _>>()?);
    }
    // On every host, as `localhost` misses loopback when it is spelled `::ffff:127.0.0.1`.
    let closed = network.closed_ports.iter().chain(&network.broker_ports);
    rules.add("deny network-outbound", closed.map(|port| remote(&format!("*:{port}"))));
    Ok(())
}

fn add_services(rules: &mut Rules, settings: &MacSettings) -> Result<(), Error> {
    for (head, names) in
        [("allow mach-lookup", &settings.mach_lookup), ("allow mach-register", &settings.mach_register)]
    {
        if names.iter().any(|name| name == "*") {
            rules.add_always(head);
        } else {
            rules.add(head, names.iter().map(|name| service(name)).collect::<Result<Vec<_>, _>>()?);
        }
    }
    Ok(())
}

fn service(name: &str) -> Result<String, Error> {
    let (kind, start) = name.strip_suffix('*').map_or(("global-name", name), |s| ("global-name-prefix", s));
    if start.is_empty() || start.contains('*') {
        let why = "give its name, with at most one `*` at the end";
        return Err(Error::Unenforceable(format!("a rule for the Mach service {name:?}: {why}")));
    }
    filter(kind, start)
}

pub(super) fn gaps(confinement: &Confinement) -> Vec<String> {
    let Confinement { files, network, .. } = confinement;
    let gaps = [
        (true, "refusals by the kernel are not reported"),
        (true, "the sizes and dates of hidden files can be seen"),
        (true, "a folder that is moved into place can bring a protected name with it"),
        (true, "sockets in writable folders can be reached, but for known agents, terminals and editors"),
        (!files.repositories.is_empty(), "git settings that name a program can be changed"),
        (!confinement.watched.is_empty(), "rules about commands do not bind what a script starts"),
        (confinement.signals_others, "Creel's own processes can be signalled"),
        (confinement.limits.time.is_some(), "a process that has left its parent outlives the time limit"),
        (!network.is_filtered && !network.reaches_metadata, "link-local addresses can be reached"),
        (network.is_filtered, "the system's certificate checks fetch URLs without the proxy"),
        (network.is_filtered, "background jobs lose the proxy when the command ends"),
        (network.is_filtered && network.listens, "a server on all addresses can be reached from outside"),
        (
            network.is_filtered && network.listens && !network.all_local_ports,
            "a command reaches its own servers only on the ports in `local-ports`",
        ),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned()).collect()
}
