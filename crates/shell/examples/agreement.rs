//! Reports how often the parser and `bash -n` agree on a file of one-liners, and the time per line.
//! No line is run.
//!
//! `cargo run --release -p creel-shell --example agreement -- FILE`

#[path = "../tests/parser/bash.rs"]
mod bash;

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;
use std::{env, fs};

use creel_shell::parse;

/// Enough parses of one line to outweigh reading the clock.
const REPEATS: u32 = 20;

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("give the path of a file with one command on each line")?;
    let text = fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let mut times: Vec<_> = text
        .lines()
        .map(|line| {
            let start = Instant::now();
            (0..REPEATS).for_each(|_| drop(black_box(parse(line))));
            start.elapsed() / REPEATS
        })
        .collect();
    times.sort();
    let median = times.get(times.len() / 2).ok_or_else(|| format!("{path} is empty"))?;

    let (mut valid_rejected, mut invalid_accepted) = (0, 0);
    for line in text.lines() {
        match (bash::accepts(line)?, parse(line).error) {
            (true, Some(error)) => {
                valid_rejected += 1;
                println!("only bash accepts: {line}\n  {error}");
            }
            (false, None) => {
                invalid_accepted += 1;
                println!("only bash rejects: {line}");
            }
            _ => {}
        }
    }
    let total = times.len();
    let agreed = total - valid_rejected - invalid_accepted;
    println!("agreed on {agreed} of {total} lines ({:.3}%)", 100.0 * agreed as f64 / total as f64);
    println!("valid rejected: {valid_rejected}, invalid accepted: {invalid_accepted}");
    println!("median time to parse and drop a line: {median:?}");
    Ok(())
}
