//! Variables and the working folder. After a branch, each may have several possible values.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::hole;

/// More possible values than this become one unknown value.
pub(super) const MAX_CHOICES: usize = 16;
/// Kept among the variables, under names that no script can assign.
pub(super) const FOLDER: &str = ".";
pub(super) const POSITIONAL: &str = "@";

/// The elements of an array. A plain variable has one, and an unset one none.
pub(crate) type Value = Rc<[String]>;

#[derive(Clone, PartialEq)]
pub(crate) struct State {
    variables: Rc<BTreeMap<Rc<str>, Variable>>,
    /// Some variable may have several values.
    uncertain: bool,
    /// This way through the script has ended with `exit` or `return`.
    pub(super) ended: bool,
    /// Where the shell still is if the last `cd`, to a folder that does not exist, failed.
    pub(crate) stranded: Option<Rc<str>>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Variable {
    pub(super) choices: Vec<Value>,
    pub(super) exported: bool,
}

pub(super) fn scalar(text: impl Into<String>) -> Value {
    Rc::new([text.into()])
}

impl State {
    pub(crate) fn new(folder: String) -> Self {
        let folder = Variable { choices: vec![scalar(folder)], exported: true };
        Self {
            variables: Rc::new([(FOLDER.into(), folder)].into()),
            uncertain: false,
            ended: false,
            stranded: None,
        }
    }

    pub(crate) fn folder(&self) -> &str {
        match self.variable(FOLDER).map(|folder| folder.choices.as_slice()) {
            Some([only]) if only.len() == 1 => &only[0],
            _ => hole::UNKNOWN_TEXT,
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name)
    }

    /// Whether the script set the variable, and keeps it from the programs that it runs.
    pub(crate) fn is_private(&self, name: &str) -> bool {
        self.variable(name).is_some_and(|variable| !variable.exported)
    }

    /// `None` when the script has not touched the variable.
    pub(super) fn get(&self, name: &str) -> Option<Value> {
        Some(match self.variable(name)?.choices.as_slice() {
            [only] => only.clone(),
            several => blurred(several),
        })
    }

    /// The steps that the next change costs: shared variables are copied first.
    pub(super) fn cost_of_change(&self) -> usize {
        if Rc::strong_count(&self.variables) > 1 { self.variables.len() / 8 } else { 0 }
    }

    pub(super) fn size(&self) -> usize {
        self.variables.len()
    }

    pub(super) fn is_uncertain(&self) -> bool {
        self.uncertain
    }

    pub(super) fn put(&mut self, name: &str, variable: Option<Variable>) {
        let variables = Rc::make_mut(&mut self.variables);
        match variable {
            Some(mut variable) => {
                if variable.choices.len() > MAX_CHOICES {
                    variable.choices = vec![blurred(&variable.choices)];
                }
                self.uncertain |= variable.choices.len() > 1;
                variables.insert(name.into(), variable);
            }
            None => _ = variables.remove(name),
        }
    }

    /// Makes this the state after either of two branches.
    pub(super) fn join(&mut self, other: &Self) {
        if self.ended && !other.ended {
            return self.clone_from(other);
        }
        if other.ended && !self.ended || Rc::ptr_eq(&self.variables, &other.variables) {
            return;
        }
        let skipped = Variable { choices: vec![scalar(hole::SKIPPED)], exported: false };
        for name in self.differences(other) {
            let mut joined = self.variable(&name).unwrap_or(&skipped).clone();
            let theirs = other.variable(&name).unwrap_or(&skipped);
            joined.exported |= theirs.exported;
            for choice in &theirs.choices {
                if !joined.choices.contains(choice) {
                    joined.choices.push(choice.clone());
                }
            }
            self.put(&name, Some(joined));
        }
    }

    /// Gives up on the variables that a loop is still changing.
    pub(super) fn blur_changes(&mut self, before: &Self) {
        for name in self.differences(before) {
            if let Some(mut variable) = self.variable(&name).cloned() {
                variable.choices.push(blurred(&variable.choices));
                self.put(&name, Some(variable));
            }
        }
    }

    fn differences(&self, other: &Self) -> Vec<Rc<str>> {
        let changed = self.variables.iter().filter(|(name, variable)| other.variable(name) != Some(variable));
        let added = other.variables.iter().filter(|(name, _)| self.variable(name).is_none());
        changed.chain(added).map(|(name, _)| name.clone()).collect()
    }

    /// What a child process starts with.
    pub(super) fn environment(&self) -> Self {
        let exported = self.variables.iter().filter(|(_, variable)| variable.exported);
        let variables = exported.map(|(name, variable)| (name.clone(), variable.clone())).collect();
        Self { variables: Rc::new(variables), ended: false, ..self.clone() }
    }
}

fn blurred(choices: &[Value]) -> Value {
    scalar(hole::derived(choices.iter().flat_map(|value| value.iter().map(String::as_str))))
}
