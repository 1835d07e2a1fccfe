//! The thread that keeps the index up to date. It sleeps until the record has grown.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};

use super::feed::Portion;
use super::{Index, Progress};

const PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSES: usize = 20;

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
        self.is_followed.store(true, Relaxed);
        self.bell.ring();
        while self.bell.wait() {
            self.give_way();
            // After an error the next commit brings another try, and a query reports it to a person.
            let fed = self
                .after_feeding(Portion { slices: 1, longest_backlog: u64::MAX }, |open| Ok(open.progress));
            if let Some(progress) =
                fed.ok().filter(|progress| progress.is_complete() && *progress != announced)
            {
                announced = progress;
                self.listeners.lock().iter().for_each(|listener| listener(progress));
            }
        }
    }

    /// A page is made of many queries in a row, which should not each wait for a slice.
    fn give_way(&self) {
        for _ in (0..MAX_PAUSES).take_while(|_| self.was_asked.swap(false, Relaxed)) {
            thread::sleep(PAUSE);
        }
    }
}
