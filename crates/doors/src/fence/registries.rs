//! The package registries that this user's package managers are set to. Templates name none.

use std::env;
use std::path::PathBuf;

use creel_effects::{Host, Scope, below};
use creel_guard::real;

use super::{Surroundings, chain, search};

/// Variables that hold registries' URLs, in any letter case. `*` is any text.
const VARIABLES: &[&str] = &[
    "NPM_CONFIG_*REGISTRY",
    "PNPM_CONFIG_*REGISTRY",
    "YARN_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "BUN_CONFIG_REGISTRY",
    "COREPACK_NPM_REGISTRY",
    "PIP_*INDEX_URL",
    "PIP_FIND_LINKS",
    "UV_*INDEX",
    "UV_*INDEX_URL",
    "CARGO_REGISTRIES_*_INDEX",
    "RUSTUP_DIST_SERVER",
    "GOPROXY",
    "GOSUMDB",
    "BUNDLE_MIRROR__*",
    "CONDA_CHANNEL_ALIAS",
    "HOMEBREW_*_DOMAIN",
];
/// Files, and words of which a registry's key in them has one. `$CONFIG` is the folder of the user's settings.
const FILES: &[(&[&str], &[&str])] = &[
    (
        &[
            "~/.npmrc",
            "$NPM_CONFIG_USERCONFIG",
            "/etc/npmrc",
            "/usr/etc/npmrc",
            "/usr/local/etc/npmrc",
            "$CONFIG/pnpm/rc",
            "~/Library/Preferences/pnpm/rc",
            "~/.yarnrc",
            "~/.yarnrc.yml",
        ],
        &["registry"],
    ),
    (&["~/.bunfig.toml", "$CONFIG/.bunfig.toml"], &["registry", "@"]),
    (
        &[
            "$CONFIG/pip/pip.conf",
            "~/.pip/pip.conf",
            "~/Library/Application Support/pip/pip.conf",
            "$PIP_CONFIG_FILE",
            "/etc/pip.conf",
            "/etc/xdg/pip/pip.conf",
            "$CONFIG/uv/uv.toml",
            "/etc/uv/uv.toml",
        ],
        &["url", "links"],
    ),
    (&["~/.cargo/config.toml", "~/.cargo/config", "$CARGO_HOME/config.toml"], &["registry", "index"]),
    (&["$CONFIG/go/env", "~/Library/Application Support/go/env"], &["goproxy", "gosumdb"]),
    (&["~/.gemrc", "$CONFIG/gem/gemrc", "/etc/gemrc", "~/.bundle/config"], &["sources", "mirror"]),
    (&["~/.m2/settings.xml", "/etc/maven/settings.xml"], &["<url>"]),
    (&["~/.condarc", "$CONFIG/conda/.condarc", "/etc/conda/.condarc"], &["channel"]),
];

#[derive(Default)]
pub(super) struct Registries {
    pub(super) hosts: Vec<String>,
    /// Of mirrors on this machine.
    pub(super) local_ports: Vec<u16>,
    /// The user's files that were looked at, whether or not they exist.
    pub(super) files: Vec<PathBuf>,
}

impl Registries {
    pub(super) fn find(around: Surroundings<'_>) -> Self {
        let mut found = Self::default();
        for (name, value) in env::vars_os() {
            if VARIABLES.iter().any(|variable| creel_effects::hole::fits(variable, &name.to_string_lossy())) {
                found.add_urls(&value.to_string_lossy());
            }
        }
        let (workspace, user) = (real(around.workspace), real(&around.home.user));
        let is_of_workspace =
            |file: &PathBuf| below(&user, &workspace).is_none() && below(&real(file), &workspace).is_some();
        for (names, keys) in FILES {
            for file in names.iter().filter_map(|name| locate(name, around)) {
                if file.exists() && !is_of_workspace(&file) {
                    // A package manager could not use a file that cannot be read.
                    found.add_file(&chain::read(&file).unwrap_or_default(), keys);
                }
                found.files.extend(file.starts_with(&around.home.user).then_some(file));
            }
        }
        found
    }

    /// Reads INI, TOML, YAML and XML alike: a URL counts under the key that stands before it, or above it in a list.
    fn add_file(&mut self, text: &str, keys: &[&str]) {
        let mut parts = text.split("<!--");
        let start = parts.next().into_iter();
        let uncommented = start.chain(parts.filter_map(|part| Some(part.split_once("-->")?.1)));
        let mut is_registry = false;
        for line in
            uncommented.flat_map(str::lines).map(str::trim).filter(|line| !line.starts_with(['#', ';']))
        {
            let line = line.split(" #").next().unwrap_or(line);
            let key = line[..line.find("://").unwrap_or(line.len())].to_ascii_lowercase();
            let is_item = key.starts_with("- ")
                || key.trim_start_matches(['"', '\'']).starts_with("http") && !key.contains(['=', ':', ' ']);
            if !is_item {
                is_registry = keys.iter().any(|word| key.contains(word));
            }
            if is_registry {
                self.add_urls(line);
            }
        }
    }

    fn add_urls(&mut self, text: &str) {
        let words = text.split(|c: char| c.is_whitespace() || "\"'<>,|=+".contains(c));
        for url in words.filter(|word| word.starts_with("http://") || word.starts_with("https://")) {
            let Some(Host { name, scope }) = Host::of(url) else { continue };
            match scope {
                Scope::Loopback => {
                    let authority = url.split('/').nth(2).unwrap_or_default();
                    self.local_ports
                        .extend(authority.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok()));
                }
                // The rest is a variable that the package manager fills in, or no registry.
                Scope::Public | Scope::Private
                    if !name.contains(['$', '{', '*', '!']) && !self.hosts.contains(&name) =>
                {
                    self.hosts.push(name)
                }
                _ => {}
            }
        }
    }
}

fn locate(name: &str, around: Surroundings<'_>) -> Option<PathBuf> {
    let Some(rest) = name.strip_prefix('$') else { return Some(around.home.expand(name.as_ref())) };
    let (variable, inside) = rest.split_once('/').unwrap_or((rest, ""));
    let start =
        if variable == "CONFIG" { search::config_folder(around.home) } else { env::var_os(variable)?.into() };
    start.is_absolute().then(|| start.join(inside).components().collect())
}
