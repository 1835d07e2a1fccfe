//! What Fence's settings mean, in Creel's rules.

mod commands;
mod files;
mod network;
mod paths;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use creel_policy::Verdict;
use toml::Value;

use super::chain::Chain;
use super::keys::{self, Key};
use super::overlay::{Condition, Overlay};
use super::registries::Registries;
use super::search::Found;
use super::settings::Settings;
use super::{Compiled, Surroundings};

/// Compiles one chain.
struct Compiler<'a> {
    found: &'a Found,
    settings: &'a Settings,
    registries: &'a Registries,
    around: Surroundings<'a>,
    temp: &'a Path,
    /// Keeps apart the names of each chain's rules.
    prefix: String,
    overlay: &'a mut Overlay,
    warnings: &'a mut Vec<String>,
    /// The keys that would loosen, were the chain trusted.
    dropped: Vec<&'static str>,
}

/// With nothing found, Fence's built-in default applies.
pub(super) fn compile(found: &[Found], around: Surroundings<'_>) -> Result<Compiled<Overlay>> {
    let default = [Found { chain: Chain::default(), folder: around.folder.into(), is_trusted: true }];
    let all = if found.is_empty() { &default } else { found };
    let (mut overlay, mut warnings, mut new_session) = (Overlay::default(), Vec::new(), false);
    let temp = temp_folder()?;
    // The trusted chain comes last, and the others tighten what it sets.
    for (position, found) in all.iter().enumerate().rev() {
        let settings = found.chain.merged();
        let registries =
            if found.chain.has_template() { Registries::find(around) } else { Registries::default() };
        warnings.extend(found.chain.warnings.iter().cloned());
        new_session |= settings.is_on(keys::NEW_SESSION);
        let mut compiler = Compiler {
            found,
            settings: &settings,
            registries: &registries,
            around,
            temp: &temp,
            prefix: if position == 0 { "fence".into() } else { format!("fence-{}", position + 1) },
            overlay: &mut overlay,
            warnings: &mut warnings,
            dropped: Vec::new(),
        };
        compiler.commands();
        compiler.files()?;
        compiler.network()?;
        compiler.warn_of_distrust(all.get(position + 1));
    }
    Ok(Compiled { overlay, warnings, new_session, temp })
}

/// Fence's own, unless another user has that name or a link would lead the writes elsewhere.
fn temp_folder() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let is_usable =
        |path: &PathBuf| path.symlink_metadata().map_or(true, |found| found.is_dir() && found.uid() == user);
    let names = ["/tmp/fence".into(), format!("/tmp/fence-{user}").into()];
    names
        .into_iter()
        .find(is_usable)
        .with_context(|| format!("/tmp/fence-{user} is not a folder of yours; remove it"))
}

impl Compiler<'_> {
    /// A condition with no pattern matches nothing, so its rule is left out.
    fn rule(&mut self, name: &str, verdict: Verdict, reason: &str, conditions: &[Condition<'_>]) {
        if conditions.iter().all(|(_, patterns)| !patterns.is_empty()) {
            self.overlay.rule(format!("{}-{name}", self.prefix), verdict, reason, conditions);
        }
    }

    /// Denies what `key` lists.
    fn deny(&mut self, name: &str, key: Key, conditions: &[Condition<'_>]) {
        self.rule(name, Verdict::Deny, &format!("Fence's `{}` has it.", key.name), conditions);
    }

    /// Denies what `key` does not list.
    fn deny_unlisted(&mut self, name: &str, key: Key, conditions: &[Condition<'_>]) {
        self.rule(name, Verdict::Deny, &format!("Fence's `{}` does not have it.", key.name), conditions);
    }

    fn allow(&mut self, name: &str, key: Key, conditions: &[Condition<'_>]) {
        self.rule(name, Verdict::Allow, &format!("Fence's `{}` has it.", key.name), conditions);
    }

    /// Passes on what `key` opens only if the chain is trusted.
    fn if_trusted<T>(&mut self, key: Key, opened: Vec<T>) -> Vec<T> {
        if self.found.is_trusted || opened.is_empty() {
            return opened;
        }
        self.dropped.push(key.name);
        Vec::new()
    }

    /// Sets a list in the `[sandbox]` table.
    fn open<T: Into<Value>>(&mut self, setting: &'static str, key: Key, opened: Vec<T>) {
        let opened = self.if_trusted(key, opened);
        if !opened.is_empty() {
            self.overlay.sandbox.insert(setting, opened.into());
        }
    }

    /// For what only the merged settings show to be wrong.
    fn refusal(&self, mistake: &str) -> Error {
        anyhow!("{}: {mistake}", self.found.describe().next().unwrap_or_default())
    }

    fn list(&self, key: Key) -> Vec<String> {
        self.settings.texts(key).map(str::to_owned).collect()
    }

    fn warn_of_distrust(&mut self, next: Option<&Found>) {
        let Some(file) = self.found.chain.files().next().filter(|_| !self.found.is_trusted) else { return };
        self.dropped.sort_unstable();
        self.dropped.dedup();
        let ignored =
            (!self.dropped.is_empty()).then(|| format!("`{}` opens nothing", self.dropped.join("`, `")));
        let also = next
            .and_then(|next| next.chain.files().next())
            .map(|next| format!("{} applies too", next.display()));
        let effects: Vec<String> = ignored.into_iter().chain(also).collect();
        if !effects.is_empty() {
            self.warnings.push(format!(
                "an agent could have written {}, so {}; read it, then run `creel config trust` in its folder",
                file.display(),
                effects.join(" and "),
            ));
        }
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

/// No patterns, if `patterns` has none: exceptions alone would stand for everything else.
fn except(patterns: &[String], exceptions: &[String]) -> Vec<String> {
    let exceptions =
        exceptions.iter().filter(|_| !patterns.is_empty()).map(|exception| format!("!{exception}"));
    patterns.iter().cloned().chain(exceptions).collect()
}
