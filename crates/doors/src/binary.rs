//! The file that this process was started from, which an upgrade replaces.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

/// As it was when first asked: Linux adds " (deleted)" to the name of one that was replaced.
pub(crate) fn path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| env::current_exe().unwrap_or_default());
    &PATH
}

/// Differs after an upgrade or a move of the binary.
pub fn build() -> String {
    let changed = fs::metadata(path()).map(|file| (file.mtime(), file.len())).unwrap_or_default();
    format!("{} {} {changed:?}", env!("CARGO_PKG_VERSION"), path().display())
}
