//! Runs recorded calls through other rules. Each has the facts, the history and the readings that it had then.

mod recorded;
mod report;
mod side;
mod suggest;

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::thread;

use creel_effects::Places;
use creel_policy::{Call, Decision, Sources, Translate};
use creel_store::Entry;

use self::recorded::{Past, Recorded};
pub use self::report::{Example, Group, Replayed};
use self::side::Side;
pub use self::suggest::{Suggestion, suggest};
use crate::rules::{read_file, read_sources};
use crate::{Home, LoadError, Site, kind};

/// The kinds of entry that a replay reads.
pub const REPLAYED_KINDS: [&str; 3] = [kind::POLICY, kind::SCRIPT, kind::DECISION];

/// The rules on one side of a comparison.
#[derive(Clone)]
pub enum Rulings {
    /// For each call, those that were in force.
    Recorded,
    /// With further `[[rule]]` tables, which may be none.
    Given(Box<Sources>, String),
}

pub struct Replay {
    past: Past,
    /// With none, it is the recorded verdicts.
    baseline: Option<Side>,
    candidate: Side,
    /// Tells whether a verdict that differs would have done so anyway.
    recorded: Side,
    /// The holds whose call has been counted, and has yet to come again.
    open_holds: HashSet<String>,
    report: Replayed,
    groups: HashMap<(bool, String), Group>,
}

impl Rulings {
    /// Those on disk now. With `file`, that stands in the place of `creel.toml`.
    pub fn of_home(home: &Home, site: &Site, file: Option<&std::path::Path>) -> Result<Self, LoadError> {
        let mut sources = read_sources(home)?;
        file.map(read_file).transpose()?.into_iter().for_each(|text| sources.settings = text);
        site.load(home, &sources).map_err(|mut problem| {
            file.filter(|_| problem.file.ends_with("/creel.toml"))
                .inspect(|file| problem.file = file.display().to_string());
            problem
        })?;
        Ok(Self::Given(sources.into(), String::new()))
    }

    pub fn with_rules(&self, tables: &str) -> Self {
        match self {
            Self::Given(sources, _) => Self::Given(sources.clone(), tables.into()),
            Self::Recorded => Self::Recorded,
        }
    }
}

impl Replay {
    /// Enough to keep every core busy.
    pub const ENTRIES_AT_ONCE: usize = 4096;

    /// With no `baseline`, calls are compared with the verdicts that they got. `home` has the deny lists, and without one
    /// each host counts as listed if it was then.
    pub fn new(
        translate: Translate,
        home: Option<&Home>,
        baseline: Option<Rulings>,
        candidate: Rulings,
    ) -> Self {
        let side = |rulings| Side::new(rulings, translate, home.cloned());
        let (past, open_holds, report, groups) = Default::default();
        Self {
            baseline: baseline.map(side),
            candidate: side(candidate),
            recorded: side(Rulings::Recorded),
            past,
            open_holds,
            report,
            groups,
        }
    }

    /// For calls whose `policy` entry is not among those given, which are then another machine's.
    pub fn assume(&mut self, places: Places) {
        self.past.assume(places);
        self.baseline.iter_mut().chain([&mut self.candidate]).for_each(Side::start_afresh);
    }

    /// Entries in their order.
    pub fn take(&mut self, entries: &[Entry]) {
        entries.iter().for_each(|entry| self.past.note(entry));
        let decisions: Vec<&Entry> = entries.iter().filter(|entry| entry.kind == kind::DECISION).collect();
        let decide = |entry: &&Entry| {
            let recorded = self.past.read(entry)?;
            let by = |side: &Side| side.decide(&recorded, &self.past);
            let (before, after) = (self.baseline.as_ref().map(by), by(&self.candidate));
            Some((recorded, before, after))
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let decided: Vec<_> = thread::scope(|scope| {
            let parts = decisions.chunks(decisions.len().div_ceil(cores).max(1));
            let start = |part: &[&Entry]| part.iter().map(decide).collect::<Vec<_>>();
            let workers: Vec<_> = parts
                .map(|part| {
                    (
                        part,
                        thread::Builder::new()
                            .stack_size(STACK_BYTES)
                            .spawn_scoped(scope, move || start(part)),
                    )
                })
                .collect();
            workers
                .into_iter()
                .flat_map(|(part, worker)| {
                    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or_else(|| start(part))
                })
                .collect()
        });
        for one in decided {
            match one {
                Some((recorded, before, after)) => self.count(recorded, before, after),
                None => self.report.erased += 1,
            }
        }
    }

    /// For a call that was never checked, and so ran. `facts` are this machine's, as it is now.
    pub fn take_unchecked(&mut self, call: Call, time_ms: i64, places: &Places) {
        if !self.past.assumes(places) {
            self.assume(places.clone());
        }
        let recorded = Recorded::unchecked(call, time_ms);
        let after = self.candidate.decide(&recorded, &self.past);
        self.count(recorded, None, after);
    }

    pub fn finish(mut self) -> Replayed {
        let mut groups: Vec<Group> = self.groups.into_values().collect();
        groups.sort_by(|a, b| b.calls.cmp(&a.calls).then_with(|| a.rule.cmp(&b.rule)));
        (self.report.stopped, self.report.allowed) = groups.into_iter().partition(|group| group.is_stricter);
        self.report
    }

    fn count(&mut self, recorded: Recorded, before: Option<Option<Decision>>, after: Option<Decision>) {
        // A held call comes again with its answer. That only charges the gates.
        let is_repeat = match &recorded.hold {
            Some(hold) if recorded.is_held() => !self.open_holds.insert(hold.clone()),
            hold => hold.as_ref().is_some_and(|hold| self.open_holds.remove(hold)),
        };
        let word = |decision: Decision| (decision.ruling.verdict, decision.ruling.rule.into_owned());
        let after = after.and_then(|decision| self.candidate.pass_gates(&recorded, &self.past, decision));
        let before = match self.baseline.as_mut().zip(before) {
            Some((side, decision)) => {
                decision.and_then(|decision| side.pass_gates(&recorded, &self.past, decision)).map(word)
            }
            None => Some((recorded.verdict, recorded.rule.clone())),
        };
        if is_repeat {
            return;
        }
        self.report.calls += 1;
        self.report.redacted += u64::from(recorded.redacted);
        let Some(((was, old_rule), (verdict, new_rule))) = before.zip(after.map(word)) else {
            return self.report.incomplete += 1;
        };
        if was == verdict {
            return self.report.unchanged += 1;
        }
        if self.baseline.is_none() && recorded.seq.is_some() && !self.is_reproduced(&recorded) {
            return self.report.unreproduced += 1;
        }
        let is_stricter = verdict > was;
        let rule = if is_stricter { new_rule } else { old_rule };
        let group =
            self.groups.entry((is_stricter, rule.clone())).or_insert_with(|| Group::new(rule, is_stricter));
        group.add(&recorded, was, verdict);
    }

    fn is_reproduced(&mut self, recorded: &Recorded) -> bool {
        let decision = self.recorded.decide(recorded, &self.past);
        let decision = decision.and_then(|decision| self.recorded.pass_gates(recorded, &self.past, decision));
        decision.is_some_and(|decision| decision.ruling.verdict == recorded.verdict)
    }
}

/// The analysis of a deeply nested script needs as much here as it has in the daemon.
const STACK_BYTES: usize = 16 << 20;
