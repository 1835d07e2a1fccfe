//! The file that this process was started from, which an upgrade replaces.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

/// As it was when first asked.
pub fn path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = env::current_exe().unwrap_or_default();
        // Linux adds this to the name of one that was replaced.
        path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map(PathBuf::from).unwrap_or(path)
    });
    &PATH
}

/// Differs after an upgrade or a move of the binary.
pub fn build() -> String {
    let changed = fs::metadata(path()).map(|file| (file.mtime(), file.len())).unwrap_or_default();
    format!("{} {} {changed:?}", env!("CARGO_PKG_VERSION"), path().display())
}
