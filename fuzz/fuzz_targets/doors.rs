//! `openclaw.json`, Fence's settings, patches, and the proxy's requests. Their readers are private, so their
//! files are compiled in.
//!
//! `cargo fuzz run -s none doors -- -timeout=2`

#![no_main]
#![allow(dead_code)]

#[path = "../../crates/sandbox/src/proxy/head.rs"]
mod head;
#[path = "../../crates/doors/src/openclaw/json5.rs"]
mod json5;
#[path = "../../crates/doors/src/fence/keys.rs"]
mod keys;
#[path = "../../crates/doors/src/openclaw/tools/patch.rs"]
mod patch;
#[path = "../../crates/doors/src/openclaw/tools/path.rs"]
mod path;
#[path = "../../crates/doors/src/fence/settings.rs"]
mod settings;
#[path = "../../crates/sandbox/src/proxy/target.rs"]
mod target;
#[path = "../../crates/sandbox/src/proxy/wire.rs"]
mod wire;

use libfuzzer_sys::fuzz_target;

use self::json5::Document;
use self::settings::Settings;
use self::target::Target;

fuzz_target!(|bytes: &[u8]| {
    request(bytes);
    let Ok(text) = str::from_utf8(bytes) else { return };
    splice(text);
    patch::steps(text);
    if let Ok(read) = Settings::parse("", text, &mut Vec::new()).map(|settings| settings.to_json()) {
        assert_eq!(Settings::parse("", &read.to_string(), &mut Vec::new()).unwrap().to_json(), read);
    }
    // Punycode can make a name longer than the proxy takes.
    if let Some(target) = Target::parse(text, Some(80)).filter(|target| target.host.len() < 250) {
        assert_eq!(Target::parse(&target.to_string(), None), Some(target), "a host has two spellings");
    }
});

fn request(mut bytes: &[u8]) {
    let _ = head::Response::read(&mut { bytes });
    let Ok(request) = head::Request::read(&mut bytes) else { return };
    let passed = request.fields.pass_on("GET / HTTP/1.1\r\n".into(), head::Connection::Interim);
    let mut rest = &passed[..];
    let next = head::Request::read(&mut rest).unwrap();
    assert!(rest.is_empty(), "one head has become two");
    for framing in ["content-length", "transfer-encoding"] {
        assert!(next.fields.values(framing).eq(request.fields.values(framing)), "{framing} has changed");
    }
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
