//! Behaviour over time, in the shapes that the console, the API and the terminal share.

mod profile;
mod summary;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use creel_guard::Scores;
use creel_store::{Page, Paging, Result, Whose};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::profile::Profile;
pub(crate) use self::profile::{Span, TrendStep};
pub(crate) use self::summary::Checkpoint;
pub use self::summary::{Summary, in_words};
use crate::socket::Door;

/// How long one request waits for the index. It is then asked again.
const PATIENCE: Duration = Duration::from_secs(1);
/// A busy daemon's index is always a little behind.
const USUAL_BACKLOG: u64 = 1000;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Score {
    pub name: String,
    /// What it counts.
    pub about: String,
    #[schema(minimum = 1, maximum = 10)]
    pub score: u8,
}

/// What `creel behaviour` asks for. With neither name, it is the agents.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inquiry {
    pub agent: Option<String>,
    pub session: Option<String>,
    pub limit: usize,
}

/// Newest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub profiles: Vec<Profile>,
    pub summaries: Vec<Summary>,
    /// The index is still being built, so nothing was listed.
    pub is_behind: bool,
}

/// The thread that waits for the reviewer's narratives, while there is one.
#[derive(Default)]
pub(crate) struct Narrator(Mutex<Option<JoinHandle<()>>>);

impl Door {
    pub fn follow_behaviour(self: &Arc<Self>) -> Result<()> {
        let mut narrator = self.narrator.0.lock();
        let due = self.guard.keep_up_with_behaviour(narrator.as_ref().is_none_or(JoinHandle::is_finished))?;
        if !due.is_empty() {
            let door = self.clone();
            // A record that cannot be written shows in the status, and a summary does without its narrative.
            let tell = move || _ = due.iter().try_for_each(|summary| door.guard.tell_of(summary));
            *narrator = thread::Builder::new().name("narrator".into()).spawn(tell).ok();
        }
        Ok(())
    }

    pub(crate) fn inquire(&self, Inquiry { agent, session, limit }: Inquiry) -> Result<Findings> {
        self.guard.flush()?;
        let (index, started, paging) = (self.guard.recorder().index(), Instant::now(), Paging::first(limit));
        let mut progress = index.progress()?;
        while !progress.is_complete() && started.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(2));
            progress = index.progress()?;
        }
        if progress.total > progress.indexed + USUAL_BACKLOG {
            return Ok(Findings { is_behind: true, ..Findings::default() });
        }
        // So that what is listed is what the rules match.
        self.guard.update_risks()?;
        Ok(match session.as_deref().map(Whose::Session).or(agent.as_deref().map(Whose::Agent)) {
            Some(whose) => {
                Findings { summaries: self.summaries(whose, paging)?.items, ..Findings::default() }
            }
            None => Findings { profiles: self.profiles(paging)?.items, ..Findings::default() },
        })
    }
}

fn scored(Scores { risk, indicators }: Scores) -> (u8, Vec<Score>) {
    let each = indicators.into_iter();
    (risk, each.map(|(one, score)| Score { name: one.name.into(), about: one.about.into(), score }).collect())
}

/// Those above 1, the highest first.
pub fn raised(scores: &[Score]) -> Vec<&Score> {
    let mut raised: Vec<_> = scores.iter().filter(|one| one.score > 1).collect();
    raised.sort_by_key(|one| std::cmp::Reverse(one.score));
    raised
}

fn each<T, U>(Page { items, next, progress }: Page<T>, make: impl Fn(T) -> Result<U>) -> Result<Page<U>> {
    Ok(Page { items: items.into_iter().map(make).collect::<Result<_>>()?, next, progress })
}
