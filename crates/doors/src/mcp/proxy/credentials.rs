//! A server's `[mcp-server.NAME]` table in `credentials.toml`. No message made here quotes a value.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use creel_guard::{Home, Masker};
use creel_policy::mcp::ServerSettings;
use serde::Deserialize;
use url::{Position, Url};

/// Masking a shorter value would garble ordinary text.
const MIN_SECRET_BYTES: usize = 8;
/// A shorter part of an address is a word, such as a database's name.
const MIN_PART_BYTES: usize = 16;

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Credentials {
    pub(super) env: BTreeMap<String, String>,
    pub(super) headers: BTreeMap<String, String>,
    /// Takes the place of the declared one, for an address that is a secret itself.
    pub(super) url: Option<String>,
}

impl Credentials {
    pub(super) fn read(home: &Home, settings: &ServerSettings) -> Result<Self> {
        let name = &settings.name;
        let given = crate::credentials::Credentials::read(home, &["mcp-server", name])
            .context("credentials.toml cannot be used")?;
        let own: Self = given.parsed().with_context(|| {
            format!("`[mcp-server.{name}]` in credentials.toml takes `env.NAME`, `headers.NAME` and `url`, each with text")
        })?;
        match settings.command {
            Some(_) => ensure!(
                own.headers.is_empty() && own.url.is_none(),
                "it is started by a command, so in credentials.toml it takes only `env.NAME`"
            ),
            None => ensure!(own.env.is_empty(), "it has a `url`, so in credentials.toml it takes no `env`"),
        }
        if let Some((variable, _)) = settings.env.iter().find(crate::credentials::is_secret) {
            bail!(
                "`{variable}` looks like a secret, and the agent may read creel.toml; move it to credentials.toml, under `[mcp-server.{name}]`"
            );
        }
        Ok(own)
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.env
            .keys()
            .chain(self.headers.keys())
            .cloned()
            .chain(self.url.as_ref().map(|_| "url".into()))
            .collect()
    }

    /// Knows each value, a header's token without its scheme, and the secret parts of an address.
    pub(super) fn masker(&self) -> Masker {
        let values =
            || self.env.values().chain(self.headers.values()).chain(&self.url).map(|value| value.trim());
        let urls: Vec<Url> = values().filter_map(|value| Url::parse(value).ok()).collect();
        let parts = urls.iter().flat_map(|url| url[Position::BeforePath..].split(['/', '?', '&', '=']));
        let secrets: Vec<&str> = values()
            .chain(self.headers.values().filter_map(|value| value.split_whitespace().next_back()))
            .chain(urls.iter().filter_map(Url::password))
            .chain(parts.filter(|part| part.len() >= MIN_PART_BYTES))
            .filter(|secret| secret.len() >= MIN_SECRET_BYTES)
            .collect();
        Masker::of(&secrets)
    }
}
