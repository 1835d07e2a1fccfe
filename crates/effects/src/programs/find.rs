//! `find` and `fd`: which paths they may find, and what they do with them.

use super::regex;
use super::xargs::{PLACEHOLDERS, fill};
use crate::analysis::Analysis;
use crate::paths::{base_name, parent};
use crate::shell::Stream;
use crate::{Access, hole};

/// Tests and options that take one word and do not narrow the search by name.
const VALUED: [&str; 30] = [
    "-mtime",
    "-mmin",
    "-atime",
    "-amin",
    "-ctime",
    "-cmin",
    "-newer",
    "-newermt",
    "-anewer",
    "-cnewer",
    "-size",
    "-user",
    "-group",
    "-uid",
    "-gid",
    "-perm",
    "-links",
    "-inum",
    "-samefile",
    "-fstype",
    "-regex",
    "-iregex",
    "-regextype",
    "-lname",
    "-ilname",
    "-maxdepth",
    "-mindepth",
    "-printf",
    "-used",
    "-context",
];

/// What the tests so far say about a path that reaches the next action.
#[derive(Clone, Default)]
struct Filter {
    /// Patterns of which the end of the path fits one. Empty when any path may.
    names: Vec<String>,
    /// Some other test lets only a part of the paths through.
    narrowed: bool,
    /// Only empty files and folders get through.
    empty: bool,
}

/// An open parenthesis.
#[derive(Default)]
struct Group {
    before: Filter,
    is_negated: bool,
    /// Those that are finished.
    alternatives: Vec<Filter>,
}

impl Analysis<'_> {
    pub(super) fn find(&mut self, args: &[String], placeholders: &[&str]) -> Stream {
        let options = args
            .iter()
            .take_while(|arg| matches!(arg.as_str(), "-H" | "-L" | "-P" | "-E" | "-x" | "-s"))
            .count();
        let count = args[options..].iter().take_while(|arg| !arg.starts_with(['-', '(', '!'])).count();
        let (roots, mut rest) = args[options..].split_at(count);
        let roots: Vec<&str> =
            if roots.is_empty() { vec!["."] } else { roots.iter().map(String::as_str).collect() };
        let shallow = rest.windows(2).any(|pair| pair == ["-maxdepth", "1"]);

        let mut groups = vec![Group::default()];
        let (mut filter, mut negated, mut acted) = (Filter::default(), false, false);
        let mut output = Stream::Empty;
        let weight = |filter: &Filter| filter.names.iter().map(|name| 1 + name.len() / 64).sum::<usize>();
        while let Some(word) = rest.split_off_first().filter(|_| self.spend(1 + weight(&filter))) {
            let negative = std::mem::take(&mut negated);
            match word.as_str() {
                "!" | "-not" => negated = !negative,
                "(" => groups.push(Group {
                    before: filter.clone(),
                    is_negated: negative,
                    alternatives: Vec::new(),
                }),
                "-o" | "-or" | "," => {
                    if let Some(Group { before, alternatives, .. }) = groups.last_mut() {
                        alternatives.push(std::mem::replace(&mut filter, before.clone()));
                    }
                }
                ")" if groups.len() > 1 => {
                    let Group { before, is_negated, alternatives } = groups.pop().unwrap_or_default();
                    filter = match is_negated {
                        // Its names are the ones that do not get through.
                        true => Filter { narrowed: true, ..before },
                        false => alternatives.into_iter().fold(filter, Filter::or),
                    };
                }
                "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => {
                    let pattern = rest
                        .split_off_first()
                        .map_or("", |pattern| pattern.trim_start_matches("./").trim_start_matches("*/"));
                    if negative {
                        filter.narrowed = true;
                    } else {
                        let mut glob = String::new();
                        hole::push_glob(&mut glob, pattern);
                        if self.spend_bytes(glob.len() * filter.names.len()) {
                            filter.narrow(glob, word.ends_with("path"));
                        }
                    }
                }
                "-regex" | "-iregex" if !negative && filter.names.is_empty() => {
                    filter.names =
                        rest.split_off_first().and_then(|regex| endings(regex)).unwrap_or_default();
                    filter.narrowed = true;
                }
                "-empty" => filter.empty |= !negative,
                "-type" | "-xtype" => {
                    filter.empty |= rest.split_off_first().is_some_and(|kind| kind == "l") && !negative
                }
                // What is pruned reaches no action, so it is no alternative for the default one.
                "-prune" if rest.first().is_some_and(|next| next == "-o") => {
                    rest.split_off_first();
                    filter = groups.last().map(|group| group.before.clone()).unwrap_or_default();
                }
                "-delete" => {
                    acted = true;
                    for path in self.found(&filter, &roots, shallow) {
                        self.touch(
                            Access::Delete,
                            &path,
                            filter.names.is_empty() && !filter.narrowed && !filter.empty && !shallow,
                        );
                    }
                }
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    acted = true;
                    let length =
                        rest.iter().position(|word| word == ";" || word == "+").unwrap_or(rest.len());
                    let (command, after) = rest.split_at(length);
                    rest = after;
                    for path in self.found(&filter, &roots, shallow) {
                        let size = |word: &String| word.len() + word.matches('{').count() * path.len();
                        if !self.spend_bytes(command.iter().map(size).sum()) {
                            break;
                        }
                        output = output.then(self.subshell(|this| {
                            let mut item = path.clone();
                            if word.ends_with("dir") {
                                this.enter(parent(&path));
                                item = format!("./{}", base_name(&path));
                            }
                            let argv =
                                command.iter().map(|word| fill(word, placeholders, &item, str::to_owned));
                            this.run(argv.collect(), &Stream::Empty)
                        }));
                    }
                }
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    rest.split_off_first()
                        .into_iter()
                        .for_each(|path| self.write(path, Stream::unknown(), false));
                }
                "-print" | "-print0" => {
                    acted = true;
                    output = output
                        .then(Stream::lines(self.found(&filter, &roots, shallow).iter().map(String::as_str)));
                }
                test if VALUED.contains(&test) => {
                    rest.split_off_first();
                    filter.narrowed |= !matches!(test, "-maxdepth" | "-mindepth" | "-regextype" | "-printf");
                }
                _ => {}
            }
        }
        if acted {
            return output;
        }
        let filter = groups.into_iter().flat_map(|group| group.alternatives).fold(filter, Filter::or);
        Stream::lines(self.found(&filter, &roots, shallow).iter().map(String::as_str))
    }

    fn found(&mut self, filter: &Filter, roots: &[&str], shallow: bool) -> Vec<String> {
        // Nothing is lost with an empty file, so its name is one that matters to no rule.
        let any = [if filter.empty { hole::FRESH } else { hole::STAR }.to_string()];
        let names = if filter.names.is_empty() || filter.empty { &any[..] } else { &filter.names[..] };
        let between = if shallow { "/".to_owned() } else { format!("/{}/", hole::DEEP) };
        let paths = roots.iter().flat_map(|root| names.iter().map(|name| [*root, &between, name].concat()));
        paths.take_while(|path| self.spend(1 + path.len() / 64)).collect()
    }

    /// Reads `fd` as the `find` that does the same.
    pub(super) fn fd(&mut self, args: &[String]) -> Stream {
        let arguments = self.setting.catalog.read("fd", args);
        let mut words = arguments.words.iter().map(|word| word.text);
        let pattern = words.next().unwrap_or_default();
        let mut find: Vec<String> =
            words.chain(arguments.values("--search-path")).map(str::to_owned).collect();
        let globs = match () {
            _ if arguments.has("-g") => Some(vec![pattern.to_owned()]),
            _ if arguments.has("-F") => Some(vec![format!("{0}{pattern}{0}", hole::STAR)]),
            _ => regex::globs(pattern),
        };
        let by_ending = arguments.values("-e").map(|ending| format!("*.{}", ending.trim_start_matches('.')));
        let names = globs
            .filter(|globs| {
                !globs.iter().any(|glob| ["", "*"].contains(&glob.as_str()) || hole::is_anything(glob))
            })
            .unwrap_or_else(|| by_ending.collect());
        let tests: Vec<Vec<String>> = names.into_iter().map(|name| vec!["-name".into(), name]).collect();
        find.extend([vec!["(".into()], tests.join(&"-o".to_owned()), vec![")".into()]].concat());
        if let Some((_, command)) = &arguments.handed_over {
            find.extend(["-exec".to_owned()].into_iter().chain(command.iter().cloned()));
            if !command.iter().any(|word| PLACEHOLDERS.iter().any(|placeholder| word.contains(placeholder))) {
                find.push("{}".into());
            }
        }
        self.subshell(|this| {
            arguments.values("--base-directory").for_each(|folder| this.enter(folder));
            this.find(&find, &PLACEHOLDERS)
        })
    }
}

impl Filter {
    /// Adds a test of the name, or of the whole path. Where the two cannot be joined, the path tells more.
    fn narrow(&mut self, glob: String, is_path: bool) {
        let joined = |path: &str, name: &str| {
            let folder =
                path.strip_suffix(hole::STAR).filter(|folder| folder.ends_with('/') && !name.contains('/'));
            folder.map_or_else(|| path.to_owned(), |folder| [folder, name].concat())
        };
        for known in &mut self.names {
            *known = if is_path { joined(&glob, known) } else { joined(known, &glob) };
        }
        if self.names.is_empty() {
            self.names.push(glob);
        }
    }

    fn or(mut self, other: Self) -> Self {
        if self.names.is_empty() || other.names.is_empty() {
            self.names.clear();
        } else {
            self.names.extend(other.names);
        }
        Self {
            narrowed: self.narrowed && other.narrowed,
            empty: self.empty && other.empty,
            names: self.names,
        }
    }
}

/// The patterns for the names of the paths that match a regular expression as a whole.
fn endings(whole: &str) -> Option<Vec<String>> {
    let globs = regex::globs(&format!("({})$", regex::with_bare_operators(whole).trim_end_matches('$')))?;
    // What stands before a wildcard may be a folder's name.
    let ending = |glob: &String| base_name(&glob[glob.rfind(hole::STAR).unwrap_or(0)..]).to_owned();
    Some(globs.iter().map(ending).collect())
}
