//! The plugin's files, which the binary carries.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use creel_guard::{Home, replace_file};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../../plugin/", $name)))),*] };
}

/// The manifest comes last, so that a Gateway never finds a plugin that is half written.
const FILES: [(&str, &str); 15] = embedded![
    "remote.js",
    "daemon.js",
    "session.js",
    "ledger.js",
    "launches.js",
    "people.js",
    "reviews.js",
    "tools.js",
    "connections.js",
    "guard.js",
    "skills/safely/SKILL.md",
    "skills/creel-refusals/SKILL.md",
    "index.js",
    "package.json",
    "openclaw.plugin.json"
];
pub(crate) static PLUGIN_VERSION: LazyLock<String> = LazyLock::new(|| {
    let hash = FILES.iter().fold(Sha256::new(), |hash, (_, text)| hash.chain_update(text));
    hex::encode(&hash.finalize()[..8])
});
/// Tells the plugin where its Creel is.
const POINTER: &str = "creel.json";
/// OpenClaw does not load what others can write.
const WRITABLE_BY_OTHERS: u32 = 0o022;

pub(super) struct Plugin {
    folder: PathBuf,
    pointer: String,
}

impl Plugin {
    pub(super) fn new(folder: PathBuf, home: &Home, binary: &Path) -> Self {
        let pointer = json!({ "binary": binary.to_string_lossy(), "home": home.folder.to_string_lossy(), "version": *PLUGIN_VERSION });
        Self { folder, pointer: format!("{pointer:#}\n") }
    }

    /// The files that are missing, edited or open to others.
    pub(super) fn damaged(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let is_folder_sound = is_own(&self.folder);
        [(POINTER, self.pointer.as_str())].into_iter().chain(FILES).filter(move |(name, text)| {
            let path = self.folder.join(name);
            let has_size = fs::metadata(&path).is_ok_and(|file| file.len() == text.len() as u64);
            !(is_folder_sound
                && has_size
                && is_own(&path)
                && fs::read(&path).is_ok_and(|found| found == text.as_bytes()))
        })
    }

    /// Tells whether anything had to be written.
    pub(super) fn install(&self) -> Result<bool> {
        let damaged: Vec<_> = self.damaged().collect();
        for (name, text) in &damaged {
            let path = self.folder.join(name);
            let write = || {
                // Writing through a link would overwrite whatever it points to.
                let inside: Vec<&Path> =
                    path.ancestors().take_while(|path| path.starts_with(&self.folder)).collect();
                inside.into_iter().rev().filter(|path| path.is_symlink()).try_for_each(fs::remove_file)?;
                replace_file(&path, text.as_bytes())?;
                fs::set_permissions(&path, Permissions::from_mode(0o600))?;
                fs::set_permissions(&self.folder, Permissions::from_mode(0o700))
            };
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(!damaged.is_empty())
    }

    pub(super) fn remove(&self) -> Result<()> {
        let removed =
            if self.folder.symlink_metadata().is_ok() { fs::remove_dir_all(&self.folder) } else { Ok(()) };
        removed.with_context(|| format!("cannot remove {}", self.folder.display()))
    }

    /// The state folder of another Creel, if that is the one that installed these files.
    pub(super) fn other_owner(&self) -> Option<String> {
        let home = |text: &str| Some(serde_json::from_str::<Value>(text).ok()?["home"].as_str()?.to_owned());
        let owner = home(&fs::read_to_string(self.folder.join(POINTER)).ok()?)?;
        (Some(&owner) != home(&self.pointer).as_ref() && Path::new(&owner).join("clients.json").exists())
            .then_some(owner)
    }
}

/// Writes the plugin for a Gateway elsewhere. It holds no secret, and another user may be the one to load it.
pub fn export_plugin(folder: &Path) -> Result<()> {
    let is_earlier = ["launches.js", "openclaw.plugin.json"].iter().all(|name| folder.join(name).exists());
    write_export(folder, &FILES, is_earlier && !folder.join(POINTER).exists())
}

/// `is_earlier` says that the folder holds an export of the same kind.
pub(crate) fn write_export(folder: &Path, files: &[(&str, &str)], is_earlier: bool) -> Result<()> {
    ensure!(
        is_earlier || fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none()),
        "{} holds other files; give a new folder, or that of an earlier export",
        folder.display()
    );
    let write = || {
        for (name, text) in files {
            replace_file(&folder.join(name), text.as_bytes())?;
            fs::set_permissions(folder.join(name), Permissions::from_mode(0o644))?;
        }
        fs::set_permissions(folder, Permissions::from_mode(0o755))
    };
    fs::create_dir_all(folder)
        .and_then(|()| write())
        .with_context(|| format!("cannot write to {}", folder.display()))
}

fn is_own(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|found| !found.is_symlink() && found.permissions().mode() & WRITABLE_BY_OTHERS == 0)
}
