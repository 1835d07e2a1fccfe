//! Functions that compute paths and list folders.

use super::Meaning;
use crate::hole::{self, DEEP, FRESH, STAR};
use crate::inline::reader::{Passed, Reader, Value};
use crate::paths::{base_name, join, normalise, parent};

const MAX_PARENTS: usize = 8;

impl Reader<'_, '_> {
    /// `name` tells whether the result is a path object or text.
    pub(super) fn compute_path(&mut self, meaning: Meaning, name: &str, passed: &Passed) -> Option<Value> {
        let is_object = name.contains("Path") || meaning == Meaning::MakePath;
        let wrap = |path: &str| if is_object { Value::Path(path.into()) } else { Value::text(path) };
        let argument = |this: &mut Self, position| this.text(&passed.get(position).or(Value::text(".")));
        let places = self.analysis.setting.places;
        Some(match meaning {
            Meaning::Home => {
                let home = self.environment_variable("HOME");
                wrap(&self.text(&home))
            }
            Meaning::WorkingFolder => wrap(self.analysis.state.folder()),
            Meaning::TempFolder => wrap(places.temp.first()?),
            Meaning::TempName => wrap(&self.temp_name(passed)),
            Meaning::TempPair => {
                let name = wrap(&self.temp_name(passed));
                self.list(vec![Value::Unknown, name])
            }
            Meaning::MakePath | Meaning::Join => wrap(&self.join_paths(&passed.values)),
            Meaning::Absolute => {
                let path = self.join_paths(&passed.values);
                wrap(&self.absolute(&path))
            }
            Meaning::ExpandUser => {
                let (path, home) = (argument(self, 0), self.environment_variable("HOME"));
                match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                    Some(rest) => wrap(&[&self.text(&home), rest].concat()),
                    None => wrap(&path),
                }
            }
            Meaning::ExpandPath => {
                let (path, folder) = (argument(self, 0), argument(self, 1));
                wrap(&self.absolute(&join(&folder, &self.analysis.with_home(&path))))
            }
            Meaning::ExpandVariables => {
                let path = argument(self, 0);
                wrap(&self.with_variables(&path))
            }
            Meaning::Parent => wrap(&folder_of(&argument(self, 0))),
            Meaning::Parents => {
                let parents =
                    std::iter::successors(Some(folder_of(&argument(self, 0))), |p| Some(folder_of(p)));
                self.list(parents.take(MAX_PARENTS).map(|path| wrap(&path)).collect())
            }
            Meaning::BaseName => Value::text(base_name(&argument(self, 0))),
            Meaning::Sibling => wrap(&join(&folder_of(&argument(self, 0)), &argument(self, 1))),
            Meaning::Glob => {
                let pattern = live(&argument(self, 0));
                self.list(vec![wrap(&pattern)])
            }
            Meaning::GlobIn | Meaning::GlobBelow => {
                let between = if meaning == Meaning::GlobIn { String::new() } else { format!("{DEEP}/") };
                let path = format!("{}/{between}{}", argument(self, 0), live(&argument(self, 1)));
                self.list(vec![wrap(&path)])
            }
            Meaning::ListNames => self.list(vec![Value::hole(STAR)]),
            Meaning::ListPaths => {
                let path = format!("{}/{STAR}", argument(self, 0));
                self.list(vec![Value::Path(path.into())])
            }
            Meaning::Walk => {
                let folder = wrap(&format!("{}/{DEEP}", argument(self, 0)));
                let names = [(); 2].map(|()| self.list(vec![Value::hole(STAR)]));
                let level = self.list([&[folder], &names[..]].concat());
                self.list(vec![level])
            }
            _ => return None,
        })
    }

    pub(super) fn temp_name(&mut self, passed: &Passed) -> String {
        let folder = match self.option(passed, &["dir"]) {
            Value::Nothing => Vec::new(),
            folder => vec!["-p".to_owned(), self.text(&folder).to_string()],
        };
        self.analysis.mktemp(&folder)
    }

    /// A later part that is not known is taken to be a name, and not an absolute path.
    pub(in crate::inline) fn join_paths(&mut self, parts: &[Value]) -> String {
        let mut path = String::new();
        for part in self.words(parts) {
            if part.starts_with('/') {
                path.clear();
            } else if !path.is_empty() && !path.ends_with('/') {
                path.push('/');
            }
            path.push_str(&part);
        }
        if path.is_empty() { ".".into() } else { path }
    }

    fn absolute(&self, path: &str) -> String {
        normalise(&join(self.analysis.state.folder(), &self.analysis.with_home(path)))
    }

    fn with_variables(&mut self, path: &str) -> String {
        let mut parts = path.split('$');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let part = part.trim_start_matches('{');
            let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len());
            let value = self.environment_variable(&part[..end]);
            self.append(&mut expanded, &value);
            expanded.push_str(part[end..].trim_start_matches('}'));
        }
        expanded
    }

    /// The path that a file function is given, if its start is known. What is missing from the rest
    /// becomes a name that matters to no rule, so that only the known part can be a finding.
    pub(super) fn settled_path(&mut self, value: &Value) -> Option<String> {
        let path = match value {
            Value::Text(_) | Value::Path(_) => self.text(value),
            _ => return None,
        };
        let path = self.analysis.with_home(&path).into_owned();
        let Some((known, rest)) = path.find(hole::is_open).map(|at| path.split_at(at)) else {
            return Some(path);
        };
        if known.trim_matches('/').is_empty() {
            return None;
        }
        let separator = if !known.ends_with('/') && self.analysis.is_folder(known) { "/" } else { "" };
        Some([known, separator, &rest.replace(hole::is_open, FRESH.encode_utf8(&mut [0; 4]))].concat())
    }
}

fn folder_of(path: &str) -> String {
    match parent(path) {
        "." if path.starts_with(hole::is_open) => hole::UNKNOWN.into(),
        folder => folder.into(),
    }
}

pub(super) fn live(pattern: &str) -> String {
    let mut live = String::new();
    hole::push_glob(&mut live, &pattern.replace("**/", &format!("{DEEP}/")));
    live
}
