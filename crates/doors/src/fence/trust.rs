//! Whether settings that the search found are the owner's word, or may be the agent's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use creel_effects::below;
use creel_guard::{Home, real, replace_file};
use rustix::fs::{Access, access};
use sha2::{Digest, Sha256};

use super::chain::Chain;
use super::{Surroundings, search};

/// Users' data: the hash of each trusted file and of those that it extends, by where it was found.
type Trusted = BTreeMap<String, String>;

pub(super) fn holds(chain: &Chain, around: Surroundings<'_>) -> bool {
    let is_exposed = chain.files().next().is_some_and(|first| is_of_a_project(first, around.home))
        || chain.files().any(|file| is_agents(&place(file), around) || is_agents(&real(file), around));
    !is_exposed || entry(chain).is_some_and(|(place, hash)| read(around.home).get(&place) == Some(&hash))
}

pub(super) fn keep(home: &Home, chain: &Chain) -> Result<()> {
    let mut trusted = read(home);
    trusted.extend(entry(chain));
    let file = file(home);
    replace_file(&file, &serde_json::to_vec_pretty(&trusted)?)
        .with_context(|| format!("cannot write {}", file.display()))
}

/// Any folder below home may have been the workspace of another run.
fn is_of_a_project(file: &Path, home: &Home) -> bool {
    let folder = file.parent().unwrap_or(file);
    !search::own_files(home).any(|own| own == file)
        && below(&real(&home.user), &real(folder)).is_none()
        && access(folder, Access::WRITE_OK).is_ok()
}

/// Whether a confined command may write there by default. `path` is free of links.
pub(super) fn is_agents(path: &str, around: Surroundings<'_>) -> bool {
    let is_in = |folder: &Path| below(path, &real(folder)).is_some();
    let user = &around.home.user;
    let temp = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from).into_iter().chain([env::temp_dir()]);
    is_in(around.workspace)
        || [".cache", "Library/Caches"].iter().any(|cache| is_in(&user.join(cache)))
        // A home inside a temp folder is still home.
        || temp.into_iter().any(|temp| is_in(&temp) && !(is_in(user) && below(&real(user), &real(&temp)).is_some()))
}

/// Where the file was found, though it be a link: its relative paths mean something else in another folder.
fn place(file: &Path) -> String {
    let folder = PathBuf::from(real(file.parent().unwrap_or(file)));
    folder.join(file.file_name().unwrap_or_default()).to_string_lossy().into_owned()
}

fn entry(chain: &Chain) -> Option<(String, String)> {
    let mut hash = Sha256::new();
    for layer in chain.layers.iter().filter(|layer| layer.source.file().is_some()) {
        hash.update(Sha256::digest(layer.text.as_bytes()));
    }
    Some((place(chain.files().next()?), hex::encode(hash.finalize())))
}

/// A damaged file trusts nothing.
fn read(home: &Home) -> Trusted {
    fs::read(file(home)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

fn file(home: &Home) -> PathBuf {
    home.folder.join("trusted.json")
}
