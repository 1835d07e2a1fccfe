//! Picks the programs of a call that start apart, and what each gets.

use std::collections::HashMap;

use creel_effects::{Access, Action, Class, Run, Venue, hole, normalise};

use super::needs::Need;
use super::profile::Builder;
use super::{Apart, Children, Confinement, Grant, Invocation, Level, is_interpreter};

/// More different ones than a call has. The rest run in the call's sandbox.
const MAX_APART: usize = 64;
/// Builtins and utilities that run no code but what their arguments show.
const PLAIN: &str = ": [ [[ basename cat cd cmp cp cut date df diff dirname du echo env exit export false file find git grep head jq ln \
    ls mkdir mv printenv printf ps pwd read readlink realpath rg rm rmdir sed set sleep sort stat tail tee test touch tr true \
    uname uniq wc which whoami xargs";

pub(crate) fn is_plain(run: &Run) -> bool {
    PLAIN.split_whitespace().any(|plain| plain == run.program)
}

impl Builder<'_> {
    pub(super) fn set_apart(self, confinement: &mut Confinement) {
        let (mut is_all_described, mut is_all_sound, mut has_stranger) = (true, true, false);
        let mut own_code = self.runs().map(|(_, run)| run).filter(|run| !is_plain(run)).map(Run::name);
        let is_alone = own_code.next().is_none_or(|first| own_code.all(|name| name == first));
        let mut states = HashMap::new();
        for (position, run) in self.runs() {
            let (mut grant, unless) = self.grant(position, run, confinement);
            if !is_plain(run) && states.len() < MAX_APART {
                let state = states
                    .entry(run.name())
                    .or_insert_with(|| self.state_folders(run.name(), &confinement.files));
                // With no other code in the call, a sandbox of its own would only cost time.
                match is_alone {
                    true => state.iter().for_each(|folder| confinement.files.open(folder, Level::Write)),
                    false => grant.writes.extend(state.iter().cloned()),
                }
            }
            if grant.is_empty() {
                is_all_described &= is_plain(run);
                continue;
            }
            let mut chain = self.chain(position);
            // `python -m pip` starts no program of that name, and neither does `bash script`.
            let is_loaded = |outer: &&Run| {
                outer.args.windows(2).any(|pair| pair[0] == "-m" && pair[1] == run.program)
                    || is_interpreter(outer.name()) && outer.args.contains(&run.program)
            };
            has_stranger |= Need::of(run, &self.policy.catalog).next().is_none();
            let started = if chain.first().is_some_and(is_loaded) { chain.remove(0) } else { run };
            let apart = Apart { program: Invocation::of(started), unless, grant };
            is_all_sound &= !apart.is_voided_by(&started.args) && !self.may_be_agents(started, confinement);
            if confinement.apart.len() < MAX_APART
                && confinement.apart.iter().all(|known| known.program != apart.program)
            {
                confinement.apart.push(apart);
            }
            for starter in chain.into_iter().map(Invocation::of) {
                if confinement.starters.len() < MAX_APART && !confinement.starters.contains(&starter) {
                    confinement.starters.push(starter);
                }
            }
        }
        // The first that matches counts, so the most telling comes first.
        confinement.apart.sort_by_key(|apart| std::cmp::Reverse(apart.program.words.len()));
        // A program with no listed needs may have its own folder or key, but not another's grant.
        is_all_described &= !has_stranger
            || confinement.apart.windows(2).all(|pair| pair[0].program.name == pair[1].program.name);
        confinement.may_share_grants =
            is_all_sound && (is_all_described || self.decision.stops().next().is_some());
    }

    /// Whether the call names the program by a path that it can write.
    fn may_be_agents(self, run: &Run, confinement: &Confinement) -> bool {
        let folder = if run.program.starts_with('/') { "" } else { &run.folder };
        let path = format!("{folder}/{}", run.program);
        let is_writable = |path: &str| confinement.files.level(path) == Level::Write;
        run.program.contains('/')
            && (!hole::is_known(&path)
                || is_writable(&normalise(&path))
                || is_writable(&self.links.real(&normalise(&path))))
    }

    /// The runs that lead to the effect at `position`, innermost first.
    fn chain(&self, position: usize) -> Vec<&Run> {
        let findings = &self.decision.findings;
        let causes =
            std::iter::successors(findings[position].effect.cause, |cause| findings[*cause].effect.cause);
        let runs = causes.filter_map(|cause| match &findings[cause].effect.action {
            Action::Run(run) => Some(run),
            _ => None,
        });
        runs.collect()
    }

    /// With the arguments that void it.
    fn grant(self, position: usize, run: &Run, confinement: &Confinement) -> (Grant, Vec<String>) {
        let caused = || {
            // Its effects follow it without a break.
            let later = self.decision.findings[position + 1..].iter();
            let own = later.take_while(|finding| finding.effect.cause.is_some_and(|cause| cause >= position));
            own.filter(move |finding| finding.effect.cause == Some(position))
        };
        let catalog = &self.policy.catalog;
        // What it runs in turn would be unconfined too, so a person or a rule must have agreed.
        let may_be_unconfined = || {
            let needs_as_much = |inner| Need::of(inner, catalog).any(|need| need.unconfined);
            let runs_others = caused().any(|finding| matches!(&finding.effect.action, Action::Run(inner) if inner.venue == Venue::Local && !needs_as_much(inner)));
            !runs_others || caused().any(|finding| finding.ruling.is_some())
        };
        let needs = Need::of(run, catalog)
            .filter(|need| !need.whole_call && (!need.unconfined || may_be_unconfined()));
        let needs: Vec<&Need> = needs.collect();
        let mut grant = self.merged(&needs, confinement);
        // A key that a program is told to use itself.
        grant.reads.extend(caused().filter_map(|finding| {
            match &finding.effect.action {
                Action::File(Access::Load, target) if target.class == Some(Class::Credential) => {
                    (hole::is_known(&target.path) && confinement.files.level(&target.path) == Level::Hidden)
                        .then(|| target.path.clone())
                }
                _ => None,
            }
        }));
        let declared = self.skills_variables(run).filter(|name| confinement.withheld.contains(name));
        grant.variables.extend(declared.cloned());
        if needs.is_empty() && grant.reads.is_empty() {
            // A skill's script, or a program with nothing but its state, runs whatever it likes.
            grant.children = Children::All;
        }
        (grant, needs.iter().flat_map(|need| need.unless.clone()).collect())
    }

    fn merged(self, needs: &[&'static Need], confinement: &Confinement) -> Grant {
        let parts: Vec<&Need> = needs.iter().flat_map(|need| need.parts()).collect();
        let paths = |of: fn(&Need) -> &Vec<String>| {
            parts.iter().flat_map(|need| of(need)).flat_map(|path| self.paths(path)).collect::<Vec<_>>()
        };
        let is_kept = |name: &&String| {
            parts.iter().flat_map(|need| &need.variables).any(|pattern| hole::fits_exactly(pattern, name))
        };
        let mut helpers: Vec<_> = needs.iter().flat_map(|need| need.helpers()).collect();
        helpers.sort_by_key(|(name, _)| *name);
        helpers.dedup_by_key(|(name, _)| *name);
        let helper = |(name, need): (&str, &'static Need)| Apart {
            program: Invocation { name: name.into(), words: Vec::new() },
            unless: need.unless.clone(),
            grant: self.merged(&[need], confinement),
        };
        Grant {
            is_unconfined: needs.iter().any(|need| need.unconfined),
            reads: paths(|need| &need.reads),
            writes: paths(|need| &need.writes),
            sockets: paths(|need| &need.sockets),
            variables: confinement.withheld.iter().filter(is_kept).cloned().collect(),
            reaches_metadata: parts.iter().any(|need| need.metadata),
            children: needs.iter().map(|need| need.children).max().unwrap_or(Children::Kin),
            apart: helpers.into_iter().map(helper).collect(),
        }
    }
}
