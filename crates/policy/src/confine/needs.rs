//! What programs need beyond the call's sandbox. `needs.toml` has the data, and explains its keys.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use creel_effects::{Catalog, Run, hole};
use serde::Deserialize;

use super::Children;

const TABLE: &str = concat!(
    include_str!("needs.toml"),
    include_str!("needs/assistants.toml"),
    include_str!("needs/host.toml"),
    include_str!("needs/packages.toml"),
    include_str!("needs/services.toml"),
);

static NEEDS: LazyLock<BTreeMap<String, Need>> =
    // A test loads the table.
    LazyLock::new(|| toml::from_str(TABLE).expect("a valid table of needs"));

static BY_PROGRAM: LazyLock<HashMap<&str, Vec<&Need>>> = LazyLock::new(|| {
    let mut by_program = HashMap::<&str, Vec<&Need>>::new();
    for need in NEEDS.values() {
        let programs =
            need.commands.iter().flat_map(|command| command.split(' ').next().unwrap_or_default().split('|'));
        programs
            .collect::<HashSet<_>>()
            .into_iter()
            .for_each(|program| by_program.entry(program).or_default().push(need));
    }
    by_program
});

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Need {
    commands: Vec<String>,
    pub(super) reads: Vec<String>,
    pub(super) writes: Vec<String>,
    pub(super) sockets: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) metadata: bool,
    pub(super) signals: bool,
    pub(super) unconfined: bool,
    pub(super) whole_call: bool,
    pub(super) children: Children,
    pub(super) unless: Vec<String>,
    like: Vec<String>,
    helpers: Vec<String>,
    matches: Vec<String>,
    misses: Vec<String>,
}

impl Need {
    /// What every command gets.
    pub(super) fn of_all() -> &'static Self {
        &NEEDS["every-command"]
    }

    pub(super) fn of<'a>(run: &'a Run, catalog: &'a Catalog) -> impl Iterator<Item = &'static Self> + 'a {
        let needs = Catalog::spellings(run.name())
            .find_map(|name| BY_PROGRAM.get(name))
            .into_iter()
            .flatten()
            .copied();
        needs.filter(|need| need.commands.iter().any(|command| fits(command, run, catalog)))
    }

    /// Whether any use of the program has a need.
    pub(super) fn is_listed(name: &str) -> bool {
        Catalog::spellings(name).any(|name| BY_PROGRAM.contains_key(name))
    }

    /// This need, and those that it takes in.
    pub(super) fn parts(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::once(self).chain(self.like.iter().filter_map(|name| NEEDS.get(name)))
    }

    /// Each with the name of its program.
    pub(super) fn helpers(&'static self) -> impl Iterator<Item = (&'static str, &'static Self)> {
        self.helpers.iter().filter_map(|name| Some((name.as_str(), NEEDS.get(name)?)))
    }
}

fn fits(command: &str, run: &Run, catalog: &Catalog) -> bool {
    let is_one_of =
        |choices: &str, word: &str| choices.split('|').any(|choice| hole::fits_exactly(choice, word));
    let (programs, rest) = command.split_once(' ').unwrap_or((command, ""));
    if !Catalog::spellings(run.name()).any(|name| programs.split('|').any(|program| program == name)) {
        return false;
    }
    let arguments = catalog.read(run.name(), &run.args);
    let mut words = arguments.words.iter();
    rest.split_whitespace().all(|wanted| match wanted.starts_with('-') {
        true => wanted.split('|').any(|option| arguments.has(option)),
        // A word after an option that is not described may be its value.
        false => {
            let found = words.find(|word| is_one_of(wanted, word.text) || !word.doubtful);
            found.is_some_and(|word| is_one_of(wanted, word.text))
        }
    })
}

#[cfg(test)]
mod tests {
    use creel_effects::Venue;

    use super::*;

    #[test]
    fn every_need_agrees_with_its_examples() {
        let catalog = Catalog::default();
        for (name, need) in NEEDS.iter() {
            assert!(need.like.iter().chain(&need.helpers).all(|other| NEEDS.contains_key(other)), "{name}");
            assert!(need.commands.is_empty() || !need.matches.is_empty(), "{name} has no example");
            for (example, wanted) in
                need.matches.iter().map(|e| (e, true)).chain(need.misses.iter().map(|e| (e, false)))
            {
                let mut words = example.split(' ').map(str::to_owned);
                let run = Run {
                    program: words.next().unwrap(),
                    args: words.collect(),
                    venue: Venue::Local,
                    folder: String::new(),
                    is_background: false,
                };
                assert_eq!(
                    Need::of(&run, &catalog).any(|found| std::ptr::eq(found, need)),
                    wanted,
                    "{name}: {example}"
                );
            }
        }
    }

    #[test]
    fn likes_are_one_step_deep_and_helpers_end() {
        fn ends_within(need: &'static Need, steps: usize) -> bool {
            need.helpers().all(|(_, helper)| steps > 0 && ends_within(helper, steps - 1))
        }
        for (name, need) in NEEDS.iter() {
            assert!(need.parts().skip(1).all(|part| part.like.is_empty()), "{name}");
            assert!(ends_within(need, 4), "{name}");
        }
    }
}
