//! `creel plugin export`

use std::path::Path;

use anyhow::Result;
use creel_doors::binary;
use creel_doors::devices::DeviceTool;
use creel_doors::lent::{PLUGIN_ID, export_devices};
use creel_doors::openclaw::{Wiring, export_plugin};
use creel_doors::socket::Request;
use creel_guard::Home;

use crate::control;
use crate::terminal::say;

pub(crate) fn export(folder: &Path) -> Result<()> {
    const ENTRY: &str = r#"  "creel": {
    "enabled": true,
    "hooks": { "allowConversationAccess": true },
    "config": { "url": "https://creel.example.com", "token": "TOKEN" }
  }"#;
    export_plugin(folder)?;
    say!("Wrote the plugin to {}. Copy or mount it as ~/.openclaw/extensions/creel there.", folder.display());
    say!("Then add this to `plugins.entries` in its openclaw.json, with this daemon's address and a token");
    say!("from `creel token create --role agent --name NAME`:");
    ENTRY.lines().try_for_each(|line| {
        say!("{line}");
        Ok(())
    })
}

pub(crate) fn export_tools(home: &Home, folder: &Path, read_only: bool) -> Result<()> {
    let mut tools: Vec<DeviceTool> = control::start(home)?.ask(&Request::DeviceTools)?;
    tools.retain(|tool| !read_only || !tool.acts && !tool.is_stop);
    export_devices(folder, &tools, home, binary::path())?;
    say!(
        "Wrote {} tools to {}. Copy it to ~/.openclaw/extensions/{PLUGIN_ID}, and add",
        tools.len(),
        folder.display()
    );
    say!(r#"this to `plugins.entries` in openclaw.json: "{PLUGIN_ID}": {{ "enabled": true }}"#);
    say!("On another machine it also needs a `config` with this daemon's `url` and an agent's `token`.");
    if Wiring::read(home).is_set_up() {
        say!("An OpenClaw that `creel setup` has wired gets every device tool already, from the MCP server");
        say!("`creel-devices`. To leave it only these, set `mcp.servers.creel-devices.enabled` to false.");
    }
    Ok(())
}
