//! Telling the owner from the agent, which run as the same user.

use anyhow::{Result, ensure};
use creel_guard::Home;

use super::Wiring;
use crate::process;

/// Refuses a process that an agent started. The rules refuse the command first; this catches one
/// that a script or a program ran.
pub fn ensure_owner(home: &Home, asker: Option<u32>) -> Result<()> {
    let gateways: Vec<u32> =
        Wiring::read(home).found().iter().filter_map(|install| install.gateway()).collect();
    let is_agents = |pid: u32| {
        gateways.contains(&pid)
            || creel_sandbox::is_supervisor(pid)
            || process::started_with(pid, "OPENCLAW_SHELL=exec")
            || process::started_with(pid, crate::dispatch::MARKER)
            || crate::hooks::has_started(home, pid)
    };
    ensure!(
        !asker.into_iter().flat_map(process::lineage).any(is_agents),
        "this command was started by OpenClaw, by another agent or in a sandbox, and only the owner may do this; run it in a terminal of your own"
    );
    Ok(())
}

/// Only a Gateway may say what a person in a conversation did, and no command that it started.
pub(crate) fn ensure_gateway(asker: Option<u32>) -> Result<()> {
    let is_command = |pid| {
        creel_sandbox::is_confined(pid)
            || ["OPENCLAW_SHELL=exec", crate::dispatch::MARKER]
                .iter()
                .any(|mark| process::started_with(pid, mark))
    };
    ensure!(
        !asker.into_iter().flat_map(process::lineage).any(is_command),
        "a command cannot speak for a person"
    );
    Ok(())
}
