//! Which clients have Creel's hooks, and what was made for them. It is kept in `hooks.json`, and changed under
//! the lock of [`crate::openclaw::Wiring`].

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use creel_guard::{Home, replace_file};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CLIENTS, HookClient, settings};
use crate::openclaw::Document;

const SETTINGS: &str = "settings.json";
const COMMAND_FOLDER: &str = "commands";
/// A client passes on only the slash commands that it knows. The hook does their work.
const COMMANDS: [(&str, &str); 2] = [
    (
        "safely.md",
        "---\n# Written by creel setup.\ndescription: Make this session read-only, until you say /safely off\n\
         disable-model-invocation: true\n---\nThis session is now read-only: read and search, and say what you would \
         change.\n\n$ARGUMENTS\n",
    ),
    (
        "creel.md",
        "---\n# Written by creel setup.\ndescription: List, approve or deny the calls that Creel holds\n\
         disable-model-invocation: true\n---\nI have answered a call that Creel held: $ARGUMENTS. Go on accordingly.\n",
    ),
];
const COMMAND_MARK: &str = "# Written by creel setup.";

pub struct Hooks<'a> {
    home: &'a Home,
    wired: Vec<Wired>,
}

/// One client of one user.
#[derive(Clone)]
pub struct Hooked {
    pub client: &'static HookClient,
    pub state: PathBuf,
}

/// Users' data: fields may be added but not changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Wired {
    client: String,
    state: PathBuf,
    /// The keys, the file and the folder that were not there.
    made: Vec<String>,
}

impl<'a> Hooks<'a> {
    pub fn read(home: &'a Home) -> Self {
        let stored = fs::read(file(home)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { home, wired: stored.unwrap_or_default() }
    }

    pub fn found(&self) -> Vec<Hooked> {
        let of = |client: &'static HookClient| {
            let given = env::var(client.folder_variable).ok();
            let usual = [given.as_deref(), None].map(|given| client.state(self.home, given));
            let wired = self.wired.iter().filter(|wired| wired.client == client.name);
            let mut states: Vec<PathBuf> = wired.map(|wired| wired.state.clone()).chain(usual).collect();
            states.sort();
            states.dedup();
            states.into_iter().filter(|state| state.is_dir()).map(move |state| Hooked { client, state })
        };
        CLIENTS.into_iter().flat_map(of).collect()
    }

    pub(super) fn is_wired(&self, client: &HookClient) -> bool {
        self.wired.iter().any(|wired| wired.client == client.name)
    }

    /// The files that keep the hooks on.
    pub(crate) fn guarded(&self) -> impl Iterator<Item = PathBuf> {
        self.wired.iter().map(|wired| wired.state.join(SETTINGS))
    }

    /// Tells whether anything changed.
    pub fn wire(&mut self, hooked: &Hooked, binary: &Path) -> Result<bool> {
        let (path, (old, parsed)) = (hooked.settings(), hooked.read()?);
        let known = self.wired.iter().find(|wired| wired.state == hooked.state);
        let (mut text, mut made) = (old.clone(), known.map(|wired| wired.made.clone()).unwrap_or_default());
        if settings::is_blank(&text) {
            text = Document::EMPTY.into();
        }
        for wanted in settings::wanted(hooked.client, binary, self.home) {
            if !settings::has(hooked.client, &parsed, &wanted) {
                text = settings::with(hooked.client, &text, &wanted, &mut made)
                    .with_context(|| format!("cannot add the hooks to {}", path.display()))?;
            }
        }
        let missing = [SETTINGS, COMMAND_FOLDER].into_iter().filter(|name| !hooked.state.join(name).exists());
        made.extend(missing.map(str::to_owned));
        made.sort();
        made.dedup();
        // What undoes the change is stored first.
        self.store(hooked, Some(made))?;
        let mut has_changed = hooked.write(&old, &text)?;
        for (path, text) in hooked.commands() {
            let is_due = fs::read_to_string(&path)
                .map_or_else(|_| !path.is_symlink(), |found| found.contains(COMMAND_MARK) && found != text);
            if is_due {
                replace_file(&path, text.as_bytes()).with_context(|| cannot("write", &path))?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// Tells whether there was anything to take out.
    pub fn unwire(&mut self, hooked: &Hooked) -> Result<bool> {
        let known = self.wired.iter().find(|wired| wired.state == hooked.state);
        let Some(made) = known.map(|wired| wired.made.clone()).or_else(|| hooked.has_hook().then(Vec::new))
        else {
            return Ok(false);
        };
        if self.other_owner(hooked) {
            return self.store(hooked, None).map(|()| false);
        }
        let (old, _) = hooked.read()?;
        let text = settings::without(hooked.client, &old, &made)?;
        hooked.write(&old, &text)?;
        let is_made = |name| made.iter().any(|own| own == name);
        let is_own = |path: &PathBuf| fs::read_to_string(path).is_ok_and(|text| text.contains(COMMAND_MARK));
        let empty = Some(hooked.settings())
            .filter(|path| is_made(SETTINGS) && text == Document::EMPTY && path.exists());
        for path in hooked.commands().map(|(path, _)| path).into_iter().filter(is_own).chain(empty) {
            fs::remove_file(&path).with_context(|| cannot("remove", &path))?;
        }
        if is_made(COMMAND_FOLDER) {
            // It stays if another command has come since.
            let _ = fs::remove_dir(hooked.state.join(COMMAND_FOLDER));
        }
        self.store(hooked, None).map(|()| true)
    }

    /// Repairs what is wired, and with `wire_new` takes in what has arrived. Gives what it did or could not do.
    pub fn keep_up(&mut self, binary: &Path, wire_new: bool, skipped: &[String]) -> Vec<String> {
        let mut events = Vec::new();
        for hooked in self.found() {
            let is_known = self.wired.iter().any(|wired| wired.state == hooked.state);
            if hooked.is_among(skipped) || !is_known && !wire_new || self.other_owner(&hooked) {
                continue;
            }
            match self.wire(&hooked, binary) {
                Ok(false) => {}
                Ok(true) => events.push(format!("wired or repaired the hooks in {}", hooked.state.display())),
                Err(error) => events.push(format!("{error:#}")),
            }
        }
        events
    }

    /// Why its calls do not reach this Creel, with the fix.
    pub(crate) fn obstacle(&self, hooked: &Hooked, binary: Option<&Path>) -> Option<String> {
        let parsed = match hooked.read() {
            Ok((_, parsed)) => parsed,
            Err(error) => return Some(format!("{error:#}")),
        };
        let is_whole = |binary| {
            let wanted = settings::wanted(hooked.client, binary, self.home);
            wanted.iter().all(|wanted| settings::has(hooked.client, &parsed, wanted))
        };
        let fix = if parsed[settings::OFF_SWITCH] == true {
            format!("`{}` is true; take it out", settings::OFF_SWITCH)
        } else if !binary.is_some_and(is_whole) {
            "Creel's hooks are missing, edited or another Creel's; run `creel setup`".into()
        } else {
            return None;
        };
        Some(format!("in {}, {fix}", hooked.settings().display()))
    }

    fn other_owner(&self, hooked: &Hooked) -> bool {
        let home_in =
            |command: &str| Some(command.split_once(" --home ")?.1.split(" || ").next()?.to_owned());
        let own = home_in(&hooked.client.command(Path::new("creel"), self.home, true));
        let other =
            hooked.command().and_then(|command| home_in(&command)).filter(|home| Some(home) != own.as_ref());
        other.is_some_and(|home| Path::new(home.trim_matches('\'')).join("hooks.json").exists())
    }

    /// With `None`, it is forgotten.
    fn store(&mut self, hooked: &Hooked, made: Option<Vec<String>>) -> Result<()> {
        let mut wired = self.wired.clone();
        wired.retain(|wired| wired.state != hooked.state);
        wired.extend(made.map(|made| Wired {
            client: hooked.client.name.into(),
            state: hooked.state.clone(),
            made,
        }));
        wired.sort_by(|a, b| a.state.cmp(&b.state));
        if wired != self.wired {
            let path = file(self.home);
            replace_file(&path, &serde_json::to_vec_pretty(&wired)?)
                .with_context(|| cannot("write", &path))?;
            self.wired = wired;
        }
        Ok(())
    }
}

impl Hooked {
    pub fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| name == self.client.name)
    }

    /// Whether the hook of any Creel is there.
    pub fn has_hook(&self) -> bool {
        self.command().is_some()
    }

    fn settings(&self) -> PathBuf {
        self.state.join(SETTINGS)
    }

    fn commands(&self) -> [(PathBuf, &'static str); 2] {
        COMMANDS.map(|(name, text)| (self.state.join(COMMAND_FOLDER).join(name), text))
    }

    fn command(&self) -> Option<String> {
        let (_, parsed) = self.read().ok()?;
        settings::own(self.client, &parsed, "PreToolUse").first().map(|(.., command)| (*command).into())
    }

    fn read(&self) -> Result<(String, Value)> {
        let path = self.settings();
        let text = Document::load(&path)?;
        let parsed = settings::parse(&text)
            .map_err(|error| anyhow!("{} is not valid JSON: {error}. Mend it", path.display()))?;
        Ok((text, parsed))
    }

    /// Tells whether the text is new.
    fn write(&self, old: &str, new: &str) -> Result<bool> {
        let path = self.settings();
        if old != new {
            settings::parse(new).with_context(|| cannot("edit", &path))?;
            Document::store(&path, old, new).with_context(|| cannot("write", &path))?;
        }
        Ok(old != new)
    }
}

fn file(home: &Home) -> PathBuf {
    home.folder.join("hooks.json")
}

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}
