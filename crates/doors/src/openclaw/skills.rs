//! What OpenClaw's skills declare: the programs that they run, and the variables that those need.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_effects::{Facts, Places, Question};
use creel_guard::{Disk, Stamp, real};
use creel_policy::confine::Skill;
use parking_lot::Mutex;
use serde_json::Value;

/// A new skill is seen at once, and an edited one after this.
const FRESH_FOR: Duration = Duration::from_mins(1);
const MAX_PER_FOLDER: usize = 1000;
const MAX_FOLDERS: usize = 64;

/// The skills of one folder, with its stamp and the time at which they were read.
type Read = (Stamp, Instant, Arc<[Skill]>);

#[derive(Default)]
pub(crate) struct Skills {
    /// The folders of skills that a Gateway has told of: its bundled ones, and those that its settings add.
    told: Mutex<Vec<PathBuf>>,
    read: Mutex<HashMap<PathBuf, Read>>,
}

impl Skills {
    pub(crate) fn note_folders(&self, folders: Vec<PathBuf>) {
        let mut told = self.told.lock();
        told.retain(|known| !folders.contains(known));
        told.splice(..0, folders);
        told.truncate(MAX_FOLDERS);
    }

    pub(crate) fn all(&self, places: &Places, workspace: &str) -> Vec<Skill> {
        let managed = places.clients.iter().map(|state| Path::new(state).join("skills"));
        let personal = [Path::new(&places.home).join(".agents/skills"), Path::new(workspace).join("skills")];
        let folders = self.told.lock().clone().into_iter().chain(managed).chain(personal);
        let mut skills: Vec<Skill> = folders.flat_map(|folder| self.in_folder(folder).to_vec()).collect();
        // An agent writes these itself, so they are readable and no more.
        let agents = places
            .clients
            .iter()
            .flat_map(|state| fs::read_dir(Path::new(state).join("agents")))
            .flatten()
            .flatten();
        let workshops =
            agents.map(|agent| agent.path().join("agent/workshop-skills")).filter(|folder| folder.is_dir());
        skills.extend(workshops.map(|folder| Skill { folder: real(&folder), ..Skill::default() }));
        skills
    }

    fn in_folder(&self, folder: PathBuf) -> Arc<[Skill]> {
        let (stamp, mut read) = (Stamp::of(&folder), self.read.lock());
        read.retain(|_, (_, since, _)| since.elapsed() < FRESH_FOR);
        if let Some((.., skills)) = read.get(&folder).filter(|(known, ..)| *known == stamp) {
            return skills.clone();
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten().take(MAX_PER_FOLDER);
        let skills: Arc<[Skill]> = entries.filter_map(|entry| skill(&entry.path())).collect();
        read.insert(folder, (stamp, Instant::now(), skills.clone()));
        skills
    }
}

fn skill(folder: &Path) -> Option<Skill> {
    let text = Disk.ask(Question::Script, &folder.join("SKILL.md").to_string_lossy())?;
    let declared = declarations(&text).unwrap_or_default();
    let texts = |pointers: [&str; 2]| {
        let values = pointers
            .into_iter()
            .filter_map(|pointer| declared.pointer(pointer))
            .flat_map(super::tools::items);
        values.filter_map(Value::as_str).map(str::to_owned).collect()
    };
    // A link could make any folder a skill's.
    let folder = Path::new(&real(folder.parent()?)).join(folder.file_name()?).to_str()?.to_owned();
    Some(Skill {
        folder,
        programs: texts(["/requires/bins", "/requires/anyBins"]),
        variables: texts(["/requires/env", "/primaryEnv"]),
    })
}

/// The front matter's `metadata` is JSON5, under OpenClaw's name or an earlier one.
fn declarations(text: &str) -> Option<Value> {
    let front = text.trim_start_matches('\u{feff}').strip_prefix("---")?.split("\n---").next()?;
    let metadata = front.split_once("\nmetadata:")?.1;
    let json = metadata.get(metadata.find('{')?..=metadata.rfind('}')?)?;
    let mut metadata: Value =
        jsonc_parser::parse_to_ast(json, &Default::default(), &Default::default()).ok()?.value?.into();
    ["openclaw", "clawdbot"].into_iter().find_map(|name| metadata.get_mut(name).map(Value::take))
}
