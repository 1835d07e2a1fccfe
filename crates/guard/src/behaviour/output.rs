//! Full recording: what tools gave back, when `record.output` is on.

use std::collections::VecDeque;

use creel_policy::{Call, Decision};
use creel_record::redact_text;
use creel_store::Result;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use crate::entries::kind;
use crate::{Guard, MASK, Trace, mask_links};

/// Of one text. A longer one keeps its start and its end, where a command says what went wrong.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// More than run at once.
const MAX_AWAITED: usize = 256;

/// The permitted calls whose results have not come by yet, the latest first.
#[derive(Default)]
pub(super) struct Awaited(Mutex<VecDeque<Source>>);

#[derive(Serialize)]
struct Source {
    decision: u64,
    call_id: String,
    session: Option<String>,
    sender: Option<String>,
    /// The call was let show a credential, which no pattern can be trusted to find.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    withheld: bool,
}

impl Awaited {
    /// Whether a result may hold a credential that its call was let show. With no id, any of the session's may.
    pub(super) fn is_withheld(&self, session: &str, call_id: Option<&str>) -> bool {
        self.0.lock().iter().any(|source| {
            source.withheld
                && source.session.as_deref() == Some(session)
                && call_id.is_none_or(|id| id == source.call_id)
        })
    }

    pub(super) fn forget(&self, is_chosen: impl Fn(Option<&String>, Option<&String>) -> bool) {
        self.0.lock().retain(|source| !is_chosen(source.session.as_ref(), source.sender.as_ref()));
    }
}

impl Guard {
    pub(crate) fn await_output(&self, call: &Call, trace: &Trace, decision: &Decision, entry: u64) {
        let Some(call_id) = trace.call_id.clone().filter(|_| call.wants.is_none()) else { return };
        let (session, sender) = (call.session.clone(), call.sender.clone());
        let mut awaited = self.behaviour.awaited.0.lock();
        awaited.truncate(MAX_AWAITED);
        awaited.push_front(Source {
            decision: entry,
            call_id,
            session,
            sender,
            withheld: decision.shows_credential(),
        });
    }

    /// For a result on its way to the model. `is_own` knows the ids of the calls that it stands for.
    pub fn record_output(
        &self,
        tool: &str,
        is_own: impl Fn(&str) -> bool,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        if !self.settings(|settings| settings.record.output) {
            return Ok(());
        }
        let mut awaited = self.behaviour.awaited.0.lock();
        let (own, others): (VecDeque<_>, _) = awaited.drain(..).partition(|source| is_own(&source.call_id));
        *awaited = others;
        drop(awaited);
        // Two sessions may use one id at once. Under the wrong one, the text would escape an erasure.
        let is_certain = |latest: &&Source| own.iter().all(|source| source.session == latest.session);
        let Some(source) = own.front().filter(is_certain) else { return Ok(()) };
        let mut entry = json!(source);
        entry["tool"] = tool.into();
        if own.iter().any(|source| source.withheld) {
            entry["withheld"] = true.into();
        } else {
            self.put_text(&mut entry, &text());
        }
        self.note(kind::OUTPUT, source.session.as_deref(), entry)
    }

    /// Sets `text`, and `cut` if bytes were left out. Secrets go first, since half of one would not be found.
    pub(super) fn put_text(&self, entry: &mut serde_json::Value, text: &str) {
        let text = self.cleaned(text);
        entry["text"] = if text.len() > MAX_TEXT_BYTES {
            let head = text.floor_char_boundary(MAX_TEXT_BYTES * 3 / 4);
            let tail = text.ceil_char_boundary(text.len() - MAX_TEXT_BYTES / 4);
            entry["cut"] = (tail - head).into();
            [&text[..head], "\n[…]\n", &text[tail..]].concat().into()
        } else {
            text.into()
        };
    }

    /// Without known secrets in any spelling, answer links, and what looks like a secret.
    pub fn cleaned(&self, text: &str) -> String {
        let text = self.without_spellings(self.without_secrets(text).unwrap_or_else(|| text.into()), MASK);
        redact_text(&mask_links(&text).unwrap_or(text)).into_owned()
    }
}
