//! Tells the requests that wait at this replica when to look again.

use std::collections::HashMap;

use creel_store::team::{Member, Wake};
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Wakes {
    /// By id, each with its group.
    hosts: Mutex<HashMap<i32, (String, watch::Sender<()>)>>,
    pub(crate) console: watch::Sender<()>,
}

impl Wakes {
    pub(super) fn subscribe(&self, member: &Member) -> watch::Receiver<()> {
        let mut hosts = self.hosts.lock();
        let (group, sender) = hosts.entry(member.id).or_default();
        group.clone_from(&member.group);
        sender.subscribe()
    }

    pub(super) fn wake(&self, wake: &Wake) {
        let (hosts, ring) =
            (self.hosts.lock(), |(_, sender): &(String, watch::Sender<()>)| sender.send_replace(()));
        match wake {
            Wake::Console => {}
            Wake::Host(id) => hosts.get(id).into_iter().for_each(ring),
            Wake::Group(name) => hosts.values().filter(|(group, _)| group == name).for_each(ring),
            Wake::All => hosts.values().for_each(ring),
        }
        self.console.send_replace(());
    }
}
