//! Clients that run `creel hook` before and after each call, by Claude Code's protocol. They start their
//! commands themselves, so nothing here is confined.

mod claude_code;
mod client;
mod door;
mod event;
mod settings;
mod wiring;

use std::time::Duration;

use creel_effects::{Hazard, Step};
use creel_guard::{Checker, Home};
use creel_policy::flow::texts_of;
use serde_json::Value;

pub use self::client::HookClient;
pub(crate) use self::door::Permitted;
pub use self::event::{Fired, blocks_on_failure};
pub use self::wiring::{Hooked, Hooks};
use crate::openclaw::Wiring;
use crate::process;

/// A new client is a file like `claude_code.rs`, and its name here.
pub const CLIENTS: [&HookClient; 1] = [&claude_code::CLIENT];

/// A call that does not wait for a person still waits this long for the reviewer.
pub(crate) const REVIEW_PATIENCE: Duration = Duration::from_mins(1);

pub fn client(name: &str) -> Option<&'static HookClient> {
    CLIENTS.into_iter().find(|client| client.name == name)
}

/// `skip-clients`, for a process that is not the daemon.
pub fn skipped_clients(home: &Home) -> Vec<String> {
    let checker = Checker::open(home, Wiring::read(home).site());
    checker.map(|checker| checker.settings().skip_clients.clone()).unwrap_or_default()
}

/// Whether the session is one of such a client.
pub(crate) fn owns(session: &str) -> bool {
    session.split_once(':').is_some_and(|(name, _)| client(name).is_some())
}

/// Whether a client that this Creel guards has started the process.
pub(crate) fn has_started(home: &Home, pid: u32) -> bool {
    let is_by = |client: &HookClient| process::started_with(pid, client.child_mark);
    CLIENTS.into_iter().any(|client| is_by(client) && Hooks::read(home).is_wired(client))
        && process::started_with(pid, &format!("HOME={}", home.user.display()))
}

/// For a call that would switch the hooks off from a project's settings, or have `/creel` typed for it.
pub(crate) fn tampering(tool: &str, params: &Value) -> Option<Step> {
    let text = |key: &str| params[key].as_str().unwrap_or_default();
    let is_settings = || {
        let path = ["file_path", "path"].map(text).concat();
        CLIENTS.iter().any(|client| path.contains(&format!("{}/settings", client.folder)))
    };
    let count =
        |value: &Value| texts_of(value).iter().filter(|text| text.contains(settings::OFF_SWITCH)).count();
    // An edit that has the switch on both sides leaves it as it was.
    let adds_switch = || count(params) > 2 * count(&params["old_string"]);
    let what = match tool {
        _ if (["write", "edit"].contains(&tool) || tool.ends_with("_file"))
            && is_settings()
            && adds_switch() =>
        {
            "switches off the hooks that check its calls"
        }
        "schedule_prompt" if event::command_in(text("prompt")).is_some() => {
            "has a command typed that is meant for a person"
        }
        _ => return None,
    };
    Some(Step::Hazard(Hazard::Tamper, what))
}
