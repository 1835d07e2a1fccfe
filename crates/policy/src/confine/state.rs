//! The folder in which an installed program keeps its state: `~/.NAME` and its kin.

use creel_effects::{Question, below, hole};

use super::needs::Need;
use super::profile::Builder;
use super::{Files, Level, Profile, is_interpreter};

const STARTS: [&str; 5] = [".", ".config/", ".local/share/", ".local/state/", "Library/Application Support/"];

impl Builder<'_> {
    /// None for a program whose needs are listed, that runs any code it is given, or that the agent may have written.
    pub(super) fn state_folders(self, name: &str, files: &Files) -> Vec<String> {
        let (home, facts) = (&self.machine.places.home, self.machine.facts);
        if name.len() < 2 || !hole::is_known(name) || Need::is_listed(name) || is_interpreter(name) {
            return Vec::new();
        }
        // `env` and `less` are described, and `~/.env` is not theirs.
        let is_skills =
            self.start.skills.iter().any(|skill| skill.programs.iter().any(|program| program == name));
        let may_be_new = is_skills || !self.policy.catalog.describes(name);
        let is_fit = |folder: &String| {
            may_be_new || facts.ask(Question::Kind, folder).is_some_and(|kind| kind != Question::FILE)
        };
        let mut folders: Vec<String> = STARTS
            .iter()
            .map(|start| self.links.real(&format!("{home}/{start}{name}")))
            .filter(is_fit)
            .collect();
        if folders.is_empty() {
            return folders;
        }
        let on_path = self.paths("$PATH");
        let found = on_path
            .iter()
            .map(|folder| format!("{folder}/{name}"))
            .find(|file| facts.ask(Question::Kind, file).is_some());
        let is_protected = |folder: &String| {
            files.level(folder) == Level::Hidden && self.policy.settings.sandbox.profile != Profile::Strict
                || files
                    .tree
                    .iter()
                    .any(|(inner, level)| *level < Level::Write && below(inner, folder).is_some())
                || on_path.iter().any(|bin| below(bin, folder).is_some())
        };
        let is_installed = found.is_some_and(|file| files.level(&file) == Level::Read);
        folders.retain(|folder| is_installed && below(folder, home).is_some() && !is_protected(folder));
        folders
    }
}
