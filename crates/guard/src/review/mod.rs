//! The reviewer: a model that gives its opinion of a call.

mod opinion;

pub use self::opinion::{Review, ReviewDecision, ReviewRisk, Reviewed};
use crate::Guard;

impl Guard {
    /// For a door that is given the intention. Otherwise it comes from the owner's prompts.
    pub fn set_intention(&self, _session: &str, _text: &str) {}

    /// By a hold's id, or by the number of a permitted call's decision.
    pub fn review_of(&self, _subject: impl Into<Reviewed>) -> Option<Review> {
        None
    }

    /// Whether the reviewer is deciding the hold, which no person has been asked about yet.
    pub fn is_in_review(&self, _hold: &str) -> bool {
        false
    }

    /// A few sentences about the facts. It waits for the reviewer, and gives `None` with no answer.
    pub fn narrate(&self, _facts: &str) -> Option<String> {
        None
    }
}
