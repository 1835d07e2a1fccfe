//! Simple commands: assignments, function calls, and one walk for each value that a variable may have.

use creel_shell::{Assigned, Assignment, Command, CommandKind, Operator, Part, RedirectKind, Word};

use super::state::{FOLDER, MAX_CHOICES, POSITIONAL, Value, Variable, scalar};
use super::{FunctionCall, Stream};
use crate::analysis::Analysis;
use crate::paths::{join, normalise};
use crate::{Hazard, hole};

/// Variables whose value other programs run as a command.
const COMMAND_VARIABLES: [&str; 11] = [
    "EDITOR",
    "VISUAL",
    "PAGER",
    "BROWSER",
    "PROMPT_COMMAND",
    "GIT_EDITOR",
    "GIT_SEQUENCE_EDITOR",
    "GIT_PAGER",
    "GIT_SSH_COMMAND",
    "GIT_EXTERNAL_DIFF",
    "RSYNC_RSH",
];
/// How often a function is followed into itself.
const MAX_RECURSION: usize = 2;

impl Analysis<'_> {
    pub(super) fn simple(&mut self, assignments: &[Assignment], words: &[Word], input: &Stream) -> Stream {
        let name = words.first().and_then(|word| word.parts.first());
        let name = if let Some(Part::Bare(name)) = name { name.as_str() } else { "" };
        if matches!(name, "export" | "declare" | "typeset" | "local" | "readonly") {
            self.declare(name, &words[1..]);
            return Stream::Empty;
        }
        let argv = self.with_input(input, |this| {
            this.scoped(|this| {
                this.context.loading |= name == "env";
                this.expand_words(words)
            })
        });
        if argv.is_empty() {
            self.with_input(input, |this| assignments.iter().for_each(|assignment| this.assign(assignment)));
            return Stream::Empty;
        }
        let hidden: Vec<_> =
            assignments.iter().map(|a| (a.name.as_str(), self.state.variable(&a.name).cloned())).collect();
        for assignment in assignments {
            self.assign(assignment);
            self.mark_exported(&assignment.name);
        }
        let output = self.function_or_program(argv, input);
        for (name, variable) in hidden.into_iter().rev() {
            self.state.put(name, variable);
        }
        output
    }

    /// Substitutions in a command's words read the command's own input.
    fn with_input<T>(&mut self, input: &Stream, expand: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.shell.input, input.clone());
        let result = expand(self);
        self.shell.input = outer;
        result
    }

    fn function_or_program(&mut self, argv: Vec<String>, input: &Stream) -> Stream {
        let Some(bodies) = self.shell.functions.get(&argv[0]).cloned() else {
            return self.run(argv, input);
        };
        let enclosing = || self.shell.calls.iter().filter(|call| call.name == argv[0]);
        let forks_itself = enclosing().any(|call| self.shell.forks > call.forks + 1);
        let followed = enclosing().count() < MAX_RECURSION;
        if forks_itself {
            self.hazard(Hazard::ChangeSystem, "starts copies of itself without end");
            return Stream::Empty;
        }
        let mut output = Stream::Empty;
        for function in bodies.iter().filter(|_| followed) {
            let (ended, positional) = (self.state.ended, self.state.variable(POSITIONAL).cloned());
            let hidden = vec![(POSITIONAL.to_owned(), positional)];
            self.shell.calls.push(FunctionCall {
                name: argv[0].clone(),
                forks: self.shell.forks,
                hidden,
                returns: Vec::new(),
            });
            self.set(POSITIONAL, argv[1..].into());
            output = self.scoped(|this| {
                this.context.text = function.text.clone();
                this.command(&function.body, input)
            });
            if let Some(call) = self.shell.calls.pop() {
                call.returns.iter().for_each(|state| self.join(state));
                call.hidden.into_iter().rev().for_each(|(name, variable)| self.state.put(&name, variable));
            }
            self.state.ended |= ended;
        }
        // The definition may not have run, and then the program of that name does.
        if self.is_known_program(&argv[0]) {
            let after_function = self.state.clone();
            self.run(argv, input);
            self.state = after_function;
        }
        output
    }

    fn declare(&mut self, builtin: &str, words: &[Word]) {
        self.scoped(|this| {
            this.emit_run(builtin.to_owned(), Vec::new());
            this.context.loading = builtin == "export";
            let (mut export, mut local) =
                (builtin == "export", matches!(builtin, "local" | "declare" | "typeset"));
            let mut reference = false;
            for word in words {
                if let [Part::Assignment(assignment)] = word.parts.as_slice() {
                    let hidden = this.state.variable(&assignment.name).cloned();
                    this.assign(assignment);
                    if reference {
                        this.set(&assignment.name, scalar(hole::UNKNOWN));
                    }
                    this.declared(&assignment.name, hidden, local, export);
                    continue;
                }
                for field in this.expand_words(std::slice::from_ref(word)) {
                    if field.starts_with('-') {
                        export |= field.contains('x');
                        local &= !field.contains('g');
                        reference |= field.contains('n') && builtin != "export";
                        continue;
                    }
                    let (name, value) =
                        field.split_once('=').map_or((field.as_str(), None), |(n, v)| (n, Some(v)));
                    let hidden = this.state.variable(name).cloned();
                    if let Some(value) = value {
                        this.set(name, scalar(value));
                    }
                    this.declared(name, hidden, local, export);
                }
            }
        });
    }

    fn declared(&mut self, name: &str, hidden: Option<Variable>, local: bool, export: bool) {
        if let Some(call) = self.shell.calls.last_mut().filter(|_| local) {
            call.hidden.push((name.to_owned(), hidden));
        }
        if export {
            self.mark_exported(name);
        }
    }

    pub(super) fn assign(&mut self, Assignment { name, index, append, value }: &Assignment) {
        let index = index.as_ref().map(|index| self.expand_text(index));
        let whole = index.is_none() && !append;
        let earlier = if whole { Value::default() } else { self.lookup(name) };
        if !self.spend_on_copy(&earlier) {
            return;
        }
        let mut items = earlier.to_vec();
        match value {
            Assigned::Array(words) => {
                let without_key =
                    |item: String| match item.strip_prefix(hole::ONE).and_then(|rest| rest.strip_prefix('='))
                    {
                        Some(value) => value.to_owned(),
                        None => item,
                    };
                items.retain(|item| !item.starts_with(hole::UNSET));
                items.extend(self.expand_words(words).into_iter().map(without_key));
            }
            Assigned::Scalar(word) => {
                let text = self.expand_text(word);
                let position = index.map_or(Some(0), |index| index.parse().ok());
                match position.and_then(|position| items.get_mut(position)) {
                    Some(item) if *append => item.push_str(&text),
                    Some(item) => *item = text,
                    None => items.push(text),
                }
            }
        }
        self.set(name, items.into());
    }

    pub(super) fn set(&mut self, name: &str, value: Value) {
        if let ([command], true) = (&*value, COMMAND_VARIABLES.contains(&name)) {
            self.may_run(command);
        }
        if matches!(name, "PS0" | "PS1" | "PS2" | "PS4" | "BASH_ENV") {
            value.iter().for_each(|text| self.may_expand(text));
        }
        self.set_choices(name, vec![value]);
    }

    pub(super) fn set_choices(&mut self, name: &str, choices: Vec<Value>) {
        if !self
            .spend(self.state.cost_of_change() + choices.iter().map(|value| value.len() / 8).sum::<usize>())
        {
            return;
        }
        let exported =
            self.state.variable(name).map_or(name == "HOME" || self.shell.exports_all, |old| old.exported);
        self.state.put(name, Some(Variable { choices, exported }));
    }

    /// Copying a byte is much cheaper than reading it.
    pub(super) fn spend_on_copy(&mut self, items: &[String]) -> bool {
        self.spend(items.len() / 4) && self.spend_bytes(items.iter().map(String::len).sum::<usize>() / 8)
    }

    /// Reads text that something may run later.
    pub(crate) fn may_run(&mut self, command: &str) {
        self.subshell(|this| {
            this.context.lenient = true;
            this.shell_text(command, &Stream::Empty)
        });
    }

    pub(crate) fn export(&mut self, name: &str, value: String) {
        self.set(name, scalar(value));
        self.mark_exported(name);
    }

    fn mark_exported(&mut self, name: &str) {
        if let Some(variable) = self.state.variable(name).filter(|variable| !variable.exported).cloned()
            && self.spend(self.state.cost_of_change())
        {
            self.state.put(name, Some(Variable { exported: true, ..variable }));
        }
    }

    /// Changes the working folder.
    pub(crate) fn enter(&mut self, folder: &str) {
        if !self.spend((self.state.folder().len() + folder.len()) / 8) {
            return;
        }
        let folder = normalise(&join(self.state.folder(), folder));
        self.set(FOLDER, scalar(folder));
        self.state.stranded = None;
    }

    /// Walks a command once for each combination of the values that its variables may have.
    pub(super) fn with_each_choice(
        &mut self,
        command: &Command,
        walk: impl Fn(&mut Self) -> Stream,
    ) -> Stream {
        if !self.state.is_uncertain() {
            return walk(self);
        }
        let mut open: Vec<(&str, Variable)> = Vec::new();
        let mut combinations = 1;
        for name in names_used(command) {
            let Some(variable) = self.state.variable(name).filter(|variable| variable.choices.len() > 1)
            else {
                continue;
            };
            if combinations * variable.choices.len() <= 4 * MAX_CHOICES
                && open.iter().all(|(seen, _)| *seen != name)
            {
                combinations *= variable.choices.len();
                open.push((name, variable.clone()));
            }
        }
        if open.is_empty() {
            return walk(self);
        }
        let start = self.state.clone();
        let (mut output, mut ends) = (Stream::Empty, Vec::new());
        for mut combination in 0..combinations {
            self.state.clone_from(&start);
            self.spend(self.state.cost_of_change());
            for (name, Variable { choices, exported }) in &open {
                let choice = choices[combination % choices.len()].clone();
                combination /= choices.len();
                self.state.put(name, Some(Variable { choices: vec![choice], exported: *exported }));
            }
            output = output.then(walk(self));
            ends.push(self.state.clone());
        }
        self.state.clone_from(&ends[0]);
        ends[1..].iter().for_each(|end| self.join(end));
        output
    }
}

/// The variables that a command's own words read. Commands inside it choose for themselves.
fn names_used(command: &Command) -> Vec<&str> {
    let mut words: Vec<&Word> = Vec::new();
    let mut assignments: Vec<&Assignment> = Vec::new();
    let mut names = Vec::new();
    match &command.kind {
        CommandKind::Simple { assignments: own, words: args } => {
            assignments.extend(own);
            words.extend(args);
            names.push(FOLDER);
        }
        CommandKind::For { words: Some(items), .. } => words.extend(items),
        _ if !command.redirects.is_empty() => names.push(FOLDER),
        _ => {}
    }
    words.extend(command.redirects.iter().filter_map(|redirect| match &redirect.kind {
        RedirectKind::HereDocument(body) => body.get(),
        RedirectKind::Read(word)
        | RedirectKind::Write(word)
        | RedirectKind::Append(word)
        | RedirectKind::ReadWrite(word)
        | RedirectKind::DuplicateInput(word)
        | RedirectKind::DuplicateOutput(word)
        | RedirectKind::HereString(word) => Some(word),
    }));
    loop {
        for assignment in assignments.drain(..) {
            names.extend(assignment.append.then_some(assignment.name.as_str()));
            match &assignment.value {
                Assigned::Scalar(word) => words.push(word),
                Assigned::Array(items) => words.extend(items),
            }
        }
        let Some(word) = words.pop() else { return names };
        for part in &word.parts {
            match part {
                Part::Assignment(assignment) => assignments.push(assignment),
                Part::Parameter { parameter, .. } => {
                    let positional =
                        parameter.name == "*" || parameter.name.parse().is_ok_and(|n: usize| n > 0);
                    names.push(if positional { POSITIONAL } else { &parameter.name });
                    if let Operator::Fallback { word, .. } = &parameter.operator {
                        words.push(word);
                    }
                }
                // One value is wanted from a substitution, and not those of all choices in a row.
                Part::Substitution { script, .. } => {
                    let commands = script.lists.iter().flat_map(|list| &list.first.commands);
                    names.extend(commands.flat_map(names_used));
                }
                _ => {}
            }
        }
    }
}
