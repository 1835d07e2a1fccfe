//! Why a text did not parse.

use crate::limits::{MAX_BYTES, MAX_DEPTH, MAX_REREAD_BYTES, MAX_STEPS};

/// A syntax error or a spent budget, and where in the text it arose.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct ParseError {
    line: usize,
    column: usize,
    problem: Problem,
}

impl ParseError {
    pub(crate) fn new(text: &str, fault: Fault) -> Self {
        let before = &text[..text.floor_char_boundary(fault.at)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Self {
            line: memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1,
            column: before[line_start..].chars().count() + 1,
            problem: fault.problem,
        }
    }

    /// From 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// Whether a budget was spent. The text may then be valid, and bash would run the rest of it.
    pub fn is_limit(&self) -> bool {
        self.problem.is_limit()
    }
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// A problem at a byte offset. Lines are counted only for the one that is reported.
pub(crate) struct Fault {
    pub(crate) at: usize,
    pub(crate) problem: Problem,
}

pub(crate) fn unclosed<T>(opening: &'static str, at: usize) -> Result<T> {
    Err(Fault { at, problem: Problem::Unclosed(opening) })
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("expected `{0}`")]
    Missing(&'static str),
    #[error("this `{0}` is never closed")]
    Unclosed(&'static str),
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    #[error("a command cannot hold a NUL byte")]
    Nul,
    #[error("the text is longer than the size limit of {} MiB", MAX_BYTES >> 20)]
    TooLong,
    #[error("the text nests deeper than the depth limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the text has more commands and words than the step limit of {MAX_STEPS}")]
    TooManySteps,
    #[error("nested text adds up to more than the rereading limit of {} MiB", MAX_REREAD_BYTES >> 20)]
    TooMuchRereading,
}

impl Problem {
    pub(crate) fn is_limit(self) -> bool {
        matches!(self, Self::TooLong | Self::TooDeep | Self::TooManySteps | Self::TooMuchRereading)
    }
}
