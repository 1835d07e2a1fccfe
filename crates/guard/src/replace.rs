//! Replacing a file that something else may be reading.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use tempfile::NamedTempFile;

const MAX_DRAFTS: usize = 32;

/// Writes a file whole or not at all. An existing file keeps its mode and owner, and a link to it
/// stays a link; a new one is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(&path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let old = fs::metadata(&path).ok();
    let mut draft = draft_above(folder, old.as_ref().map_or(0, MetadataExt::ino))?;
    draft.write_all(bytes)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
        if draft.as_file().metadata()?.uid() != old.uid() {
            std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
    }
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    File::open(folder)?.sync_all()
}

/// OpenClaw follows its config by inode number, and ext4 hands a freed one out again at once. After two quick
/// replacements the file would have its old number, and the Gateway would never see another change.
fn draft_above(folder: &Path, inode: u64) -> io::Result<NamedTempFile> {
    let mut lower = Vec::new();
    while lower.len() < MAX_DRAFTS {
        let draft = tempfile::Builder::new().prefix(".creel-").tempfile_in(folder)?;
        if draft.as_file().metadata()?.ino() > inode {
            return Ok(draft);
        }
        lower.push(draft);
    }
    // Its last numbers are likeliest to be at either end.
    Ok(lower.swap_remove(MAX_DRAFTS / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_does_not_get_its_inode_number_back() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("config");
        let replace = |_| replace_file(&path, b"a").and_then(|()| Ok(fs::metadata(&path)?.ino()));
        let inodes = (0..5).map(replace).collect::<io::Result<std::collections::HashSet<_>>>()?;
        assert_eq!((inodes.len(), fs::read_dir(folder.path())?.count()), (5, 1));
        Ok(())
    }
}
