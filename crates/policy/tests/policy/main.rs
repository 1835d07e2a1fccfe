//! Verdicts on an imagined machine. No command here is ever run.
#![allow(clippy::unwrap_used, clippy::panic)]

mod bash;
mod commands;
mod compose;
mod confine;
mod gates;
mod inline;
mod lists;
mod programs;
mod rules;
mod team;

use std::collections::HashMap;

use creel_effects::{Access, Facts, Launch, Places, Question, Step};
use creel_policy::{Call, Decision, Machine, Policy, Problem, Sources, Verdict};

const WORKSPACE: &str = "/home/user/project";

#[derive(Default)]
struct World(HashMap<(Question, String), String>);

impl Facts for World {
    fn ask(&self, question: Question, subject: &str) -> Option<String> {
        self.0.get(&(question, subject.to_owned())).cloned()
    }
}

impl World {
    fn with(mut self, question: Question, subject: &str, answer: &str) -> Self {
        self.0.insert((question, subject.into()), answer.into());
        self
    }

    fn on_machine<T>(&self, work: impl FnOnce(Machine) -> T) -> T {
        let places = Places {
            home: "/home/user".into(),
            temp: vec!["/tmp".into(), "/var/tmp".into()],
            creel: "/home/user/.creel".into(),
            clients: vec!["/home/user/.openclaw".into()],
            guarded: Vec::new(),
        };
        work(Machine { places: &places, facts: self, translate })
    }

    fn load(&self, sources: &Sources) -> Result<Policy, Problem> {
        self.on_machine(|machine| Policy::load(sources, "/home/user/.creel", machine))
    }

    fn decide(&self, policy: &Policy, call: &Call) -> Decision {
        self.on_machine(|machine| policy.decide(call, machine))
    }

    /// Fails with every command that the default rules get wrong.
    fn expect<S: AsRef<str>>(&self, allowed: &[S], stopped: &[S]) {
        let policy = Policy::default();
        let all = allowed
            .iter()
            .map(|command| (command, true))
            .chain(stopped.iter().map(|command| (command, false)));
        let wrong = all.filter_map(|(command, is_allowed)| {
            let Decision { ruling, reason, .. } =
                self.decide(&policy, &Call::shell(command.as_ref(), WORKSPACE));
            ((ruling.verdict == Verdict::Allow) != is_allowed)
                .then(|| format!("{}\n    {}: {reason}\n", command.as_ref(), ruling.verdict))
        });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "\n{wrong}");
    }
}

/// The least that a door does.
fn translate(call: &Call) -> Vec<Step> {
    let text = |key: &str| call.params[key].as_str().unwrap_or_default().to_owned();
    match call.tool.as_str() {
        "exec" => vec![Step::Shell(Launch::new(text("command")))],
        "read" => vec![Step::file(Access::Read, text("path"))],
        "write" => vec![Step::file(Access::Write, text("path"))],
        "web_fetch" => vec![Step::Fetch(text("url"))],
        _ => Vec::new(),
    }
}
