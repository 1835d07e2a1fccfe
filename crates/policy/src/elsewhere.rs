//! A call from a client in a container or on another machine, whose disk is not this one.

use creel_effects::{Facts, Places, Question};
use serde::{Deserialize, Serialize};

use crate::{Call, Machine};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Elsewhere {
    /// Put before its sessions' keys, and before whatever else could be taken for this machine's.
    pub prefix: String,
    /// As the client tells them.
    pub places: Places,
}

/// What is known without this machine's files, processes and secrets.
pub(crate) struct WithoutDisk<'a>(pub(crate) &'a dyn Facts);

impl Facts for WithoutDisk<'_> {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        use Question::{Carried, Denied, Listed, Named, Remote};
        matches!(question, Listed | Named | Carried | Remote | Denied)
            .then(|| self.0.ask(question, subject))?
    }
}

impl<'a> Machine<'a> {
    /// The machine on which the call would act.
    pub(crate) fn of(self, call: &'a Call, without_disk: &'a WithoutDisk<'a>) -> Self {
        match &call.elsewhere {
            Some(elsewhere) => Self { places: &elsewhere.places, facts: without_disk, ..self },
            None => self,
        }
    }
}
