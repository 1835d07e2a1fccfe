//! Which addresses the proxy may dial.

use std::net::IpAddr;

use creel_effects::{Facts, Host, Question, Scope, hole};

use super::Denial;
use crate::{Call, Policy, Verdict};

impl Policy {
    /// Whether a host that is not public was allowed as such. Allowing `*` or a public name does not do that.
    pub fn allows_private(&self, call: &Call, host: &Host, port: u16, openings: &[Denial]) -> bool {
        let names = if host.scope == Scope::Loopback {
            vec![host.name.as_str(), "localhost", "127.0.0.1"]
        } else {
            vec![host.name.as_str()]
        };
        let hosts = names.into_iter().map(|name| Host { name: name.into(), scope: host.scope });
        let is_opened = |opening: &Denial| opening.opens_host(host, port);
        let verdicts: Vec<Verdict> = hosts.flat_map(|host| self.named_verdict(call, &host)).collect();
        !verdicts.contains(&Verdict::Deny)
            && (verdicts.contains(&Verdict::Allow) || openings.iter().any(is_opened))
    }

    /// Whether an allowed `host` may be dialled at `address`, to which its name resolved.
    pub fn allows_address(
        &self,
        call: &Call,
        host: &Host,
        address: IpAddr,
        port: u16,
        openings: &[Denial],
        facts: &dyn Facts,
    ) -> bool {
        let own = Host::of_address(address);
        let is_mirror =
            || self.settings.sandbox.private_hosts.iter().any(|name| hole::fits(name, &host.name));
        let is_stopped = self.named_verdict(call, &own) == Some(Verdict::Deny)
            || facts.ask(Question::Listed, &own.name).is_some();
        !is_stopped
            && match own.scope {
                Scope::Public => true,
                _ if self.allows_private(call, &own, port, openings) => true,
                Scope::Metadata | Scope::Unresolved => false,
                // A name such as `nas.lan` was allowed as the private one that it is.
                scope => is_mirror() || scope == host.scope,
            }
    }

    fn named_verdict(&self, call: &Call, host: &Host) -> Option<Verdict> {
        self.rules.iter().filter_map(|rule| rule.on_named(host, call)).max()
    }
}
