//! `openclaw.json`, Fence's settings, and the parameters of OpenClaw's tools. Their readers are private, so their
//! files are compiled in.
//!
//! `cargo fuzz run -s none doors -- -timeout=2`

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../crates/doors/src/openclaw/json5.rs"]
mod json5;
#[path = "../../crates/doors/src/fence/keys.rs"]
mod keys;
#[path = "../../crates/doors/src/fence/settings.rs"]
mod settings;

#[path = "../../crates/doors/src/openclaw"]
mod openclaw {
    mod receivers;
    pub(crate) mod tools;

    const PLUGIN_ID: &str = "creel";
}

/// The real one parses nothing, and would bring in the whole daemon.
mod hooks {
    pub(crate) fn tampering(_: &str, _: &serde_json::Value) -> Option<creel_effects::Step> {
        None
    }
}

use creel_policy::Call;
use libfuzzer_sys::fuzz_target;

use self::json5::Document;
use self::settings::Settings;

fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    splice(text);
    map_call(text);
    if let Ok(read) = Settings::parse("", text, &mut Vec::new()).map(|settings| settings.to_json()) {
        assert_eq!(Settings::parse("", &read.to_string(), &mut Vec::new()).unwrap().to_json(), read);
    }
});

/// The first line is a tool's name, and the rest its parameters, or else the one text that it takes.
fn map_call(text: &str) {
    let Some((tool, rest)) = text.split_once('\n') else { return };
    let params = serde_json::from_str(rest).unwrap_or_else(|_| serde_json::json!({ "input": rest }));
    openclaw::tools::steps(&Call { tool: tool.into(), params, ..Call::default() });
}

fn splice(text: &str) {
    const PATH: [&str; 3] = ["plugins", "entries", "creel"];
    let Ok(before) = Document::parse(text) else { return };
    for spliced in [before.with(&PATH, "7"), before.with_last(&PATH, "7")].into_iter().flatten() {
        let with = Document::parse(&spliced).unwrap();
        assert_eq!(with.raw(&PATH), Some("7"), "{spliced}");
        let removed = with.without(&PATH);
        assert_eq!(
            Document::parse(&removed).unwrap().raw(&["gateway"]),
            before.raw(&["gateway"]),
            "{removed}"
        );
    }
    Document::parse(&before.without(&PATH[..1])).unwrap();
}
