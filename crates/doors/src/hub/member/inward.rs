//! Carries out what the hub says. An order may come twice, and then changes nothing.

use std::sync::Arc;

use anyhow::{Result, ensure};
use creel_guard::{Answer, AnswerError, Checker, Containment, Restraint, SignedProfile, Standing};

use super::Member;
use crate::hub::wire::{Asking, Done, Order, Orders, Quarantine};
use crate::openclaw::Wiring;
use crate::socket::Door;

impl Member {
    pub(super) fn take_orders(&self, door: &Arc<Door>) {
        let mut asking = Asking { version: self.membership.lock().profile.version, ..Asking::default() };
        self.repeat(0, || {
            asking.is_quarantined = door.guard.containments().iter().any(Containment::is_from_hub);
            let Orders { profile, quarantine, orders } = self.uplink.orders(&mut asking)?;
            asking.done.clear();
            if self.is_over() {
                return Ok(());
            }
            // First, since it holds even when nothing can be written.
            match quarantine {
                Some(Quarantine { by, reason }) if !asking.is_quarantined => {
                    door.guard.contain(Containment::new(
                        None,
                        Restraint::Quarantined,
                        by,
                        Answer::HUB,
                        Some(reason),
                    ))?;
                }
                None if asking.is_quarantined => {
                    door.guard.lift_some(Containment::is_from_hub, "an admin", Answer::HUB)?;
                }
                _ => {}
            }
            if let Some(profile) = profile {
                let version = profile.version;
                self.take_profile(door, profile)?;
                asking.version = version;
            }
            for (id, sender, order) in orders {
                let counted = match (serde_json::from_str(&order), sender) {
                    (Ok(Order::Answer { hold, answer, task }), None) => {
                        take_answer(door, &hold, answer, task.as_deref())?
                    }
                    (Ok(Order::Letter(letter)), Some(sender)) => {
                        self.read_letter(door, &sender, letter).map(|()| true)?
                    }
                    _ => false,
                };
                asking.done.push(Done { id, counted });
            }
            Ok(())
        });
    }

    fn take_profile(&self, door: &Door, profile: SignedProfile) -> Result<()> {
        let own = self.membership.lock().clone();
        // It is offered again if it was stored, but could not be recorded.
        ensure!(
            own.profile == profile || own.would_take(&profile),
            "the hub offers a profile that is older, or another host's"
        );
        let problem = Checker::try_profile(&Wiring::read(&door.home).site(), &profile.text).err();
        let (version, is_sound) = (profile.version, problem.is_none());
        self.state.lock().refused_profile = problem.map(|problem| {
            format!(
                "version {version} of the hub's profile is not in force: {problem} Or upgrade Creel here."
            )
        });
        if is_sound {
            self.change(door, |membership| membership.profile = profile)?;
            door.guard.rules()?;
        }
        door.hub.bell.ring(|news| news.events = true);
        Ok(())
    }
}

/// Tells whether it counted.
fn take_answer(door: &Door, hold: &str, mut answer: Answer, task: Option<&str>) -> Result<bool> {
    answer.via = Answer::HUB.into();
    match door.guard.answer_edited(hold, answer, Standing::Hub, task) {
        Err(AnswerError::Record(error)) => Err(error.into()),
        answered => Ok(answered.is_ok()),
    }
}
