//! What each session has been through: its marks, what its owner named, and its refusals.

mod files;
mod memory;
mod named;
mod recall;
mod risk;
mod taking;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use creel_policy::flow::{History, Marks, destination};
use creel_store::{Batch, Erase, Recorder, Result};
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::files::MarkedFiles;
use self::memory::Memory;
use self::named::Named;
pub(crate) use self::recall::Recall;
use self::risk::Risk;
use crate::Guard;
use crate::entries::{body, kind};
use crate::recency::cutoff;

const SPACE: &str = "marks";
/// Far more than are in use at once. Past it, the tenth that was used longest ago is forgotten.
const MAX_SESSIONS: usize = 10_000;
/// Of words and refusals. Past it, the sessions that were used longest ago lose theirs, as at a restart.
const MAX_MEMORY_BYTES: usize = 4 << 20;

pub(crate) struct Histories {
    sessions: Mutex<HashMap<String, Box<Session>>>,
    files: MarkedFiles,
    named: Named,
    results: taking::Awaited,
    agent_risks: RwLock<HashMap<String, u8>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Session {
    #[serde(flatten)]
    marks: Marks,
    /// When its marks last changed.
    #[serde(default)]
    used: Timestamp,
    /// Its latest activity since the daemon started.
    #[serde(skip)]
    seen: Option<Instant>,
    /// The hosts of the git remotes that it added under a mark, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    remotes: BTreeMap<String, String>,
    /// It has taken after its parent.
    #[serde(default)]
    is_adopted: bool,
    #[serde(skip)]
    is_stored: bool,
    #[serde(skip)]
    invites_change: bool,
    #[serde(skip)]
    risk: Risk,
    /// Shared with its subagents.
    #[serde(skip)]
    memory: Arc<Mutex<Memory>>,
}

/// For a person.
#[derive(Serialize, Deserialize)]
pub struct SessionMarks {
    pub session: String,
    #[serde(flatten)]
    pub marks: Marks,
    pub risk: u8,
}

impl Histories {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self {
            sessions: Mutex::new(crate::stored::all(recorder, SPACE)?),
            files: MarkedFiles::open(recorder)?,
            named: Named::open(recorder)?,
            results: taking::Awaited::default(),
            agent_risks: RwLock::default(),
        })
    }

    /// A client may name a subagent's parent only after its first prompt, so it takes after that whenever it is first named.
    fn with<T>(&self, key: &str, parent: Option<&str>, work: impl FnOnce(&mut Session) -> T) -> T {
        let mut sessions = self.sessions.lock();
        if let Some(session) = sessions.get_mut(key).filter(|session| session.is_adopted || parent.is_none())
        {
            return work(session);
        }
        let inherited = parent.and_then(|parent| sessions.get(parent));
        let inherited =
            inherited.map(|parent| (parent.marks.clone(), parent.memory.clone(), parent.remotes.clone()));
        let session = sessions.entry(key.into()).or_insert_with(|| {
            Box::new(Session { used: Timestamp::now(), seen: Some(Instant::now()), ..Session::default() })
        });
        session.is_adopted = parent.is_some();
        if let Some((marks, memory, remotes)) = inherited {
            session.marks.add(marks);
            (session.memory, session.remotes, session.is_stored) = (memory, remotes, false);
        }
        work(session)
    }

    pub(crate) fn of(&self, session: Option<&str>, parent: Option<&str>, agent: Option<&str>) -> History {
        let agent_risk = agent.and_then(|agent| self.agent_risks.read().get(agent).copied()).unwrap_or(0);
        let own = |session: &mut Session| {
            session.seen = Some(Instant::now());
            History {
                marks: session.marks.clone(),
                invites_change: session.invites_change,
                was_denied: session.risk.was_denied(),
                risk: session.risk.level(),
                agent_risk,
            }
        };
        session
            .map_or_else(|| History { agent_risk, ..History::default() }, |key| self.with(key, parent, own))
    }

    pub(crate) fn set_agent_risk(&self, agent: &str, risk: u8) {
        match risk {
            0 => self.agent_risks.write().remove(agent),
            _ => self.agent_risks.write().insert(agent.into(), risk),
        };
    }

    fn memory(&self, session: &str) -> Arc<Mutex<Memory>> {
        self.with(session, None, |session| session.memory.clone())
    }

    /// Stores the session's marks if `change` says that they have changed.
    fn change(&self, key: &str, batch: &mut Batch, change: impl FnOnce(&mut Session) -> bool) {
        self.with(key, None, |session| {
            if change(session) {
                session.used = Timestamp::now();
                match session.marks == Marks::default() {
                    true => batch.delete(SPACE, key),
                    false => batch.put(SPACE, key, json!(session).to_string()),
                };
            }
        });
    }

    pub(crate) fn forget(&self, batch: &mut Batch, is_chosen: impl Fn(&str) -> bool) {
        for (key, _) in self.sessions.lock().extract_if(|key, _| is_chosen(key)) {
            batch.delete(SPACE, &key);
        }
    }

    /// The marks stay, but no longer say where they came from.
    pub(crate) fn erase(&self, batch: &mut Batch, selector: &Erase) {
        if let Erase::Session(session) = selector {
            self.files.clear(batch, session);
            return self.forget(batch, |key| key == session);
        }
        let marked: Vec<String> = self.sessions.lock().keys().cloned().collect();
        for key in marked {
            self.change(&key, batch, |session| session.marks.blank("erased entries"));
        }
    }

    pub(crate) fn prune(&self, recorder: &Recorder) -> Result<()> {
        let (mut sessions, mut batch) = (self.sessions.lock(), Batch::new());
        let recencies = sessions.values().map(|session| session.recency());
        if let Some(last) = cutoff(recencies, MAX_SESSIONS, MAX_SESSIONS * 9 / 10) {
            sessions
                .extract_if(|_, session| session.recency() <= last)
                .for_each(|(key, _)| _ = batch.delete(SPACE, &key));
        }
        let mut sized: Vec<_> = sessions.values_mut().map(|session| (session.bytes(), session)).collect();
        sized.retain(|(bytes, _)| *bytes > 0);
        sized.sort_unstable_by_key(|(_, session)| Reverse(session.recency()));
        let mut total = 0;
        for (bytes, session) in sized {
            total += bytes;
            if total > MAX_MEMORY_BYTES {
                session.memory = Arc::default();
                session.risk.forget_refusals();
            }
        }
        drop(sessions);
        self.files.prune(&mut batch);
        if batch.is_empty() { Ok(()) } else { recorder.commit_later(batch) }
    }
}

impl Session {
    fn recency(&self) -> (Option<Instant>, Timestamp) {
        (self.seen, self.used)
    }

    fn bytes(&self) -> usize {
        let shared = self.memory.try_lock().map_or(0, |memory| memory.bytes());
        shared.div_ceil(Arc::strong_count(&self.memory)) + self.risk.bytes()
    }
}

impl Guard {
    /// The sessions that have a mark or a risk, latest first.
    pub fn marks(&self) -> Vec<SessionMarks> {
        let sessions = self.histories.sessions.lock();
        let mut all: Vec<_> = sessions
            .iter()
            .filter(|(_, one)| one.marks.untrusted.is_some() || one.risk.level() > 0)
            .collect();
        all.sort_by_key(|(_, session)| Reverse(session.used));
        all.into_iter()
            .map(|(key, one)| SessionMarks {
                session: key.clone(),
                marks: one.marks.clone(),
                risk: one.risk.level(),
            })
            .collect()
    }

    /// The session's marks and risk go, and so do the marks on the files that it wrote.
    pub fn clear_marks(&self, session: &str, by: &str, via: &str) -> Result<()> {
        let mut batch = Batch::new();
        self.histories.files.clear(&mut batch, session);
        self.histories.forget(&mut batch, |key| key == session);
        let entry = json!({ "session": session, "mark": "cleared", "by": by, "via": via });
        batch.entry(kind::MARK, Some(session), body(entry));
        self.recorder().commit(batch).map(drop)
    }

    /// The chats that a client's settings give as its owner's.
    pub fn note_owners(&self, owners: &[String]) -> Result<()> {
        let mut batch = Batch::new();
        owners
            .iter()
            .take(100)
            .for_each(|owner| self.histories.named.add(self.recorder(), &mut batch, &destination(owner)));
        if batch.is_empty() { Ok(()) } else { self.recorder().commit_later(batch) }
    }

    /// For the rules that match `agent-risk`.
    pub(crate) fn set_agent_risk(&self, agent: &str, risk: u8) {
        self.histories.set_agent_risk(agent, risk);
    }
}

#[cfg(test)]
mod tests {
    use creel_policy::flow::Mark;

    use super::*;

    #[test]
    fn a_session_in_use_keeps_its_marks_and_words_while_idle_ones_give_way() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let recorder = Recorder::open(folder.path())?;
        let histories = Histories::open(&recorder)?;
        let words: Vec<String> = (0..200).map(|number| format!("word{number}")).collect();
        let begin = |key: &str| {
            histories.with(key, None, |session| session.marks.untrusted = Some(Mark::new("a page", 0)));
            histories.memory(key).lock().private.add(&words);
        };
        begin("main");
        (0..MAX_SESSIONS + 10).for_each(|number| begin(&number.to_string()));
        histories.of(Some("main"), None, None);
        histories.prune(&recorder)?;

        let sessions = histories.sessions.lock();
        let has_words = |key: &str| sessions[key].memory.lock().private.has("word7");
        assert!(sessions["main"].marks.untrusted.is_some() && has_words("main"));
        assert!(!sessions.contains_key("0") && !has_words("2000") && has_words("10000"));
        assert!(sessions.values().map(|session| session.bytes()).sum::<usize>() <= MAX_MEMORY_BYTES);
        Ok(())
    }
}
