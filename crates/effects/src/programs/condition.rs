//! The conditions of a description, such as `-f|--force !--dry-run`.

use serde::Deserialize;

use super::Arguments;
use crate::Action;
use crate::analysis::Analysis;
use crate::hole::fits;
use crate::shell::Stream;

const MAX_LOOK_BACK: usize = 32;

/// Every term must hold, and a term holds when one of its alternatives does.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Condition(Vec<Vec<(bool, Test)>>);

#[derive(Debug)]
enum Test {
    /// `-f`
    Option(String),
    /// `--method=DEL*`
    Value(String, String),
    /// `--`
    DoubleDash,
    /// `#2`, or `#2+` for at least as many operands.
    Count(usize, bool),
    /// `+*` for any operand, or `2:+*` for the second.
    Operand(Option<usize>, String),
    /// `$RAILS_ENV=test`
    Variable(String, String),
    /// `@after=apply`
    After(String),
    /// `@input`
    HasInput,
    /// `@file`
    NamesFile,
    /// `@default-branch`
    PushesDefaultBranch,
    /// `@scratch`
    InScratchFolder,
    /// `@always`
    Always,
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let alternative = |text: &str| {
            let test = text.strip_prefix('!');
            Ok((test.is_none(), Test::parse(test.unwrap_or(text))?))
        };
        let terms: Result<Vec<_>, String> =
            text.split_whitespace().map(|term| term.split('|').map(alternative).collect()).collect();
        Some(Self(terms?))
            .filter(|condition| !condition.0.is_empty())
            .ok_or("a condition cannot be empty; write `@always`".into())
    }
}

impl Test {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(match text {
            "" => return Err("a condition has an empty alternative; remove the spaces around `|`".into()),
            "--" => Self::DoubleDash,
            "@input" => Self::HasInput,
            "@file" => Self::NamesFile,
            "@default-branch" => Self::PushesDefaultBranch,
            "@scratch" => Self::InScratchFolder,
            "@always" => Self::Always,
            _ if let Some(word) = text.strip_prefix("@after=") => Self::After(word.into()),
            _ if text.starts_with('@') => {
                return Err(format!(
                    "unknown test `{text}`, expected `@input`, `@file`, `@after=WORD`, `@default-branch`, `@scratch` or `@always`"
                ));
            }
            _ if let Some((name, pattern)) = text.strip_prefix('$').and_then(|rest| rest.split_once('=')) => {
                Self::Variable(name.into(), pattern.into())
            }
            _ if text.starts_with('#') => {
                let count = text[1..]
                    .trim_end_matches('+')
                    .parse()
                    .map_err(|_| format!("`{text}` is not a count such as `#2+`"))?;
                Self::Count(count, text.ends_with('+'))
            }
            _ if text.starts_with('-') => match text.split_once('=') {
                Some((name, pattern)) => Self::Value(name.into(), pattern.into()),
                None => Self::Option(text.into()),
            },
            _ => match text.split_once(':').and_then(|(position, pattern)| {
                Some((position.parse::<usize>().ok()?.checked_sub(1)?, pattern))
            }) {
                Some((position, pattern)) => Self::Operand(Some(position), pattern.into()),
                None => Self::Operand(None, text.into()),
            },
        })
    }
}

impl Analysis<'_> {
    pub(super) fn holds(
        &mut self,
        condition: Option<&Condition>,
        arguments: &Arguments<'_>,
        input: &Stream,
    ) -> bool {
        let Some(Condition(terms)) = condition else { return false };
        terms
            .iter()
            .all(|term| term.iter().any(|(wanted, test)| self.passes(test, arguments, input) == *wanted))
    }

    fn passes(&mut self, test: &Test, arguments: &Arguments<'_>, input: &Stream) -> bool {
        let mut operands = arguments.operands().iter().map(|operand| operand.text);
        match test {
            Test::Option(name) => arguments.has(name),
            Test::Value(name, pattern) => arguments.values(name).any(|value| fits(pattern, value)),
            Test::DoubleDash => arguments.has_double_dash,
            Test::Count(count, or_more) => operands.len() == *count || *or_more && operands.len() > *count,
            Test::Operand(None, pattern) => operands.any(|operand| fits(pattern, operand)),
            Test::Operand(Some(position), pattern) => {
                operands.nth(*position).is_some_and(|operand| fits(pattern, operand))
            }
            Test::Variable(name, pattern) => fits(pattern, &self.lookup(name).concat()),
            Test::After(word) => {
                let mut runs = self.effects.iter().rev().take(MAX_LOOK_BACK).filter_map(|effect| {
                    if let Action::Run(run) = &effect.action { Some(run) } else { None }
                });
                runs.next()
                    .is_some_and(|own| runs.any(|run| run.program == own.program && run.args.contains(word)))
            }
            Test::HasInput => *input != Stream::Empty,
            Test::NamesFile => operands.any(|operand| self.names_file(operand)),
            Test::PushesDefaultBranch => self.pushes_default_branch(operands.skip(1).collect()),
            Test::InScratchFolder => self.locate(".").is_some_and(|folder| {
                self.is_scratch(&folder) && !self.setting.places.temp.contains(&folder)
            }),
            Test::Always => true,
        }
    }
}
