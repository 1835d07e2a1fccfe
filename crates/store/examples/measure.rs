//! Times the record's own steps, in a scratch folder under the given one: `measure FOLDER`.

use std::error::Error;
use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use creel_record::redact_text;
use creel_store::{Batch, Recorder};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args().nth(1).ok_or("usage: measure FOLDER")?;
    let home = tempfile::tempdir_in(folder)?;
    let recorder = Recorder::open(home.path())?;
    let body = format!(r#"{{"text":"{}"}}"#, "x".repeat(690));
    let commit = || {
        let mut batch = Batch::new();
        batch.entry("decision", Some("agent:main:main"), &body);
        recorder.commit(batch).map(drop)
    };

    let mut times = (0..5000).map(|_| timed(commit)).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    println!("lone commit: median {:.0?}, 99th percentile {:.0?}", times[2500], times[4950]);

    let all = timed(|| {
        thread::scope(|scope| {
            let callers: Vec<_> =
                (0..32).map(|_| scope.spawn(|| (0..2000).try_for_each(|_| commit()))).collect();
            callers.into_iter().flat_map(|caller| caller.join()).collect()
        })
    })?;
    println!("32 threads: {:.0} commits a second", 64_000.0 / all.as_secs_f64());

    let command = "grep -rn 'fn handle' src/module/part.rs | head -20 && cargo test --workspace -q";
    let redact =
        |text: &str, times| timed(|| Ok((0..times).for_each(|_| drop(redact_text(black_box(text))))));
    println!("first redaction: {:.0?}", redact(command, 1)?);
    println!("redacting a command with no keyword: {:.0?}", redact(command, 100_000)? / 100_000);
    println!("redacting 10 MB of keywords: {:.0?}", redact(&"curl sk- token=a ".repeat(10_000_000 / 17), 1)?);
    Ok(())
}

fn timed(work: impl FnOnce() -> creel_store::Result<()>) -> creel_store::Result<Duration> {
    let started = Instant::now();
    work().map(|()| started.elapsed())
}
