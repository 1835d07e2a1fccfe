//! Creel's entries under `mcp.servers`, and the token in them.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::Wiring;
use super::config::{Config, Edit};
use crate::http::Role;
use crate::socket::Door;

pub const TOKEN_NAME: &str = "openclaw-mcp";
const PURPOSE: &str = "which names Creel's servers under `mcp.servers` while Creel is wired";

/// Where the servers are now.
pub(super) struct Offer {
    pub(super) url: String,
    pub(super) token: String,
    /// Their names and paths.
    pub(super) servers: Vec<(&'static str, &'static str)>,
}

impl Door {
    /// Writes the entries, or brings them up to date. Only with `renews` does a revoked token get a successor.
    pub fn offer_servers(self: &Arc<Self>, wiring: &mut Wiring<'_>, renews: bool) -> Result<()> {
        // Another program may have the port, and `creel status` says so.
        let (true, Ok(url)) = (wiring.has_clients(), self.local_url()) else { return Ok(()) };
        let (tokens, recorder) = (&self.access.tokens, self.guard.recorder());
        let token = match wiring.token().filter(|token| !renews || tokens.holder(token).is_some()) {
            Some(token) => token.to_owned(),
            None => {
                if tokens.list().iter().any(|token| token.name == TOKEN_NAME) {
                    tokens.revoke(recorder, TOKEN_NAME, "setup")?;
                }
                tokens.create(recorder, Role::Agent, Some(TOKEN_NAME.into()), "setup")?.1
            }
        };
        wiring.offer(&Offer { url, token, servers: crate::mcp::offered(&self.guard) })
    }
}

impl Config<'_> {
    /// `edits` has one for each entry of ours. Keys that the user has added to an entry, such as `enabled`, stay.
    pub(super) fn offer(&self, Offer { url, token, servers }: &Offer, edits: &mut Vec<Edit>) -> Result<()> {
        while let Some(index) =
            edits.iter().rposition(|edit| servers.iter().all(|(name, _)| *name != edit.key()))
        {
            self.undo(&edits[index..=index], PURPOSE)?;
            edits.remove(index);
        }
        // A running Gateway reloads at each write, so all go in one.
        let mut values = Vec::new();
        for (name, path) in servers {
            if edits.iter().all(|edit| edit.key() != *name) {
                edits.push(self.claim(&entry(name))?);
            }
            let present = self.value(&entry(name))?;
            let wanted = [
                (&["headers", "Authorization"][..], format!("Bearer {token}")),
                (&["transport"], "streamable-http".into()),
                (&["url"], format!("{url}{path}")),
            ];
            let stale = wanted
                .iter()
                .filter(|(keys, value)| keys.iter().fold(&present, |inner, key| &inner[key]) != value);
            values.extend(
                stale.map(|(keys, value)| ([&entry(name), *keys].concat(), json!(value).to_string())),
            );
        }
        self.set(&values, true, PURPOSE).map(drop)
    }

    /// Undoes `edits`. Creel's own entries go even if `edits` has lost them.
    pub(super) fn withdraw(&self, edits: &[Edit]) -> Result<()> {
        self.undo(edits, PURPOSE)?;
        crate::mcp::every_server().try_for_each(|(name, _)| self.undo(&[self.claim(&entry(name))?], PURPOSE))
    }
}

fn entry(name: &str) -> [&str; 3] {
    ["mcp", "servers", name]
}
