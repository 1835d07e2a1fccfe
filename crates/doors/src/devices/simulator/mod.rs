//! A greenhouse to try Creel on. The daemon reaches it as it would a real one: over MQTT and a serial line.

mod broker;
mod greenhouse;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;

use self::broker::Broker;
use self::greenhouse::{Board, Greenhouse, PUMP_ML_PER_SECOND};
use super::links::pseudo_terminal;

const TICK: Duration = Duration::from_millis(100);
const TICKS_IN_A_REPORT: u64 = 10;
const TOPIC: &str = "smartplant/plant";
const QUICK: &str =
    "gate.water = { cool-down = \"30s\", evidence.held = \"20s\" }\ngate.fertilize.evidence.held = \"20s\"\n";

/// It runs until the process ends.
pub struct Simulator {
    port: u16,
    terminal: String,
}

impl Simulator {
    /// `tell` gets what the hardware does, in words.
    pub fn start(tell: impl Fn(&str) + Send + 'static) -> Result<Self> {
        let house = Arc::new(Mutex::new(Greenhouse::default()));
        let (pot, lamp) = (house.clone(), house.clone());
        let broker = Broker::start(move |message| pot.lock().obey(Board::Pot, message))
            .context("cannot start a broker")?;
        let ((mut line, input), terminal, kept_open) =
            pseudo_terminal().context("cannot open a pseudo-terminal")?;
        thread::spawn(move || input.listen(|message| lamp.lock().obey(Board::Lamp, message)));
        let port = broker.port;
        thread::spawn(move || {
            let (_kept_open, mut last) = (kept_open, Instant::now());
            for tick in 0u64.. {
                thread::sleep(TICK);
                let mut house = house.lock();
                house.advance(std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64());
                // A line that nobody reads loses what is sent, as a real one does.
                let _ = line.write_line(&house.electrode().to_string());
                if tick % TICKS_IN_A_REPORT == 0 || !house.outbox.is_empty() {
                    let _ = line.write_line(&house.air());
                    broker.publish(&format!("{TOPIC}/state"), &house.state().to_string());
                }
                for (board, message) in house.outbox.drain(..) {
                    match board {
                        Board::Pot => broker.publish(&format!("{TOPIC}/ack"), &message.to_string()),
                        Board::Lamp => drop(line.write_line(&message.to_string())),
                    }
                }
                house.news.drain(..).for_each(|news| tell(&news));
            }
        });
        Ok(Self { port, terminal })
    }

    /// Its `[[device]]` table. It has a name of its own, so it shares no ledger and no evidence with a real plant.
    pub fn table(&self, prefix: &str, is_quick: bool) -> String {
        let (Self { port, terminal }, prefix, quick) =
            (self, json!(prefix), if is_quick { QUICK } else { "" });
        format!(
            "[[device]]\nname = \"greenhouse\"\nprofile = \"plant\"\nprefix = {prefix}\nrates.pump = {PUMP_ML_PER_SECOND}\n{quick}\
             [[device.link]]\nmqtt = \"mqtt://127.0.0.1:{port}\"\ndrives = [\"pump\", \"doser\", \"motor\", \"camera\"]\n\
             [[device.link]]\nserial = \"{terminal}\"\ndrives = [\"light\"]\n"
        )
    }
}
