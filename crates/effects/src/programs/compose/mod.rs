//! Finds and reads the files of `docker compose`.

mod service;
mod variables;

use std::cell::Cell;
use std::collections::HashMap;

use serde_json::Value;

pub use self::variables::dotenv_value;
use super::Arguments;
use crate::analysis::Analysis;
use crate::paths::{join, parent};
use crate::shell::Stream;
use crate::{Access, Action, Doubt, Question, hole};

const STARTING_VERBS: [&str; 8] = ["up", "run", "create", "start", "restart", "scale", "build", "watch"];
/// These start nothing, and print what the project's environment files hold.
const PRINTING_VERBS: [&str; 2] = ["config", "convert"];
/// Each ends in `.yaml` or `.yml`, and may have an `.override` before that. Only podman-compose knows the last two.
const FILE_STEMS: [&str; 4] = ["compose", "docker-compose", "podman-compose", "container-compose"];
/// For one command, with `include` and `extends`. This also ends a circle of them.
const MAX_FILES: usize = 256;
/// For one file, with its aliases expanded.
const MAX_NODES: usize = 20_000;
const NODES_PER_STEP: usize = 8;
/// For one command. Later ones are unknown.
const MAX_LOOKUPS: usize = 1024;
/// Variables that are defined by one another.
const MAX_LOOKUP_DEPTH: usize = 8;
const MAX_TEXT_BYTES: usize = 2 << 20;

struct Project<'a> {
    input: &'a Stream,
    /// The variables of the environment files that the call wrote.
    dotenv: HashMap<String, String>,
    /// The environment files on disk, each with whether the call changes it.
    on_disk: Vec<(String, bool)>,
    lookups_left: Cell<usize>,
    starts: bool,
    files_left: usize,
}

impl Analysis<'_> {
    pub(super) fn compose(&mut self, arguments: &Arguments<'_>, input: &Stream) {
        let is_verb = |word: &str| STARTING_VERBS.contains(&word) || PRINTING_VERBS.contains(&word);
        let mut words = arguments.words.iter().skip(1);
        let verb = words.find(|word| is_verb(word.text) || !word.doubtful && hole::is_known(word.text));
        let Some(verb) = verb.filter(|verb| is_verb(verb.text) && !arguments.has("--dry-run")) else {
            return;
        };
        let starts = STARTING_VERBS.contains(&verb.text);
        let mut project = Project {
            input,
            dotenv: HashMap::new(),
            on_disk: Vec::new(),
            lookups_left: MAX_LOOKUPS.into(),
            starts,
            files_left: MAX_FILES,
        };

        let chosen = arguments.values("--project-directory").last();
        let given = arguments.options.iter().filter(|given| matches!(&*given.name, "-f" | "--file"));
        let mut files: Vec<String> = given.filter_map(|given| given.value).map(str::to_owned).collect();
        // A file that compose does not load must not hide a default.
        let loads_own = !arguments.has("--env-file");
        if loads_own && files.is_empty() {
            self.note_dotenv(&mut project, &join(chosen.unwrap_or("."), ".env"));
        }
        for file in arguments.values("--env-file") {
            self.share(file, true);
            self.note_dotenv(&mut project, file);
        }
        if files.is_empty() {
            let separator = self.compose_variable(&project, "COMPOSE_PATH_SEPARATOR").unwrap_or(":".into());
            files = match self.compose_variable(&project, "COMPOSE_FILE") {
                Some(list) => list.split(&separator).map(str::to_owned).collect(),
                None => self.default_compose_files(chosen.unwrap_or(".")),
            };
        }
        // Relative paths in all of the files start at the first one's folder.
        let first = files.iter().find(|file| *file != "-" && !file.starts_with("/dev/"));
        let folder = chosen.or(first.map(|file| parent(file))).unwrap_or(".");
        if loads_own {
            self.note_dotenv(&mut project, &join(folder, ".env"));
        }
        files.iter().for_each(|file| self.compose_file(&mut project, file, folder, None));
    }

    /// Those in the nearest folder that has any, from `start` upward.
    fn default_compose_files(&mut self, start: &str) -> Vec<String> {
        let Some(start) = self.locate(start).filter(|start| hole::is_known(start)) else {
            return vec![hole::UNKNOWN.into()];
        };
        let mut folder = start.as_str();
        loop {
            let mut present = |middle: &str| -> Vec<String> {
                let names = FILE_STEMS
                    .iter()
                    .flat_map(|stem| ["yaml", "yml"].map(|end| format!("{stem}{middle}.{end}")));
                let paths = names.map(|name| join(folder, &name));
                paths.filter(|path| self.written(path).is_some() || self.kind(path).is_some()).collect()
            };
            let found = present("");
            if !found.is_empty() {
                return [found, present(".override")].concat();
            }
            if folder == "/" || !self.spend(1) {
                return Vec::new();
            }
            folder = parent(folder);
        }
    }

    /// What the call put into the file, if it changed it.
    fn written(&mut self, path: &str) -> Option<Stream> {
        let path = self.locate(path)?;
        self.overlay.content(&path).cloned()
    }

    /// A file on disk is asked for one variable at a time: its whole text would go into the record.
    fn note_dotenv(&mut self, project: &mut Project<'_>, path: &str) {
        let written = self.written(path);
        let source = match &written {
            Some(Stream::File(original)) => Some((original.to_string(), false)),
            _ => self.locate(path).map(|path| (path, written.is_some())),
        };
        // Any file can be named as one, and only a project's own is opened for its programs.
        let is_own = |path: &str| {
            let real = crate::real_path(path, self.setting.facts);
            self.workspaces
                .iter()
                .any(|own| *own != self.setting.places.home && crate::below(&real, own).is_some())
        };
        let source = source.filter(|source| is_own(&source.0) && !project.on_disk.contains(source));
        project.on_disk.extend(source);
        let Some(Stream::Text(text)) = written else { return };
        for (name, value) in variables::assignments(&text) {
            if !self.spend(1 + value.len() / 64) {
                return;
            }
            let value = variables::interpolate(value, &|name| self.compose_variable(project, name));
            project.dotenv.insert(name.to_owned(), value);
        }
    }

    fn compose_variable(&self, project: &Project<'_>, name: &str) -> Option<String> {
        self.variable_within(project, name, MAX_LOOKUP_DEPTH)
    }

    fn variable_within(&self, project: &Project<'_>, name: &str, depth: usize) -> Option<String> {
        let of_shell = self.lookup(name);
        let exported =
            of_shell.first().filter(|value| !self.state.is_private(name) && !value.chars().eq([hole::UNSET]));
        let value = exported.or(project.dotenv.get(name)).cloned();
        let value = value.or_else(|| self.variable_on_disk(project, name, depth))?;
        Some(if value.len() > variables::MAX_BYTES { hole::UNKNOWN.into() } else { value })
    }

    /// It is unknown if two files disagree, or if the call changes one that has it.
    fn variable_on_disk(&self, project: &Project<'_>, name: &str, depth: usize) -> Option<String> {
        let Some(left) = project.lookups_left.get().checked_sub(project.on_disk.len()).filter(|_| depth > 0)
        else {
            return Some(hole::UNKNOWN.into());
        };
        project.lookups_left.set(left);
        let mut values = project.on_disk.iter().filter_map(|(path, is_changed)| {
            let value = self.setting.facts.ask(Question::Variable, &format!("{name}={path}"))?;
            Some(if *is_changed { hole::UNKNOWN.into() } else { hole::literal(&value).into_owned() })
        });
        let first: String = values.next()?;
        Some(match values.all(|other| other == first) {
            true => variables::interpolate(&first, &|name| self.variable_within(project, name, depth - 1)),
            false => hole::UNKNOWN.into(),
        })
    }

    /// Judges `only` one service of the file, or all that it holds. Its relative paths start at `folder`.
    fn compose_file(&mut self, project: &mut Project<'_>, path: &str, folder: &str, only: Option<&str>) {
        let Some(left) = project.files_left.checked_sub(1) else {
            return self
                .emit(Action::Unknown(Doubt::Limit, format!("reads more than {MAX_FILES} compose files")));
        };
        project.files_left = left;
        if !hole::is_known(&join(self.state.folder(), path)) {
            return self
                .doubt(Doubt::Unresolved, "uses a compose file that is not known until it runs".into());
        }
        let Some(documents) = self.compose_documents(project, path) else {
            let what = format!("uses the compose file {path}, which cannot be read before it runs");
            return self.emit(Action::Unknown(Doubt::Unresolved, what));
        };
        for document in &documents {
            self.scoped(|this| this.compose_document(project, document, path, folder, only));
        }
    }

    /// A file that is not there holds none, and compose will fail.
    fn compose_documents(&mut self, project: &Project<'_>, path: &str) -> Option<Vec<Value>> {
        if matches!(path, "-" | "/dev/stdin") {
            self.input_claimed = true;
            return self.parse_compose(project.input);
        }
        if path.contains(':') {
            // An address, of a repository or an image.
            return None;
        }
        let target = self.target(Access::Load, path, false)?;
        let on_disk = self.kind(path).map(|_| Stream::File(target.path.as_str().into()));
        if self.written(path).is_none() {
            return if on_disk.is_some() {
                self.parse_compose(&self.content(target))
            } else {
                Some(Vec::new())
            };
        }
        // An edit or an appended piece is no whole file. And the write may not happen, so what was there counts too.
        let is_whole =
            |document: &Value| ["services", "include"].iter().any(|key| document.get(key).is_some());
        let on_disk = on_disk.filter(|_| target.class.is_none() && !target.guarded);
        let mut documents =
            self.parse_compose(&self.content(target)).filter(|new| new.first().is_some_and(is_whole))?;
        documents.extend(on_disk.and_then(|earlier| self.parse_compose(&earlier)).unwrap_or_default());
        Some(documents)
    }

    fn parse_compose(&mut self, content: &Stream) -> Option<Vec<Value>> {
        let text = match content {
            Stream::File(path) => self.setting.facts.ask(Question::Script, path)?,
            known => known.text().to_owned(),
        };
        if !self.spend_bytes(text.len()) {
            return None;
        }
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_nodes: MAX_NODES,
                max_total_scalar_bytes: MAX_TEXT_BYTES,
                enforce_alias_anchor_ratio: false,
            },
            with_snippet: false,
        };
        let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(&text, options).ok()?;
        let is_paid = self.spend(documents.iter().map(nodes).sum::<usize>() / NODES_PER_STEP);
        (is_paid && documents.iter().all(Value::is_object)).then_some(documents)
    }
}

fn nodes(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(nodes).sum(),
        Value::Object(entries) => entries.values().map(nodes).sum(),
        _ => 0,
    }
}
