//! Deny lists from files and URLs. A copy of each last good text outlives a failed refresh.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_effects::{Facts, Host, Question};
use creel_policy::{HostList, ListSettings, ParsedList};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Disk, Home, Stamp, http_client, replace_file};

/// Several million entries.
const MAX_LIST_BYTES: u64 = 256 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_mins(2);
const RETRY_AFTER: Duration = Duration::from_mins(1);

pub(crate) struct DenyLists {
    home: Home,
    lists: RwLock<Vec<Arc<List>>>,
    /// Held while the set of lists changes.
    configuring: Mutex<()>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListStatus {
    /// The source, without a login or a query.
    pub name: String,
    pub entries: usize,
    /// Lines that hold no host, range or comment.
    pub skipped: usize,
    pub problem: Option<String>,
}

struct List {
    settings: ListSettings,
    /// `None` for a URL.
    file: Option<PathBuf>,
    copy: PathBuf,
    hosts: RwLock<HostList>,
    status: Mutex<ListStatus>,
    /// The file as it was last read, and when the URL is next due.
    seen: Mutex<(Option<Stamp>, Instant)>,
}

impl DenyLists {
    pub(crate) fn new(home: &Home) -> Self {
        Self { home: home.clone(), lists: RwLock::default(), configuring: Mutex::default() }
    }

    /// Loads every list and writes nothing. A URL is fetched only if there is no copy of it.
    pub(crate) fn once(home: &Home, settings: &[ListSettings]) -> Self {
        let lists = settings.iter().map(|settings| {
            let list = List::open(home, settings, false);
            if list.file.is_none() && !list.copy.exists() {
                list.update(download(&settings.source), false);
            }
            Arc::new(list)
        });
        Self { lists: RwLock::new(lists.collect()), ..Self::new(home) }
    }

    /// Follows the settings, and any edit to a list's file. It never waits for the network.
    pub(crate) fn follow(&self, settings: &[ListSettings]) {
        if !self.lists.read().iter().map(|list| &list.settings).eq(settings) {
            let _alone = self.configuring.lock();
            let old = self.lists.read().clone();
            let kept = |wanted: &ListSettings| old.iter().find(|list| list.settings == *wanted).cloned();
            let new = settings
                .iter()
                .map(|wanted| kept(wanted).unwrap_or_else(|| List::open(&self.home, wanted, true).into()));
            let new = new.collect();
            *self.lists.write() = new;
        }
        self.lists.read_recursive().iter().for_each(|list| list.follow_file(true));
    }

    pub(crate) fn download_due(&self) {
        let lists = self.lists.read().clone();
        for list in lists.iter().filter(|list| list.file.is_none() && list.seen.lock().1 <= Instant::now()) {
            let refresh = list.settings.refresh;
            let pause = if list.update(download(&list.settings.source), true) {
                refresh
            } else {
                refresh.min(RETRY_AFTER)
            };
            list.seen.lock().1 = Instant::now() + pause;
        }
    }

    pub(crate) fn status(&self) -> Vec<ListStatus> {
        self.lists.read().iter().map(|list| list.status.lock().clone()).collect()
    }
}

/// The lists' part of the facts, in front of the disk's.
impl Facts for DenyLists {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        if question != Question::Listed {
            return Disk.ask(question, subject);
        }
        let lists = self.lists.read();
        let host = lists.first().and_then(|_| Host::of(subject))?;
        lists.iter().find(|list| list.hosts.read().holds(&host)).map(|list| list.status.lock().name.clone())
    }
}

impl List {
    fn open(home: &Home, settings: &ListSettings, keep_copy: bool) -> Self {
        let source = settings.source.trim();
        let is_url = ["http://", "https://"].iter().any(|scheme| source.to_lowercase().starts_with(scheme));
        let path = source.trim_start_matches("file://");
        let file = (!is_url).then(|| home.folder.join(home.expand(path.as_ref())));
        let name = match Host::of(source).filter(|_| is_url) {
            Some(host) => format!(
                "{}/…/{}",
                host.name,
                creel_effects::base_name(source.split(['?', '#']).next().unwrap_or(source))
            ),
            None => source.to_owned(),
        };
        let copy = home.folder.join("lists").join(hex::encode(&Sha256::digest(source)[..12]));
        let age =
            fs::metadata(&copy).and_then(|copy| copy.modified()).ok().and_then(|time| time.elapsed().ok());
        let due = Instant::now() + age.map_or(Duration::ZERO, |age| settings.refresh.saturating_sub(age));
        let status =
            ListStatus { name, problem: Some("it has not been fetched yet".into()), ..ListStatus::default() };
        let list = Self {
            settings: settings.clone(),
            file,
            copy,
            hosts: RwLock::default(),
            status: status.into(),
            seen: (None, due).into(),
        };
        list.follow_file(keep_copy);
        if list.status.lock().problem.is_some() && list.copy.exists() {
            let problem = list.status.lock().problem.take().filter(|_| list.file.is_some());
            list.update(read_file(&list.copy), false);
            list.status.lock().problem = problem;
        }
        list
    }

    fn follow_file(&self, keep_copy: bool) {
        let Some(file) = &self.file else { return };
        let (mut seen, stamp) = (self.seen.lock(), Stamp::of(file));
        if seen.0.replace(stamp) != Some(stamp) {
            self.update(read_file(file), keep_copy);
        }
    }

    /// Tells whether the text was good. A bad one changes only the status.
    fn update(&self, bytes: Result<Vec<u8>, String>, keep_copy: bool) -> bool {
        let parsed = bytes.and_then(|bytes| {
            let ParsedList { list, entries, skipped } = HostList::parse(&String::from_utf8_lossy(&bytes));
            if bytes.is_empty() && self.copy.exists() {
                return Err("it is empty, as after a failed download; to list nothing, leave a comment in it".into());
            }
            // An error page must not take a good list's place.
            if skipped > entries || entries == 0 && self.file.is_none() {
                return Err(format!("it holds {entries} hosts and {skipped} other lines; give UTF-8 text with a domain, address or range on each line"));
            }
            *self.hosts.write() = list;
            let kept = if keep_copy { replace_file(&self.copy, &bytes) } else { Ok(()) };
            Ok((entries, skipped, kept.err().map(|error| format!("cannot keep a copy of it: {error}"))))
        });
        let (mut status, is_good) = (self.status.lock(), parsed.is_ok());
        (status.entries, status.skipped, status.problem) =
            parsed.unwrap_or_else(|problem| (status.entries, status.skipped, Some(problem)));
        is_good
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let opened = fs::metadata(path).and_then(|file| {
        if file.is_file() { File::open(path) } else { Err(std::io::Error::other("not a file")) }
    });
    read_all(opened.map_err(|error| format!("cannot read {}: {error}", path.display()))?)
}

fn download(url: &str) -> Result<Vec<u8>, String> {
    let response = http_client(DOWNLOAD_TIMEOUT)
        .build()
        .new_agent()
        .get(url.trim())
        .call()
        .map_err(|error| format!("cannot fetch it: {}", creel_record::redact_text(&error.to_string())))?;
    read_all(response.into_body().into_reader())
}

fn read_all(reader: impl Read) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match reader.take(MAX_LIST_BYTES + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= MAX_LIST_BYTES => Ok(bytes),
        Ok(_) => Err(format!("it is larger than the limit of {} MiB", MAX_LIST_BYTES >> 20)),
        Err(error) => Err(format!("cannot read it: {error}")),
    }
}
