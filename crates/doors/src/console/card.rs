//! One hold, laid out so that it is understood at a glance. No parameter is left out.

use std::ops::Range;

use askama::Template;
use askama::filters::Safe;
use creel_guard::{AskRoute, Hold, Stop};
use serde_json::Value;

use super::diff::{self, Diff};
use super::filters::{self, marked};
use crate::http::Role;
use crate::hub::RemoteHold;
use crate::socket::Door;

/// Longer values, and those of several lines, get a block of their own.
const MAX_INLINE_BYTES: usize = 80;

pub(crate) struct Card {
    pub(crate) hold: Hold,
    /// The session's id.
    pub(super) conversation: Option<String>,
    pub(super) command: Option<Safe<String>>,
    pub(super) diffs: Vec<Diff>,
    /// The parameters that neither of those shows.
    pub(super) others: Vec<Parameter>,
    /// At a hub, the machine that it is on, with its id.
    pub(super) host: Option<(String, i32)>,
    home: Option<String>,
}

/// A card with the form of a notification's link, which needs no login and no script.
#[derive(Template)]
#[template(path = "link-card.html")]
pub(crate) struct LinkCard {
    pub(crate) card: Card,
}

pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) value: Safe<String>,
    pub(super) is_long: bool,
}

impl Card {
    pub(crate) fn new(door: &Door, hold: Hold, role: Role) -> Self {
        let session =
            hold.session.as_ref().and_then(|key| door.guard.recorder().index().session(key).ok()?);
        let folder = hold.folder.clone();
        // What a file holds now is not in the record, so it is only for those who must judge the change.
        let present = |path: &str| diff::present(door, &folder, path).filter(|_| role >= Role::Approver);
        Self {
            conversation: session.map(|session| session.id),
            home: Some(door.guard.places().home),
            ..Self::of(hold, present)
        }
    }

    pub(super) fn remote(RemoteHold { host, host_id, hold }: RemoteHold) -> Self {
        Self { host: Some((host, host_id)), ..Self::of(hold, |_| None) }
    }

    fn of(hold: Hold, present: impl Fn(&str) -> Option<String>) -> Self {
        let mut params = match hold.params.clone() {
            Some(Value::Object(fields)) => fields,
            None | Some(Value::Null) => serde_json::Map::new(),
            Some(other) => [("parameters".into(), other)].into_iter().collect(),
        };
        let diffs = diff::take(&hold.tool, &mut params, present);
        let mark = |value: &Value| {
            let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
            (
                marked(&text, &dangerous(&text, &hold.stops)),
                text.len() > MAX_INLINE_BYTES || text.contains('\n'),
            )
        };
        let command = match hold.params {
            Some(_) => params.remove(if hold.task.is_some() { "task" } else { "command" }),
            None => {
                Some(format!("{}…", crate::words::shortened(&hold.summary, 600).trim_end_matches('…')).into())
            }
        };
        let other = |(name, value): (String, Value)| {
            let (value, is_long) = mark(&value);
            Parameter { name, value, is_long }
        };
        Self {
            conversation: None,
            command: command.map(|command| mark(&command).0),
            diffs,
            host: None,
            home: None,
            others: params.into_iter().map(other).collect(),
            hold,
        }
    }

    /// Why a person is asked. The reason's first sentence is the effect, which the card has as its title.
    pub(super) fn title_and_why(&self) -> (String, &str) {
        let Hold { opens, reason, stops, tool, .. } = &self.hold;
        let split = |stop: &Stop| {
            let title = format!("It {}", stop.effect);
            let why = reason.strip_prefix(&title)?.strip_prefix(". ")?;
            Some((title, why))
        };
        let (title, why) = stops.iter().find_map(split).unwrap_or((format!("It calls `{tool}`"), reason));
        let title =
            opens.as_ref().map_or(title, |(denial, _)| format!("A confined command wants to {denial}"));
        (self.short(&title), why)
    }

    /// Each with the rule that stops it, those first. The programs that merely run share one line.
    pub(super) fn effects(&self) -> Vec<(String, Option<&str>)> {
        let Hold { stops, effects, .. } = &self.hold;
        let mut lines: Vec<_> =
            stops.iter().map(|stop| (self.short(&stop.effect), Some(&*stop.rule))).collect();
        lines.dedup();
        let mut programs = Vec::new();
        for effect in effects.iter().filter(|effect| stops.iter().all(|stop| stop.effect != **effect)) {
            match effect.strip_prefix("runs ").filter(|program| !program.contains(' ')) {
                Some(program) => programs.push(program),
                None => lines.push((self.short(effect), None)),
            }
        }
        lines.extend((!programs.is_empty()).then(|| (format!("runs {}", programs.join(", ")), None)));
        lines
    }

    /// With `~` for home in a path that Creel has resolved. Parameters are never shortened.
    pub(super) fn short(&self, words: &str) -> String {
        match self.home.as_ref().and_then(|home| words.split_once(&format!("{home}/"))) {
            Some((verb, rest)) if verb.is_empty() || verb.ends_with(' ') && !verb.contains('/') => {
                format!("{verb}~/{rest}")
            }
            _ => words.into(),
        }
    }

    /// For a proposal to a helper.
    pub(super) fn task_text(&self) -> Option<&str> {
        self.hold.task.as_ref().and(self.hold.params.as_ref())?["task"].as_str()
    }

    pub(super) fn is_for_team(&self) -> bool {
        self.hold.route == AskRoute::Team
    }
}

/// Where the text has the commands that are stopped, or failing those what they act on.
fn dangerous(text: &str, stops: &[Stop]) -> Vec<Range<usize>> {
    let places = |part: &str| -> Vec<Range<usize>> {
        let is_in_word = |c: char| c.is_alphanumeric() || "_-./".contains(c);
        // A long command is given by its start.
        let (part, is_cut) = part.strip_suffix('…').map_or((part, false), |start| (start, true));
        let found = text.match_indices(part).map(|(at, _)| at..at + part.len()).filter(|_| !part.is_empty());
        found
            .filter(|at| !text[..at.start].ends_with(is_in_word))
            .filter(|at| is_cut || !text[at.end..].starts_with(is_in_word))
            .collect()
    };
    let of_stop = |stop: &Stop| {
        let by_source = places(&stop.source);
        if by_source.is_empty() { places(&stop.object) } else { by_source }
    };
    let mut marks: Vec<Range<usize>> = stops.iter().flat_map(of_stop).collect();
    marks.sort_by_key(|mark| mark.start);
    marks.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    marks
}
