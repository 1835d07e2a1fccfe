//! A settings file or template, with all that it extends.

use std::borrow::Cow;
use std::fmt;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use creel_guard::{Home, real};

use super::settings::Settings;
use super::{Template, keys, search};

/// Far above any file that a person keeps by hand.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// As in Fence.
const MAX_EXTENDED: usize = 10;

#[derive(Clone, Debug)]
pub(super) enum Source {
    Template(Template),
    File(PathBuf),
}

#[derive(Debug)]
pub(super) struct Layer {
    pub(super) source: Source,
    pub(super) text: Cow<'static, str>,
    pub(super) settings: Settings,
}

/// With no layer, it is Fence's built-in default.
#[derive(Debug, Default)]
pub(super) struct Chain {
    /// Each extends the next.
    pub(super) layers: Vec<Layer>,
    pub(super) warnings: Vec<String>,
}

impl Chain {
    pub(super) fn load(first: Source, home: &Home) -> Result<Self> {
        let mut chain = Self::default();
        let mut next = Some(first);
        while let Some(source) = next {
            let child = chain.layers.last().map(|child| format!("`extends` in {}", child.source));
            if chain.layers.iter().any(|layer| layer.source.is_same(&source)) {
                bail!("{} leads in a circle back to {source}; remove it", child.unwrap_or_default());
            }
            if chain.layers.len() > MAX_EXTENDED {
                bail!("{} goes past {MAX_EXTENDED} levels; merge some files", child.unwrap_or_default());
            }
            let text: Cow<'_, str> = match (&source, child) {
                (Source::Template(template), _) => template.text.into(),
                (Source::File(path), None) => read(path)?.into(),
                (Source::File(path), Some(child)) => read(path).context(child)?.into(),
            };
            let mut settings = Settings::parse(&source.to_string(), &text, &mut chain.warnings)?;
            next = match settings.take_text(keys::EXTENDS) {
                Some(name) => {
                    source.extended(&name, home).with_context(|| format!("`extends` in {source}"))?
                }
                None => None,
            };
            chain.layers.push(Layer { source, text, settings });
        }
        Ok(chain)
    }

    pub(super) fn merged(&self) -> Settings {
        let mut merged = Settings::default();
        self.layers.iter().rev().for_each(|layer| merged.merge(&layer.settings));
        merged
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.layers.iter().filter_map(|layer| layer.source.file())
    }

    pub(super) fn has_template(&self) -> bool {
        self.files().count() < self.layers.len()
    }
}

impl Source {
    pub(super) fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Template(_) => None,
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        self.file().zip(other.file()).is_some_and(|(a, b)| real(a) == real(b))
    }

    /// What `name` stands for in this source's `extends`. `None` is Fence's built-in default.
    fn extended(&self, name: &str, home: &Home) -> Result<Option<Self>> {
        if name == "@base" {
            return Ok(search::own_files(home).find(|file| search::is_there(file)).map(Self::File));
        }
        match self.file().and_then(Path::parent) {
            Some(folder) if name.contains(['/', '\\']) || name.starts_with('.') => {
                let path = folder.join(home.expand(name.replace('\\', "/").as_ref()));
                Ok(Some(Self::File(path.components().collect())))
            }
            _ => Template::named(name).map(|template| Some(Self::Template(template))),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template(template) => write!(f, "the template `{}`", template.name),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// A pipe or a device is refused, since reading one may never end.
pub(super) fn read(path: &Path) -> Result<String> {
    let cannot = || format!("cannot read {}", path.display());
    let file = fs::metadata(path).with_context(cannot)?;
    if !file.is_file() || file.len() > MAX_FILE_BYTES {
        bail!("{}: it must be a file of at most 1 MiB", cannot());
    }
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::InvalidData => bail!("{}: save it as UTF-8", cannot()),
        text => text.with_context(cannot),
    }
}
