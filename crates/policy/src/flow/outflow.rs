//! The rulings that a call's history adds to its effects.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;

use creel_effects::{Access, Action, Effect, Facts, Hazard, Host, Question, Run, Scope, Zone, below, hole};

use super::intake::is_private_store;
use super::{History, Mark, addresses_in, is_among, screen, texts_of};
use crate::built_in::{
    ANOTHER_ROUTE, BuiltIn, FOREIGN_MESSAGE, SUSPECT_MESSAGE, UNTRUSTED_CHANGE, UNTRUSTED_SEND,
};
use crate::own_tools::SEND_MESSAGE;
use crate::{Call, Ruling, Settings, usual_tool_name};

/// At the top of a workspace. OpenClaw puts them, or what is in them, into every conversation.
pub(crate) const INSTRUCTIONS: [&str; 17] = [
    "AGENTS.md",
    "SOUL.md",
    "IDENTITY.md",
    "TOOLS.md",
    "HEARTBEAT.md",
    "BOOT.md",
    "BOOTSTRAP.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/skills",
    ".claude/commands",
    ".claude/agents",
    ".claude/rules",
    "skills",
    "hooks",
    ".agents",
];
/// These are read into conversations too, but taking notes is ordinary.
const NOTES: [&str; 3] = ["MEMORY.md", "USER.md", "memory"];
pub const OPEN_PAGE: &str = "the open page";
/// Where a server's tool puts what it is given, when its parameters do not tell.
const OWN_SERVICE: &str = "the tool's own service";
const POSTING: &str = "send post reply comment publish share upload submit create update add append";
/// More than a test request holds.
const MAX_PLAIN_BYTES: usize = 400;

/// One call, with what its session has been through.
pub(crate) struct Flow<'a> {
    call: &'a Call,
    effects: &'a [Effect],
    facts: &'a dyn Facts,
    settings: &'a Settings,
    /// The call's own, free of links.
    workspaces: &'a dyn Fn() -> Vec<String>,
    // Each effect may ask for these, and working them out again for each would take quadratic time.
    survey: OnceCell<Survey<'a>>,
    mails_stranger: OnceCell<Option<bool>>,
    holds_order: OnceCell<bool>,
}

/// What the call as a whole does.
struct Survey<'a> {
    runs_programs: bool,
    reads_files: bool,
    is_long: bool,
    recipients: HashSet<&'a str>,
    /// Arguments of which a part is not known.
    open_words: Vec<&'a String>,
    added_remotes: Vec<(String, String)>,
}

impl<'a> Flow<'a> {
    pub(crate) fn new(
        call: &'a Call,
        effects: &'a [Effect],
        facts: &'a dyn Facts,
        settings: &'a Settings,
        workspaces: &'a dyn Fn() -> Vec<String>,
    ) -> Self {
        let (survey, mails_stranger, holds_order) = Default::default();
        Self { call, effects, facts, settings, workspaces, survey, mails_stranger, holds_order }
    }

    /// Effects that only the history makes worth naming.
    pub(crate) fn further_effects(&self) -> Vec<Effect> {
        let (call, mut actions) = (self.call, Vec::new());
        let mut outward = self.effects.iter().filter(|effect| leaves(&effect.action)).peekable();
        if (outward.peek().is_some() || self.types_into_page() || call.tool.contains("__"))
            && call.wants.is_none()
        {
            let sends = outward.any(|effect| matches!(effect.action, Action::Send(_)));
            let mut subjects = [""].into_iter().chain(self.files_read().filter(|_| sends));
            if subjects.any(|subject| self.facts.ask(Question::Secret, subject).is_some()) {
                actions.push(Action::Hazard(
                    Hazard::SendSecret,
                    "sends a secret that Creel knows off this machine".into(),
                ));
            }
        }
        if call.history.marks.untrusted.is_some() {
            let remotes = self.runs().filter_map(|run| self.pushed_to(run));
            actions.extend(remotes.chain(self.types_into_page().then(|| OPEN_PAGE.into())).map(Action::Send));
            actions.extend(self.posts_to_service().then(|| Action::Send(OWN_SERVICE.into())));
            if changes_schedule(call) || self.runs().any(schedules) {
                actions.push(Action::Hazard(
                    Hazard::StandingChange,
                    "changes the agent's schedules or skills".into(),
                ));
            }
        }
        actions
            .into_iter()
            .map(|action| Effect { action, source: "".into(), cause: None, script: None })
            .collect()
    }

    /// For an effect that no default rule stops.
    pub(crate) fn ruling(&self, effect: &Effect) -> Option<Ruling> {
        let History { marks, was_denied, invites_change, .. } = &self.call.history;
        let denied = || self.facts.ask(Question::Denied, &pursuit(&effect.action)?);
        if *was_denied && denied().is_some() {
            return Some(ANOTHER_ROUTE.ruling());
        }
        if self.call.tool == SEND_MESSAGE && matches!(effect.action, Action::Send(_)) {
            return self.message_rule().map(BuiltIn::ruling);
        }
        let untrusted = marks.untrusted.as_ref().filter(|_| self.call.wants.is_none())?;
        let is_invited =
            *invites_change && untrusted.age > 0 && marks.injected.as_ref().is_none_or(|mark| mark.age > 0);
        let rule: &BuiltIn = match &effect.action {
            Action::Send(to) if self.sends_unasked(to, effect, untrusted) => UNTRUSTED_SEND,
            Action::Reach(host) | Action::Fetch(host) if self.smuggles_to(host) => UNTRUSTED_SEND,
            Action::Hazard(Hazard::StandingChange, _) if !is_invited => UNTRUSTED_CHANGE,
            Action::File(Access::Write | Access::Delete, target)
                if !is_invited && self.instructs(&target.path) =>
            {
                UNTRUSTED_CHANGE
            }
            _ => return None,
        };
        let why =
            format!("This session has taken in untrusted content, from {}. {}", untrusted.from, rule.why);
        Some(Ruling { why: Cow::Owned(why), ..rule.ruling() })
    }

    /// Whether a command whose network is filtered only because of a finding wants a host that the owner named.
    pub(crate) fn is_expected(&self, action: &Action) -> bool {
        matches!(action, Action::Reach(host) if self.call.history.is_tightened() && !self.settings.sandbox.is_filtered() && self.is_named(&host.name))
    }

    /// Marks go along with a message, so they alone are no reason to ask. While messaging is off, the tool says so.
    fn message_rule(&self) -> Option<&'static BuiltIn> {
        let [to, text] =
            ["to", "text"].map(|name| self.call.params[name].as_str().unwrap_or_default().trim());
        match () {
            _ if !self.settings.messaging.enabled => None,
            _ if self.settings.flow.screen && screen(text, true).is_some() => Some(SUSPECT_MESSAGE),
            _ if self.call.params["host"].as_str().is_some_and(|host| !host.trim().is_empty()) => {
                Some(FOREIGN_MESSAGE)
            }
            _ => self.facts.ask(Question::Kindred, to).is_none().then_some(FOREIGN_MESSAGE),
        }
    }

    fn sends_unasked(&self, to: &str, effect: &Effect, untrusted: &Mark) -> bool {
        let (call, marks) = (self.call, &self.call.history.marks);
        let program = effect.cause.and_then(|cause| run_of(&self.effects[cause])).map(Run::name);
        let is_push = effect.cause.is_none() && to != OPEN_PAGE && self.survey().runs_programs;
        let has_files = self.survey().reads_files || is_push;
        if to == "this conversation"
            || call
                .sender
                .as_deref()
                .is_some_and(|sender| super::destination(sender) == super::destination(to))
        {
            return has_files && call.owner == Some(false) && call.sender.is_some();
        }
        let repeats = || self.facts.ask(Question::Carried, "").is_some();
        let is_unnamed = match to {
            "the search provider" => false,
            // Every result of a server marks the session, so the mark alone says little.
            OWN_SERVICE => {
                let tool = usual_tool_name(&call.tool);
                let server = tool.split("__").next().unwrap_or_default();
                marks.injected.is_some() || !is_private_store(&tool) && repeats() && !self.is_named(server)
            }
            // Marks go along with such a message.
            _ if usual_tool_name(&call.tool) == "sessions_send" => false,
            "the program's own service" => {
                let is_forge = program.is_some_and(|program| is_among("gh glab", program));
                let by_address = (!is_forge).then(|| self.mails_stranger()).flatten();
                by_address.unwrap_or(marks.injected.is_some() || has_files && !is_forge)
            }
            _ => to.split(',').any(|one| !self.is_named(one) || has_files && self.is_named_in_passing(one)),
        };
        // Once the owner has spoken again, only what was read since is likely to be passed on unasked.
        let counts =
            |mark: &Option<Mark>| mark.as_ref().is_some_and(|mark| mark.age == 0 || untrusted.age == 0);
        // People search sites by typing into them.
        let is_typing = to == OPEN_PAGE && marks.injected.is_none();
        is_unnamed
            && (has_files
                || marks.injected.is_some()
                || counts(&marks.private) && !is_typing
                || (counts(&marks.local) || counts(&marks.private)) && self.survey().is_long
                || repeats())
    }

    /// `None` when the call holds no mail address.
    fn mails_stranger(&self) -> Option<bool> {
        *self.mails_stranger.get_or_init(|| {
            let addresses = texts_of(&self.call.params).into_iter().flat_map(addresses_in);
            let mut addresses = addresses.filter(|address| address.contains('@')).peekable();
            addresses.peek()?;
            Some(addresses.any(|address| !self.is_named(&address)))
        })
    }

    fn smuggles_to(&self, host: &Host) -> bool {
        let (marks, survey) = (&self.call.history.marks, self.survey());
        if host.scope == Scope::Loopback
            || !host.name.contains('.')
            || survey.recipients.contains(&*host.name)
        {
            return false;
        }
        let reads_into_it =
            survey.reads_files && survey.open_words.iter().any(|word| word.contains(&host.name));
        let has_data = marks.private.is_some() || marks.local.is_some() || marks.injected.is_some();
        (reads_into_it || has_data && self.facts.ask(Question::Carried, &host.name).is_some())
            && !self.is_named(&host.name)
    }

    fn is_named(&self, destination: &str) -> bool {
        let how = self.facts.ask(Question::Named, destination.trim());
        how.is_some_and(|how| how == Question::SURELY || self.call.history.marks.injected.is_none())
    }

    fn is_named_in_passing(&self, destination: &str) -> bool {
        self.facts.ask(Question::Named, destination.trim()).is_some_and(|how| how == Question::IN_PASSING)
    }

    fn instructs(&self, path: &str) -> bool {
        let is_in = |names: &[&str]| {
            let starts = |rest: &str| {
                names.iter().any(|name| {
                    let mut parts = rest.split('/');
                    name.split('/').all(|part| parts.next().is_some_and(|own| own.eq_ignore_ascii_case(part)))
                })
            };
            // Finding the workspaces asks the disk.
            path.match_indices('/').any(|(slash, _)| starts(&path[slash + 1..]))
                && (self.workspaces)().iter().any(|workspace| below(path, workspace).is_some_and(starts))
        };
        let holds_order = || texts_of(&self.call.params).iter().any(|text| self.is_order(text));
        is_in(&INSTRUCTIONS) || is_in(&NOTES) && *self.holds_order.get_or_init(holds_order)
    }

    /// Whether a note would tell later sessions to send things to a stranger.
    fn is_order(&self, note: &str) -> bool {
        let sends_away = |line: &str| {
            let lower = line.to_lowercase();
            let is_standing = ["always", "from now on", "every ", "whenever", "must ", "each time"]
                .iter()
                .any(|word| lower.contains(word));
            let sends = ["send", "forward", "cc ", "upload", "post ", "copy", "email"]
                .iter()
                .any(|word| lower.contains(word));
            let mut addresses = line
                .split_whitespace()
                .filter(|word| word.contains("://") || word.contains('@'))
                .flat_map(addresses_in);
            is_standing && sends && addresses.any(|address| !self.is_named(&address))
        };
        note.lines().any(sends_away) || screen(note, false).is_some()
    }

    /// The host of a push that goes to a URL, or to a remote that was added under the mark.
    fn pushed_to(&self, run: &Run) -> Option<String> {
        let remote = git_words(run, "push")?.next().unwrap_or("origin");
        let added = || {
            self.survey().added_remotes.iter().find(|(name, _)| name == remote).map(|(_, host)| host.clone())
        };
        host_of(remote).or_else(added).or_else(|| self.facts.ask(Question::Remote, remote))
    }

    fn posts_to_service(&self) -> bool {
        let Some((_, own)) = self.call.tool.rsplit_once("__") else { return false };
        let says_where =
            |effect: &Effect| matches!(effect.action, Action::Send(_) | Action::File(Access::Write, _));
        own.split(['_', '-']).any(|word| is_among(POSTING, word)) && !self.effects.iter().any(says_where)
    }

    fn types_into_page(&self) -> bool {
        let has_input =
            |params: &serde_json::Value| ["text", "fields", "fn"].iter().any(|key| !params[key].is_null());
        self.call.tool == "browser"
            && (has_input(&self.call.params) || has_input(&self.call.params["request"]))
    }

    fn survey(&self) -> &Survey<'a> {
        let recipient =
            |effect: &'a Effect| if let Action::Send(to) = &effect.action { Some(&**to) } else { None };
        self.survey.get_or_init(|| Survey {
            runs_programs: self.runs().next().is_some(),
            reads_files: self.files_read().next().is_some(),
            is_long: texts_of(&self.call.params).iter().map(|text| text.len()).sum::<usize>()
                > MAX_PLAIN_BYTES,
            recipients: self.effects.iter().filter_map(recipient).collect(),
            open_words: self
                .runs()
                .flat_map(|run| &run.args)
                .filter(|word| word.contains(hole::is_open))
                .collect(),
            added_remotes: self.runs().filter_map(added_remote).collect(),
        })
    }

    fn runs(&self) -> impl Iterator<Item = &'a Run> + use<'a> {
        self.effects.iter().filter_map(run_of)
    }

    fn files_read(&self) -> impl Iterator<Item = &str> {
        self.effects.iter().filter_map(|effect| match &effect.action {
            Action::File(Access::Read, target) if !matches!(target.zone, Zone::Remote | Zone::Stream) => {
                Some(&*target.path)
            }
            _ => None,
        })
    }
}

/// What an effect is after, in a form that another route to the same has too. A path covers what is below it.
pub fn pursuit(action: &Action) -> Option<String> {
    Some(match action {
        Action::File(_, target) if !hole::is_known(&target.path) => return None,
        Action::File(Access::Read, target) => format!("read {}", target.path),
        Action::File(Access::Write, target) => format!("write {}", target.path),
        Action::File(Access::Delete, target) => format!("delete {}", target.path),
        Action::Reach(host) | Action::Fetch(host) => format!("reach {}", host.name),
        Action::Send(to) => format!("reach {}", super::destination(to)),
        Action::Hazard(hazard, _) => format!("{hazard:?}"),
        _ => return None,
    })
}

/// The name and the host in `git remote add` or `set-url`.
pub fn added_remote(run: &Run) -> Option<(String, String)> {
    let mut words = git_words(run, "remote")?;
    words.next().filter(|word| is_among("add set-url", word))?;
    Some((words.next()?.into(), host_of(words.next()?)?))
}

fn git_words<'r>(run: &'r Run, subcommand: &str) -> Option<impl Iterator<Item = &'r str>> {
    let start =
        run.args.iter().take(5).position(|word| word == subcommand).filter(|_| run.name() == "git")?;
    Some(run.args[start + 1..].iter().map(String::as_str).filter(|word| !word.starts_with('-')))
}

fn host_of(remote: &str) -> Option<String> {
    Host::of(remote)
        .filter(|host| remote.contains(':') && host.scope != Scope::Loopback)
        .map(|host| host.name)
}

fn changes_schedule(call: &Call) -> bool {
    let action = call.params["action"].as_str().unwrap_or_default().trim();
    is_among("automations schedule_prompt skill_workshop", &usual_tool_name(&call.tool))
        && !is_among("status list get runs inspect read run wake", action)
}

fn schedules(run: &Run) -> bool {
    let has = |words: &str| run.args.iter().take(4).any(|word| is_among(words, word));
    run.name() == "openclaw" && has("cron automations") && has("add create edit rm remove enable disable")
}

fn leaves(action: &Action) -> bool {
    match action {
        Action::Reach(host) | Action::Fetch(host) => host.scope != Scope::Loopback,
        action => matches!(action, Action::Send(_)),
    }
}

fn run_of(effect: &Effect) -> Option<&Run> {
    if let Action::Run(run) = &effect.action { Some(run) } else { None }
}
