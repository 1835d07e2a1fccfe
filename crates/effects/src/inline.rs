//! Code in other languages that a call hands to an interpreter.

use crate::analysis::Analysis;
use crate::shell::Stream;
use crate::{Hazard, hole};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Language {
    Shell,
    Python,
    JavaScript,
    Sql,
    Awk,
    /// Perl, Ruby, PHP and the like.
    Other,
}

impl Analysis<'_> {
    /// Reads `code` and gives what it prints. `args` starts with the script's name, if it has one.
    pub(crate) fn inline(
        &mut self,
        _language: Language,
        code: &str,
        _args: &[String],
        input: &Stream,
    ) -> Stream {
        if code.trim_start().starts_with(hole::FETCHED) {
            self.hazard(Hazard::NetworkCode, "runs code straight from the network");
        }
        Stream::of(hole::derived([input.text()]))
    }
}
