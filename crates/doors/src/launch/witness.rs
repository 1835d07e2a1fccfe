//! A sandbox's line to the daemon.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use creel_effects::{Host, Scope, visible};
use creel_guard::{Home, Outcome, Ticket};
use creel_policy::confine::{Confinement, Denial, Enforced, Route, Wanted};
use creel_sandbox::{Ending, Running, Witness};
use parking_lot::Mutex;
use rustix::process::{Signal, kill_current_process_group};

use crate::socket::{Client, Request, Response};

/// Of one command's different denials, this many are recorded, and this many shown.
const MAX_RECORDED: usize = 200;
const MAX_SHOWN: usize = 10;
/// A program that fills a cache would otherwise use those up.
const MAX_PER_FOLDER: usize = 4;
/// A host is judged, resolved and recorded again after this.
const ROUTE_LIFE: Duration = Duration::from_mins(1);
const MAX_ROUTES: usize = 1024;
/// A daemon that is restarted is back within this.
const RESTART_PATIENCE: Duration = Duration::from_secs(3);

/// What is told to whoever reads the command's output.
#[derive(Default)]
pub struct Telling {
    /// Routine denials too.
    pub all_denials: bool,
    /// The sandbox itself, before the command starts.
    pub sandbox: bool,
    /// Takes the place of standard error.
    pub file: Option<File>,
}

pub(super) struct Link {
    home: Home,
    ticket: Ticket,
    telling: Telling,
    reports_outcome: bool,
    /// The command ends when the daemon does.
    pub(super) is_tethered: bool,
    started: Instant,
    /// For reports. A question gets a connection of its own, since it may wait.
    daemon: Mutex<Client>,
    denials: Mutex<Vec<Denial>>,
    routes: Mutex<HashMap<(String, u16), (Instant, Route)>>,
}

impl Link {
    pub(super) fn new(
        home: Home,
        daemon: Client,
        ticket: Ticket,
        telling: Telling,
        reports_outcome: bool,
    ) -> Self {
        let (denials, routes) = Default::default();
        Self {
            home,
            ticket,
            telling,
            reports_outcome,
            is_tethered: false,
            started: Instant::now(),
            daemon: daemon.into(),
            denials,
            routes,
        }
    }

    pub(super) fn foresee(&self, denials: Vec<Denial>) {
        denials.into_iter().for_each(|denial| _ = self.denied(denial));
    }

    /// For the process that is above the command. The daemon has given it a process group of its own.
    pub(super) fn tether(&self) {
        if !self.is_tethered {
            return;
        }
        let daemon = self.connect(Duration::ZERO);
        std::thread::spawn(move || {
            while daemon.as_ref().is_ok_and(|daemon| !daemon.closes_within(Duration::from_hours(24))) {}
            Running::of(std::process::id()).inspect(|sandbox| _ = sandbox.stop());
            let _ = kill_current_process_group(Signal::KILL);
        });
    }

    pub(super) fn describe(&self, confinement: &Confinement) {
        if self.telling.sandbox {
            let shown = self.shown(serde_json::json!(confinement).to_string());
            shown.inspect(|line| _ = writeln!(std::io::stderr(), "creel: {}", visible(line)));
        }
    }

    /// `None` when the line has gone to the log file.
    fn shown(&self, line: String) -> Option<String> {
        let Some(mut file) = self.telling.file.as_ref() else { return Some(line) };
        let _ = writeln!(file, "creel: {}", visible(&line));
        None
    }

    fn connect(&self, patience: Duration) -> Result<Client> {
        let started = Instant::now();
        loop {
            match Client::connect(&self.home)? {
                None if started.elapsed() < patience => std::thread::sleep(Duration::from_millis(50)),
                client => {
                    return client.context("its daemon is not running; the owner can run `creel start`");
                }
            }
        }
    }

    /// A report that no daemon takes is lost, since the command must not wait for one.
    fn tell(&self, request: &Request) {
        let mut daemon = self.daemon.lock();
        if daemon.tell(request).is_err()
            && let Ok(again) = self.connect(Duration::ZERO)
        {
            *daemon = again;
            let _ = daemon.tell(request);
        }
    }

    fn ask(&self, request: &Request) -> Result<Response> {
        match self.connect(RESTART_PATIENCE)?.wait_for(request, |_| {})? {
            Response::Error(error) => bail!(error),
            response => Ok(response),
        }
    }
}

impl Witness for Link {
    fn entered(&self, enforced: &Enforced) {
        self.tell(&Request::Entered(self.ticket.clone().into(), enforced.clone(), std::process::id()));
        self.tether();
    }

    fn denied(&self, denial: Denial) -> Option<String> {
        let mut denials = self.denials.lock();
        let folder = |denial: &Denial| {
            (denial.wanted, denial.object.rsplit_once('/').map(|(folder, _)| folder.to_owned()))
        };
        let neighbours = denials
            .iter()
            .filter(|earlier| denial.object.starts_with('/') && folder(earlier) == folder(&denial))
            .count();
        // A limit is passed once, and nothing else says why the command ended.
        let is_last = denial.wanted == Wanted::More;
        let is_too_many = denials.len() >= MAX_RECORDED || neighbours >= MAX_PER_FOLDER;
        if is_too_many && !is_last || denials.contains(&denial) {
            return None;
        }
        let is_news = |denial: &Denial| !denial.is_routine() && denial.wanted != Wanted::Run;
        let is_shown = self.telling.all_denials
            || is_last
            || is_news(&denial) && denials.iter().filter(|earlier| is_news(earlier)).count() < MAX_SHOWN;
        denials.push(denial.clone());
        drop(denials);
        let line = is_shown.then(|| refused(&denial));
        self.tell(&Request::Denied(self.ticket.clone().into(), denial));
        self.shown(line?)
    }

    fn may_run(&self, argv: &[String], folder: &str) -> Result<(), String> {
        match self.ask(&Request::StartChild {
            ticket: self.ticket.clone().into(),
            argv: argv.to_vec(),
            folder: folder.into(),
        }) {
            Ok(Response::Permit(_)) => Ok(()),
            Ok(Response::Refusal(why)) => Err(why),
            other => Err(format!(
                "Creel cannot check this program: {:#}.",
                other.map_or_else(|error| error, Response::into_error)
            )),
        }
    }

    fn route(&self, host: &str, port: u16) -> Route {
        let key = (host.to_owned(), port);
        if let Some((_, route)) =
            self.routes.lock().get(&key).filter(|(since, _)| since.elapsed() < ROUTE_LIFE)
        {
            return route.clone();
        }
        let route =
            match self.ask(&Request::Route { ticket: self.ticket.clone().into(), host: host.into(), port }) {
                Ok(Response::Route(route)) => route,
                other => Route::Failed(format!(
                    "Creel cannot check this host: {:#}.",
                    other.map_or_else(|error| error, Response::into_error)
                )),
            };
        if matches!(route, Route::Direct(_) | Route::Upstream(_)) {
            let mut routes = self.routes.lock();
            if routes.len() >= MAX_ROUTES {
                routes.clear();
            }
            routes.insert(key, (Instant::now(), route.clone()));
        }
        route
    }

    fn ended(&self, ending: Ending) -> Vec<String> {
        let (denials, has_failed) = (self.denials.lock().clone(), ending != Ending::Code(0));
        let (routine, news): (Vec<_>, Vec<_>) = denials.into_iter().partition(Denial::is_routine);
        let mut lines = Vec::new();
        // What programs do without is told only if nothing else explains a failure, and is seldom worth a person's time.
        let suspects: Vec<_> = routine
            .into_iter()
            .filter(|denial| has_failed && news.is_empty() && denial.may_matter())
            .take(MAX_SHOWN)
            .collect();
        lines.extend(suspects.iter().filter(|_| !self.telling.all_denials).map(refused));
        let asked: Vec<_> = news
            .iter()
            .chain(suspects.iter().filter(|denial| denial.wanted == Wanted::Variable))
            .filter(|denial| denial.can_be_opened())
            .cloned()
            .collect();
        if has_failed && !asked.is_empty() {
            let advice = self.ask(&Request::AskAbout(self.ticket.clone().into(), asked));
            lines.extend(
                advice.ok().and_then(|advice| advice.into_value::<Vec<String>>().ok()).unwrap_or_default(),
            );
        } else if !asked.is_empty() {
            lines.push("If the work needs that, run the step that was refused as a command of its own. When it fails, the owner is asked.".into());
        }
        if self.reports_outcome {
            let Ticket { call, decision, .. } = &self.ticket;
            self.tell(&Request::outcome(Outcome {
                tool: call.tool.clone(),
                session: call.session.clone(),
                decision: Some(*decision),
                success: !has_failed,
                duration_ms: Some(self.started.elapsed().as_secs_f64() * 1000.0),
                exit_code: if let Ending::Code(code) = ending { Some(code.into()) } else { None },
                ..Outcome::default()
            }));
        }
        lines.into_iter().filter_map(|line| self.shown(line)).collect()
    }
}

fn refused(denial: &Denial) -> String {
    let is_remote = |address: &str| {
        Host::of(address).is_some_and(|host| host.scope != Scope::Loopback && host.address().is_some())
    };
    let hint = match denial.wanted {
        Wanted::More => {
            return format!(
                "The sandbox ended the command, which may not {denial}. The owner sets that under `[sandbox]`."
            );
        }
        Wanted::Host if denial.object == Denial::NAME_SERVER || is_remote(&denial.object) => {
            " Under a filtered network, programs must use the proxy in HTTPS_PROXY."
        }
        Wanted::Signal => " A command that runs `kill` itself may signal any process but Creel's.",
        _ => "",
    };
    format!("The sandbox did not let the command {denial}.{hint}")
}
