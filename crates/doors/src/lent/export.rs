//! A standalone OpenClaw plugin with the device tools. It has their names and no gate, since the daemon runs every call.

use std::path::Path;

use anyhow::{Result, ensure};
use creel_guard::Home;
use serde_json::{Value, json};

use crate::devices::{DeviceTool, NO_DEVICES};
use crate::openclaw::write_export;

pub const PLUGIN_ID: &str = "creel-device-tools";
const TOOLS: &str = "tools.json";
const PACKAGE: &str = include_str!("../../../../plugin/package.json");
const CODE: [(&str, &str); 3] = [
    ("remote.js", include_str!("../../../../plugin/remote.js")),
    ("daemon.js", include_str!("../../../../plugin/daemon.js")),
    ("index.js", include_str!("../../../../plugin/devices.js")),
];

pub fn export_devices(folder: &Path, tools: &[DeviceTool], home: &Home, binary: &Path) -> Result<()> {
    ensure!(!tools.is_empty(), NO_DEVICES);
    let offered = |DeviceTool { name, description, parameters, .. }: &DeviceTool| json!({ "name": name, "label": name, "description": description, "parameters": parameters });
    let local = json!({ "binary": binary.to_string_lossy(), "home": home.folder.to_string_lossy() });
    let mut package: Value = serde_json::from_str(PACKAGE)?;
    package["name"] = PLUGIN_ID.into();
    let text = |about: &str| json!({ "type": "string", "description": about });
    let manifest = json!({
        "id": PLUGIN_ID,
        "name": "Creel's devices",
        "description": "Sensors and actuators, behind Creel's gates.",
        "activation": { "onStartup": true },
        "contracts": { "tools": tools.iter().map(|tool| &tool.name).collect::<Vec<_>>() },
        "uiHints": { "token": { "sensitive": true } },
        "configSchema": { "type": "object", "properties": {
            "url": text("The address of Creel's daemon, if that is on another machine."),
            "token": text("With `url`: a token from `creel token create --role agent`."),
        } },
    });
    let data = [
        (TOOLS, json!({ "local": local, "tools": tools.iter().map(offered).collect::<Vec<_>>() })),
        ("package.json", package),
        ("openclaw.plugin.json", manifest),
    ];
    let data = data.map(|(name, value)| (name, format!("{value:#}\n")));
    let files: Vec<_> =
        CODE.into_iter().chain(data.iter().map(|(name, text)| (*name, text.as_str()))).collect();
    write_export(folder, &files, folder.join(TOOLS).exists() && folder.join("remote.js").exists())
}
