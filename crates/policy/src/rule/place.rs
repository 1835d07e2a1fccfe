//! Where an effect takes place, as a rule's `where` names it.

use creel_effects::{Action, Effect, Venue, Zone};

const LOCAL: &str = "local";
/// No program leads there: a tool's own parameter does, or it is a redirection.
const REMOTE: &str = "remote";

/// For each effect `local`, or the name of the program through which it leaves this machine.
pub(super) fn of_each(effects: &[Effect]) -> Vec<&str> {
    let mut places: Vec<&str> = Vec::with_capacity(effects.len());
    for effect in effects {
        let of_cause = effect.cause.and_then(|cause| places.get(cause).copied()).unwrap_or(LOCAL);
        let is_local = match &effect.action {
            Action::Run(run) => run.venue == Venue::Local,
            Action::File(_, target) => target.zone != Zone::Remote,
            _ => of_cause == LOCAL,
        };
        places.push(match effect.cause.and_then(|cause| effects.get(cause)).map(|cause| &cause.action) {
            _ if is_local => LOCAL,
            _ if of_cause != LOCAL => of_cause,
            Some(Action::Run(run)) => run.name(),
            _ => REMOTE,
        });
    }
    places
}
