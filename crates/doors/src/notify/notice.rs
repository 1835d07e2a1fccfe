//! What a notification says, whichever service carries it.

use std::time::Duration;

use creel_effects::visible;
use creel_guard::{Alarm, Containment, Hold};
use creel_policy::Restraint;
use creel_record::redact_text;
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

// In characters. Together they fit the tightest services: Pushover's 1,024 characters and ntfy's 4,096 bytes.
const MAX_TITLE: usize = 120;
const MAX_WHY: usize = 320;
const MAX_CALL: usize = 360;
const MAX_FOOTER: usize = 300;
/// A session's, sender's, tool's or rule's name.
const MAX_NAME: usize = 64;
/// A program may want more than a phone shows.
const MAX_FIELD: usize = 1000;
const MAX_EFFECTS: usize = 10;

/// Something to tell of.
pub(super) enum Subject {
    Hold(Box<Hold>),
    Alarm(Alarm),
    Containment(Containment),
    Test(Timestamp),
}

/// Each text is one line, with no secret and no hidden character.
pub(super) struct Notice {
    /// The same for every attempt.
    pub(super) id: String,
    /// The webhook's event type.
    pub(super) kind: &'static str,
    pub(super) time: Timestamp,
    pub(super) title: String,
    pub(super) why: String,
    pub(super) call: Option<String>,
    pub(super) footer: String,
    /// Something is wrong already, where a hold only asks.
    pub(super) is_urgent: bool,
    /// When it is of no more use.
    pub(super) expires: Option<Timestamp>,
    pub(super) link: Option<Link>,
    /// The same facts, for a program.
    pub(super) data: Value,
}

pub(super) struct Link {
    pub(super) url: String,
    pub(super) label: &'static str,
}

impl Link {
    pub(super) fn to_console(base: &str) -> Self {
        Self { url: format!("{base}/"), label: "Open the console" }
    }
}

/// Masks the secrets that are known by their value.
pub(super) type Mask<'a> = &'a dyn Fn(&str) -> String;

impl Subject {
    /// A loop raises the same alarm, or meets the rate limit, again and again. It is told once in each such period.
    pub(super) const REPEAT_AFTER: Duration = Duration::from_hours(1);

    pub(super) fn id(&self) -> String {
        let period = |time: Timestamp| time.as_second().unsigned_abs() / Self::REPEAT_AFTER.as_secs();
        let identity = match self {
            Self::Hold(hold) => json!(["hold", hold.id, hold.created]),
            Self::Alarm(alarm) => json!(["alarm", alarm.cause, period(alarm.time)]),
            Self::Containment(set) if self.is_rate_limit() => {
                json!(["rate limit", set.session, period(set.since)])
            }
            Self::Containment(set) => json!(["containment", set.session, set.restraint, set.since]),
            Self::Test(time) => json!(["test", time]),
        };
        format!("msg_{}", hex::encode(&Sha256::digest(identity.to_string())[..12]))
    }

    pub(super) fn is_rate_limit(&self) -> bool {
        matches!(self, Self::Containment(set) if set.restraint == Restraint::RateLimited)
    }

    pub(super) fn hold(&self) -> Option<&Hold> {
        if let Self::Hold(hold) = self { Some(hold) } else { None }
    }

    /// `holds` is how many wait, with this one.
    pub(super) fn notice(&self, holds: usize, link: Option<Link>, mask: Mask) -> Notice {
        let clean = |text: &str, limit| plain(&mask(text), limit);
        let name = |name: &Option<String>| name.as_ref().map(|name| clean(name, MAX_NAME));
        let more = match (self, holds) {
            (Self::Hold(_), 0 | 1) | (_, 0) => String::new(),
            (Self::Hold(_), 2) => " 1 more call waits.".into(),
            (Self::Hold(_), _) => format!(" {} more calls wait.", holds - 1),
            (_, 1) => " 1 call waits for an answer.".into(),
            _ => format!(" {holds} calls wait for an answer."),
        };
        let notice = |kind, time, title: &str, why: &str, footer: &str, data| Notice {
            id: self.id(),
            kind,
            time,
            title: plain(title, MAX_TITLE),
            why: clean(why, MAX_WHY),
            call: None,
            footer: plain(&[footer, &more].concat(), MAX_FOOTER),
            is_urgent: matches!(self, Self::Alarm(_) | Self::Containment(_)),
            expires: None,
            link,
            data,
        };
        match self {
            Self::Hold(hold) => {
                let (tool, rule) = (clean(&hold.tool, MAX_NAME), clean(&hold.rule, MAX_NAME));
                let [session, sender, channel] = [&hold.session, &hold.sender, &hold.channel].map(name);
                let effects = hold.effects.iter().take(MAX_EFFECTS).map(|effect| clean(effect, MAX_NAME * 3));
                let data = json!({
                    "hold": hold.id, "route": hold.route, "expires": hold.expires, "tool": tool, "rule": rule,
                    "call": clean(&hold.summary, MAX_FIELD), "reason": clean(&hold.reason, MAX_FIELD),
                    "effects": effects.collect::<Vec<_>>(), "folder": clean(&hold.folder, MAX_WHY),
                    "session": session, "agent": name(&hold.agent), "sender": sender, "channel": channel,
                });
                let origin = [(" of session", session), (", from", sender), (" on", channel)];
                let origin: String = origin
                    .iter()
                    .filter_map(|(word, name)| Some(format!("{word} {}", name.as_ref()?)))
                    .collect();
                let stranger = if hold.owner == Some(false) { " (not the owner)" } else { "" };
                let footer = format!("Hold {}{origin}{stranger}.", hold.id);
                let title = format!("Approve {tool}? ({rule})");
                Notice {
                    call: Some(clean(&hold.summary, MAX_CALL)).filter(|call| !call.is_empty()),
                    expires: Some(hold.expires),
                    ..notice("hold.created", hold.created, &title, &hold.reason, &footer, data)
                }
            }
            Self::Alarm(Alarm { time, cause, tool }) => {
                let tool = clean(tool, MAX_NAME);
                let (why, data) =
                    (format!("A call to {tool} {cause}."), json!({ "cause": cause, "tool": tool }));
                let footer = "See `creel log --kind alarm`, then run `creel dismiss`.";
                notice("alarm.raised", *time, "Creel raised an alarm", &why, footer, data)
            }
            Self::Containment(set) => {
                let (session, by) = (name(&set.session), clean(&set.by, MAX_NAME));
                let what = if self.is_rate_limit() { "rate-limited" } else { "quarantined" };
                let title = match &session {
                    Some(session) => format!("Session {session} is {what}"),
                    None => format!("This machine is {what}"),
                };
                let reason = set.reason.as_ref().map(|reason| clean(reason, MAX_FIELD));
                let why = reason.as_deref().unwrap_or("No reason was given.");
                let end = set
                    .until
                    .map_or("a person lifts it".into(), |end| end.strftime("%H:%M:%S UTC").to_string());
                let data = json!({
                    "restraint": set.restraint, "session": session, "by": by, "via": set.via,
                    "reason": reason, "until": set.until,
                });
                notice(
                    "containment.set",
                    set.since,
                    &title,
                    why,
                    &format!("Set by {by}. It lasts until {end}."),
                    data,
                )
            }
            Self::Test(time) => {
                let why = "Calls that wait for your approval will arrive here.";
                notice(
                    "test.sent",
                    *time,
                    "A test from Creel",
                    why,
                    "Sent by `creel notify test`.",
                    json!({}),
                )
            }
        }
    }
}

impl Notice {
    /// All below the title. A locked phone shows only the first lines, so the reason leads.
    pub(super) fn body(&self) -> String {
        let parts = [Some(&self.why), self.call.as_ref(), Some(&self.footer)];
        parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join("\n\n")
    }

    /// For apps that make a link of any address in a text. The only link to tap must be Creel's.
    pub(super) fn without_addresses(self) -> Self {
        Self {
            title: cut(&break_addresses(&self.title), MAX_TITLE),
            why: cut(&break_addresses(&self.why), MAX_WHY),
            call: self.call.map(|call| cut(&break_addresses(&call), MAX_CALL)),
            footer: cut(&break_addresses(&self.footer), MAX_FOOTER),
            ..self
        }
    }
}

/// Someone else's text as one harmless line. It is cut last, since half a secret would not be recognised.
pub(super) fn plain(text: &str, limit: usize) -> String {
    cut(&visible(&redact_text(text)), limit)
}

fn cut(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
        None => text.into(),
    }
}

/// Writes `https://example.com/a` as `https[:]//example[.]com/a`.
fn break_addresses(text: &str) -> String {
    let (mut broken, mut is_host) = (String::new(), false);
    for (at, c) in text.char_indices() {
        let (before, rest) = text.split_at(at);
        is_host = before.ends_with("://")
            || rest.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www."))
            || is_host && !(c.is_whitespace() || c == '/');
        if rest.starts_with("://") || is_host && c == '.' {
            broken.extend(['[', c, ']']);
        } else {
            broken.push(c);
        }
    }
    broken
}
