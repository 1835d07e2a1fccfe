//! The pipeline that every door calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_effects::{Places, Question};
use creel_policy::{AskRoute, Call, Decision, Finding, Mode, Origin, Ruling, Settings, Verdict};
use creel_record::redact_text;
use creel_store::{Batch, Erase, Receipt, Recorder, Result};
use parking_lot::Mutex;
use serde_json::json;

use crate::confine::Tried;
use crate::containment::Containments;
use crate::disk::Consulted;
use crate::entries::{Fate, Judged, body, kind, redacted};
use crate::events::Listeners;
use crate::grants::Grants;
use crate::hold::shown;
use crate::holds::{Holds, MAX_HOLDS, Turn, Waited};
use crate::lists::DenyLists;
use crate::metrics::Metrics;
use crate::openings::Openings;
use crate::pace::Pace;
use crate::rules::{LiveRules, Rules};
use crate::running::Running;
use crate::scripts::Scripts;
use crate::secrets::Secrets;
use crate::sessions::{self, Sessions};
use crate::{
    Alarm, Answer, Event, Hold, Home, ListStatus, Opening, Outcome, Said, Site, Trace, Waiter, alarms, fault,
};

pub struct Guard {
    recorder: Recorder,
    pub(crate) rules: LiveRules,
    pub(crate) lists: DenyLists,
    pub(crate) openings: Openings,
    pub(crate) ability: Mutex<Option<Tried>>,
    pub(crate) holds: Holds,
    pub(crate) grants: Grants,
    pub(crate) containments: Containments,
    pub(crate) metrics: Metrics,
    pub(crate) pace: Pace,
    pub(crate) running: Running,
    pub(crate) listeners: Arc<Listeners>,
    pub(crate) sessions: Sessions,
    scripts: Scripts,
    secrets: Secrets,
}

pub enum Admission {
    Permit(Permit),
    Refusal(Refusal),
    /// The call may [`Guard::wait`] for the answer.
    Held(Box<Hold>),
}

/// Proof that a decision on disk allows one call. Only a synced commit makes one.
pub struct Permit {
    receipt: Receipt,
    /// Its sandbox is made from these.
    pub(crate) decision: Decision,
    pub(crate) rules: Arc<Rules>,
    /// A person's, if the call was held.
    pub answer: Option<Answer>,
}

/// What the model is told.
pub struct Refusal(pub String);

impl Permit {
    /// The number of the entry that holds the decision.
    pub fn decision(&self) -> u64 {
        self.receipt.first_seq()
    }
}

impl Guard {
    pub fn open(home: &Home, site: Site) -> Result<Self> {
        let recorder = Recorder::open(&home.folder)?;
        let (rules, lists) = (LiveRules::open(home, site, &recorder)?, DenyLists::new(home));
        lists.follow(&rules.last().policy.settings.deny_lists);
        let listeners = Arc::<Listeners>::default();
        Ok(Self {
            holds: Holds::open(&recorder, listeners.clone())?,
            grants: Grants::open(&recorder)?,
            containments: Containments::open(&recorder)?,
            metrics: Metrics::new(&listeners),
            pace: Pace::default(),
            running: Running::open(&recorder)?,
            listeners,
            sessions: Sessions::open(&recorder)?,
            openings: Openings::open(&recorder)?,
            ability: Mutex::default(),
            scripts: Scripts::default(),
            secrets: Secrets::default(),
            rules,
            lists,
            recorder,
        })
    }

    /// Decides and records. It fills in who is behind the call.
    pub fn admit(&self, call: &mut Call, trace: &Trace) -> Admission {
        self.try_admit(call, trace).unwrap_or_else(|error| {
            Admission::Refusal(Refusal(format!("Creel refused this call because {error}. Tell the owner.")))
        })
    }

    fn try_admit(&self, call: &mut Call, trace: &Trace) -> fault::Result<Admission> {
        let started = Instant::now();
        if let Some(session) = &call.session {
            let told = sessions::Origin {
                parent: call.parent.take(),
                sender: call.sender.take(),
                channel: call.channel.take(),
                run_id: trace.run_id.clone(),
                asked: None,
            };
            sessions::Origin { parent: call.parent, sender: call.sender, channel: call.channel, .. } =
                self.sessions.meet(&self.recorder, session, told)?;
        }
        let rules = self.rules_for(trace)?;
        call.restraint = self.restrain(call, trace)?;
        let judged = self.judge(&rules, call, trace)?;
        let (ruling, settings) = (&judged.decision.ruling, &rules.policy.settings);
        let only_observes = settings.mode == Mode::Observe && ruling.origin != Origin::Locked;
        let admitted = match ruling.verdict {
            Verdict::Ask if !only_observes && !self.is_agreed(&judged) => self.ask(&judged, &rules)?,
            Verdict::Deny if !only_observes => {
                self.recorder.commit(judged.batch(Fate::Refused, None))?;
                Err(refusal("Creel refused this call", &judged, ""))
            }
            _ => Ok((self.recorder.commit(judged.batch(Fate::Permitted, None))?, None)),
        };
        self.metrics.count(ruling, admitted.as_ref().err(), started);
        let ((receipt, answer), decision) = match admitted {
            Ok(permitted) => (permitted, judged.decision),
            Err(stopped) => return Ok(stopped),
        };
        [&call.workspace].into_iter().chain(&call.folder).for_each(|folder| self.secrets.note_folder(folder));
        if let Some(id) = trace.call_id.as_ref().filter(|_| decision.shows_credential()) {
            self.secrets.note_revealing(id.clone());
        }
        if let Some(session) = call.session.as_ref().filter(|_| decision.stops().any(is_about_confinement)) {
            self.sessions.trust(session);
        }
        Ok(Admission::Permit(Permit { receipt, decision, rules, answer }))
    }

    /// Whether an earlier answer covers all that the rules ask about.
    fn is_agreed(&self, Judged { call, trace, decision, .. }: &Judged<'_>) -> bool {
        let is_trusted = call.session.as_ref().is_some_and(|session| self.sessions.is_trusted(session));
        let is_covered = |stop: &Finding| match is_about_confinement(stop) {
            true => is_trusted,
            false => trace.is_agreed && stop.effect.script.is_none(),
        };
        let is_whole = decision.stops().any(|stop| stop.ruling.as_ref() == Some(&decision.ruling));
        call.wants.is_none() && is_whole && decision.stops().all(is_covered)
    }

    /// The verdict alone, with nothing recorded.
    pub(crate) fn preview(&self, call: &Call, trace: &Trace) -> fault::Result<Decision> {
        let rules = self.rules_for(trace)?;
        Ok(rules.policy.decide(call, rules.site.machine(&self.lists)))
    }

    /// Moves a permit to the command as it is really started, if the rules stop nothing new in that.
    pub fn transfer(&self, permit: &mut Permit, call: &Call, trace: &Trace) -> fault::Result<bool> {
        let decision = self.preview(call, trace)?;
        let fits = !has_more_stops(&decision, &permit.decision);
        if fits {
            permit.decision = decision;
        }
        Ok(fits)
    }

    /// Records a contact that a setting or an earlier answer allows.
    pub(crate) fn note_contact(&self, call: &Call, trace: &Trace) -> fault::Result<()> {
        let rules = self.rules_for(trace)?;
        self.recorder.commit(self.judge(&rules, call, trace)?.batch(Fate::Permitted, None))?;
        Ok(())
    }

    fn judge<'a>(&self, rules: &'a Rules, call: &'a Call, trace: &'a Trace) -> Result<Judged<'a>> {
        let consulted = Consulted::new(&self.lists);
        let decision = rules.policy.decide(call, rules.site.machine(&consulted));
        let mut facts = consulted.answers();
        for (_, _, text) in facts.iter_mut().filter(|(question, ..)| *question == Question::Script) {
            *text = self.scripts.keep(&self.recorder, text, call)?;
        }
        Ok(Judged { call, trace, decision, policy: &rules.hash, facts })
    }

    fn ask(
        &self,
        judged: &Judged<'_>,
        rules: &Rules,
    ) -> Result<std::result::Result<(Receipt, Option<Answer>), Admission>> {
        const DENIED: &str = "Creel asked a person, who denied this call";
        let (call, machine) = (judged.call, rules.site.machine(&self.lists));
        let opening = call.wants.as_ref().and_then(|wants| self.openings.answer_to(wants, &call.workspace));
        let remembered = opening.map(|Opening { id, approved, .. }| (id, approved));
        let granted = || {
            let grants = self.grants.of(call.session.as_ref()?);
            let allows = |tables: &str| {
                rules
                    .policy
                    .decide_with(tables, call, machine)
                    .is_ok_and(|with| with.ruling.verdict == Verdict::Allow)
            };
            grants.into_iter().find(|grant| allows(&grant.rules)).map(|grant| (grant.id, true))
        };
        if let Some((id, approved)) = remembered.or_else(granted) {
            let receipt = self
                .recorder
                .commit(judged.batch(if approved { Fate::Permitted } else { Fate::Refused }, Some(&id)))?;
            return Ok(if approved { Ok((receipt, None)) } else { Err(refusal(DENIED, judged, "")) });
        }
        let make = || Hold {
            asked: self.sessions.asked(call.session.as_deref()),
            // A rule is no place for a secret.
            proposal: rules.policy.proposal(call, machine).filter(|tables| redact_text(tables) == *tables),
            ..Hold::new(judged, rules.policy.settings.holds.expire_after)
        };
        Ok(Err(match self.holds.present(&self.recorder, judged, make)? {
            Turn::Answered(answer, receipt) if answer.approved => return Ok(Ok((receipt, Some(answer)))),
            Turn::Answered(answer, _) => refusal(DENIED, judged, &answer.remark()),
            Turn::Pending(hold) => Admission::Held(hold),
            Turn::Full => refusal(
                "Creel refused this call",
                judged,
                &format!(" It cannot ask, since {MAX_HOLDS} holds are waiting."),
            ),
        }))
    }

    /// Waits for a held call's answer, of which `waited` has passed already, and then admits it afresh.
    pub fn wait(
        &self,
        mut hold: Hold,
        call: &mut Call,
        trace: &Trace,
        waited: Duration,
        waiter: &Waiter,
    ) -> std::result::Result<Permit, Refusal> {
        let until = Instant::now() + self.settings(|settings| settings.holds.wait).saturating_sub(waited);
        loop {
            let Hold { id, rule, reason, .. } = &hold;
            let who = match hold.route {
                AskRoute::Team => "An approver must answer it, in Creel's console".to_owned(),
                _ => format!(
                    "The owner can answer with `/creel approve {id}` here, in Creel's console, or with `creel approve {id}`"
                ),
            };
            let answer = match self.holds.wait(&self.recorder, &hold, until, waiter) {
                Waited::Answered(answer) => answer,
                Waited::Expired => {
                    return Err(Refusal(format!(
                        "Creel denied this call: hold {id} (rule `{rule}`) expired unanswered. {reason}"
                    )));
                }
                Waited::Unanswered => {
                    return Err(Refusal(format!(
                        "Creel is holding this call for a person's approval, and it is still pending (hold {id}, rule `{rule}`). \
                         {reason} {who}. You will be told, and can then send the identical call again. Go on with other work \
                         meanwhile, and do not try the same thing another way."
                    )));
                }
            };
            match self.admit(call, trace) {
                Admission::Permit(permit) => {
                    return Ok(Permit { answer: permit.answer.or(answer), ..permit });
                }
                Admission::Refusal(refusal) => return Err(refusal),
                Admission::Held(again) => hold = *again,
            }
        }
    }

    /// Ends a wait. With `withdraws`, the hold goes too, unless another call waits on it.
    pub fn release(&self, waiter: &Waiter, withdraws: bool) {
        self.holds.release(waiter, withdraws);
    }

    /// `listener` is called with locks held, so it may only hand the event on.
    pub fn listen(&self, listener: impl Fn(&Event) + Send + Sync + 'static) {
        self.listeners.add(Box::new(listener));
    }

    /// The conversation under this key is over, and with it what was approved for the session.
    pub fn end_session(&self, session: &str) -> Result<()> {
        self.grants.end(&self.recorder, |own| own == session)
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

    /// Records a prompt or a reply.
    pub fn hear(&self, kind: &str, mut said: Said) -> Result<()> {
        match (&said.session, kind) {
            (Some(session), kind::PROMPT) => {
                let told = sessions::Origin {
                    parent: None,
                    sender: said.sender.take(),
                    channel: said.channel.take(),
                    run_id: said.run_id.clone(),
                    asked: self.settings(|settings| settings.record.conversations).then(|| shown(&said.text)),
                };
                sessions::Origin { sender: said.sender, channel: said.channel, .. } =
                    self.sessions.meet(&self.recorder, session, told)?;
            }
            (session, _) => said.sender = said.sender.or_else(|| self.sessions.sender(session.as_deref())),
        }
        if !self.current_rules()?.policy.settings.record.conversations {
            return Ok(());
        }
        self.note(kind, said.session.as_deref(), json!(said))
    }

    pub fn spawned(&self, session: &str, parent: String) -> Result<()> {
        self.sessions
            .meet(&self.recorder, session, sessions::Origin { parent: Some(parent), ..Default::default() })
            .map(drop)
    }

    pub fn outcome(&self, mut outcome: Outcome) -> Result<()> {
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
        self.grants.end(&self.recorder, |session| is_chosen(Some(&session.into()), None))?;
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
        self.grants.end(&self.recorder, |_| false)?;
        self.running.prune(&self.recorder)?;
        self.settings(|settings| self.pace.prune(&settings.containment));
        self.lift_what_is_over()?;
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

    /// Reads the settings as they were last loaded.
    pub fn settings<T>(&self, read: impl FnOnce(&Settings) -> T) -> T {
        read(&self.rules.last().policy.settings)
    }

    /// How many of the user's rules are in force, and why the files on disk are not, if so.
    pub fn rules(&self) -> Result<(usize, Option<String>)> {
        self.current_rules().map(|rules| (rules.policy.rule_count(), rules.problem.clone()))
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

fn refusal(what: &str, Judged { call, decision, .. }: &Judged<'_>, more: &str) -> Admission {
    let (Ruling { rule, instead, .. }, reason) = (&decision.ruling, &decision.reason);
    let what = if call.wants.is_some() { what.trim_end_matches(" call") } else { what };
    Admission::Refusal(Refusal(format!("{what} (rule `{rule}`). {reason}{more} Instead: {instead}")))
}

fn has_more_stops(after: &Decision, before: &Decision) -> bool {
    let is_new = |stop: &Finding| before.stops().all(|known| known.effect.action != stop.effect.action);
    after.stops().any(is_new) || after.ruling.verdict > before.ruling.verdict
}

fn is_about_confinement(stop: &Finding) -> bool {
    stop.ruling.as_ref().is_some_and(Ruling::is_about_confinement)
}
