//! Calls that are harmless alone, and not after what their session has taken in.

mod carried;
mod intake;
mod names;
mod outflow;
mod screen;

use creel_effects::hole;
use serde::{Deserialize, Serialize};

pub use self::carried::{carried, distinctive, texts_of, urls_in};
pub use self::intake::{Intake, is_code};
pub use self::names::{
    Naming, addresses_in, asks_for_standing_change, destination, fits_loosely, is_nickname, spellings,
};
pub(crate) use self::outflow::{Flow, INSTRUCTIONS};
pub use self::outflow::{OPEN_PAGE, added_remote, pursuit};
pub use self::screen::screen;
use crate::usual_tool_name;

/// What the guard knows of a call's session. It is recorded with the call, so fields may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    #[serde(flatten)]
    pub marks: Marks,
    /// The owner's latest prompt speaks of instructions or schedules.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub invites_change: bool,
    /// A person has denied one of its calls since that prompt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_denied: bool,
    /// From 0 to 10.
    #[serde(skip_serializing_if = "is_zero")]
    pub risk: u8,
    /// Its agent's, across sessions. From 1 to 10, or 0 with none yet.
    #[serde(skip_serializing_if = "is_zero")]
    pub agent_risk: u8,
}

/// It is stored, so fields may be added but not changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<Mark>,
    /// Some of that looked like instructions for the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub injected: Option<Mark>,
    /// Notes, mail, documents or a database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private: Option<Mark>,
    /// Any file of this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<Mark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// Such as a host, a tool or a file.
    pub from: String,
    /// How many prompts the owner has given since.
    pub age: u8,
}

/// The `[flow]` table.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FlowSettings {
    /// `false` turns off marks, screening and risk.
    pub track: bool,
    /// What tools bring in is screened for injected instructions.
    pub screen: bool,
    /// Tools of MCP servers and plugins whose results no stranger can write.
    pub trusted_tools: Vec<String>,
    /// The risk at which a session is suspended. 0 is never.
    pub suspend_at: u8,
}

impl Default for FlowSettings {
    fn default() -> Self {
        Self { track: true, screen: true, trusted_tools: Vec::new(), suspend_at: 10 }
    }
}

impl FlowSettings {
    pub fn trusts(&self, tool: &str) -> bool {
        self.trusted_tools.iter().any(|pattern| hole::fits(pattern, &usual_tool_name(tool)))
    }
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether its commands get a filtered network.
    pub fn is_tightened(&self) -> bool {
        self.marks.injected.as_ref().is_some_and(|mark| mark.age <= 1)
    }
}

impl Marks {
    pub const NAMES: [&str; 4] = ["untrusted", "injected", "private", "local"];
    /// By then the owner has seen what came of it, and moved on.
    const CLEARED_AT: u8 = 3;

    pub fn named(&self) -> impl Iterator<Item = (&'static str, &Mark)> {
        let all = [&self.untrusted, &self.injected, &self.private, &self.local];
        Self::NAMES.into_iter().zip(all).filter_map(|(name, mark)| Some((name, mark.as_ref()?)))
    }

    fn each(&mut self) -> [&mut Option<Mark>; 4] {
        [&mut self.untrusted, &mut self.injected, &mut self.private, &mut self.local]
    }

    /// Of two marks of one kind, the fresher stays. Tells whether anything changed.
    pub fn add(&mut self, mut other: Self) -> bool {
        let add = |(own, new): (&mut Option<Mark>, &mut Option<Mark>)| {
            let fresher = new.take().filter(|new| own.as_ref().is_none_or(|own| new.age < own.age));
            fresher.map(|new| *own = Some(new)).is_some()
        };
        self.each().into_iter().zip(other.each()).map(add).fold(false, |any, changed| any | changed)
    }

    /// Gives every mark this origin, and tells whether there are any.
    pub fn blank(&mut self, from: &str) -> bool {
        self.each().into_iter().flatten().map(|mark| mark.from = from.into()).count() > 0
    }

    /// For a prompt from the owner.
    pub fn lower(&mut self) {
        for mark in self.each() {
            let older = mark.take().map(|mark| Mark { age: mark.age + 1, ..mark });
            *mark = older.filter(|mark| mark.age < Self::CLEARED_AT);
        }
    }
}

impl Mark {
    const MAX_BYTES: usize = 120;

    pub fn new(from: &str, age: u8) -> Self {
        Self { from: from[..from.floor_char_boundary(Self::MAX_BYTES)].into(), age }
    }
}

fn is_zero(number: &u8) -> bool {
    *number == 0
}

fn is_among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

#[expect(clippy::expect_used, reason = "the patterns are fixed, and tested")]
fn pattern(text: &str) -> regex::bytes::Regex {
    regex::bytes::RegexBuilder::new(text)
        .case_insensitive(true)
        .unicode(false)
        .build()
        .expect("a valid pattern")
}
