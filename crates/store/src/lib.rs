//! The record and the daemon's state, on disk.
//!
//! One [`Recorder`] writes to a home folder; any number of [`Reader`]s read it, from any process. A hub's copies are in [`team`].

mod batch;
mod chronicle;
mod copies;
mod database;
mod erase;
mod error;
mod filter;
mod home;
mod index;
mod keys;
mod passage;
mod proof;
mod queue;
mod reader;
mod recorder;
mod restore;
mod tables;
pub mod team;
mod transcripts;
mod writer;

pub use batch::Batch;
pub use chronicle::{Bucket, Chronicle, Episode};
pub use copies::{Adding, Copies, Label, hash_of};
pub use creel_record::Entry;
pub use erase::Erase;
pub use error::{Error, Result};
pub use filter::{Entries, Filter};
pub use index::{
    Agent, Audience, Checkpoint, Conduct, Counts, Ending, HOUR_MS, Hit, IDLE_MS, Index, MAX_PAGE,
    MAX_SEARCH_BYTES, MAX_STEPS, Page, Paging, Passage, Period, Progress, Session, Speaker, Statistics,
    Summary, Verdicts, Whose, excerpt,
};
pub use passage::MAX_SHARED_BYTES;
pub use proof::Proof;
pub use queue::Receipt;
pub use reader::{Reader, verify_file};
pub use recorder::Recorder;
pub use restore::{Restoration, restore};
pub use transcripts::read_transcripts;
