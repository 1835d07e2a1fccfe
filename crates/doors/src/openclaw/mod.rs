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

pub use self::conversation::Spoken;
pub(crate) use self::conversation::{Remarks, heed_prompt, remark_on};
pub use self::install::{Install, LOCATION_VARIABLES, on_path, plugin_folder, profile_folders};
pub(crate) use self::json5::Document;
pub(crate) use self::messages::{collects_messages, inert_line};
pub(crate) use self::news::{News, Newsroom};
pub(crate) use self::owner::ensure_gateway;
pub use self::owner::ensure_owner;
pub(crate) use self::permits::{Permits, assigned, unwrapped};
pub use self::plugin::export_plugin;
pub(crate) use self::plugin::{PLUGIN_VERSION, write_export};
pub(crate) use self::receivers::Receivers;
pub use self::servers::TOKEN_NAME;
pub(crate) use self::skills::Skills;
pub(crate) use self::tools::{Params, is_hosted, is_wrapper, prints_command_output, steps};
pub use self::wiring::{Inspection, Wiring};

const PLUGIN_ID: &str = "creel";
