//! How a task gets into the queue: by a person's own order, or by an agent's proposal and its approval.

use creel_policy::flow::Marks;
use creel_policy::helper::HelperSettings;
use creel_policy::{Call, Mode, Origin, Verdict};
use creel_store::Batch;
use jiff::Timestamp;
use serde_json::json;

use super::{Asker, Draft, Task, TaskError};
use crate::entries::Fate;
use crate::{Admission, Answer, AnswerError, Guard, Hold, Refusal, Trace};

pub const MAX_TASK_BYTES: usize = 256 << 10;
/// A person reads all of it, and a hold shows no more.
const MAX_PROPOSAL_BYTES: usize = 15 << 10;
const MAX_TITLE_CHARS: usize = 200;
const MAX_OPEN: usize = 5000;
const MAX_OPEN_BYTES: usize = 64 << 20;

pub enum Proposed {
    Held(Box<Hold>),
    /// A rule allows it, or it has been approved.
    Task(Box<Task>),
}

impl Guard {
    /// The same `seed` gives the same id, so that an order which is sent again makes no second task.
    pub fn task_id(&self, seed: &str) -> String {
        hex::encode(&self.recorder.keyed_hash("task", seed.as_bytes())[..6])
    }

    /// Queues a task that a person has ordered, here or at an inbox. The rules may refuse it, but ask nobody.
    pub fn dispatch(&self, mut task: Task) -> Result<Task, TaskError> {
        if let Ok(known) = self.task(&task.id) {
            return Ok(known);
        }
        task.text = self.task_text(&task.text, MAX_TASK_BYTES)?;
        task.title = task.title.and_then(|title| self.task_title(&title));
        self.ensure_room(task.depth)?;
        task.decision =
            Some(self.permit_task(&task, true, |batch| Ok(self.recorder.commit(batch)?))?.first_seq());
        self.queue(task)
    }

    /// Judges an agent's call to `dispatch_helper`. `is_bound` is whether the session's marks would bind the helper.
    pub fn propose(
        &self,
        id: &str,
        mut call: Call,
        mut trace: Trace,
        helper: &HelperSettings,
        is_bound: bool,
    ) -> Result<Proposed, TaskError> {
        if let Some(known) = self.proposed(id) {
            return Ok(known);
        }
        let refuse = |why: String| Err(TaskError::Refused(why));
        let Some(session) = call.session.clone() else {
            return refuse("the call comes from no session, so a reply could go nowhere".into());
        };
        let text = |name: &str| call.params[name].as_str().unwrap_or_default();
        let mut params = json!({
            "host": helper.host, "role": helper.role, "task": self.task_text(text("task"), MAX_PROPOSAL_BYTES)?,
        });
        self.task_title(text("title")).into_iter().for_each(|title| params["title"] = title.into());
        call.params = params;
        call.parent.iter().try_for_each(|parent| self.spawned(&session, parent.clone()))?;
        let draft = self.draft(id, &session)?;
        Self::ensure_bound(&draft.marks, &helper.name(), is_bound)?;
        trace.task = Some(draft.clone());
        match self.admit(&mut call, &trace) {
            Admission::Refusal(Refusal(why)) => refuse(why),
            Admission::Held(hold) if hold.task.as_ref().is_some_and(|own| own.id == id) => {
                Ok(Proposed::Held(hold))
            }
            Admission::Held(hold) => refuse(format!(
                "the same proposal waits already, as hold {}; you will be told of it",
                hold.id
            )),
            Admission::Permit(permit) => {
                let Call { agent, sender, channel, owner, folder, workspace, params, .. } = call;
                let (root, folder) = (draft.root.clone(), folder.unwrap_or(workspace));
                let task =
                    Task::of(&params, draft, Asker { session, root, agent, sender, channel, owner, folder });
                Ok(Proposed::Task(self.queue(Task { decision: Some(permit.decision()), ..task })?.into()))
            }
        }
    }

    /// What has come of the proposal for this task, unless it was refused.
    pub fn proposed(&self, id: &str) -> Option<Proposed> {
        let hold = self
            .holds
            .proposals()
            .into_iter()
            .find(|hold| hold.task.as_ref().is_some_and(|own| own.id == id));
        hold.map(|hold| Proposed::Held(hold.into()))
            .or_else(|| Some(Proposed::Task(self.task(id).ok()?.into())))
    }

    /// The task of an approved proposal. It goes into the answer's own batch, so that one approval is one task.
    pub(crate) fn approved_task(
        &self,
        hold: &Hold,
        answer: &Answer,
        edited: Option<&str>,
        batch: &mut Batch,
    ) -> Result<Option<Task>, AnswerError> {
        let (Some(draft), Some(params), true) = (hold.task.clone(), &hold.params, answer.approved) else {
            let misplaced = AnswerError::NotAllowed("only a proposal for a helper has a task to edit");
            return edited.filter(|_| answer.approved).map_or(Ok(None), |_| Err(misplaced));
        };
        let Hold { session, agent, sender, channel, owner, folder, .. } = hold.clone();
        let (session, root) = (session.unwrap_or_default(), draft.root.clone());
        let mut task =
            Task::of(params, draft, Asker { session, root, agent, sender, channel, owner, folder });
        // A browser sends each line break as two characters.
        let plain = |text: &str| text.trim().replace("\r\n", "\n");
        if let Some(text) = edited.map(plain).filter(|text| *text != plain(&task.text)) {
            let unfit =
                |_| AnswerError::NotAllowed("a task has some text, and at most 256 KiB; to drop it, deny it");
            (task.text, task.is_edited) = (self.task_text(&text, MAX_TASK_BYTES).map_err(unfit)?, true);
        }
        (task.hold, task.by, task.created) =
            (Some(hold.id.clone()), Some(answer.by.clone()), Timestamp::now());
        task.note = answer.note.as_deref().map(|note| self.cleaned(note));
        task.store(batch, false);
        Ok(Some(task))
    }

    /// For a task that is on disk.
    pub(crate) fn add_task(&self, task: Task) {
        self.tasks.all.lock().insert(task.id.clone(), task.clone());
        self.tell_task(task);
    }

    /// Decides on a task that a person has agreed to, and hands the decision to `commit`. A refusal is recorded here.
    /// With `charges` the gates have their say, and are charged.
    pub(super) fn permit_task<T>(
        &self,
        task: &Task,
        charges: bool,
        commit: impl FnOnce(Batch) -> Result<T, TaskError>,
    ) -> Result<T, TaskError> {
        let (rules, mut call) = (self.current_rules()?, task.call());
        call.restraint = self.restraint(call.session.as_deref());
        call.history.marks = task.marks.clone();
        let draft =
            Draft { id: task.id.clone(), depth: task.depth, marks: Marks::default(), root: String::new() };
        let trace = Trace { task: Some(draft), ..Trace::default() };
        let mut judged = self.judge(&rules, &call, &trace)?;
        let turn = charges.then(|| self.gates.consult(&rules.policy, &mut judged)).flatten();
        let is_short = judged.gated.as_ref().is_some_and(|gated| gated.passage.shortfall.is_some());
        let ruling = &judged.decision.ruling;
        let binds = rules.policy.settings.mode == Mode::Enforce || ruling.origin == Origin::Locked;
        // Nobody here has agreed to a task from another machine, and nobody waits to be asked.
        let least_refused = if task.inbox.is_some() { Verdict::Ask } else { Verdict::Deny };
        if ruling.verdict >= least_refused && binds || is_short {
            self.recorder.commit(judged.batch(Fate::Refused, task.hold.as_deref()))?;
            let why = format!("Creel refused the task (rule `{}`). {}", ruling.rule, judged.decision.reason);
            return Err(TaskError::Refused(why));
        }
        let committed = commit(judged.batch(Fate::Permitted, task.hold.as_deref()))?;
        turn.into_iter().for_each(|turn| _ = turn.charge());
        Ok(committed)
    }

    pub(super) fn ensure_bound(marks: &Marks, helper: &str, is_bound: bool) -> Result<(), TaskError> {
        let Some(mark) = marks.untrusted.as_ref().filter(|_| !is_bound) else { return Ok(()) };
        Err(TaskError::Refused(format!(
            "the asking session has taken in untrusted content, from {}, and Creel cannot hold the helper `{helper}` to \
             the limits that follow; the owner can say `/creel clear`, run `creel dispatch` themselves, or set \
             `asks-permission = true` for a helper that asks before it acts",
            mark.from
        )))
    }

    fn queue(&self, mut task: Task) -> Result<Task, TaskError> {
        let (mut all, mut batch) = (self.tasks.all.lock(), Batch::new());
        if let Some(known) = all.get(&task.id) {
            return Ok(known.clone());
        }
        task.created = Timestamp::now();
        task.store(&mut batch, false);
        self.recorder.commit(batch)?;
        all.insert(task.id.clone(), task.clone());
        drop(all);
        self.tell_task(task.clone());
        Ok(task)
    }

    fn draft(&self, id: &str, session: &str) -> Result<Draft, TaskError> {
        let lineage = self.sessions.lineage(Some(session));
        let root = lineage.last().map_or(session, String::as_str).to_owned();
        // A pinned session outlives its tasks, and is only a helper's while one runs.
        let is_above = |task: &Task| {
            let own = task.session.as_ref().filter(|own| task.state.is_open() || own.ends_with(&task.id));
            own.is_some_and(|own| lineage.contains(own))
        };
        let above = self.tasks(|task| is_above(task).then_some(task.depth)).into_iter().max();
        let depth = above.unwrap_or(0).saturating_add(1);
        self.ensure_room(depth)?;
        let is_own =
            |task: &Task| task.state.is_open() && task.asker.as_ref().is_some_and(|asker| asker.root == root);
        let waiting =
            self.holds.proposals().into_iter().filter_map(|hold| hold.task).filter(|own| own.root == root);
        let open = waiting.count() + self.tasks(|task| is_own(task).then_some(())).len();
        if open >= self.settings(|settings| settings.dispatch.max_open) {
            return Err(TaskError::Refused(format!(
                "this conversation has {open} proposals and tasks open, which is all that `dispatch.max-open` allows; \
                 wait for a reply"
            )));
        }
        Ok(Draft { id: id.into(), depth, marks: self.histories.of(Some(session), None, None).marks, root })
    }

    fn ensure_room(&self, depth: u8) -> Result<(), TaskError> {
        let (open, most) = (
            self.tasks(|task| task.state.is_open().then_some(task.text.len())),
            self.settings(|own| own.dispatch),
        );
        Err(TaskError::Refused(match () {
            _ if depth > most.max_depth => format!(
                "that would be a chain of {depth} helpers, and `dispatch.max-depth` allows {}; do the work yourself",
                most.max_depth
            ),
            _ if open.len() >= MAX_OPEN || open.iter().sum::<usize>() >= MAX_OPEN_BYTES => {
                "the queue of tasks is full; wait for some to end, or cancel them with `creel tasks cancel`"
                    .into()
            }
            _ => return Ok(()),
        }))
    }

    /// The helper gets what the record and the approver see.
    fn task_text(&self, text: &str, most: usize) -> Result<String, TaskError> {
        let clean = (text.len() <= most).then(|| self.cleaned(text.trim()));
        clean.filter(|text| (1..=most).contains(&text.len())).ok_or_else(|| {
            TaskError::Refused(format!(
                "a task has some text, and at most {} KiB; put more in a file, and name that",
                most >> 10
            ))
        })
    }

    fn task_title(&self, title: &str) -> Option<String> {
        Some(self.cleaned(title.trim()).chars().take(MAX_TITLE_CHARS).collect::<String>())
            .filter(|title| !title.is_empty())
    }
}
