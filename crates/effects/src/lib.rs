//! What a tool call would do.
//!
//! A door turns a call into [`Step`]s, and [`analyse`] turns those into [`Effect`]s. Nothing here
//! touches the machine: what the analysis needs to know, it asks of [`Facts`].

mod analysis;
mod effect;
mod facts;
pub mod hole;
mod host;
mod inline;
mod paths;
mod programs;
mod shell;
mod step;
mod typed;
mod visible;
mod words;

pub use analysis::{Setting, analyse};
pub use effect::{Access, Action, Doubt, Effect, Hazard, Run, Venue};
pub use facts::{Facts, NoFacts, Question};
pub use host::{Host, Scope};
pub use paths::{Class, Places, Target, Zone, base_name, below, is_generated, normalise, real_path};
pub use programs::{Arguments, Catalog, Description, Operand, dotenv_value, git_setting_names_program};
pub use step::{Launch, Step};
pub use visible::{replace_hidden, visible, visible_json};
