//! Behaviour over time, and full recording.

mod output;
mod posted;

#[derive(Default)]
pub(crate) struct Behaviour {
    awaited: output::Awaited,
}

impl Behaviour {
    pub(crate) fn forget(&self, is_chosen: impl Fn(Option<&String>, Option<&String>) -> bool) {
        self.awaited.forget(is_chosen);
    }
}
