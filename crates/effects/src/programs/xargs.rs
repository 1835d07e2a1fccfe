//! `xargs` and `parallel`: commands whose arguments are their input.

use super::text::{dirname, unescape};
use crate::analysis::Analysis;
use crate::hole;
use crate::paths::base_name;
use crate::shell::Stream;

/// With more items than this, the command is read once, for an item that is not known.
const MAX_ITEMS: usize = 256;
/// An item, and then the parts of it that `parallel` and `fd` know.
pub(super) const PLACEHOLDERS: [&str; 7] = ["{}", "{.}", "{/}", "{//}", "{/.}", "{1}", "{2}"];

impl Analysis<'_> {
    pub(super) fn parallel(&mut self, args: &[String], input: &Stream) -> Stream {
        let arguments = self.setting.catalog.read("parallel", args);
        let words: Vec<&str> = arguments.words.iter().map(|word| word.text).collect();
        let (command, given) =
            words.split_at(words.iter().position(|word| word.starts_with(":::")).unwrap_or(words.len()));
        let mut items: Vec<&str> = given.iter().copied().filter(|word| !word.starts_with(":::")).collect();
        let unknown = hole::derived([input.text()]);
        if given.is_empty() {
            items.extend(input.text().lines().take(MAX_ITEMS + 1));
        }
        if items.len() > MAX_ITEMS || given.contains(&"::::") || arguments.has("-a") {
            items = vec![&unknown];
        }
        self.input_claimed = true;
        let line = command.join(" ");
        let has_place = PLACEHOLDERS.iter().any(|placeholder| line.contains(placeholder));
        let line = if has_place { line } else { line + " {}" };
        let quote = |part: &str| match command.is_empty() {
            true => part.to_owned(),
            false => crate::Launch::of_words([part]).command.to_string(),
        };
        items.retain(|_| !arguments.has("--dry-run"));
        items.into_iter().fold(Stream::Empty, |output, item| {
            let is_affordable = self.spend_bytes(line.len() + line.matches('{').count() * quote(item).len());
            output.then(if is_affordable {
                self.child_shell(&fill(&line, &PLACEHOLDERS, item, quote), &[], &Stream::Empty)
            } else {
                Stream::Empty
            })
        })
    }

    pub(super) fn xargs(&mut self, args: &[String], input: &Stream) -> Stream {
        let arguments = self.setting.catalog.read("xargs", args);
        let from_file = arguments.values("-a").last().map(|path| self.read(path, false));
        let text = from_file.as_ref().unwrap_or(input).text();
        let placeholder = arguments.values("-I").last().or_else(|| arguments.has("-I").then_some("{}"));
        let whole_lines = placeholder.is_some() || arguments.has("-0") || arguments.has("-d");
        let delimiter = arguments.values("-d").last().and_then(|written| unescape(written).chars().next());
        let items = text
            .split(|c: char| {
                Some(c) == delimiter || c == '\n' || c == '\0' || !whole_lines && c.is_whitespace()
            })
            .filter(|item| !item.is_empty());
        let mut items: Vec<String> =
            items.take(MAX_ITEMS + 1).map(|item| item.trim_matches(['"', '\'']).to_owned()).collect();
        if items.len() > MAX_ITEMS {
            items = vec![hole::derived([text])];
        }
        self.input_claimed = true;

        let mut command: Vec<String> = arguments.words.iter().map(|word| word.text.to_owned()).collect();
        if command.is_empty() {
            command.push("echo".into());
        }
        let runs: Vec<Vec<String>> = match placeholder.filter(|placeholder| !placeholder.is_empty()) {
            Some(placeholder) if !items.is_empty() => {
                let size: usize = command
                    .iter()
                    .map(|word| word.len() + word.matches(placeholder).count() * text.len())
                    .sum();
                items.retain(|_| self.spend_bytes(size));
                items
                    .iter()
                    .map(|item| command.iter().map(|word| word.replace(placeholder, item)).collect())
                    .collect()
            }
            _ if arguments.values("-n").any(|count| count == "1") && !items.is_empty() => {
                items.retain(|_| self.spend(command.len()));
                items.into_iter().map(|item| command.iter().cloned().chain([item]).collect()).collect()
            }
            _ => vec![[command, items].concat()],
        };
        runs.into_iter().fold(Stream::Empty, |output, argv| {
            output.then(self.subshell(|this| this.run(argv, &Stream::Empty)))
        })
    }
}

/// `template` with each of `placeholders` replaced by its part of `item`.
pub(super) fn fill(
    template: &str,
    placeholders: &[&str],
    item: &str,
    quote: impl Fn(&str) -> String,
) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some(at) = rest.find('{') {
        let found = placeholders.iter().find(|placeholder| rest[at..].starts_with(**placeholder));
        filled.push_str(&rest[..at]);
        filled.push_str(&found.map_or("{".into(), |placeholder| quote(part(placeholder, item))));
        rest = &rest[at + found.map_or(1, |placeholder| placeholder.len())..];
    }
    filled + rest
}

fn part<'a>(placeholder: &str, item: &'a str) -> &'a str {
    let path = match placeholder {
        "{//}" => dirname(item),
        "{/}" | "{/.}" => base_name(item),
        _ => item,
    };
    // Without its ending, `*.zip` would stand for every name.
    let has_ending = hole::is_known(base_name(path)) && base_name(path).rfind('.').is_some_and(|at| at > 0);
    match path.rsplit_once('.') {
        Some((stem, _)) if has_ending && placeholder.ends_with(".}") => stem,
        _ => path,
    }
}
