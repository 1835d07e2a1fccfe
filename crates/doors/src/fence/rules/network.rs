//! The `network` and `macos` keys.

use anyhow::Result;
use creel_policy::Verdict;

use super::{Compiler, except, owned};
use crate::fence::keys;

const LOOPBACK: &[&str] = &["localhost", "127.0.0.0/8", "::1", "0.0.0.0"];
/// All that Fence lets `web_fetch` use.
const SCHEMES: &[&str] = &["http://*", "https://*", "ws://*", "wss://*"];
/// Through these sockets WSL starts Windows programs, which no sandbox binds.
const WSL_SOCKETS: &str = "/run/WSL";

impl Compiler<'_> {
    pub(super) fn network(&mut self) -> Result<()> {
        let denied = self.list(keys::DENIED_DOMAINS);
        let allowed = [self.list(keys::ALLOWED_DOMAINS), self.registries.hosts.clone()].concat();
        let allows_all = allowed.iter().any(|host| host == "*");
        let upstream = self.upstream()?;
        self.deny("denied-domain", keys::DENIED_DOMAINS, &[("host", &denied), ("where", &owned(&["!ssh"]))]);
        let conditions =
            [("tool", &owned(&["web_fetch"])[..]), ("params.url", &except(&owned(&["*"]), &owned(SCHEMES)))];
        self.rule("scheme", Verdict::Deny, "Fence's settings allow only web addresses.", &conditions);
        if !allows_all {
            self.other_hosts(&allowed, upstream.is_some());
        }
        if !allows_all || !denied.is_empty() {
            self.overlay.sandbox.insert("network", "filtered".into());
            self.allowed_hosts(allowed);
            self.loopback(allows_all);
            self.overlay.sandbox.extend(upstream.map(|url| ("upstream-proxy", url.into())));
            let ports = self.settings.ports(keys::HTTP_PORT).chain(self.settings.ports(keys::SOCKS_PORT));
            self.open("proxy-ports", keys::HTTP_PORT, ports.map(u32::from).collect());
        }
        self.sockets();
        self.open("macos.mach-lookup", keys::MACH_LOOKUP, self.list(keys::MACH_LOOKUP));
        self.open("macos.mach-register", keys::MACH_REGISTER, self.list(keys::MACH_REGISTER));
        Ok(())
    }

    /// The proxy that takes the hosts on neither list.
    fn upstream(&mut self) -> Result<Option<String>> {
        if self.settings.text(keys::DEFAULT_ACTION) != Some("proxy") {
            return Ok(None);
        }
        let url = self.list(keys::UPSTREAM_PROXY);
        if url.is_empty() {
            return Err(
                self.refusal("`network.defaultAction` is \"proxy\", so set `network.upstreamProxy` too")
            );
        }
        Ok(self.if_trusted(keys::UPSTREAM_PROXY, url).pop())
    }

    fn other_hosts(&mut self, allowed: &[String], has_upstream: bool) {
        // A template names no package registry, so a person must be able to let one in.
        let asks = self.found.chain.has_template() && self.settings.text(keys::DEFAULT_ACTION).is_none();
        let verdict = if asks { Verdict::Ask } else { Verdict::Deny };
        let reason = "Fence's `network.allowedDomains` does not have it.";
        let has_loopback = self.settings.is_on(keys::LOCAL_BINDING)
            || self.settings.is_on(keys::LOCAL_OUTBOUND)
            || !self.registries.local_ports.is_empty();
        let for_ssh = self.list(keys::SSH_ALLOWED_HOSTS);
        let any = owned(&["*"]);
        if !has_upstream {
            let spared = [allowed, &for_ssh, &owned(if has_loopback { LOOPBACK } else { &[] })].concat();
            self.rule(
                "other-domain",
                verdict,
                reason,
                &[("host", &except(&any, &spared)), ("where", &owned(&["!ssh"]))],
            );
        }
        // A tool fetches by itself, past both the upstream proxy and `ssh`.
        if has_upstream || !for_ssh.is_empty() {
            let conditions =
                [("host", &except(&any, allowed)[..]), ("tool", &owned(&["web_fetch", "browser"]))];
            self.rule("other-fetch", verdict, reason, &conditions);
        }
    }

    fn allowed_hosts(&mut self, allowed: Vec<String>) {
        let allowed = self.if_trusted(keys::ALLOWED_DOMAINS, allowed);
        self.allow("allowed-domain", keys::ALLOWED_DOMAINS, &[("host", &allowed)]);
        // A wildcard is not written with every host below it in mind.
        let (wide, named): (Vec<_>, Vec<_>) = allowed.into_iter().partition(|host| host.starts_with('*'));
        let unnamed = except(&wide, &named);
        let conditions = [("host", &unnamed[..]), ("built-in", &owned(&["listed-host"]))];
        self.rule("listed-domain", Verdict::Deny, "That host is on a deny list.", &conditions);
        let conditions = [("host", &unnamed[..]), ("built-in", &owned(&["private-address"]))];
        let reason = "That address is not public, and Fence's `network.allowedDomains` does not name it.";
        self.rule("private-domain", Verdict::Ask, reason, &conditions);

        // What the owner named may well be on their own network. What a template names is not.
        let files = self.found.chain.layers.iter().filter(|layer| layer.source.file().is_some());
        let written = files.flat_map(|layer| layer.settings.texts(keys::ALLOWED_DOMAINS));
        let own = written
            .filter(|host| !host.starts_with('*'))
            .chain(self.registries.hosts.iter().map(String::as_str));
        self.open("private-hosts", keys::ALLOWED_DOMAINS, own.map(str::to_ascii_lowercase).collect());
    }

    /// With `allows_all`, Fence would leave the machine's network to the command.
    fn loopback(&mut self, allows_all: bool) {
        let binds = self.settings.is_on(keys::LOCAL_BINDING);
        if !binds && !allows_all {
            self.overlay.sandbox.insert("listen", false.into());
        }
        let reaches = self.settings.choice(keys::LOCAL_OUTBOUND).unwrap_or(binds);
        if allows_all || reaches && cfg!(target_os = "macos") {
            let all = self.if_trusted(keys::LOCAL_OUTBOUND, vec![("local-ports", "*".into())]);
            self.overlay.sandbox.extend(all);
        } else {
            let listed = self.settings.ports(keys::LOCAL_PORTS).filter(|_| reaches);
            let ports = listed.chain(self.registries.local_ports.iter().copied());
            self.open("local-ports", keys::LOCAL_PORTS, ports.map(u32::from).collect());
        }
    }

    fn sockets(&mut self) {
        if self.settings.is_on(keys::ALL_SOCKETS) {
            return self.open("sockets", keys::ALL_SOCKETS, vec!["/"]);
        }
        let mut sockets = super::paths::patterns(&self.entries(keys::SOCKETS));
        if self.settings.is_on(keys::WSL_INTEROP) {
            sockets.extend(self.if_trusted(keys::WSL_INTEROP, owned(&[WSL_SOCKETS])));
        }
        self.open("sockets", keys::SOCKETS, sockets);
    }
}
