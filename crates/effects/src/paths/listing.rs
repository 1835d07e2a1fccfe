//! The tables of paths, written out for one machine. The sandbox is made from the same ones as the verdicts.

use super::Places;
use super::classify::CLIENT_CONTROLS;
use super::stores::{CLIENT_CREDENTIALS, HOME_CREDENTIALS, HOME_STARTUP, SYSTEM_CREDENTIALS, SYSTEM_STARTUP};

impl Places {
    pub fn home_credentials(&self) -> impl Iterator<Item = String> {
        each_below(&self.home, HOME_CREDENTIALS)
    }

    pub fn system_credentials() -> impl Iterator<Item = &'static str> {
        SYSTEM_CREDENTIALS.iter().copied()
    }

    pub fn client_credentials(&self) -> impl Iterator<Item = String> {
        self.clients
            .iter()
            .flat_map(|client| each_below(client, CLIENT_CREDENTIALS).chain(each_below(client, &[".env"])))
    }

    /// Where code waits to run later.
    pub fn startup(&self) -> impl Iterator<Item = String> {
        each_below(&self.home, HOME_STARTUP).chain(SYSTEM_STARTUP.iter().map(|path| (*path).to_owned()))
    }

    /// What decides whether the guard is loaded, and what a client may do.
    pub fn client_controls(&self) -> impl Iterator<Item = String> {
        self.clients.iter().flat_map(|client| each_below(client, CLIENT_CONTROLS))
    }
}

fn each_below<'a>(folder: &'a str, names: &'a [&str]) -> impl Iterator<Item = String> {
    names.iter().map(move |name| [folder, "/", name].concat())
}
