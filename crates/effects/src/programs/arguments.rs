//! Splits a program's arguments into subcommand, options and operands, as that program does.

use std::borrow::Cow;

use super::Description;
use super::catalog::{Entry, Program};
use super::description::{Names, Role, Syntax};
use crate::hole::{self, fits};

/// Values that turn a switch off again, as in `--dry-run=none`.
const OFF: [&str; 5] = ["false", "none", "no", "0", "off"];
/// These take no value in any program that does not say so.
const USUAL_SWITCHES: [&str; 8] =
    ["-y", "--yes", "--force", "--quiet", "--verbose", "--debug", "--json", "--non-interactive"];

#[derive(Default)]
pub struct Arguments<'a> {
    /// The subcommand's words, then the operands.
    pub words: Vec<Operand<'a>>,
    pub options: Vec<Given<'a>>,
    /// The descriptions that apply, from the program's down to the subcommand's.
    pub(super) layers: Vec<&'a Description>,
    /// How many of `words` name the subcommand.
    pub(super) depth: usize,
    /// An option that takes all the words after it, as `python -m` does.
    pub(super) handed_over: Option<(Role, Vec<String>)>,
    pub(super) has_double_dash: bool,
    /// A word that is not known stands where a subcommand is due.
    pub(super) subcommand_unknown: bool,
}

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub text: &'a str,
    /// It follows an option that is not described, and so may be that option's value.
    pub doubtful: bool,
}

pub struct Given<'a> {
    pub name: Cow<'a, str>,
    pub value: Option<&'a str>,
    /// As of where it stood: a subcommand may give its letter another meaning.
    pub(super) role: Option<Role>,
    /// The next word, if the option is not described and so may take it.
    next: Option<&'a str>,
}

impl Program {
    pub(super) fn read<'a>(&'a self, args: &'a [String]) -> Arguments<'a> {
        let mut read = Arguments::default();
        read.layers.extend(
            self.entries.iter().filter(|entry| entry.path.is_empty()).map(|entry| entry.description()),
        );
        let mut candidates: Vec<&Entry> =
            self.entries.iter().filter(|entry| !entry.path.is_empty()).collect();
        let (mut matched, mut skipped) = (0, Vec::new());
        let (mut options_ended, mut doubtful) = (false, false);
        let mut rest = args;
        while let Some(arg) = rest.split_off_first() {
            let first = rest.len() + 1 == args.len();
            if !options_ended && arg == "--" {
                (options_ended, doubtful, read.has_double_dash) = (true, false, true);
                continue;
            }
            if !options_ended && read.is_option(arg, first) {
                doubtful = read.option(arg, &mut rest);
                continue;
            }
            let is_unknown = !arg.is_empty() && arg.chars().all(hole::is_open);
            let continues = |entry: &&Entry| entry.path[matched].iter().any(|word| fits(word, arg));
            if candidates.iter().any(continues) {
                candidates.retain(continues);
                matched += 1;
                // Of two patterns that fit, the one without `*` is the more exact, and comes last.
                let mut complete: Vec<&Entry> =
                    candidates.extract_if(.., |entry| entry.path.len() == matched).collect();
                complete.sort_by_key(|entry| {
                    std::cmp::Reverse(
                        entry.path.iter().filter(|word| word.iter().any(|w| w.contains('*'))).count(),
                    )
                });
                if !complete.is_empty() {
                    read.layers.extend(complete.into_iter().map(|entry| entry.description()));
                    skipped.drain(..).rev().for_each(|index| _ = read.words.remove(index));
                    (read.depth, read.subcommand_unknown) = (read.words.len() + 1, false);
                }
            } else if (doubtful || is_unknown) && !candidates.is_empty() && !read.hands_over() {
                // It may hold options, and then the subcommand follows.
                read.subcommand_unknown |= !doubtful;
                skipped.push(read.words.len());
            } else {
                read.subcommand_unknown = is_unknown && (read.subcommand_unknown || !candidates.is_empty());
                candidates.clear();
            }
            let is_operand = read.depth <= read.words.len() && candidates.is_empty();
            options_ended |=
                is_operand && (read.hands_over() || read.inherited(|layer| layer.ordered) == Some(true));
            read.words.push(Operand { text: arg, doubtful: std::mem::take(&mut doubtful) });
        }
        read
    }
}

impl<'a> Arguments<'a> {
    pub(super) fn description(&self) -> Option<&'a Description> {
        self.layers.last().copied()
    }

    pub(super) fn operands(&self) -> &[Operand<'a>] {
        &self.words[self.depth..]
    }

    /// The position in `words` from which they are files, or the operands of a subcommand, and may come in any order.
    pub fn unordered_from(&self) -> Option<usize> {
        let operands = self.description()?.operands.as_ref();
        (self.depth > 0 || operands?.are_files()).then_some(self.depth)
    }

    pub(super) fn inherited<T>(&self, field: impl Fn(&'a Description) -> Option<T>) -> Option<T> {
        self.layers.iter().rev().find_map(|layer| field(layer))
    }

    /// Whether an option is switched on, under any of its spellings.
    pub fn has(&self, name: &str) -> bool {
        let negates = |given: &str| {
            given.strip_prefix("--no-").is_some_and(|rest| name.strip_prefix("--") == Some(rest))
        };
        let last = self.options.iter().rfind(|given| self.same(&given.name, name) || negates(&given.name));
        let is_off = |given: &Given<'_>| {
            self.role(name).is_none() && given.value.is_some_and(|value| OFF.contains(&value))
        };
        last.is_some_and(|given| !negates(&given.name) && !is_off(given))
    }

    /// The values given to an option, under any of its spellings.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |given| self.same(&given.name, name)).filter_map(|given| given.value)
    }

    /// As [`Self::values`], with the words that may be values.
    pub fn possible_values(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(move |given| self.same(&given.name, name))
            .filter_map(|given| given.value.or(given.next))
    }

    fn same(&self, given: &str, name: &str) -> bool {
        let words = self.syntax() == Syntax::Words;
        let equal =
            |a: &str, b: &str| a == b || words && a.trim_start_matches('-') == b.trim_start_matches('-');
        let holds = |group: &[String], name: &str| group.iter().any(|spelling| equal(spelling, name));
        // A subcommand may give a letter another meaning than its program does.
        let group = |name: &str| self.inherited(|layer| layer.same.0.iter().find(|group| holds(group, name)));
        equal(given, name) || group(given).is_some_and(|group| holds(group, name))
    }

    pub(super) fn role(&self, name: &str) -> Option<Role> {
        let other = (self.syntax() == Syntax::Words)
            .then(|| name.strip_prefix("--").map_or_else(|| format!("-{name}"), |long| format!("-{long}")));
        let declared = |layer: &Description| {
            let role = layer.values.0.get(name).or_else(|| layer.values.0.get(other.as_ref()?)).copied();
            (role.is_some() || layer.flags.0.iter().any(|flag| flag == name)).then_some(role)
        };
        self.inherited(declared).flatten()
    }

    fn syntax(&self) -> Syntax {
        self.inherited(|layer| layer.syntax).unwrap_or_default()
    }

    fn lists(&self, list: impl Fn(&Description) -> &Names, name: &str) -> bool {
        self.layers.iter().any(|layer| list(layer).0.iter().any(|listed| listed == name))
    }

    /// The switches that the descriptions name.
    fn switches(&self) -> impl Iterator<Item = &'a str> {
        self.layers
            .iter()
            .flat_map(|layer| layer.same.0.iter().flatten().chain(&layer.flags.0))
            .map(String::as_str)
    }

    fn hands_over(&self) -> bool {
        let operands = self.description().and_then(|description| description.operands.as_ref());
        operands.is_some_and(|operands| operands.hands_over(self.words.len().saturating_sub(self.depth)))
    }

    fn is_option(&self, arg: &str, first: bool) -> bool {
        arg.len() > 1 && (arg.starts_with('-') || arg.starts_with('+') && self.role("+o").is_some())
            || match self.syntax() {
                Syntax::Tar => first,
                Syntax::Keys => arg.contains('='),
                Syntax::Clusters | Syntax::Words => false,
            }
    }

    /// Takes one word of options, and its values from `rest`. Tells whether the next word may be a value.
    fn option(&mut self, arg: &'a str, rest: &mut &'a [String]) -> bool {
        let (name, value) = arg.split_once('=').map_or((arg, None), |(name, value)| (name, Some(value)));
        let declared = |name: &str| self.role(name).is_some() || self.switches().any(|switch| switch == name);
        if arg.starts_with("--")
            || matches!(self.syntax(), Syntax::Words | Syntax::Keys)
            || name.len() > 2 && declared(name)
        {
            let mut longer = self.switches().filter(|switch| switch.starts_with(name));
            let abbreviated = self.layers.iter().any(|layer| layer.abbreviates) && !declared(name);
            let full = longer.next().filter(|full| abbreviated && longer.all(|other| other == *full));
            drop(longer);
            return self.take(full.unwrap_or(name).into(), value, rest);
        }
        let (sign, letters) = if arg.starts_with(['-', '+']) { arg.split_at(1) } else { ("", arg) };
        let mut doubtful = false;
        for (at, letter) in letters.char_indices() {
            let name = format!("{}{letter}", if sign == "+" { '+' } else { '-' });
            let after = &letters[at + letter.len_utf8()..];
            let valued = self.role(&name).is_some() || self.lists(|layer| &layer.attached, &name);
            if valued && !sign.is_empty() && !after.is_empty() {
                return self.take(name.into(), Some(after.strip_prefix('=').unwrap_or(after)), rest);
            }
            doubtful = self.take(name.into(), None, rest);
        }
        doubtful
    }

    fn take(&mut self, name: Cow<'a, str>, mut value: Option<&'a str>, rest: &mut &'a [String]) -> bool {
        let role = self.role(&name);
        let attached = self.lists(|layer| &layer.attached, &name);
        if self.lists(|layer| &layer.pairs, &name) {
            rest.split_off_first();
        }
        if role.is_some() && value.is_none() && !attached {
            value = rest.split_off_first().map(String::as_str);
        }
        if let (Some(role @ Role::Command), Some(first)) = (role, value) {
            self.handed_over = Some((
                role,
                std::iter::once(first.to_owned()).chain(std::mem::take(rest).iter().cloned()).collect(),
            ));
        }
        let doubtful = value.is_none()
            && !attached
            && !name.starts_with("--no-")
            && !USUAL_SWITCHES.contains(&&*name)
            && self.switches().all(|switch| switch != name);
        let next = rest.first().map(String::as_str).filter(|_| doubtful);
        self.options.push(Given { name, value, role, next });
        doubtful
    }
}
