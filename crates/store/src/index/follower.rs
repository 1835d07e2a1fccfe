//! The thread that keeps the index up to date. It sleeps until the record has grown.

use std::mem;

use parking_lot::{Condvar, Mutex};

use super::{Index, Progress};

#[derive(Default)]
pub(crate) struct Bell {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_rung: bool,
    is_closing: bool,
}

impl Bell {
    pub(crate) fn ring(&self) {
        self.state.lock().is_rung = true;
        self.changed.notify_one();
    }

    pub(crate) fn close(&self) {
        self.state.lock().is_closing = true;
        self.changed.notify_one();
    }

    /// Gives false once it is closed.
    fn wait(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !mem::take(&mut state.is_rung) && !state.is_closing);
        !state.is_closing
    }
}

impl Index {
    /// Runs until the bell is closed.
    pub(crate) fn follow(&self) {
        let mut announced = Progress::default();
        self.bell.ring();
        while self.bell.wait() {
            // The next commit brings another try, and a query reports the error to a person.
            let Ok(progress) = self.progress() else { continue };
            if !progress.is_complete() {
                self.bell.ring();
            } else if mem::replace(&mut announced, progress) != progress {
                self.listeners.lock().iter().for_each(|listener| listener(progress));
            }
        }
    }
}
