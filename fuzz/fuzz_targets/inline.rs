//! Reading code in another language must not panic, overflow or stall.
//!
//! `cargo fuzz run -s none inline -- -timeout=2`

#![no_main]

use creel_effects::{Catalog, Launch, NoFacts, Places, Setting, Step, analyse};
use libfuzzer_sys::fuzz_target;

const INTERPRETERS: [[&str; 2]; 10] = [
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
    for [program, option] in INTERPRETERS {
        analyse(&[Step::Shell(Launch::of_words([program, option, code]))], setting);
    }
});
