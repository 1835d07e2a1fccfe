//! Compiles `programs/*.toml` into a sorted index with one JSON text a program, so that a check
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
    let mut place = |piece: &str| {
        let start = text.find(piece).unwrap_or_else(|| {
            text.push_str(piece);
            text.len() - piece.len()
        });
        start..start + piece.len()
    };
    for (name, entries) in &programs {
        writeln!(index, "({:?}, {:?}),", place(name), place(&serde_json::to_string(entries)?))?;
    }
    let count = programs.len();
    let source = format!(
        "static TEXT: &str = {text:?};\nstatic INDEX: [(Range<usize>, Range<usize>); {count}] = [{index}];"
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("programs.rs"), source)?)
}
