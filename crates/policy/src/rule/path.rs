//! Path patterns, in the manner of `.gitignore`: a folder stands for all that is in it.

use creel_effects::{Target, Zone, base_name, below, hole, normalise, real_path};
use globset::GlobBuilder;

use super::Match;
use crate::Machine;
use crate::confine::{Change, Glob, Layer, Paths};
use crate::problem::Mistake;

#[derive(Debug, Default)]
pub(super) struct PathPatterns {
    plain: Vec<Pattern>,
    exceptions: Vec<Pattern>,
}

#[derive(Debug)]
struct Pattern {
    glob: Glob,
    /// The one path that it names, if it has no wildcard.
    literal: Option<String>,
    anchor: Anchor,
    /// One path that it matches, for targets that are only partly known.
    sample: String,
    /// It must not claim more than it surely covers: it loosens, or is an exception to a stop.
    cautious: bool,
    /// It belongs to a rule that allows.
    loosens: bool,
    /// It covers all of home, or all of the workspace.
    broad: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Anchor {
    Root,
    Workspace,
    /// A name at any depth.
    Anywhere,
}

impl PathPatterns {
    pub(super) fn add(&mut self, text: &str, loosens: bool, machine: Machine<'_>) -> Result<(), Mistake> {
        let (list, text, cautious) = match text.strip_prefix('!') {
            Some(exception) => (&mut self.exceptions, exception, !loosens),
            None => (&mut self.plain, text, loosens),
        };
        list.push(Pattern::new(text, cautious, loosens, machine)?);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.exceptions.is_empty()
    }

    /// `None` with no patterns.
    pub(super) fn layer(&self, change: Change, workspaces: &[String]) -> Option<Layer> {
        let all = |patterns: &[Pattern]| {
            let mut paths = Paths::default();
            patterns.iter().for_each(|pattern| pattern.add_to(&mut paths, workspaces));
            paths
        };
        let paths =
            if self.plain.is_empty() { ["/".to_owned()].into_iter().collect() } else { all(&self.plain) };
        (!self.is_empty()).then(|| Layer { change, paths, except: all(&self.exceptions) })
    }

    /// Whether a pattern that is not a broad one covers the target.
    pub(super) fn single_out(&self, target: &Target, workspaces: &[String]) -> bool {
        self.plain.iter().any(|pattern| {
            !pattern.broad && workspaces.iter().any(|workspace| pattern.covers(&target.path, workspace))
        })
    }

    pub(super) fn matches(&self, target: &Target, workspaces: &[String]) -> Match {
        let best = |patterns: &[Pattern]| {
            patterns
                .iter()
                .flat_map(|pattern| workspaces.iter().map(|workspace| pattern.matches(target, workspace)))
                .max()
        };
        match best(&self.exceptions) {
            None => best(&self.plain).unwrap_or(Match::No),
            Some(Match::No) => best(&self.plain).unwrap_or(Match::Yes),
            Some(_) => Match::No,
        }
    }
}

impl Pattern {
    fn new(text: &str, cautious: bool, loosens: bool, machine: Machine<'_>) -> Result<Self, Mistake> {
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| below(text, home));
        let written =
            in_home.map_or_else(|| text.to_owned(), |rest| [&machine.places.home, "/", rest].concat());
        if written.starts_with(['~', '$']) || written.split('/').any(|name| name == "..") {
            let fix = "Start it with `/`, with `~/`, or with a name in the workspace.";
            return Err((format!("`{text}` has `..`, a variable or another user's `~`"), fix.into()));
        }
        let (anchor, pattern) = if written.starts_with('/') {
            // Targets come with their links followed, so the pattern's fixed start must too.
            let fixed = written
                .find(['*', '?', '[', '{'])
                .map_or(written.len(), |at| written[..at].rfind('/').unwrap_or(0));
            let start = globset::escape(&real_path(&["/", &written[..fixed]].concat(), machine.facts));
            (Anchor::Root, normalise(&[&start, &written[fixed..]].concat()))
        } else if written.starts_with("**/")
            || !loosens && !written.trim_end_matches('/').contains('/') && written != "."
        {
            (
                Anchor::Anywhere,
                ["**", &normalise(&["/", written.trim_start_matches("**/")].concat())].concat(),
            )
        } else {
            (Anchor::Workspace, normalise(&["/", &written].concat()))
        };
        // `folder/**` would miss the folder itself.
        let pattern = pattern
            .strip_suffix("/**")
            .map_or(pattern.as_str(), |folder| if folder.is_empty() { "/" } else { folder });
        GlobBuilder::new(pattern).build().map_err(|error| {
            (
                format!("`{text}` is not a valid pattern: {}", error.kind()),
                "Write `[[]` for a literal bracket.".to_owned(),
            )
        })?;
        let sample = pattern.replace("**/", "").replace(['*', '?'], "x");
        let literal = (!written.trim_end_matches("/**").contains(Glob::SPECIAL)).then(|| match anchor {
            Anchor::Root => real_path(written.trim_end_matches("/**"), machine.facts),
            _ => pattern.to_owned(),
        });
        let literal = literal.filter(|_| anchor != Anchor::Anywhere);
        let mut pattern = Self {
            glob: Glob::new(pattern.to_owned(), !cautious),
            literal,
            anchor,
            sample,
            cautious,
            loosens,
            broad: false,
        };
        pattern.broad = pattern.covers(&format!("{}/any-name", machine.places.home), &machine.places.home);
        Ok(pattern)
    }

    fn add_to(&self, paths: &mut Paths, workspaces: &[String]) {
        let starts = if self.anchor == Anchor::Workspace { workspaces } else { &[String::new()] };
        for start in starts {
            match &self.literal {
                Some(path) => paths.plain.push(normalise(&["/", start, path].concat())),
                None => paths.globs.push(Glob::new(
                    [globset::escape(start), self.glob.text.clone()].concat(),
                    self.glob.any_case,
                )),
            }
        }
    }

    fn matches(&self, target: &Target, workspace: &str) -> Match {
        if self.cautious {
            let known = match target.path.split_once(hole::is_open) {
                None => Some(target.path.as_str()),
                // An exception opens nothing, and the built-in rules also place a path by the folder that it starts in.
                Some((start, _)) => {
                    start.rsplit_once('/').map(|(folder, _)| folder).filter(|_| !self.loosens)
                }
            };
            return (target.zone != Zone::Remote && known.is_some_and(|path| self.covers(path, workspace)))
                .into();
        }
        if [Some(&target.path), target.alias.as_ref()]
            .into_iter()
            .flatten()
            .any(|path| self.covers(path, workspace))
        {
            return Match::Yes;
        }
        let is_known = hole::is_known(&target.path);
        let reached = match self.anchor {
            Anchor::Root => target.may_reach(&self.sample),
            Anchor::Workspace => target.may_reach(&[workspace, &self.sample].concat()),
            Anchor::Anywhere => {
                let name = base_name(&target.path);
                !is_known && !name.chars().all(hole::is_hole) && hole::may_be(name, base_name(&self.sample))
            }
        };
        if reached && !is_known { Match::Maybe } else { reached.into() }
    }

    /// Whether the path, or a folder above it, fits.
    fn covers(&self, path: &str, workspace: &str) -> bool {
        let path = match (self.anchor, below(path, workspace)) {
            (Anchor::Workspace, None) => return false,
            (Anchor::Workspace, Some(inside)) => &["/", inside].concat(),
            _ => path,
        };
        match &self.literal {
            Some(literal) if self.cautious => below(path, literal).is_some(),
            Some(literal) => below(&path.to_ascii_lowercase(), &literal.to_ascii_lowercase()).is_some(),
            None => self.glob.covers(path),
        }
    }
}
