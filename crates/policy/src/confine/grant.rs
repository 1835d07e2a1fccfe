//! What one program of a call gets, and the rest of the call does not.

use creel_effects::{Catalog, Run, base_name, hole};
use serde::{Deserialize, Serialize};

use super::{Confinement, Level};

/// An installer must not put these ahead of the system's on `PATH`.
const SHADOWED: [&str; 8] = ["git", "ssh", "gpg", "sudo", "su", "sh", "bash", "creel"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Apart {
    pub program: Invocation,
    /// Arguments with which it gets nothing. `*` is any text.
    pub unless: Vec<String>,
    pub grant: Grant,
}

/// A program, and words that its arguments hold in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub name: String,
    pub words: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grant {
    /// It needs privilege or a daemon of the host, and runs in no sandbox.
    pub is_unconfined: bool,
    pub reads: Vec<String>,
    /// A leading `{prefix}` stands for where the program is installed.
    pub writes: Vec<String>,
    pub sockets: Vec<String>,
    /// Withheld variables that it keeps.
    pub variables: Vec<String>,
    pub reaches_metadata: bool,
    pub children: Children,
    /// Its helpers that get more still, as `ssh` does from `git`.
    pub apart: Vec<Apart>,
}

/// Which of a program's children share its grant. The others go back to the call's sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Children {
    /// Installed programs whose names start with its own.
    Kin,
    /// Installed programs, but no interpreter that is handed code.
    #[default]
    Installed,
    /// Installed programs, `sh -c` too.
    Shell,
    /// For a grant that holds nothing worth stealing.
    All,
}

/// Whether the program runs the code that it is handed.
pub fn is_interpreter(name: &str) -> bool {
    const INTERPRETERS: &str = "sh bash dash zsh ksh python node perl ruby php lua awk gawk mawk";
    name.starts_with("ld-")
        || name == "ld.so"
        || Catalog::spellings(name).any(|name| INTERPRETERS.split(' ').any(|known| known == name))
}

impl Invocation {
    /// A few short words tell one run from another.
    const MAX_BYTES: usize = 256;
    const MAX_WORDS: usize = 8;

    /// Keeps the words that the shell passes on as they were read.
    pub(super) fn of(run: &Run) -> Self {
        let is_sure = |word: &&String| hole::is_known(word) && word.len() <= Self::MAX_BYTES;
        let words = run.args.iter().filter(is_sure).take(Self::MAX_WORDS).cloned().collect();
        Self { name: run.name().to_owned(), words }
    }

    /// `argv` starts with the program.
    pub fn matches(&self, argv: &[String]) -> bool {
        let Some((program, args)) = argv.split_first() else { return false };
        let mut args = args.iter();
        Catalog::spellings(base_name(program)).any(|name| name == self.name)
            && self.words.iter().all(|word| args.any(|arg| arg == word))
    }
}

impl Apart {
    pub fn matches(&self, argv: &[String]) -> bool {
        self.program.matches(argv) && !self.is_voided_by(&argv[1..])
    }

    pub(super) fn is_voided_by(&self, args: &[String]) -> bool {
        let vetoes = |arg: &String| {
            // `-I` and `-i` are two options, while a setting's name may be in any case.
            let fits = |pattern: &String| match pattern.starts_with('-') {
                true => hole::fits_exactly(pattern, arg),
                false => hole::fits(pattern, arg),
            };
            self.unless.iter().any(fits)
        };
        args.iter().any(vetoes)
    }
}

impl Grant {
    const PREFIX: &str = "{prefix}";

    pub(super) fn is_empty(&self) -> bool {
        let lists = [&self.reads, &self.writes, &self.sockets, &self.variables];
        lists.iter().all(|list| list.is_empty())
            && self.apart.is_empty()
            && !self.is_unconfined
            && !self.reaches_metadata
    }

    /// Whether its program must not be steered into running the agent's code.
    pub fn needs_guarding(&self) -> bool {
        self.children != Children::All || self.is_unconfined || !self.variables.is_empty()
    }
}

impl Confinement {
    /// The sandbox of a program that starts apart. With no `prefix`, it is not installed in one that may be written.
    pub fn with(&self, grant: &Grant, prefix: Option<&str>) -> Self {
        let mut own = Self { apart: grant.apart.clone(), starters: Vec::new(), ..self.clone() };
        for path in &grant.reads {
            own.files.reveal(path);
        }
        let in_prefix = |path: &String| {
            path.strip_prefix(Grant::PREFIX).map_or(Some(path.clone()), |rest| Some([prefix?, rest].concat()))
        };
        for path in grant.writes.iter().filter_map(in_prefix) {
            own.files.open(&path, Level::Write);
            let shadowed =
                SHADOWED.iter().filter(|_| path.ends_with("/bin") && self.files.level(&path) < Level::Write);
            own.files.tree.extend(shadowed.map(|name| (format!("{path}/{name}"), Level::Read)));
        }
        own.sockets.plain.extend(grant.sockets.iter().cloned());
        own.withheld.retain(|name| !grant.variables.contains(name));
        own.network.reaches_metadata |= grant.reaches_metadata;
        own
    }
}
