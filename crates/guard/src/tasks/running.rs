//! A task from its start to its end.

use creel_store::Batch;
use jiff::Timestamp;

use super::{Lease, Task, TaskError, TaskState, age};
use crate::{Guard, Restraint};

pub const MAX_REPLY_BYTES: usize = 512 << 10;
const MAX_PROBLEM_BYTES: usize = 4 << 10;

impl Guard {
    /// The oldest waiting task of a helper on this machine. Until it starts, a crash leaves it waiting.
    pub fn take_task(&self, role: &str) -> Option<Task> {
        let mut all = self.tasks.all.lock();
        let waits = |task: &&mut Task| {
            task.state == TaskState::Queued && !task.is_taken && task.is_local() && task.role == role
        };
        let task = all.values_mut().filter(waits).min_by_key(|task| task.created)?;
        task.is_taken = true;
        Some(task.clone())
    }

    /// Fails a waiting task that the rules or its asker's limits now refuse.
    pub fn vet_task(&self, task: &Task, is_bound: bool) -> Result<(), TaskError> {
        let bound = Self::ensure_bound(&task.marks, &task.helper(), is_bound);
        self.fail_if_refused(task, bound.and_then(|()| self.permit_task(task, false, |_| Ok(()))))
    }

    /// From here on the task may have run. A session that is made for it takes after the one that asked.
    pub fn start_task(&self, id: &str, session: &str, lease: Lease) -> Result<Task, TaskError> {
        let task = self.task(id)?;
        let ensure_queued = |task: &Task| match task.state {
            TaskState::Queued => Ok(()),
            state => Err(TaskError::Past { id: id.into(), state }),
        };
        ensure_queued(&task)?;
        self.fail_if_refused(&task, Self::ensure_bound(&task.marks, &task.helper(), lease.is_bound))?;
        if let Some(parent) = task.parent().filter(|_| session.ends_with(id)) {
            self.spawned(session, parent)?;
            // The asker's own may have been lowered since.
            self.mark(session, task.marks.clone(), Batch::new())?;
        }
        // An approved proposal gets its permit only now.
        let needs_permit = task.decision.is_none();
        let start = |decision| {
            self.change_task(id, |task, batch| {
                ensure_queued(task)?;
                if needs_permit {
                    *batch = decision;
                }
                (task.state, task.started) = (TaskState::Running, Some(Timestamp::now()));
                task.lease_ends = lease.until.map(|until| self.steady_at(until));
                (task.session, task.lease) = (Some(session.into()), Some(lease));
                Ok(())
            })
        };
        self.fail_if_refused(&task, self.permit_task(&task, needs_permit, start))
    }

    /// A task whose host had fallen silent is running again, so that a cancellation or a restraint reaches it.
    pub fn renew_lease(&self, id: &str, until: Timestamp) -> Result<Task, TaskError> {
        self.change_task(id, |task, _| {
            if !matches!(task.state, TaskState::Running | TaskState::Interrupted) {
                return Err(TaskError::Past { id: id.into(), state: task.state });
            }
            (task.state, task.ended, task.problem) = (TaskState::Running, None, None);
            task.lease.iter_mut().for_each(|lease| lease.until = Some(until));
            task.lease_ends = Some(self.steady_at(until));
            Ok(())
        })
    }

    /// Adds to what those who follow a running task see. It is not stored.
    pub fn stream_task(&self, id: &str, text: &str, activity: Option<&str>) {
        let activity = activity.map(|activity| self.problem_text(activity));
        if let Some(task) = self.tasks.all.lock().get_mut(id).filter(|task| task.state == TaskState::Running)
        {
            task.stream += text;
            task.activity = activity.or(task.activity.take().filter(|_| text.is_empty()));
        }
        self.tasks.changed.notify_all();
    }

    /// With no `reply`, what was streamed is the reply. A task whose host fell silent may still be ended by it, or cancelled.
    pub fn end_task(
        &self,
        id: &str,
        state: TaskState,
        reply: Option<&str>,
        problem: Option<&str>,
    ) -> Result<Task, TaskError> {
        let given = reply
            .map_or_else(|| self.read_task(id, |task| task.stream.clone()).unwrap_or_default(), Into::into);
        let cleaned = self.cleaned(&given[..given.floor_char_boundary(MAX_REPLY_BYTES)]);
        let problem = problem.map(|problem| self.problem_text(problem));
        let task = self.change_task(id, |task, _| {
            let is_late = task.state == TaskState::Interrupted
                && !task.is_local()
                && (reply.is_some() || state == TaskState::Cancelled);
            if !task.state.is_open() && !is_late {
                return Err(TaskError::Past { id: id.into(), state: task.state });
            }
            if task.stream == cleaned {
                task.stream = String::new();
            }
            (task.state, task.ended, task.reply, task.problem) =
                (state, Some(Timestamp::now()), cleaned, problem);
            (task.activity, task.announced, task.delivered) = (None, None, None);
            Ok(())
        })?;
        if state != TaskState::Done
            && let Some(session) = task.session.as_ref().filter(|session| session.ends_with(id))
        {
            // OpenClaw's commands are its Gateway's children, and not its bridge's.
            self.running.stop(|own| self.sessions.lineage(own).contains(session));
        }
        Ok(task)
    }

    pub fn cancel_task(&self, id: &str, by: &str) -> Result<Task, TaskError> {
        self.end_task(id, TaskState::Cancelled, None, Some(&format!("{by} cancelled it")))
    }

    /// Ends the tasks that have waited too long, whose lease is over, or that a restraint has overtaken.
    pub fn end_overdue_tasks(&self) -> creel_store::Result<()> {
        let most = self.settings(|settings| settings.dispatch.expire_after);
        let is_due = |task: &&Task| match task.state {
            TaskState::Queued => age(task.created) > most,
            state => state == TaskState::Running,
        };
        for task in self.tasks(|task| Some(task).filter(is_due).map(Task::without_texts)) {
            let (helper, lease) = (task.helper(), task.lease.clone().unwrap_or_default());
            let restraint = [task.session.clone(), task.parent()].map(|key| self.restraint(key.as_deref()));
            // On this machine the rules hold a bound helper to the milder ones.
            let overtakes = |restraint: &Restraint| {
                restraint.stops_commands()
                    || *restraint != Restraint::RateLimited && !(lease.is_bound && task.is_local())
            };
            let is_silent = match task.lease_ends {
                Some(end) => end < self.steady_ms(),
                None => lease.until.is_some_and(|until| until < Timestamp::now()),
            };
            let (state, problem) = match restraint.into_iter().flatten().find(overtakes) {
                _ if task.state == TaskState::Queued => (
                    TaskState::Failed,
                    format!(
                        "`{helper}` did not take it in time, so it never ran; `creel helpers` shows if that is alive"
                    ),
                ),
                Some(restraint) => {
                    (TaskState::Cancelled, format!("its session or this machine is now {}", restraint.name()))
                }
                None if is_silent => (
                    TaskState::Interrupted,
                    format!(
                        "`{helper}` took it and then fell silent, so it may have run in whole or in part; check that \
                         host, and dispatch it again if need be"
                    ),
                ),
                None => continue,
            };
            if let Err(TaskError::Store(error)) = self.end_task(&task.id, state, None, Some(&problem)) {
                return Err(error);
            }
        }
        Ok(())
    }

    /// For a task that was cut short, once its helper has stopped: a call that still waited would only ask again.
    pub fn withdraw_holds_of(&self, task: &Task) -> creel_store::Result<()> {
        let own = task
            .session
            .as_ref()
            .filter(|session| session.ends_with(&task.id) && task.state != TaskState::Done);
        let Some(session) = own else { return Ok(()) };
        self.holds
            .withdraw(&self.recorder, |hold| self.sessions.lineage(hold.session.as_deref()).contains(session))
    }

    /// Whether a call of the session waits for a person.
    pub fn is_holding(&self, session: &str) -> bool {
        self.holds.has_waiting(session)
    }

    fn steady_at(&self, time: Timestamp) -> i64 {
        self.steady_ms() + time.as_millisecond() - Timestamp::now().as_millisecond()
    }

    fn fail_if_refused<T>(&self, task: &Task, decided: Result<T, TaskError>) -> Result<T, TaskError> {
        if let Err(TaskError::Refused(why)) = &decided {
            self.end_task(&task.id, TaskState::Failed, None, Some(why))?;
        }
        decided
    }

    fn problem_text(&self, text: &str) -> String {
        let text = self.cleaned(text.trim());
        text[..text.floor_char_boundary(MAX_PROBLEM_BYTES)].into()
    }
}

impl Task {
    /// For a list. The start of its text stands in for a title.
    pub fn without_texts(&self) -> Self {
        let start = || self.text.lines().next().unwrap_or_default().chars().take(80).collect();
        Self {
            title: Some(self.title.clone().unwrap_or_else(start)),
            text: String::new(),
            reply: String::new(),
            stream: String::new(),
            ..self.clone()
        }
    }
}
