//! Undo, for the command line and the console alike.

use anyhow::Result;
use creel_guard::{Change, FileChange, Preview, Which};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use crate::console::Line;
use crate::socket::Door;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoOrder {
    List {
        session: Option<String>,
        limit: usize,
    },
    Preview {
        which: Which,
        force: bool,
    },
    /// `token` is the preview's.
    Apply {
        which: Which,
        force: bool,
        token: String,
        by: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct UndoPreview {
    pub changes: Vec<Change>,
    pub files: Vec<FileDiff>,
    pub conflicts: Vec<String>,
    pub token: String,
}

#[derive(Serialize, Deserialize)]
pub struct FileDiff {
    pub path: String,
    pub words: String,
    pub lines: Vec<(Line, String)>,
}

/// Of one file. Whoever wants more can undo, look, and undo that.
const MAX_LINES: usize = 200;
/// For a file that comes back or goes as a whole.
const MAX_WHOLE_LINES: usize = 5;

impl Door {
    pub(crate) fn obey_undo(&self, order: UndoOrder) -> Result<Value> {
        Ok(match order {
            UndoOrder::List { session, limit } => json!(self.guard.changes(session.as_deref(), limit)?),
            UndoOrder::Preview { which, force } => json!(self.preview_undo(&which, force)?),
            UndoOrder::Apply { which, force, token, by } => {
                json!(self.guard.undo(&which, force, &token, (&by, "cli"))?)
            }
        })
    }

    pub(crate) fn preview_undo(&self, which: &Which, is_forced: bool) -> Result<UndoPreview> {
        let Preview { changes, files, conflicts, token } = self.guard.preview_undo(which, is_forced)?;
        let diff = |FileChange { path, words, texts }| {
            let (now, wanted) = texts.unwrap_or_default();
            let (mut lines, most) = (
                crate::console::compare(&now, &wanted),
                if now.is_empty() || wanted.is_empty() { MAX_WHOLE_LINES } else { MAX_LINES },
            );
            if lines.len() > most + 1 {
                let more = lines.drain(most..).count();
                lines.push((Line::Heading, format!("And {more} more lines")));
            }
            FileDiff { path, words, lines }
        };
        Ok(UndoPreview { changes, files: files.into_iter().map(diff).collect(), conflicts, token })
    }
}
