//! The tasks for helpers. Each change of state is on disk, with its entry, before anything acts on it.
//!
//! The queue of holds calls in here under its lock, so nothing here calls that queue under this one.

mod proposals;
mod replies;
mod running;
mod task;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use creel_store::{Batch, Erase, Recorder, Result};
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};

pub use self::proposals::{MAX_TASK_BYTES, Proposed};
pub use self::running::MAX_REPLY_BYTES;
pub use self::task::{Asker, Draft, Lease, Task, TaskState};
use crate::{Event, Guard};

const SPACE: &str = "task";
/// Past any of these the oldest finished task is forgotten. The record keeps it.
const MAX_FINISHED: usize = 2000;
const MAX_FINISHED_BYTES: usize = 16 << 20;
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

pub(crate) struct Tasks {
    /// By id.
    all: Mutex<HashMap<String, Task>>,
    changed: Condvar,
}

#[derive(Debug, thiserror::Error)]
pub enum TaskError {
    #[error("there is no task `{0}`; `creel tasks` lists them, and `creel log --kind task` older ones")]
    Unknown(String),
    #[error("task {id} {} already", .state.told())]
    Past { id: String, state: TaskState },
    /// With the cause and the fix.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] creel_store::Error),
}

impl Tasks {
    /// What was running on this machine lost its helper with the last daemon.
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        let (mut all, mut batch): (HashMap<String, Task>, _) =
            (crate::stored::all(recorder, SPACE)?, Batch::new());
        for task in all.values_mut().filter(|task| task.state == TaskState::Running && task.is_local()) {
            let problem = "Creel's daemon stopped while the helper had it, so it may have run in whole or in part; \
                check what it did, and dispatch it again if need be";
            (task.state, task.problem) = (TaskState::Interrupted, Some(problem.into()));
            task.ended = Some(Timestamp::now());
            task.store(&mut batch, false);
        }
        if !batch.is_empty() {
            recorder.commit_later(batch)?;
        }
        Ok(Self { all: Mutex::new(all), changed: Condvar::new() })
    }

    pub(crate) fn erase(&self, batch: &mut Batch, selector: &Erase) {
        let is_chosen = |task: &Task| match (selector, &task.asker) {
            (Erase::Session(key), asker) => {
                task.session.as_ref() == Some(key)
                    || asker.as_ref().is_some_and(|asker| asker.session == *key)
            }
            (Erase::Sender(id), asker) => {
                asker.as_ref().is_some_and(|asker| asker.sender.as_ref() == Some(id))
            }
            (Erase::Before(time), _) => task.created.as_millisecond() < *time,
        };
        self.all
            .lock()
            .extract_if(|_, task| is_chosen(task))
            .for_each(|(id, _)| _ = batch.delete(SPACE, &id));
    }

    pub(crate) fn prune(&self, recorder: &Recorder) -> Result<()> {
        let (mut all, mut batch) = (self.all.lock(), Batch::new());
        let mut finished: Vec<&Task> = all.values().filter(|task| !task.state.is_open()).collect();
        finished.sort_by_key(|task| std::cmp::Reverse(task.ended));
        let mut bytes = 0;
        let is_kept = |task: &&&Task| {
            bytes += task.text.len() + task.reply.len() + task.stream.len();
            bytes <= MAX_FINISHED_BYTES && age(task.ended.unwrap_or_default()) < KEPT_FOR
        };
        let kept = finished.iter().take(MAX_FINISHED).take_while(is_kept).count();
        let forgotten: Vec<String> = finished[kept..].iter().map(|task| task.id.clone()).collect();
        for id in forgotten {
            batch.delete(SPACE, &id);
            all.remove(&id);
        }
        if batch.is_empty() { Ok(()) } else { recorder.commit_later(batch) }
    }
}

impl Guard {
    pub fn task(&self, id: &str) -> std::result::Result<Task, TaskError> {
        self.read_task(id, Task::clone).ok_or_else(|| TaskError::Unknown(id.into()))
    }

    pub fn read_task<T>(&self, id: &str, read: impl FnOnce(&Task) -> T) -> Option<T> {
        self.tasks.all.lock().get(id).map(read)
    }

    /// What `pick` makes of each task, oldest first. It runs under a lock.
    pub fn tasks<T>(&self, mut pick: impl FnMut(&Task) -> Option<T>) -> Vec<T> {
        let all = self.tasks.all.lock();
        let mut picked: Vec<_> = all.values().filter_map(|task| Some((task.created, pick(task)?))).collect();
        picked.sort_by_key(|(created, _)| *created);
        picked.into_iter().map(|(_, picked)| picked).collect()
    }

    /// The task, once `is_news` or the time is up.
    pub fn await_task(
        &self,
        id: &str,
        patience: Duration,
        is_news: impl Fn(&Task) -> bool,
    ) -> std::result::Result<Task, TaskError> {
        let (mut all, until) = (self.tasks.all.lock(), Instant::now() + patience);
        let waits = |all: &mut HashMap<String, Task>| all.get(id).is_some_and(|task| !is_news(task));
        self.tasks.changed.wait_while_until(&mut all, waits, until);
        all.get(id).cloned().ok_or_else(|| TaskError::Unknown(id.into()))
    }

    /// Commits what `change` makes of the task, with what it adds to the batch.
    fn change_task(
        &self,
        id: &str,
        change: impl FnOnce(&mut Task, &mut Batch) -> std::result::Result<(), TaskError>,
    ) -> std::result::Result<Task, TaskError> {
        let (mut all, mut batch) = (self.tasks.all.lock(), Batch::new());
        let mut task = all.get(id).cloned().ok_or_else(|| TaskError::Unknown(id.into()))?;
        let before = task.state;
        change(&mut task, &mut batch)?;
        match task.state == before {
            true => task.put(&mut batch),
            false => task.store(&mut batch, self.settings(|settings| settings.record.conversations)),
        }
        self.recorder.commit(batch)?;
        all.insert(id.into(), task.clone());
        drop(all);
        if task.state != before {
            self.tell_task(task.clone());
        }
        Ok(task)
    }

    fn tell_task(&self, task: Task) {
        self.tasks.changed.notify_all();
        self.listeners.tell(&Event::Task(task.into()));
    }
}

fn age(time: Timestamp) -> Duration {
    Timestamp::now().duration_since(time).try_into().unwrap_or_default()
}
