//! What a replay has found.

use creel_policy::Verdict;
use creel_record::redact_text;
use jiff::Timestamp;
use serde::Serialize;

use super::recorded::Recorded;
use crate::summary;

const MAX_EXAMPLES: usize = 3;
const MAX_EXAMPLE_BYTES: usize = 300;

/// Each of `calls` is unchanged, in a group, incomplete or unreproduced.
#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    pub calls: u64,
    pub unchanged: u64,
    /// By the rule that would stop them, or would be stricter. The largest group is first.
    pub stopped: Vec<Group>,
    /// By the rule that stopped them.
    pub allowed: Vec<Group>,
    /// They need a script, a reading or rules that the record does not have.
    pub incomplete: u64,
    /// Their own rules do not give their verdict again, so another says nothing.
    pub unreproduced: u64,
    /// So many were judged with a secret taken out.
    pub redacted: u64,
    /// Decisions with no body, which are not among `calls`.
    pub erased: u64,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub rule: String,
    pub calls: u64,
    /// The latest that differ from one another.
    pub examples: Vec<Example>,
    #[serde(skip)]
    pub(super) is_stricter: bool,
}

#[derive(Debug, Serialize)]
pub struct Example {
    /// Of its entry, if it has one.
    pub seq: Option<u64>,
    pub time: Timestamp,
    pub tool: String,
    pub summary: String,
    pub before: Verdict,
    pub after: Verdict,
}

impl Replayed {
    /// One sentence.
    pub fn headline(&self) -> String {
        let sum = |groups: &[Group]| groups.iter().map(|group| group.calls).sum::<u64>();
        let (calls, noun) = (self.calls, if self.calls == 1 { "call" } else { "calls" });
        match (sum(&self.stopped), sum(&self.allowed)) {
            _ if calls == 0 => "There are no calls to replay.".into(),
            (0, 0) => format!("Of {calls} {noun}, none would get another verdict."),
            (stopped, allowed) => {
                format!("Of {calls} {noun}, {stopped} would be newly stopped and {allowed} newly allowed.")
            }
        }
    }

    /// A sentence for each kind of call that says less than the others.
    pub fn caveats(&self) -> Vec<String> {
        let all = [
            (self.erased, "Left out, as their bodies were erased or not shared"),
            (
                self.incomplete,
                "Left out, as they need a script, a reading or rules that the record does not have",
            ),
            (
                self.unreproduced,
                "Left out, as their own rules no longer give their verdict, perhaps through redaction or a newer Creel",
            ),
            (self.redacted, "Judged with a secret taken out, which may change a verdict"),
        ];
        all.into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, words)| format!("{words}: {count}."))
            .collect()
    }
}

impl Group {
    pub(super) fn new(rule: String, is_stricter: bool) -> Self {
        Self { rule, calls: 0, examples: Vec::new(), is_stricter }
    }

    pub(super) fn add(
        &mut self,
        Recorded { call, seq, time_ms, .. }: &Recorded,
        before: Verdict,
        after: Verdict,
    ) {
        let text = call
            .wants
            .as_ref()
            .map_or_else(|| summary(&call.params), |wants| format!("a command wants to {wants}"));
        // One from a transcript has not been redacted.
        let text = if seq.is_some() { text } else { redact_text(&text).into_owned() };
        let summary = text[..text.floor_char_boundary(MAX_EXAMPLE_BYTES)].to_owned();
        self.examples.retain(|example| example.summary != summary);
        let time = Timestamp::from_millisecond(*time_ms).unwrap_or_default();
        self.examples.insert(0, Example { seq: *seq, time, tool: call.tool.clone(), summary, before, after });
        self.examples.truncate(MAX_EXAMPLES);
        self.calls += 1;
    }
}
