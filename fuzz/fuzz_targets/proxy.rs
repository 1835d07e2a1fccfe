//! What a confined command sends to its proxy. The readers are private, so their files are compiled in.
//!
//! `cargo fuzz run -s none proxy -- -timeout=2`

#![no_main]
#![allow(dead_code)]

#[path = "../../crates/sandbox/src/proxy/body.rs"]
mod body;
#[path = "../../crates/sandbox/src/proxy/dial.rs"]
mod dial;
#[path = "../../crates/sandbox/src/proxy/head.rs"]
mod head;
#[path = "../../crates/sandbox/src/proxy/relay.rs"]
mod relay;
#[path = "../../crates/sandbox/src/proxy/socks.rs"]
mod socks;
#[path = "../../crates/sandbox/src/proxy/splice.rs"]
mod splice;
#[path = "../../crates/sandbox/src/proxy/target.rs"]
mod target;
#[path = "../../crates/sandbox/src/proxy/wire.rs"]
mod wire;

use libfuzzer_sys::fuzz_target;

use self::target::Target;

fuzz_target!(|bytes: &[u8]| {
    request(bytes);
    let _ = body::chunk_size(&mut { bytes });
    if let Ok(trailer) = body::trailer(&mut { bytes }) {
        let mut rest = &trailer[..];
        // Writing it anew adds a space to each field, which can take it past the limit.
        let again = body::trailer(&mut rest).ok().filter(|_| rest.is_empty());
        assert!(again.as_ref() == Some(&trailer) || trailer.len() > head::MAX_HEAD_BYTES);
    }
    let of_socks = socks::read_request(&mut { bytes }).ok().and_then(Result::ok);
    let of_http = str::from_utf8(bytes).ok().and_then(|text| Target::parse(text, Some(80)));
    // Punycode can make a name longer than the proxy takes.
    for target in [of_socks, of_http].into_iter().flatten().filter(|target| target.host.len() < 250) {
        assert_eq!(Target::parse(&target.to_string(), None), Some(target), "a host has two spellings");
    }
});

fn request(mut bytes: &[u8]) {
    let _ = head::Response::read(&mut { bytes });
    let Ok(request) = head::Request::read(&mut bytes) else { return };
    body::Body::of(&request);
    let passed = request.fields.pass_on("GET / HTTP/1.1\r\n".into(), head::Connection::Interim);
    let mut rest = &passed[..];
    let next = head::Request::read(&mut rest).unwrap();
    assert!(rest.is_empty(), "one head has become two");
    for framing in ["content-length", "transfer-encoding"] {
        assert!(next.fields.values(framing).eq(request.fields.values(framing)), "{framing} has changed");
    }
}
