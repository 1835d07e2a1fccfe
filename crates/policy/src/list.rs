//! Deny lists: hosts files, plain domains and address ranges.

use std::borrow::Cow;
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
/// After a site's name, an ad blocker's marks for hiding a part of its pages.
const COSMETIC_MARKS: [&str; 5] = ["##", "#@", "#?#", "#$#", "#%#"];

impl HostList {
    pub fn parse(text: &str) -> ParsedList {
        let mut parsed = ParsedList::default();
        for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']) {
            parsed.skipped += usize::from(!parsed.read(line.trim()));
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

enum Entry<'a> {
    Name(Cow<'a, str>),
    /// Both ends are in it.
    Range(IpAddr, IpAddr),
}

impl ParsedList {
    /// Tells whether all of the line was understood.
    fn read(&mut self, line: &str) -> bool {
        let (line, comment) = line.split_at(line.find(['#', ';']).unwrap_or(line.len()));
        if line.starts_with(['!', '[']) && !line.contains(':')
            || line.starts_with("! ")
            || line.starts_with("//")
        {
            return true;
        }
        if line.ends_with(char::is_alphanumeric)
            && COSMETIC_MARKS.iter().any(|mark| comment.starts_with(mark))
        {
            return false;
        }
        let span = line
            .split_once('-')
            .and_then(|(first, last)| Some((first.trim().parse().ok()?, last.trim().parse().ok()?)));
        if let Some((first, last)) = span {
            return self.add(Some(Entry::Range(first, last)));
        }
        let mut words = line.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
        let Some(first) = words.next() else { return true };
        if let Some(next) = words.clone().next()
            && is_hosts_entry(first, next, line)
        {
            let names = words.filter(|name| name.contains('.') && !OWN_NAMES.contains(name));
            return names.filter(|name| !self.add(Entry::of(name))).count() == 0;
        }
        if OWN_NAMES.contains(&first) {
            return true;
        }
        let entry = Entry::of(first);
        match (&entry, words.clone().next().and_then(Entry::of)) {
            (Some(Entry::Name(_)), Some(Entry::Name(_))) if words.clone().all(Entry::is_name) => {
                self.add(entry) && words.all(|name| self.add(Entry::of(name)))
            }
            // The second may be another host, the end of a range or a mask.
            (Some(Entry::Range(..)), Some(Entry::Range(..))) => {
                self.add(entry);
                false
            }
            // Further columns say something about the first.
            _ => self.add(entry),
        }
    }

    fn add(&mut self, entry: Option<Entry<'_>>) -> bool {
        let HostList { names, v4, v6, .. } = &mut self.list;
        match entry {
            Some(Entry::Name(name)) => names.push(hash(&name)),
            Some(Entry::Range(IpAddr::V4(first), IpAddr::V4(last))) if first <= last => {
                v4.push((first.into(), last.into()))
            }
            Some(Entry::Range(IpAddr::V6(first), IpAddr::V6(last))) if first <= last => {
                v6.push((first.into(), last.into()))
            }
            _ => return false,
        }
        self.entries += 1;
        true
    }
}

impl<'a> Entry<'a> {
    /// A host, its URL or a range.
    fn of(word: &'a str) -> Option<Self> {
        let word = word.trim_matches(['"', '\'']).trim_start_matches("||").trim_end_matches('^');
        let word = word.trim_start_matches("*.").trim_start_matches('.');
        let is_plain =
            word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-._".contains(&b))
                && word.ends_with(|c: char| c.is_ascii_lowercase())
                && !word.contains("0x");
        if is_plain {
            return word.contains('.').then_some(Self::Name(word.into()));
        }
        if let Ok(range) = word.parse::<IpNet>() {
            return Some(Self::Range(range.network(), range.broadcast()));
        }
        // One page, or one mailbox, says nothing of the rest of its host.
        if word
            .split_once("://")
            .map_or(word, |(_, rest)| rest)
            .trim_end_matches('/')
            .contains(['/', '?', '@'])
        {
            return None;
        }
        let host = Host::of(word)?;
        match host.address() {
            // A URL would take a rank for an address, and padding with zeros for octal.
            Some(address) => (word.contains(&host.name) || word.matches(':').count() > 1)
                .then_some(Self::Range(address, address)),
            None => {
                let is_domain = host.name.contains('.')
                    && host.name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b));
                is_domain.then_some(Self::Name(host.name.into()))
            }
        }
    }

    fn is_name(word: &str) -> bool {
        matches!(Entry::of(word), Some(Entry::Name(_)))
    }
}

/// Whether `first` is where a hosts file sends the names that follow, and not a listed address with a remark.
fn is_hosts_entry(first: &str, next: &str, line: &str) -> bool {
    let address = first.split('%').next().and_then(|address| address.parse::<IpAddr>().ok());
    let is_own = |address: IpAddr| {
        address.is_loopback() || address.is_unspecified() || next == "localhost" || next.starts_with("ip6-")
    };
    first == "0"
        || OWN_NAMES.contains(&first)
        || address.is_some_and(|address| is_own(address) || !line.contains(',') && Entry::is_name(next))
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
