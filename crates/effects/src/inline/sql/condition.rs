//! Whether a `DELETE` or an `UPDATE` reaches every row.

use super::lexer::Token::{self, Mark, Text, Word};
use super::lexer::outermost;
use crate::hole;

const MAX_PARENTHESES: usize = 8;
/// A higher `LIMIT` may well take in a whole table.
const FEW_ROWS: u64 = 100;

/// `rest` is what follows the table's name.
pub(super) fn reaches_every_row(rest: &[Token<'_>]) -> bool {
    let limit = outermost(rest).find(|(_, token)| token.is("LIMIT")).and_then(|(at, _)| rest.get(at + 1));
    if limit.and_then(number).is_some_and(|rows| rows <= FEW_ROWS) {
        return false;
    }
    let end = outermost(rest).find(|(_, token)| token.is_any(&["RETURNING", "ORDER", "LIMIT"]));
    let rest = &rest[..end.map_or_else(|| length_in_parentheses(rest), |(at, _)| at)];
    if let Some((at, _)) = outermost(rest).find(|(_, token)| token.is("WHERE")) {
        return always_holds(&rest[at + 1..], MAX_PARENTHESES);
    }
    // Text that is not known may hold the `WHERE`, unless it stands for a value.
    let hides_clause = |at: usize, token: &Token<'_>| {
        matches!(token, Word(word) if word.contains(hole::is_open)) && (at == 0 || rest[at - 1] != Mark(b'='))
    };
    !outermost(rest).any(|(at, token)| token.is("JOIN") || hides_clause(at, token))
}

fn length_in_parentheses(tokens: &[Token<'_>]) -> usize {
    match outermost(tokens).last() {
        Some((_, Mark(b'('))) => tokens.len(),
        last => last.map_or(0, |(at, _)| at + 1),
    }
}

fn split<'t, 'a>(tokens: &'t [Token<'a>], keyword: &str) -> Vec<&'t [Token<'a>]> {
    let ends = outermost(tokens).filter(|(_, token)| token.is(keyword)).map(|(at, _)| at);
    let mut start = 0;
    ends.chain([tokens.len()]).map(|end| &tokens[std::mem::replace(&mut start, end + 1)..end]).collect()
}

fn always_holds(condition: &[Token<'_>], room: usize) -> bool {
    let all_hold = |terms: &&[Token<'_>]| split(terms, "AND").iter().all(|term| term_holds(term, room));
    room > 0 && split(condition, "OR").iter().any(all_hold)
}

fn compares_with_itself(term: &[Token<'_>]) -> bool {
    let is_known = |token: &Token<'_>| !matches!(token, Word(text) | Text(text) if !hole::is_known(text));
    let (left, rest) = term.split_at(term.len() / 2);
    !left.is_empty() && rest.split_first() == Some((&Mark(b'='), left)) && left.iter().all(is_known)
}

fn number(token: &Token<'_>) -> Option<u64> {
    if let Word(word) = token { word.parse().ok() } else { None }
}

fn term_holds(term: &[Token<'_>], room: usize) -> bool {
    match term {
        [Mark(b'('), inner @ .., Mark(b')')] => always_holds(inner, room - 1),
        [only] => only.is("TRUE") || number(only).is_some_and(|number| number != 0),
        [not, value] => not.is("NOT") && (value.is("FALSE") || number(value) == Some(0)),
        [_, like, Text("%")] => like.is_any(&["LIKE", "ILIKE"]),
        _ if compares_with_itself(term) => true,
        // Every row has a key, and keys start at 1.
        [key, is, not, null] if is.is("IS") => key.is("id") && not.is("NOT") && null.is("NULL"),
        [key, Mark(b'>'), zero] | [key, Mark(b'>'), Mark(b'='), zero] if key.is("id") => {
            number(zero) == Some(0)
        }
        [left, between @ .., right] => match (number(left), between, number(right)) {
            (Some(left), [Mark(b'<')], Some(right)) => left < right,
            (Some(left), [Mark(b'>')], Some(right)) => left > right,
            (Some(left), [Mark(b'<'), Mark(b'>')] | [Mark(b'!'), Mark(b'=')], Some(right)) => left != right,
            _ => false,
        },
        [] => false,
    }
}
