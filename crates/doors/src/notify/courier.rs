//! One notifier's thread. It has no queue: whenever it wakes, it compares what stands now with its
//! ledger. So a hold that has ended is never sent, and a restart loses nothing.

use std::collections::HashMap;
use std::sync::Weak;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use creel_guard::Guard;
use creel_policy::{NotifyEvent, NotifySettings, Restraint, Service};
use jiff::Timestamp;

use super::failure::{Failure, Next};
use super::ledger::Ledger;
use super::notice::{Link, Subject};
use super::pace::{Pace, next_hold};
use crate::socket::Door;

/// A timer stands still while the machine sleeps, so a long wait is taken in steps.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

pub(super) struct Courier {
    name: String,
    pace: Pace,
    /// The failed attempts at each subject, so that one which always fails does not block the rest.
    attempts: HashMap<String, u32>,
}

impl Courier {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), pace: Pace::default(), attempts: HashMap::new() }
    }

    /// Runs until the bell is dropped.
    pub(super) fn run(mut self, door: &Weak<Door>, bell: &Receiver<()>) {
        while let Some(due) = door.upgrade().map(|door| self.step(&door)) {
            let left =
                due.map(|due| Duration::try_from(Timestamp::now().duration_until(due)).unwrap_or_default());
            let rung = match left {
                Some(left) => bell.recv_timeout(left.min(LONGEST_SLEEP)),
                None => bell.recv().map_err(RecvTimeoutError::from),
            };
            if rung == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    /// Sends at most one message. Gives when to look again, if ever.
    fn step(&mut self, door: &Door) -> Option<Timestamp> {
        let (guard, ledgers) = (&door.guard, &door.notifiers.ledgers);
        let settings = super::settings_of(guard, &self.name)?;
        let (destination, _) = door.notifiers.destination(guard, &settings).ok()?;
        let now = Timestamp::now();
        let standing: HashMap<String, Subject> =
            standing(guard, &settings).into_iter().map(|subject| (subject.id(), subject)).collect();
        self.attempts.retain(|id, _| standing.contains_key(id));
        let ledger = ledgers.update(guard.recorder(), &self.name, |ledger| {
            ledger.keep_only(|id| standing.contains_key(id));
            ledger.follow_clock(now);
        });
        self.pace.follow_clock(now);

        let (id, due) = self.choose(&standing, &ledger, settings.service)?;
        let due = due.max(ledger.next_try()?);
        if due > now {
            return Some(due);
        }
        let holds = standing.values().filter_map(Subject::hold).count();
        let mask = |text: &str| guard.without_secrets(text).unwrap_or_else(|| text.into());
        let sent = match link(door, &settings, &standing[id]) {
            Ok(link) => destination.send(standing[id].notice(holds, link, &mask)),
            Err(error) => Err(Failure {
                problem: format!("its link cannot be stored: {error}"),
                next: Next::Retry(None),
            }),
        };
        self.pace.note(Timestamp::now());
        *self.attempts.entry(id.clone()).or_default() += 1;
        ledgers.update(guard.recorder(), &self.name, |latest| match sent {
            Ok(()) => latest.sent(&standing[id], now),
            // The credentials were edited meanwhile.
            Err(_) if latest.destination != ledger.destination => {}
            Err(failure) => latest.failed(id.clone(), failure),
        });
        Some(now)
    }

    /// The subject to tell of next, and from when.
    fn choose<'a>(
        &self,
        standing: &'a HashMap<String, Subject>,
        ledger: &Ledger,
        service: Service,
    ) -> Option<(&'a String, Timestamp)> {
        let created = |subject: &Subject| subject.hold().map(|hold| hold.created);
        let mut untold: Vec<(&String, Option<Timestamp>)> = standing
            .iter()
            .filter(|(id, _)| !ledger.settled.contains_key(*id))
            .map(|(id, subject)| (id, created(subject)))
            .collect();
        // A program gets every message at once, and may fail on any one of them for ever.
        if service == Service::Webhook {
            let next = untold.into_iter().min_by_key(|(id, created)| (self.attempts.get(*id), *created));
            return next.map(|(id, _)| (id, Timestamp::UNIX_EPOCH));
        }
        untold.sort_by_key(|(_, created)| *created);
        let (position, due) = match untold.iter().map(|(_, created)| *created).collect::<Option<Vec<_>>>() {
            Some(holds) => {
                let is_told = |id| ledger.settled.get(id).is_some_and(|settled| !settled.is_refused);
                let unanswered =
                    standing.iter().filter(|(id, subject)| subject.hold().is_some() && is_told(*id));
                next_hold(&holds, unanswered.count().try_into().ok()?, ledger.last_sent.unwrap_or_default())?
            }
            // An alarm or a containment goes ahead of the holds.
            None => (0, Timestamp::UNIX_EPOCH),
        };
        Some((untold[position].0, due.max(self.pace.next())))
    }
}

fn standing(guard: &Guard, settings: &NotifySettings) -> Vec<Subject> {
    let holds = guard.holds().into_iter().filter(|hold| settings.covers(hold.route));
    let mut subjects: Vec<Subject> = holds.map(|hold| Subject::Hold(hold.into())).collect();
    if settings.tells_of(NotifyEvent::Alarm) {
        subjects.extend(guard.alarms().into_iter().flatten().map(Subject::Alarm));
    }
    if settings.tells_of(NotifyEvent::Containment) {
        let set = guard.containments().into_iter();
        let set = set.filter(|set| matches!(set.restraint, Restraint::RateLimited | Restraint::Quarantined));
        subjects.extend(set.map(Subject::Containment));
    }
    subjects
}

fn link(door: &Door, settings: &NotifySettings, subject: &Subject) -> creel_store::Result<Option<Link>> {
    let Some(base) = door.url() else { return Ok(None) };
    Ok(Some(match subject.hold() {
        Some(hold) if settings.gives_links() => {
            let token = door.notifiers.links.issue(door.guard.recorder(), settings, hold)?;
            Link { url: format!("{base}/answer/{token}"), label: "Review and answer" }
        }
        Some(hold) => Link { url: format!("{base}/approvals/{}", hold.id), label: "Answer in the console" },
        None => Link::to_console(&base),
    }))
}
