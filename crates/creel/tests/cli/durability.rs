//! No call runs before its decision is on disk.

use std::collections::HashMap;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crate::{User, exec, until};

#[test]
fn two_hundred_kills_under_load_lose_no_acknowledged_entry() {
    let user = User::with_settings("");
    let acknowledged = Mutex::new(Vec::new());
    for round in 0..200_u64 {
        let daemon = user.serve();
        let before = acknowledged.lock().unwrap().len();
        thread::scope(|scope| {
            for client in 0..4 {
                let (mut socket, acknowledged) = (user.connect(), &acknowledged);
                scope.spawn(move || {
                    for command in (0..).map(|number| format!("echo {round} {client} {number}")) {
                        let Some(answer) = socket.decide(exec(&command)) else { break };
                        acknowledged.lock().unwrap().push((answer["permit"].as_u64().unwrap(), command));
                    }
                });
            }
            until("load", || acknowledged.lock().unwrap().len() > before);
            thread::sleep(Duration::from_micros(round * 7919 % 15_000));
            drop(daemon);
        });
    }
    user.ok(&["verify"]);
    let recorded: HashMap<u64, _> =
        user.lines(&["log"]).into_iter().map(|entry| (entry["seq"].as_u64().unwrap(), entry)).collect();
    for (seq, command) in acknowledged.into_inner().unwrap() {
        assert_eq!(recorded[&seq]["body"]["params"]["command"], command);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_trace_shows_the_sync_before_each_permit() {
    let user = User::with_settings("");
    let trace = ["-f", "-y", "-s", "5000", "-e", "trace=pwrite64,write,sendto,fdatasync,fsync", "-o"];
    let mut daemon = user.launch(
        user.command("strace").args(trace).arg(user.home.join("trace")).args([crate::BINARY, "serve"]),
    );
    let mut socket = user.connect();
    assert!((0..20).all(|number| socket.permits(&format!("echo marker-{number}-"))));
    user.ok(&["stop"]);
    daemon.0.wait().unwrap();

    let (mut permits, mut is_written, mut is_synced) = (0, false, false);
    // A call that another thread interrupts in the trace ends on a later line.
    let mut syncing = None;
    for line in user.read("trace").lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        if call.contains("pwrite64(") && call.contains("record.db-wal") {
            is_written |= call.contains(&format!("marker-{permits}-"));
            is_synced = false;
        } else if call.contains("sync(") && call.contains("record.db-wal")
            || syncing == Some(thread) && call.contains("sync resumed")
        {
            (is_synced, syncing) =
                (call.ends_with("= 0"), Some(thread).filter(|_| call.contains("unfinished")));
        } else if call.contains("socket:") && call.contains("permit") {
            assert!(is_written && is_synced, "permit {permits} was sent before its entry was on disk");
            (permits, is_written) = (permits + 1, false);
        }
    }
    assert_eq!(permits, 20);
}
