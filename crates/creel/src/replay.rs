//! `creel replay` and `creel suggest`

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use creel_doors::replay::{self, replay_record, replay_transcripts};
use creel_doors::socket::{Client, Request};
use creel_guard::{Example, Home, Replayed, Suggestion};
use creel_store::Filter;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::args::moment;
use crate::terminal::{counted, local_time, say, shortened, warn, write_json};

#[derive(Args)]
pub(crate) struct Replay {
    /// Another creel.toml. With none, each call meets the rules that it had, and a transcript's those of today
    file: Option<PathBuf>,
    /// Read OpenClaw's own transcripts, and not Creel's record
    #[arg(long)]
    transcripts: bool,
    /// Only from then on, such as 7d or 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<i64>,
    /// Only this session's calls
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
}

#[derive(Args)]
pub(crate) struct Suggest {
    /// How many approvals a rule needs, and how many calls a host
    #[arg(long, value_name = "COUNT", default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    min: u64,
    /// Count only from then on. A denial counts however old it is
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<i64>,
}

pub(crate) fn replay(
    home: &Home,
    Replay { file, transcripts, since, session }: Replay,
    json: bool,
) -> Result<()> {
    let is_chosen = since.is_some() || session.is_some();
    let filter = Filter { since_ms: since, session, ..Filter::default() };
    // It shows only in a terminal.
    let bar = ProgressBar::new(1)
        .with_style(ProgressStyle::with_template("Replaying {wide_bar} {percent}%")?)
        .with_finish(ProgressFinish::AndClear);
    let progress = move |done, total| bar.update(|state| (state.set_len(total), state.set_pos(done)).0);
    let replayed = if transcripts {
        let (replayed, unreadable) = replay_transcripts(home, file.as_deref(), &filter, progress)?;
        if unreadable > 0 {
            warn(&format!("{} of the transcripts could not be read", counted(unreadable, "event", "events")));
        }
        replayed
    } else {
        flush(home)?;
        match replay_record(home, replay::of_file(home, file.as_deref())?, filter, progress) {
            Err(error) if matches!(error.downcast_ref(), Some(creel_store::Error::NoRecord(_))) => {
                bail!(
                    "Creel has recorded no calls yet; `creel replay --transcripts` reads those that OpenClaw has"
                )
            }
            replayed => replayed?,
        }
    };
    if json {
        return Ok(write_json(&mut io::stdout(), &replayed)?);
    }
    print(&replayed, "")?;
    if replayed.calls == 0 && is_chosen {
        say!("None is of that session or time.");
    } else if replayed.calls == 0 && !transcripts {
        say!("`creel replay --transcripts` reads those that OpenClaw has.");
    }
    Ok(())
}

pub(crate) fn suggest(home: &Home, Suggest { min, since }: Suggest, json: bool) -> Result<()> {
    flush(home)?;
    let suggestions = replay::suggest(home, since, min)?;
    if json {
        return Ok(suggestions
            .iter()
            .try_for_each(|suggestion| write_json(&mut io::stdout(), suggestion))?);
    }
    // All of it is TOML, so any part can be pasted.
    for Suggestion { why, rules, replay } in &suggestions {
        say!("# {why}");
        if replay.calls > replay.unchanged {
            print(replay, "# ")?;
        }
        for line in rules.lines().chain([""]) {
            say!("{line}");
        }
    }
    match home.membership().exists() {
        _ if suggestions.is_empty() => {
            say!(
                "# There is no new rule to suggest. One takes {min} approvals, or calls to a host, and no denial."
            )
        }
        true => say!("# Nothing was changed. Under a hub these count only in the profile."),
        false => say!("# Nothing was changed. Copy what you agree with to {}.", home.settings().display()),
    }
    Ok(())
}

/// `start` goes before each line.
pub(crate) fn print(replayed: &Replayed, start: &str) -> Result<()> {
    say!("{start}{}", replayed.headline());
    for (words, groups) in
        [("Newly stopped by", &replayed.stopped), ("No longer stopped by", &replayed.allowed)]
    {
        for group in groups {
            say!("{start}{words} `{}`: {}", group.rule, counted(group.calls, "call", "calls"));
            for Example { seq, time, tool, summary, before, after } in &group.examples {
                let entry = seq.map(|seq| format!("  (entry {seq})")).unwrap_or_default();
                say!(
                    "{start}  {}  {before} → {after}  {tool}: {}{entry}",
                    local_time(*time),
                    shortened(summary, 120)
                );
            }
        }
    }
    for caveat in replayed.caveats() {
        say!("{start}{caveat}");
    }
    Ok(())
}

fn flush(home: &Home) -> Result<()> {
    Client::connect(home)?.map_or(Ok(()), |mut daemon| daemon.ask(&Request::Flush))
}
