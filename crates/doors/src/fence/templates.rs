//! The settings that come with the binary, under Fence's names.

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub name: &'static str,
    pub(super) text: &'static str,
}

macro_rules! embedded {
    ($($name:literal),*) => {
        &[$(Template { name: $name, text: include_str!(concat!("templates/", $name, ".jsonc")) }),*]
    };
}

pub fn templates() -> &'static [Template] {
    embedded![
        "code",
        "code-relaxed",
        "code-strict",
        "disable-telemetry",
        "git-readonly",
        "hermes",
        "local-dev-server",
        "openclaw"
    ]
}

impl Template {
    pub(super) fn named(name: &str) -> Result<Self> {
        let bare = name.strip_suffix(".json").unwrap_or(name);
        templates().iter().copied().find(|template| template.name == bare).with_context(|| {
            let names: Vec<&str> = templates().iter().map(|template| template.name).collect();
            format!(
                "there is no template `{name}`; use one of {}, or `./{name}` for a file",
                names.join(", ")
            )
        })
    }

    /// The comment in its first line.
    pub fn description(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches(['/', ' '])
    }
}
