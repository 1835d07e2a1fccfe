//! Rules and verdicts. Nothing here touches the machine, so a live check, `creel check` and a
//! replay all decide alike.

mod brain;
mod built_in;
mod call;
pub mod confine;
mod decision;
pub mod device;
mod elsewhere;
pub mod flow;
pub mod gates;
pub mod helper;
pub mod link;
mod list;
mod listing;
mod load;
pub mod mcp;
mod notify;
pub mod own_tools;
mod policy;
mod problem;
mod proposal;
mod restraint;
mod reviewer;
mod rule;
#[cfg(test)]
mod schema;
mod settings;
pub mod team;
mod units;

pub use brain::{BrainSettings, WatchSettings};
pub use built_in::{BUILT_IN, BuiltIn};
pub use call::{Call, Receiver, is_same_key, usual_tool_name};
pub use decision::{AskRoute, Decision, Finding, Origin, Ruling, Verdict};
pub use elsewhere::Elsewhere;
pub use list::{HostList, ParsedList};
pub use listing::{ListedRule, list_rules};
pub use load::Sources;
pub use notify::{NotifyEvent, NotifySettings, Service};
pub use policy::{Machine, Policy, Translate};
pub use problem::Problem;
pub use restraint::{ContainmentSettings, Restraint};
pub use reviewer::{REVIEWER_AGENT, ReviewerMode, ReviewerSettings};
pub use settings::{HoldSettings, ListSettings, MessagingSettings, Mode, RecordSettings, Settings};
pub use units::parse_period;

/// The path pattern that matches exactly this path, and all below it.
pub use globset::escape as literal_pattern;
