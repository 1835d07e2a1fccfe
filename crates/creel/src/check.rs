//! `creel check`

use std::borrow::Cow;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use creel_doors::openclaw::Wiring;
use creel_doors::socket::{MAX_LINE_BYTES, read_line};
use creel_effects::Launch;
use creel_guard::{Checker, Home, summary};
use creel_policy::{Call, Decision, Mode, Origin, Verdict};
use serde::Serialize;

use crate::FAILED;
use crate::args::Check;
use crate::terminal::{shortened, visible, warn, write_json};

/// A long script has thousands. Those that stop the call are shown first.
const MAX_SHOWN_EFFECTS: usize = 200;

#[derive(Serialize)]
struct Line<'a> {
    verdict: Verdict,
    rule: &'a str,
    reason: &'a str,
    effects: Vec<ShownEffect<'a>>,
}

#[derive(Serialize)]
struct ShownEffect<'a> {
    kind: &'static str,
    object: Cow<'a, str>,
    source: &'a str,
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
}

pub(crate) fn open(home: &Home) -> Result<Checker> {
    Ok(Checker::open(home, Wiring::read(home).site())?)
}

pub(crate) fn workspace(home: &Home, given: Option<&Path>) -> Result<PathBuf> {
    let workspace = path::absolute(home.expand(given.unwrap_or(Path::new("."))));
    let workspace = workspace.context("cannot tell the workspace; give `--workspace` a full path")?;
    Ok(if given.is_none() { creel_doors::fence::hook::workspace_for(home, &workspace) } else { workspace })
}

pub(crate) fn run(home: &Home, arguments: &Check, json: bool) -> Result<ExitCode> {
    let checker = open(home)?;
    let workspace = workspace(home, arguments.workspace.as_deref())?;
    let workspace = workspace.to_string_lossy();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    if !json {
        writeln!(out, "In the workspace {}:", visible(&workspace))?;
    }
    let mut all_read = true;
    if arguments.command.is_empty() {
        let mut input = BufReader::with_capacity(64 << 10, io::stdin().lock());
        let mut number = 0;
        while let Some((line, is_whole)) = read_line(&mut input).context("cannot read standard input")? {
            number += 1;
            match parse_call(line, is_whole) {
                Ok(None) => {}
                Ok(Some(call)) => {
                    let call = if call.workspace.starts_with('/') {
                        call
                    } else {
                        Call { workspace: workspace.to_string(), ..call }
                    };
                    if !json {
                        writeln!(
                            out,
                            "{} {}",
                            visible(&call.tool),
                            visible(&shortened(&summary(&call.params), 100))
                        )?;
                    }
                    report(&mut out, &call, &checker, home, json)?;
                }
                Err((rule, cause)) => {
                    let reason = format!("Line {number} {cause}.");
                    warn(&reason);
                    all_read = false;
                    if json {
                        write_json(
                            &mut out,
                            &Line { verdict: Verdict::Deny, rule, reason: &reason, effects: Vec::new() },
                        )?;
                    }
                }
            }
            // A caller may wait for each answer before it sends the next line.
            if input.buffer().is_empty() {
                out.flush()?;
            }
        }
    } else {
        let command = match arguments.command.as_slice() {
            [text] => text.clone(),
            words => Launch::of_words(words.iter().map(String::as_str)).command.to_string(),
        };
        report(&mut out, &Call::shell(&command, &workspace), &checker, home, json)?;
    }
    out.flush()?;
    for list in checker.lists() {
        list.problem
            .inspect(|problem| warn(&format!("the deny list {} is not up to date: {problem}", list.name)));
    }
    Ok(if all_read { ExitCode::SUCCESS } else { FAILED.into() })
}

/// `None` for a blank line. An error has a rule and a cause.
fn parse_call(line: Vec<u8>, is_whole: bool) -> Result<Option<Call>, (&'static str, String)> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
    if !is_whole {
        return Err((
            "past-limit",
            format!("is longer than the limit of {} MiB; split the call", MAX_LINE_BYTES >> 20),
        ));
    }
    let example = r#"{"tool":"exec","params":{"command":"ls"}}"#;
    let explain =
        |error| ("malformed", format!("is not a call ({error}); write one such as {example}, in UTF-8"));
    (!line.is_empty()).then(|| serde_json::from_slice(line).map_err(explain)).transpose()
}

fn report(out: &mut impl Write, call: &Call, checker: &Checker, home: &Home, json: bool) -> io::Result<()> {
    let decision = checker.decide(call);
    let Decision { ruling, reason, .. } = &decision;
    let shown = decision.telling(MAX_SHOWN_EFFECTS);
    if json {
        let effects = shown.map(|finding| ShownEffect {
            kind: finding.effect.action.kind(),
            object: finding.effect.action.object(),
            source: &finding.effect.source,
            verdict: finding.verdict(),
            rule: finding.ruling.as_ref().map(|ruling| &*ruling.rule),
        });
        return write_json(
            out,
            &Line { verdict: ruling.verdict, rule: &ruling.rule, reason, effects: effects.collect() },
        );
    }

    writeln!(out, "{} by rule `{}`: {}", ruling.verdict, visible(&ruling.rule), visible(reason))?;
    let mut source = "";
    for finding in shown {
        if std::mem::replace(&mut source, &finding.effect.source) != source && !source.is_empty() {
            writeln!(out, "  $ {}", visible(source))?;
        }
        let rule = finding.ruling.as_ref().map(|ruling| format!("  [{}]", ruling.rule)).unwrap_or_default();
        writeln!(
            out,
            "    {:5}  {}{}",
            finding.verdict(),
            visible(&finding.effect.action.to_string()),
            visible(&rule)
        )?;
    }
    if let Some(more @ 1..) = decision.findings.len().checked_sub(MAX_SHOWN_EFFECTS) {
        writeln!(out, "    and {more} more effects")?;
    }
    if ruling.verdict != Verdict::Allow {
        writeln!(out, "  Instead: {}", visible(&ruling.instead))?;
        let settings = home.settings();
        match ruling.origin {
            Origin::Locked => writeln!(out, "  No setting changes this.")?,
            _ if checker.settings().team.is_some() => writeln!(
                out,
                "  Unless the rule is in {}, only the hub's profile changes this.",
                settings.display()
            )?,
            Origin::User => writeln!(
                out,
                "  To change this, edit the rule `{}` in {}.",
                visible(&ruling.rule),
                settings.display()
            )?,
            Origin::BuiltIn if let Some(rules) = checker.proposal(call) => {
                writeln!(out, "  To allow it, add to {}:", settings.display())?;
                rules.lines().try_for_each(|line| writeln!(out, "    {}", visible(line)))?;
            }
            Origin::BuiltIn => {}
        }
        if checker.mode() == Mode::Observe && ruling.origin != Origin::Locked {
            writeln!(out, "  The mode is `observe`, so the call would be recorded and would run.")?;
        }
    }
    writeln!(out)
}
