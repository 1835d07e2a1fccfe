//! Repositories and their branches, as they will be at this point of the call.

use std::path::Path;

use super::Arguments;
use super::description::Role;
use crate::analysis::Analysis;
use crate::paths::base_name;
use crate::{Question, hole};

const BRANCH_FOLDERS: &str =
    "origin upstream feature feat fix bugfix hotfix chore refactor release user dependabot renovate";
const USUAL_DEFAULT_BRANCHES: [&str; 3] = ["main", "master", "trunk"];
const NEW_BRANCH_OPTIONS: [&str; 7] = ["-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan"];

impl Analysis<'_> {
    pub(super) fn note_new_repository(&mut self, arguments: &Arguments<'_>) {
        let has = |name: &str| arguments.words[..arguments.depth].iter().any(|word| word.text == name);
        self.overlay.has_new_repository |= has("init") || has("clone") || has("worktree");
        // With no folder given, a clone is named after its source.
        if let ([source], true) = (arguments.operands(), has("clone"))
            && source.text.contains('/')
        {
            let name = base_name(source.text).trim_end_matches(".git");
            if hole::is_known(name) {
                self.create(name);
            }
        }
    }

    pub(super) fn note_checkout(&mut self, arguments: &Arguments<'_>) {
        let Some(verb @ ("checkout" | "switch")) = arguments.words.first().map(|word| word.text) else {
            return;
        };
        // Before the subcommand, `-c` and `-C` are git's own, and have roles.
        let created = arguments
            .options
            .iter()
            .rfind(|given| given.role == Some(Role::Text) && NEW_BRANCH_OPTIONS.contains(&&*given.name));
        let takes_paths = arguments.has_double_dash
            || ["-p", "--ours", "--theirs"].iter().any(|option| arguments.has(option));
        let branch = match (created.and_then(|given| given.value), arguments.operands()) {
            (Some(created), _) => created,
            (None, [only]) if verb == "switch" || !takes_paths && !self.names_file(only.text) => {
                only.text.trim_start_matches("origin/")
            }
            _ => return,
        };
        let Some(folder) = self.locate(".") else { return };
        let [now, before] = self.checkouts(&folder).unwrap_or_default();
        let next = if branch == "-" { before } else { hole::is_known(branch).then(|| branch.to_owned()) };
        self.overlay.checkouts.insert(folder, [next, now]);
    }

    fn checkouts(&self, folder: &str) -> Option<[Option<String>; 2]> {
        Path::new(folder).ancestors().find_map(|above| self.overlay.checkouts.get(above.to_str()?)).cloned()
    }

    /// Tells a path from the name of a branch or tag.
    pub(super) fn names_file(&mut self, operand: &str) -> bool {
        if operand.starts_with(['.', '/', ':'])
            || operand.ends_with('/')
            || operand.contains([hole::STAR, '*'])
            || self.kind(operand).is_some()
        {
            return true;
        }
        let folder = self.locate(".").filter(|folder| hole::is_known(folder));
        // A file that the folder does not hold has no changes to lose.
        let is_on_disk = |folder: String| self.setting.facts.ask(Question::Kind, &folder).is_some();
        looks_like_file(operand) && !(hole::is_known(operand) && folder.is_some_and(is_on_disk))
    }

    pub(super) fn pushes_default_branch(&mut self, refspecs: Vec<&str>) -> bool {
        let folder = self.locate(".").filter(|folder| hole::is_known(folder));
        let switched = folder.as_deref().and_then(|folder| self.checkouts(folder)).and_then(|[now, _]| now);
        let ask = |question| self.setting.facts.ask(question, folder.as_deref()?);
        let is_default = |branch: &str| {
            USUAL_DEFAULT_BRANCHES.contains(&branch)
                || ask(Question::DefaultBranch).is_some_and(|default| default == branch)
        };
        let pushes = |refspec: &&str| match refspec
            .rsplit(':')
            .next()
            .unwrap_or_default()
            .trim_start_matches("refs/heads/")
        {
            branch if branch == "HEAD" || !hole::is_known(branch) => {
                switched.clone().or_else(|| ask(Question::Branch)).is_some_and(|current| is_default(&current))
            }
            branch => is_default(branch),
        };
        if refspecs.is_empty() { pushes(&"HEAD") } else { refspecs.iter().any(pushes) }
    }
}

fn looks_like_file(operand: &str) -> bool {
    let name = base_name(operand);
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let is_version = name.trim_start_matches('v').split_once('.').is_some_and(|(major, rest)| {
        major.parse::<u32>().is_ok() && rest.starts_with(|c: char| c.is_ascii_digit())
    });
    let is_branch = operand
        .split_once('/')
        .is_some_and(|(first, _)| BRANCH_FOLDERS.split(' ').any(|known| known == first));
    ending != "x"
        && !is_version
        && !is_branch
        && (1..=5).contains(&ending.len())
        && ending.bytes().all(|b| b.is_ascii_alphabetic())
}
