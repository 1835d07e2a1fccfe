//! Whether enough independent sources have said the same for long enough.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cue, spoken};

/// How long a cue counts after its source last said so.
pub const CUE_LASTS: Duration = Duration::from_hours(6);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Low,
    #[default]
    Medium,
    High,
    /// It takes a person too.
    Critical,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    pub claim: String,
    pub demand: Demand,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    pub score: f64,
    pub sources: usize,
    pub held: Duration,
    pub fresh: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub allowed: bool,
    pub score: f64,
    pub sources: Vec<String>,
    /// One line for each number that is not met.
    pub missing: Vec<String>,
    pub explanation: String,
}

impl From<Risk> for Demand {
    fn from(risk: Risk) -> Self {
        let (score, sources, minutes) = match risk {
            Risk::Low => (0.35, 1, 0),
            Risk::Medium => (0.55, 2, 5),
            Risk::High => (0.75, 2, 30),
            Risk::Critical => (0.9, 3, 60),
        };
        Self { score, sources, held: Duration::from_mins(minutes), fresh: CUE_LASTS }
    }
}

impl Evidence {
    /// `cues` has one for each source.
    pub fn assess(&self, cues: &[Cue]) -> Assessment {
        let Self { claim, demand } = self;
        let mut counted: Vec<&Cue> =
            cues.iter().filter(|cue| Duration::from_millis(cue.age_ms) <= demand.fresh).collect();
        counted.sort_by_key(|cue| std::cmp::Reverse(cue.held_ms));
        let doubt: f64 = counted.iter().map(|cue| 1.0 - cue.strength * cue.weight).product();
        // Rounded as it is shown, so that no refusal says that 0.75 is less than 0.75.
        let score = ((1.0 - doubt) * 1000.0).round() / 1000.0;
        // An old source and one that has just joined it have not agreed for long.
        let held = Duration::from_millis(counted.get(demand.sources - 1).map_or(0, |cue| cue.held_ms));
        let count = counted.len();
        let unmet = [
            (score < demand.score).then(|| format!("the score is {score}, needs {}", demand.score)),
            (count < demand.sources)
                .then(|| format!("only {count} independent source(s), needs {}", demand.sources)),
            (held < demand.held)
                .then(|| format!("the condition has held {}, needs {}", spoken(held), spoken(demand.held))),
        ];
        let missing: Vec<String> = unmet.into_iter().flatten().collect();
        let sources: Vec<String> = counted.iter().map(|cue| cue.source.clone()).collect();
        let told = |cue: &&Cue| format!("{} ({})", cue.source, cue.detail).replace(" ()", "");
        let by = counted.iter().map(told).collect::<Vec<_>>().join(" and ");
        let explanation = match (sources.is_empty(), missing.is_empty()) {
            (true, _) => format!("No source says {claim}."),
            (_, true) => format!("{claim} has held {}, by {by}.", spoken(held)),
            _ => format!("{claim} is said by {by}, but {}.", missing.join("; ")),
        };
        Assessment { allowed: missing.is_empty(), score, sources, missing, explanation }
    }
}
