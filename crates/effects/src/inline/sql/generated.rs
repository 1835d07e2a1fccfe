//! Queries whose rows are themselves statements.

use super::lexer::Token::{self, Mark, Text};
use super::lexer::outermost;
use crate::hole::UNKNOWN_TEXT;

const LOSING_VERBS: [&str; 5] = ["DROP", "TRUNCATE", "DELETE", "UPDATE", "ALTER"];

/// The statement that each row of `query` spells, if it is one that can lose data.
pub(super) fn generated_statement(query: &[Token<'_>]) -> Option<String> {
    query.first().filter(|verb| verb.is("SELECT"))?;
    let end = outermost(query).find(|(_, token)| token.is("FROM")).map_or(query.len(), |(at, _)| at);
    let start = query[..end].iter().position(|token| matches!(token, Text(_)))?;
    let statement = match &query[start.saturating_sub(2)..] {
        [format, Mark(b'('), Text(text), ..] if format.is("format") => ["%I", "%s", "%L"]
            .iter()
            .fold((*text).to_owned(), |text, field| text.replace(field, UNKNOWN_TEXT)),
        _ => query[start..end]
            .iter()
            .map(|part| if let Text(text) = part { *text } else { UNKNOWN_TEXT })
            .collect(),
    };
    let (verb, _) = statement.trim_start().split_once(' ')?;
    LOSING_VERBS.iter().any(|losing| losing.eq_ignore_ascii_case(verb)).then(|| statement.replace("''", "'"))
}
