//! Deny lists: hosts files, plain domains and address ranges.

use std::net::IpAddr;

use creel_effects::{Host, Scope};
use ipnet::IpNet;

/// A domain stands for its subdomains too.
#[derive(Debug, Default, PartialEq)]
pub struct HostList {
    /// Sorted hashes. In a million entries, one look-up in 10^13 meets another name's.
    names: Vec<u64>,
    /// Where each bucket of hashes starts in `names`, and where the last ends.
    starts: Vec<usize>,
    /// Sorted, without overlap. Both ends are in the range.
    v4: Vec<(u32, u32)>,
    v6: Vec<(u128, u128)>,
}

#[derive(Debug, Default)]
pub struct ParsedList {
    pub list: HostList,
    pub entries: usize,
    /// Lines that hold something else.
    pub skipped: usize,
}

/// What a hosts file says of the machine itself.
const OWN_NAMES: [&str; 4] = ["localhost.localdomain", "0.0.0.0", "255.255.255.255", "local"];

impl HostList {
    pub fn parse(text: &str) -> ParsedList {
        let mut parsed = ParsedList::default();
        for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']) {
            let line = line.split(['#', ';']).next().unwrap_or_default().trim();
            if line.starts_with(['!', '[']) && !line.contains(':')
                || line.starts_with("! ")
                || line.starts_with("//")
            {
                continue;
            }
            let mut words = line
                .split(|c: char| c.is_whitespace() || c == ',')
                .filter(|word| !word.is_empty())
                .peekable();
            let Some(first) = words.next() else { continue };
            let is_hosts_line = words.peek().is_some_and(|next| next.contains(char::is_alphabetic))
                && first.split('%').next().is_some_and(is_sink);
            let understood = if is_hosts_line {
                words
                    .filter(|name| name.contains('.') && !OWN_NAMES.contains(name))
                    .all(|name| parsed.add(name))
            } else {
                OWN_NAMES.contains(&first) || parsed.add(first)
            };
            parsed.skipped += usize::from(!understood);
        }
        let HostList { names, starts, v4, v6 } = &mut parsed.list;
        names.sort_unstable();
        names.dedup();
        names.shrink_to_fit();
        let buckets = names.len() / NAMES_PER_BUCKET + 1;
        *starts =
            (0..=buckets).map(|start| names.partition_point(|hash| bucket(*hash, buckets) < start)).collect();
        merge(v4);
        merge(v6);
        parsed
    }

    pub fn holds(&self, host: &Host) -> bool {
        match host.address() {
            // Lists of unroutable ranges are meant for a firewall's outer side.
            Some(_) if host.scope == Scope::Loopback => false,
            Some(IpAddr::V4(address)) => is_within(&self.v4, address.into()),
            Some(IpAddr::V6(address)) => is_within(&self.v6, address.into()),
            None => {
                let parents = host.name.match_indices('.').map(|(dot, _)| &host.name[dot + 1..]);
                parents
                    .chain([host.name.as_str()])
                    .any(|name| name.contains('.') && self.has_name(hash(name)))
            }
        }
    }

    fn has_name(&self, hash: u64) -> bool {
        let index = bucket(hash, self.starts.len().saturating_sub(1));
        self.starts
            .get(index..index + 2)
            .is_some_and(|bounds| self.names[bounds[0]..bounds[1]].contains(&hash))
    }
}

/// Two cache lines.
const NAMES_PER_BUCKET: usize = 16;

/// Hashes are spread evenly, so their order is that of their buckets.
fn bucket(hash: u64, buckets: usize) -> usize {
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}

impl ParsedList {
    /// Tells whether the word is a host, a URL or a range.
    fn add(&mut self, word: &str) -> bool {
        let word = word
            .trim_matches('"')
            .trim_start_matches("||")
            .trim_end_matches('^')
            .trim_start_matches("*.")
            .trim_start_matches('.');
        let is_plain =
            word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-._".contains(&b))
                && word.ends_with(|c: char| c.is_ascii_lowercase())
                && !word.contains("0x");
        let range = match word.parse::<IpNet>() {
            _ if is_plain => return self.add_name(word),
            Ok(range) => range,
            // A URL of one page says nothing of the rest of its host.
            Err(_)
                if word
                    .split_once("://")
                    .map_or(word, |(_, rest)| rest)
                    .trim_end_matches('/')
                    .contains('/') =>
            {
                return false;
            }
            Err(_) => match Host::of(word).map(|host| (host.address(), host.name)) {
                Some((Some(address), _)) => address.into(),
                Some((None, name)) => return self.add_name(&name),
                None => return false,
            },
        };
        match range {
            IpNet::V4(range) => self.list.v4.push((range.network().into(), range.broadcast().into())),
            IpNet::V6(range) => self.list.v6.push((range.network().into(), range.broadcast().into())),
        }
        self.entries += 1;
        true
    }

    fn add_name(&mut self, name: &str) -> bool {
        let is_domain =
            name.contains('.') && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b));
        if is_domain {
            self.list.names.push(hash(name));
            self.entries += 1;
        }
        is_domain
    }
}

/// Whether a hosts file sends names here to make them unreachable, or to name the machine.
fn is_sink(address: &str) -> bool {
    address == "0" || address.parse::<IpAddr>().is_ok()
}

fn hash(name: &str) -> u64 {
    use std::hash::{DefaultHasher, Hasher};
    let mut hasher = DefaultHasher::new();
    hasher.write(name.as_bytes());
    hasher.finish()
}

fn merge<T: Ord + Copy>(ranges: &mut Vec<(T, T)>) {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
        overlaps
    });
    ranges.shrink_to_fit();
}

fn is_within<T: Ord + Copy>(ranges: &[(T, T)], address: T) -> bool {
    let after = ranges.partition_point(|(first, _)| *first <= address);
    after.checked_sub(1).is_some_and(|index| address <= ranges[index].1)
}
