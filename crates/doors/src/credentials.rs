//! The addresses and credentials of the services that Creel calls. The rules and the sandbox keep their file from the agent.
//!
//! No message made here quotes a value.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use creel_effects::{Host, Scope};
use creel_guard::Home;
use creel_policy::Settings;
use toml::{Table, Value};
use url::Url;

const MAX_FILE_BYTES: u64 = 64 << 10;
/// A shorter part of an address is a word such as `api`, and hiding it would garble a message.
const MIN_HIDDEN_BYTES: usize = 5;

/// One table, such as `[notify.NAME]`.
pub(crate) struct Credentials(Table);

pub(crate) fn file(home: &Home) -> PathBuf {
    home.folder.join("credentials.toml")
}

/// A line for each table that nothing reads, which is most likely misspelt.
pub(crate) fn stray_tables(home: &Home, settings: &Settings) -> Vec<String> {
    let Ok(Credentials(all)) = Credentials::read(home, &[]) else { return Vec::new() };
    let mut strays = Vec::new();
    for (section, inner) in all.iter().filter_map(|(name, value)| Some((name, value.as_table()?))) {
        let declared: Vec<&str> = match section.as_str() {
            "notify" => settings.notifiers.iter().map(|one| one.name()).collect(),
            "mcp-server" => settings.mcp_servers.iter().map(|one| one.name.as_str()).collect(),
            "reviewer" | "brain" | "device" | "helper" | "inbox" => continue,
            _ => {
                strays.push(section.clone());
                continue;
            }
        };
        let names =
            inner.iter().filter(|(name, value)| value.is_table() && !declared.contains(&name.as_str()));
        strays.extend(names.map(|(name, _)| format!("{section}.{name}")));
    }
    let note =
        |table| format!("nothing in creel.toml uses `[{table}]` of credentials.toml; check its spelling");
    strays.into_iter().map(note).collect()
}

impl Credentials {
    /// A table that is not there is empty, so that the service says which keys it needs.
    pub(crate) fn read(home: &Home, path: &[&str]) -> Result<Self> {
        let text = read_private(home)?;
        let all: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
            let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
            anyhow!("line {line} is not valid TOML; write each key once, as `key = \"value\"`")
        })?;
        let table = path.iter().try_fold(&all, |table, name| table.get(*name)?.as_table());
        Ok(Self(table.cloned().unwrap_or_default()))
    }

    #[cfg(test)]
    pub(crate) fn of(table: &str) -> Self {
        Self(table.parse().unwrap())
    }

    /// `None` when the table has another shape.
    pub(crate) fn parsed<T: serde::de::DeserializeOwned>(self) -> Option<T> {
        self.0.try_into().ok()
    }

    pub(crate) fn allow_only(&self, keys: &[&str]) -> Result<()> {
        let is_known = |key: &String| keys.contains(&key.as_str());
        ensure!(self.0.keys().all(is_known), "a key is unknown; this service takes `{}`", keys.join("`, `"));
        Ok(())
    }

    pub(crate) fn optional(&self, key: &str) -> Result<Option<&str>> {
        match self.0.get(key) {
            None => Ok(None),
            Some(Value::String(text)) if text.trim().bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Some(text.trim()).filter(|text| !text.is_empty()))
            }
            Some(_) => bail!("`{key}` must be text in quotes, in ASCII and without spaces"),
        }
    }

    /// `what` says what to set it to.
    pub(crate) fn required(&self, key: &str, what: &str) -> Result<&str> {
        self.optional(key)?.with_context(|| format!("`{key}` is missing; set it to {what}"))
    }

    /// Changes when any value does.
    pub(crate) fn text(&self) -> String {
        self.0.to_string()
    }

    /// Takes every value, and every part of an address's path and query, out of a text.
    pub(crate) fn hide_in(&self, text: &str) -> String {
        let mut secrets: Vec<String> = Vec::new();
        for value in self.0.values().filter_map(Value::as_str).map(str::trim) {
            secrets.push(value.into());
            if let Ok(url) = Url::parse(value) {
                secrets.extend(url[url::Position::BeforePath..].split(['/', '?', '&', '=']).map(Into::into));
            }
        }
        let secrets = secrets.iter().filter(|secret| secret.len() >= MIN_HIDDEN_BYTES);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

/// Reads a service's address, and refuses one that would carry credentials across the internet in the clear.
pub(crate) fn address(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["https", "http"].contains(&url.scheme()));
    let url = url.context("`url` is not a web address; start it with https://")?;
    ensure!(
        url.scheme() == "https" || is_near(&url),
        "`url` has plain http, which is only for loopback and private addresses; use https"
    );
    ensure!(url.username().is_empty() && url.password().is_none(), "`url` has a login in it; take that out");
    Ok(url)
}

pub(crate) fn is_near(url: &Url) -> bool {
    Host::of(url.as_str()).is_some_and(|host| matches!(host.scope, Scope::Loopback | Scope::Private))
}

fn read_private(home: &Home) -> Result<String> {
    let path = file(home);
    let found = match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(String::new()),
        found => found?,
    };
    ensure!(!found.is_symlink(), "it is a link, and the agent may read where that leads; make it a file");
    ensure!(found.is_file() && found.len() <= MAX_FILE_BYTES, "it must be a file of at most 64 KiB");
    let (may_read, may_enter) = (found.mode() & 0o044, fs::metadata(&home.folder)?.mode() & 0o011);
    ensure!(may_read & may_enter << 2 == 0, "other users can read it; run `chmod 600` on it");
    Ok(fs::read_to_string(&path)?)
}

/// For a variable in settings that the agent may read.
pub(crate) fn is_secret((name, value): &(&String, &String)) -> bool {
    creel_record::secrets_in(&format!("{name}={value}")).next().is_some()
}
