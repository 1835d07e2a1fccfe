//! The format in which programs are described. `docs/programs.md` explains it to users.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::condition::Condition;
use crate::Hazard;
use crate::inline::Language;

/// A program, one of its subcommands, or one case in the `when` list of either.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Description {
    // How options are written. Subcommands inherit these.
    pub(super) syntax: Option<Syntax>,
    /// Options end at the first operand.
    pub(super) ordered: Option<bool>,
    /// A long option may be cut short.
    pub(super) abbreviates: bool,
    pub(super) values: Values,
    pub(super) same: Synonyms,
    pub(super) flags: Names,
    /// Options whose value is optional, and so never the next word.
    pub(super) attached: Names,
    /// Options that take two words. The second has the role.
    pub(super) pairs: Names,
    pub(super) dry_run: Option<Condition>,

    // What it does. Subcommands do not inherit these.
    #[serde(rename = "if")]
    pub(super) condition: Option<Condition>,
    /// Another command, to which the remaining words go.
    pub(super) alias: Option<String>,
    pub(super) operands: Option<Operands>,
    pub(super) also: BTreeMap<Role, String>,
    pub(super) stdin: Option<Role>,
    pub(super) prints: Option<Prints>,
    pub(super) recursive: Option<Condition>,
    pub(super) transfer: Option<Transfer>,
    pub(super) site: Option<Place>,
    pub(super) hazard: Option<Hazard>,
    pub(super) what: Option<String>,
    /// Subcommands without a description are judged by their verbs.
    pub(super) guess: bool,
    pub(super) when: Vec<Description>,

    /// Commands that the default rules must allow.
    pub allow: Vec<String>,
    /// Commands that the default rules must ask about or refuse.
    pub stop: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Syntax {
    /// `-abc` is three options, and `--name=value` one.
    #[default]
    Clusters,
    /// `-name` is one option, the same as `--name`.
    Words,
    /// As clusters, and the first word is a cluster even without its dash.
    Tar,
    /// `name=value`.
    Keys,
}

/// What a program does with one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Role {
    Text,
    Read,
    Load,
    Write,
    Create,
    Edit,
    Mode,
    Delete,
    From,
    Into,
    Onto,
    Mirror,
    Chdir,
    Base,
    Env,
    Mount,
    Pid,
    Setting,
    Sed,
    Ex,
    Only,
    Url,
    Download,
    Host,
    Recipient,
    Upload,
    Data,
    Command,
    Program,
    ShellLine,
    Keys,
    Shell,
    Python,
    Javascript,
    Sql,
    Awk,
    Code,
    ShellFile,
    PythonFile,
    JavascriptFile,
    SqlFile,
    CodeFile,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Prints {
    /// Text that is not known, and is as secret or as fetched as what it reads.
    Derived,
    Nothing,
    /// Lines of what it reads, unchanged.
    Input,
    /// The lines of its input that its first operand matches.
    Matches,
    Fetched,
    Secret,
    /// A number, a date or a random name.
    Fresh,
    Operands,
    /// The names in the folders that it is given.
    Names,
    /// The paths of files anywhere below the working folder.
    Files,
    Workspace,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Transfer {
    Copy,
    Move,
    Link,
    /// A copy in which either side may be `host:path` or a URL.
    Sync,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Place {
    Remote,
    Container,
}

impl Role {
    /// Whether the words after this one belong to it, options and all.
    pub(super) fn takes_rest(self) -> bool {
        matches!(
            self,
            Self::Command
                | Self::ShellLine
                | Self::Keys
                | Self::ShellFile
                | Self::PythonFile
                | Self::JavascriptFile
                | Self::CodeFile
        )
    }

    /// The language of the code that the argument holds or names, and whether it names a file.
    pub(super) fn code(self) -> Option<(Language, bool)> {
        Some(match self {
            Self::Shell | Self::ShellFile => (Language::Shell, self == Self::ShellFile),
            Self::Python | Self::PythonFile => (Language::Python, self == Self::PythonFile),
            Self::Javascript | Self::JavascriptFile => (Language::JavaScript, self == Self::JavascriptFile),
            Self::Sql | Self::SqlFile => (Language::Sql, self == Self::SqlFile),
            Self::Code | Self::CodeFile => (Language::Other, self == Self::CodeFile),
            Self::Awk => (Language::Awk, false),
            _ => return None,
        })
    }
}

/// The options that take a value, each with that value's role.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<Role, String>")]
pub(super) struct Values(pub(super) HashMap<String, Role>);

impl From<BTreeMap<Role, String>> for Values {
    fn from(roles: BTreeMap<Role, String>) -> Self {
        Self(
            roles
                .iter()
                .flat_map(|(role, names)| names.split_whitespace().map(|name| (name.to_owned(), *role)))
                .collect(),
        )
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "String")]
pub(super) struct Names(pub(super) Vec<String>);

impl From<String> for Names {
    fn from(names: String) -> Self {
        Self(names.split_whitespace().map(str::to_owned).collect())
    }
}

/// Groups of spellings of one option, written `-f/--force`.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "String")]
pub(super) struct Synonyms(pub(super) Vec<Vec<String>>);

impl From<String> for Synonyms {
    fn from(groups: String) -> Self {
        Self(groups.split_whitespace().map(|group| group.split('/').map(str::to_owned).collect()).collect())
    }
}

/// Roles by position, written `text read... write`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Operands {
    roles: Vec<Role>,
    repeated: Option<usize>,
}

impl Operands {
    pub(super) fn role(&self, position: usize, count: usize) -> Role {
        let index = match self.repeated {
            Some(repeated) if position > repeated => {
                repeated.max((position + self.roles.len()).saturating_sub(count.max(self.roles.len())))
            }
            _ => position,
        };
        self.roles.get(index).copied().unwrap_or(Role::Text)
    }

    pub(super) fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Whether any number of files may follow, in any order.
    pub(super) fn are_files(&self) -> bool {
        self.repeated.is_some_and(|index| {
            matches!(
                self.roles[index],
                Role::Read | Role::Write | Role::Create | Role::Edit | Role::Mode | Role::Delete | Role::From
            )
        })
    }

    /// Whether the operand at `position` starts the words of another program.
    pub(super) fn hands_over(&self, position: usize) -> bool {
        self.repeated.is_none() && self.roles.get(position).is_some_and(|role| role.takes_rest())
    }
}

impl TryFrom<String> for Operands {
    type Error = serde::de::value::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let role = |word: &str| Role::deserialize(word.trim_end_matches("...").into_deserializer());
        let roles = text.split_whitespace().map(role).collect::<Result<_, Self::Error>>()?;
        Ok(Self { roles, repeated: text.split_whitespace().position(|word| word.ends_with("...")) })
    }
}
