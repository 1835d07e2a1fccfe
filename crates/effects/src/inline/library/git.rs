//! GitPython and simple-git, whose methods are git's subcommands.

use super::Meaning;
use crate::hole;
use crate::inline::reader::{Passed, Reader, Value};

/// The name given to a repository whose folder is known.
const REPOSITORY: &str = "<git>";
/// Those that can lose work.
const SUBCOMMANDS: [&str; 6] = ["reset", "clean", "checkout", "restore", "stash", "push"];

impl Reader<'_, '_> {
    pub(super) fn open_repository(&mut self, meaning: Meaning, passed: &Passed) -> Option<Value> {
        let Meaning::Repository(position) = meaning else { return None };
        let folder = self.option(passed, &["path", "to_path", "baseDir"]).or(passed.get(position));
        self.notes.repository = self.settled_path(&folder.or(Value::text(".")))?;
        Some(Value::Name(REPOSITORY.into()))
    }

    /// Judges a call of `name` as a command in the repository that was opened last.
    pub(super) fn use_repository(&mut self, name: &str, passed: &Passed) {
        let Some((_, method)) = name.strip_prefix(REPOSITORY).and_then(|way| way.rsplit_once('.')) else {
            return;
        };
        if method == "execute" {
            self.use_process(
                Meaning::Shell,
                &Passed {
                    values: passed.values.clone(),
                    named: vec![("cwd".into(), Value::text(&self.notes.repository))],
                },
            );
        }
        if method != "raw" && !SUBCOMMANDS.contains(&method) {
            return;
        }
        let mut argv = vec!["git".to_owned(), "-C".to_owned(), self.notes.repository.clone()];
        argv.extend((method != "raw").then(|| method.to_owned()));
        let switches = passed.named.iter().filter(|(_, value)| matches!(value, Value::Bool(true)));
        argv.extend(switches.map(|(name, _)| match &**name {
            "working_tree" => "--hard".to_owned(),
            letter if letter.len() == 1 => format!("-{letter}"),
            long => format!("--{}", long.replace('_', "-")),
        }));
        let refspec = self.option(passed, &["refspec"]);
        let words: Vec<Value> =
            passed.values.iter().chain([&refspec]).flat_map(|value| self.spread(value)).collect();
        argv.extend(self.words(&words).into_iter().filter(|word| hole::is_known(word)));
        self.note_act();
        self.analysis.subshell(|analysis| analysis.run(argv, &Default::default()));
    }
}
