//! Lists, pipelines, branches and loops.

use creel_shell::{Branch, CaseArm, Command, CommandKind, Connector, List, Part, Pipeline, Script, Word};

use super::state::{FOLDER, POSITIONAL, Value, scalar};
use super::{Function, State, Stream};
use crate::analysis::Analysis;
use crate::hole;

/// How much of a command is quoted as the source of its effects.
const MAX_SOURCE_BYTES: usize = 200;
/// Commands whose failure is a normal turn in a script. Others are expected to succeed.
const TESTS: [&str; 8] = ["[", "test", "grep", "false", "command", "which", "type", "cmp"];

impl Analysis<'_> {
    pub(super) fn script(&mut self, script: &Script, input: &Stream) -> Stream {
        script.lists.iter().fold(Stream::Empty, |output, list| {
            let more = if list.background {
                self.job(|this| this.list(list, input))
            } else {
                self.list(list, input)
            };
            self.spend_bytes(more.len());
            output.then(more)
        })
    }

    fn job(&mut self, read: impl FnOnce(&mut Self) -> Stream) -> Stream {
        self.shell.jobs += 1;
        let output = self.fork(read);
        self.shell.jobs -= 1;
        output
    }

    fn fork(&mut self, read: impl FnOnce(&mut Self) -> Stream) -> Stream {
        self.shell.forks += 1;
        let output = self.subshell(read);
        self.shell.forks -= 1;
        output
    }

    fn list(&mut self, list: &List, input: &Stream) -> Stream {
        let mut output = self.pipeline(&list.first, input);
        let mut previous = &list.first;
        // The states in which the list may have stopped early.
        let mut stopped: Vec<State> = Vec::new();
        let mut folder_is_sure = true;
        for (connector, pipeline) in &list.rest {
            // Either way, a failed `cd` is dealt with.
            self.state.stranded = None;
            if *connector == Connector::Or {
                let succeeded = self.state.clone();
                let failed = std::mem::replace(&mut stopped, vec![succeeded]);
                self.join_early_stops(failed, folder_is_sure && !self.state.ended);
            } else {
                stopped.push(self.state.clone());
            }
            folder_is_sure &= *connector == Connector::And && !is_test(previous);
            output = output.then(self.pipeline(pipeline, input));
            previous = pipeline;
        }
        self.join_early_stops(stopped, folder_is_sure && !self.state.ended);
        output
    }

    /// In `mkdir a && cd a`, the `cd` is taken to happen: otherwise every later `cd ..` would seem
    /// to leave the workspace.
    fn join_early_stops(&mut self, stopped: Vec<State>, folder_is_sure: bool) {
        let folder = (folder_is_sure && !stopped.is_empty()).then(|| self.state.variable(FOLDER).cloned());
        for state in &stopped {
            self.join(state);
        }
        if let Some(folder) = folder.filter(|folder| folder.as_ref() != self.state.variable(FOLDER)) {
            self.state.put(FOLDER, folder);
        }
    }

    pub(super) fn join(&mut self, other: &State) {
        if self.spend(self.state.size().max(other.size()) / 8) {
            self.state.join(other);
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, input: &Stream) -> Stream {
        match pipeline.commands.as_slice() {
            [only] => self.command(only, input),
            several => several.iter().enumerate().fold(input.clone(), |piped, (position, command)| {
                self.fork(|this| {
                    this.context.captured |= position + 1 < several.len();
                    this.command(command, &piped)
                })
            }),
        }
    }

    pub(super) fn command(&mut self, command: &Command, input: &Stream) -> Stream {
        self.scoped(|this| {
            this.context.source =
                excerpt(this.context.text.get(command.span.clone()).unwrap_or_default()).into();
            this.with_each_choice(command, |this| {
                this.redirected(&command.redirects, input, |this, input| this.bare(command, input))
            })
        })
    }

    fn bare(&mut self, command: &Command, input: &Stream) -> Stream {
        match &command.kind {
            CommandKind::Simple { assignments, words } => return self.simple(assignments, words, input),
            CommandKind::Subshell(script) => return self.subshell(|this| this.script(script, input)),
            CommandKind::Group(script) => return self.script(script, input),
            CommandKind::If { branches, otherwise } => {
                return self.branches(branches, otherwise.as_ref(), input);
            }
            CommandKind::Case { subject, arms } => return self.case(subject, arms, input),
            CommandKind::For { name, words, body } => {
                return self.for_each(name, words.as_deref(), body, input);
            }
            CommandKind::While(Branch { condition, body }) => {
                return self.repeat(|this| this.script(condition, input).then(this.script(body, input)));
            }
            CommandKind::ArithmeticFor { header, body } => {
                self.arithmetic(header);
                return self.repeat(|this| this.script(body, input));
            }
            CommandKind::Coprocess(command) => _ = self.job(|this| this.command(command, &Stream::unknown())),
            CommandKind::Arithmetic(expression) => self.arithmetic(expression),
            CommandKind::Test(words) => words.iter().for_each(|word| _ = self.expand_text(word)),
            CommandKind::Function { name, body } => {
                let bodies = self.shell.functions.entry(name.clone()).or_default();
                if !bodies.last().is_some_and(|last| std::rc::Rc::ptr_eq(&last.body, body)) {
                    bodies.push(Function { body: body.clone(), text: self.context.text.clone() });
                }
            }
        }
        Stream::Empty
    }

    fn branches(&mut self, branches: &[Branch], otherwise: Option<&Script>, input: &Stream) -> Stream {
        let mut output = Stream::Empty;
        let mut ends = Vec::new();
        for Branch { condition, body } in branches {
            output = output.then(self.script(condition, input));
            self.state.stranded = None;
            let declined = self.state.clone();
            output = output.then(self.script(body, input));
            ends.push(std::mem::replace(&mut self.state, declined));
        }
        if let Some(script) = otherwise {
            output = output.then(self.script(script, input));
        }
        ends.iter().for_each(|end| self.join(end));
        output
    }

    fn case(&mut self, subject: &Word, arms: &[CaseArm], input: &Stream) -> Stream {
        let subject = self.expand_text(subject);
        // A script's other subcommands are not what this call runs.
        let decided = self.context.script.is_some() && hole::is_known(&subject);
        let (mut output, mut ends, mut falling) = (Stream::Empty, Vec::new(), false);
        let mut exhaustive = false;
        for arm in arms {
            let patterns: Vec<String> =
                arm.patterns.iter().map(|pattern| self.expand_pattern(pattern)).collect();
            if !self.spend_bytes(subject.len() * patterns.iter().map(String::len).sum::<usize>()) {
                break;
            }
            if decided
                && !falling
                && (exhaustive || !patterns.iter().any(|pattern| hole::may_be(pattern, &subject)))
            {
                continue;
            }
            let sure = |pattern: &String| pattern.chars().eq([hole::STAR]) || decided && *pattern == subject;
            exhaustive |= patterns.iter().any(sure);
            let unmatched = self.state.clone();
            if let Some(previous) = ends.last().filter(|_| falling) {
                self.join(previous);
            }
            output = output.then(self.script(&arm.body, input));
            ends.push(std::mem::replace(&mut self.state, unmatched));
            falling = arm.falls_through;
        }
        if let Some(last) = ends.last().filter(|_| exhaustive) {
            self.state.clone_from(last);
        }
        ends.iter().for_each(|end| self.join(end));
        output
    }

    fn for_each(&mut self, name: &str, words: Option<&[Word]>, body: &Script, input: &Stream) -> Stream {
        let items: Value = match words {
            Some(words) => self.expand_words(words).into(),
            None => self.state.get(POSITIONAL).unwrap_or_default(),
        };
        let mut output = Stream::Empty;
        for item in items.iter() {
            let mut turn = |this: &mut Self| {
                this.set(name, scalar(item));
                this.turn(|this| this.script(body, input))
            };
            // A glob or an unknown value stands for any number of items.
            output = output.then(if hole::is_known(item) { turn(self) } else { self.repeat(&mut turn) });
        }
        output
    }

    /// One pass through a loop's body, which `break` or `continue` may cut short.
    fn turn(&mut self, body: impl FnOnce(&mut Self) -> Stream) -> Stream {
        let outer = std::mem::take(&mut self.shell.jumps);
        let output = body(self);
        for state in std::mem::replace(&mut self.shell.jumps, outer) {
            self.join(&state);
        }
        output
    }

    /// A second pass sees what the first left behind. What still changes then becomes unknown.
    fn repeat(&mut self, mut body: impl FnMut(&mut Self) -> Stream) -> Stream {
        let mut output = Stream::Empty;
        for pass in 0..3 {
            let before = self.state.clone();
            let more = self.turn(&mut body);
            if pass == 0 {
                output = more;
                // Most loops run, so the first pass counts as having happened.
                if self.state.ended && !before.ended {
                    self.state = before;
                    break;
                }
            } else {
                let after = std::mem::replace(&mut self.state, before.clone());
                self.join(&after);
            }
            if self.state == before {
                break;
            }
            if pass == 1 {
                self.state.blur_changes(&before);
            }
        }
        output
    }
}

fn is_test(pipeline: &Pipeline) -> bool {
    let Some(CommandKind::Simple { words, .. }) = pipeline.commands.last().map(|command| &command.kind)
    else {
        return true;
    };
    let name = words.first().and_then(|word| word.parts.first());
    pipeline.negated || matches!(name, Some(Part::Bare(name)) if TESTS.contains(&name.as_str()))
}

/// The start of a command, cut between words.
fn excerpt(command: &str) -> String {
    if command.len() <= MAX_SOURCE_BYTES {
        return hole::show(command).into_owned();
    }
    let start = &command[..command.floor_char_boundary(MAX_SOURCE_BYTES)];
    [&hole::show(start.rsplit_once(char::is_whitespace).map_or("", |(words, _)| words)), " …"].concat()
}
