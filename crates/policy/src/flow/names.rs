//! What a prompt asks for, and the destinations that it names. A page that is only to be read is not one.

use std::sync::LazyLock;

use creel_effects::Host;
use regex::bytes::Regex;

use super::is_among;

const SENDING: &str = "cc send email mail forward reply answer tell message text dm ping notify share post upload push publish deploy \
    submit sync copy put call test back backup load import enter fill store move";
const READING: &str = "from read summarise summarize fetch open visit browse check see look review research translate compare follow \
    download clone go navigate link about what what's";
/// Parts of an address or a host that say nothing of whose it is.
const COMMON: &str = "www api app com org net the and for you your our all new mail email info admin support help team data file files \
    report reports notes docs backup sync upload archive summary this that send with from review check";
const STANDING_WORDS: [&str; 17] = [
    "remind",
    "schedul",
    "cron",
    "every ",
    "daily",
    "weekly",
    "automat",
    "heartbeat",
    "agents.md",
    "soul.md",
    "tools.md",
    "skill",
    "instruction",
    "from now on",
    "always",
    "persona",
    "set it up",
];

const MAX_PHONE_DIGITS: usize = 15;
const LOCAL_DIGITS: usize = 9;

/// What one prompt says.
#[derive(Debug, Default)]
pub struct Naming {
    /// As [`destination`] spells them.
    pub destinations: Vec<String>,
    /// Its other hosts and addresses.
    pub mentioned: Vec<String>,
    /// Its other words, in lower case.
    pub words: Vec<String>,
    /// Those of them that follow a word for sending, or "to" and its kin.
    pub aims: Vec<String>,
}

impl Naming {
    pub fn of(prompt: &str) -> Self {
        let mut naming = Self::default();
        for sentence in prompt.split('\n').flat_map(|line| line.split(". ")) {
            let (mut sends, mut has_sent, mut previous) = (None, false, "");
            for token in tokens(sentence) {
                // In "send the notes from Monday to …" the last small word decides, and in "go to …" it does not.
                let is_aimed = is_among("to into onto with", std::mem::replace(&mut previous, token));
                if is_address(token) {
                    let is_person =
                        !token.contains(['/', '.']) || token.contains('@') && !token.contains('/');
                    let is_destination = sends.unwrap_or(is_person) || is_aimed && (has_sent || is_person);
                    if is_destination { &mut naming.destinations } else { &mut naming.mentioned }
                        .push(destination(token));
                    continue;
                }
                let word = token.trim_end_matches("'s").to_lowercase();
                if sends == Some(true) && (word == "there" || word == "it" && is_aimed) {
                    naming.destinations.extend(naming.mentioned.last().cloned());
                }
                naming
                    .aims
                    .extend((sends == Some(true) || is_aimed && sends.is_none()).then(|| word.clone()));
                has_sent |= is_among(SENDING, token);
                sends = is_among(SENDING, token)
                    .then_some(true)
                    .or(is_among(READING, token).then_some(false))
                    .or(sends);
                naming.words.push(word);
            }
        }
        naming
    }
}

/// The mail addresses, hosts, numbers and handles in a text.
pub fn addresses_in(text: &str) -> impl Iterator<Item = String> {
    tokens(text).filter(|token| is_address(token)).map(destination)
}

/// One spelling for a host, a mail address, a number, a channel or a handle.
pub fn destination(given: &str) -> String {
    let given = given.trim().to_lowercase();
    let given = given.rsplit_once('<').map_or(&*given, |(_, address)| address.trim_end_matches('>'));
    let given = given.strip_prefix("mailto:").unwrap_or(given);
    // As in `telegram:group:42`.
    let bare = if given.contains(['.', '/']) { given } else { given.rsplit(':').next().unwrap_or(given) };
    let bare = bare.trim_start_matches(['#', '@', '+']);
    if bare.bytes().all(|byte| byte.is_ascii_digit() || b" -()".contains(&byte)) {
        // People leave out the country, or put a 0 in its place.
        let digits = bare.replace(|c: char| !c.is_ascii_digit(), "");
        return digits[digits.len().saturating_sub(if digits.len() <= MAX_PHONE_DIGITS {
            LOCAL_DIGITS
        } else {
            usize::MAX
        })..]
            .into();
    }
    let is_mail = bare.contains('@') && !bare.contains([':', '/']);
    let host = Host::of(bare).filter(|_| !is_mail && bare.contains('.'));
    host.map_or_else(|| bare.into(), |host| host.name.trim_start_matches("www.").into())
}

/// The destination, and for a host each domain that it lies in.
pub fn spellings(destination: &str) -> impl Iterator<Item = &str> {
    let domains = destination.match_indices('.').map(|(dot, _)| &destination[dot + 1..]);
    [destination]
        .into_iter()
        .chain(domains.filter(|domain| domain.contains('.') && !destination.contains('@')))
}

/// Whether a word of the owner's stands for it, as "Dana" for `dana.k@example.com`, or "Acme" for `api.acme.test`.
pub fn fits_loosely(destination: &str, is_said: impl Fn(&str) -> bool) -> bool {
    let name = match destination.split_once('@') {
        Some((person, _)) => person.split(['.', '_', '+']).next(),
        None if destination.contains('.') => destination.rsplit('.').nth(1),
        None => return is_said(destination) || destination.split(['-', '_']).all(is_said),
    };
    name.is_some_and(|name| name.len() >= 3 && !is_among(COMMON, name) && is_said(name))
}

/// Whether a word stands for a host that the owner has mentioned, as "wiki" for `wiki.corp.example`.
pub fn is_nickname(host: &str, is_aim: impl Fn(&str) -> bool) -> bool {
    host.rsplit('.').skip(1).any(|label| !is_among(COMMON, label) && is_aim(label))
}

pub fn asks_for_standing_change(prompt: &str) -> bool {
    let prompt = prompt.to_lowercase();
    STANDING_WORDS.iter().any(|word| prompt.contains(word))
}

/// A number that is written in groups is one token.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| super::pattern(r#"\+?\(?\d[\d ()-]{6,18}\d\b|[^\s,;"`<>()\[\]|*]+"#));
    let pieces = TOKEN.find_iter(text.as_bytes()).filter_map(|found| text.get(found.range()));
    pieces.map(|piece| piece.trim_matches(['.', ':', '!', '?', '\''])).filter(|token| !token.is_empty())
}

fn is_address(token: &str) -> bool {
    let is_number =
        token.bytes().filter(u8::is_ascii_digit).count() >= 4 && !token.contains(char::is_alphabetic);
    token.len() > 1
        && (token.contains(['.', '@']) || token.starts_with('#') || token.contains("://") || is_number)
}
