//! The reviewer: a model that advises on holds, and answers those that are routed to it.
//! Each review has a thread while it lasts, so an idle daemon has none.

mod asking;
mod budget;
mod case;
mod opinion;
mod prompts;
mod trails;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use creel_policy::{ReviewerMode, ReviewerSettings};
use creel_store::{Batch, Erase, Recorder, Result};
use parking_lot::Mutex;
use serde_json::json;

use self::asking::Seats;
pub use self::asking::{Exchange, ReviewerStatus};
use self::budget::Budget;
pub use self::budget::Spent;
use self::case::Case;
pub use self::opinion::{Review, ReviewDecision, ReviewRisk, Reviewed};
use self::trails::{Trails, push};
use crate::entries::{body, kind};
use crate::{Answer, ChatEndpoint, Guard, Standing};

/// Further holds go straight to a person.
const MAX_OUTSTANDING: usize = 64;
const MAX_KEPT: usize = 1000;
const CACHE_LASTS: Duration = Duration::from_mins(10);

/// Whoever owns the guard, and knows where the model is.
pub trait ReviewHost: Send + Sync {
    fn guard(&self) -> &Guard;

    /// It is asked anew for each request. An error names its fix.
    fn endpoint(&self, settings: &ReviewerSettings) -> std::result::Result<ChatEndpoint, String>;
}

pub(crate) struct Reviews {
    host: OnceLock<Weak<dyn ReviewHost>>,
    trails: Trails,
    budget: Budget,
    seats: Seats,
    outstanding: AtomicUsize,
    cache: Mutex<VecDeque<Cached>>,
    latest: Mutex<VecDeque<(Reviewed, Review)>>,
    last_problem: Mutex<Option<String>>,
}

struct Cached {
    key: String,
    /// The session's. At a higher one the reviewer is asked again.
    risk: u8,
    /// By both clocks, as the steady one stops while the machine sleeps and the other can be set back.
    until: (Instant, SystemTime),
    exchange: Exchange,
}

/// A review under way. However it ends, even with no thread to run on, its hold is answered or goes to a person.
struct Job {
    host: Arc<dyn ReviewHost>,
    subject: Reviewed,
    case: Case,
    exchange: Exchange,
}

impl Reviews {
    pub(crate) fn open(recorder: &Recorder) -> Result<Self> {
        Ok(Self {
            host: OnceLock::new(),
            trails: Trails::open(recorder)?,
            budget: Budget::open(recorder)?,
            seats: Seats::default(),
            outstanding: AtomicUsize::new(0),
            cache: Mutex::default(),
            latest: Mutex::default(),
            last_problem: Mutex::default(),
        })
    }

    pub(crate) fn end_session(&self, recorder: &Recorder, session: &str) -> Result<()> {
        self.trails.erase(recorder, &Erase::Session(session.into()))
    }

    /// An opinion may quote what is erased.
    pub(crate) fn erase(&self, recorder: &Recorder, selector: &Erase) -> Result<()> {
        self.cache.lock().clear();
        self.latest.lock().clear();
        self.trails.erase(recorder, selector)
    }

    pub(crate) fn remember(&self, subject: Reviewed, review: Review) {
        push(&mut self.latest.lock(), (subject, review), MAX_KEPT);
    }

    fn host(&self) -> Option<Arc<dyn ReviewHost>> {
        self.host.get()?.upgrade()
    }

    fn endpoint(&self, settings: &ReviewerSettings) -> std::result::Result<ChatEndpoint, String> {
        self.host().ok_or("the daemon is stopping")?.endpoint(settings)
    }
}

impl Guard {
    pub fn host_reviews(&self, host: Weak<dyn ReviewHost>) {
        self.reviews.host.get_or_init(|| host);
    }

    /// By a hold's id, or by the number of a permitted call's decision.
    pub fn review_of(&self, subject: impl Into<Reviewed>) -> Option<Review> {
        let subject = subject.into();
        let latest = self.reviews.latest.lock().iter().rfind(|(own, _)| *own == subject).cloned();
        latest.map(|(_, review)| review).or_else(|| match subject {
            Reviewed::Hold(id) => self.hold(&id)?.review,
            Reviewed::Decision(_) => None,
        })
    }

    /// Whether the reviewer is deciding the hold, which no person has been asked about yet.
    pub fn is_in_review(&self, hold: &str) -> bool {
        self.hold(hold).is_some_and(|hold| hold.is_in_review)
    }

    pub(crate) fn has_reviewer(&self) -> bool {
        self.settings(|settings| settings.reviewer.mode != ReviewerMode::Off)
    }

    /// It never waits for the model.
    pub(crate) fn start_review(&self, subject: Reviewed, case: Case) {
        let Some(host) = self.reviews.host() else {
            return self.conclude(&subject, &case, &Exchange::failed("the daemon is stopping"));
        };
        let mut job =
            Job { host, subject, case, exchange: Exchange::failed("too many reviews are under way") };
        if self.reviews.outstanding.fetch_add(1, Ordering::SeqCst) < MAX_OUTSTANDING {
            let _ = thread::Builder::new().name("review".into()).spawn(move || job.run());
        }
    }

    fn consult(&self, case: &Case) -> Exchange {
        let (cache, risk) = (&self.reviews.cache, case.evidence.session.risk);
        let approves = |exchange: &Exchange| {
            exchange.review.as_ref().is_some_and(|review| review.decision == ReviewDecision::Approve)
        };
        let fits = |cached: &&Cached| {
            cached.key == case.key
                && cached.until.0 > Instant::now()
                && cached.until.1 > SystemTime::now()
                && (risk <= cached.risk || !approves(&cached.exchange))
        };
        if let Some(Cached { exchange, .. }) = cache.lock().iter().rfind(fits) {
            return Exchange { cached: true, tokens: None, duration_ms: 0, ..exchange.clone() };
        }
        let exchange = self.ask_reviewer(&case.evidence);
        if exchange.review.is_some() && !(case.adds_up && approves(&exchange)) {
            let until = (Instant::now() + CACHE_LASTS, SystemTime::now() + CACHE_LASTS);
            push(
                &mut cache.lock(),
                Cached { key: case.key.clone(), risk, until, exchange: exchange.clone() },
                MAX_KEPT,
            );
        }
        exchange
    }

    /// Records the review, and only then acts on it.
    fn conclude(&self, subject: &Reviewed, case: &Case, exchange: &Exchange) {
        let is_deciding = |settings: &ReviewerSettings| case.decides && settings.mode == ReviewerMode::Decide;
        let decides = self.current_rules().is_ok_and(|rules| is_deciding(&rules.policy.settings.reviewer));
        let mut entry = exchange.entry(if decides { "decide" } else { "advise" });
        (entry["session"], entry["sender"]) = (json!(case.session), json!(case.sender));
        entry["tool"] = json!(case.evidence.call.tool);
        match subject {
            Reviewed::Hold(id) => entry["hold"] = json!(id),
            Reviewed::Decision(number) => entry["decision"] = json!(number),
        }
        exchange.review.iter().for_each(|review| self.reviews.remember(subject.clone(), review.clone()));
        let mut batch = Batch::new();
        batch.entry(kind::REVIEW, case.session.as_deref(), body(entry));
        let Reviewed::Hold(id) = subject else { return drop(self.recorder.commit_later(batch)) };
        let recorded = self.holds.amend(&self.recorder, id, batch, |hold| {
            (hold.review, hold.review_problem) = (exchange.review.clone(), exchange.problem.clone());
        });
        if let Some(answer) = exchange.answer().filter(|_| decides && recorded.is_ok()) {
            // A person may have been first, or a rule may have routed it elsewhere since.
            let _ = self.answer(id, answer, Standing::Reviewer);
        }
        self.holds.hand_over(id);
    }
}

impl Exchange {
    fn answer(&self) -> Option<Answer> {
        let review = self.review.as_ref().filter(|review| review.decision != ReviewDecision::Escalate)?;
        let approved = review.decision == ReviewDecision::Approve;
        let note = (!approved).then(|| review.reasoning.clone());
        Some(Answer {
            approved,
            by: self.model.clone()?,
            via: Answer::REVIEWER.into(),
            note,
            ..Answer::default()
        })
    }
}

impl Job {
    fn run(&mut self) {
        self.exchange = self.host.guard().consult(&self.case);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let guard = self.host.guard();
        guard.conclude(&self.subject, &self.case, &self.exchange);
        guard.reviews.outstanding.fetch_sub(1, Ordering::SeqCst);
    }
}
