//! Rules that would have spared a person the same question, and the hosts that commands really use.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use creel_effects::{Host, Scope, hole};
use creel_policy::confine::Wanted;
use creel_policy::{Translate, Verdict};
use creel_record::redact_text;
use creel_store::Entry;
use serde::{Deserialize, Serialize};

use super::recorded::{Past, Recorded};
use super::side::Side;
use super::{Replay, Replayed, Rulings};
use crate::{Answer, kind};

const MAX_SUGGESTIONS: usize = 20;
const MAX_HOSTS: usize = 500;
/// Of the stopped calls that a suggestion is replayed on. The earliest give way.
const MAX_REPLAYED_BYTES: usize = 32 << 20;

#[derive(Debug, Serialize)]
pub struct Suggestion {
    /// A sentence.
    pub why: String,
    /// `[[rule]]` tables.
    pub rules: String,
    /// Of the calls that were not simply allowed, since no other can change.
    pub replay: Replayed,
}

#[derive(Deserialize)]
struct Answered {
    hold: String,
    answer: String,
    via: Option<String>,
}

#[derive(Default)]
struct History {
    past: Past,
    /// The latest decisions that were not `allow`.
    stopped: VecDeque<Entry<'static>>,
    stopped_bytes: usize,
    /// By hold, while it waits.
    held: HashMap<String, Recorded>,
    /// How many approvals each rule would have spared.
    approved: BTreeMap<String, u64>,
    denied: Vec<Recorded>,
    /// With how many permitted calls reached each.
    hosts: BTreeMap<String, u64>,
}

/// `entries` are the answers and what a replay reads. A rule needs `least` approvals, and a host as many calls.
pub fn suggest(
    entries: impl Iterator<Item = Entry<'static>>,
    translate: Translate,
    now: &Rulings,
    least: u64,
) -> Vec<Suggestion> {
    let side = |rulings: Rulings| Side::new(rulings, translate, None);
    let (current, mut history) = (side(now.clone()), History::default());
    entries.for_each(|entry| history.take(entry, &current));
    let History { mut past, mut stopped, approved, denied, hosts, .. } = history;
    let mut repeated: Vec<(String, u64)> =
        approved.into_iter().filter(|(_, count)| *count >= least).collect();
    repeated.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut drafts: Vec<(String, String)> = repeated
        .into_iter()
        .map(|(rules, count)| (format!("A person approved this {count} times."), rules))
        .collect();

    let refused: BTreeSet<String> = denied.iter().flat_map(hosts_of).collect();
    let used =
        hosts.iter().filter(|(host, count)| **count >= least && !refused.contains(*host)).take(MAX_HOSTS);
    let used: Vec<String> = used.map(|(host, _)| format!("  \"{host}\",\n")).collect();
    let allow_list = format!(
        "[[rule]]\nname = \"observed-hosts\"\nverdict = \"allow\"\nbuilt-in = \"new-host\"\nhost = [\n{}]\n",
        used.concat()
    );
    let why = "Commands have used these hosts. With this rule and `sandbox.network = \"filtered\"`, a first contact with any other is asked.";
    let has_list =
        matches!(now, Rulings::Given(sources, _) if sources.settings.contains("\"observed-hosts\""));

    // Lifting even one stop of a denied call would be proposing a part of it.
    let lifts_denied = |rules: &str| {
        let with = side(now.with_rules(rules));
        let weight = |side: &Side, call| {
            side.decide(call, &past).map(|decision| (decision.ruling.verdict, decision.stops().count()))
        };
        denied.iter().any(|call| match weight(&with, call).zip(weight(&current, call)) {
            Some((after, before)) => after < before,
            None => rules.contains(&format!("\"{}\"", call.rule)),
        })
    };
    drafts = drafts.into_iter().filter(|(_, rules)| !lifts_denied(rules)).take(MAX_SUGGESTIONS).collect();
    drafts.extend(
        (!used.is_empty() && !has_list && !lifts_denied(&allow_list)).then(|| (why.into(), allow_list)),
    );
    let replayed = |(why, rules): (String, String)| {
        let mut replay = Replay::new(translate, None, Some(now.clone()), now.with_rules(&rules));
        std::mem::swap(&mut replay.past, &mut past);
        stopped.make_contiguous().chunks(Replay::ENTRIES_AT_ONCE).for_each(|some| replay.take(some));
        std::mem::swap(&mut replay.past, &mut past);
        Suggestion { why, rules, replay: replay.finish() }
    };
    drafts.into_iter().map(replayed).collect()
}

impl History {
    fn take(&mut self, entry: Entry<'static>, current: &Side) {
        if entry.kind == kind::ANSWER {
            let Some(Answered { hold, answer, via }) =
                entry.body().and_then(|body| serde_json::from_str(body).ok())
            else {
                return;
            };
            let is_persons = via.as_deref() != Some(Answer::REVIEWER);
            match self.held.remove(&hold).filter(|_| is_persons) {
                Some(call) if answer == "approved" => self.count_approval(&call, current),
                Some(call) if answer == "denied" => self.denied.push(call),
                _ => {}
            }
        } else if entry.kind != kind::DECISION {
            self.past.note(&entry);
        } else if let Some(call) = self.past.read(&entry) {
            // Where a session went after a suspected injection is not the owner's habit.
            if call.result == "permitted" && call.call.history.marks.injected.is_none() {
                hosts_of(&call).into_iter().for_each(|host| *self.hosts.entry(host).or_default() += 1);
            }
            if call.verdict != Verdict::Allow {
                self.keep_stopped(entry);
            }
            self.held.extend(call.hold.clone().filter(|_| call.is_held()).map(|hold| (hold, call)));
        }
    }

    fn count_approval(&mut self, approved: &Recorded, current: &Side) {
        let rules = current
            .with_machine(approved, &self.past, |policy, machine| policy.proposal(&approved.call, machine));
        // A rule is no place for a secret, nor for the mark that one has left.
        if let Some(rules) =
            rules.flatten().filter(|rules| !approved.redacted && redact_text(rules) == **rules)
        {
            *self.approved.entry(rules).or_default() += 1;
        }
    }

    fn keep_stopped(&mut self, entry: Entry<'static>) {
        let bytes = |entry: &Entry| entry.body().map_or(0, str::len);
        self.stopped_bytes += bytes(&entry);
        self.stopped.push_back(entry);
        while self.stopped_bytes > MAX_REPLAYED_BYTES
            && let Some(earliest) = self.stopped.pop_front()
        {
            self.stopped_bytes -= bytes(&earliest);
        }
    }
}

/// The public hosts that a command names, or that its sandbox has seen.
fn hosts_of(Recorded { call, effects, .. }: &Recorded) -> BTreeSet<String> {
    let wanted = call.wants.iter().filter(|wants| wants.wanted == Wanted::Host).map(|wants| &wants.object);
    let named = effects.iter().filter(|effect| effect.kind == "reach").map(|effect| &effect.object);
    let is_plain = |name: &String| {
        hole::is_known(name)
            && name.contains('.')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
    };
    wanted
        .chain(named)
        .filter_map(|text| Host::of(text))
        .filter(|host| host.scope == Scope::Public)
        .map(|host| host.name)
        .filter(is_plain)
        .collect()
}
