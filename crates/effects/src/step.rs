//! What a door makes of a client's tool call. Steps mean the same for every client.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Access, Doubt, Hazard};

/// As a command's first word, these are syntax unless quoted.
const RESERVED: [&str; 17] = [
    "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select",
    "then", "time", "until", "while",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Shell(Launch),
    /// What an unknown tool calls a command. It may not be shell at all, so only certain findings count.
    Foreign(Launch),
    /// Text typed into a running command, after the `earlier` text that it was already given.
    Typed {
        receiver: Launch,
        earlier: String,
        text: String,
    },
    JavaScript(String),
    Sql(String),
    /// A path is absolute, starts with `~`, or is relative to the call's folder.
    File {
        access: Access,
        path: String,
        tree: bool,
        remote: bool,
    },
    /// A URL whose content goes to the model.
    Fetch(String),
    /// A URL that is opened or called.
    Reach(String),
    /// Data goes to this recipient.
    Send(String),
    Hazard(Hazard, &'static str),
    Unknown(Doubt, String),
}

/// A shell command, with where it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub command: Arc<str>,
    /// Relative to the call's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// It runs on another machine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
}

impl Step {
    /// Access to one file on this machine.
    pub fn file(access: Access, path: impl Into<String>) -> Self {
        Self::File { access, path: path.into(), tree: false, remote: false }
    }

    /// An access to a file, widened to all that is below its path.
    pub fn with_tree(mut self) -> Self {
        if let Self::File { tree, .. } = &mut self {
            *tree = true;
        }
        self
    }
}

impl Launch {
    pub fn new(command: impl Into<Arc<str>>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// The command that runs exactly these words.
    pub fn of_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        let is_plain = |word: &str| {
            !word.is_empty()
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@%+,".contains(&byte))
        };
        let quote = |(position, word): (usize, &str)| match is_plain(word)
            && (position > 0 || !RESERVED.contains(&word))
        {
            true => word.to_owned(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        };
        let quoted: Vec<String> = words.into_iter().enumerate().map(quote).collect();
        Self::new(quoted.join(" "))
    }
}
