//! What the rules make of a call.

use std::borrow::Cow;
use std::fmt;

use creel_effects::{Access, Action, Class, Effect, Hazard};
use serde::{Deserialize, Serialize};

use crate::built_in::{NEW_HOST, UNCONFINED};

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

/// Who answers a hold. Ordered by strictness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum AskRoute {
    Reviewer,
    #[default]
    Conversation,
    Team,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The strictest ruling, and the first of those.
    pub ruling: Ruling,
    /// A sentence for a person or a model.
    pub reason: String,
    pub findings: Vec<Finding>,
    /// The strictest of all the rules that ask.
    pub route: AskRoute,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub effect: Effect,
    /// `None` for ordinary work, which no rule speaks of.
    pub ruling: Option<Ruling>,
}

/// One rule's word.
#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    pub verdict: Verdict,
    pub rule: Cow<'static, str>,
    /// Why the rule exists.
    pub why: Cow<'static, str>,
    /// What a model may do in place of the call.
    pub instead: Cow<'static, str>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// No setting loosens it.
    Locked,
    BuiltIn,
    User,
}

impl Decision {
    pub fn stops(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.verdict() != Verdict::Allow)
    }

    /// Whether showing a credential is what the call is for. If it is permitted, someone has agreed to that.
    pub fn shows_credential(&self) -> bool {
        self.findings.iter().any(|finding| match &finding.effect.action {
            Action::File(Access::Read, target) => target.class == Some(Class::Credential),
            action => matches!(action, Action::Hazard(Hazard::RevealSecret, _)),
        })
    }

    /// At most `limit` findings, in order. Those that stop the call are the last to be left out.
    pub fn telling(&self, limit: usize) -> impl Iterator<Item = &Finding> {
        let mut room = limit.saturating_sub(self.stops().count());
        let has_room = move |finding: &&Finding| {
            finding.verdict() != Verdict::Allow || room.checked_sub(1).map(|left| room = left).is_some()
        };
        self.findings.iter().filter(has_room).take(limit)
    }
}

impl Finding {
    pub fn verdict(&self) -> Verdict {
        self.ruling.as_ref().map_or(Verdict::Allow, |ruling| ruling.verdict)
    }
}

impl Ruling {
    /// Whether no rule spoke of a host that a confined program wants.
    pub fn is_new_host(&self) -> bool {
        self.rule == NEW_HOST.name
    }

    /// Whether it asks only because the command cannot be confined.
    pub fn is_about_confinement(&self) -> bool {
        self.rule == UNCONFINED.name
    }

    pub(crate) const ORDINARY: Self = Self {
        verdict: Verdict::Allow,
        rule: Cow::Borrowed("ordinary"),
        why: Cow::Borrowed("No rule stops this call."),
        instead: Cow::Borrowed(""),
        origin: Origin::BuiltIn,
    };
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
