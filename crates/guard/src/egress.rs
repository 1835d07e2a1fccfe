//! The proxy's questions: may a confined program reach this host, and at which addresses.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};

use creel_effects::{Host, Scope, hole};
use creel_policy::Call;
use creel_policy::confine::{Denial, Route, Wanted};
use serde::{Deserialize, Serialize};

use crate::fault::Result;
use crate::{Guard, Permit, Ticket, Trace};

/// The proxy that the owner's own environment names. Allowed hosts are reached through it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Upstream {
    url: String,
    exceptions: String,
}

/// The first step of [`Guard::route`].
pub enum Contact {
    Settled(Route),
    /// This call must get a permit first.
    Ask(Box<(Call, Trace)>, Host),
}

impl Upstream {
    pub(crate) fn of(variables: &BTreeMap<String, String>, assigned: &[String]) -> Option<Self> {
        let first = |names: &[&str]| {
            let owners = names.iter().filter(|name| !assigned.iter().any(|assigned| assigned == *name));
            owners.filter_map(|name| variables.get(*name)).find(|value| !value.is_empty()).cloned()
        };
        let url = first(&["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"])?;
        let url = if url.contains("://") { url } else { format!("http://{url}") };
        Some(Self { url, exceptions: first(&["no_proxy", "NO_PROXY"]).unwrap_or_default() })
    }

    fn takes(&self, host: &Host) -> bool {
        let is_excepted = |name: &str| {
            name == "*"
                || [name.to_owned(), format!("*.{name}")]
                    .iter()
                    .any(|pattern| hole::fits(pattern, &host.name))
        };
        host.scope == Scope::Public
            && !self
                .exceptions
                .split([',', ' '])
                .map(|name| name.trim_start_matches("*.").trim_start_matches('.'))
                .any(is_excepted)
    }
}

impl Guard {
    /// Nothing is resolved before the name is allowed, since a query can carry data too.
    pub fn contact(&self, ticket: &Ticket, name: &str, port: u16) -> Result<Contact> {
        let Some(host) =
            Host::of(name).filter(|host| host.scope != Scope::Unresolved && !name.contains(['/', '@']))
        else {
            return Ok(Contact::Settled(Route::Refused(
                "Creel's proxy cannot read that host's name.".into(),
            )));
        };
        let (call, trace) = ticket.asking(Denial::new(Wanted::Host, &host.name));
        if call.session.is_some() && self.restraint(call.session.as_deref()).is_some() {
            return Ok(Contact::Ask(Box::new((call, trace)), host));
        }
        let rules = self.rules_for(&trace)?;
        if rules.policy.settings.broker_ports().contains(&port) {
            let why = format!(
                "Creel's proxy refused it: port {port} is that of a device's broker. Use the device's tools."
            );
            return Ok(Contact::Settled(Route::Refused(why)));
        }
        if host.scope != Scope::Public {
            if !rules.policy.allows_private(
                &call,
                &host,
                port,
                &self.openings.approved(&call.workspace, &rules),
            ) {
                return Ok(Contact::Settled(private(&host.name, "")));
            }
            self.note_contact(&call, &trace)?;
            return Ok(Contact::Settled(self.addresses(ticket, &host, port)?));
        }
        let upstream = rules.policy.settings.sandbox.upstream_proxy.clone();
        match upstream {
            Some(url) if self.preview(&call, &trace)?.ruling.is_new_host() => {
                self.note_contact(&call, &trace)?;
                Ok(Contact::Settled(Route::Upstream(url)))
            }
            _ => Ok(Contact::Ask(Box::new((call, trace)), host)),
        }
    }

    /// Resolves once. The proxy dials only the addresses that come out.
    pub fn route(&self, _: &Permit, ticket: &Ticket, host: &Host, port: u16) -> Result<Route> {
        match ticket.upstream.as_ref().filter(|upstream| upstream.takes(host)) {
            Some(upstream) => Ok(Route::Upstream(upstream.url.clone())),
            None => self.addresses(ticket, host, port),
        }
    }

    fn addresses(&self, ticket: &Ticket, host: &Host, port: u16) -> Result<Route> {
        let found: Vec<SocketAddr> = match (host.name.as_str(), port).to_socket_addrs() {
            Ok(found) => found.collect(),
            Err(error) => {
                return Ok(Route::Failed(format!("Creel's proxy cannot resolve {}: {error}.", host.name)));
            }
        };
        let (call, trace) = ticket.asking(Denial::new(Wanted::Host, &host.name));
        let rules = self.rules_for(&trace)?;
        let openings = self.openings.approved(&call.workspace, &rules);
        let is_closed = |address: &SocketAddr| {
            Host::of_address(address.ip()).scope == Scope::Loopback && ticket.closed_ports.contains(&port)
        };
        let is_allowed = |address: &SocketAddr| {
            !is_closed(address)
                && rules.policy.allows_address(&call, host, address.ip(), port, &openings, &self.lists)
        };
        let (allowed, refused): (Vec<_>, Vec<_>) = found.into_iter().partition(is_allowed);
        Ok(match refused.first().filter(|_| allowed.is_empty()) {
            Some(_) if host.address().is_some() => private(&host.name, ""),
            Some(address) => {
                private(&address.ip().to_string(), &format!(", to which {} resolves,", host.name))
            }
            None => Route::Direct(allowed),
        })
    }
}

fn private(address: &str, how: &str) -> Route {
    Route::Refused(format!(
        "Creel's proxy refused it: the address {address}{how} is not public, and no rule allows it."
    ))
}
