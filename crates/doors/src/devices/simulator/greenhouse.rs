//! A potted plant with simple physics, and the firmware around it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::devices::number;

pub(super) const PUMP_ML_PER_SECOND: f64 = 25.0;
/// The water that takes the soil from dry to soaked.
const POT_ML: f64 = 1400.0;
const USUAL_SPEED: f64 = 0.15;
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// The two boards, each with its own link and its own heartbeat.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Board {
    Pot,
    Lamp,
}

pub(super) struct Greenhouse {
    soil: f64,
    /// The leaves follow the soil, slowly.
    wilting: f64,
    conductivity: f64,
    position: [f64; 2],
    battery: f64,
    /// In millivolts above rest.
    excitement: f64,
    /// By actuator.
    running: HashMap<String, Job>,
    heard: HashMap<Board, Instant>,
    /// For the terminal.
    pub(super) news: Vec<String>,
    /// For Creel.
    pub(super) outbox: Vec<(Board, Value)>,
}

struct Job {
    board: Board,
    command: Value,
    seconds_left: f64,
}

impl Default for Greenhouse {
    fn default() -> Self {
        Self {
            soil: 14.0,
            wilting: 0.55,
            conductivity: 700.0,
            position: [0.0; 2],
            battery: 90.0,
            excitement: 0.0,
            running: HashMap::new(),
            heard: HashMap::new(),
            news: Vec::new(),
            outbox: Vec::new(),
        }
    }
}

impl Greenhouse {
    pub(super) fn obey(&mut self, board: Board, message: &[u8]) {
        let Ok(command) = serde_json::from_slice::<Value>(message) else { return };
        self.heard.insert(board, Instant::now());
        let mut ack = json!({ "ack": command["id"] });
        match command["actuator"].as_str() {
            _ if command["stop"] == true => self.halt(board, "the emergency stop"),
            None => return,
            Some("camera") => {
                let yellowing = ((500.0 - self.conductivity) / 500.0).clamp(0.02, 1.0);
                (ack["wilting"], ack["yellowing"]) = (number(self.wilting), number(yellowing));
                ack["browning"] = number(self.wilting / 4.0);
                ack["description"] =
                    if self.wilting > 0.25 { "The leaves droop." } else { "The leaves are firm." }.into();
            }
            Some(actuator) => {
                self.news.push(format!("{actuator} got {command}"));
                let seconds_left = command["seconds"].as_f64().unwrap_or_default();
                self.running.insert(actuator.into(), Job { board, command: command.clone(), seconds_left });
            }
        }
        self.outbox.push((board, ack));
    }

    fn halt(&mut self, board: Board, why: &str) {
        let halted = self.running.extract_if(|_, job| job.board == board);
        self.news.extend(halted.map(|(actuator, _)| format!("{actuator} was stopped by {why}")));
    }

    /// Lets `seconds` pass.
    pub(super) fn advance(&mut self, seconds: f64) {
        for board in [Board::Pot, Board::Lamp] {
            if self.heard.get(&board).is_some_and(|heard| heard.elapsed() > LONGEST_SILENCE) {
                self.halt(board, "the lack of a heartbeat");
            }
        }
        let mut stimulus = 0.0;
        for (actuator, job) in &mut self.running {
            let (time, field) = (seconds.min(job.seconds_left), |name: &str| job.command[name].as_f64());
            match actuator.as_str() {
                "pump" => self.soil += time * PUMP_ML_PER_SECOND * 100.0 / POT_ML,
                "doser" => self.conductivity += time * 80.0,
                "light" => {
                    // A thirsty plant hardly answers blue, and a hungry one hardly red.
                    let response = match job.command["band"].as_str() {
                        Some("blue") => 1.2 + 4.0 * (1.0 - self.wilting).powi(3),
                        Some("red") => 1.2 + 4.0 * (self.conductivity / 700.0).min(1.0).powi(3),
                        _ => 1.0,
                    };
                    stimulus = 3.0 * response * field("intensity").unwrap_or(1.0);
                }
                "motor" => {
                    let [x, y] = &mut self.position;
                    let (east, north) = (field("x").unwrap_or(*x) - *x, field("y").unwrap_or(*y) - *y);
                    let share = (field("speed").unwrap_or(USUAL_SPEED) * time / length(east, north)).min(1.0);
                    (*x, *y, self.battery) =
                        (*x + east * share, *y + north * share, self.battery - time * 12.0 / 1800.0);
                    if share >= 1.0 {
                        job.seconds_left = 0.0;
                    }
                }
                _ => {}
            }
            job.seconds_left -= time;
        }
        for (_, job) in self.running.extract_if(|_, job| job.seconds_left <= 0.0) {
            self.outbox.push((job.board, json!({ "done": job.command["id"] })));
        }
        let hours = seconds / 3600.0;
        self.soil = (self.soil * (1.0 - hours * (0.02 + 0.03 * daylight()))).min(100.0);
        self.conductivity *= 1.0 - hours * 0.002;
        self.battery = (self.battery + hours * if self.is_docked() { 20.0 } else { -1.0 }).clamp(0.0, 100.0);
        approach(&mut self.wilting, ((32.0 - self.soil) / 32.0).max(0.0), seconds / 120.0);
        approach(&mut self.excitement, stimulus, seconds / 0.1);
    }

    fn is_docked(&self) -> bool {
        length(self.position[0], self.position[1]) < 0.05
    }

    /// What the pot's board publishes.
    pub(super) fn state(&self) -> Value {
        json!({
            "soil": number((self.soil + noise(0.1)).clamp(0.0, 100.0)), "conductivity": number(self.conductivity.round()),
            "x": number(self.position[0]), "y": number(self.position[1]),
            "battery": number(self.battery), "charging": self.is_docked(),
        })
    }

    /// Temperature, humidity and light, as the lamp's board prints them.
    pub(super) fn air(&self) -> String {
        let lamp = if self.running.contains_key("light") { 4000.0 } else { 0.0 };
        let (sun, moisture) = (daylight(), self.soil / 10.0);
        format!(
            "{:.1},{:.1},{:.0}",
            19.0 + 6.0 * sun + noise(0.1),
            55.0 - 12.0 * sun + moisture,
            12_000.0 * sun + lamp
        )
    }

    pub(super) fn electrode(&self) -> Value {
        json!({ "electro": number(-60.0 + self.excitement + noise(0.3)) })
    }
}

/// From 0 at night to 1 at noon.
fn daylight() -> f64 {
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system());
    let minutes = f64::from(now.hour()) * 60.0 + f64::from(now.minute());
    (1.0 - (minutes / 360.0 - 2.0).powi(2)).max(0.0)
}

fn length(x: f64, y: f64) -> f64 {
    (x * x + y * y).sqrt()
}

fn approach(value: &mut f64, goal: f64, time_constants: f64) {
    *value += (goal - *value) * time_constants / (1.0 + time_constants);
}

fn noise(size: f64) -> f64 {
    (f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX) * 2.0 - 1.0) * size
}
