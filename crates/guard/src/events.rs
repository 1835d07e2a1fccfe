//! What the doors are told as it happens.

use parking_lot::RwLock;

use crate::Hold;

pub enum Event {
    Held(Hold),
    Ended {
        hold: Hold,
        /// `approved`, `denied`, `expired` or `withdrawn`.
        word: &'static str,
        /// Otherwise its call must be sent again.
        was_awaited: bool,
    },
    /// A containment was set or lifted.
    Contained,
    /// An alarm was raised or dismissed.
    Alarmed,
    /// A call to a device's tool was refused.
    Refused {
        tool: String,
        session: Option<String>,
        sender: Option<String>,
        why: String,
    },
    /// It has reached the state that it has.
    Task(Box<crate::Task>),
}

type Listener = Box<dyn Fn(&Event) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Listeners(RwLock<Vec<Listener>>);

impl Listeners {
    pub(crate) fn add(&self, listener: Listener) {
        self.0.write().push(listener);
    }

    pub(crate) fn tell(&self, event: &Event) {
        self.0.read().iter().for_each(|listener| listener(event));
    }
}
