//! `creel device`

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use clap::builder::PossibleValuesParser;
use creel_doors::devices::{DeviceOrder, DeviceStatus, DeviceTool, Simulator, Stop, stop_without_daemon};
use creel_doors::openclaw::Wiring;
use creel_doors::socket::Client;
use creel_guard::{Checker, Home};
use creel_policy::device::{BUILT_IN_PROFILES, Device, Kind};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::control;
use crate::terminal::{say, warn, write_json};

/// How often a simulator tells the daemon that it is there.
const RENEWAL: Duration = Duration::from_secs(2);

#[derive(Subcommand)]
pub(crate) enum DeviceCommand {
    /// List the devices, with their links and readings
    List,
    /// List their tools
    Tools,
    /// Call one tool through the gates, and print its result as JSON; exit 1 unless that is ok
    Call {
        /// Such as plant_status
        tool: String,
        /// Its parameters, such as '{"amountMl": 200}'
        #[arg(value_name = "JSON")]
        params: Option<String>,
    },
    /// Stop every actuator at once, until `creel device clear`; exit 1 if that is not confirmed
    Stop {
        /// Only this one
        device: Option<String>,
        /// Kept in the record
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// End an emergency stop
    Clear {
        /// Only this one's
        device: Option<String>,
    },
    /// Attach a simulated greenhouse, with the plant profile, until this is stopped
    Simulate {
        /// Watering waits for 20 seconds of evidence, and not 30 minutes
        #[arg(long)]
        quick: bool,
        /// What its tools' names start with
        #[arg(long, default_value = "plant")]
        prefix: String,
    },
    /// Print a built-in profile, to start your own from
    Profile {
        #[arg(value_parser = PossibleValuesParser::new(BUILT_IN_PROFILES.map(|(name, _)| name)))]
        name: String,
    },
}

pub(crate) fn run(home: &Home, command: Option<DeviceCommand>, json: bool) -> Result<ExitCode> {
    match command.unwrap_or(DeviceCommand::List) {
        DeviceCommand::Call { tool, params } => return call(home, tool, params.as_deref()),
        DeviceCommand::Stop { device, reason } => return stop(home, device, reason, json),
        DeviceCommand::List => list(home, json),
        DeviceCommand::Tools => tools(home, json),
        DeviceCommand::Clear { device } => clear(home, device, json),
        DeviceCommand::Simulate { quick, prefix } => simulate(home, &prefix, quick),
        DeviceCommand::Profile { name } => {
            let mut texts = BUILT_IN_PROFILES.iter().filter(|(own, _)| *own == name);
            Ok(texts.try_for_each(|(_, text)| io::stdout().write_all(text.as_bytes()))?)
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

fn ask<T: DeserializeOwned>(home: &Home, order: DeviceOrder) -> Result<T> {
    let on_hold = |id: &str| warn(&format!("the call waits for a person; answer with `creel approve {id}`"));
    let answer = order.give(&mut control::start(home)?, on_hold);
    // A device with a mistake in its table would otherwise just be missing.
    if let Err(problem) = Checker::open(home, Wiring::read(home).site()) {
        warn(&format!("{problem} The last good settings stay in force."));
    }
    answer
}

/// The settings, if no daemon runs. A stop does not wait for one, which may be unable to start.
fn alone(home: &Home) -> Option<Checker> {
    let is_running = Client::connect(home).is_ok_and(|client| client.is_some());
    (!is_running).then(|| Checker::open(home, Wiring::read(home).site()).ok())?
}

fn call(home: &Home, tool: String, params: Option<&str>) -> Result<ExitCode> {
    // The daemon refuses what is no object, unless the tool is a stop.
    let params = params.map_or(json!({}), |text| serde_json::from_str(text).unwrap_or_else(|_| text.into()));
    let is_stopped_by =
        |device: &&Arc<Device>| device.tool(&tool).is_some_and(|tool| tool.kind == Kind::Stop);
    if let Some(checker) = alone(home)
        && let Some(device) = checker.settings().devices.iter().find(is_stopped_by)
    {
        return stop(
            home,
            Some(device.name.clone()),
            params["reason"].as_str().unwrap_or_default().into(),
            true,
        );
    }
    let result: Value = ask(home, DeviceOrder::Call { tool, params, by: control::user_name() })?;
    write_json(&mut io::stdout(), &result)?;
    Ok(u8::from(result["ok"] != true).into())
}

fn stop(home: &Home, device: Option<String>, reason: String, json: bool) -> Result<ExitCode> {
    let by = control::user_name();
    let directly = |checker: Checker| {
        stop_without_daemon(home, checker.settings(), device.as_deref(), &Stop::new(&reason, &by, "cli"))
    };
    let order = DeviceOrder::Stop { device: device.clone(), reason: reason.clone(), by: by.clone() };
    let result: Value = match alone(home) {
        Some(checker) => directly(checker)?,
        // The daemon may hang.
        None => ask(home, order).or_else(|error| {
            let checker = Checker::open(home, Wiring::read(home).site());
            checker.ok().and_then(|checker| directly(checker).ok()).ok_or(error)
        })?,
    };
    let texts = |key: &str| {
        result[key].as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>()
    };
    if json {
        write_json(&mut io::stdout(), &result)?;
    } else {
        say!("Stopped: {}. `creel device clear` ends that.", texts("devices").join(", "));
        texts("warnings").into_iter().for_each(warn);
    }
    Ok(u8::from(!texts("warnings").is_empty()).into())
}

fn clear(home: &Home, device: Option<String>, json: bool) -> Result<()> {
    let cleared: Vec<String> = ask(home, DeviceOrder::Clear { device, by: control::user_name() })?;
    match json {
        true => write_json(&mut io::stdout(), &json!({ "cleared": cleared }))?,
        false if cleared.is_empty() => say!("Nothing was stopped."),
        false => say!("Cleared: {}.", cleared.join(", ")),
    }
    Ok(())
}

fn list(home: &Home, json: bool) -> Result<()> {
    let devices: Vec<DeviceStatus> = ask(home, DeviceOrder::List)?;
    if json {
        return Ok(devices.iter().try_for_each(|device| write_json(&mut io::stdout(), device))?);
    }
    if devices.is_empty() {
        say!("No device is declared. `creel device simulate` gives you one to try.");
    }
    for DeviceStatus { name, about, prefix, stop, links, sensors, actuators } in &devices {
        say!("{name}: {about}. Its tools start with {prefix}");
        if let Some(stop) = stop {
            say!("  STOPPED. {stop}");
        }
        for link in links {
            let drives =
                if link.drives.is_empty() { String::new() } else { format!(" ({})", link.drives.join(", ")) };
            say!("  {}{drives} {}", link.address, link.problem.as_deref().unwrap_or("is connected"));
            if let Some(dropped) = &link.dropped {
                say!("    last dropped: {dropped}");
            }
        }
        for (sensor, value) in sensors.iter().filter_map(|sensor| Some((sensor, sensor.shown()?))) {
            let note = if sensor.is_stale {
                ", stale"
            } else {
                sensor.sign.as_ref().map_or("", |_| ", out of range")
            };
            say!("  {:<16}{value:<14}{} s ago{note}", sensor.name, sensor.age_seconds.unwrap_or_default());
        }
        for (name, seconds) in actuators.iter().filter_map(|one| Some((&one.name, one.running_seconds?))) {
            say!("  {name:<16}runs for {seconds} s more");
        }
    }
    Ok(())
}

fn tools(home: &Home, json: bool) -> Result<()> {
    for tool in ask::<Vec<DeviceTool>>(home, DeviceOrder::Tools)? {
        if json {
            write_json(&mut io::stdout(), &tool)?;
            continue;
        }
        let is_required = |name: &String| {
            tool.parameters["required"].as_array().is_some_and(|all| all.contains(&json!(name)))
        };
        let names = tool.parameters["properties"].as_object().into_iter().flat_map(|all| all.keys());
        let names: Vec<String> =
            names.map(|name| if is_required(name) { name.clone() } else { format!("[{name}]") }).collect();
        say!("{}({}){}", tool.name, names.join(", "), if tool.acts { "  acts" } else { "" });
        say!("    {}", tool.description);
    }
    Ok(())
}

fn simulate(home: &Home, prefix: &str, is_quick: bool) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let (end, ended) = mpsc::channel();
    thread::spawn(move || end.send(signals.forever().next()));
    let table = Simulator::start(|news| _ = writeln!(io::stdout(), "{news}"))?.table(prefix, is_quick);
    ask::<()>(home, DeviceOrder::Attach(table.clone()))?;
    ask::<Vec<DeviceStatus>>(home, DeviceOrder::List)?;
    say!("The greenhouse is attached, and its soil is dry. Ctrl-C ends it. In another terminal, try:");
    for example in ["status", "water '{\"amountMl\": 3000}'", "vision"] {
        say!("  creel device call {prefix}_{example}");
    }
    let wait = if is_quick { "20 seconds" } else { "30 minutes; with --quick, 20 seconds" };
    say!(
        "Watering needs two sources, such as the soil and the camera, for {wait}. `creel console` has plots."
    );
    // A daemon that has been restarted gets it again.
    let tell = |order: DeviceOrder| {
        Client::connect(home)?.map_or(Ok(()), |mut client| order.give(&mut client, |_| {}))
    };
    while ended.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
        tell(DeviceOrder::Attach(table.clone())).unwrap_or_else(|error| warn(&format!("{error:#}")));
    }
    tell(DeviceOrder::Detach(table))
}
