//! The base64 inside a PEM private key. Anything else between its markers stays in sight.

use std::ops::Range;

use super::value::run_end;

/// Reports each run of key lines after the opening marker, which ends at `start`. Returns where it stopped.
pub(super) fn find_key_material(text: &str, start: usize, mut found: impl FnMut(Range<usize>)) -> usize {
    let mut run: Option<Range<usize>> = None;
    let mut at = skip_gap(text, start);
    loop {
        let end = run_end(text, at, |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        let next = skip_gap(text, end);
        let line = &text[at..end];
        let is_last = line.ends_with('=') || text[next..].starts_with("-----END");
        // Commands and paths are made of the same letters, but have few capitals.
        let is_random = line.bytes().filter(u8::is_ascii_uppercase).count() * 10 >= line.len().max(1);
        if is_random && (line.len() >= MIN_FULL_LINE || (is_last && run.is_some())) {
            run = Some(run.map_or(at, |run| run.start)..end);
            at = next;
        } else if line.len() >= MIN_FULL_LINE {
            run.take().into_iter().for_each(&mut found);
            at = next;
        } else if run.is_none() && HEADERS.iter().any(|header| text[at..].starts_with(header)) {
            at = skip_gap(text, run_end(text, at, |byte| byte != b'\n' && byte != b'\\'));
        } else {
            run.into_iter().for_each(found);
            return at;
        }
    }
}

/// Skips line breaks, real or escaped, and indentation.
fn skip_gap(text: &str, mut at: usize) -> usize {
    loop {
        match text.as_bytes()[at..] {
            [b' ' | b'\t' | b'\r' | b'\n', ..] => at += 1,
            [b'\\', b'n' | b'r', ..] => at += 2,
            [b'\\', b'\\', b'n' | b'r', ..] => at += 3,
            _ => return at,
        }
    }
}

const HEADERS: &[&str] = &["Proc-Type:", "DEK-Info:", "Version:", "Comment:"];

/// Encoders wrap at 64 to 76 characters; a pasted key may be cut shorter.
const MIN_FULL_LINE: usize = 24;
