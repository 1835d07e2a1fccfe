//! One set of rules, as it would have decided.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use creel_effects::Facts;
use creel_policy::gates::Gate;
use creel_policy::{Decision, Machine, Mode, Origin, Policy, Sources, Translate, Verdict};
use parking_lot::RwLock;

use super::Rulings;
use super::recorded::{Past, Recorded, Setting};
use crate::gates::Rehearsal;
use crate::lists::DenyLists;
use crate::{Disk, Home};

pub(super) struct Side {
    rulings: Rulings,
    translate: Translate,
    home: Option<Home>,
    /// By the key of the setting that a call had. `None` if it does not load.
    compiled: RwLock<HashMap<String, Option<Arc<Compiled>>>>,
    lists: OnceLock<DenyLists>,
    rehearsal: Rehearsal,
}

pub(super) struct Compiled {
    pub(super) policy: Policy,
    /// Each with whether the call's own rules had the very same.
    gates: Vec<(Gate, bool)>,
    has_other_lists: bool,
}

impl Side {
    pub(super) fn new(rulings: Rulings, translate: Translate, home: Option<Home>) -> Self {
        Self {
            rulings,
            translate,
            home,
            compiled: RwLock::default(),
            lists: OnceLock::new(),
            rehearsal: Rehearsal::default(),
        }
    }

    /// Another machine has ledgers of its own.
    pub(super) fn start_afresh(&mut self) {
        self.rehearsal = Rehearsal::default();
    }

    /// The rules' word. `None` if something that it needs is not in the record.
    pub(super) fn decide(&self, recorded: &Recorded, past: &Past) -> Option<Decision> {
        self.with_machine(recorded, past, |policy, machine| policy.decide(&recorded.call, machine))
    }

    pub(super) fn with_machine<T>(
        &self,
        recorded: &Recorded,
        past: &Past,
        work: impl FnOnce(&Policy, Machine<'_>) -> T,
    ) -> Option<T> {
        let setting = past.setting(recorded)?;
        let compiled = self.compiled(setting)?;
        let load = |home| {
            self.lists.get_or_init(|| DenyLists::once(home, &compiled.policy.settings.deny_lists))
                as &dyn Facts
        };
        let facts =
            past.answers(recorded, self.home.as_ref().filter(|_| compiled.has_other_lists).map(load))?;
        Some(work(
            &compiled.policy,
            Machine { places: &setting.places, facts: &facts, translate: self.translate },
        ))
    }

    /// Adds the gates' word. It must be given the calls in their order.
    pub(super) fn pass_gates(
        &mut self,
        recorded: &Recorded,
        past: &Past,
        mut decision: Decision,
    ) -> Option<Decision> {
        let Compiled { policy, gates, .. } = &*self.compiled(past.setting(recorded)?)?;
        let is_enforced = policy.settings.mode == Mode::Enforce || decision.ruling.origin == Origin::Locked;
        let gates: Vec<(&Gate, bool)> = gates
            .iter()
            .filter(|(gate, _)| gate.binds(&recorded.call))
            .map(|(gate, is_same)| (gate, *is_same))
            .collect();
        if gates.is_empty() && recorded.gates.is_none()
            || decision.ruling.verdict == Verdict::Deny && is_enforced
        {
            return Some(decision);
        }
        let inputs = recorded.gates.as_ref().map(|gated| &gated.inputs);
        // What a person would have answered is known only of what they were asked.
        let has_run = recorded.result == "permitted" || recorded.verdict == Verdict::Deny;
        let passage = self.rehearsal.pass(&gates, &recorded.call, inputs, recorded.time_ms, has_run)?;
        policy.with_gates(
            &gates.into_iter().map(|(gate, _)| gate).collect::<Vec<_>>(),
            &passage,
            &mut decision,
        );
        Some(decision)
    }

    fn compiled(&self, setting: &Setting) -> Option<Arc<Compiled>> {
        if let Some(known) = self.compiled.read().get(&setting.key) {
            return known.clone();
        }
        let compiled = self.compile(setting).map(Arc::new);
        self.compiled.write().insert(setting.key.clone(), compiled.clone());
        compiled
    }

    fn compile(&self, Setting { sources: then, places, .. }: &Setting) -> Option<Compiled> {
        let machine = Machine { places, facts: &Disk, translate: self.translate };
        let own = then.as_ref().and_then(|sources| Policy::restore(sources, machine).ok());
        let (old_gates, old_lists) =
            own.as_ref().map(|own| (gates_of(own), own.settings.deny_lists.clone())).unwrap_or_default();
        let policy = match &self.rulings {
            Rulings::Recorded => own?,
            Rulings::Given(sources, tables) => {
                // What one run added is part of its call.
                let (overlay, attached) = then
                    .as_ref()
                    .map(|then| (then.overlay.clone(), then.attached.clone()))
                    .unwrap_or_default();
                Policy::restore(&Sources { overlay, attached, ..(**sources).clone() }, machine)
                    .ok()?
                    .with_rules(tables, machine)
                    .ok()?
            }
        };
        let gates =
            gates_of(&policy).into_iter().map(|gate| (gate.clone(), old_gates.contains(&gate))).collect();
        Some(Compiled { has_other_lists: policy.settings.deny_lists != old_lists, policy, gates })
    }
}

fn gates_of(Policy { settings, .. }: &Policy) -> Vec<Gate> {
    let of_devices = settings
        .devices
        .iter()
        .flat_map(|device| device.profile.gates.iter().map(|gate| gate.clone().scoped(&device.name)));
    settings.gates.iter().cloned().chain(of_devices).collect()
}
