//! Command patterns. Both sides are read as the program reads them, so the order and the spelling
//! of options do not matter.

use creel_effects::{Action, Arguments, Catalog, Effect, Operand, Run, base_name, hole};

use super::{Match, Subject};
use crate::built_in::default_ruling;
use crate::problem::Mistake;

/// The `command` condition of one rule.
#[derive(Debug, Default)]
pub(super) struct CommandPatterns {
    pub(super) plain: Vec<CommandPattern>,
    exceptions: Vec<CommandPattern>,
}

#[derive(Debug)]
pub(super) struct CommandPattern {
    program: String,
    args: Vec<String>,
    loosens: bool,
    /// No further operand may follow: allowing `rm -r build` must not allow `rm -r build ~`.
    closed: bool,
    /// The built-in rules that stop the pattern itself. Allowing `git push` does not allow `git push --force`.
    lifts: Vec<String>,
    /// Only these very words match, in this order.
    is_exact: bool,
    /// It matches only when it starts in this very folder.
    folder: Option<String>,
}

impl CommandPatterns {
    /// `effects_of` reads a shell command.
    pub(super) fn add(
        &mut self,
        text: &str,
        loosens: bool,
        effects_of: impl Fn(&str) -> Vec<Effect>,
    ) -> Result<(), Mistake> {
        let exception = text.strip_prefix('!').map(str::trim_start);
        let (text, cautious) = exception.map_or((text, loosens), |text| (text, !loosens));
        let pattern = match CommandPattern::of_plain_words(text).filter(|_| !cautious) {
            Some(pattern) => pattern,
            None => CommandPattern::new(&effects_of(text), cautious)?,
        };
        match exception {
            // It lifts no built-in rule, so further operands get the verdict that they would have anyway.
            Some(_) => self.exceptions.push(CommandPattern { closed: false, ..pattern }),
            None => self.plain.push(pattern),
        }
        Ok(())
    }

    /// Exceptions alone stand for all other commands.
    pub(super) fn complete(&mut self, loosens: bool) {
        if self.plain.is_empty() && !self.exceptions.is_empty() {
            self.plain
                .extend(CommandPattern::of_plain_words("*").map(|any| CommandPattern { loosens, ..any }));
        }
    }

    pub(super) fn narrow(&mut self, is_exact: bool, folder: Option<String>) {
        self.plain
            .iter_mut()
            .for_each(|pattern| (pattern.is_exact, pattern.folder) = (is_exact, folder.clone()));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.plain.is_empty()
    }

    /// Whether each effect is a run that an exception takes out. Empty with no exceptions.
    pub(super) fn excepted(&self, subject: Subject<'_>) -> Vec<bool> {
        let each = self.exceptions.iter().map(|exception| exception.excepts(subject));
        each.reduce(|any, next| any.into_iter().zip(next).map(|(a, b)| a || b).collect()).unwrap_or_default()
    }
}

impl CommandPattern {
    /// A stopping pattern that the shell would only split. Analysing each would slow the loading of long lists.
    fn of_plain_words(text: &str) -> Option<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_./:=*".contains(c);
        let mut words = text.split_ascii_whitespace().map(str::to_owned);
        let program = words.next().filter(|program| !program.contains('=') && text.chars().all(is_plain))?;
        Some(Self {
            program,
            args: words.collect(),
            loosens: false,
            closed: false,
            lifts: Vec::new(),
            is_exact: false,
            folder: None,
        })
    }

    /// `effects` are those of the pattern, read as a command.
    fn new(effects: &[Effect], loosens: bool) -> Result<Self, Mistake> {
        let mut outermost = effects.iter().filter(|effect| effect.cause.is_none());
        let (Some(Action::Run(run)), None) =
            (outermost.next().map(|effect| &effect.action), outermost.next())
        else {
            let fix =
                "Write one program with its words, such as \"git push --force\", and list several in `[…]`.";
            return Err((
                "a command pattern is one command, with no pipe, list or redirection".into(),
                fix.into(),
            ));
        };
        if run.args.iter().chain([&run.program]).any(|word| word.contains(hole::is_open)) {
            return Err(("a command pattern cannot use a variable".into(), "Write `*` for any word.".into()));
        }
        if run.program.starts_with('^') {
            return Err((
                "a command pattern is not a regular expression".into(),
                "Write the command itself; `*` is any text.".into(),
            ));
        }
        let written = |word: &String| word.replace(hole::STAR, "*").replace(hole::ONE, "?");
        let args: Vec<String> = run.args.iter().map(written).collect();
        let names_files = effects.iter().any(|effect| matches!(effect.action, Action::File(..)));
        let closed = loosens && names_files && args.last().is_some_and(|last| last != "*");
        let lifts = effects
            .iter()
            .filter_map(|effect| Some(default_ruling(&effect.action)?.rule.into_owned()))
            .collect();
        Ok(Self {
            program: written(&run.program),
            args,
            loosens,
            closed,
            lifts,
            is_exact: false,
            folder: None,
        })
    }

    pub(super) fn program(&self) -> &str {
        base_name(&self.program)
    }

    /// Whether allowing the pattern was meant to lift this built-in rule.
    pub(super) fn lifts(&self, rule: &str) -> bool {
        self.closed
            || self.args.last().is_some_and(|last| last == "*")
            || self.lifts.iter().any(|lifted| lifted == rule)
    }

    /// How it matches each effect. A command's match passes to what it does. A pattern that loosens stops
    /// at the programs that its words do not name, so that allowing `sudo` does not allow all that `sudo` could run.
    pub(super) fn reach(
        &self,
        Subject { effects, catalog, .. }: Subject<'_>,
        excepted: &[bool],
    ) -> Vec<Match> {
        let mut found: Vec<Match> = Vec::with_capacity(effects.len());
        for effect in effects {
            if excepted.get(found.len()) == Some(&true) {
                found.push(Match::No);
                continue;
            }
            let of =
                |index: Option<usize>| index.and_then(|index| found.get(index).copied()).unwrap_or(Match::No);
            found.push(of(effect.script).max(match &effect.action {
                Action::Run(run) => {
                    let inherits = !self.loosens || self.wraps(run);
                    self.matches(run, catalog).max(of(effect.cause.filter(|_| inherits)))
                }
                _ => of(effect.cause),
            }));
        }
        found
    }

    /// The runs that it takes out as an exception: its own, and those that its words name.
    fn excepts(&self, Subject { effects, catalog, .. }: Subject<'_>) -> Vec<bool> {
        let least = if self.loosens { Match::Yes } else { Match::Maybe };
        let mut found: Vec<bool> = Vec::with_capacity(effects.len());
        for effect in effects {
            let follows = effect.cause.is_some_and(|cause| found.get(cause) == Some(&true));
            found.push(matches!(&effect.action, Action::Run(run)
                if follows && self.wraps(run) || self.matches(run, catalog) >= least));
        }
        found
    }

    fn wraps(&self, run: &Run) -> bool {
        self.args.iter().any(|word| base_name(word) == run.name())
    }

    fn matches(&self, run: &Run, catalog: &Catalog) -> Match {
        // Reading the arguments drops a `--`, which is all that tells `git checkout --` from `git checkout`.
        let ends_options = |args: &[String]| args.iter().any(|word| word == "--");
        let needs_dashes = self.args.last().is_some_and(|last| last == "--");
        if !self.is_program(run) || needs_dashes && !ends_options(&run.args) {
            return Match::No;
        }
        if self.folder.as_ref().is_some_and(|folder| *folder != run.folder) {
            return Match::No;
        }
        if self.is_exact {
            return (self.args == run.args).into();
        }
        let (wanted, given) = (catalog.read(run.name(), &self.args), catalog.read(run.name(), &run.args));
        let ordered =
            given.unordered_from().filter(|_| !self.loosens).unwrap_or(usize::MAX).min(wanted.words.len());
        let files = wanted.words[ordered..].iter().map(|file| {
            given.words.iter().map(|word| self.word(file.text, word.text)).max().unwrap_or(Match::No)
        });
        files
            .fold(self.options(&wanted, &given).min(self.words(&wanted.words[..ordered], &given)), Match::min)
    }

    /// A rule that loosens for `tool` does not loosen for a `./tool` that the agent wrote.
    fn is_program(&self, run: &Run) -> bool {
        if self.loosens {
            let installed =
                ["/usr/", "/bin/", "/sbin/", "/opt/"].iter().any(|folder| run.program.starts_with(folder));
            let by_name = installed && !run.program.contains("..") && !self.program.contains('/');
            return hole::fits_exactly(&self.program, if by_name { run.name() } else { &run.program });
        }
        Catalog::spellings(run.name()).any(|name| hole::fits(base_name(&self.program), name))
    }

    fn options(&self, wanted: &Arguments<'_>, given: &Arguments<'_>) -> Match {
        let each = wanted.options.iter().map(|option| {
            let values = given
                .possible_values(&option.name)
                .map(|value| self.word(option.value.unwrap_or("*"), value));
            match option.value {
                None => given.has(&option.name).into(),
                // Of a repeated option the last may count, or all.
                Some(_) if self.loosens => values.min().unwrap_or(Match::No),
                Some(_) => values.max().unwrap_or(Match::No),
            }
        });
        each.min().unwrap_or(Match::Yes)
    }

    /// The pattern's words are the first of the command's. One that may be an option's value can be skipped.
    fn words(&self, wanted: &[Operand<'_>], given: &Arguments<'_>) -> Match {
        let mut found = Match::Yes;
        // The pattern `--env prod` also stands for `--env=prod`.
        let is_value = |wanted: &&Operand<'_>| {
            wanted.doubtful
                && given
                    .options
                    .iter()
                    .filter_map(|option| option.value)
                    .any(|value| self.word(wanted.text, value) == Match::Yes)
        };
        let mut given = given.words.iter();
        for wanted in wanted.iter().filter(|wanted| self.loosens || !is_value(wanted)) {
            let mut candidates = given.by_ref().map(|word| (word, self.word(wanted.text, word.text)));
            match candidates.find(|(word, found)| *found != Match::No || !word.doubtful || self.loosens) {
                // A word that is not known may split into all the words that are still wanted.
                Some((word, Match::Maybe)) if word.text.chars().all(hole::is_open) => {
                    return found.min(Match::Maybe);
                }
                Some((_, this)) => found = found.min(this),
                None if wanted.text == "*" => {}
                None => return Match::No,
            }
        }
        if self.closed && given.next().is_some() { Match::No } else { found }
    }

    fn word(&self, pattern: &str, word: &str) -> Match {
        let climbs = self.loosens
            && pattern != "*"
            && word.split('/').any(|name| name == "..")
            && !pattern.contains("..");
        // `HEAD:main` and `+main` name the branch too.
        let word = if self.loosens || pattern.contains([':', '+']) || word.contains("://") {
            word
        } else {
            word.rsplit([':', '+']).next().filter(|end| *end == pattern).unwrap_or(word)
        };
        if !climbs && (hole::fits_exactly(pattern, word) || !self.loosens && hole::fits(pattern, word)) {
            Match::Yes
        } else if !hole::is_known(word) && hole::may_be(word, &pattern.replace('*', "")) {
            Match::Maybe
        } else {
            Match::No
        }
    }
}
