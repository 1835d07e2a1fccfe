//! Counts since the daemon started, for Prometheus. No label holds anything that an agent wrote.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::time::Instant;

use creel_policy::{Ruling, Verdict};
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use serde_json::json;

use crate::events::Listeners;
use crate::{Admission, Event, Guard};

/// Rules that first fire after this many others count as `other`.
const MAX_RULES: usize = 200;

const SECONDS: [f64; 11] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];

type Counters<Value, const LABELS: usize> = Family<[(&'static str, Value); LABELS], Counter>;

pub(crate) struct Metrics {
    decisions: Counters<&'static str, 2>,
    rules: Counters<Cow<'static, str>, 1>,
    named_rules: Mutex<HashSet<Cow<'static, str>>>,
    answers: Counters<&'static str, 1>,
    seconds: Histogram,
}

impl Metrics {
    pub(crate) fn new(listeners: &Listeners) -> Self {
        let answers = Counters::default();
        let counted = answers.clone();
        listeners.add(Box::new(move |event| {
            if let Event::Ended { word, .. } = event {
                counted.get_or_create(&[("answer", *word)]).inc();
            }
        }));
        Self {
            decisions: Family::default(),
            rules: Family::default(),
            named_rules: Mutex::default(),
            answers,
            seconds: Histogram::new(SECONDS),
        }
    }

    /// `stopped` is what became of a call that was not permitted.
    pub(crate) fn count(&self, ruling: &Ruling, stopped: Option<&Admission>, started: Instant) {
        self.seconds.observe(started.elapsed().as_secs_f64());
        let verdict = match ruling.verdict {
            Verdict::Allow => "allow",
            Verdict::Ask => "ask",
            Verdict::Deny => "deny",
        };
        let result = match stopped {
            None | Some(Admission::Permit(_)) => "permitted",
            Some(Admission::Held(_)) => "held",
            Some(Admission::Refusal(_)) => "refused",
        };
        self.decisions.get_or_create(&[("verdict", verdict), ("result", result)]).inc();
        let mut named = self.named_rules.lock();
        if named.len() < MAX_RULES {
            named.insert(ruling.rule.clone());
        }
        let rule = named.get(&ruling.rule).cloned().unwrap_or("other".into());
        self.rules.get_or_create(&[("rule", rule)]).inc();
    }
}

impl Guard {
    /// In Prometheus's text format. A figure that cannot be read is left out.
    pub fn metrics(&self) -> Result<String, fmt::Error> {
        let (Metrics { decisions, rules, answers, seconds, .. }, recorder) = (&self.metrics, self.recorder());
        let containments = Family::<[(&str, String); 1], Gauge>::default();
        for containment in self.containments() {
            let restraint = json!(containment.restraint).as_str().unwrap_or_default().to_owned();
            containments.get_or_create(&[("restraint", restraint)]).inc();
        }
        let mut registry = Registry::with_prefix("creel");
        registry.register(
            "decisions",
            "Decisions, by verdict and by what became of the call",
            decisions.clone(),
        );
        registry.register("rule_decisions", "Decisions, by the rule that made them", rules.clone());
        registry.register(
            "decision_seconds",
            "The time to decide a call and sync its entry",
            seconds.clone(),
        );
        registry.register("answers", "Holds, by how they ended", answers.clone());
        registry.register("containments", "Containments that stand", containments);
        let progress = recorder.index().progress().ok();
        for (name, help, value) in [
            ("holds_pending", "Holds that wait for an answer", Some(self.holds().len() as u64)),
            ("record_writable", "1 while calls can be recorded", Some(recorder.health().is_ok().into())),
            ("record_bytes", "The size of the record's file", recorder.bytes().ok()),
            ("record_entries", "Entries in the record", progress.map(|progress| progress.total)),
            ("indexed_entries", "Entries that search covers", progress.map(|progress| progress.indexed)),
        ] {
            value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value as i64)));
        }
        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }
}
