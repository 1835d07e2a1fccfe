//! The secrets that Creel knows by value, so that a command's output need not carry them to the model.
//! They are kept in memory only.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use aho_corasick::{AhoCorasick, MatchKind};
use creel_effects::{Facts, Places, Question};
use creel_policy::{Call, link};
use creel_record::secrets_in;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Disk, Stamp, spellings};

pub const MASK: &str = "[secret masked by Creel]";

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_WORKSPACE: [&str; 4] = [".env", ".env.local", ".env.development", ".env.production"];
const IN_CLIENT: [&str; 2] = [".env", "openclaw.json"];
/// Of each, the ones that came first are forgotten.
const MAX_FOLDERS: usize = 16;
const MAX_ENVIRONMENTS: usize = 8;
const MAX_REVEALING_CALLS: usize = 256;

#[derive(Default)]
pub(crate) struct Secrets(Mutex<Known>);

#[derive(Default)]
struct Known {
    folders: VecDeque<String>,
    /// The secrets in each Gateway's environment.
    environments: VecDeque<Vec<String>>,
    /// Calls that were permitted to show a credential.
    revealing: VecDeque<String>,
    /// The files as they were when `matcher` was built. Empty when it is out of date.
    files: Vec<(PathBuf, Stamp)>,
    matcher: Option<AhoCorasick>,
    spellings: Option<AhoCorasick>,
}

impl Secrets {
    pub(crate) fn note_folders(&self, call: &Call) {
        let folders = &mut self.0.lock().folders;
        for folder in [&call.workspace].into_iter().chain(&call.folder).filter(|_| call.elsewhere.is_none()) {
            if !folders.contains(folder) {
                remember(folders, folder.clone(), MAX_FOLDERS);
            }
        }
    }

    /// Finds them also when they are plainly encoded.
    pub(crate) fn spellings(&self, places: &Places) -> Option<AhoCorasick> {
        let mut known = self.0.lock();
        known.follow_files(places);
        known.spellings.clone()
    }

    /// `environment` is lines of `NAME=value`.
    pub(crate) fn note_environment(&self, environment: &str) {
        let (secrets, mut known) = (distinctive(environment), self.0.lock());
        if !known.environments.contains(&secrets) {
            remember(&mut known.environments, secrets, MAX_ENVIRONMENTS);
            known.files.clear();
        }
    }

    pub(crate) fn note_revealing(&self, call_id: String) {
        remember(&mut self.0.lock().revealing, call_id, MAX_REVEALING_CALLS);
    }

    /// `None` when there is nothing to mask.
    pub(crate) fn mask(&self, output: &str, call_id: Option<&str>, places: &Places) -> Option<String> {
        let mut known = self.0.lock();
        if let Some(index) = known.revealing.iter().position(|id| Some(id.as_str()) == call_id) {
            known.revealing.remove(index);
            return None;
        }
        known.follow_files(places);
        let matcher = known.matcher.clone()?;
        drop(known);
        matcher.is_match(output).then(|| matcher.replace_all(output, &vec![MASK; matcher.patterns_len()]))
    }
}

impl Known {
    fn follow_files(&mut self, places: &Places) {
        let in_each = |folder: &String, names: &[&str]| {
            names.iter().map(|name| Path::new(folder).join(name)).collect::<Vec<_>>()
        };
        let of_workspaces = self.folders.iter().flat_map(|folder| in_each(folder, &IN_WORKSPACE));
        let paths = of_workspaces.chain(places.clients.iter().flat_map(|folder| in_each(folder, &IN_CLIENT)));
        let files: Vec<_> = paths.map(|path| (path.clone(), Stamp::of(&path))).collect();
        if files != self.files {
            let texts =
                files.iter().filter_map(|(path, _)| Disk.ask(Question::Script, &path.to_string_lossy()));
            let secrets =
                texts.flat_map(|text| distinctive(&text)).chain(self.environments.iter().flatten().cloned());
            let secrets: Vec<String> = secrets.collect();
            self.spellings = spellings::matcher(&secrets);
            self.matcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(secrets).ok();
            self.files = files;
        }
    }
}

/// Takes given secrets out of a text, also when they are escaped or plainly encoded.
#[derive(Clone, Default)]
pub struct Masker(Option<AhoCorasick>);

impl Masker {
    pub fn of(secrets: &[&str]) -> Self {
        let forms = |secret: &&str| {
            let quoted = serde_json::json!(secret).to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            let in_url: String = utf8_percent_encode(secret, IN_URL).collect();
            [secret.to_string(), escaped.into(), escaped.replace('/', r"\/"), in_url]
        };
        let all: BTreeSet<String> = secrets.iter().flat_map(forms).collect();
        Self(spellings::matcher(&Vec::from_iter(all)))
    }

    /// `None` when there is nothing to mask.
    pub fn mask(&self, text: &str) -> Option<String> {
        let matcher = self.0.as_ref().filter(|matcher| matcher.is_match(text))?;
        Some(matcher.replace_all(text, &vec![MASK; matcher.patterns_len()]))
    }
}

/// A tool's result without the tokens in it, or `None` if it has none.
pub fn mask_links(result: &str) -> Option<String> {
    let (mut masked, mut done) = (String::new(), 0);
    for token in link::tokens_in(result.as_bytes()) {
        // The last digit of one may be the first letter of the next.
        masked.extend([&result[done..token.start.max(done)], MASK]);
        done = token.end;
    }
    (done > 0).then(|| masked + &result[done..])
}

/// A password such as `postgres` is also a word, and masking it would garble ordinary output.
fn distinctive(text: &str) -> Vec<String> {
    let has_mix =
        |secret: &str| secret.contains(|c: char| c.is_ascii_digit()) && secret.contains(char::is_alphabetic);
    secrets_in(text)
        .filter(|secret| secret.len() >= 24 || secret.len() >= 10 && has_mix(secret))
        .map(str::to_owned)
        .collect()
}

fn remember<T>(recent: &mut VecDeque<T>, item: T, limit: usize) {
    recent.push_front(item);
    recent.truncate(limit);
}
