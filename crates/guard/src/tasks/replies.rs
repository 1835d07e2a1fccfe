//! How a task's end gets back to the session that asked.

use creel_policy::flow::{Mark, Marks, screen};
use creel_store::Batch;

use super::{Task, TaskError, TaskState};
use crate::{Guard, Restraint};

/// More follow with the next turn.
const MAX_PER_TURN: usize = 8;

impl Guard {
    /// What goes ahead of this turn's prompt. A client does not keep a passing turn, such as the one that Creel wakes,
    /// so the next prompt gets those replies again.
    pub fn collect_replies(
        &self,
        session: &str,
        run_id: &str,
        is_passing: bool,
    ) -> Result<Vec<Task>, TaskError> {
        let is_due = |task: &Task| {
            task.is_for(session) && task.delivered.is_none() && !(is_passing && task.announced.is_some())
        };
        let due = self.tasks(|task| is_due(task).then(|| task.id.clone()));
        if !due.is_empty() && self.restraint(Some(session)) <= Some(Restraint::ReadOnly) {
            for id in due.iter().take(MAX_PER_TURN) {
                self.change_task(id, |task, _| {
                    *(if is_passing { &mut task.announced } else { &mut task.delivered }) =
                        Some(run_id.into());
                    Ok(())
                })?;
            }
        }
        Ok(self.take_replies(session, run_id)?)
    }

    /// The inbox that the task came from has its reply.
    pub fn note_returned(&self, id: &str) -> Result<Task, TaskError> {
        self.change_task(id, |task, _| {
            task.delivered = Some("inbox".into());
            Ok(())
        })
    }

    /// Marks the session for the replies that this turn was given.
    pub(crate) fn take_replies(&self, session: &str, run_id: &str) -> creel_store::Result<Vec<Task>> {
        let is_its = |task: &Task| {
            task.is_for(session)
                && [&task.announced, &task.delivered].iter().any(|run| run.as_deref() == Some(run_id))
        };
        let tasks = self.tasks(|task| is_its(task).then(|| task.clone()));
        let (tracks, screens) = self.settings(|settings| (settings.flow.track, settings.flow.screen));
        // One that was called off before its start has only Creel's words in it.
        let has_words = |task: &&Task| task.started.is_some() || task.state == TaskState::Failed;
        for task in tasks.iter().filter(|_| tracks).filter(has_words) {
            let mark = Some(Mark::new(&format!("the helper {}", task.helper()), 0));
            let mut texts = [&task.reply].into_iter().chain(&task.problem);
            let is_injected = screens && texts.any(|text| screen(text, true).is_some());
            let marks =
                Marks { injected: mark.clone().filter(|_| is_injected), untrusted: mark, ..Marks::default() };
            self.mark(session, marks, Batch::new())?;
        }
        Ok(tasks)
    }
}

impl Task {
    fn is_for(&self, session: &str) -> bool {
        !self.state.is_open()
            && self.asker.as_ref().is_some_and(|asker| asker.session == session || asker.root == session)
    }
}
