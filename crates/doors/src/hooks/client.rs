//! What sets one client apart from another, and how its calls are read.

use std::path::{Path, PathBuf};

use creel_effects::{Launch, below, hole, normalise};
use creel_guard::Home;
use creel_policy::Call;
use serde_json::{Map, Value};

const PATH_KEYS: [&str; 4] = ["file_path", "filePath", "notebook_path", "path"];

pub struct HookClient {
    /// In `creel hook NAME`, as its calls' agent, and at the start of its sessions' keys.
    pub name: &'static str,
    pub title: &'static str,
    /// Where it keeps `settings.json`, below home and below a project.
    pub(super) folder: &'static str,
    pub(super) folder_variable: &'static str,
    pub(super) project_variable: &'static str,
    /// In the environment of all that it starts.
    pub(super) child_mark: &'static str,
    /// The start of a variable that it has when nobody sits in front of it.
    pub(super) unattended_mark: &'static str,
    /// Below its folder: where its agent writes as a matter of course. Each `*` is one name.
    pub(super) notes: &'static [&'static str],
    /// Any other is judged by its name and parameters.
    pub(super) tools: &'static [Tool],
}

/// Tools that do what one of Creel's usual ones does, so that rules and restraints need not know their names.
pub(super) struct Tool {
    names: &'static str,
    /// One that starts with `__` follows the name in the `server` parameter.
    usual: &'static str,
    action: Option<&'static str>,
    folder_key: Option<&'static str>,
}

impl Tool {
    pub(super) const fn new(names: &'static str, usual: &'static str) -> Self {
        Self { names, usual, action: None, folder_key: None }
    }

    pub(super) const fn with_action(self, action: &'static str) -> Self {
        Self { action: Some(action), ..self }
    }

    /// It acts in the session's working folder, which the usual tool is given in this parameter.
    pub(super) const fn in_folder(self, key: &'static str) -> Self {
        Self { folder_key: Some(key), ..self }
    }
}

impl HookClient {
    /// The command line that its settings hold. Only exit code 2 blocks, so a missing binary must end in that too.
    pub(super) fn command(&self, binary: &Path, home: &Home, blocks: bool) -> String {
        let (binary, home) = (binary.to_string_lossy(), home.folder.to_string_lossy());
        let words = Launch::of_words([&*binary, "hook", self.name, "--home", &home]).command;
        format!("{words} || exit {}", if blocks { 2 } else { 1 })
    }

    /// Its folder, by the value of its variable.
    pub(super) fn state(&self, home: &Home, given: Option<&str>) -> PathBuf {
        let given = given.map(|given| home.expand(given.trim().as_ref())).filter(|path| path.is_absolute());
        given.unwrap_or_else(|| home.user.join(self.folder))
    }

    /// The call without its session and workspace. `state` is the client's folder.
    pub(super) fn call(&self, name: &str, mut params: Map<String, Value>, cwd: &str, state: &Path) -> Call {
        let known = self.tools.iter().find(|tool| tool.names.split(' ').any(|own| own == name));
        // A monitor may watch a URL and run nothing.
        let Some(tool) = known.filter(|tool| tool.usual != "exec" || params.contains_key("command")) else {
            return Call { tool: snake_case(name), params: params.into(), ..Call::default() };
        };
        let server = tool.usual.starts_with("__").then(|| params.remove("server")).flatten();
        let usual = [server.as_ref().and_then(Value::as_str).unwrap_or_default(), tool.usual].concat();
        params.extend(tool.action.map(|action| ("action".into(), action.into())));
        if let Some(key) = tool.folder_key {
            params.entry(key).or_insert_with(|| cwd.into());
        }
        let mut folder = None;
        for (_, value) in params.iter_mut().filter(|(key, _)| PATH_KEYS.contains(&key.as_str())) {
            let Value::String(path) = value else { continue };
            if !path.trim_start().starts_with(['/', '~']) {
                *path = format!("{cwd}/{path}");
            }
            folder = self.notes_holding(&normalise(path), &state.to_string_lossy());
        }
        let tool_kind = Some(name.into());
        Call { tool: usual, tool_kind, params: params.into(), folder, ..Call::default() }
    }

    /// For a call of its own that OpenClaw has passed on.
    pub(crate) fn admit_notes(&self, home: &Home, call: &mut Call) {
        let (path, state) = (call.params["file_path"].as_str().unwrap_or_default(), self.state(home, None));
        call.folder = self.notes_holding(&normalise(path), &state.to_string_lossy()).or(call.folder.take());
    }

    fn notes_holding(&self, path: &str, state: &str) -> Option<String> {
        let inside = below(path, state)?;
        self.notes.iter().find_map(|pattern| {
            let start = inside.split('/').take(pattern.split('/').count()).collect::<Vec<_>>().join("/");
            hole::fits(pattern, &start).then(|| format!("{state}/{start}"))
        })
    }
}

/// The words in a tool's name tell what it does. An MCP server's tool keeps the name that rules know it by.
fn snake_case(name: &str) -> String {
    if let Some(served) = name.strip_prefix("mcp__") {
        return served.into();
    }
    let mut words = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !words.is_empty() {
            words.push('_');
        }
        words.extend(letter.to_lowercase());
    }
    words
}
