//! Keeps the hub up to date. What it sends is worked out from what is on disk, so a crash loses and repeats nothing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use creel_guard::{AskRoute, Hold, kind};
use creel_policy::Mode;
use creel_policy::team::Share;
use creel_store::{MAX_SHARED_BYTES, Reader};
use jiff::Timestamp;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Member, News};
use crate::hub::wire::{Details, MAX_HOLDS, Received, Standing};
use crate::socket::Door;
use crate::status::Status;
use crate::words::shortened;

/// Entries are gathered for this long, which makes a busy host cheap for the hub.
const GATHER: Duration = Duration::from_secs(1);
/// Nothing announces that a Gateway has lost its plugin.
const LOOK: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_mins(1);

const MAX_HOLDS_BYTES: usize = 8 << 20;
/// Of the parameters that are too large for a hold itself.
const MAX_WHOLE_HOLDS: usize = 16;
const MAX_LISTED: usize = 16;
/// The kinds whose bodies tell of calls, and of nothing that was said.
const OF_CALLS: [&str; 13] = [
    kind::DECISION,
    kind::ANSWER,
    kind::OUTCOME,
    kind::SANDBOX,
    kind::DENIAL,
    kind::CONTAINMENT,
    kind::ALARM,
    kind::MARK,
    kind::SPAWN,
    kind::GATE,
    kind::DEVICE,
    kind::TOKEN,
    kind::HUB,
];

#[derive(Default)]
struct Progress {
    /// The latest report, and when it went.
    reported: Option<(String, Instant)>,
    looked: Option<Instant>,
    uploaded: Option<Instant>,
    /// How many entries the hub has, once it has said.
    after: Option<u64>,
    has_entries: bool,
    is_behind: bool,
    letters_sent: HashSet<String>,
}

impl Member {
    pub(super) fn keep_hub_informed(&self, door: &Arc<Door>) {
        let mut progress = Progress { is_behind: true, ..Progress::default() };
        self.repeat(1, || {
            let since = |time: Option<Instant>| time.map_or(Duration::MAX, |time| time.elapsed());
            let News { entries, events } = door.hub.bell.wait(match progress {
                Progress { is_behind: true, .. } | Progress { reported: None, .. } => Duration::ZERO,
                Progress { has_entries: true, uploaded, .. } => GATHER.saturating_sub(since(uploaded)),
                Progress { looked, .. } => LOOK.saturating_sub(since(looked)),
            });
            progress.has_entries |= entries;
            if std::mem::take(&mut self.state.lock().was_away) {
                (progress.reported, progress.is_behind) = (None, true);
            }
            if self.is_over() {
                door.hub.bell.ring(|news| (news.entries, news.events) = (true, true));
                return Ok(());
            }
            let mut step = || {
                if events || progress.reported.is_none() || since(progress.looked) >= LOOK {
                    self.report(door, &mut progress)?;
                }
                self.send_letters(door, &mut progress.letters_sent)?;
                if progress.is_behind
                    || since(progress.uploaded) >= if progress.has_entries { GATHER } else { HEARTBEAT }
                {
                    self.upload(door, &mut progress)?;
                }
                Ok(())
            };
            // The next try starts with a report, so no task is taken for a hub that is away.
            step().inspect_err(|_| progress.reported = None)
        });
    }

    fn report(&self, door: &Arc<Door>, progress: &mut Progress) -> Result<()> {
        let (status, profile) = (Status::of(door), self.membership.lock().profile.clone());
        let problems = status
            .problems
            .iter()
            .take(MAX_LISTED)
            .map(|problem| shortened(&door.guard.cleaned(problem), 400).into());
        let mut problems: Vec<String> = problems.collect();
        problems
            .extend(status.clients.is_empty().then(|| "no client was found, so nothing is guarded".into()));
        let helpers = door.guard.settings(|settings| {
            let local = settings.helpers.iter().filter(|helper| helper.is_local()).take(MAX_LISTED);
            local.map(|helper| helper.role.clone()).collect()
        });
        let details = Details {
            creel: status.version.into(),
            only_observes: status.mode == Some(Mode::Observe),
            is_confined: status.sandbox.is_some_and(|sandbox| !sandbox.enforced.is_empty()),
            clients: status.clients.iter().take(MAX_LISTED).map(|client| client.title.into()).collect(),
            places: (door.share() >= Share::Calls).then(|| door.guard.places()),
            problems,
            helpers,
        };
        // A record that cannot be written is among the problems, which the hub must hear of.
        let is_in_force = door.guard.profile().is_ok_and(|text| text.as_ref() == Some(&profile.text));
        let mut standing = Standing {
            is_guarded: details.problems.is_empty() && !details.only_observes,
            version: if is_in_force { profile.version } else { 0 },
            digest: Sha256::digest(&profile.text).to_vec(),
            details,
            holds: shared_holds(door),
            time: None,
        };
        let text = json!(standing).to_string();
        progress.looked = Some(Instant::now());
        if progress.reported.as_ref().is_none_or(|(last, time)| *last != text || time.elapsed() >= HEARTBEAT)
        {
            for hold in standing.holds.iter_mut().filter(|hold| hold.params.is_none()).take(MAX_WHOLE_HOLDS) {
                let whole = crate::http::made_whole(door, hold.clone()).ok().and_then(|whole| whole.params);
                hold.params = whole.filter(|params| params.to_string().len() <= MAX_SHARED_BYTES);
            }
            standing.time = Some(Timestamp::now());
            self.uplink.report(&standing)?;
            progress.reported = Some((text, Instant::now()));
            // The request for orders that is under way may not end for a minute.
            self.state.lock().delays = Default::default();
        }
        Ok(())
    }

    fn upload(&self, door: &Door, progress: &mut Progress) -> Result<()> {
        let (reader, share) = (Reader::open(&door.home.folder)?, door.share());
        let is_shared =
            |kind: &str| share == Share::Conversations || share == Share::Calls && OF_CALLS.contains(&kind);
        // With no size that the hub could have, it only says what it expects.
        let (lines, is_whole) =
            progress.after.map(|after| reader.passage(after, is_shared)).transpose()?.unwrap_or_default();
        let (received, mut alarm) = (self.uplink.upload(progress.after.unwrap_or(u64::MAX), &lines)?, None);
        (progress.uploaded, progress.has_entries, progress.is_behind) = (Some(Instant::now()), false, true);
        match received {
            Received::Witnessed(note) => {
                (progress.after, progress.is_behind) = (Some(note.checkpoint().size), !is_whole);
                self.state.lock().witnessed = progress.after;
            }
            Received::Expects(size) => {
                ensure!(
                    size >= self.membership.lock().first,
                    "the hub asks for entries from before this machine joined"
                );
                progress.after = Some(size);
            }
            Received::NeedsStart => {
                // All that follows a restore is new. Of any other change it is not known what is.
                let (since, now) = (self.membership.lock().copied_since.as_millisecond(), Timestamp::now());
                let start = reader.witness_at(reader.restore_since(since)?.unwrap_or(u64::MAX))?;
                self.change(door, |membership| membership.first = start.tree.size())?;
                progress.after = None;
                self.uplink.start_again(&start)?;
                self.change(door, |membership| membership.copied_since = now)?;
            }
            // It asks again as if there were entries, to learn when that has been accepted.
            Received::Alarm(why) => {
                (alarm, progress.after, progress.is_behind, progress.has_entries) =
                    (Some(why), None, false, true)
            }
        }
        self.state.lock().alarm = alarm;
        Ok(())
    }
}

/// Those for the team come first.
fn shared_holds(door: &Door) -> Vec<Hold> {
    let (share, mut holds) = (door.share(), door.guard.holds());
    holds.retain(|hold| share >= Share::Calls || hold.route == AskRoute::Team);
    holds.sort_by_key(|hold| hold.route != AskRoute::Team);
    let mut room = MAX_HOLDS_BYTES;
    holds.truncate(MAX_HOLDS);
    holds.retain(|hold| room.checked_sub(json!(hold).to_string().len()).map(|left| room = left).is_some());
    for hold in holds.iter_mut().filter(|_| share < Share::Conversations) {
        // A review may quote the prompt.
        (hold.asked, hold.review) = (None, None);
    }
    holds
}
