//! The policy on disk: reading it, noticing edits, and keeping the last good one.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};

use creel_effects::{Facts, Places};
use creel_policy::{Machine, Policy, Problem, Sources, Translate};
use creel_store::{Batch, Recorder};
use parking_lot::{Mutex, RwLock};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::entries::body;
use crate::{Disk, Home, Membership, Stamp, real, replace_file};

/// Far above any file that a person keeps by hand.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// An editor may empty or rename a file before it writes it. That moment must not count as an edit.
const SETTLE: Duration = Duration::from_millis(25);
const MAX_OVERLAYS: usize = 32;
const LAST_GOOD: (&str, &str) = ("policy", "last-good");

/// What the doors tell the guard about their clients.
#[derive(Clone)]
pub struct Site {
    pub places: Places,
    pub translate: Translate,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Problem(#[from] Problem),
    #[error("cannot read {}: {cause}.", path.display())]
    Unreadable { path: PathBuf, cause: String },
}

impl Site {
    /// `clients` are state folders, and `guarded` the other files that keep the guard on.
    pub fn new(home: &Home, clients: &[PathBuf], guarded: &[PathBuf], translate: Translate) -> Self {
        let all = |paths: &mut dyn Iterator<Item = PathBuf>| {
            paths.map(|path| real(&path)).fold(Vec::new(), |mut all, path| {
                all.extend((!all.contains(&path)).then_some(path));
                all
            })
        };
        let own_temp =
            Some(env::temp_dir()).filter(|temp| temp.is_absolute() && !home.user.starts_with(temp));
        let places = Places {
            home: real(&home.user),
            temp: all(&mut ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from).into_iter().chain(own_temp)),
            creel: real(&home.folder),
            clients: all(&mut clients.iter().cloned()),
            guarded: all(&mut guarded.iter().cloned().chain([home.settings()])),
        };
        Self { places, translate }
    }

    pub(crate) fn machine<'a>(&'a self, facts: &'a dyn Facts) -> Machine<'a> {
        Machine { places: &self.places, facts, translate: self.translate }
    }

    pub(crate) fn load(&self, home: &Home, sources: &Sources) -> Result<Policy, Problem> {
        Policy::load(sources, &home.folder.to_string_lossy(), self.machine(&Disk))
    }
}

pub(crate) fn read_sources(home: &Home) -> Result<Sources, LoadError> {
    Ok(Sources { team: read_profile(home)?, ..read_own_sources(home)? })
}

pub(crate) fn read_own_sources(home: &Home) -> Result<Sources, LoadError> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let all = |folder: PathBuf| -> Result<_, LoadError> {
        toml_files(&folder).into_iter().map(|path| Ok((name(&path), read(&path)?))).collect()
    };
    let (programs, profiles) = (all(home.programs())?, all(home.profiles())?);
    Ok(Sources { programs, profiles, settings: read(&home.settings())?, ..Sources::default() })
}

fn read_profile(home: &Home) -> Result<Option<String>, LoadError> {
    Ok(Membership::read(home)?.map(|membership| membership.profile.text))
}

fn toml_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    // Editors keep their locks and drafts under names that start with a dot.
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    shown
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")))
        .collect()
}

/// One that must be there.
pub(crate) fn read_file(path: &Path) -> Result<String, LoadError> {
    let missing =
        |error: std::io::Error| LoadError::Unreadable { path: path.to_owned(), cause: error.to_string() };
    fs::metadata(path).map_err(missing).and_then(|_| read(path))
}

fn read(path: &Path) -> Result<String, LoadError> {
    let unreadable = |cause: String| LoadError::Unreadable { path: path.to_owned(), cause };
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(String::new()),
        Ok(file) if !file.is_file() || file.len() > MAX_FILE_BYTES => {
            Err(unreadable("it must be a file of at most 1 MiB".into()))
        }
        _ => fs::read_to_string(path).map_err(|error| match error.kind() {
            ErrorKind::InvalidData => unreadable("it is not UTF-8 text; save it as UTF-8".into()),
            _ => unreadable(error.to_string()),
        }),
    }
}

/// One version of the rules, as the record knows it.
pub(crate) struct Rules {
    pub(crate) policy: Policy,
    pub(crate) site: Site,
    pub(crate) hash: String,
    pub(crate) profile_hash: Option<String>,
    /// Why the files on disk are not the ones in force.
    pub(crate) problem: Option<String>,
    pub(crate) sources: Sources,
    watched: Vec<(PathBuf, Stamp)>,
}

pub(crate) struct LiveRules {
    home: Home,
    current: RwLock<Arc<Rules>>,
    /// Held while reloading. It is the hash and the problem that the record last saw.
    recorded: Mutex<(String, Option<String>)>,
    /// The latest rules with an overlay, each with the hash of those under it.
    overlaid: Mutex<VecDeque<(String, Arc<Rules>)>>,
}

impl LiveRules {
    pub(crate) fn open(home: &Home, site: Site, recorder: &Recorder) -> creel_store::Result<Self> {
        let stored =
            recorder.state(LAST_GOOD.0)?.pop().and_then(|(_, text)| serde_json::from_str(&text).ok());
        let (hash, last_good): (String, Sources) = stored.unwrap_or_default();
        let mut recorded = (hash, None);
        let current = Rules::read(home, site, &Sources { attached: String::new(), ..last_good });
        current.record(recorder, &mut recorded)?;
        Ok(Self {
            home: home.clone(),
            current: RwLock::new(current.into()),
            recorded: recorded.into(),
            overlaid: Mutex::default(),
        })
    }

    /// The rules as they are on disk now. A new version is recorded before anything uses it.
    pub(crate) fn current(&self, recorder: &Recorder) -> creel_store::Result<Arc<Rules>> {
        let current = self.last();
        if current.is_fresh() { Ok(current) } else { self.reload(recorder, None) }
    }

    /// The current rules with those of one run. They are recorded before anything uses them.
    pub(crate) fn with_overlay(
        &self,
        recorder: &Recorder,
        overlay: &str,
    ) -> crate::fault::Result<Arc<Rules>> {
        let (under, mut known) = (self.current(recorder)?, self.overlaid.lock());
        if let Some((_, rules)) =
            known.iter().find(|(hash, rules)| *hash == under.hash && rules.sources.overlay == overlay)
        {
            return Ok(rules.clone());
        }
        let sources = Sources { overlay: overlay.into(), ..under.sources.clone() };
        let policy = Policy::restore(&sources, under.site.machine(&Disk))?;
        let rules = Arc::new(Rules::new(policy, under.site.clone(), sources, None, Vec::new()));
        recorder.commit(rules.entry())?;
        known.push_front((under.hash.clone(), rules.clone()));
        known.truncate(MAX_OVERLAYS);
        Ok(rules)
    }

    /// Adds `[[rule]]` tables to the end of the settings file, of which no other byte changes.
    pub(crate) fn append(&self, tables: &str) -> Result<(), String> {
        let _one_at_a_time = self.recorded.lock();
        let mut sources = read_sources(&self.home).map_err(|error| error.to_string())?;
        let line_end = if sources.settings.contains("\r\n") { "\r\n" } else { "\n" };
        let today = jiff::Timestamp::now().to_string()[..10].to_owned();
        for table in rule_tables(tables) {
            // Its first line is its name, which stands for all the rest.
            if table.lines().next().is_some_and(|name| !sources.settings.contains(name)) {
                let gap =
                    if sources.settings.is_empty() || sources.settings.ends_with('\n') { "" } else { "\n" };
                sources.settings +=
                    &format!("{gap}\n# Approved on {today}.\n[[rule]]\n{table}\n").replace('\n', line_end);
            }
        }
        self.last().site.load(&self.home, &sources).map_err(|problem| problem.to_string())?;
        let path = self.home.settings();
        replace_file(&path, sources.settings.as_bytes())
            .map_err(|error| format!("cannot write {}: {error}", path.display()))
    }

    pub(crate) fn attach(&self, recorder: &Recorder, table: &str) -> creel_store::Result<()> {
        let (mut recorded, old) = (self.recorded.lock(), self.last());
        let new = Rules::read(
            &self.home,
            old.site.clone(),
            &Sources { attached: table.into(), ..old.sources.clone() },
        );
        new.record(recorder, &mut recorded).map(|()| *self.current.write() = new.into())
    }

    pub(crate) fn last(&self) -> Arc<Rules> {
        self.current.read().clone()
    }

    pub(crate) fn reload(&self, recorder: &Recorder, site: Option<Site>) -> creel_store::Result<Arc<Rules>> {
        let mut recorded = self.recorded.lock();
        let old = self.last();
        if old.is_fresh() && site.as_ref().is_none_or(|site| site.places == old.site.places) {
            return Ok(old);
        }
        let mut seen = watch(&self.home);
        for _ in 0..20 {
            thread::sleep(SETTLE);
            if std::mem::replace(&mut seen, watch(&self.home)) == seen {
                break;
            }
        }
        let new = Arc::new(Rules::read(&self.home, site.unwrap_or_else(|| old.site.clone()), &old.sources));
        new.record(recorder, &mut recorded)?;
        *self.current.write() = new.clone();
        Ok(new)
    }
}

impl Rules {
    fn read(home: &Home, site: Site, last_good: &Sources) -> Self {
        let watched = watch(home);
        let sources = read_sources(home).map(|read| Sources { attached: last_good.attached.clone(), ..read });
        let loaded = sources.and_then(|sources| Ok((site.load(home, &sources)?, sources)));
        let (policy, sources, problem) = match loaded {
            Ok((policy, sources)) => (policy, sources, None),
            Err(error) => {
                // A mistake in the host's own file must not keep the hub's profile out.
                let team = read_profile(home).unwrap_or_else(|_| last_good.team.clone());
                let choices = [
                    Sources { team: team.clone(), ..last_good.clone() },
                    last_good.clone(),
                    Sources { team, ..Sources::default() },
                ];
                let restore =
                    |sources: Sources| Some((Policy::restore(&sources, site.machine(&Disk)).ok()?, sources));
                let (policy, sources) = choices.into_iter().find_map(restore).unwrap_or_default();
                let left = match sources == Sources::default() {
                    true => "Only the defaults are in force.",
                    false => "The last good rules stay in force.",
                };
                (policy, sources, Some(format!("{error} {left}")))
            }
        };
        Self::new(policy, site, sources, problem, watched)
    }

    fn new(
        policy: Policy,
        site: Site,
        sources: Sources,
        problem: Option<String>,
        watched: Vec<(PathBuf, Stamp)>,
    ) -> Self {
        let hash =
            hex::encode(Sha256::digest(json!([env!("CARGO_PKG_VERSION"), sources, site.places]).to_string()));
        let profile_hash = sources.team.as_ref().map(|text| hex::encode(Sha256::digest(text)));
        Self { policy, site, hash, profile_hash, problem, sources, watched }
    }

    fn is_fresh(&self) -> bool {
        self.watched.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }

    fn entry(&self) -> Batch {
        let Sources { settings, programs, profiles, attached, overlay, team } = &self.sources;
        let (version, mode) = (env!("CARGO_PKG_VERSION"), self.policy.settings.mode);
        let entry = json!({
            "policy": self.hash, "version": version, "mode": mode,
            "settings": settings, "programs": programs, "places": self.site.places,
            "profiles": Some(profiles).filter(|profiles| !profiles.is_empty()),
            "attached": Some(attached).filter(|attached| !attached.is_empty()),
            "overlay": Some(overlay).filter(|overlay| !overlay.is_empty()), "team": team,
        });
        let mut batch = Batch::new();
        batch.entry(creel_record::kind::POLICY, None, body(entry));
        batch
    }

    fn record(
        &self,
        recorder: &Recorder,
        recorded: &mut (String, Option<String>),
    ) -> creel_store::Result<()> {
        let problem = self.problem.clone();
        let is_new = self.hash != recorded.0;
        let mut batch = if is_new { self.entry() } else { Batch::new() };
        if is_new && problem.is_none() {
            batch.put(LAST_GOOD.0, LAST_GOOD.1, json!([self.hash, self.sources]).to_string());
        }
        if problem.is_some() && problem != recorded.1 {
            batch.entry(
                creel_record::kind::POLICY,
                None,
                body(json!({ "policy": self.hash, "rejected": problem })),
            );
        }
        if !batch.is_empty() {
            recorder.commit(batch)?;
        }
        *recorded = (self.hash.clone(), problem);
        Ok(())
    }
}

/// The lines of each table in a proposal.
pub(crate) fn rule_tables(proposal: &str) -> impl Iterator<Item = &str> {
    proposal.split("\n\n[[rule]]\n").map(|table| table.trim_start_matches("[[rule]]\n").trim_end())
}

fn watch(home: &Home) -> Vec<(PathBuf, Stamp)> {
    let folders = [home.programs(), home.profiles()];
    let paths = folders
        .iter()
        .flat_map(|folder| toml_files(folder))
        .chain(folders.clone())
        .chain([home.settings(), home.membership()]);
    paths.map(|path| (path.clone(), Stamp::of(&path))).collect()
}
