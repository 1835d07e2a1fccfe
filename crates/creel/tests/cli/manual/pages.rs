//! As much of Markdown as the docs use.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fmt, fs};

pub(super) struct Piece {
    pub(super) kind: Kind,
    pub(super) text: String,
    pub(super) page: PathBuf,
    /// The page and the anchor of the heading above, such as `docs/rules.md#built-in-rules`.
    pub(super) section: String,
    line: usize,
}

#[derive(PartialEq)]
pub(super) enum Kind {
    Heading,
    Link,
    Span,
    Block { language: String },
}

static PIECES: LazyLock<Vec<Piece>> = LazyLock::new(|| {
    let docs = crate::tree(&root().join("docs"));
    let docs = docs.iter().filter(|path| path.extension() == Some("md".as_ref()));
    let docs = docs.map(|path| path.strip_prefix(root()).unwrap());
    ["README.md", "ARCHITECTURE.md"].map(Path::new).into_iter().chain(docs).flat_map(read).collect()
});

pub(super) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

pub(super) fn pieces() -> impl Iterator<Item = &'static Piece> {
    PIECES.iter()
}

impl Piece {
    pub(super) fn language(&self) -> Option<&str> {
        if let Kind::Block { language } = &self.kind { Some(language) } else { None }
    }
}

impl fmt::Display for Piece {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.page.display(), self.line)
    }
}

fn read(page: &Path) -> Vec<Piece> {
    let whole = fs::read_to_string(root().join(page)).unwrap();
    let (mut pieces, mut section, mut rest) = (Vec::new(), String::new(), whole.as_str());
    while let Some(first) = rest.chars().next() {
        let before = &whole[..whole.len() - rest.len()];
        let line = || before.matches('\n').count() + 1;
        let between = |open: &str, close: &str| {
            let found = rest.strip_prefix(open)?.split_once(close);
            Some(found.unwrap_or_else(|| panic!("{}:{}: {open} is not closed", page.display(), line())))
        };
        let starts_line = before.is_empty() || before.ends_with('\n');
        let (kind, text, after) = if let Some((block, after)) = between("```", "```") {
            let (language, text) = block.split_once('\n').unwrap();
            (Kind::Block { language: language.into() }, text, after)
        } else if let Some((text, after)) = between("`", "`") {
            (Kind::Span, text, after)
        } else if let Some((text, after)) = between("](", ")") {
            (Kind::Link, text, after)
        } else if starts_line && first == '#' {
            let title = rest.lines().next().unwrap().trim_start_matches(['#', ' ']);
            section = format!("{}#{}", page.display(), anchor(title));
            (Kind::Heading, title, &rest[1..])
        } else {
            rest = &rest[first.len_utf8()..];
            continue;
        };
        pieces.push(Piece {
            kind,
            text: text.into(),
            page: page.into(),
            section: section.clone(),
            line: line(),
        });
        rest = after;
    }
    pieces
}

/// As GitHub makes it.
fn anchor(title: &str) -> String {
    title.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}
