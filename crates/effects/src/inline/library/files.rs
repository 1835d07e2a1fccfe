//! Functions that read, write, move and delete files.

use std::rc::Rc;

use super::Meaning;
use super::paths::live;
use crate::inline::reader::{Passed, Reader, Value};
use crate::inline::syntax::Dialect;
use crate::paths::base_name;
use crate::programs::{Traffic, Transfer};
use crate::shell::Stream;
use crate::{Access, Class, Zone, hole};

impl Reader<'_, '_> {
    pub(super) fn use_files(&mut self, meaning: Meaning, passed: &Passed) -> Option<Value> {
        let first = passed.get(0).or(self.option(passed, &["path", "file", "src", "name", "dotenv_path"]));
        let second = passed.get(1).or(self.option(passed, &["dst", "data", "mode", "target"]));
        match meaning {
            Meaning::Open => {
                let mode = self.text(&second.or(Value::text("r")));
                return Some(self.open(&first, &mode));
            }
            Meaning::OpenWithFlags => {
                let Value::Name(flag) = second else { return None };
                return Some(self.open(&first, if is_writing_flag(&flag) { "a" } else { "r" }));
            }
            Meaning::OpenToWrite => return Some(self.open(&first, "w")),
            Meaning::TempFile => return Some(Value::File(Rc::new((self.temp_name(passed), Stream::Empty)))),
            Meaning::PerlOpen => self.perl_open(passed),
            Meaning::Read if matches!(first, Value::List(_)) => {
                let contents: Vec<Value> =
                    self.spread(&first).iter().map(|path| self.read_file(path)).collect();
                return Some(self.derived(&contents));
            }
            Meaning::Read => return Some(self.read_file(&first)),
            Meaning::ReadEach => {
                let files = first.or(self.option(passed, &["files"])).or(Value::Number(0));
                let edits = matches!(self.option(passed, &["inplace"]), Value::Bool(true));
                let files = self.spread(&files);
                let opened: Vec<Value> =
                    files.iter().map(|file| self.open(file, if edits { "a" } else { "r" })).collect();
                return Some(self.derived(&opened));
            }
            Meaning::Show => {
                let content = self.read_file(&first);
                self.print(&[content]);
            }
            Meaning::Write | Meaning::Append => {
                let content = self.stream(&second);
                let path = self.settled_path(&first)?;
                self.write(&path, content, meaning == Meaning::Append);
            }
            Meaning::Dump => {
                let content = self.derived([&first]);
                self.method(&second, "write", Passed::of([content]));
            }
            Meaning::Chdir => {
                let folder = self.text(&first);
                let folder = self.analysis.with_home(&folder).into_owned();
                self.analysis.enter(&folder);
            }
            Meaning::Create => {
                // `makedirs(folder, exist_ok=True)` does nothing to a folder that is there.
                let path = self.settled_path(&first).filter(|path| !self.analysis.is_folder(path))?;
                self.analysis.create(&path);
            }
            Meaning::Alter => {
                let path = self.settled_path(&first)?;
                self.analysis.touch(Access::Write, &path, false);
            }
            Meaning::Delete | Meaning::DeleteTree => {
                let recursive = matches!(self.option(passed, &["recursive"]), Value::Bool(true));
                let takes_several = matches!(self.dialect, Dialect::Perl | Dialect::Ruby);
                let paths = if takes_several { passed.values.clone() } else { vec![first] };
                paths
                    .iter()
                    .for_each(|paths| self.delete(paths, recursive || meaning == Meaning::DeleteTree));
            }
            Meaning::DeleteWithFlags => {
                let flags = Some(self.text(&first)).filter(|flags| flags.starts_with('-'));
                let recursive = flags.as_ref().is_some_and(|flags| flags.contains(['r', 'R']));
                passed
                    .values
                    .iter()
                    .skip(usize::from(flags.is_some()))
                    .for_each(|paths| self.delete(paths, recursive));
            }
            Meaning::Copy => self.transfer(Transfer::Copy, &first, &second, false),
            Meaning::CopyTree => self.transfer(Transfer::Copy, &first, &second, true),
            Meaning::Move => self.transfer(Transfer::Move, &first, &second, false),
            Meaning::Link => self.transfer(Transfer::Link, &first, &second, false),
            Meaning::LinkTo => self.transfer(Transfer::Link, &second, &first, false),
            Meaning::Archive => {
                let folder = self.settled_path(&passed.get(2).or(self.option(passed, &["root_dir"])))?;
                self.analysis.read(&folder, true);
            }
            Meaning::LoadDotenv => {
                let Some(path) = self.settled_path(&self.option(passed, &["path"]).or(first)) else {
                    let from_file = matches!(self.option(passed, &["stream"]), Value::Nothing);
                    self.notes.dotenv =
                        self.analysis.target(Access::Read, ".env", false).filter(|_| from_file);
                    return Some(Value::Name("dotenv.config()".into()));
                };
                self.notes.dotenv = self.analysis.touch(Access::Load, &path, false);
            }
            Meaning::ParseDotenv => {
                self.notes.sets_environment = true;
                if self.dialect == Dialect::Python
                    && matches!(self.option(passed, &["stream"]), Value::Nothing)
                {
                    self.read_file(&first.or(Value::text(".env")));
                }
                return Some(Value::Environment);
            }
            _ => return None,
        }
        Some(Value::Unknown)
    }

    pub(super) fn read_file(&mut self, path: &Value) -> Value {
        match (path, &*self.text(path)) {
            (Value::Number(0), _) | (_, "/dev/stdin" | "php://stdin") => return self.standard_input(),
            (Value::File(_), _) => return path.clone(),
            (_, url) if url.starts_with("https://") || url.starts_with("http://") => {
                return self.use_network(Meaning::Http, "", &Passed::of([path.clone()])).unwrap_or_default();
            }
            _ => {}
        }
        let target =
            self.settled_path(path).and_then(|path| self.analysis.target(Access::Read, &path, false));
        let Some(target) = target else { return Value::Unknown };
        if self.analysis.overlay.made(&target.path) {
            return Value::of_stream(&self.analysis.content(target));
        }
        let is_own = target.class == Some(Class::Credential)
            && target.zone == Zone::Workspace
            && target.alias.is_none()
            && (self.analysis.context.script.is_some() || base_name(&target.path).starts_with(".env"));
        if is_own {
            self.notes.loaded = Some(target.clone());
        }
        self.analysis.emit_file(if is_own { Access::Load } else { Access::Read }, target.clone());
        Value::of_stream(&self.analysis.content(target))
    }

    fn open(&mut self, path: &Value, mode: &str) -> Value {
        // A mode that is not known may be either, and neither is certain.
        if !hole::is_known(mode) {
            return Value::Unknown;
        }
        let mode = mode.split(':').next().unwrap_or_default();
        let content = if mode.contains(['w', 'x', 'a']) { Value::Nothing } else { self.read_file(path) };
        let Some(path) = self.settled_path(path) else { return content.or(Value::Unknown) };
        if mode.contains(['w', 'x', 'a', '+']) {
            // Every file of a tree is opened to be rewritten, unless it is closed at once.
            let rewrites = path.contains(hole::DEEP) && self.word(1) != "close";
            self.analysis.write(&path, Stream::Empty, !mode.contains('w') || rewrites);
        }
        Value::File(Rc::new((path, self.stream(&content))))
    }

    /// `open(HANDLE, "mode", path)`, or with the mode and the path in one string.
    fn perl_open(&mut self, passed: &Passed) {
        let text = self.joined(passed.values.get(1..).unwrap_or_default(), " ");
        let text = text.trim();
        let piped = ["|-", "-|", "|"].iter().find_map(|mark| text.strip_prefix(mark));
        if let Some(command) = piped.or_else(|| text.strip_suffix('|')) {
            self.shell_command(command, &Passed::default());
            return;
        }
        let path = text.trim_start_matches(['<', '>', '+']);
        let mode = if text[..text.len() - path.len()].contains('>') { "a" } else { "r" };
        let path =
            if path.starts_with(':') { path.split_once(' ').map_or("", |(_, path)| path) } else { path };
        if !path.starts_with('&') {
            self.open(&Value::text(path.trim()), mode);
        }
    }

    pub(super) fn file_method(&mut self, path: &str, name: &str, passed: &Passed) -> Option<Value> {
        let member = passed.get(0).or(self.option(passed, &["name", "filename"]));
        let zips = name == "write" && path.ends_with(".zip");
        if (zips || name == "add")
            && let Some(member) = self.settled_path(&member)
        {
            // A tar archive takes in a whole tree.
            let content = self.analysis.read(&member, !zips);
            self.analysis.write(path, Stream::of(hole::derived([content.text()])), true);
            return Some(Value::Unknown);
        }
        match name {
            "write" | "writelines" | "puts" | "print" | "end" | "<<" => {
                let content = self.stream(&passed.get(0));
                self.write(path, content, true);
            }
            _ => return None,
        }
        Some(Value::Unknown)
    }

    fn write(&mut self, path: &str, content: Stream, append: bool) {
        self.notes.exposes_secret |= content.text().contains(hole::SECRET);
        self.analysis.write(path, content, append);
    }

    fn delete(&mut self, paths: &Value, tree: bool) {
        for path in self.spread(paths) {
            let text = self.text(&path);
            self.note_act_on(&text);
            if let Some(path) = self.settled_path(&path) {
                // Only some of these functions expand a pattern, but whoever writes one means it.
                self.analysis.delete(&if path.contains('*') { live(&path) } else { path }, tree);
            }
        }
    }

    fn transfer(&mut self, kind: Transfer, from: &Value, to: &Value, tree: bool) {
        let [from, to] =
            [from, to].map(|path| self.settled_path(path).unwrap_or_else(|| hole::UNKNOWN.into()));
        // Listed files that each get a computed name are renamed, and not taken away.
        let is_renamed = matches!(kind, Transfer::Move) && to == hole::UNKNOWN_TEXT;
        let from = if is_renamed { from.replace(hole::STAR, &hole::FRESH.to_string()) } else { from };
        self.analysis.transfer(kind, &[&from], &to, tree, &mut Traffic::default());
    }
}

pub(in crate::inline) fn is_writing_flag(name: &str) -> bool {
    ["O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC", "O_APPEND"].iter().any(|flag| name.ends_with(flag))
}
