//! Joining a team, and leaving it.

use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use creel_guard::{Home, Membership};
use creel_policy::helper::is_name;
use creel_policy::team::{Share, TeamSettings, read_profile};
use creel_record::PublicKey;
use creel_store::Reader;
use jiff::Timestamp;

use super::wire::Invitation;
use super::{Trouble, Uplink};
use crate::http::secret;

/// One word, which has where the hub is, a secret that counts once, and the hub's key.
pub struct Invite {
    pub url: String,
    pub secret: String,
    pub key: PublicKey,
}

const PREFIX: &str = "creel-invite-";

impl Invite {
    /// Mail may have broken it into lines.
    pub fn parse(text: &str) -> Result<Self> {
        let word: String = text.split_whitespace().collect();
        let read = || {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(word.strip_prefix(PREFIX)?).ok()?;
            let [url, secret, key] =
                str::from_utf8(&bytes).ok()?.split(' ').collect::<Vec<_>>().try_into().ok()?;
            Some(Self { url: url.into(), secret: secret.into(), key: key.parse().ok()? })
        };
        read().with_context(|| {
            format!(
                "that is not a whole invite; copy the word that `creel hub invite` prints, from `{PREFIX}` on"
            )
        })
    }

    /// `agree` is shown what joining means, before anything of this machine is sent. The record must exist.
    pub fn accept(
        self,
        home: &Home,
        name: Option<String>,
        ca_file: Option<&Path>,
        agree: impl FnOnce(&Invitation, &TeamSettings) -> Result<()>,
    ) -> Result<Membership> {
        if let Some(Membership { url, .. }) = Membership::read(home)? {
            bail!("this machine has joined the hub at {url}; run `creel leave` first");
        }
        let name = name.unwrap_or_else(crate::dispatch::host_name);
        ensure_host_name(&name)?;
        let authority = ca_file
            .map(|path| crate::tls::certificates(path).and_then(|_| Ok(fs::read_to_string(path)?)))
            .transpose()?;
        let token = secret::generate()?;
        let uplink = Uplink::new(&self.url, self.key.clone(), token.clone(), authority.as_deref())?;
        let invitation = uplink.invitation(&self.secret)?;
        let settings = read_profile(&invitation.profile)
            .map_err(|problem| anyhow!("{problem} Or upgrade Creel here."))?;
        agree(&invitation, &settings.team.unwrap_or_default())?;
        let (joined, start) = (Timestamp::now(), Reader::open(&home.folder)?.witness_at(u64::MAX)?);
        let (first, profile) = (start.tree.size(), uplink.join(&self.secret, &name, start)?);
        let membership = Membership {
            url: self.url,
            hub_key: self.key,
            authority,
            token,
            joined,
            copied_since: joined,
            first,
            profile,
        };
        membership.write(home).with_context(|| format!("cannot write {}", home.membership().display()))?;
        Ok(membership)
    }
}

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{PREFIX}{}",
            BASE64_URL_SAFE_NO_PAD.encode(format!("{} {} {}", self.url, self.secret, self.key))
        )
    }
}

/// With `is_forced` it leaves even if the hub cannot be told.
pub fn leave(home: &Home, is_forced: bool) -> Result<()> {
    let tell = || {
        let membership = Membership::read(home)?.context("this machine has joined no hub")?;
        match Uplink::of(&membership)?.leave() {
            Ok(()) | Err(Trouble::Revoked) => Ok(()),
            Err(trouble) => bail!("{trouble}; `--force` leaves without telling it"),
        }
    };
    let told = tell();
    if !is_forced || !home.membership().exists() {
        told?;
    }
    fs::remove_file(home.membership())
        .with_context(|| format!("cannot remove {}", home.membership().display()))
}

/// A line for each thing that goes to the hub under these settings.
pub fn what_leaves(TeamSettings { share, peers }: &TeamSettings) -> Vec<String> {
    let mut lines = vec![
        "The envelope of each new entry of the record: its time, its kind, its hashes and a pseudonym of its session.".into(),
        "Whether this machine is guarded and why not, its name, and the roles of its helpers.".into(),
        match share {
            Share::Envelopes => "The calls that are held for the team, and no others.",
            _ => "Each call with its parameters, verdict and outcome: commands, paths, and what is written or sent.",
        }
        .into(),
    ];
    lines.extend(
        (*share == Share::Conversations)
            .then(|| "Prompts and replies, and all else that the record has, your settings too.".into()),
    );
    lines.push("The tasks and messages that you send to other hosts.".into());
    lines.extend(
        (!peers.is_empty())
            .then(|| format!("Your helpers' replies to tasks from the groups {}.", peers.join(", "))),
    );
    lines
}

pub(super) fn ensure_host_name(name: &str) -> Result<()> {
    ensure!(
        is_name(name) && name != creel_policy::helper::LOCAL,
        "`{}` cannot name a host; give `--name` up to 64 letters, digits, `.`, `_` and `-`, other than `local`",
        crate::words::shortened(name, 80)
    );
    Ok(())
}
