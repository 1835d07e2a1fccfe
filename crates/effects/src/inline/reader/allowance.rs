//! What bounds the work on a program, and what follows when a bound is met.
//!
//! Work that only computes may be left out, and its result is then not known. If what is left out
//! would have acted, or a lost value is run or deleted, the call is past a limit.

use super::Reader;
use crate::analysis::MAX_NESTING;
use crate::{Action, Doubt, hole};

/// The allowance, in bytes: this, and four for each byte of the code.
const BASE_BYTES: usize = 2 << 20;
/// What computing leaves for the loops and functions that act.
const RESERVED_BYTES: usize = BASE_BYTES / 4;
const BYTES_PER_TOKEN: usize = 8;
const BYTES_PER_STEP: usize = 512;
/// The steps that extra work leaves for the rest of the call.
const RESERVED_STEPS: usize = 20_000;
/// The levels beyond are left for the commands that the program runs.
pub(super) const MAX_DEPTH: usize = MAX_NESTING - 15;

pub(super) struct Allowance {
    pub(super) bytes: usize,
    /// How often the program has called something that reaches outside it.
    pub(super) acts: usize,
    /// A value is not known only because it cost too much.
    pub(super) has_lost_value: bool,
    is_past_limit: bool,
}

impl Allowance {
    pub(super) fn new(code: &str) -> Self {
        Self { bytes: BASE_BYTES + 4 * code.len(), acts: 0, has_lost_value: false, is_past_limit: false }
    }
}

impl Reader<'_, '_> {
    /// The depth is the analysis's own, since programs and shells start one another.
    pub(in crate::inline) fn deeper<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.analysis.context.depth >= MAX_DEPTH {
            self.past_limit();
            return T::default();
        }
        self.analysis.context.depth += 1;
        let result = read(self);
        self.analysis.context.depth -= 1;
        result
    }

    /// Whether there is room to work on a value of so many bytes.
    pub(super) fn afford_value(&mut self, bytes: usize) -> bool {
        let affordable = self.afford(bytes, RESERVED_BYTES);
        self.allowance.has_lost_value |= !affordable;
        affordable
    }

    /// Whether there is room to read so many tokens again.
    pub(super) fn afford_pass(&mut self, tokens: usize, acts: bool) -> bool {
        self.afford((tokens + 8) * BYTES_PER_TOKEN, if acts { 0 } else { RESERVED_BYTES })
    }

    fn afford(&mut self, bytes: usize, reserve: usize) -> bool {
        let before = self.allowance.bytes;
        let Some(left) = before.checked_sub(bytes).filter(|left| *left >= reserve) else { return false };
        let steps = before / BYTES_PER_STEP - left / BYTES_PER_STEP;
        let affordable = self.analysis.steps_left() > RESERVED_STEPS + steps;
        if affordable {
            self.allowance.bytes = left;
            self.analysis.spend(steps);
        }
        affordable
    }

    pub(in crate::inline) fn note_act(&mut self) {
        self.allowance.acts += 1;
    }

    /// The program runs or deletes `subject`.
    pub(in crate::inline) fn note_act_on(&mut self, subject: &str) {
        self.note_act();
        if self.allowance.has_lost_value && subject.contains(hole::UNKNOWN) {
            self.past_limit();
        }
    }

    /// As with shell, a script file is only read as far as the limits go: any bundle would be past them.
    pub(super) fn past_limit(&mut self) {
        if !std::mem::replace(&mut self.allowance.is_past_limit, true)
            && self.analysis.context.script.is_none()
        {
            let what = "has code that nests too deep or repeats too much to be followed";
            self.analysis.emit(Action::Unknown(Doubt::Limit, what.into()));
        }
    }
}
