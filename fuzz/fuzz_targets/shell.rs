//! The bash parser must not panic, overflow or stall, and a short text may spend no budget but depth.
//!
//! `cargo fuzz run -s none shell -- -dict=fuzz/shell.dict -timeout=1`

#![no_main]

use libfuzzer_sys::fuzz_target;

/// At this length only work that grows far faster than the text can reach a budget.
const SHORT_BYTES: usize = 4096;

fuzz_target!(|text: &str| {
    if let Some(error) = creel_shell::parse(text).error {
        let spent_budget = error.is_limit() && !error.to_string().contains("depth limit");
        assert!(!spent_budget || text.len() > SHORT_BYTES, "{error}");
    }
});
