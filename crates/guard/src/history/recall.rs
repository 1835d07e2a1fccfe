//! The facts that a decision asks of a session's history.

use std::cell::{OnceCell, RefCell};

use aho_corasick::AhoCorasick;
use creel_effects::{Facts, Question};
use creel_policy::Call;
use creel_policy::flow::{OPEN_PAGE, carried, destination, distinctive, texts_of, urls_in};

use crate::spellings::found_in;
use crate::{Disk, Guard};

pub(crate) struct Recall<'a> {
    guard: &'a Guard,
    call: &'a Call,
    spellings: OnceCell<Option<AhoCorasick>>,
    /// Known secrets as the call spells them, which the record must not keep.
    pub(crate) secrets: RefCell<Vec<String>>,
}

impl<'a> Recall<'a> {
    pub(crate) fn new(guard: &'a Guard, call: &'a Call) -> Self {
        Self { guard, call, spellings: OnceCell::new(), secrets: RefCell::default() }
    }

    fn secret(&self, path: &str) -> Option<String> {
        let matcher = self.spellings.get_or_init(|| {
            self.guard.secrets.note_folders(self.call);
            self.guard.secrets.spellings(&self.guard.rules.last().site.places)
        });
        let found = match (matcher.as_ref()?, path) {
            (matcher, "") => found_in(&texts_of(&self.call.params), matcher),
            (matcher, path) => found_in(&[&Disk.ask(Question::Script, path)?], matcher),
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
        if question == Question::Remote {
            return histories.with(session, None, |session| session.remotes.get(subject).cloned());
        }
        let memory = histories.memory(session);
        let memory = memory.lock();
        let is_private = |word: &str| memory.private.has(word);
        match question {
            Question::Named => {
                let wanted =
                    destination(if subject == OPEN_PAGE { memory.page.as_deref()? } else { subject });
                match histories.named.has(self.guard.recorder(), &wanted) {
                    true => Some(Question::SURELY.into()),
                    false => memory.naming_of(&wanted).map(str::to_owned),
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
            Question::Kindred => self.guard.is_kindred(self.call, subject).ok()?.then(|| "yes".into()),
            Question::Named | Question::Carried | Question::Remote | Question::Denied => {
                self.recall(question, subject, self.call.session.as_ref()?)
            }
            _ => self.guard.lists.ask(question, subject),
        }
    }
}
