//! Bash text to syntax tree.
//!
//! A recursive-descent parser for bash 5.2 with `extglob` on. There is no token stream, because what
//! a byte means depends on where it stands: each module adds one part of the grammar to `Parser`.
//!
//! Bash reads some text twice. It first finds where backticks, arithmetic or a here-document end, and
//! parses the inside only on running it. So does this parser, and a mistake in such text becomes
//! [`Part::Unparsed`] and not an error.

mod ansi_c;
mod assignment;
mod ast;
mod brackets;
mod command;
mod compound;
mod condition;
mod cursor;
mod error;
mod heredoc;
mod limits;
mod parameter;
mod parser;
mod quotes;
mod redirect;
mod substitution;
mod word;

pub use ast::*;
pub use error::ParseError;
pub use limits::{MAX_BYTES, MAX_DEPTH, MAX_REREAD_BYTES, MAX_STEPS};

use error::{Fault, Problem};
use parser::Parser;

/// As much of a text as could be parsed.
#[derive(Debug)]
pub struct Parsed {
    /// After an error, the complete top-level lists before it: bash runs the lines that it has read.
    pub script: Script,
    pub error: Option<ParseError>,
}

/// Parses a script. Nothing is expanded or run.
pub fn parse(text: &str) -> Parsed {
    let mut script = Script::default();
    let outcome = if text.len() > MAX_BYTES {
        Err(Fault { at: 0, problem: Problem::TooLong })
    } else if let Some(at) = memchr::memchr(0, text.as_bytes()) {
        Err(Fault { at, problem: Problem::Nul })
    } else {
        Parser::new(text).program(&mut script)
    };
    Parsed { script, error: outcome.err().map(|fault| ParseError::new(text, fault)) }
}
