//! Compiles `programs/*.toml` into a sorted index with a line of JSON for each subcommand, so that a check
//! pays only for the programs that its command names.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=programs");
    let mut programs: BTreeMap<String, toml::Table> = BTreeMap::new();
    for file in fs::read_dir("programs")? {
        let path = file?.path();
        let entries: BTreeMap<String, toml::Table> = toml::from_str(&fs::read_to_string(&path)?)
            .map_err(|error| format!("{}: {error}", path.display()))?;
        for (key, mut entry) in entries {
            entry.retain(|field, _| field != "allow" && field != "stop");
            let (names, subcommand) = key.split_once(' ').unwrap_or((&key, ""));
            for name in names.split('|') {
                let program = programs.entry(name.to_owned()).or_default();
                if program.insert(subcommand.to_owned(), entry.clone().into()).is_some() {
                    return Err(
                        format!("{}: `{name} {subcommand}` is described twice", path.display()).into()
                    );
                }
            }
        }
    }

    // Aliases share one text, and offsets keep relocations out of start-up.
    let (mut text, mut index) = (String::new(), String::new());
    let mut placed = BTreeMap::new();
    let mut place = |piece: String| {
        let range = placed.entry(piece).or_insert_with_key(|piece: &String| {
            text.push_str(piece);
            text.len() - piece.len()..text.len()
        });
        range.clone()
    };
    // The names lie together, so that a search among them touches few pages.
    let names: Vec<_> = programs.keys().cloned().map(&mut place).collect();
    for (name, entries) in names.iter().zip(programs.values()) {
        let lines = entries
            .iter()
            .map(|(subcommand, entry)| Ok(format!("{subcommand}\t{}\n", serde_json::to_string(entry)?)));
        writeln!(index, "({name:?}, {:?}),", place(lines.collect::<serde_json::Result<_>>()?))?;
    }
    let count = programs.len();
    let source = format!(
        "static TEXT: &str = {text:?};\nstatic INDEX: [(Range<u32>, Range<u32>); {count}] = [{index}];"
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("programs.rs"), source)?)
}
