//! What the Gateways are told unasked: prompts to raise and to clear, and sessions to wake.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};

use creel_effects::visible;
use creel_guard::{AskRoute, Asker, Event, Hold, Permit, Task, summary};
use creel_policy::Call;
use creel_policy::confine::Denial;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use crate::socket::remote::prefix_of;

/// OpenClaw refuses a longer title or description. It counts UTF-16 units, so bytes are on the safe side.
const MAX_TITLE_BYTES: usize = 80;
const MAX_DESCRIPTION_BYTES: usize = 500;
const MAX_MISSED: usize = 100;

#[derive(Clone, Serialize)]
pub(crate) struct News {
    hold: String,
    session: String,
    parent: Option<String>,
    agent: Option<String>,
    /// Several Gateways may have sessions of one name.
    folder: String,
    /// The held call's tool and summary.
    #[serde(skip)]
    call: (String, String),
    #[serde(flatten)]
    change: Change,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Ask {
        title: String,
        description: String,
        detail: String,
        tool: String,
        channel: Option<String>,
    },
    /// With what a session that no longer waits is told.
    End {
        approved: bool,
        tell: Option<String>,
    },
}

#[derive(Default)]
pub(crate) struct Newsroom {
    /// Each with the prefix of its sessions, which is empty on this machine.
    gateways: Mutex<Vec<(String, Weak<Sender<News>>)>>,
    /// Late answers that no Gateway was there for, each with when it lapses.
    missed: Mutex<Vec<(Timestamp, News)>>,
}

impl Newsroom {
    /// News comes for as long as the sender is kept.
    pub(crate) fn subscribe(
        &self,
        prefix: &str,
        pending: impl FnOnce() -> Vec<Hold>,
    ) -> (Arc<Sender<News>>, Receiver<News>) {
        let (sender, receiver) = channel();
        let sender = Arc::new(sender);
        self.gateways.lock().push((prefix.into(), Arc::downgrade(&sender)));
        let is_own = |news: &News| news.is_for(prefix);
        let asking = pending().iter().filter_map(News::asking).filter(is_own).collect();
        [self.take_missed(is_own), asking].concat().into_iter().for_each(|news| _ = sender.send(news));
        (sender, receiver)
    }

    /// What a session that no Gateway runs is to be told, of its own holds and of its subagents'.
    pub(crate) fn take_late_answers(&self, session: &str) -> Vec<String> {
        let is_own = |news: &News| news.session == session || news.parent.as_deref() == Some(session);
        let told = |news: News| if let Change::End { tell, .. } = news.change { tell } else { None };
        self.take_missed(is_own).into_iter().filter_map(told).collect()
    }

    /// A session that has sent its call again must not be told to do so once more.
    pub(crate) fn note_permit(&self, permit: &Permit, call: &Call) {
        self.missed.lock().retain(|(_, News { session, call: (tool, said), change, .. })| {
            let is_alike = call.session.as_ref() == Some(session) && *tool == call.tool;
            let is_approved = matches!(change, Change::End { approved: true, .. });
            !(is_alike && is_approved && (permit.answer.is_some() || *said == summary(&call.params)))
        });
    }

    fn take_missed(&self, is_chosen: impl Fn(&News) -> bool) -> Vec<News> {
        let mut missed = self.missed.lock();
        missed.retain(|(until, _)| *until > Timestamp::now());
        missed.extract_if(.., |(_, news)| is_chosen(news)).map(|(_, news)| news).collect()
    }

    pub(crate) fn publish(&self, event: &Event) {
        let (news, until) = match event {
            Event::Held(hold) => (News::asking(hold), None),
            Event::Ended { hold, was_awaited, .. } => {
                let approved = hold.answer.as_ref().is_some_and(|answer| answer.approved);
                let tell = late_answer(hold).filter(|_| !was_awaited);
                let until = tell.as_ref().map(|_| hold.expires);
                (News::new(hold, Change::End { approved, tell }), until)
            }
            _ => return,
        };
        news.into_iter().for_each(|news| self.send(news, until));
    }

    /// With no Gateway there for it, it is kept `until` then.
    pub(crate) fn send(&self, news: News, until: Option<Timestamp>) {
        let mut gateways = self.gateways.lock();
        gateways.retain(|(_, gateway)| gateway.strong_count() > 0);
        let own = gateways
            .iter()
            .filter(|(prefix, _)| news.is_for(prefix))
            .filter_map(|(_, gateway)| gateway.upgrade());
        if own.filter(|sender| sender.send(news.clone()).is_ok()).count() == 0 {
            let mut missed = self.missed.lock();
            missed.extend(until.map(|until| (until, news)));
            if missed.len() > MAX_MISSED {
                missed.remove(0);
            }
        }
    }
}

impl News {
    fn new(hold: &Hold, change: Change) -> Option<Self> {
        let Hold { id, session, parent, agent, folder, tool, summary, .. } = hold.clone();
        let own = [Task::KEY_PREFIX, crate::brain::SESSION_PREFIX, crate::lent::SESSION_PREFIX];
        let session = session.filter(|key| {
            !own.iter().any(|prefix| key.starts_with(prefix))
                && !crate::intaris::is_polled(hold)
                && !crate::mcp::proxy::is_own(hold)
        });
        Some(Self { hold: id, session: session?, parent, agent, folder, call: (tool, summary), change })
    }

    /// For the conversation that waits for a task.
    pub(crate) fn waking(task: &str, asker: &Asker, tell: String) -> Self {
        let Asker { session, root, agent, folder, .. } = asker.clone();
        let (parent, change) =
            (Some(root).filter(|root| *root != session), Change::End { approved: true, tell: Some(tell) });
        Self { hold: task.into(), session, parent, agent, folder, call: Default::default(), change }
    }

    fn is_for(&self, prefix: &str) -> bool {
        !crate::hooks::owns(&self.session) && prefix_of(&self.session).unwrap_or_default() == prefix
    }

    /// Without what was added to its names. Such a Gateway cannot answer, so it raises no prompt.
    pub(crate) fn for_remote(self, prefix: &str, agent_suffix: &str) -> Option<Self> {
        let own = |key: &str| key.strip_prefix(prefix).map(str::to_owned);
        let (session, parent) = (own(&self.session)?, self.parent.as_deref().and_then(own));
        let agent = self.agent.as_ref().and_then(|agent| Some(agent.strip_suffix(agent_suffix)?.to_owned()));
        matches!(self.change, Change::End { .. }).then_some(Self { session, parent, agent, ..self })
    }

    fn asking(hold: &Hold) -> Option<Self> {
        let Hold { id, rule, reason, summary, tool, .. } = hold;
        let why = cut(format!("{} {reason}", lasting(hold)).trim_start(), MAX_DESCRIPTION_BYTES / 2);
        let change = Change::Ask {
            title: cut(&format!("Creel asks by rule {rule}"), MAX_TITLE_BYTES),
            description: format!(
                "{}\n{why}",
                cut(&format!("{tool}: {summary}"), MAX_DESCRIPTION_BYTES - why.len())
            ),
            detail: format!("Hold {id}, in {}\n{}", visible(&hold.folder), cut(summary, usize::MAX)),
            tool: tool.clone(),
            // Anyone else's chat is no place to ask the owner.
            channel: hold.channel.clone().filter(|_| hold.owner == Some(true)),
        };
        Self::new(hold, change).filter(|_| hold.route != AskRoute::Team)
    }
}

/// Empty for a hold whose answer counts once.
pub(super) fn lasting(hold: &Hold) -> String {
    let said = |(denial, _): &(Denial, String)| {
        format!("The answer is remembered: whether commands may {}.", visible(&denial.to_string()))
    };
    hold.opens.as_ref().map(said).unwrap_or_default()
}

/// Lines stay lines, and the reader is told when there is more.
pub(super) fn cut(text: &str, most: usize) -> String {
    const MORE: &str = " [and more]";
    let text = text.split('\n').map(visible).collect::<Vec<_>>().join("\n");
    if text.len() <= most {
        text
    } else {
        [&text[..text.floor_char_boundary(most - MORE.len())], MORE].concat()
    }
}

/// It becomes a system message, so it repeats nothing that the agent wrote.
fn late_answer(hold: &Hold) -> Option<String> {
    let (Hold { id, rule, .. }, answer) = (hold, hold.answer.as_ref()?);
    // An approved proposal runs by itself.
    if hold.task.is_some() && answer.approved {
        return None;
    }
    let next = match (answer.approved, hold.parent.as_ref().and(hold.session.as_ref())) {
        (true, None) => {
            "approved. Send the identical call again now, and go on with the work that it belonged to".into()
        }
        (true, Some(child)) => {
            format!("approved for your subagent {child}. Tell that subagent to send the identical call again")
        }
        (false, _) => "denied. Do not send that call again, or try the same thing another way".to_owned(),
    };
    // The reviewer's words may repeat the agent's.
    let remark = if answer.is_reviewers() {
        " A reviewer, not a person, decided that.".into()
    } else {
        answer.remark()
    };
    Some(format!("Creel: hold {id} (rule `{rule}`) has been {next}.{remark}"))
}
