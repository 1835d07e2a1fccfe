//! The daemon's state, and what the doors tell and ask of it besides calls.

use std::sync::Arc;

use creel_effects::Places;
use creel_policy::{Call, Mode, Settings};
use creel_store::{Batch, Erase, Recorder, Result};
use parking_lot::Mutex;
use serde_json::json;

use crate::admit::has_more_stops;
use crate::behaviour::Behaviour;
use crate::confine::Tried;
use crate::containment::Containments;
use crate::entries::{body, kind, redacted};
use crate::events::Listeners;
use crate::gates::Gates;
use crate::grants::Grants;
use crate::history::Histories;
use crate::hold::shown;
use crate::holds::Holds;
use crate::lists::DenyLists;
use crate::mail::Mail;
use crate::metrics::Metrics;
use crate::openings::Openings;
use crate::pace::Pace;
use crate::review::Reviews;
use crate::rules::{LiveRules, Rules};
use crate::running::Running;
use crate::scripts::Scripts;
use crate::secrets::Secrets;
use crate::sessions::{self, Sessions};
use crate::{Alarm, Event, Hold, Home, ListStatus, Opening, Outcome, Said, Site, Trace, alarms, fault};

pub struct Guard {
    pub(crate) recorder: Recorder,
    pub(crate) rules: LiveRules,
    pub(crate) lists: DenyLists,
    pub(crate) openings: Openings,
    pub(crate) ability: Mutex<Option<Tried>>,
    pub(crate) behaviour: Behaviour,
    pub(crate) holds: Holds,
    pub(crate) gates: Gates,
    pub(crate) grants: Grants,
    pub(crate) containments: Containments,
    pub(crate) mail: Mail,
    pub(crate) tasks: crate::tasks::Tasks,
    pub(crate) metrics: Metrics,
    pub(crate) pace: Pace,
    pub(crate) running: Running,
    pub(crate) reviews: Reviews,
    pub(crate) listeners: Arc<Listeners>,
    pub(crate) sessions: Sessions,
    pub(crate) histories: Histories,
    pub(crate) scripts: Scripts,
    pub(crate) secrets: Secrets,
    pub(crate) undo: crate::undo::Undo,
}

impl Guard {
    pub fn open(home: &Home, site: Site) -> Result<Self> {
        let recorder = Recorder::open(&home.folder)?;
        let (rules, lists) = (LiveRules::open(home, site, &recorder)?, DenyLists::new(home));
        lists.follow(&rules.last().policy.settings.deny_lists);
        let listeners = Arc::<Listeners>::default();
        let histories = Histories::open(&recorder)?;
        Ok(Self {
            holds: Holds::open(&recorder, listeners.clone())?,
            gates: Gates::open(&recorder)?,
            grants: Grants::open(&recorder)?,
            containments: Containments::open(&recorder)?,
            mail: Mail::open(&recorder)?,
            tasks: crate::tasks::Tasks::open(&recorder)?,
            metrics: Metrics::new(&listeners),
            pace: Pace::default(),
            running: Running::open(&recorder)?,
            reviews: Reviews::open(&recorder)?,
            listeners,
            sessions: Sessions::open(&recorder)?,
            openings: Openings::open(&recorder)?,
            ability: Mutex::default(),
            behaviour: Behaviour::open(&recorder, &histories)?,
            histories,
            scripts: Scripts::default(),
            secrets: Secrets::default(),
            undo: crate::undo::Undo::new(home),
            rules,
            lists,
            recorder,
        })
    }

    /// `listener` is called with locks held, so it may only hand the event on.
    pub fn listen(&self, listener: impl Fn(&Event) + Send + Sync + 'static) {
        self.listeners.add(Box::new(listener));
    }

    /// The conversation under this key is over, and with it its marks and what was approved for it.
    pub fn end_session(&self, session: &str) -> Result<()> {
        let mut batch = Batch::new();
        self.histories.forget(&mut batch, |own| own == session);
        self.recorder.commit_later(batch)?;
        self.reviews.end_session(&self.recorder, session)?;
        self.end_summary(session)?;
        self.sessions.distrust(session);
        // The new conversation would not know what to send again.
        self.holds.withdraw(&self.recorder, |hold| {
            hold.session.as_deref() == Some(session) && hold.opens.is_none()
        })?;
        self.grants.end(&self.recorder, |own, _| own == session)
    }

    /// The conversation is over, but may be resumed. What was approved for it ends, and its marks and holds stay.
    pub fn leave_session(&self, session: &str) -> Result<()> {
        let mut batch = Batch::new();
        batch.entry(kind::END, Some(session), "{}");
        self.recorder.commit_later(batch)?;
        self.grants.end(&self.recorder, |own, _| own == session)
    }

    pub fn openings(&self) -> Vec<Opening> {
        self.openings.all()
    }

    /// `None` when no answer with that id is remembered.
    pub fn forget(&self, id: &str, by: &str) -> Result<Option<Opening>> {
        self.openings.forget(&self.recorder, id, by)
    }

    /// Learns the secrets in a client's environment, given as lines of `NAME=value`.
    pub fn note_environment(&self, environment: &str) {
        self.secrets.note_environment(environment);
    }

    /// A command's output with the known secrets masked, or `None` if it may stay as it is.
    pub fn mask(&self, output: &str, call_id: &str) -> Option<String> {
        let rules = self.rules.last();
        let Settings { mask_secrets, mode, .. } = rules.policy.settings;
        (mask_secrets && mode == Mode::Enforce)
            .then(|| self.secrets.mask(output, Some(call_id), &rules.site.places))?
    }

    /// The same for text that leaves the machine, whatever the settings say.
    pub fn without_secrets(&self, text: &str) -> Option<String> {
        self.secrets.mask(text, None, &self.rules.last().site.places)
    }

    /// Whether it has had a prompt or a call since the daemon started.
    pub fn knows(&self, session: &str) -> bool {
        self.sessions.knows(session)
    }

    /// Records a prompt or a reply.
    pub fn hear(&self, kind: &str, mut said: Said) -> Result<()> {
        match (&said.session, kind) {
            (Some(session), kind::PROMPT) => {
                let told = sessions::Origin {
                    parent: said.parent.take(),
                    sender: said.sender.take(),
                    channel: said.channel.take(),
                    run_id: said.run_id.clone(),
                    asked: self.settings(|settings| settings.record.conversations).then(|| shown(&said.text)),
                };
                sessions::Origin { sender: said.sender, channel: said.channel, .. } =
                    self.sessions.meet(&self.recorder, session, told)?;
                self.take_prompt(&said)?;
                self.take_messages_again(&said)?;
            }
            (session, _) => said.sender = said.sender.or_else(|| self.sessions.sender(session.as_deref())),
        }
        if !self.current_rules()?.policy.settings.record.conversations {
            return Ok(());
        }
        self.note(kind, said.session.as_deref(), json!(said))
    }

    pub fn spawned(&self, session: &str, parent: String) -> Result<()> {
        let told = sessions::Origin { parent: Some(parent.clone()), ..Default::default() };
        self.sessions.meet(&self.recorder, session, told)?;
        self.mark(session, self.histories.of(Some(session), Some(&parent), None).marks, Batch::new())
    }

    pub fn outcome(&self, mut outcome: Outcome) -> Result<()> {
        outcome.decision.inspect(|decision| self.note_end(*decision, outcome.is_still_running));
        outcome.error = outcome.error.filter(|_| self.settings(|settings| settings.record.errors));
        outcome.sender = outcome.sender.or_else(|| self.sessions.sender(outcome.session.as_deref()));
        self.note(kind::OUTCOME, outcome.session.as_deref(), json!(outcome))
    }

    pub(crate) fn note(&self, kind: &str, session: Option<&str>, entry: serde_json::Value) -> Result<()> {
        let mut batch = Batch::new();
        batch.entry(kind, session, body(entry));
        self.recorder.commit_later(batch)
    }

    /// Raises an alarm for a call that ran with no decision, or with more to stop than the `checked` one had.
    pub fn audit(&self, ran: &Call, checked: Option<&Call>) -> Result<()> {
        let rules = self.current_rules()?;
        let decide = |call| rules.policy.decide(call, rules.site.machine(&self.lists));
        let after = decide(ran);
        let raise = |cause| self.alarm(cause, &redacted(ran, &after));
        let Some(before) = checked.map(decide) else { return raise("ran with no decision") };
        if has_more_stops(&after, &before) {
            raise("was changed by another plugin after its check, into one that the rules stop")?;
        }
        Ok(())
    }

    /// Erases the chosen bodies, with the holds and the subagents' origins that repeat what they said.
    pub fn erase(&self, selector: &Erase) -> Result<u64> {
        let is_chosen = |session: Option<&String>, sender: Option<&String>| match selector {
            Erase::Session(key) => session == Some(key),
            Erase::Sender(id) => sender == Some(id),
            Erase::Before(_) => false,
        };
        let is_older =
            |hold: &Hold| matches!(selector, Erase::Before(time) if hold.created.as_millisecond() < *time);
        self.holds.withdraw(&self.recorder, |hold| {
            is_older(hold) || is_chosen(hold.session.as_ref(), hold.sender.as_ref())
        })?;
        self.sessions
            .forget(&self.recorder, |session, origin| is_chosen(Some(session), origin.sender.as_ref()))?;
        self.grants.end(&self.recorder, |session, sender| is_chosen(Some(session), sender))?;
        let mut batch = Batch::new();
        let _erasing = self.behaviour.before_erasure(&mut batch, &is_chosen);
        self.histories.erase(&mut batch, selector);
        self.mail.erase(&mut batch, selector);
        self.tasks.erase(&mut batch, selector);
        self.recorder.commit_later(batch)?;
        self.undo.erase(selector)?;
        self.reviews.erase(&self.recorder, selector)?;
        self.recorder.erase(selector).inspect(|_| self.scripts.forget())
    }

    /// `cause` is words that follow "a call".
    pub fn alarm(&self, cause: &str, call: &Call) -> Result<()> {
        alarms::raise(&self.recorder, cause, call).inspect(|()| self.listeners.tell(&Event::Alarmed))
    }

    pub fn alarms(&self) -> Result<Vec<Alarm>> {
        alarms::standing(&self.recorder)
    }

    pub fn dismiss_alarms(&self, by: &str) -> Result<usize> {
        alarms::dismiss(&self.recorder, by).inspect(|_| self.listeners.tell(&Event::Alarmed))
    }

    /// Notices edits and expiries that no call has brought to light. `site` is the clients as they are now.
    pub fn keep_up(&self, site: Site) -> Result<()> {
        self.rules.reload(&self.recorder, Some(site))?;
        self.grants.end(&self.recorder, |_, _| false)?;
        self.gates.keep_up(&self.recorder)?;
        self.running.prune(&self.recorder)?;
        self.histories.prune(&self.recorder)?;
        self.sessions.prune();
        self.settings(|settings| self.pace.prune(&settings.containment));
        self.lift_what_is_over()?;
        self.mail.expire(&self.recorder)?;
        self.tasks.prune(&self.recorder)?;
        self.holds.expire(&self.recorder)
    }

    /// Fetches the deny lists whose time has come. It waits for the network.
    pub fn refresh_lists(&self) {
        self.settings(|settings| self.lists.follow(&settings.deny_lists));
        self.lists.download_due();
    }

    pub(crate) fn rules_for(&self, trace: &Trace) -> fault::Result<Arc<Rules>> {
        let rules = self.current_rules()?;
        if trace.overlay.is_empty() {
            Ok(rules)
        } else {
            self.rules.with_overlay(&self.recorder, &trace.overlay)
        }
    }

    pub(crate) fn current_rules(&self) -> Result<Arc<Rules>> {
        let rules = self.rules.current(&self.recorder)?;
        self.lists.follow(&rules.policy.settings.deny_lists);
        Ok(rules)
    }

    /// Adds a `[[device]]` table to the settings until the daemon ends, in the place of any earlier one. It may be empty.
    pub fn attach_device(&self, table: &str) -> Result<()> {
        self.rules.attach(&self.recorder, table)
    }

    /// Reads the settings as they were last loaded.
    pub fn settings<T>(&self, read: impl FnOnce(&Settings) -> T) -> T {
        read(&self.rules.last().policy.settings)
    }

    /// How many of the user's rules are in force, and why the files on disk are not, if so.
    pub fn rules(&self) -> Result<(usize, Option<String>)> {
        self.current_rules().map(|rules| (rules.policy.rule_count(), rules.problem.clone()))
    }

    /// The text of the hub's profile that is in force.
    pub fn profile(&self) -> Result<Option<String>> {
        Ok(self.current_rules()?.sources.team.clone())
    }

    pub fn places(&self) -> Places {
        self.rules.last().site.places.clone()
    }

    pub fn lists(&self) -> Vec<ListStatus> {
        self.lists.status()
    }

    /// Brings the record up to date for a reader: edits to the rules, expiries, and deferred entries.
    pub fn flush(&self) -> Result<()> {
        self.current_rules()?;
        self.holds.expire(&self.recorder)?;
        self.recorder.flush()
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }
}
