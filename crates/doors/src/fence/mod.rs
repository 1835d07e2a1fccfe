//! Fence's settings, templates and OpenClaw hook. The settings compile to rules for one run.

mod chain;
pub mod hook;
mod keys;
mod overlay;
mod registries;
mod rules;
mod search;
mod settings;
mod templates;
mod trust;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use creel_guard::Home;
use serde_json::Value;

use self::search::Found;
pub use self::templates::{Template, templates};

/// Where the settings come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Search,
    Template(String),
    File(PathBuf),
}

/// What settings are read against. Its folders are absolute.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub home: &'a Home,
    /// The working folder, where the search and relative paths start.
    pub folder: &'a Path,
    pub workspace: &'a Path,
    /// Paths that the command line opens besides.
    pub readable: &'a [PathBuf],
    pub writable: &'a [PathBuf],
}

#[derive(Debug)]
pub struct Compiled<Rules = String> {
    /// The text of a `creel.toml`, to add to the owner's.
    pub overlay: Rules,
    pub warnings: Vec<String>,
    pub new_session: bool,
    /// Stays writable whatever the settings say, and is to be the command's `TMPDIR`.
    pub temp: PathBuf,
}

/// What `creel config show` prints.
pub struct Shown {
    /// Each file or template, then what it extends.
    pub chain: Vec<String>,
    pub merged: Value,
    pub compiled: Compiled,
}

impl<'a> Surroundings<'a> {
    pub fn new(home: &'a Home, folder: &'a Path, workspace: &'a Path) -> Self {
        Self { home, folder, workspace, readable: &[], writable: &[] }
    }
}

/// The rules for one run, with its temp folder made. `None` when the search finds no file.
pub fn compile(choice: &Choice, around: Surroundings<'_>) -> Result<Option<Compiled>> {
    let found = search::find(choice, around, None)?;
    if found.is_empty() {
        return Ok(None);
    }
    let compiled = in_full(&found, around)?;
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&compiled.temp);
    made.with_context(|| format!("cannot make the temp folder {}", compiled.temp.display()))?;
    Ok(Some(compiled))
}

/// With no file, it shows Fence's built-in default and an empty chain.
pub fn show(choice: &Choice, around: Surroundings<'_>) -> Result<Shown> {
    let found = search::find(choice, around, None)?;
    Ok(Shown {
        chain: found.iter().flat_map(Found::describe).collect(),
        merged: found.first().map_or_else(Default::default, |first| first.chain.merged()).to_json(),
        compiled: in_full(&found, around)?,
    })
}

/// Trusts the file that the search finds as it is now. Gives it, and the files that it extends.
pub fn trust(around: Surroundings<'_>) -> Result<Vec<PathBuf>> {
    let found = search::find(&Choice::Search, around, None)?;
    let first = found.first().with_context(|| {
        format!("no fence.json applies in {}; run this in the project's folder", around.folder.display())
    })?;
    trust::keep(around.home, &first.chain)?;
    Ok(first.chain.files().map(Path::to_owned).collect())
}

fn in_full(found: &[Found], around: Surroundings<'_>) -> Result<Compiled> {
    let Compiled { overlay, warnings, new_session, temp } = rules::compile(found, around)?;
    Ok(Compiled { overlay: overlay.text(), warnings, new_session, temp })
}
