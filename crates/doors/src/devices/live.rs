//! One device while it is connected: its links' threads, and its pulse.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use creel_guard::Home;
use creel_policy::device::Device;
use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use super::commands::Running;
use super::links::{self, Message, Outlet};
use super::senses::Senses;
use super::stop::Stop;
use crate::socket::Door;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// How soon a lamp that cannot time itself is turned off.
const PULSE: Duration = Duration::from_millis(250);
const CONNECTING: &str = "is still connecting";
const FIRST_CONNECTION_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Live {
    pub(super) device: Arc<Device>,
    /// Empty when only a stop is being sent, with no daemon.
    pub(super) door: Weak<Door>,
    pub(super) home: Home,
    pub(super) senses: Senses,
    /// Commands and the stop are sent with this locked, so no command follows a stop. Sending never waits.
    pub(super) drive: Mutex<Drive>,
    pub(super) changed: Condvar,
    /// Held while the stop's file is brought up to date.
    pub(super) latching: Mutex<()>,
    is_closed: AtomicBool,
}

pub(super) struct Drive {
    pub(super) stop: Option<Stop>,
    /// One for each link.
    pub(super) lines: Vec<Line>,
    /// By actuator.
    pub(super) running: HashMap<String, Running>,
    /// By actuator. Another call's command would change what a probe measures, and that is evidence.
    pub(super) probing: HashMap<String, ThreadId>,
    /// The commands that wait for an acknowledgement, by link and id.
    pub(super) awaited: HashMap<(usize, String), Option<Value>>,
}

pub(super) struct Line {
    /// Or else what is wrong, in words that follow the link's address.
    pub(super) outlet: Result<Box<dyn Outlet>, String>,
    pub(super) heard: Instant,
    /// The latest message that was not taken, and why.
    pub(super) dropped: Option<String>,
    pub(super) has_acknowledged_stop: bool,
    /// Why the latest halt did not reach the wire.
    pub(super) unsent_halt: Option<String>,
    /// How many heartbeats bring a halt again, unless a command comes first.
    pub(super) halts_owed: u8,
}

impl Live {
    /// `stop` is that of the device that this one replaces.
    pub(super) fn start(home: &Home, device: Arc<Device>, door: Weak<Door>, stop: Option<Stop>) -> Arc<Self> {
        let line = |_| Line {
            outlet: Err(CONNECTING.into()),
            heard: Instant::now(),
            dropped: None,
            has_acknowledged_stop: false,
            unsent_halt: None,
            halts_owed: 0,
        };
        let drive = Drive {
            stop: stop.or_else(|| Stop::read(home, &device.name)),
            lines: device.links.iter().map(line).collect(),
            running: HashMap::new(),
            probing: HashMap::new(),
            awaited: HashMap::new(),
        };
        let live = Arc::new(Self {
            senses: Senses::new(&device),
            device,
            door,
            home: home.clone(),
            drive: drive.into(),
            changed: Condvar::new(),
            latching: Mutex::default(),
            is_closed: false.into(),
        });
        for link in 0..live.device.links.len() {
            live.spawn(move |live| links::keep(live, link));
        }
        if !live.device.links.is_empty() {
            live.spawn(|live| live.pulse());
        }
        live
    }

    pub(super) fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let live = self.clone();
        if let Err(error) = thread::Builder::new().name("device".into()).spawn(move || work(&live)) {
            let fault = || Err(format!("has no thread ({error}); restart the daemon"));
            self.drive.lock().lines.iter_mut().for_each(|line| line.outlet = fault());
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Turns off what is running, and lets go of the links.
    pub(super) fn close(&self) {
        let mut drive = self.drive.lock();
        self.is_closed.store(true, Ordering::Relaxed);
        self.halt_running(&mut drive);
        for line in &mut drive.lines {
            line.outlet = Err("has been closed, as the settings have changed".into());
        }
        drop(drive);
        self.changed.notify_all();
    }

    pub(super) fn connected(&self, link: usize, outlet: Box<dyn Outlet>) {
        let mut drive = self.drive.lock();
        if self.is_closed() {
            return;
        }
        (drive.lines[link].outlet, drive.lines[link].heard) = (Ok(outlet), Instant::now());
        // A plain lamp stays as it was left, perhaps by a daemon that died.
        if drive.stop.is_some() || !self.device.links[link].channels.is_empty() {
            let _ = self.halt(&mut drive, link);
            drive.running.retain(|_, running| running.link != link);
        }
        self.changed.notify_all();
    }

    pub(super) fn disconnected(&self, link: usize, why: String) {
        self.drive.lock().lines[link].outlet = Err(why);
        self.changed.notify_all();
    }

    /// Waits a little for the links that have not been tried yet.
    pub(super) fn settle(&self) {
        let is_connecting = |drive: &mut Drive| {
            drive.lines.iter().any(|line| line.outlet.as_ref().is_err_and(|why| why == CONNECTING))
        };
        self.changed.wait_while_for(&mut self.drive.lock(), is_connecting, FIRST_CONNECTION_PATIENCE);
    }

    /// Sleeps, and tells whether the device is still wanted.
    pub(super) fn rest(&self, time: Duration) -> bool {
        self.changed.wait_while_for(&mut self.drive.lock(), |_| !self.is_closed(), time);
        !self.is_closed()
    }

    /// Waits to connect again. What needs the link cuts that short.
    pub(super) fn rest_unless_needed(&self, link: usize, time: Duration) -> bool {
        let is_needless = |drive: &mut Drive| {
            let is_running = drive.running.values().any(|running| running.link == link);
            !self.is_closed() && drive.stop.is_none() && drive.lines[link].halts_owed == 0 && !is_running
        };
        self.changed.wait_while_for(&mut self.drive.lock(), is_needless, time);
        !self.is_closed()
    }

    /// It never touches the disk, so a slow one does not look like Creel's death.
    fn pulse(&self) {
        let (mut beats, mut last_beat) = (0u64, Instant::now());
        loop {
            let mut drive = self.drive.lock();
            let is_due = |drive: &Drive, link: usize| {
                let line = &drive.lines[link];
                line.halts_owed > 0
                    || self.lacks_stop(drive, link)
                    || self.device.links[link].has_heartbeat() && line.outlet.is_ok()
            };
            let to_beat = HEARTBEAT.saturating_sub(last_beat.elapsed());
            match () {
                _ if self.is_closed() => {}
                _ if !drive.running.is_empty() => _ = self.changed.wait_for(&mut drive, to_beat.min(PULSE)),
                _ if (0..drive.lines.len()).any(|link| is_due(&drive, link)) => {
                    _ = self.changed.wait_for(&mut drive, to_beat)
                }
                _ => self.changed.wait(&mut drive),
            }
            if self.is_closed() {
                return;
            }
            if last_beat.elapsed() >= HEARTBEAT {
                (beats, last_beat) = (beats + 1, Instant::now());
                self.beat(&mut drive, beats);
            }
            let silent = self.mind_running(&mut drive);
            drop(drive);
            if let Some((reason, door)) = silent.zip(self.door.upgrade()) {
                let name = self.device.name.clone();
                let stop = Stop::new(&reason, "watchdog", "watchdog");
                self.stop(&stop);
                let _ = thread::Builder::new().spawn(move || door.stop_devices(Some(&name), &stop, None));
            }
        }
    }

    /// A plain lamp never acknowledges. A program is slow to start, and is run again only if it has failed.
    fn lacks_stop(&self, drive: &Drive, position: usize) -> bool {
        let link = &self.device.links[position];
        drive.stop.is_some()
            && !drive.lines[position].has_acknowledged_stop
            && (link.has_heartbeat() || !link.channels.is_empty())
    }

    fn beat(&self, drive: &mut Drive, beats: u64) {
        let beat = json!({ "heartbeat": beats, "stopped": drive.stop.is_some() }).to_string();
        for (position, link) in self.device.links.iter().enumerate() {
            let lacks_stop = self.lacks_stop(drive, position);
            let line = &mut drive.lines[position];
            let is_owed = line.halts_owed > 0;
            line.halts_owed = line.halts_owed.saturating_sub(1);
            if lacks_stop || is_owed {
                let _ = self.halt(drive, position);
            }
            if link.has_heartbeat() {
                let _ = drive.lines[position].send(Message::Heartbeat, &beat);
            }
        }
    }
}

impl Line {
    /// After an error, nothing has reached the wire.
    pub(super) fn send(&mut self, message: Message, text: &str) -> Result<(), String> {
        self.outlet.as_mut().map_err(|why| why.clone())?.send(message, text)
    }
}
