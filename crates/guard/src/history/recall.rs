//! The facts that a decision asks of a session's history.

use std::cell::RefCell;

use creel_effects::{Facts, Question};
use creel_policy::Call;
use creel_policy::flow::{OPEN_PAGE, carried, destination, distinctive, fits_loosely, texts_of, urls_in};

use crate::{Disk, Guard};

pub(crate) struct Recall<'a> {
    guard: &'a Guard,
    call: &'a Call,
    /// Known secrets as the call spells them, which the record must not keep.
    pub(crate) secrets: RefCell<Vec<String>>,
}

impl<'a> Recall<'a> {
    pub(crate) fn new(guard: &'a Guard, call: &'a Call) -> Self {
        Self { guard, call, secrets: RefCell::default() }
    }

    fn secret(&self, path: &str) -> Option<String> {
        let (secrets, rules) = (&self.guard.secrets, self.guard.rules.last());
        secrets.note_folders(self.call);
        let found = match path {
            "" => secrets.spelled_in(&texts_of(&self.call.params), &rules.site.places),
            path => secrets.spelled_in(&[&Disk.ask(Question::Script, path)?], &rules.site.places),
        };
        let answer = found.first().map(|_| "known".into());
        self.secrets.borrow_mut().extend(found);
        answer
    }

    fn recall(&self, question: Question, subject: &str, session: &str) -> Option<String> {
        let histories = &self.guard.histories;
        if question == Question::Denied {
            return histories
                .with(session, None, |session| session.risk.is_denied(subject))
                .then(|| "yes".into());
        }
        let memory = histories.memory(session);
        let memory = memory.lock();
        let is_private = |word: &str| memory.private.has(word);
        match question {
            Question::Remote => memory.remote(subject),
            Question::Named => {
                let wanted =
                    destination(if subject == OPEN_PAGE { memory.page.as_deref()? } else { subject });
                let is_likely =
                    || memory.known.has(&wanted) || fits_loosely(&wanted, |word| memory.said.has(word));
                match histories.named.has(self.guard.recorder(), &wanted) {
                    true => Some(Question::SURELY.into()),
                    false => is_likely().then(|| "loosely".into()),
                }
            }
            _ => {
                let mut texts = texts_of(&self.call.params).into_iter();
                let is_made_up = |url: &&str| url.to_lowercase().contains(subject) && !memory.links.has(url);
                match subject {
                    "" => texts.any(|text| distinctive(text).any(is_private)),
                    _ => texts.flat_map(urls_in).filter(is_made_up).any(|url| carried(url, is_private)),
                }
                .then(|| "data".into())
            }
        }
    }
}

impl Facts for Recall<'_> {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        match question {
            Question::Secret => self.secret(subject),
            Question::Named | Question::Carried | Question::Remote | Question::Denied => {
                self.recall(question, subject, self.call.session.as_ref()?)
            }
            _ => self.guard.lists.ask(question, subject),
        }
    }
}
