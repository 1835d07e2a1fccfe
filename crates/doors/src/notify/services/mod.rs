//! The services, each as its own documentation has it.

mod ntfy;
mod pushover;
mod slack;
mod webhook;

use anyhow::{Context, Result};
use creel_guard::Home;
use creel_policy::{NotifySettings, Service};

use super::failure::Failure;
use super::notice::{Notice, plain};
use crate::credentials::{self, Credentials};
use crate::http::client::JSON;

const MAX_PROBLEM_CHARS: usize = 300;

trait Sender {
    fn send(&self, notice: Notice) -> Result<(), Failure>;
}

/// A service with credentials that have the right form.
pub(super) struct Destination {
    sender: Box<dyn Sender>,
    pub(super) credentials: Credentials,
}

impl Destination {
    pub(super) fn open(home: &Home, settings: &NotifySettings) -> Result<Self> {
        let (file, name) = (credentials::file(home), settings.name());
        let credentials =
            Credentials::read(home, &["notify", name]).with_context(|| file.display().to_string())?;
        let sender = sender(settings.service, &credentials)
            .with_context(|| format!("[notify.{name}] in {}", file.display()))?;
        Ok(Self { sender, credentials })
    }

    /// It waits for the network.
    pub(super) fn send(&self, notice: Notice) -> Result<(), Failure> {
        // An error may quote the address, and a service may quote what it was sent.
        self.sender.send(notice).map_err(|Failure { problem, next }| Failure {
            problem: plain(&self.credentials.hide_in(&problem), MAX_PROBLEM_CHARS),
            next,
        })
    }
}

fn sender(service: Service, credentials: &Credentials) -> Result<Box<dyn Sender>> {
    Ok(match service {
        Service::Webhook => Box::new(webhook::Webhook::new(credentials)?),
        Service::Slack => Box::new(slack::Slack::new(credentials)?),
        Service::Ntfy => Box::new(ntfy::Ntfy::new(credentials)?),
        Service::Pushover => Box::new(pushover::Pushover::new(credentials)?),
    })
}
