//! Brace expansion, which comes before all others and sees only unquoted text.

use std::borrow::Cow;

use creel_shell::Part;

use crate::hole;

/// Words that one word may become.
pub(super) const MAX_WORDS: usize = 1024;
/// Braces and commas in one word. Matching them is quadratic, and people write a handful.
pub(super) const MAX_PIECES: usize = 512;
/// A longer range of numbers stands for any one of them.
const MAX_RANGE: u64 = 8;

#[derive(Clone)]
pub(super) enum Piece<'a> {
    Bare(Cow<'a, str>),
    Other(&'a Part),
}

impl Piece<'_> {
    fn is(&self, mark: &str) -> bool {
        matches!(self, Self::Bare(text) if text == mark)
    }
}

/// The words that `parts` becomes, or `None` past a limit.
pub(super) fn expand(parts: &[Part]) -> Option<Vec<Vec<Piece<'_>>>> {
    let mut pieces = Vec::new();
    for part in parts {
        let Part::Bare(text) = part else {
            pieces.push(Piece::Other(part));
            continue;
        };
        for run in text.split_inclusive(['{', ',', '}']) {
            let (text, mark) = run.split_at(run.trim_end_matches(['{', ',', '}']).len());
            pieces.extend(
                [text, mark].into_iter().filter(|text| !text.is_empty()).map(|text| Piece::Bare(text.into())),
            );
        }
    }
    if pieces.len() > MAX_PIECES {
        return None;
    }
    let (mut pending, mut words) = (vec![pieces], Vec::new());
    while let Some(word) = pending.pop() {
        match (0..word.len()).find_map(|open| Some((open, alternatives(&word, open)?))) {
            Some((open, (close, alternatives))) => {
                pending.extend(
                    alternatives
                        .iter()
                        .rev()
                        .map(|middle| [&word[..open], middle, &word[close + 1..]].concat()),
                );
            }
            None => words.push(merge(word)),
        }
        if words.len() + pending.len() > MAX_WORDS {
            return None;
        }
    }
    Some(words)
}

/// Where the braces that open at `open` close, and what they stand for.
fn alternatives<'a>(word: &[Piece<'a>], open: usize) -> Option<(usize, Vec<Vec<Piece<'a>>>)> {
    word[open].is("{").then_some(())?;
    let (mut depth, mut start, mut found) = (0, open + 1, Vec::new());
    for (at, piece) in word.iter().enumerate().skip(open) {
        depth += i32::from(piece.is("{")) - i32::from(piece.is("}"));
        if depth == 0 && found.is_empty() {
            let [Piece::Bare(text)] = &word[start..at] else { return None };
            return Some((at, range(text)?.into_iter().map(|item| vec![Piece::Bare(item.into())]).collect()));
        }
        if depth == 0 || depth == 1 && piece.is(",") {
            found.push(word[start..at].to_vec());
            start = at + 1;
        }
        if depth == 0 {
            return Some((at, found));
        }
    }
    None
}

fn range(text: &str) -> Option<Vec<String>> {
    let (first, rest) = text.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, ""));
    if let (&[first], &[last]) = (first.as_bytes(), last.as_bytes())
        && first.is_ascii_alphabetic()
        && last.is_ascii_alphabetic()
    {
        return Some((first.min(last)..=first.max(last)).map(|letter| char::from(letter).into()).collect());
    }
    let (from, to) = (first.parse::<i64>().ok()?, last.parse::<i64>().ok()?);
    let plain = step.is_empty() && from <= to && to.abs_diff(from) < MAX_RANGE && first == from.to_string();
    Some(if plain {
        (from..=to).map(|number| number.to_string()).collect()
    } else {
        vec![hole::FRESH.into()]
    })
}

/// Joins neighbouring text again, so that `~/{a,b}` and `[{a,b}]` read as if written out.
fn merge(word: Vec<Piece<'_>>) -> Vec<Piece<'_>> {
    let mut merged: Vec<Piece<'_>> = Vec::new();
    for piece in word {
        match (merged.last_mut(), piece) {
            (Some(Piece::Bare(text)), Piece::Bare(more)) => text.to_mut().push_str(&more),
            (_, piece) => merged.push(piece),
        }
    }
    merged
}
