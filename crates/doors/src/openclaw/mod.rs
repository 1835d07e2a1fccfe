//! OpenClaw: finding it, wiring the plugin into it, and reading its tools.

mod config;
mod conversation;
mod install;
mod json5;
mod messages;
mod news;
mod owner;
mod permits;
mod plugin;
mod receivers;
pub(crate) mod results;
mod reviewer;
mod servers;
mod skills;
mod tools;
mod wiring;

pub use install::{Install, LOCATION_VARIABLES, on_path};
pub(crate) use json5::Document;
pub(crate) use messages::collects_messages;
pub(crate) use messages::inert_line;
pub use owner::ensure_owner;
pub(crate) use permits::{Permits, assigned, unwrapped};
pub use plugin::export_plugin;
pub(crate) use receivers::Receivers;
pub use servers::TOKEN_NAME;
pub(crate) use skills::Skills;
pub(crate) use tools::steps;
pub(crate) use tools::{Params, is_hosted, is_wrapper, prints_command_output};
pub use wiring::{Inspection, Wiring};

const PLUGIN_ID: &str = "creel";
pub use self::conversation::Spoken;
pub(crate) use self::conversation::{Remarks, heed_prompt, remark_on};
pub(crate) use self::news::{News, Newsroom};
pub(crate) use self::owner::ensure_gateway;
pub(crate) use self::plugin::{PLUGIN_VERSION, write_export};
