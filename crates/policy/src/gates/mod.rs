//! Gates: rules that need history. All that they know besides the call is in [`Inputs`], which the record keeps
//! with the decision, so a replay gets the same result.

mod amounts;
mod evidence;
mod inputs;
mod interlock;
mod passage;
mod path;
mod reserve;
mod written;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::amounts::{Cut, Millionths};
pub use self::evidence::{Assessment, CUE_LASTS, Demand, Evidence, Risk};
pub use self::inputs::{Cue, Inputs, Reading, Spending};
use self::interlock::{Hours, Requirement};
pub use self::passage::{Passage, Shortfall, Stage};
use self::path::Fence;
use self::reserve::Reserve;
use self::written::WrittenGate;
pub(crate) use self::written::gates;
use crate::rule::{Callers, has_param, names};
use crate::{Call, usual_tool_name};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "WrittenGate", inline))]
#[serde(into = "WrittenGate")]
pub struct Gate {
    /// Its ledger and its consent go by this.
    pub name: String,
    pub tools: Vec<String>,
    callers: Callers,
    params: Vec<(String, Vec<String>)>,
    /// The parameter that is measured. With none, a call counts 1.
    pub amount: Option<String>,
    default: Option<f64>,
    /// The parameter by which the amount is multiplied for the budget.
    times: Option<String>,
    pub unit: String,
    /// Otherwise too much is refused.
    cuts: bool,
    pub cap: Option<f64>,
    pub budget: Option<(f64, Duration)>,
    pub cool_down: Option<Duration>,
    pub evidence: Option<Evidence>,
    pub person: Option<Person>,
    requirements: Vec<Requirement>,
    /// How old a reading may be.
    fresh: Duration,
    hours: Option<Hours>,
    fence: Option<Fence>,
    reserve: Option<Reserve>,
    /// The record gets a device's gates as they were written.
    written: Box<WrittenGate>,
}

/// What a device's tool does. It is in the record, so cases may be added but not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    Reading,
    Acting,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Person {
    /// For each call.
    Confirm,
    /// Until midnight.
    Consent,
}

impl Gate {
    /// For a profile's gate, which names its tools without the device's prefix.
    pub(crate) fn prefix_tools(&mut self, prefix: &str) {
        for tool in &mut self.tools {
            tool.insert_str(usize::from(tool.starts_with('!')), prefix);
        }
        // Exceptions alone would match every other tool on the machine.
        if self.tools.iter().all(|tool| tool.starts_with('!')) {
            self.tools.push(format!("{prefix}*"));
        }
        self.written.tool.0.clone_from(&self.tools);
    }

    /// Puts its own name, its claim and its readings under the device's name.
    pub fn scoped(mut self, device: &str) -> Self {
        let own = [&mut self.name].into_iter();
        own.chain(self.evidence.iter_mut().map(|evidence| &mut evidence.claim))
            .chain(self.requirements.iter_mut().map(|requirement| &mut requirement.reading))
            .chain(self.fence.iter_mut().flat_map(|fence| &mut fence.from))
            .chain(self.reserve.iter_mut().flat_map(|reserve| [&mut reserve.charge, &mut reserve.charging]))
            .for_each(|name| *name = format!("{device}.{name}"));
        self
    }

    /// What a running command asks of its sandbox is part of a call that has passed already.
    pub fn binds(&self, call: &Call) -> bool {
        call.wants.is_none()
            && names(&self.tools, &usual_tool_name(&call.tool))
            && self.callers.include(call)
            && (self.params.iter())
                .all(|(key, patterns)| has_param(&call.params, key, false, &|text| names(patterns, text)))
    }

    /// The names of the readings that it looks at.
    pub fn readings(&self) -> impl Iterator<Item = &String> {
        (self.requirements.iter().map(|requirement| &requirement.reading))
            .chain(self.fence.iter().flat_map(|fence| &fence.from))
            .chain(self.reserve.iter().flat_map(|reserve| [&reserve.charge, &reserve.charging]))
    }
}

/// A length of time as the settings write one, in at most two units.
pub fn spoken(period: Duration) -> String {
    let seconds = period.as_secs();
    let part = |count: u64, unit: &str| if count > 0 { format!(" {count}{unit}") } else { String::new() };
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{}", seconds / 60, part(seconds % 60, "s")),
        3600..172_800 => format!("{}h{}", seconds / 3600, part(seconds / 60 % 60, "m")),
        _ => format!("{}d{}", seconds / 86_400, part(seconds / 3600 % 24, "h")),
    }
}
