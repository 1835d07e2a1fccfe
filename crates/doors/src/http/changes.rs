//! Tells live streams that something has changed. Until the first one asks, nothing listens.

use std::sync::Once;

use tokio::sync::watch;

use crate::socket::Door;

/// A header for event streams, which nginx would otherwise hold back.
pub(crate) const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");

pub(crate) struct Changes {
    sender: watch::Sender<()>,
    listening: Once,
}

impl Default for Changes {
    fn default() -> Self {
        Self { sender: watch::Sender::new(()), listening: Once::new() }
    }
}

impl Changes {
    /// It ticks for holds, containments, new entries and a finished verification.
    pub(crate) fn subscribe(&self, door: &Door) -> watch::Receiver<()> {
        self.listening.call_once(|| {
            let (of_guard, of_index) = (self.sender.clone(), self.sender.clone());
            door.guard.listen(move |_| _ = of_guard.send(()));
            door.guard.recorder().index().listen(move |_| _ = of_index.send(()));
        });
        self.sender.subscribe()
    }

    pub(crate) fn tell(&self) {
        let _ = self.sender.send(());
    }
}
