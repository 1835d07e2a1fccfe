//! A geofence, on the whole straight line of a move. Lengths are in metres.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Inputs;
use super::amounts::number;

/// Nearer than this is touching.
const NEAR: f64 = 1e-9;
const MAX_CORNERS: usize = 1000;
/// Beyond it, rounding would outweigh `NEAR`.
const MAX_COORDINATE: f64 = 1e6;

pub(super) type Point = [f64; 2];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Fence {
    /// The parameters that give the destination.
    to: [String; 2],
    /// The readings that give the position.
    pub(super) from: [String; 2],
    /// Where distances are measured from, and the way back ends.
    pub(super) home: Point,
    /// How far from home a destination may be.
    max_distance: Option<f64>,
    /// The corners of the area that a move must stay in.
    bounds: Option<Polygon>,
    /// Zones that a move must not touch.
    keep_out: Vec<Zone>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Zone {
    /// A refusal names it.
    name: String,
    /// Its corners.
    polygon: Polygon,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "Vec<Point>")]
struct Polygon(Vec<Point>);

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Inside,
    OnEdge,
    Outside,
}

impl Default for Fence {
    fn default() -> Self {
        let names = ["x", "y"].map(String::from);
        Self {
            to: names.clone(),
            from: names,
            home: [0.0; 2],
            max_distance: None,
            bounds: None,
            keep_out: Vec::new(),
        }
    }
}

impl Fence {
    pub(super) fn is_sound(&self) -> bool {
        is_in_reach(self.home) && self.max_distance.is_none_or(|most| most > 0.0)
    }

    /// Where the move starts and ends.
    pub(super) fn trip(
        &self,
        params: &Value,
        inputs: &Inputs,
        fresh: Duration,
        since_last_move_ms: Option<u64>,
    ) -> Result<[Point; 2], String> {
        let from = |axis: usize| {
            let name = &self.from[axis];
            let value =
                inputs.reading(name, fresh).map_err(|why| format!("the position is not known: {why}"))?;
            let is_current = since_last_move_ms.is_none_or(|since| inputs.readings[name].age_ms < since);
            is_current
                .then_some(value)
                .ok_or_else(|| format!("the position is not known: {name} was read before the last move"))
        };
        let to = |axis: usize| {
            number(params, &self.to[axis])?.ok_or_else(|| format!("`{}` is missing", self.to[axis]))
        };
        let trip = [[from(0)?, from(1)?], [to(0)?, to(1)?]];
        trip.into_iter().all(is_in_reach).then_some(trip).ok_or_else(|| "the position is out of reach".into())
    }

    pub(super) fn breaches(&self, [from, to]: [Point; 2]) -> Vec<String> {
        let mut breaches = Vec::new();
        // A circle holds every line between two of its points, and a move from outside it leads back in.
        let far = distance(self.home, to);
        if let Some(most) = self.max_distance.filter(|most| far > *most) {
            breaches.push(format!("the destination is {far:.2} m from home, and may be {most} m at most"));
        }
        if self.bounds.as_ref().is_some_and(|bounds| bounds.along(from, to).any(|side| side == Side::Outside))
        {
            breaches.push("the path is not wholly within the bounds".into());
        }
        let is_touched = |zone: &&Zone| zone.polygon.along(from, to).any(|side| side != Side::Outside);
        breaches.extend(
            (self.keep_out.iter().filter(is_touched))
                .map(|zone| format!("the path touches the keep-out zone `{}`", zone.name)),
        );
        breaches
    }
}

impl TryFrom<Vec<Point>> for Polygon {
    type Error = String;

    fn try_from(corners: Vec<Point>) -> Result<Self, String> {
        let is_sound = (3..=MAX_CORNERS).contains(&corners.len()) && corners.iter().copied().all(is_in_reach);
        is_sound.then_some(Self(corners)).ok_or_else(|| {
            format!("a polygon has 3 to {MAX_CORNERS} corners within 1,000 km; try [[0, 0], [4, 0], [4, 3]]")
        })
    }
}

impl Polygon {
    fn edges(&self) -> impl Iterator<Item = (Point, Point)> {
        self.0.iter().copied().zip(self.0.iter().copied().cycle().skip(1))
    }

    /// Every side that the line is on. It changes sides only at an edge or a corner, so each of those places is
    /// tried, and one between each two.
    fn along(&self, from: Point, to: Point) -> impl Iterator<Item = Side> {
        let way = minus(to, from);
        let crossing = |(a, b)| cross(minus(a, from), minus(b, a)) / cross(way, minus(b, a));
        let mut stops: Vec<f64> = (self.edges().map(crossing))
            .chain(self.0.iter().map(|corner| nearest_share(*corner, from, to)))
            .filter(|share| (0.0..=1.0).contains(share))
            .chain([0.0, 1.0])
            .collect();
        stops.sort_by(f64::total_cmp);
        let between: Vec<f64> = stops.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect();
        stops.into_iter().chain(between).map(move |share| self.side(at_share(share, from, to)))
    }

    fn side(&self, point: Point) -> Side {
        if self.edges().any(|(a, b)| distance(point, at_share(nearest_share(point, a, b), a, b)) <= NEAR) {
            return Side::OnEdge;
        }
        let is_to_the_right = |(a, b): &(Point, Point)| {
            (a[1] > point[1]) != (b[1] > point[1])
                && point[0] < at_share((point[1] - a[1]) / (b[1] - a[1]), *a, *b)[0]
        };
        if self.edges().filter(is_to_the_right).count() % 2 == 1 { Side::Inside } else { Side::Outside }
    }
}

pub(super) fn distance(a: Point, b: Point) -> f64 {
    minus(a, b).iter().map(|side| side * side).sum::<f64>().sqrt()
}

fn is_in_reach(point: Point) -> bool {
    point.iter().all(|coordinate| coordinate.abs() <= MAX_COORDINATE)
}

/// How far along the line its nearest place to the point is, from 0 to 1.
fn nearest_share(point: Point, from: Point, to: Point) -> f64 {
    let (way, offset) = (minus(to, from), minus(point, from));
    let share = (offset[0] * way[0] + offset[1] * way[1]) / (way[0] * way[0] + way[1] * way[1]);
    if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
}

fn at_share(share: f64, from: Point, to: Point) -> Point {
    [0, 1].map(|axis| from[axis] + share * (to[axis] - from[axis]))
}

fn minus(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

fn cross(a: Point, b: Point) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}
