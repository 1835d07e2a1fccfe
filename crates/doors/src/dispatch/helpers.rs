//! Which helpers there are, and which of them are alive.

use anyhow::{Result, bail};
use creel_effects::Launch;
use creel_guard::TaskState;
use creel_policy::helper::{HelperSettings, LOCAL, is_name, name_of};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::hub::wire::Peer;
use crate::openclaw::Install;
use crate::socket::Door;

/// A host reports to its hub every minute.
const PEER_ALIVE_SECONDS: i64 = 150;

/// An agent that takes tasks.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Helper {
    /// `local` for one that the daemon starts itself.
    pub host: String,
    pub role: String,
    pub description: String,
    pub command: Option<String>,
    pub state: Liveness,
    /// Why it failed to start.
    pub problem: Option<String>,
    /// When its host last asked for tasks, since the daemon started.
    #[schema(value_type = Option<crate::api::words::Time>)]
    pub seen: Option<Timestamp>,
    pub queued: usize,
    pub running: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Liveness {
    /// Its bridge is warm, or its host asks for tasks.
    Alive,
    Starting,
    /// It starts with its next task.
    Idle,
    Failed,
    /// Its tasks wait for its host.
    Away,
}

impl Liveness {
    pub fn name(self) -> &'static str {
        match self {
            Self::Alive => "alive",
            Self::Starting => "starting",
            Self::Idle => "idle",
            Self::Failed => "failed",
            Self::Away => "away",
        }
    }
}

impl Helper {
    pub fn name(&self) -> String {
        name_of(&self.host, &self.role)
    }
}

impl Door {
    pub(crate) fn survey_helpers(&self) -> Result<Vec<Helper>> {
        self.guard.rules()?;
        let open = self.guard.tasks(|task| task.state.is_open().then(|| (task.helper(), task.state)));
        let survey = |helper: HelperSettings| {
            let name = helper.name();
            let count = |state| open.iter().filter(|task| task.0 == name && task.1 == state).count();
            let poll = self.dispatcher.polls.lock().get(&helper.host).cloned();
            let (state, problem) = match &poll {
                _ if helper.is_local() => self.slot(&helper.role).liveness(),
                Some(poll) if poll.serves(&helper.role) => (Liveness::Alive, None),
                _ => (Liveness::Away, None),
            };
            let words =
                Launch::of_words(helper.command.iter().chain(&helper.args).map(String::as_str)).command;
            Helper {
                command: helper.is_local().then(|| self.guard.cleaned(&words)),
                problem: problem.map(|problem| self.guard.cleaned(&problem)),
                seen: poll.map(|poll| poll.time),
                queued: count(TaskState::Queued),
                running: count(TaskState::Running),
                host: helper.host,
                role: helper.role,
                description: helper.description,
                state,
            }
        };
        let mut all: Vec<Helper> = self.helpers().into_iter().map(survey).collect();
        for Peer { host, seen, helpers } in
            self.peers().into_iter().filter(|peer| self.is_behind_hub(&peer.host))
        {
            let state = if Timestamp::now().duration_since(seen).as_secs() < PEER_ALIVE_SECONDS {
                Liveness::Alive
            } else {
                Liveness::Away
            };
            let remote = |role| HelperSettings { host: host.clone(), role, ..HelperSettings::default() };
            let roles = helpers.into_iter().filter(|role| is_name(role));
            all.extend(roles.map(|role| Helper { state, seen: Some(seen), ..survey(remote(role)) }));
        }
        Ok(all)
    }

    /// Whether tasks for that host go by way of the hub, and not by an inbox.
    pub(crate) fn is_behind_hub(&self, host: &str) -> bool {
        self.guard.settings(|settings| {
            settings.team.is_some()
                && host != LOCAL
                && settings.helpers.iter().all(|helper| helper.host != host)
        })
    }

    /// `role` may be `ROLE@HOST`. With no host it is the one on this machine, or else the only one.
    pub(super) fn find_helper(&self, host: Option<&str>, role: &str) -> Result<HelperSettings> {
        let broken =
            self.guard.rules()?.1.map(|problem| format!(" (its last edit does not count: {problem})"));
        let (role, host) =
            role.trim().split_once('@').map_or((role.trim(), host), |(role, host)| (role, Some(host)));
        let (all, host) = (self.helpers(), host.map(str::trim).filter(|host| !host.is_empty()));
        // The hub knows best who is there, and says so when it gets the task.
        if let Some(host) = host.filter(|host| self.is_behind_hub(host) && is_name(host) && is_name(role)) {
            return Ok(HelperSettings { host: host.into(), role: role.into(), ..HelperSettings::default() });
        }
        let fits =
            |helper: &&HelperSettings| helper.role == role && host.is_none_or(|host| helper.host == host);
        let found: Vec<&HelperSettings> = all.iter().filter(fits).collect();
        let names = |helpers: Vec<&HelperSettings>| {
            helpers.iter().map(|own| own.name()).collect::<Vec<_>>().join("`, `")
        };
        let (wanted, broken) = (name_of(host.unwrap_or_default(), role), broken.unwrap_or_default());
        match (found.iter().find(|helper| helper.is_local()), &found[..]) {
            (Some(helper), _) | (_, [helper]) => Ok((*helper).clone()),
            _ if all.is_empty() => {
                bail!(
                    "there is no helper yet; the owner can declare one with `[[helper]]` in creel.toml{broken}"
                )
            }
            (_, []) => bail!(
                "there is no helper `{}`; creel.toml{broken} has `{}`",
                crate::words::shortened(&wanted, 130),
                names(all.iter().collect())
            ),
            _ => bail!("several hosts have that role; name one of `{}`", names(found)),
        }
    }

    pub(super) fn local_helper(&self, role: &str) -> Option<HelperSettings> {
        self.helpers().into_iter().find(|helper| helper.is_local() && helper.role == role)
    }

    /// Whether the rules get a say in what the helper does.
    pub(super) fn binds(&self, helper: &HelperSettings) -> bool {
        match helper.is_own_openclaw() {
            // A pinned session is not the task's, so it takes after nobody.
            true => {
                let (install, ..) = Install::locate(&self.home, |name| helper.env.get(name).cloned());
                !helper.is_pinned() && self.guards(&install)
            }
            false if helper.is_local() => helper.asks_permission,
            false => {
                helper.asks_permission
                    || self.is_behind_hub(&helper.host)
                    || self.dispatcher.polls.lock().get(&helper.host).is_some_and(|poll| poll.binds)
            }
        }
    }

    /// Those in creel.toml come first.
    pub(super) fn helpers(&self) -> Vec<HelperSettings> {
        let mut all = self.guard.settings(|settings| settings.helpers.clone());
        let mut lent = self.dispatcher.lent.lock().clone();
        lent.retain(|helper| all.iter().all(|own| own.name() != helper.name()));
        all.extend(lent);
        all
    }
}
