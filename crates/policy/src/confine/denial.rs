//! What a sandbox refused.

use std::fmt;

use creel_effects::{Access, Hazard, Host, Launch, Places, Scope, Step, base_name, below, hole};
use serde::{Deserialize, Serialize};

/// It is stored, so cases may be added but not changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Denial {
    pub wanted: Wanted,
    pub object: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wanted {
    Read,
    Write,
    Delete,
    /// A Unix socket, by its path or `@name`.
    Socket,
    /// A host's name or address.
    Host,
    Listen,
    Signal,
    Run,
    Variable,
    /// More memory, processes or time.
    More,
}

impl Denial {
    /// The object when a program looks a name up by itself, under a filtered network.
    pub const NAME_SERVER: &str = "a name server";

    pub fn new(wanted: Wanted, object: impl Into<String>) -> Self {
        Self { wanted, object: object.into() }
    }

    /// Whether an answer can open it for later commands.
    pub fn can_be_opened(&self) -> bool {
        !matches!(self.wanted, Wanted::Listen | Wanted::Signal | Wanted::Run | Wanted::More)
            && self.object != Self::NAME_SERVER
    }

    /// Programs try these all the time, and go on without them.
    pub fn is_routine(&self) -> bool {
        let patterns: &[&str] = match self.wanted {
            Wanted::Read => &[
                "*/.npmrc",
                "*/.netrc",
                "*/.yarnrc.yml",
                "*/.pgpass",
                "*/.my.cnf",
                "*/.docker/config.json",
                "*/.cargo/credentials*",
                "*/huggingface/token",
                "/dev/*",
            ],
            Wanted::Write | Wanted::Delete => &[
                "*/__pycache__*",
                "*compile-cache/*",
                "*/.*history*",
                "*/.lesshs*",
                "*/.viminf*",
                "*/.wget-hsts",
                "*/.config/procps",
                "*/.pyenv/shims/*",
                "/proc/*",
                "/dev/*",
                "/var/cache/*",
                "/run/user/*",
            ],
            Wanted::Socket => &[
                "*/nscd/*",
                "*/bus",
                "*/system_bus_socket",
                "*/.X11-unix/*",
                "*/io.systemd.*",
                "*/avahi-daemon/*",
                "*/wayland-*",
            ],
            Wanted::Host => &[Self::NAME_SERVER],
            Wanted::Variable => &["*"],
            _ => &[],
        };
        patterns.iter().any(|pattern| hole::fits(pattern, &self.object))
    }

    /// Whether a routine denial can be why a command failed.
    pub fn may_matter(&self) -> bool {
        let is_chore =
            matches!(self.wanted, Wanted::Write | Wanted::Delete) && !self.object.starts_with("/dev/");
        !is_chore
            && !["/nscd/", "/io.systemd.", "/avahi-daemon/", "/.npmrc", "/.netrc"]
                .iter()
                .any(|idle| self.object.contains(idle))
    }

    /// What to ask a person for, so that the next attempt does not fail one file further on.
    pub fn widened(&self, places: &Places) -> Self {
        let path = self.object.as_str();
        let mut protected =
            places.home_credentials().chain(places.startup()).chain(places.clients.iter().cloned());
        let is_exact = path.contains("/.git/") || protected.any(|known| below(path, &known).is_some());
        if !matches!(self.wanted, Wanted::Write | Wanted::Delete) || is_exact {
            return self.clone();
        }
        let folder = path.strip_suffix(base_name(path)).unwrap_or(path).trim_end_matches('/');
        let object = match below(path, &places.home) {
            // A program's own folder.
            Some(inside) if inside.starts_with('.') => {
                let depth = match inside.split('/').next() {
                    Some(".local") => 3,
                    Some(".config") => 2,
                    _ => 1,
                };
                [places.home.as_str()]
                    .into_iter()
                    .chain(inside.split('/').take(depth))
                    .collect::<Vec<_>>()
                    .join("/")
            }
            _ => {
                let is_wide =
                    below(&places.home, folder).is_some() || folder.rfind('/').is_none_or(|end| end == 0);
                if is_wide { path } else { folder }.to_owned()
            }
        };
        Self { wanted: self.wanted, object }
    }

    /// Whether, once opened, it lets a program connect to `host`.
    pub(super) fn opens_host(&self, host: &Host, port: u16) -> bool {
        let own_port = self.object.parse::<std::net::SocketAddr>().ok().map(|address| address.port());
        let is_same = |own: Host| {
            own.name == host.name || own.scope == Scope::Loopback && host.scope == Scope::Loopback
        };
        self.wanted == Wanted::Host
            && Host::of(&self.object).is_some_and(is_same)
            && own_port.is_none_or(|own| own == port)
    }

    /// What the rules are asked.
    pub(crate) fn steps(&self) -> Vec<Step> {
        let object = self.object.clone();
        // A socket among Creel's files is as closed as they are.
        let socket = (self.wanted == Wanted::Socket && object.starts_with('/'))
            .then(|| Step::file(Access::Load, &object));
        let own = match self.wanted {
            Wanted::Read => Step::file(Access::Read, object),
            Wanted::Write => Step::file(Access::Write, object),
            Wanted::Delete => Step::file(Access::Delete, object),
            Wanted::Host => Step::Reach(object),
            Wanted::Run => Step::Shell(Launch::new(object)),
            Wanted::Variable => {
                Step::Hazard(Hazard::RevealSecret, "uses a variable that holds a key of the Gateway's")
            }
            _ => Step::Hazard(Hazard::Privilege, "reaches a program outside its sandbox"),
        };
        [own].into_iter().chain(socket).collect()
    }
}

/// Words that follow "to", such as "write /etc/hosts".
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.wanted {
            Wanted::Read => "read",
            Wanted::Write => "write",
            Wanted::Delete => "delete",
            Wanted::Socket => "connect to the socket",
            Wanted::Host => "connect to",
            Wanted::Listen => "listen on",
            Wanted::Signal => "signal",
            Wanted::Run => "run",
            Wanted::Variable => "use the variable",
            Wanted::More => "take more than",
        };
        write!(f, "{verb} {}", self.object)
    }
}
