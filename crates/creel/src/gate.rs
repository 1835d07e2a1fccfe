//! `creel gate`

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use creel_doors::devices::DeviceOrder;
use creel_doors::socket::Request;
use creel_guard::{GateOrder, GateStatus, Home};
use creel_policy::gates::spoken;
use serde_json::json;

use crate::control;
use crate::terminal::{say, warn, write_json};

#[derive(Subcommand)]
pub(crate) enum GateCommand {
    /// List the gates, with what each has left
    List,
    /// Give a gate your consent until midnight
    Consent {
        gate: String,
        /// Take it back
        #[arg(long)]
        withdraw: bool,
    },
    /// Add your own word to the evidence for a claim; it counts for 6 hours
    Cue {
        /// As `creel gate` shows it, such as plant.soil_low
        claim: String,
        /// How sure you are, from 0 to 1; 0 takes it back
        #[arg(long, default_value_t = 1.0)]
        strength: f64,
    },
    /// Say whether the sources were right about a claim, which moves their weights
    Verdict { claim: String, verdict: Verdict },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Verdict {
    Right,
    Wrong,
}

pub(crate) fn run(home: &Home, command: Option<GateCommand>, json: bool) -> Result<()> {
    let (order, done) = match command.unwrap_or(GateCommand::List) {
        GateCommand::List => return list(home, json),
        GateCommand::Consent { gate, withdraw } => (
            GateOrder::Consent { gate, is_given: !withdraw },
            if withdraw { "Withdrawn." } else { "It has your consent until midnight." },
        ),
        GateCommand::Cue { claim, strength } => (
            GateOrder::Cue { claim, strength },
            if strength == 0.0 { "Withdrawn." } else { "Your word counts as one source for 6 hours." },
        ),
        GateCommand::Verdict { claim, verdict } => {
            (GateOrder::Verdict { claim, was_right: verdict == Verdict::Right }, "The weights are now:")
        }
    };
    let weights: BTreeMap<String, f64> =
        control::start(home)?.ask(&Request::Gate { order, by: control::user_name() })?;
    if json {
        return Ok(write_json(&mut io::stdout(), &json!({ "ok": true, "weights": weights }))?);
    }
    say!("{done}");
    for (source, weight) in weights {
        say!("  {source}  {weight}");
    }
    Ok(())
}

fn list(home: &Home, json: bool) -> Result<()> {
    // The daemon would list the last good ones.
    crate::check::open(home)?;
    let mut daemon = control::start(home)?;
    let gates: Vec<GateStatus> = daemon.ask(&Request::Gates)?;
    DeviceOrder::Slips.give::<Vec<String>>(&mut daemon, |_| {})?.iter().for_each(|slip| warn(slip));
    if json {
        return Ok(gates.iter().try_for_each(|gate| write_json(&mut io::stdout(), gate))?);
    }
    if gates.is_empty() {
        say!("There are no gates. Add a `[[gate]]` table to {}.", home.settings().display());
    }
    for gate in &gates {
        say!("{}, on {}", gate.name, gate.tools.join(", "));
        for line in lines(gate).into_iter().flatten() {
            say!("  {line}");
        }
    }
    Ok(())
}

fn lines(gate: &GateStatus) -> [Option<String>; 7] {
    let period = |seconds| spoken(Duration::from_secs(seconds));
    let amount = |number: f64| match &*gate.unit {
        "calls" if number == 1.0 => "1 call".to_owned(),
        unit => format!("{number} {unit}").trim_end().to_owned(),
    };
    let budget = gate.left.zip(gate.budget).zip(gate.per_seconds);
    let consent = |has: bool| match has {
        true => "has your consent until midnight".into(),
        false => format!("asks for consent; `creel gate consent {}` gives it for today", gate.name),
    };
    [
        gate.cap.map(|cap| format!("at most {} at once", amount(cap))),
        budget.map(|((left, budget), per)| format!("{left} left of {} in {}", amount(budget), period(per))),
        Some(gate.cool_down_left_seconds)
            .filter(|left| *left > 0)
            .map(|left| format!("cools down for {} more", period(left))),
        gate.has_consent.map(consent),
        gate.evidence.as_ref().map(|evidence| format!("needs evidence: {}", evidence.explanation)),
        (!gate.unread.is_empty()).then(|| format!("refuses, with no reading of {}", gate.unread.join(", "))),
        gate.is_unused.then(|| "has let no call through yet".into()),
    ]
}
