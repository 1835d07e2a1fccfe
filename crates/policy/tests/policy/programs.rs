//! The examples in the built-in descriptions of programs.

use std::collections::BTreeMap;
use std::fs;

use creel_effects::Description;

use crate::World;

#[test]
fn every_example_gets_its_verdict() {
    let (mut allowed, mut stopped) = (Vec::new(), Vec::new());
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../effects/programs")).unwrap() {
        let path = file.unwrap().path();
        let descriptions: BTreeMap<String, Description> = toml::from_str(&fs::read_to_string(&path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        for description in descriptions.into_values() {
            allowed.extend(description.allow);
            stopped.extend(description.stop);
        }
    }
    assert!(allowed.len() > 100 && stopped.len() > 100);
    World::default().expect(&allowed, &stopped);
}
