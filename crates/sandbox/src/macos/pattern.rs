//! Globs as Seatbelt's regular expressions, which match bytes and know only the oldest syntax.

use globset::GlobBuilder;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

const SPECIAL: &[u8] = br"\.+*?()|[]{}^$";

/// It has no anchors. It starts from the policy's own reading of the glob, so the two cannot differ.
pub(super) fn regex(glob: &str, any_case: bool) -> Option<String> {
    let glob = GlobBuilder::new(glob).literal_separator(true).case_insensitive(any_case).build().ok()?;
    let mut parser = ParserBuilder::new().utf8(false).dot_matches_new_line(true).build();
    String::from_utf8(spell(&parser.parse(glob.regex()).ok()?)?).ok()
}

fn spell(hir: &Hir) -> Option<Vec<u8>> {
    let each = |parts: &[Hir]| parts.iter().map(spell).collect::<Option<Vec<_>>>();
    Some(match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => Vec::new(),
        HirKind::Literal(literal) => escape(&literal.0),
        HirKind::Class(Class::Bytes(class)) => set(class.iter().flat_map(|r| r.start()..=r.end()).collect())?,
        HirKind::Class(Class::Unicode(class)) => {
            let members = class.iter().flat_map(|range| range.start()..=range.end());
            either(members.map(|member| escape(member.to_string().as_bytes())).collect())
        }
        HirKind::Concat(parts) => each(parts)?.concat(),
        HirKind::Alternation(parts) => either(each(parts)?),
        HirKind::Repetition(repetition) => {
            let once = spell(&repetition.sub)?;
            let is_atom = once.len() == 1 || matches!(repetition.sub.kind(), HirKind::Class(_));
            let sign = match (repetition.min, repetition.max) {
                (0, None) => b'*',
                (0, Some(1)) => b'?',
                _ => return None,
            };
            [if is_atom { once } else { either(vec![once]) }, vec![sign]].concat()
        }
        HirKind::Capture(_) => return None,
    })
}

fn escape(text: &[u8]) -> Vec<u8> {
    text.iter().flat_map(|c| SPECIAL.contains(c).then_some(b'\\').into_iter().chain([*c])).collect()
}

fn either(mut choices: Vec<Vec<u8>>) -> Vec<u8> {
    let count = choices.len();
    choices.retain(|choice| !choice.is_empty());
    let end: &[u8] = if choices.len() < count { b")?" } else { b")" };
    [b"(", &choices.join(&b'|')[..], end].concat()
}

/// Dialects disagree on how to write `\`, `[`, `]` and `^` inside brackets, so those never stand there.
fn set(members: Vec<u8>) -> Option<Vec<u8>> {
    let in_brackets = |start: &[u8], mut members: Vec<u8>| {
        let is_sure = members.iter().all(|c| c.is_ascii() && !br"\[]^".contains(c));
        // At the end, a dash makes no range.
        members.sort_by_key(|c| *c == b'-');
        is_sure.then(|| [start, &members, b"]"].concat())
    };
    let others: Vec<u8> = (0..=u8::MAX).filter(|c| !members.contains(c)).collect();
    if others.is_empty() {
        Some(b".".into())
    } else if members.is_ascii() {
        let one_by_one = either(members.chunks(1).map(escape).collect());
        in_brackets(b"[", members).or(Some(one_by_one))
    } else {
        in_brackets(b"[^", others)
    }
}
