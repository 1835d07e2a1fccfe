//! What a person does to a team, by the command line and the console alike.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use creel_effects::{NoFacts, Places};
use creel_guard::{Answer, Hold, Scope};
use creel_policy::helper::is_name;
use creel_policy::{Machine, Policy, Sources};
use creel_store::team::{Host, MAX_INVITE_LIFE, Team, TeamError, WaitingHold};
use serde::Serialize;
use serde_json::json;

use super::Invite;
use super::server::Stream;
use super::uplink::origin;
use super::wire::Order;
use crate::http::{Role, secret};

const MAX_PROFILE_BYTES: usize = 256 << 10;
const MAX_NOTE_CHARS: usize = 2000;

pub struct Database {
    pub url: String,
    /// The authority of its certificate, if the system does not know that.
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub struct Admin<'a> {
    pub team: &'a Team,
    pub by: &'a str,
}

/// A host's hold, whose id is `ID@HOST`.
#[derive(Serialize)]
pub struct RemoteHold {
    pub host: String,
    #[serde(skip)]
    pub host_id: i32,
    #[serde(flatten)]
    pub hold: Hold,
}

impl Database {
    pub(super) async fn open(&self) -> Result<Team> {
        let tls = || {
            crate::tls::client(self.ca_file.as_deref())
                .map_err(|error| format!("it {error:#}").replace("`ca-file`", "`--database-ca-file`"))
        };
        Ok(Team::open(&self.url, self.ca_file.is_some(), tls).await?)
    }

    /// For one command.
    pub fn with<T>(&self, work: impl AsyncFnOnce(&Team) -> Result<T>) -> Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { work(&self.open().await?).await })
    }
}

impl RemoteHold {
    pub async fn list(team: &Team, only: Option<&str>, limit: Option<i64>) -> Result<Vec<Self>> {
        let only = only.map(|name| name.trim().split_once('@').map_or(("", ""), |(id, host)| (host, id)));
        let read = |WaitingHold { host, host_id, body }| {
            let mut hold: Hold = serde_json::from_str(&body)?;
            hold.id = format!("{}@{host}", hold.id);
            Ok(Self { host, host_id, hold })
        };
        team.holds(only, limit).await?.into_iter().map(read).collect()
    }
}

impl Admin<'_> {
    pub async fn invite(
        self,
        url: Option<&str>,
        group: &str,
        name: Option<&str>,
        lasts: Duration,
    ) -> Result<Invite> {
        let url = match url {
            Some(url) => origin(url).map_err(refused)?,
            None => self
                .team
                .url(None)
                .await?
                .context("the hub has not been served yet; say with `--url` where hosts will reach it")?,
        };
        name.map(super::joining::ensure_host_name).transpose().map_err(refused)?;
        if lasts.is_zero() || lasts > MAX_INVITE_LIFE {
            return Err(refused("an invite lasts for some time, and 30 days at most"));
        }
        let secret = crate::http::random_hex::<16>()?;
        self.team.invite(&secret::hash(&secret), group.trim(), name, lasts, self.by).await?;
        Ok(Invite { url, secret, key: self.team.key().public().clone() })
    }

    /// Checks it as a host would, and gives its version.
    pub async fn set_profile(self, group: &str, text: &str, based_on: Option<i64>) -> Result<i64> {
        let (text, peers) = self.check_profile(group, text).await?;
        Ok(self.team.set_profile(group, (&text, &peers), based_on, self.by).await?)
    }

    /// What saving it would have changed for the group's latest calls.
    pub async fn preview_profile(self, group: &str, text: &str) -> Result<creel_guard::Replayed> {
        crate::replay::preview_profile(self.team, group, &self.check_profile(group, text).await?.0).await
    }

    async fn check_profile(self, group: &str, text: &str) -> Result<(String, Vec<String>)> {
        let (text, peers) = load_profile(group, text)?;
        for peer in peers.iter().filter(|peer| *peer != "*" && *peer != group) {
            self.team.group(peer).await.map_err(|error| match error {
                TeamError::Unknown(fix) => refused(format!("in `team.peers`: {fix}")),
                other => other.into(),
            })?;
        }
        Ok((text, peers))
    }

    /// Gives their token, this once.
    pub async fn add_person(self, name: &str, role: Role) -> Result<String> {
        let name = name.trim();
        crate::http::ensure_name(name).map_err(refused)?;
        if role < Role::Viewer {
            return Err(refused("a person's role is `viewer`, `approver` or `admin`"));
        }
        let token = secret::generate()?;
        self.team.add_person(name, &role.to_string(), &secret::hash(&token), self.by).await?;
        Ok(token)
    }

    /// `task` is another text for a proposal. The answer is given to the host as soon as that asks.
    pub async fn answer(
        self,
        id: &str,
        approved: bool,
        scope: Scope,
        note: Option<String>,
        task: Option<String>,
    ) -> Result<Hold> {
        let gone = || {
            TeamError::Unknown(format!(
                "no hold `{id}` is waiting; `creel hub holds` lists those that are, each as ID@HOST"
            ))
        };
        let RemoteHold { host, host_id, hold } =
            RemoteHold::list(self.team, Some(id), None).await?.pop().ok_or_else(gone)?;
        let scope = if approved { scope } else { Scope::Once };
        let mistake = match scope {
            _ if note.as_ref().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) => {
                "a note may have 2,000 characters; shorten it"
            }
            _ if approved && hold.params.is_none() => {
                "this call is too large to be shown here, so it can only be denied"
            }
            Scope::Always => "for an approval from now on, add a rule to the host's profile",
            Scope::Session if hold.proposal.is_none() || hold.session.is_none() => {
                "this call can only be approved once"
            }
            _ => "",
        };
        if !mistake.is_empty() {
            return Err(refused(mistake));
        }
        let (own_id, word) =
            (hold.id.split('@').next().unwrap_or_default(), if approved { "approved" } else { "denied" });
        let entry = json!({ "action": "answer", "host": host, "hold": own_id, "answer": word, "scope": scope, "note": note, "rule": hold.rule });
        let answer = Answer { approved, by: self.by.into(), via: Answer::HUB.into(), note, scope };
        let order = json!(Order::Answer { hold: own_id.into(), answer, task }).to_string();
        let text = format!("{word} a call to `{}` on `{host}`", crate::words::shortened(&hold.tool, 80));
        self.team.answer((host_id, own_id), &order, (text, entry), self.by).await?;
        Ok(hold)
    }

    /// With no `url`, entries go nowhere. Each header is `NAME=VALUE`.
    pub async fn set_stream(self, url: Option<&str>, headers: &[String]) -> Result<()> {
        let stream = url.map(|url| Stream::new(url, headers)).transpose()?;
        let setting = stream.map(|stream| (json!(stream).to_string(), stream.shown()));
        Ok(self
            .team
            .set_stream(setting.as_ref().map(|(setting, shown)| (&**setting, &**shown)), self.by)
            .await?)
    }
}

/// How a host stands in a word, with the console's tone for that.
pub fn standing(host: &Host) -> (&'static str, &str) {
    match () {
        _ if host.state != "member" => ("plain", &host.state),
        _ if host.alarm.is_some() => ("deny", "alarm"),
        _ if host.guarded => ("allow", "guarded"),
        _ if !host.present => ("ask", "away"),
        _ if host.report["only_observes"] == true => ("ask", "observing"),
        _ if host.profile_version != host.wanted_version => ("ask", "behind"),
        _ => ("deny", "not guarded"),
    }
}

/// Gives it as it is stored, and its `team.peers`.
fn load_profile(group: &str, text: &str) -> Result<(String, Vec<String>)> {
    if !is_name(group) {
        return Err(refused("a group's name is up to 64 letters, digits, `.`, `_` and `-`"));
    }
    if text.len() > MAX_PROFILE_BYTES || text.contains('\0') {
        return Err(refused("a profile is text, of at most 256 KiB"));
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let places = Places {
        home: "/home/user".into(),
        creel: "/home/user/.creel".into(),
        temp: vec!["/tmp".into()],
        ..Places::default()
    };
    let machine = Machine { places: &places, facts: &NoFacts, translate: crate::openclaw::steps };
    let policy = Policy::load(&Sources { team: Some(text.clone()), ..Sources::default() }, "", machine)
        .map_err(refused)?;
    Ok((text, policy.settings.team.unwrap_or_default().peers))
}

fn refused(why: impl ToString) -> anyhow::Error {
    TeamError::Invalid(why.to_string()).into()
}
