//! From a path as it is spelled to the path that the kernel would open.

use crate::hole;
use crate::{Facts, Question};

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

pub fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

pub(crate) fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", _)) => "/",
        Some((folder, _)) => folder,
        None if path.starts_with('/') => "/",
        None => ".",
    }
}

pub(crate) fn components(path: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    // For text as short as a name, this kind of pattern is quicker than a lone character.
    path.split(['/']).filter(|component| !component.is_empty())
}

/// What follows `folder` in `path`, if the path is that folder or lies in it.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// A path that starts with an open hole may be absolute, so it is left as it is.
pub(crate) fn join(folder: &str, path: &str) -> String {
    if path.starts_with('/') || path.starts_with(hole::is_open) {
        path.to_owned()
    } else {
        [folder, "/", path].concat()
    }
}

/// Removes `.`, `..` and repeated slashes without looking at the disk.
pub fn normalise(path: &str) -> String {
    follow(path, false, |_| None)
}

/// The absolute `path` with every link in it followed.
pub fn real_path(path: &str, facts: &dyn Facts) -> String {
    follow(path, true, |prefix| facts.ask(Question::Link, prefix))
}

/// Walks `path` as the kernel does, so that `..` after a link leaves the link's target.
pub(crate) fn follow(path: &str, last_too: bool, mut link: impl FnMut(&str) -> Option<String>) -> String {
    let mut real = String::with_capacity(path.len());
    let mut pending = std::borrow::Cow::Borrowed(path);
    let (mut at, mut links) = (0, 0);
    if !path.starts_with('/') {
        at = path.find('/').unwrap_or(path.len());
        real.push_str(&path[..at]);
    }
    while at < pending.len() {
        let end = pending[at..].find('/').map_or(pending.len(), |length| at + length);
        let component = &pending[at..end];
        at = end + 1;
        let folder = real.len();
        match component {
            "" | "." => {}
            ".." => match real.rfind('/') {
                Some(slash) => real.truncate(slash),
                None if real.is_empty() => {}
                None => real = hole::UNKNOWN.into(),
            },
            name => {
                real.extend(["/", name]);
                let followed =
                    (last_too || end < pending.len()) && links < MAX_LINKS && hole::is_known(&real);
                if let Some(target) = followed.then(|| link(&real)).flatten() {
                    real.truncate(folder);
                    if target.starts_with('/') {
                        real.clear();
                    } else if target.starts_with(hole::is_open) {
                        return normalise(&[&target, &pending[end..]].concat());
                    }
                    (pending, at, links) = ([&target, &pending[end..]].concat().into(), 0, links + 1);
                }
            }
        }
    }
    if real.is_empty() { "/".into() } else { real }
}

/// How a path with holes may lie to a known path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Relation {
    Same,
    Inside,
    Above,
    Apart,
}

impl Relation {
    pub(crate) fn within(self) -> bool {
        matches!(self, Self::Same | Self::Inside)
    }
}

/// Letter case is ignored, since the file system may ignore it.
pub(crate) fn relation<'a>(
    mut path: impl DoubleEndedIterator<Item = &'a str>,
    mut known: impl DoubleEndedIterator<Item = &'a str>,
) -> Relation {
    loop {
        match (path.next(), known.next()) {
            (None, None) => return Relation::Same,
            (Some(_), None) => return Relation::Inside,
            (None, Some(_)) => return Relation::Above,
            (Some(pattern), Some(name)) if pattern.starts_with(hole::DEEP) => {
                let (pattern, name) =
                    (path.next_back().unwrap_or(pattern), known.next_back().unwrap_or(name));
                return if hole::may_be(pattern, name) { Relation::Same } else { Relation::Apart };
            }
            (Some(pattern), Some(name)) if may_name(pattern, name) => {}
            _ => return Relation::Apart,
        }
    }
}

/// A glob matches a leading dot only with a dot.
pub(crate) fn may_name(pattern: &str, name: &str) -> bool {
    if pattern.is_ascii() {
        return pattern.eq_ignore_ascii_case(name);
    }
    !(name.starts_with('.') && pattern.starts_with([hole::STAR, hole::ONE])) && hole::may_be(pattern, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_and_links_resolve_as_the_kernel_does() {
        let link = |path: &str| match path {
            "/w/keys" => Some("../home/.ssh".to_owned()),
            "/w/loop" => Some("/w/loop".to_owned()),
            _ => None,
        };
        assert_eq!(normalise("/a//b/./../../../c/"), "/c");
        assert_eq!(follow("/w/keys/../.aws", true, link), "/home/.aws");
        assert_eq!(follow("/w/keys", false, link), "/w/keys");
        assert_eq!(follow("/w/keys/", false, link), "/home/.ssh");
        assert_eq!(follow("/w/loop/x", true, link), "/w/loop/x");
    }
}
