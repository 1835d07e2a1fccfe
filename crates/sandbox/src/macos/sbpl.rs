//! Writes SBPL, the language of Seatbelt profiles. Of the rules that match, the last one holds.

use creel_policy::confine::Paths;

use super::pattern;
use crate::Error;

/// The profile's reader gives up on a string at about 1 KB.
const MAX_STRING_BYTES: usize = 1000;

pub(super) struct Rules(pub(super) String);

impl Rules {
    /// `head` is `allow` or `deny` with its operations. It applies where any filter matches.
    pub(super) fn add(&mut self, head: &str, filters: impl IntoIterator<Item = String>) {
        let filters: String = filters.into_iter().map(|filter| format!("\n  {filter}")).collect();
        // With no filter, a rule would match everything.
        if !filters.is_empty() {
            self.add_always(&[head, &filters].concat());
        }
    }

    pub(super) fn add_always(&mut self, head: &str) {
        self.0 += &format!("({head})\n");
    }
}

/// Such as `(subpath "/usr")`.
pub(super) fn filter(kind: &str, text: &str) -> Result<String, Error> {
    let refuse = |why: &str| Err(Error::Unenforceable(format!("a rule for {text:?}: {why}")));
    if text.contains(char::is_control) {
        return refuse("a macOS profile cannot hold a control character; rename it");
    }
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"");
    if escaped.len() > MAX_STRING_BYTES {
        return refuse("it is too long for a macOS profile; shorten it");
    }
    Ok(format!("({kind} \"{escaped}\")"))
}

pub(super) fn subpath(path: &str) -> Result<String, Error> {
    // Seatbelt refuses a slash at the end of any path but the root.
    filter("subpath", Some(path.trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/"))
}

/// Filters for the paths, and all that is below them.
pub(super) fn covering(paths: &Paths) -> Result<Vec<String>, Error> {
    let globs = paths.globs.iter().map(|glob| {
        let Some(regex) = pattern::regex(&glob.text, glob.any_case) else {
            let why = "macOS has no pattern like it; spell out what is in brackets";
            return Err(Error::Unenforceable(format!("a rule for {:?}: {why}", glob.text)));
        };
        filter("regex", &format!("^{regex}(/.*)?$"))
    });
    paths.plain.iter().map(|path| subpath(path)).chain(globs).collect()
}

pub(super) fn without(filters: Vec<String>, except: &Paths) -> Result<Vec<String>, Error> {
    if filters.is_empty() || except.is_empty() {
        return Ok(filters);
    }
    let exceptions: String = covering(except)?.iter().map(|one| format!(" (require-not {one})")).collect();
    Ok(vec![format!("(require-all (require-any {}){exceptions})", filters.join(" "))])
}
