//! Exports, checkpoints, keys and redaction. An export, or a file with secrets in it, is a good seed.
//!
//! `cargo fuzz run -s none record -- -timeout=2`

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::LazyLock;

use creel_record::{
    PublicKey, Report, SignedCheckpoint, Trust, Witness, export, redact_json, redact_settings, redact_text,
};
use libfuzzer_sys::fuzz_target;

static SOUND: LazyLock<Report> = LazyLock::new(|| {
    let sound = include_bytes!("../../crates/record/tests/format/version-1.jsonl");
    export::verify(&sound[..], &Trust::default()).unwrap()
});

fuzz_target!(|text: &str| {
    if let Ok(report) = export::verify(text.as_bytes(), &Trust::default()) {
        assert_eq!(report, *SOUND, "a changed export has passed");
    }
    let mut witness = Witness { key: SOUND.keys[0].key.clone(), tree: Default::default() };
    if let Ok((_, head)) = witness.follow(text.split_once('\n').unwrap_or_default().1) {
        assert!(head.checkpoint().interim || head == SOUND.head, "a witness has followed a changed export");
    }
    reads_what_it_prints::<SignedCheckpoint>(text);
    reads_what_it_prints::<PublicKey>(text);

    let live = |text: &str| text.matches(|c| "$()`;|&<>".contains(c)).collect::<String>();
    for redacted in [redact_text(text), redact_settings(text)] {
        assert_eq!(live(&redacted), live(text), "a redaction hides what a shell acts on: {redacted}");
    }
    redact_json(
        &mut serde_json::from_str(text)
            .unwrap_or_else(|_| serde_json::json!({ "cookie": text, "token": text })),
    );
});

fn reads_what_it_prints<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(read) = text.parse::<T>() {
        assert_eq!(read.to_string().parse().ok(), Some(read));
    }
}
