//! Which sessions a call may read from, or write to unasked.

use creel_policy::Call;
use creel_policy::flow::{Mark, Marks};
use creel_store::{Audience, Batch, Result, Session, Speaker};

use crate::Guard;

/// Sessions are judged by their roots: a subagent belongs to the conversation that started it.
pub struct Circle {
    /// The key of the caller's root.
    own: String,
    audience: Audience,
    /// The client says who is behind this turn. A heartbeat's reply, for one, may go anywhere.
    is_known: bool,
}

impl Circle {
    pub fn is_own(&self, root: &Session) -> bool {
        root.key == self.own
    }

    pub fn may_read(&self, root: &Session) -> bool {
        let is_owners_group = root.audience.is_group() && self.is_owners();
        self.is_own(root) || self.is_known && (is_owners_group || self.audience.is_kindred(&root.audience))
    }

    /// The first entry that it may read. Where people share a session, its earlier conversations may be someone else's.
    pub fn start(&self) -> u64 {
        let is_whole = self.is_known && self.audience.is_private() || self.audience.is_group();
        if is_whole { 0 } else { self.audience.last_end }
    }

    fn is_owners(&self) -> bool {
        self.audience.is_private() && !self.audience.has_guest()
    }
}

impl Guard {
    /// `None` for a call with no session.
    pub fn circle(&self, call: &Call) -> Result<Option<Circle>> {
        let Some(top) = self.sessions.lineage(call.session.as_deref()).pop() else { return Ok(None) };
        self.recorder.flush()?;
        let root = self.recorder.index().root(&top)?;
        let (own, mut audience) = root.map_or((top, Audience::default()), |root| (root.key, root.audience));
        let (sender, is_owner) = (call.sender.as_deref(), call.owner == Some(true));
        if call.parent.is_none() {
            audience.meet(Speaker {
                sender,
                channel: call.channel.as_deref(),
                is_owner,
                is_group: call.is_group,
            });
        }
        // An index that lags may not know yet who else has spoken.
        let is_current = self.recorder.index().progress()?.is_complete();
        // A subagent may count as its client's owner, whoever started it.
        let is_named = sender.is_some() || is_owner && call.parent.is_none();
        Ok(Some(Circle { own, audience, is_known: is_current && is_named }))
    }

    /// Whether a message to that session stays with the person behind the call. Only the owner learns that there is none.
    pub(crate) fn is_kindred(&self, call: &Call, session: &str) -> Result<bool> {
        let Some(circle) = self.circle(call)? else { return Ok(false) };
        Ok(match self.recorder.index().root(session)? {
            Some(root) => circle.is_own(&root) || circle.audience.is_kindred(&root.audience),
            None => circle.is_owners(),
        })
    }

    /// For a session that is shown what was said in the conversation `root`.
    pub fn take_conversation(&self, session: &str, root: &Session) -> Result<()> {
        if !self.settings(|settings| settings.flow.track) {
            return Ok(());
        }
        let mark = |age| Mark::new(&format!("the session {}", root.key), age);
        let mut marks = self.histories.of(Some(&root.key), None, None).marks;
        // Its marks fade, and its record does not. What is left is a lowered mark, as on a file.
        let lasting = root.audience.was_untrusted.then(|| mark(1));
        let untrusted = root.audience.has_guest().then(|| mark(0)).or(lasting);
        marks.add(Marks { untrusted, private: Some(mark(0)), ..Marks::default() });
        self.mark(session, marks, Batch::new())
    }
}
