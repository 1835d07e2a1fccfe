//! The paths that OpenClaw's file tools make of what a model writes.

use creel_effects::{Access, Step};
use percent_encoding::percent_decode_str;

/// One step for each file that the spelling can mean.
pub(super) fn file(access: Access, raw: &str) -> Vec<Step> {
    let cleaned = without_markup(raw);
    // A leading `@` is dropped unless a file has that name, and some tools trim.
    let mut paths = vec![local(cleaned), local(cleaned.trim())];
    paths.extend([cleaned, cleaned.trim()].iter().filter_map(|path| path.strip_prefix('@')).map(local));
    paths.sort();
    paths.dedup();
    paths.into_iter().filter(|path| !path.is_empty()).map(|path| Step::file(access, path)).collect()
}

/// A source that may be a URL or a file.
pub(super) fn media(source: &str, of_url: fn(String) -> Step) -> Vec<Step> {
    let source = source.trim();
    match source.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
        Some("http" | "https") => vec![of_url(source.into())],
        Some("data" | "media") => Vec::new(),
        _ => file(Access::Read, source),
    }
}

/// Some models leave the end of their own markup in a value, and OpenClaw takes it off.
pub(super) fn without_markup(text: &str) -> &str {
    let front =
        text.strip_suffix(">>").and_then(|text| text.trim_end_matches('>').strip_suffix("</arg_value"));
    front.unwrap_or(text)
}

fn local(path: &str) -> String {
    let plain = path.replace(
        |c| matches!(c, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}'),
        " ",
    );
    match plain.split_at_checked(5).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:")) {
        Some((_, url)) => {
            let url = url.replace('\\', "/").replace(['\t', '\n', '\r'], "");
            let path = url
                .strip_prefix("//")
                .map_or(url.as_str(), |rest| &rest[rest.find('/').unwrap_or(rest.len())..]);
            ["/", &percent_decode_str(path.split(['?', '#']).next().unwrap_or_default()).decode_utf8_lossy()]
                .concat()
        }
        None => plain,
    }
}
