//! What a person does from inside a conversation: `/safely`, `/creel`, and answering OpenClaw's own prompt.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use creel_guard::{Answer, Containment, Guard, Hold, Permit, Restraint, Scope, Standing};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::news::{cut, lasting};
use super::results::is_within;

const USAGE: &str = "Use `/creel holds`, `/creel approve ID [session] [NOTE]`, `/creel deny ID [NOTE]`, `/creel lift` or `/creel clear`.";
/// What fits in a chat message.
const MAX_LISTED: usize = 5;
const MAX_REMARKS: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Spoken {
    /// `safely` or `creel`.
    command: String,
    args: String,
    session: Option<String>,
    by: String,
    is_owner: bool,
    /// It is an answer to OpenClaw's prompt.
    #[serde(default)]
    is_prompted: bool,
}

/// The notes of approvals and of cuts, by the id of their call, until its result comes by.
#[derive(Default)]
pub(crate) struct Remarks(Mutex<VecDeque<(String, String)>>);

impl Spoken {
    pub(crate) fn typed(command: &str, args: &str, session: &str, by: &str, is_owner: bool) -> Self {
        let (command, args, session, by) = (command.into(), args.into(), Some(session.into()), by.into());
        Self { command, args, session, by, is_owner, is_prompted: false }
    }

    pub(crate) fn only_restrains(&self) -> bool {
        self.command == "safely" && !is_off(&self.args)
    }

    /// As said by nobody in particular, with `prefix` before its names.
    pub(crate) fn under(self, prefix: &str) -> Self {
        let (session, by) =
            (self.session.map(|session| [prefix, &session].concat()), [prefix, &self.by].concat());
        Self { session, by, is_owner: false, ..self }
    }

    /// The reply, or `None` when the turn goes on to the model.
    pub(crate) fn obey(&self, guard: &Guard) -> Result<Option<String>> {
        let (word, rest) = first_word(&self.args);
        let word = word.to_lowercase();
        if self.only_restrains() {
            let Some(session) = &self.session else { bail!("this conversation has no session yet") };
            clamp(guard, session, &self.by)?;
            let reply =
                "This session and its subagents are now read-only. The owner lifts that with `/safely off`.";
            return Ok(word.is_empty().then(|| reply.into()));
        }
        ensure!(
            self.is_owner,
            "only the owner may do that, and Creel cannot tell that the owner typed this; use Creel's console or a terminal"
        );
        match word.as_str() {
            "" | "holds" => Ok(list(&guard.holds(), self.session.as_ref())),
            "approve" | "deny" if !rest.is_empty() => self.answer(guard, word == "approve", rest),
            "off" | "lift" if self.session.is_some() => self.lift(guard),
            "clear" if self.session.is_some() => {
                guard.clear_marks(self.session.as_deref().unwrap_or_default(), &self.by, "chat")?;
                Ok("Cleared. This session no longer counts as having taken in untrusted content.".into())
            }
            _ => Ok(USAGE.into()),
        }
        .map(Some)
    }

    fn answer(&self, guard: &Guard, approved: bool, args: &str) -> Result<String> {
        let (id, rest) = first_word(args);
        let (scope, note) = match first_word(rest) {
            (word, note) if approved && word.eq_ignore_ascii_case("session") => (Scope::Session, note),
            (word, "") if approved && word.eq_ignore_ascii_case("always") => (Scope::Always, ""),
            _ => (Scope::Once, rest),
        };
        let via = if self.is_prompted { "openclaw" } else { "chat" }.into();
        let answer = Answer { approved, by: self.by.clone(), via, note: Some(note.into()), scope };
        let (hold, _) = guard.answer(id, answer, Standing::Conversation)?;
        let rules = hold.proposal.as_ref().filter(|_| scope == Scope::Session && hold.opens.is_none());
        let rules = rules
            .map(|rules| format!(" In that session this now holds:\n{}", quoted(rules)))
            .unwrap_or_default();
        Ok(format!("{} {}. {}{rules}", if approved { "Approved" } else { "Denied" }, hold.id, lasting(&hold)))
    }

    fn lift(&self, guard: &Guard) -> Result<String> {
        let is_own = |one: &Containment| {
            one.session == self.session && (one.is_from_conversation() || one.by == "creel")
        };
        let lifted = guard.lift_some(is_own, &self.by, "chat")?;
        Ok(match guard.restraint(self.session.as_deref()) {
            Some(left) => format!(
                "This session is still {}. That was set elsewhere, and is lifted in Creel's console or on its machine.",
                left.name()
            ),
            None if lifted.is_empty() => "Nothing restrains this session.".into(),
            None => "Lifted. This session works as usual again.".into(),
        })
    }
}

/// Over HTTP `/safely` is no command, and reaches the model as text. Text never lifts anything, since an agent can send it.
pub(crate) fn heed_prompt(
    guard: &Guard,
    prompt: &str,
    session: Option<&String>,
    sender: Option<&String>,
) -> Result<()> {
    let is_command = |line: &str| {
        // OpenClaw may put the time, or who speaks, in front.
        let line = line.trim_start();
        let line =
            line.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(line, |(_, rest)| rest);
        let (word, args) = first_word(line.trim_start().trim_start_matches("User:"));
        word.trim_end_matches([':', ',', '.']).eq_ignore_ascii_case("/safely") && !is_off(args)
    };
    // A client that resends its history gets a new session each time, unless it names one.
    let is_known = session.is_some_and(|session| guard.knows(session));
    let prompt =
        prompt.rsplit_once("[Current message").filter(|_| is_known).map_or(prompt, |(_, current)| current);
    let prompt = prompt.split("<<<EXTERNAL_UNTRUSTED_CONTENT").next().unwrap_or(prompt);
    match session.filter(|_| prompt.lines().any(is_command)) {
        Some(session) => clamp(guard, session, sender.map_or("the conversation", String::as_str)),
        None => Ok(()),
    }
}

fn clamp(guard: &Guard, session: &str, by: &str) -> Result<()> {
    let is_same =
        |one: &Containment| one.restraint == Restraint::ReadOnly && one.session.as_deref() == Some(session);
    if !guard.containments().iter().any(is_same) {
        guard.contain(Containment::new(Some(session.into()), Restraint::ReadOnly, by, "chat", None))?;
    }
    Ok(())
}

fn is_off(args: &str) -> bool {
    args.trim().eq_ignore_ascii_case("off")
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim_start())
}

/// Others may read this chat, so other sessions' calls stay out of it.
fn list(holds: &[Hold], session: Option<&String>) -> String {
    let is_own =
        |hold: &&Hold| session.is_some() && [hold.session.as_ref(), hold.parent.as_ref()].contains(&session);
    let line = |hold: &Hold| {
        format!(
            "{}, by rule {}. {}\n{}",
            hold.id,
            hold.rule,
            lasting(hold),
            quoted(&format!("{}: {}", hold.tool, hold.summary))
        )
    };
    let own: Vec<String> = holds.iter().filter(is_own).take(MAX_LISTED).map(line).collect();
    match holds.len() - own.len() {
        0 if own.is_empty() => "No call is waiting.".into(),
        0 => own.concat() + USAGE,
        more => format!("{}Creel's console has {more} more. {USAGE}", own.concat()),
    }
}

fn quoted(text: &str) -> String {
    format!("```\n{}\n```\n", cut(text, 600).replace('`', "'"))
}

/// What the model is told beside the call's result.
pub(crate) fn remark_on(permit: &Permit) -> Option<String> {
    let noted = permit.answer.as_ref().filter(|answer| answer.note.is_some());
    let held = noted.map(|answer| format!("this call was held, and approved.{}", answer.remark()));
    let sentences: Vec<&str> = held.as_deref().into_iter().chain(permit.adjusted()).collect();
    (!sentences.is_empty()).then(|| format!("Creel: {}", sentences.join(" ")))
}

impl Remarks {
    pub(crate) fn keep(&self, call_id: Option<&String>, permit: &Permit) {
        let (Some(id), Some(remark)) = (call_id, remark_on(permit)) else { return };
        let mut remarks = self.0.lock();
        remarks.push_front((id.clone(), remark));
        remarks.truncate(MAX_REMARKS);
    }

    /// In code mode one result stands for many calls.
    pub(crate) fn take(&self, call_id: &str) -> Vec<String> {
        let mut remarks = self.0.lock();
        let (own, others): (VecDeque<_>, _) = remarks.drain(..).partition(|(id, _)| is_within(id, call_id));
        *remarks = others;
        own.into_iter().rev().map(|(_, text)| text).collect()
    }
}
