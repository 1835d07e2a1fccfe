//! The daemon's state around the guard, which every door shares.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use creel_guard::{Answer, AnswerError, Guard, Hold, Home, Permit, Standing, Trace, mask_links};
use creel_policy::Call;
use parking_lot::Mutex;

use super::LoginLinks;
use crate::behaviour::Narrator;
use crate::binary;
use crate::http::{Access, Changes, HttpServer, Verification};
use crate::intaris::{self, Intaris};
use crate::mcp::Vouchers;
use crate::notify::Notifiers;
use crate::openclaw::{
    Newsroom, Permits, Receivers, Remarks, Skills, Wiring, prints_command_output, results,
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
    pub(super) build: String,
    /// The address that was asked for, and what came of that.
    pub(super) http: Mutex<Option<(SocketAddr, Result<HttpServer, String>)>>,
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

    pub(super) fn login_link(self: &Arc<Self>, name: String) -> Result<LoginLinks> {
        self.guard.rules()?;
        self.follow_listen();
        let (local, [code, own_code]) = (self.local_url()?, self.access.logins.mint_link(name)?);
        let link = |url: &str, code: &str| format!("{url}/login/{code}");
        let public = self.url().filter(|url| *url != local).map(|url| link(&url, &code));
        Ok(LoginLinks { local: link(&local, &code), public, for_browser: link(&local, &own_code) })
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
}
