//! The keys of a settings file, and the values that each takes.

use creel_effects::Host;
use serde_json::Value;

use self::Item::{Device, Domain, Path, Port, Proxy, Service, SshHost, Text, Word};
use self::Kind::{Choice, List, One, Switch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// With the objects that it stands in, joined by dots.
    pub(super) name: &'static str,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Once on, it stays on in every file that extends this one.
    Switch,
    /// A file that extends this one can set it either way.
    Choice,
    One(Item),
    List(Item),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Item {
    Text,
    Word(&'static [&'static str]),
    Domain,
    SshHost,
    Path,
    Device,
    Port,
    Proxy,
    Service,
}

macro_rules! keys {
    ($($constant:ident $name:literal $kind:expr;)*) => {
        $(pub(super) const $constant: Key = Key { name: $name, kind: $kind };)*
        pub(super) const ALL: &[Key] = &[$($constant),*];
    };
}

keys! {
    EXTENDS "extends" One(Text);
    ALLOW_PTY "allowPty" Switch;
    NEW_SESSION "forceNewSession" Choice;
    ALLOWED_DOMAINS "network.allowedDomains" List(Domain);
    DENIED_DOMAINS "network.deniedDomains" List(Domain);
    DEFAULT_ACTION "network.defaultAction" One(Word(&["deny", "proxy"]));
    UPSTREAM_PROXY "network.upstreamProxy" One(Proxy);
    LOCAL_BINDING "network.allowLocalBinding" Switch;
    LOCAL_OUTBOUND "network.allowLocalOutbound" Choice;
    LOCAL_PORTS "network.allowLocalOutboundPorts" List(Port);
    SOCKETS "network.allowUnixSockets" List(Path);
    ALL_SOCKETS "network.allowAllUnixSockets" Switch;
    HTTP_PORT "network.httpProxyPort" One(Port);
    SOCKS_PORT "network.socksProxyPort" One(Port);
    ALLOW_WRITE "filesystem.allowWrite" List(Path);
    DENY_WRITE "filesystem.denyWrite" List(Path);
    ALLOW_READ "filesystem.allowRead" List(Path);
    ALLOW_EXECUTE "filesystem.allowExecute" List(Path);
    DENY_READ "filesystem.denyRead" List(Path);
    DEFAULT_DENY_READ "filesystem.defaultDenyRead" Switch;
    STRICT_DENY_READ "filesystem.strictDenyRead" Switch;
    GIT_CONFIG "filesystem.allowGitConfig" Switch;
    WSL_INTEROP "filesystem.wslInterop" Choice;
    ALLOW_COMMANDS "command.allow" List(Text);
    DENY_COMMANDS "command.deny" List(Text);
    USE_DEFAULTS "command.useDefaults" Choice;
    EXEC_POLICY "command.runtimeExecPolicy" One(Word(&["path", "argv"]));
    SHARED_BINARIES "command.acceptSharedBinaryCannotRuntimeDeny" List(Text);
    SSH_ALLOWED_HOSTS "ssh.allowedHosts" List(SshHost);
    SSH_DENIED_HOSTS "ssh.deniedHosts" List(SshHost);
    SSH_INHERIT_DENY "ssh.inheritDeny" Switch;
    SSH_DENIED_COMMANDS "ssh.deniedCommands" List(Text);
    SSH_ALL_COMMANDS "ssh.allowAllCommands" Switch;
    SSH_ALLOWED_COMMANDS "ssh.allowedCommands" List(Text);
    DEVICE_MODE "devices.mode" One(Word(&["auto", "minimal", "host"]));
    DEVICES "devices.allow" List(Device);
    MACH_LOOKUP "macos.mach.lookup" List(Service);
    MACH_REGISTER "macos.mach.register" List(Service);
}

/// Far above any list that a person keeps by hand.
const MAX_ITEMS: usize = 4096;
/// The longest path that Linux opens.
const MAX_TEXT_BYTES: usize = 4096;

impl Key {
    /// Fence reads keys in any letter case.
    pub(super) fn named(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|key| key.name.eq_ignore_ascii_case(name))
    }

    /// Whether keys stand in an object of this name.
    pub(super) fn is_section(name: &str) -> bool {
        sections().any(|section| section.eq_ignore_ascii_case(name))
    }

    /// The key or section that an unknown name is a slip for: nearly its name, or its name in the wrong place.
    pub(super) fn meant_by(name: &str) -> Option<&'static str> {
        const NEAR: f64 = 0.7;
        let last = |name: &str| name.rsplit('.').next().unwrap_or(name).to_ascii_lowercase();
        let scored = ALL.iter().map(|key| key.name).chain(sections()).map(|known| {
            let own = strsim::normalized_damerau_levenshtein(&last(name), &last(known));
            (own, strsim::normalized_damerau_levenshtein(name, known), known)
        });
        let near = scored.filter(|(own, ..)| *own >= NEAR);
        near.max_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1))).map(|(.., known)| known)
    }

    /// Whether Fence takes the value as if the key were not there.
    pub(super) fn is_unset(self, value: &Value) -> bool {
        match self.kind {
            Kind::One(Item::Port) => value.is_null() || *value == 0,
            Kind::One(_) => value.is_null() || *value == "",
            _ => value.is_null(),
        }
    }

    /// An error is in words that follow the key's name.
    pub(super) fn check(self, value: &Value) -> Result<(), String> {
        let check_item = |item: Item, value: &Value| match item.accepts(value) {
            true => Ok(()),
            // A proxy's URL may hold a login.
            false if item == Item::Proxy => Err(format!("must be {}", item.wanted())),
            false => Err(format!("has {:.80}; write {}", value.to_string(), item.wanted())),
        };
        match (self.kind, value) {
            (Kind::Switch | Kind::Choice, Value::Bool(_)) => Ok(()),
            (Kind::Switch | Kind::Choice, _) => Err("must be true or false, without quotes".into()),
            (Kind::One(item), _) => check_item(item, value),
            (Kind::List(_), Value::Array(items)) if items.len() > MAX_ITEMS => {
                Err(format!("has more than {MAX_ITEMS} entries; use wildcards"))
            }
            (Kind::List(item), Value::Array(items)) => {
                items.iter().try_for_each(|value| check_item(item, value))
            }
            (Kind::List(_), _) => Err("must be a list; put the value in `[ ]`".into()),
        }
    }
}

fn sections() -> impl Iterator<Item = &'static str> {
    ALL.iter().flat_map(|key| key.name.match_indices('.').map(|(end, _)| &key.name[..end]))
}

impl Item {
    fn accepts(self, value: &Value) -> bool {
        let is_line = |text: &&str| {
            !text.trim().is_empty() && text.len() <= MAX_TEXT_BYTES && !text.contains(char::is_control)
        };
        let text = value.as_str().filter(is_line).map(str::trim);
        match (self, text) {
            (Self::Port, _) => value.as_u64().is_some_and(|port| (1..=65535).contains(&port)),
            (_, None) => false,
            (Self::Text, _) => true,
            (Self::Word(words), Some(text)) => words.contains(&text),
            (Self::Domain, Some(text)) => {
                let name = text.strip_prefix("*.").unwrap_or(text);
                text == "*"
                    || text.eq_ignore_ascii_case("localhost")
                    || name.contains('.') && !name.contains('*') && is_host(name)
            }
            (Self::SshHost, Some(text)) => is_host(text),
            (Self::Path, Some(text)) => !text.contains(['[', '{', '}']) || globset::Glob::new(text).is_ok(),
            (Self::Device, Some(text)) => {
                text.starts_with("/dev/") && creel_effects::normalise(text).starts_with("/dev/")
            }
            (Self::Proxy, Some(text)) => text.starts_with("http://") && Host::of(text).is_some(),
            (Self::Service, Some(text)) => !text.strip_suffix('*').unwrap_or(text).contains('*'),
        }
    }

    fn wanted(self) -> String {
        match self {
            Self::Word(words) => return format!("one of: {}", words.join(", ")),
            Self::Text => "one line of text in quotes",
            Self::Domain => {
                "a name such as \"example.com\" or \"*.example.com\", with no scheme, port or path"
            }
            Self::SshHost => "a host such as \"web-*.example.com\", with no user or port",
            Self::Path => "a path or a glob in quotes, with every bracket closed",
            Self::Device => "a path below /dev/",
            Self::Port => "a number from 1 to 65535, without quotes",
            Self::Proxy => "an http:// URL, such as \"http://proxy.example.com:3128\"",
            Self::Service => "a service's name, with at most one `*` at its end",
        }
        .into()
    }
}

fn is_host(name: &str) -> bool {
    let is_in_name = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "-_.*".contains(c);
    name.chars().all(is_in_name)
        && !name.split('.').any(str::is_empty)
        // Parsing is needed only for what may be an address or an international name.
        && (name.is_ascii() && name.ends_with(char::is_alphabetic) || Host::of(name).is_some())
        || name.parse::<std::net::Ipv6Addr>().is_ok()
}
