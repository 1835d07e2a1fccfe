//! Gives each argument of a described program its role.

use std::borrow::Cow;
use std::collections::HashSet;

use super::description::Role;
use super::{Arguments, Description};
use crate::analysis::Analysis;
use crate::hole;
use crate::paths::{base_name, join};
use crate::shell::Stream;

/// One run of a described program.
pub(super) struct Plan<'a> {
    /// The cases that hold, then the description itself. The first to set a field decides.
    pub(super) cases: Vec<&'a Description>,
    pub(super) uses: Vec<Use<'a>>,
    pub(super) tree: bool,
    pub(super) dry: bool,
}

pub(super) struct Use<'a> {
    pub(super) role: Role,
    pub(super) text: Cow<'a, str>,
    /// The words that belong to it, for code that takes arguments.
    pub(super) rest: Vec<String>,
}

impl<'a> Plan<'a> {
    pub(super) fn field<T>(&self, field: impl Fn(&'a Description) -> Option<T>) -> Option<T> {
        self.cases.iter().find_map(|case| field(case))
    }

    pub(super) fn with(&self, role: Role) -> impl Iterator<Item = &str> {
        self.uses.iter().filter(move |used| used.role == role).map(|used| &*used.text)
    }
}

impl Analysis<'_> {
    pub(super) fn plan<'a>(&mut self, arguments: &Arguments<'a>, input: &Stream) -> Plan<'a> {
        let elsewhere = arguments.description().is_some_and(|description| description.site.is_some());
        for given in arguments.options.iter().filter(|given| !elsewhere && given.role == Some(Role::Chdir)) {
            self.enter(given.value.unwrap_or("."));
        }
        let described = arguments.description().into_iter();
        let cases = described.clone().flat_map(|description| &description.when);
        let cases = cases
            .filter(|case| self.holds(case.condition.as_ref(), arguments, input))
            .chain(described)
            .collect();
        let mut plan = Plan { cases, uses: Vec::new(), tree: false, dry: false };
        plan.tree = self.holds(plan.field(|case| case.recursive.as_ref()), arguments, input);
        plan.dry = arguments.layers.iter().any(|layer| self.holds(layer.dry_run.as_ref(), arguments, input));

        let operands = || arguments.operands().iter().map(|operand| operand.text);
        let mut uses = Vec::new();
        for given in &arguments.options {
            let role = plan
                .field(|case| case.values.0.get(&*given.name).copied())
                .or(given.role)
                .or_else(|| arguments.role(&given.name));
            if let (Some(role), Some(value)) = (role.filter(|role| *role != Role::Command), given.value) {
                let rest =
                    role.code().map(|_| ["-c"].into_iter().chain(operands()).map(str::to_owned).collect());
                if !self.add_use(&mut uses, Use { role, text: value.into(), rest: rest.unwrap_or_default() })
                {
                    return plan;
                }
            }
        }
        let base = uses.iter().rfind(|used| used.role == Role::Base).map(|used| used.text.clone());
        let based = |role: Role, text: &'a str| match &base {
            Some(base)
                if matches!(role, Role::Read | Role::Write | Role::Create | Role::Delete | Role::Edit) =>
            {
                join(base, text).into()
            }
            _ => Cow::Borrowed(text),
        };
        if let Some((role, words)) = &arguments.handed_over {
            uses.push(Use { role: *role, text: words[0].clone().into(), rest: words[1..].to_vec() });
        } else if let Some(roles) = plan.field(|case| case.operands.as_ref()) {
            for (position, text) in operands().enumerate() {
                let role = roles.role(position, operands().len());
                let takes_rest = role.takes_rest()
                    || role == Role::Shell && roles.role(position + 1, position + 2) == Role::Text;
                let rest = if takes_rest {
                    operands().skip(position + 1).map(str::to_owned).collect()
                } else {
                    Vec::new()
                };
                if !self.add_use(&mut uses, Use { role, text: based(role, text), rest }) {
                    return plan;
                }
                if matches!(role, Role::Command | Role::ShellLine) {
                    uses.extend(self.later_command(arguments, position).map(|(text, rest)| Use {
                        role,
                        text: text.into(),
                        rest,
                    }));
                }
                if takes_rest {
                    break;
                }
            }
        }
        if let Some(program) =
            uses.iter().position(|used| used.role == Role::Program).map(|index| uses.remove(index))
            && let Some(command) = uses.iter_mut().find(|used| used.role == Role::Command)
        {
            command.rest.insert(0, std::mem::replace(&mut command.text, program.text).into_owned());
        }
        let fixed = plan
            .cases
            .iter()
            .flat_map(|case| &case.also)
            .filter(|(role, _)| uses.iter().all(|used| used.role != **role));
        let fixed: Vec<Use<'a>> = fixed
            .map(|(role, text)| Use {
                role: *role,
                text: if text.starts_with('~') { self.with_home(text) } else { based(*role, text) },
                rest: Vec::new(),
            })
            .collect();
        // To a program that reads files, text is a pattern to look for.
        let roles = plan.field(|case| case.operands.as_ref());
        if !roles.is_some_and(|roles| roles.has(Role::Read) || roles.has(Role::Edit)) {
            self.mention_plain_urls(arguments, &uses);
        }
        uses.extend(fixed);
        plan.tree &= !self.narrow_reads(&mut uses);
        plan.uses = uses
            .into_iter()
            .filter(|used| used.role != Role::Text && (elsewhere || used.role != Role::Chdir))
            .collect();
        plan
    }

    /// Tells whether it could be paid for: a use may repeat any number of the other arguments.
    #[must_use]
    fn add_use<'a>(&mut self, uses: &mut Vec<Use<'a>>, used: Use<'a>) -> bool {
        let bytes = used.text.len() + used.rest.iter().map(String::len).sum::<usize>();
        let is_paid = self.spend(used.rest.len() / 2) && self.spend_bytes(bytes);
        uses.extend(is_paid.then_some(used));
        is_paid
    }

    /// Notes the URLs among the arguments that no role has claimed.
    fn mention_plain_urls(&mut self, arguments: &Arguments<'_>, uses: &[Use<'_>]) {
        let is_prose =
            |name: &str| ["-m", "--message", "--title", "--body", "--grep", "--subject"].contains(&name);
        let is_url = |text: &&str| text.contains("://");
        let with_role = uses.iter().filter(|used| used.role != Role::Text);
        let words = with_role.flat_map(|used| used.rest.iter().map(String::as_str).chain([&*used.text]));
        let claimed: HashSet<&str> = words.filter(is_url).collect();
        let values =
            arguments.options.iter().filter(|given| !is_prose(&given.name)).filter_map(|given| given.value);
        let plain = values.chain(arguments.operands().iter().map(|operand| operand.text));
        plain.filter(is_url).filter(|url| !claimed.contains(url)).for_each(|url| self.mention(url));
    }

    /// Turns each folder that is read into the names below it that `only` patterns pick. Tells whether it did.
    fn narrow_reads(&mut self, uses: &mut Vec<Use<'_>>) -> bool {
        let patterns = uses.extract_if(.., |used| used.role == Role::Only).map(|used| used.text);
        let patterns: Vec<_> = patterns.filter(|pattern| !pattern.starts_with('!')).collect();
        if patterns.is_empty() || !self.spend(patterns.len() * uses.len()) {
            return false;
        }
        let folders: Vec<_> = uses.extract_if(.., |used| used.role == Role::Read).collect();
        for folder in &folders {
            for pattern in &patterns {
                let mut text = format!("{}/{}/", folder.text, hole::DEEP);
                hole::push_glob(&mut text, base_name(pattern));
                if !self.add_use(uses, Use { role: Role::Read, text: text.into(), rest: Vec::new() }) {
                    return true;
                }
            }
        }
        true
    }

    /// What stands at the `position` of a command may be the value of an option that is not described.
    /// Then a known program with arguments, after nothing but options and their values, is the command.
    fn later_command<'a>(
        &self,
        arguments: &Arguments<'a>,
        position: usize,
    ) -> Option<(&'a str, Vec<String>)> {
        let words = arguments.operands();
        let is_known = |at: usize| self.is_known_program(base_name(words[at].text));
        let is_option = |at: usize| words[at].text.starts_with('-');
        let is_script = words[position].text.starts_with("./");
        if !words[..=position].iter().any(|word| word.doubtful) || is_known(position) || is_script {
            return None;
        }
        let start = (position + 1..words.len() - 1)
            .find(|at| !is_option(*at) && (is_known(*at) || !is_option(at - 1)))
            .filter(|at| is_known(*at))?;
        Some((words[start].text, words[start + 1..].iter().map(|word| word.text.to_owned()).collect()))
    }
}
