//! Working out the effects of a command, or of code in another language, must not panic, overflow or stall.
//!
//! `cargo fuzz run -s none analysis -- -dict=fuzz/shell.dict -timeout=2`

#![no_main]

use creel_effects::{Catalog, Launch, NoFacts, Places, Setting, Step, analyse};
use libfuzzer_sys::fuzz_target;

const INTERPRETERS: [[&str; 2]; 11] = [
    ["sed", "-e"],
    ["python3", "-c"],
    ["node", "-e"],
    ["ruby", "-e"],
    ["perl", "-e"],
    ["php", "-r"],
    ["lua", "-e"],
    ["Rscript", "-e"],
    ["osascript", "-e"],
    ["awk", "--"],
    ["psql", "-c"],
];

fuzz_target!(|code: &str| {
    let places = Places { home: "/home/user".into(), temp: vec!["/tmp".into()], ..Places::default() };
    let (workspace, catalog) = ("/home/user/project", Catalog::default());
    let setting =
        Setting { places: &places, workspace, folder: workspace, catalog: &catalog, facts: &NoFacts };
    // A leading digit or colon picks an interpreter. Anything else is shell.
    let picked =
        code.bytes().next().and_then(|first| INTERPRETERS.get(usize::from(first.wrapping_sub(b'0'))));
    let launch = picked.map_or_else(
        || Launch::new(code),
        |[program, option]| Launch::of_words([*program, option, &code[1..]]),
    );
    analyse(&[Step::Shell(launch)], setting);
});
