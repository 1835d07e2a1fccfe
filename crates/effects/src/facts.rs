//! The one way by which the analysis learns about the machine. A decision keeps the answers that
//! it got, so that it can be made again later.

pub trait Facts {
    /// `None` when there is no such thing.
    fn ask(&self, question: Question, subject: &str) -> Option<String>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Question {
    /// Where the symbolic link at this path points.
    Link,
    /// What is at this path: one of the constants below, from [`Question::FILE`] on.
    Kind,
    /// The names of the folders in this folder, joined by `/`.
    Folders,
    /// All names in this folder, each between slashes and after `@` for a link or `-` for anything else.
    Entries,
    /// The text of the script at this path, unless it is binary or over [`Question::MAX_SCRIPT_BYTES`].
    Script,
    /// The branch checked out in the repository that holds this folder.
    Branch,
    /// The default branch of that repository's `origin`.
    DefaultBranch,
    /// The name of the process with this id.
    Process,
    /// The name of a deny list that holds this host.
    Listed,
    /// Whether the owner has named this destination: [`Question::SURELY`], [`Question::IN_PASSING`], or another answer if it seems so.
    Named,
    /// Whether the call's URLs on this host hold local data. With no subject, whether any of its text does.
    Carried,
    /// Whether the file at this path holds a known secret. With no subject, whether the call does.
    Secret,
    /// The host of the git remote of this name, if the session added that after untrusted content.
    Remote,
    /// Whether a person has just denied the session this.
    Denied,
    /// For `NAME=PATH`: that one variable of the `.env` file at the path. The rest of the file stays out of the record.
    Variable,
    /// Whether the session of this name talks with the same person as the call's.
    Kindred,
}

impl Question {
    pub const SURELY: &str = "surely";
    /// Its name was said, but perhaps only as a subject.
    pub const IN_PASSING: &str = "in passing";
    pub const FILE: &str = "file";
    pub const FOLDER: &str = "folder";
    pub const EMPTY_FOLDER: &str = "empty-folder";
    /// Made in the last hours, and later than the folder that it is in: not part of a fresh clone.
    pub const NEW_FOLDER: &str = "new-folder";
    /// Scripts that people write are smaller; larger ones are generated, like `configure`.
    pub const MAX_SCRIPT_BYTES: u64 = 128 * 1024;
}

/// A machine on which nothing exists.
pub struct NoFacts;

impl Facts for NoFacts {
    fn ask(&self, _: Question, _: &str) -> Option<String> {
        None
    }
}
