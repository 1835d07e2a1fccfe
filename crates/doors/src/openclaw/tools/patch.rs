//! The files that an `apply_patch` envelope changes.

use creel_effects::{Access, Step};

use super::path::file;

/// Every line that OpenClaw could take for a header counts, wherever it stands. A line of content
/// starts with `+` or `-`; one of context that looks like a header is judged as one too.
pub(super) fn steps(patch: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut updated = "";
    for line in patch.split('\n') {
        let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let Some((header, path)) = line.strip_prefix("*** ").and_then(|rest| rest.split_once(": ")) else {
            continue;
        };
        match header {
            "Add File" => steps.extend(file(Access::Write, path)),
            "Delete File" => steps.extend(file(Access::Delete, path)),
            "Update File" => {
                updated = path;
                steps.extend(file(Access::Write, path));
            }
            // The content turns up under a new name, and the old one goes.
            "Move to" => {
                let old = std::mem::take(&mut updated);
                steps.extend(
                    [file(Access::Read, old), file(Access::Delete, old), file(Access::Write, path)].concat(),
                );
            }
            _ => {}
        }
    }
    steps
}
