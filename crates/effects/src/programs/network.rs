//! The hosts that a program reaches, and what it sends them.

use super::description::Role;
use crate::analysis::Analysis;
use crate::paths::base_name;
use crate::shell::Stream;
use crate::{Action, Hazard, Host, Scope, hole};

/// What one program sends, and to whom.
#[derive(Default)]
pub(crate) struct Traffic {
    hosts: Vec<Host>,
    recipients: Vec<String>,
    sends: bool,
    secret: bool,
}

impl Traffic {
    pub(crate) fn carry(&mut self, content: &str) {
        self.sends = true;
        self.secret |= content.contains(hole::SECRET);
    }

    pub(crate) fn to(&mut self, host: Option<Host>) {
        self.hosts.extend(host);
    }
}

impl Analysis<'_> {
    pub(crate) fn reach(&mut self, address: &str) -> Option<Host> {
        let host = Host::of(address)?;
        self.emit(Action::Reach(host.clone()));
        Some(host)
    }

    /// Notes a URL that a description gives no role. A local one may be mere text, and no list names it.
    pub(super) fn mention(&mut self, text: &str) {
        let url =
            text.split_once('=').filter(|(name, _)| !name.contains("://")).map_or(text, |(_, value)| value);
        if let Some(host) =
            Host::of(url).filter(|host| host.scope == Scope::Public && !text.contains(char::is_whitespace))
        {
            self.emit(Action::Reach(host));
        }
    }

    /// Deals with an argument if its role concerns the network.
    pub(super) fn network(
        &mut self,
        role: Role,
        text: &str,
        tree: bool,
        input: &Stream,
        traffic: &mut Traffic,
    ) {
        let mut upload = |this: &mut Self, path: &str| {
            let path = this.with_home(path).into_owned();
            let content = if matches!(path.as_str(), "-" | "/dev/stdin") {
                input.clone()
            } else {
                this.read(&path, tree)
            };
            if this.spend_bytes(content.len()) {
                traffic.carry(content.text());
            }
        };
        match role {
            Role::Upload => upload(self, text.strip_prefix('@').unwrap_or(text)),
            Role::Data => {
                attached_file(text).into_iter().for_each(|path| upload(self, path));
                // To many options, `@` and `<` are text like any other.
                traffic.carry(text);
            }
            Role::Recipient => {
                traffic.sends = true;
                traffic.recipients.push(text.to_owned());
            }
            Role::Url | Role::Download | Role::Host => {
                if let Some(path) =
                    text.get(..5).filter(|scheme| scheme.eq_ignore_ascii_case("file:")).map(|_| &text[5..])
                {
                    self.read(path.trim_start_matches("//localhost"), false);
                } else if !text.starts_with(['.', '/'])
                    && (role == Role::Host
                        || text.contains(['.', ':', '/'])
                        || text == "localhost"
                        || !hole::is_known(text)
                        || text.parse::<u32>().is_ok())
                {
                    if after_login(text).contains(hole::SECRET) {
                        traffic.carry(text);
                    }
                    traffic.to(self.reach(text));
                }
            }
            _ => {}
        }
    }

    pub(crate) fn send(&mut self, Traffic { hosts, mut recipients, sends, secret }: Traffic) {
        let stays_here = !hosts.is_empty() && hosts.iter().all(|host| host.scope == Scope::Loopback);
        if !sends || stays_here {
            return;
        }
        recipients.extend(hosts.into_iter().map(|host| host.name));
        if recipients.is_empty() {
            recipients.push("the program's own service".into());
        }
        recipients.into_iter().for_each(|recipient| self.emit(Action::Send(recipient)));
        if secret {
            self.hazard(Hazard::SendSecret, "sends a credential, or the environment, off this machine");
        }
    }
}

/// A token before the `@` of the host logs in; anywhere after it, it is data.
fn after_login(url: &str) -> &str {
    let rest = without_scheme(url);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    &rest[authority.rfind('@').unwrap_or(0)..]
}

fn without_scheme(url: &str) -> &str {
    url.split_once("://")
        .filter(|(scheme, _)| !scheme.contains(['/', '?', hole::SECRET]))
        .map_or(url, |(_, rest)| rest)
}

/// The name under which a downloader saves what is at `url`.
pub(super) fn download_name(url: &str) -> &str {
    let address = without_scheme(url).split(['?', '#']).next().unwrap_or_default();
    let name = address.split_once('/').map(|(_, path)| base_name(path));
    name.filter(|name| !name.is_empty()).unwrap_or("index.html")
}

/// The file in `@file`, `name@file`, `name=@file` or `name=<file`, without a trailing `;type=…`.
fn attached_file(data: &str) -> Option<&str> {
    let at = data.find(['@', '<'])?;
    let name = data[..at].trim_end_matches(['=', ':']);
    let is_field = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-[]".contains(c) || c == hole::ONE);
    (is_field && (at > 0 || data.starts_with('@'))).then(|| data[at + 1..].split(';').next()).flatten()
}
