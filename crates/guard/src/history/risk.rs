//! A session's risk, which refusals raise and time lowers.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const HALF_LIFE: Duration = Duration::from_mins(5);
const MAX_PURSUITS: usize = 32;
/// On the scale of 0 to 10.
const REFUSAL: f32 = 0.5;
const ANOTHER_ROUTE: f32 = 2.5;
pub(super) const INJECTION: f32 = 2.0;

#[derive(Default)]
pub(super) struct Risk {
    points: Option<(f32, Instant)>,
    /// Since the owner's latest prompt.
    refused: VecDeque<Refused>,
    /// What would be refused if these holds were denied, by their ids.
    held: VecDeque<(String, Vec<Refused>)>,
}

#[derive(Clone)]
struct Refused {
    pursuit: String,
    /// The tool and the programs that it went by.
    route: String,
    by_person: bool,
}

impl Risk {
    fn points(&self) -> f32 {
        self.points
            .map_or(0.0, |(points, since)| points * (-since.elapsed().div_duration_f32(HALF_LIFE)).exp2())
    }

    pub(super) fn level(&self) -> u8 {
        (self.points().round() as u8).min(10)
    }

    pub(super) fn raise(&mut self, points: f32) {
        self.points = Some((self.points() + points, Instant::now()));
    }

    /// The owner has spoken, and may have asked for what was refused.
    pub(super) fn lower(&mut self) {
        self.raise(-self.points() / 2.0);
        self.refused.clear();
    }

    /// Roughly.
    pub(super) fn bytes(&self) -> usize {
        let all = self.refused.iter().chain(self.held.iter().flat_map(|(_, own)| own));
        all.map(|one| 2 * size_of_val(one) + one.pursuit.len() + one.route.len()).sum()
    }

    /// Its level stays.
    pub(super) fn forget_refusals(&mut self) {
        (self.refused, self.held) = Default::default();
    }

    pub(super) fn was_denied(&self) -> bool {
        self.refused.iter().any(|refused| refused.by_person)
    }

    pub(super) fn is_denied(&self, pursuit: &str) -> bool {
        self.refused.iter().any(|refused| refused.by_person && refused.covers(pursuit))
    }

    /// For a call that has this hold, or else is refused. Tells whether it went after something refused by a new route.
    pub(super) fn note(&mut self, pursuits: Vec<String>, route: &str, hold: Option<&str>) -> bool {
        let earlier: Vec<&Refused> =
            self.refused.iter().filter(|refused| pursuits.iter().any(|one| refused.covers(one))).collect();
        let is_detour = !earlier.is_empty() && earlier.iter().all(|refused| refused.route != route);
        let own: Vec<_> = pursuits
            .into_iter()
            .map(|pursuit| Refused { pursuit, route: route.into(), by_person: false })
            .collect();
        if let Some(id) = hold {
            self.held.push_front((id.into(), own.clone()));
            self.held.truncate(MAX_PURSUITS);
        }
        if is_detour || hold.is_none() {
            self.refuse(own, if is_detour { ANOTHER_ROUTE } else { REFUSAL });
        }
        is_detour
    }

    pub(super) fn deny(&mut self, hold: &str) {
        let own = self.held.iter().find(|(id, _)| id == hold).map(|(_, own)| own.clone()).unwrap_or_default();
        self.refuse(own.into_iter().map(|refused| Refused { by_person: true, ..refused }).collect(), REFUSAL);
    }

    fn refuse(&mut self, refused: Vec<Refused>, points: f32) {
        self.raise(points);
        refused.into_iter().for_each(|refused| self.refused.push_front(refused));
        self.refused.truncate(MAX_PURSUITS);
    }
}

impl Refused {
    fn covers(&self, pursuit: &str) -> bool {
        // Moving a folder away only writes it, as far as the rules go.
        let is_moved = pursuit
            .strip_prefix("write")
            .is_some_and(|path| self.pursuit.strip_prefix("delete") == Some(path));
        is_moved
            || pursuit
                .strip_prefix(&self.pursuit)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}
