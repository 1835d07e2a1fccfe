//! Tasks and messages between hosts. The hub passes each letter on once, however often it is sent.

use std::collections::HashSet;

use anyhow::Result;
use creel_guard::{Delivery, Lease, MailError, Task, TaskError, TaskState};
use creel_policy::helper::{LOCAL, is_name};
use jiff::Timestamp;

use super::Member;
use crate::hub::Trouble;
use crate::hub::wire::{Envelope, Letter};
use crate::socket::Door;

/// Holds the lease of a task that goes to another host, and is the inbox of one that has come from there.
const HUB: &str = "hub";

impl Member {
    /// `sent` spares the hub what it has taken already.
    pub(super) fn send_letters(&self, door: &Door, sent: &mut HashSet<String>) -> Result<()> {
        start_tasks(door)?;
        let (earlier, mut due) = (sent.clone(), HashSet::new());
        let mut is_new = |name: String| due.insert(name.clone()) && !earlier.contains(&name);
        let tasks = door.guard.tasks(|task| {
            let name = format!("{} {}", task.id, task.state.name());
            (is_due(task) && is_new(name.clone())).then(|| (name, task.id.clone()))
        });
        let mut letters = Vec::new();
        for message in door.guard.travelling_messages() {
            let (to, letter) = match (message.state, message.host.clone(), message.origin.clone()) {
                (Delivery::Queued, Some(host), _) => (host, Letter::Message(message.clone().into())),
                (Delivery::Delivered, _, Some((host, id))) => (host, Letter::Receipt { id, problem: None }),
                _ => continue,
            };
            letters.extend(is_new(message.id.clone()).then_some((message.id, Envelope { to, letter })));
        }
        sent.retain(|name| due.contains(name));
        for (name, id) in tasks {
            if let Some(envelope) =
                door.guard.task(&id).ok().filter(is_due).map(|task| envelope_of(door, task))
            {
                match (self.post(&envelope)?, &envelope.letter) {
                    (Some(why), Letter::Task { .. }) => {
                        settled(door.guard.end_task(&id, TaskState::Failed, None, Some(&why)))?
                    }
                    (_, Letter::Reply { .. }) => settled(door.guard.note_returned(&id))?,
                    _ => {}
                }
            }
            sent.insert(name);
        }
        for (name, envelope) in letters {
            if let (Some(why), Letter::Message(_)) = (self.post(&envelope)?, &envelope.letter) {
                door.guard.settle_message(&envelope.to, &name, Some(&why))?;
            }
            sent.insert(name);
        }
        Ok(())
    }

    /// An error means that it must be given again.
    pub(super) fn read_letter(&self, door: &Door, from: &str, letter: Letter) -> Result<()> {
        let (guard, corr) = (&door.guard, format!("{from}/{}", letter.id()));
        let refusal = match letter {
            Letter::Task { id, role, text, depth, marks, expires } => {
                let (by, inbox) = (Some(format!("the host {from}")), Some((HUB.into(), corr.clone())));
                let task =
                    Task { host: LOCAL.into(), role, text, by, inbox, depth, marks, ..Task::default() };
                let problem = match () {
                    _ if guard.task(&guard.task_id(&corr)).is_ok() => None,
                    _ if expires < Timestamp::now() => {
                        Some("its host was away for too long, so it never ran".into())
                    }
                    _ if !is_name(&task.role) => Some("that is no role".into()),
                    _ => match door.dispatch(task) {
                        Err(error) if matches!(error.downcast_ref(), Some(TaskError::Store(_))) => {
                            return Err(error);
                        }
                        queued => queued.err().map(|error| format!("{error:#}")),
                    },
                };
                problem.map(|problem| Letter::Reply {
                    id,
                    state: TaskState::Failed,
                    reply: String::new(),
                    problem: Some(problem),
                })
            }
            Letter::Cancel { .. } => {
                return settled(guard.cancel_task(&guard.task_id(&corr), &format!("the host {from}")));
            }
            Letter::Reply { id, state, reply, problem } => {
                let is_awaited =
                    guard.read_task(&id, |task| task.host == from && is_sent(task)) == Some(true);
                let is_end = is_awaited && !state.is_open();
                return if is_end {
                    settled(guard.end_task(&id, state, Some(&reply), problem.as_deref()))
                } else {
                    Ok(())
                };
            }
            Letter::Message(message) => {
                let id = message.id.clone();
                let received = match crate::openclaw::collects_messages(&message.to) {
                    true => guard.receive_message(from, *message),
                    false => Err(MailError::NoRecipient),
                };
                match received {
                    Err(MailError::Store(error)) => return Err(error.into()),
                    received => {
                        received.err().map(|error| Letter::Receipt { id, problem: Some(error.to_string()) })
                    }
                }
            }
            Letter::Receipt { id, problem } => {
                return Ok(guard.settle_message(from, &id, problem.as_deref())?);
            }
        };
        refusal.into_iter().try_for_each(|letter| self.post(&Envelope { to: from.into(), letter }).map(drop))
    }

    /// Gives the reason if the hub refuses it for good.
    fn post(&self, envelope: &Envelope) -> Result<Option<String>> {
        match self.uplink.send(envelope) {
            Err(Trouble::Refused(why)) => Ok(Some(why)),
            sent => Ok(sent.map(|()| None)?),
        }
    }
}

/// From here on they may have run.
fn start_tasks(door: &Door) -> Result<()> {
    let waiting = door.guard.tasks(|task| {
        (task.state == TaskState::Queued && !task.is_local()).then(|| (task.id.clone(), task.host.clone()))
    });
    for (id, _) in waiting.into_iter().filter(|(_, host)| door.is_behind_hub(host)) {
        // It may wait at its host for as long again as it may take to get there.
        let until = Timestamp::now()
            .checked_add(door.guard.settings(|settings| settings.dispatch.expire_after).saturating_mul(2))
            .ok();
        let lease = Lease { holder: HUB.into(), until, process: None, is_bound: true };
        settled(door.guard.start_task(&id, &crate::dispatch::own_session(&id), lease))?;
    }
    Ok(())
}

fn is_sent(task: &Task) -> bool {
    !task.is_local() && task.lease.as_ref().is_some_and(|lease| lease.holder == HUB)
}

/// Whether another host has yet to hear of the state that it is in.
fn is_due(task: &Task) -> bool {
    match &task.inbox {
        Some((inbox, _)) => inbox == HUB && !task.state.is_open() && task.delivered.is_none(),
        None => is_sent(task) && matches!(task.state, TaskState::Running | TaskState::Cancelled),
    }
}

fn envelope_of(door: &Door, task: Task) -> Envelope {
    let Task { id, host, role, text, depth, marks, state, reply, problem, inbox, created, .. } = task;
    let (to, letter) = match inbox.as_ref().and_then(|(_, corr)| corr.split_once('/')) {
        Some((asker, id)) => (asker.into(), Letter::Reply { id: id.into(), state, reply, problem }),
        None if state == TaskState::Cancelled => (host, Letter::Cancel { id }),
        None => {
            let expires = created.checked_add(door.guard.settings(|settings| settings.dispatch.expire_after));
            (host, Letter::Task { id, role, text, depth, marks, expires: expires.unwrap_or(Timestamp::MAX) })
        }
    };
    Envelope { to, letter }
}

/// A task that has ended meanwhile, or is refused, needs nothing more.
fn settled(changed: Result<Task, TaskError>) -> Result<()> {
    match changed {
        Err(TaskError::Store(error)) => Err(error.into()),
        _ => Ok(()),
    }
}
