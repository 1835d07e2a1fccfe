//! What each request does.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use creel_guard::{Answer, AnswerError, Guard, Hold, Home, Permit, Standing, Trace, kind, mask_links};
use creel_policy::Call;
use creel_store::Erase;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::protocol::Report;
use super::{Answered, DaemonStatus, Erasure, Request};
use crate::behaviour::Narrator;
use crate::binary;
use crate::credentials::stray_tables;
use crate::http::{Access, Changes, HttpServer, Verification};
use crate::intaris::{self, Intaris};
use crate::mcp::Vouchers;
use crate::notify::Notifiers;
use crate::openclaw::{
    Newsroom, Permits, Receivers, Remarks, Skills, Wiring, ensure_gateway, ensure_owner, heed_prompt,
    is_hosted, prints_command_output, results,
};

pub struct Door {
    pub guard: Guard,
    pub(super) receivers: Receivers,
    pub(super) remotes: super::remote::Remotes,
    pub(super) permits: Permits,
    pub(super) skills: Skills,
    pub(crate) remarks: Remarks,
    pub(crate) permitted: crate::hooks::Permitted,
    pub(crate) newsroom: Arc<Newsroom>,
    /// Once for each connection that has checked in, with whether its plugin is of this version.
    pub(super) checked_in: Mutex<Vec<(u32, bool)>>,
    pub(crate) vouchers: Vouchers,
    pub(crate) home: Home,
    pub(crate) access: Access,
    pub(crate) intaris: Intaris,
    pub(crate) notifiers: Notifiers,
    pub(crate) proxy: crate::mcp::proxy::Proxy,
    pub(crate) changes: Changes,
    pub(crate) devices: crate::devices::Devices,
    pub(crate) dispatcher: crate::dispatch::Dispatcher,
    pub(crate) hub: crate::hub::Link,
    pub(crate) narrator: Narrator,
    pub(crate) watch: crate::brain::Watch,
    pub(crate) verification: Verification,
    build: String,
    /// The address that was asked for, and what came of that.
    http: Mutex<Option<(SocketAddr, Result<HttpServer, String>)>>,
}

impl Door {
    pub fn open(home: &Home) -> creel_store::Result<Arc<Self>> {
        let guard = Guard::open(home, Wiring::read(home).site())?;
        let newsroom = Arc::<Newsroom>::default();
        let publishing = newsroom.clone();
        guard.listen(move |event| publishing.publish(event));
        let door = Arc::new(Self {
            newsroom,
            remarks: Remarks::default(),
            permitted: Default::default(),
            access: Access::open(guard.recorder())?,
            intaris: Intaris::open(guard.recorder())?,
            notifiers: Notifiers::open(home, &guard)?,
            watch: crate::brain::Watch::open(&guard)?,
            guard,
            proxy: Default::default(),
            changes: Changes::default(),
            devices: crate::devices::Devices::new(home),
            dispatcher: Default::default(),
            hub: Default::default(),
            narrator: Narrator::default(),
            verification: Verification::default(),
            receivers: Receivers::default(),
            remotes: Default::default(),
            permits: Permits::default(),
            skills: Skills::default(),
            checked_in: Mutex::default(),
            vouchers: Vouchers::default(),
            home: home.clone(),
            build: binary::build(),
            http: Mutex::default(),
        });
        door.devices.serve(&door);
        door.guard.host_reviews(Arc::<Self>::downgrade(&door));
        Ok(door)
    }

    /// Serves HTTP where the settings say. A port that is taken does not stop calls from being checked.
    pub fn follow_listen(self: &Arc<Self>) {
        let (wanted, mut http) = (self.guard.settings(|settings| settings.listen), self.http.lock());
        if !matches!(&*http, Some((address, Ok(_))) if *address == wanted) {
            let fix = "set `listen` in creel.toml to another address";
            *http = Some((
                wanted,
                HttpServer::start(wanted, self.clone())
                    .map_err(|error| format!("cannot listen on {wanted}: {error}; {fix}")),
            ));
        }
    }

    /// Whether that OpenClaw's Gateway runs, and has its calls checked.
    pub(crate) fn guards(&self, install: &crate::openclaw::Install) -> bool {
        install.gateway().is_some_and(|pid| self.checked_in.lock().iter().any(|(own, _)| *own == pid))
    }

    pub(super) fn port(&self) -> Option<u16> {
        Some(self.http.lock().as_ref()?.1.as_ref().ok()?.address.port())
    }

    /// Where links should lead: `public-url`, or else the HTTP address. It ends with no slash.
    pub(crate) fn url(&self) -> Option<String> {
        self.guard.settings(|settings| settings.public_url.clone()).or_else(|| self.local_url().ok())
    }

    pub(crate) fn local_url(&self) -> Result<String> {
        match &*self.http.lock() {
            Some((_, Ok(HttpServer { address, .. }))) => {
                let ip = Some(address.ip()).filter(|ip| !ip.is_unspecified());
                let ip = ip.unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
                Ok(format!("http://{}", SocketAddr::new(ip, address.port())))
            }
            Some((_, Err(problem))) => bail!("{problem}"),
            None => bail!("the daemon is not running; run `creel start`"),
        }
    }

    /// A link that logs the owner in, on this machine and at any `public-url`.
    fn login_link(self: &Arc<Self>, name: String) -> Result<(String, Option<String>)> {
        self.guard.rules()?;
        self.follow_listen();
        let (local, code) = (self.local_url()?, self.access.logins.mint_link(name)?);
        let link = |url: &String| format!("{url}/login/{code}");
        Ok((link(&local), self.url().filter(|url| *url != local).as_ref().map(link)))
    }

    /// Answers a request that belongs to no connection. `asker` is the process that made it.
    pub fn handle(self: &Arc<Self>, request: Request, asker: Option<u32>) -> Result<Value> {
        if matches!(
            request,
            Request::Answer { .. }
                | Request::Contain(_)
                | Request::Gate { .. }
                | Request::Lift { .. }
                | Request::ClearMarks { .. }
                | Request::Behaviour(_)
                | Request::Dispatch(_)
                | Request::Dismiss { .. }
                | Request::Forget { .. }
                | Request::Erase(_)
                | Request::Undo(_)
                | Request::RotateKey
                | Request::TestNotifiers(_)
                | Request::TestReviewer
                | Request::LogIn { .. }
                | Request::CreateToken { .. }
                | Request::RevokeToken { .. }
                | Request::Tokens
        ) {
            ensure_owner(&self.home, asker)?;
        }
        if matches!(
            request,
            Request::Prompt(_)
                | Request::Spoken(_)
                | Request::Inbox { .. }
                | Request::Owners(_)
                | Request::SessionEnded(_)
                | Request::Spawned { .. }
        ) {
            ensure_gateway(asker)?;
        }
        let (guard, recorder) = (&self.guard, self.guard.recorder());
        Ok(match request {
            Request::Outcome(report) => json!(self.report(*report)?),
            Request::Unchecked(call) => json!(guard.audit(&call, None)?),
            Request::Environment(lines) => json!(guard.note_environment(&lines)),
            Request::Mask { tool, call_id, result } => {
                let (masked, remarks) = self.take_result(&tool, &call_id, &result, true)?;
                json!(results::with_remarks(masked.as_ref().unwrap_or(&result), remarks).or(masked))
            }
            Request::Prompt(said) | Request::Reply(said) if self.is_review(&said) => Value::Null,
            Request::Prompt(said) => {
                let heeded = heed_prompt(guard, &said.text, said.session.as_ref(), said.sender.as_ref());
                guard.hear(kind::PROMPT, said)?;
                json!(heeded?)
            }
            Request::Spoken(spoken) => json!(spoken.obey(guard)?),
            Request::Owners(owners) => json!(guard.note_owners(&owners)?),
            Request::SessionEnded(session) => json!(guard.end_session(&session)?),
            Request::Reply(said) => json!(guard.hear(kind::REPLY, said)?),
            Request::Spawned { session, parent } => json!(guard.spawned(&session, parent)?),
            Request::RunTool { tool, params } => self.run_tool(&tool, params)?,
            Request::Inbox { session, run_id, is_passing } => {
                json!(self.inbox(&session, &run_id, is_passing)?)
            }
            Request::Undo(order) => self.obey_undo(order)?,
            Request::Dispatch(order) => self.obey(order)?,
            Request::OfferServers => {
                let mut wiring = Wiring::lock(&self.home)?;
                // What setup has just wired is protected before it says so.
                guard.keep_up(wiring.site())?;
                self.follow_listen();
                json!(self.offer_servers(&mut wiring, ensure_owner(&self.home, asker).is_ok())?)
            }
            Request::Skills(folders) => json!(self.skills.note_folders(folders)),
            Request::Unconfined(call) => {
                json!(guard.alarm("ran without passing Creel's sandbox", &call)?)
            }
            Request::Entered(ticket, enforced, supervisor) => {
                json!(guard.entered(*ticket, &enforced, supervisor)?)
            }
            Request::Denied(ticket, denial) => json!(guard.denied(&ticket, &denial)?),
            Request::AskAbout(ticket, denials) => json!(guard.ask_about(&ticket, &denials)?),
            Request::Openings => json!(guard.openings()),
            Request::Forget { id, by } => json!(guard.forget(&id, &by)?),
            Request::Status => json!(self.status()),
            Request::Holds => {
                let mut holds = guard.holds();
                // An agent may list the holds, but not read other conversations.
                if !holds.is_empty() && ensure_owner(&self.home, asker).is_err() {
                    holds.iter_mut().for_each(Hold::blank);
                }
                json!(holds)
            }
            Request::Flush => json!(guard.flush()?),
            Request::Gates => json!(guard.rules().map(|_| guard.gate_statuses(None))?),
            Request::Gate { order, by } => json!(guard.order_gates(&order, &by, "cli")?),
            Request::DeviceTools => json!(self.device_tools()),
            Request::BrainStats => json!(self.brain_stats()?),
            Request::Marks => json!(guard.marks()),
            Request::ClearMarks { session, by } => {
                guard.flush()?;
                let is_marked = guard.marks().iter().any(|marked| marked.session == session);
                ensure!(
                    is_marked || recorder.index().session(&session)?.is_some(),
                    "no session has that key; `creel session marks` lists the marked ones"
                );
                json!(guard.clear_marks(&session, &by, "cli")?)
            }
            Request::Behaviour(inquiry) => json!(self.inquire(inquiry)?),
            Request::Containments => json!(guard.containments()),
            Request::Contain(containment) => json!(guard.contain(containment)?),
            Request::Lift { session, by } => json!(guard.lift(session.as_deref(), &by, "cli")?),
            Request::Answer { id, approve, note, by, scope } => {
                let answer = Answer { approved: approve, by, via: "cli".into(), note, scope };
                let (hold, waiting) = self.answer(&id, answer, Standing::Admin)?;
                json!(Answered { hold, waiting })
            }
            Request::Dismiss { by } => json!(guard.dismiss_alarms(&by)?),
            Request::Erase(Erasure::Before(time)) => json!(self.erase(&Erase::Before(time))?),
            Request::Erase(Erasure::Session(session)) => json!(self.erase(&Erase::Session(session))?),
            Request::Erase(Erasure::Sender(sender)) => json!(self.erase(&Erase::Sender(sender))?),
            Request::TestNotifiers(name) => json!(self.test_notifiers(name.as_deref())?),
            Request::TestReviewer => json!(guard.rules().map(|_| guard.test_reviewer())?),
            Request::RotateKey => json!(recorder.rotate_key()?),
            Request::LogIn { by } => json!(self.login_link(by)?),
            Request::CreateToken { role, name, by } => {
                json!(self.access.tokens.create(recorder, role, name, &by)?)
            }
            Request::RevokeToken { which, by } => json!(self.access.tokens.revoke(recorder, &which, &by)?),
            Request::Tokens => json!(self.access.tokens.list()),
            Request::CheckIn { .. }
            | Request::Alive
            | Request::Decide(_)
            | Request::Release { .. }
            | Request::Within(_)
            | Request::Hook(_)
            | Request::Device(_)
            | Request::UseDevice(_)
            | Request::Think(_)
            | Request::Launch(_)
            | Request::StartChild { .. }
            | Request::Route { .. } => {
                bail!("that request needs a connection")
            }
        })
    }

    /// Adds what the daemon knows of a call that a client is about to make.
    pub(crate) fn complete(&self, call: &mut Call) {
        call.receiver = self.receivers.of(call);
        self.proxy.annotate(call);
    }

    /// For a call that its client may now make.
    pub(crate) fn note_permit(&self, permit: &Permit, call: &Call, trace: &Trace) {
        self.receivers.typed(call);
        self.newsroom.note_permit(permit, call);
        self.remarks.keep(trace.call_id.as_ref(), permit);
    }

    /// For a result, as JSON text, on its way to the model. Gives it masked, if that differs, and remarks to put beside it.
    pub(crate) fn take_result(
        &self,
        tool: &str,
        call_id: &str,
        result: &str,
        is_local: bool,
    ) -> Result<(Option<String>, Vec<String>)> {
        let (guard, is_own) = (&self.guard, |id: &str| results::is_within(id, call_id));
        // Any result uses up its call's leave to show a credential, since some providers reuse ids.
        let masked = guard.mask(if is_local && prints_command_output(tool) { result } else { "" }, call_id);
        let masked = mask_links(masked.as_deref().unwrap_or(result)).or(masked);
        guard.record_output(tool, is_own, || results::shown(result))?;
        let warning = guard.take_result(is_own, || results::text_of(result))?;
        Ok((masked, self.remarks.take(call_id).into_iter().chain(warning).collect()))
    }

    pub(crate) fn await_review(&self, hold: &str, patience: Duration) {
        let started = Instant::now();
        while self.guard.is_in_review(hold) && started.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// As [`Guard::answer`]. A client that polls counts as waiting.
    pub(crate) fn answer(
        &self,
        id: &str,
        answer: Answer,
        standing: Standing,
    ) -> Result<(Hold, bool), AnswerError> {
        let (hold, waiting) = self.guard.answer(id, answer, standing)?;
        let waiting = waiting || intaris::is_polled(&hold);
        Ok((hold, waiting))
    }

    fn erase(&self, selector: &Erase) -> creel_store::Result<u64> {
        self.intaris.erase(self.guard.recorder(), selector)?;
        self.devices.chronicle()?.erase(selector)?;
        self.guard.erase(selector)
    }

    fn report(
        &self,
        Report { mut outcome, ran, checked, started, is_deferred }: Report,
    ) -> creel_store::Result<()> {
        outcome.decision.filter(|_| !is_deferred).inspect(|decision| self.permits.discard(*decision));
        outcome.decision.inspect(|decision| self.proxy.permits.discard(*decision));
        outcome.is_still_running = started.is_some() || is_deferred;
        if let Some((id, params)) = started {
            self.receivers.started(&id, &params);
        }
        if let Some(ran) = ran.filter(|ran| !is_hosted(&ran.tool)) {
            self.guard.audit(&ran, checked.as_ref())?;
        }
        self.guard.outcome(outcome)
    }

    pub(crate) fn status(self: &Arc<Self>) -> DaemonStatus {
        let stored = self
            .guard
            .rules()
            .and_then(|rules| Ok((rules, self.guard.alarms()?, self.guard.recorder().health()?)));
        let record_problem = stored.as_ref().err().map(ToString::to_string);
        let ((rules, settings_problem), alarms, ()) = stored.unwrap_or_default();
        self.follow_listen();
        self.follow_notifiers();
        self.follow_servers();
        // A record that cannot be written is reported above.
        let _ = self.follow_hub();
        let notifiers = self.notifiers.status(&self.guard);
        let http = self.http.lock();
        let http = http.as_ref().map(|(_, server)| server.as_ref());
        DaemonStatus {
            pid: std::process::id(),
            build: self.build.clone(),
            url: http.and_then(Result::ok).map(|server| format!("http://{}", server.address)),
            http_problem: http.and_then(Result::err).cloned(),
            mode: self.guard.settings(|settings| settings.mode),
            profile: self.guard.settings(|settings| settings.sandbox.profile),
            is_filtered: self.guard.settings(|settings| settings.sandbox.is_filtered()),
            ability: self.guard.ability(),
            rules,
            settings_problem,
            record_problem,
            lists: self.guard.lists(),
            holds: self.guard.holds().len(),
            alarms,
            notifiers,
            notes: [
                self.version_notes(),
                self.proxy.notes(self),
                self.guard.settings(|settings| stray_tables(&self.home, settings)),
            ]
            .concat(),
            reviewer: self.guard.reviewer_status(),
            watch: self.watch_status(),
            hub: self.hub_status(),
            containments: self.guard.containments(),
            intaris_sessions: intaris::open_sessions(self),
            device_notes: self.device_statuses().iter().flat_map(|device| device.notes()).collect(),
            remotes: self.remotes.status(),
            checked_in: self.checked_in.lock().iter().map(|(pid, _)| *pid).collect(),
        }
    }

    fn version_notes(&self) -> Vec<String> {
        let checked_in = self.checked_in.lock().clone();
        let outdated =
            checked_in.iter().find(|(pid, _)| !checked_in.contains(&(*pid, true))).map(|(pid, _)| {
                format!("the Gateway (process {pid}) runs the plugin of another version of Creel; restart it")
            });
        let replaced = (binary::build() != self.build).then(|| {
            format!("{} was replaced after the daemon started; run `creel setup`", binary::path().display())
        });
        replaced.into_iter().chain(outdated).collect()
    }
}
