//! What the record says of a call, and of the rules and the scripts that it names.

use std::collections::{BTreeMap, HashMap};

use creel_effects::{Facts, Places, Question};
use creel_policy::gates::Inputs;
use creel_policy::{Call, Sources, Verdict};
use creel_store::Entry;
use serde::Deserialize;

use crate::{Disk, kind};

/// Past this they are forgotten, and calls that need one are counted as incomplete.
const MAX_SCRIPT_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Past {
    /// By hash.
    policies: HashMap<String, Setting>,
    assumed: Option<Setting>,
    scripts: HashMap<String, String>,
    script_bytes: usize,
}

/// The rules of one time, and the machine that they were on.
pub(super) struct Setting {
    /// Tells it from others.
    pub(super) key: String,
    /// `None` if only the places are known.
    pub(super) sources: Option<Sources>,
    pub(super) places: Places,
}

#[derive(Deserialize)]
pub(super) struct Recorded {
    #[serde(flatten)]
    pub(super) call: Call,
    /// `None` for a call that was never checked.
    #[serde(skip)]
    pub(super) seq: Option<u64>,
    #[serde(skip)]
    pub(super) time_ms: i64,
    #[serde(default)]
    pub(super) redacted: bool,
    pub(super) verdict: Verdict,
    pub(super) result: String,
    pub(super) rule: String,
    pub(super) hold: Option<String>,
    policy: String,
    #[serde(default)]
    facts: Vec<(Question, String, String)>,
    pub(super) gates: Option<Gated>,
    #[serde(default)]
    pub(super) effects: Vec<Named>,
}

#[derive(Deserialize)]
pub(super) struct Gated {
    pub(super) inputs: Inputs,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) kind: String,
    pub(super) object: String,
}

/// The answers that a call got.
pub(super) struct Answers<'a> {
    given: Option<BTreeMap<(Question, &'a str), &'a str>>,
    /// Answers in their place whether a host is listed.
    lists: Option<&'a dyn Facts>,
}

impl Past {
    pub(super) fn note(&mut self, entry: &Entry) {
        #[derive(Deserialize)]
        struct Policy {
            policy: String,
            places: Places,
            #[serde(flatten)]
            sources: Sources,
        }
        #[derive(Deserialize)]
        struct Script {
            script: String,
            text: String,
        }
        let body = entry.body().unwrap_or_default();
        if entry.kind == kind::POLICY
            && let Ok(Policy { policy, places, sources }) = serde_json::from_str(body)
        {
            self.policies.insert(policy.clone(), Setting { key: policy, sources: Some(sources), places });
        } else if entry.kind == kind::SCRIPT
            && let Ok(Script { script, text }) = serde_json::from_str(body)
            && !self.scripts.contains_key(&script)
        {
            self.script_bytes += text.len();
            if self.script_bytes > MAX_SCRIPT_BYTES {
                (self.scripts, self.script_bytes) = (HashMap::new(), text.len());
            }
            self.scripts.insert(script, text);
        }
    }

    pub(super) fn assume(&mut self, places: Places) {
        self.assumed = Some(Setting { key: serde_json::json!(places).to_string(), sources: None, places });
    }

    pub(super) fn assumes(&self, places: &Places) -> bool {
        self.assumed.as_ref().is_some_and(|assumed| assumed.places == *places)
    }

    pub(super) fn read(&self, entry: &Entry) -> Option<Recorded> {
        Some(Recorded {
            seq: Some(entry.seq),
            time_ms: entry.time_ms,
            ..serde_json::from_str(entry.body()?).ok()?
        })
    }

    pub(super) fn setting(&self, recorded: &Recorded) -> Option<&Setting> {
        self.policies.get(&recorded.policy).or(self.assumed.as_ref())
    }

    /// `None` if the text of a script is not to be had.
    pub(super) fn answers<'a>(
        &'a self,
        recorded: &'a Recorded,
        lists: Option<&'a dyn Facts>,
    ) -> Option<Answers<'a>> {
        let answer = |(question, subject, answer): &'a (Question, String, String)| {
            let answer = if *question == Question::Script { self.scripts.get(answer)? } else { answer };
            Some(((*question, subject.as_str()), answer.as_str()))
        };
        let given = recorded.facts.iter().map(answer).collect::<Option<_>>()?;
        Some(Answers { given: recorded.seq.map(|_| given), lists })
    }
}

impl Recorded {
    pub(super) fn unchecked(call: Call, time_ms: i64) -> Self {
        let (verdict, result) = (Verdict::Allow, "permitted".into());
        let (seq, redacted, rule, hold, policy, facts, gates, effects) = Default::default();
        Self { call, seq, time_ms, redacted, verdict, result, rule, hold, policy, facts, gates, effects }
    }

    pub(super) fn is_held(&self) -> bool {
        self.result == "held"
    }
}

impl Facts for Answers<'_> {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        match (&self.given, self.lists) {
            (_, Some(lists)) if question == Question::Listed => lists.ask(question, subject),
            (Some(given), _) => given.get(&(question, subject)).map(|answer| (*answer).into()),
            (None, _) => Disk.ask(question, subject),
        }
    }
}
