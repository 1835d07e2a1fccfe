//! Host patterns: names, `*.` wildcards and address ranges.

use creel_effects::{Host, hole};
use ipnet::IpNet;

use super::any_but_exceptions;
use crate::problem::Mistake;

/// Each with whether it is a plain pattern, and not an exception.
#[derive(Debug, Default)]
pub(super) struct HostPatterns(Vec<(bool, Pattern)>);

#[derive(Debug)]
enum Pattern {
    Name(String),
    Range(IpNet),
}

impl HostPatterns {
    pub(super) fn add(&mut self, text: &str) -> Result<(), Mistake> {
        let pattern = text.strip_prefix('!').unwrap_or(text);
        let (wildcard, name) = pattern.strip_prefix("*.").map_or(("", pattern), |name| ("*.", name));
        let has_more = name.contains(['/', '@']) || name.matches(':').count() == 1;
        let pattern = match (pattern.parse::<IpNet>(), Host::of(name)) {
            (Ok(range), _) => Pattern::Range(range),
            _ if pattern == "*" => Pattern::Name(pattern.into()),
            (_, Some(host)) if !has_more && !name.starts_with('.') => {
                Pattern::Name([wildcard, &host.name].concat())
            }
            _ => {
                let fix = "Write only the host, as in \"example.com\", \"*.example.com\" or \"10.0.0.0/8\".";
                return Err((format!("`{text}` is not a host, a wildcard or an address range"), fix.into()));
            }
        };
        self.0.push((!text.starts_with('!'), pattern));
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a pattern other than `*` matches.
    pub(super) fn single_out(&self, host: &Host) -> bool {
        let is_all = |pattern: &Pattern| matches!(pattern, Pattern::Name(name) if name == "*");
        self.matches(host)
            && self.0.iter().any(|(is_plain, pattern)| *is_plain && !is_all(pattern) && pattern.fits(host))
    }

    pub(super) fn matches(&self, host: &Host) -> bool {
        !self.is_empty()
            && any_but_exceptions(self.0.iter().map(|(is_plain, pattern)| (*is_plain, pattern.fits(host))))
    }
}

impl Pattern {
    fn fits(&self, host: &Host) -> bool {
        match self {
            Self::Name(name) => hole::fits(name, &host.name),
            Self::Range(range) => host.address().is_some_and(|address| range.contains(&address)),
        }
    }
}
