//! What a rule means for a sandbox, which binds programs that the call's text says nothing of.

use creel_effects::Host;

use super::{Match, Rule, Subject, names};
use crate::confine::{Change, Layer, Level};
use crate::{Call, Verdict};

impl Rule {
    fn binds(&self, call: &Call) -> bool {
        self.tools.is_empty()
            && self.built_ins.is_empty()
            && self.overrides.is_empty()
            && names(&self.places, "local")
            && self.applies_to(call)
    }

    /// With `command`, it can only open paths, and only for a call that runs that command.
    pub(crate) fn layers(&self, call: &Call, subject: Subject<'_>) -> Vec<Layer> {
        let is_run = || {
            self.commands
                .plain
                .iter()
                .any(|pattern| pattern.reach(subject, &self.commands.excepted(subject)).contains(&Match::Yes))
        };
        if !self.binds(call)
            || !self.names_objects()
            || !(self.commands.is_empty() || self.loosens() && is_run())
        {
            return Vec::new();
        }
        let changes = match self.loosens() {
            true => [Some(Change::AtLeast(Level::Read)), Some(Change::AtLeast(Level::Write)), None],
            false => [Change::AtMost(Level::Hidden), Change::AtMost(Level::Read), Change::Keep].map(Some),
        };
        let each = [&self.reads, &self.writes, &self.deletes].into_iter().zip(changes);
        each.filter_map(|(patterns, change)| patterns.layer(change?, subject.workspaces)).collect()
    }

    /// The programs whose every start it must see.
    pub(crate) fn watched(&self, call: &Call) -> Vec<String> {
        if self.loosens() || !self.built_ins.is_empty() || !self.applies_to(call) {
            return Vec::new();
        }
        if !names(&self.places, "local") {
            return self.places.iter().filter(|place| !place.starts_with('!')).cloned().collect();
        }
        self.commands.plain.iter().map(|pattern| pattern.program().to_owned()).collect()
    }

    pub(crate) fn names_programs(&self) -> bool {
        !self.commands.is_empty() || !names(&self.places, "local")
    }

    /// Its verdict, if it names this host and not merely all.
    pub(crate) fn on_named(&self, host: &Host, call: &Call) -> Option<Verdict> {
        (self.binds(call)
            && (self.leeway == super::Leeway::Full || !self.loosens())
            && self.commands.is_empty()
            && self.hosts.single_out(host))
        .then_some(self.ruling.verdict)
    }
}
