//! Which settings apply.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use creel_guard::Home;

use super::chain::{Chain, Source};
use super::{Choice, Surroundings, Template, trust};

const NAMES: [&str; 2] = ["fence.jsonc", "fence.json"];

pub(super) struct Found {
    pub(super) chain: Chain,
    /// Where its relative paths start.
    pub(super) folder: PathBuf,
    /// Otherwise the agent may have written it, and it only tightens.
    pub(super) is_trusted: bool,
}

impl Found {
    /// A line for each layer.
    pub(super) fn describe(&self) -> impl Iterator<Item = String> {
        self.chain.layers.iter().enumerate().map(|(depth, layer)| match depth {
            0 if self.is_trusted => layer.source.to_string(),
            0 => format!("{} (not trusted, so it only tightens)", layer.source),
            _ => format!("  extends {}", layer.source),
        })
    }
}

/// All that apply. A file that is not trusted hides no other, so the search goes on to the first that is.
/// It starts in `nearer`, if a call names a folder of its own.
pub(super) fn find(choice: &Choice, around: Surroundings<'_>, nearer: Option<&Path>) -> Result<Vec<Found>> {
    let source = match choice {
        Choice::Search => return search(around, nearer),
        Choice::Template(name) => Source::Template(Template::named(name)?),
        Choice::File(path) => {
            Source::File(around.folder.join(around.home.expand(path)).components().collect())
        }
    };
    Ok(vec![Found {
        chain: Chain::load(source, around.home)?,
        folder: around.folder.into(),
        is_trusted: true,
    }])
}

fn search(around: Surroundings<'_>, nearer: Option<&Path>) -> Result<Vec<Found>> {
    let only_nearer = nearer.into_iter().flat_map(|start| {
        let apart = start.ancestors().take_while(|folder| !around.folder.starts_with(folder));
        apart.map(move |folder| (folder, start))
    });
    let folders = only_nearer.chain(around.folder.ancestors().map(|folder| (folder, around.folder)));
    let of_projects = folders.filter_map(|(folder, start)| {
        Some((NAMES.iter().map(|name| folder.join(name)).find(|file| is_there(file))?, start))
    });
    let own = own_files(around.home).filter(|file| is_there(file)).take(1);

    let mut found = Vec::new();
    for (file, start) in of_projects.chain(own.map(|file| (file, around.folder))) {
        let chain = Chain::load(Source::File(file), around.home)?;
        let is_trusted = trust::holds(&chain, around);
        found.push(Found { chain, folder: start.into(), is_trusted });
        if is_trusted {
            break;
        }
    }
    Ok(found)
}

/// Where the user's own settings may be, in the order that Fence tries.
pub(super) fn own_files(home: &Home) -> impl Iterator<Item = PathBuf> {
    let folders = if cfg!(target_os = "macos") {
        vec![home.user.join(".config"), home.user.join("Library/Application Support")]
    } else {
        vec![config_folder(home)]
    };
    let current = folders.into_iter().flat_map(|folder| NAMES.map(|name| folder.join("fence").join(name)));
    current.chain(NAMES.map(|name| home.user.join(format!(".{name}"))))
}

pub(super) fn config_folder(home: &Home) -> PathBuf {
    let given = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    given.unwrap_or_else(|| home.user.join(".config"))
}

/// A link that leads nowhere counts, so that its rules are not lost in silence.
pub(super) fn is_there(file: &Path) -> bool {
    file.symlink_metadata().is_ok_and(|found| !found.is_dir())
}
