//! Who is behind each session. A subagent's calls name nobody, so they take after its parent.

use std::collections::{HashMap, HashSet};

use creel_store::{Batch, Error, Recorder, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Hold;
use crate::entries::{body, kind};
use crate::recency::cutoff;

/// Far more than run at once. Past it, the half that was used longest ago is forgotten.
const MAX_SESSIONS: usize = 10_000;
/// So many keep their latest prompt, which a hold shows.
const MAX_PROMPTS: usize = 500;
/// Each table that is kept by session has its key.
pub(crate) const MAX_NAME_BYTES: usize = 2048;
const MAX_GENERATIONS: usize = 64;
const SPACE: &str = "subagent";

pub(crate) struct Sessions(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Each with the tick of its last use.
    origins: HashMap<String, (Origin, u64)>,
    tick: u64,
    /// The owner has let these run unknown code unconfined.
    trusted: HashSet<String>,
    /// For a session that a late approval wakes, the sender and the channel whose work goes on.
    resumed: HashMap<String, (Option<String>, Option<String>)>,
}

/// It is stored for subagents, so fields may be added but not changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) parent: Option<String>,
    pub(crate) sender: Option<String>,
    pub(crate) channel: Option<String>,
    /// The turn in which this was so. In a group chat, the next may be someone else's.
    #[serde(skip)]
    pub(crate) run_id: Option<String>,
    /// The latest prompt, as a hold shows it.
    #[serde(skip)]
    pub(crate) asked: Option<String>,
}

impl Sessions {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        let stored: Vec<(String, Origin)> = crate::stored::all(recorder, SPACE)?;
        let origins = stored.into_iter().map(|(session, origin)| (session, (origin, 0)));
        Ok(Self(Mutex::new(Table { origins: origins.collect(), ..Table::default() })))
    }

    /// Notes what the client says of a session's present turn, and gives who is behind it.
    pub(crate) fn meet(&self, recorder: &Recorder, session: &str, mut told: Origin) -> Result<Origin> {
        let names = [&told.parent, &told.sender, &told.channel, &told.run_id];
        let longest = names.into_iter().flatten().map(String::len).fold(session.len(), usize::max);
        if longest > MAX_NAME_BYTES {
            return Err(Error::LongName(longest, MAX_NAME_BYTES));
        }
        let mut table = self.0.lock();
        let is_new_turn =
            |table: &Table| table.origins.get(session).is_none_or(|(known, _)| known.run_id != told.run_id);
        if !table.resumed.is_empty()
            && is_new_turn(&table)
            && let Some(resumed) = table.resumed.remove(session).filter(|_| told.sender.is_none())
        {
            (told.sender, told.channel) = resumed;
        }
        let still_holds =
            |known: &&Origin| known.parent.is_some() || known.run_id.is_some() && known.run_id == told.run_id;
        let known = table.origins.get(session).map(|(origin, _)| origin).filter(still_holds);
        let is_new_child = told.parent.is_some() && known.is_none_or(|known| known.parent.is_none());
        let known = known.filter(|_| !is_new_child);
        let inherited =
            known.or_else(|| Some(&table.origins.get(told.parent.as_ref()?)?.0)).cloned().unwrap_or_default();
        let origin = Origin {
            parent: told.parent.or(inherited.parent),
            // The channel goes with the sender, since a subagent's own is only the client's internal one.
            channel: if told.sender.is_some() { told.channel } else { inherited.channel.or(told.channel) },
            sender: told.sender.or(inherited.sender),
            run_id: told.run_id,
            asked: told.asked.or_else(|| table.origins.get(session)?.0.asked.clone()),
        };
        let mut batch = table.keep(session, origin.clone());
        drop(table);
        if is_new_child {
            let mut entry = json!(origin);
            entry["session"] = session.into();
            batch.entry(kind::SPAWN, Some(session), body(entry)).put(
                SPACE,
                session,
                json!(origin).to_string(),
            );
        }
        if !batch.is_empty() {
            recorder.commit_later(batch)?;
        }
        Ok(origin)
    }

    pub(crate) fn forget(
        &self,
        recorder: &Recorder,
        is_chosen: impl Fn(&String, &Origin) -> bool,
    ) -> Result<()> {
        let mut batch = Batch::new();
        self.0.lock().origins.values_mut().for_each(|(origin, _)| origin.asked = None);
        for (session, _) in
            self.0.lock().origins.extract_if(|session, (origin, _)| is_chosen(session, origin))
        {
            batch.delete(SPACE, &session);
        }
        recorder.commit(batch).map(drop)
    }

    pub(crate) fn prune(&self) {
        let mut table = self.0.lock();
        let asking: Vec<_> =
            table.origins.values_mut().filter(|(origin, _)| origin.asked.is_some()).collect();
        let last = cutoff(asking.iter().map(|(_, used)| *used), MAX_PROMPTS, MAX_PROMPTS);
        asking
            .into_iter()
            .filter(|(_, used)| Some(*used) <= last)
            .for_each(|(origin, _)| origin.asked = None);
    }

    pub(crate) fn trust(&self, session: &str) {
        self.0.lock().trusted.insert(session.into());
    }

    pub(crate) fn distrust(&self, session: &str) {
        self.0.lock().trusted.remove(session);
    }

    pub(crate) fn resume(&self, hold: &Hold) {
        if let (Some(session), Some(_), None) = (&hold.session, &hold.sender, &hold.parent) {
            self.0.lock().resumed.insert(session.clone(), (hold.sender.clone(), hold.channel.clone()));
        }
    }

    pub(crate) fn knows(&self, session: &str) -> bool {
        self.0.lock().origins.contains_key(session)
    }

    pub(crate) fn is_trusted(&self, session: &str) -> bool {
        self.0.lock().trusted.contains(session)
    }

    /// The session, then the one that started it, and so on.
    pub(crate) fn lineage(&self, session: Option<&str>) -> Vec<String> {
        let table = self.0.lock();
        let parent = |session: &String| table.origins.get(session)?.0.parent.clone();
        std::iter::successors(session.map(str::to_owned), parent).take(MAX_GENERATIONS).collect()
    }

    /// A subagent's own prompt is a model's, so a person's is further up.
    pub(crate) fn asked(&self, session: Option<&str>) -> Option<String> {
        let lineage = self.lineage(session);
        let table = self.0.lock();
        lineage.iter().rev().find_map(|session| table.origins.get(session)?.0.asked.clone())
    }

    pub(crate) fn sender(&self, session: Option<&str>) -> Option<String> {
        self.0.lock().origins.get(session?)?.0.sender.clone()
    }
}

impl Table {
    /// Gives the changes that forget what no longer fits.
    fn keep(&mut self, session: &str, origin: Origin) -> Batch {
        self.tick += 1;
        self.origins.insert(session.into(), (origin, self.tick));
        let mut batch = Batch::new();
        if let Some(middle) =
            cutoff(self.origins.values().map(|(_, used)| *used), MAX_SESSIONS, MAX_SESSIONS / 2)
        {
            let forgotten = self.origins.extract_if(|_, (_, used)| *used <= middle);
            forgotten
                .filter(|(_, (origin, _))| origin.parent.is_some())
                .for_each(|(session, _)| _ = batch.delete(SPACE, &session));
            self.trusted.retain(|session| self.origins.contains_key(session));
            self.resumed.retain(|session, _| self.origins.contains_key(session));
        }
        batch
    }
}
