//! What each role may do to holds, tasks and sessions, by the console and the API alike. All of it blocks.

use axum::http::StatusCode;
use creel_guard::{Answer, AnswerError, Containment, Hold, Restraint, Scope, Standing, Task};

use super::{Caller, Failure, Role};
use crate::socket::Door;

const MAX_TEXT_CHARS: usize = 2000;

impl Caller {
    /// Also tells whether the call is still waiting.
    /// `task` is another text for a proposal.
    pub(crate) fn answer(
        &self,
        door: &Door,
        id: &str,
        approved: bool,
        note: Option<String>,
        scope: Scope,
        task: Option<&str>,
    ) -> Result<(Hold, bool), Failure> {
        self.needs(Role::Approver)?;
        let standing = if self.role == Role::Admin { Standing::Admin } else { Standing::Approver };
        let answer = Answer { approved, by: self.name.clone(), via: self.via.into(), note, scope };
        match task {
            Some(_) => door.guard.answer_edited(id, answer, standing, task),
            None => door.answer(id, answer, standing),
        }
        .map_err(Failure::of_answer)
    }

    /// It needs no further approval.
    pub(crate) fn dispatch(&self, door: &Door, task: Task) -> Result<Task, Failure> {
        self.needs(Role::Approver)?;
        let refused = |error| Failure::new(StatusCode::UNPROCESSABLE_ENTITY, format_args!("{error:#}"));
        door.dispatch(Task { by: Some(self.name.clone()), ..task }).map_err(refused)
    }

    pub(crate) fn cancel(&self, door: &Door, task: &str) -> Result<Task, Failure> {
        self.needs(Role::Approver)?;
        door.guard.cancel_task(task, &self.name).map_err(Failure::of_task)
    }

    /// With no session it binds the machine. Gives the number of commands that it stopped.
    pub(crate) fn contain(
        &self,
        door: &Door,
        session: Option<String>,
        restraint: Restraint,
        reason: Option<String>,
    ) -> Result<usize, Failure> {
        self.needs(Role::Approver)?;
        let refuse = |message: &str| Err(Failure::new(StatusCode::BAD_REQUEST, message));
        if session.iter().chain(&reason).any(|text| text.chars().count() > MAX_TEXT_CHARS) {
            return refuse("a reason or a session's key may have 2,000 characters; shorten it");
        }
        match (session.as_deref(), restraint) {
            (None, Restraint::Quarantined)
            | (Some(_), Restraint::ReadOnly | Restraint::Suspended | Restraint::Terminated) => {
                Ok(door.guard.contain(Containment::new(session, restraint, &self.name, self.via, reason))?)
            }
            _ => refuse("a session is made read-only, suspended or terminated, and the machine quarantined"),
        }
    }

    pub(crate) fn clear_marks(&self, door: &Door, session: &str) -> Result<(), Failure> {
        self.needs(Role::Approver)?;
        if session.chars().count() > MAX_TEXT_CHARS {
            return Err(Failure::new(StatusCode::BAD_REQUEST, "a session's key may have 2,000 characters"));
        }
        Ok(door.guard.clear_marks(session, &self.name, self.via)?)
    }

    /// With no session it lifts the quarantine.
    pub(crate) fn lift(&self, door: &Door, session: Option<&str>) -> Result<Vec<Containment>, Failure> {
        self.needs(if session.is_some() { Role::Approver } else { Role::Admin })?;
        Ok(door.guard.lift(session, &self.name, self.via)?)
    }
}

impl Failure {
    pub(crate) fn of_answer(error: AnswerError) -> Self {
        let status = match error {
            AnswerError::Unknown(_) => StatusCode::NOT_FOUND,
            AnswerError::Answered(_) => StatusCode::CONFLICT,
            AnswerError::NotAllowed(_) => StatusCode::FORBIDDEN,
            AnswerError::NoRule | AnswerError::Settings(_) => StatusCode::UNPROCESSABLE_ENTITY,
            AnswerError::Record(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}
