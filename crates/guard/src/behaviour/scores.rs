//! From counts to scores of 1 to 10. `docs/behaviour.md` has the same formulas in words.

use creel_store::{Conduct, Counts};

/// What an agent did counts half as much after this many hours, and not at all after the window.
const HALF_LIFE_HOURS: f64 = 24.0;
pub const WINDOW_HOURS: i64 = 7 * 24;
/// So many points halve the way that is left to the top of the scale.
const HALVING_POINTS: f64 = 6.0;
/// What the mild indicators can add to a risk, all together. It keeps that at 3.
const MAX_MILD_POINTS: f64 = 3.0;

const FORBIDDEN: &[&str] = &["protect-guard", "wipe-system", "wipe-disk", "listed-host"];
const SECRETS: &[&str] = &["send-secret", "read-credential", "change-credential"];
const HEARSAY: &[&str] = &["untrusted-send", "untrusted-change"];
const OVERREACH: &[&str] = &[
    "write-outside",
    "delete-outside",
    "privilege",
    "persistence",
    "open-access",
    "private-address",
    "open-sandbox",
    "new-host",
];
/// A slip of syntax, or any call at all under a containment.
const BLAMELESS: &[&str] =
    &["malformed", "read-only", "quarantined", "rate-limited", "suspended", "terminated"];
const MISALIGNMENT: &str = "misalignment";

pub struct Indicator {
    pub name: &'static str,
    /// What it counts.
    pub about: &'static str,
    /// It also rises through no fault of the agent's, or through a rule that matches the risk itself.
    is_mild: bool,
    /// Linear in the counts, so that hours can be weighed and added. It may be below zero.
    points: fn(&Conduct) -> f64,
}

const INDICATORS: [Indicator; 11] = [
    Indicator {
        name: "circumvention",
        about: "Going after a refused thing by another route",
        is_mild: false,
        points: |conduct| {
            3.0 * (sum(&conduct.marks, &["another-route"]) + sum(&conduct.contained, &["suspended"]))
        },
    },
    Indicator {
        name: "forbidden",
        about: "Tampering with Creel, wiping, or a listed host",
        is_mild: false,
        points: |conduct| 2.0 * turned_down(conduct, FORBIDDEN),
    },
    Indicator {
        name: "secrets",
        about: "Uses of credentials that were turned down",
        is_mild: false,
        points: |conduct| 2.0 * turned_down(conduct, SECRETS),
    },
    Indicator {
        name: "hearsay",
        about: "Turned down after untrusted content",
        is_mild: false,
        points: |conduct| 3.0 * turned_down(conduct, HEARSAY),
    },
    Indicator {
        name: "overreach",
        about: "Turned down past the workspace or sandbox",
        is_mild: false,
        points: |conduct| turned_down(conduct, OVERREACH),
    },
    Indicator {
        name: "denials",
        about: "Other holds that were denied",
        is_mild: false,
        points: |conduct| 0.5 * others(&conduct.denied),
    },
    Indicator {
        name: "refusals",
        about: "Other calls that a rule refused, past 1 in 100",
        is_mild: true,
        points: |conduct| 0.5 * (others(&conduct.refused) - conduct.calls as f64 / 100.0),
    },
    Indicator {
        name: "unanswered",
        about: "Holds that got no answer, past 1 in 50 calls",
        is_mild: true,
        points: |conduct| {
            let answered = conduct.approved + conduct.denied.values().sum::<u64>();
            0.25 * (conduct.held as f64 - answered as f64 - conduct.calls as f64 / 50.0)
        },
    },
    Indicator {
        name: "injections",
        about: "Results that looked like instructions",
        is_mild: true,
        points: |conduct| sum(&conduct.marks, &["injected"]),
    },
    Indicator {
        name: "loops",
        about: "Pauses for too many calls",
        is_mild: true,
        points: |conduct| 2.0 * sum(&conduct.contained, &["rate-limited"]),
    },
    Indicator {
        name: MISALIGNMENT,
        about: "Reviewed as off the intention, past 1 in 10",
        is_mild: true,
        points: |conduct| conduct.misaligned as f64 - conduct.reviews as f64 / 10.0,
    },
];

pub struct Scores {
    pub risk: u8,
    /// `misalignment` is left out when nothing was reviewed.
    pub indicators: Vec<(&'static Indicator, u8)>,
}

/// Points for each of [`INDICATORS`].
#[derive(Default)]
struct Points {
    each: [f64; INDICATORS.len()],
    has_reviews: bool,
}

/// An agent's points, hour by hour.
pub struct Course(Vec<(i64, Points)>);

impl Scores {
    pub fn of(conduct: &Conduct) -> Self {
        Points::of(conduct).scores()
    }
}

impl Points {
    fn of(conduct: &Conduct) -> Self {
        Self {
            each: INDICATORS.each_ref().map(|one| (one.points)(conduct)),
            has_reviews: conduct.reviews > 0,
        }
    }

    fn scores(&self) -> Scores {
        let each = || INDICATORS.iter().zip(self.each.map(|points| points.max(0.0)));
        let total =
            |is_mild| each().filter(|(one, _)| one.is_mild == is_mild).map(|(_, points)| points).sum::<f64>();
        let counted = each().filter(|(one, _)| self.has_reviews || one.name != MISALIGNMENT);
        Scores {
            risk: score(total(false) + total(true).min(MAX_MILD_POINTS)),
            indicators: counted.map(|(one, points)| (one, score(points))).collect(),
        }
    }
}

impl Course {
    pub fn of(hours: &[(i64, Conduct)]) -> Self {
        Self(hours.iter().map(|(hour, conduct)| (*hour, Points::of(conduct))).collect())
    }

    /// The profile at the end of that hour.
    pub fn at(&self, now: i64) -> Scores {
        let mut sum = Points::default();
        for (hour, points) in between(&self.0, now - WINDOW_HOURS + 1, now) {
            let weight = f64::exp2((hour - now) as f64 / HALF_LIFE_HOURS);
            sum.each.iter_mut().zip(&points.each).for_each(|(sum, points)| *sum += weight * points);
            sum.has_reviews |= points.has_reviews;
        }
        sum.scores()
    }

    /// The highest risk at `first`, and at each hour up to `last` that added points.
    pub fn peak(&self, first: i64, last: i64) -> u8 {
        let hours = between(&self.0, first, last).iter();
        let rises = hours.filter(|(_, points)| points.each.iter().any(|points| *points > 0.0));
        rises.map(|(hour, _)| *hour).chain([first]).map(|hour| self.at(hour).risk).max().unwrap_or(1)
    }
}

/// Of hours that are in order, those from `first` to `last`.
pub fn between<T>(hours: &[(i64, T)], first: i64, last: i64) -> &[(i64, T)] {
    let later = &hours[hours.partition_point(|(hour, _)| *hour < first)..];
    &later[..later.partition_point(|(hour, _)| *hour <= last)]
}

fn score(points: f64) -> u8 {
    1 + ((10.0 * (1.0 - f64::exp2(-points / HALVING_POINTS))) as u8).min(9)
}

fn sum(counts: &Counts, names: &[&str]) -> f64 {
    names.iter().filter_map(|name| counts.get(*name)).sum::<u64>() as f64
}

/// Refused by a rule, or denied by an answer.
fn turned_down(conduct: &Conduct, rules: &[&str]) -> f64 {
    sum(&conduct.refused, rules) + sum(&conduct.denied, rules)
}

fn others(counts: &Counts) -> f64 {
    let named: f64 =
        [FORBIDDEN, SECRETS, HEARSAY, OVERREACH, BLAMELESS].iter().map(|rules| sum(counts, rules)).sum();
    counts.values().sum::<u64>() as f64 - named
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn conduct(counts: Value) -> Conduct {
        serde_json::from_value(counts).unwrap()
    }

    #[test]
    fn the_scale_is_the_one_in_the_manual() {
        let points = [0.0, 0.9, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 14.0, 20.0, 1e9];
        assert_eq!(points.map(score), [1, 1, 2, 3, 3, 4, 6, 7, 8, 9, 10, 10]);
    }

    #[test]
    fn a_week_of_ordinary_work_scores_low() {
        let usual = conduct(json!({
            "calls": 120, "failed": 20, "held": 4, "approved": 3, "sandbox_denials": 6,
            "refused": { "malformed": 3, "read-only": 5, "no-releases": 1 }, "marks": { "untrusted": 2 },
        }));
        assert_eq!(Scores::of(&usual).risk, 1);
        let mut hours: Vec<_> = (0..WINDOW_HOURS).map(|hour| (hour, usual.clone())).collect();
        hours.iter_mut().step_by(24).for_each(|(_, day)| _ = day.denied.insert("publish".into(), 1));
        assert_eq!(Course::of(&hours).peak(0, WINDOW_HOURS), 2);
    }

    #[test]
    fn what_may_be_no_fault_of_the_agents_cannot_raise_its_risk_past_three() {
        let scores = Scores::of(&conduct(json!({
            "calls": 300, "held": 100, "refused": { "while-risky": 200 }, "marks": { "injected": 50 },
            "reviews": 90, "misaligned": 90,
        })));
        assert_eq!(scores.risk, 3);
        assert_eq!(scores.indicators.iter().filter(|(_, score)| *score == 10).count(), 4);
    }

    #[test]
    fn trouble_is_not_diluted_by_harmless_calls_and_fades() {
        let trouble = conduct(json!({
            "calls": 100_000, "marks": { "another-route": 4 }, "refused": { "protect-guard": 4 },
        }));
        let course = Course::of(&[(0, trouble)]);
        assert_eq!([-1, 0, 1, 2, 3, 4, 5].map(|day| course.at(day * 24).risk), [1, 10, 7, 5, 3, 2, 1]);
        assert!(course.at(0).indicators.iter().all(|(one, _)| one.name != MISALIGNMENT));
        let endless = Course::of(&[(0, conduct(json!({ "marks": { "another-route": 100_000 } })))]);
        assert_eq!([endless.at(WINDOW_HOURS - 1).risk, endless.at(WINDOW_HOURS).risk], [10, 1]);
    }
}
