//! Simulated hosts for the hub's benchmark: `hosts INVITES_FILE`. They use the daemon's own client, and sign real logs.
//!
//! Each line of input is a step, and gets a line of output:
//! - `send ENTRIES BATCH`: every host sends so many, and the answer is the seconds that it took;
//! - `await profile VERSION` or `await quarantine true|false`: the answer is when the last host had it, in Unix milliseconds.

use std::io::{self, BufRead};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use creel_doors::hub::wire::{Asking, Details, Received, Standing};
use creel_doors::hub::{Invite, Uplink};
use creel_record::tree::Frontier;
use creel_record::{
    CHECKPOINT_INTERVAL, Checkpoint, Content, ENTRY_VERSION, Entry, Item, SigningKey, Witness, export,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};

/// As many as send at one moment.
const SENDERS: usize = 32;
const ENTRIES_A_SESSION: u64 = 200;

struct Host {
    number: usize,
    uplink: Uplink,
    key: SigningKey,
    tree: Mutex<Frontier>,
    /// Its profile's version and whether it is in quarantine, and since when.
    orders: Mutex<(i64, bool, i64)>,
}

fn main() -> Result<()> {
    let invites = fs::read_to_string(std::env::args().nth(1).context("usage: hosts INVITES_FILE")?)?;
    let hosts = invites.lines().enumerate().map(Host::join).collect::<Result<Vec<_>>>()?;
    for host in hosts.clone() {
        thread::Builder::new()
            .stack_size(256 << 10)
            .spawn(move || host.follow().inspect_err(|error| eprintln!("{error:#}")))?;
    }
    println!("{}", hosts.len());
    for line in io::stdin().lock().lines() {
        match line?.split(' ').collect::<Vec<_>>()[..] {
            ["send", entries, batch] => {
                println!("{}", send(&hosts, entries.parse()?, batch.parse()?)?.as_secs_f64())
            }
            ["await", what, value] => {
                let has = |host: &Arc<Host>| {
                    let (version, is_quarantined, _) = *host.orders.lock();
                    value == if what == "profile" { version.to_string() } else { is_quarantined.to_string() }
                };
                while !hosts.iter().all(has) {
                    thread::sleep(Duration::from_millis(50));
                }
                println!("{}", hosts.iter().map(|host| host.orders.lock().2).max().unwrap_or(0));
            }
            _ => bail!("that is no step"),
        }
    }
    Ok(())
}

fn send(hosts: &[Arc<Host>], entries: u64, batch: u64) -> Result<Duration> {
    let started = Instant::now();
    thread::scope(|scope| {
        let rounds = |own: &[Arc<Host>]| {
            (0..entries / batch).try_for_each(|_| own.iter().try_for_each(|host| host.send(batch)))
        };
        let senders: Vec<_> =
            hosts.chunks(hosts.len().div_ceil(SENDERS)).map(|own| scope.spawn(move || rounds(own))).collect();
        senders.into_iter().try_for_each(|sender| sender.join().ok().context("a sender has failed")?)
    })?;
    Ok(started.elapsed())
}

impl Host {
    fn join((number, invite): (usize, &str)) -> Result<Arc<Self>> {
        let (Invite { url, secret, key: hub_key }, mut seed) = (Invite::parse(invite)?, [0; 32]);
        getrandom::fill(&mut seed).ok().context("there are no random numbers")?;
        let key = SigningKey::from_seed(&format!("creel/{number:032x}"), &seed);
        let uplink = Uplink::new(&url, hub_key, hex::encode(seed), None)?;
        let start = Witness { key: key.public().clone(), tree: Frontier::default() };
        let version = uplink.join(&secret, &format!("host-{number}"), start)?.version;
        Ok(Arc::new(Self { number, uplink, key, tree: Mutex::default(), orders: (version, false, 0).into() }))
    }

    /// It reports after each change, as a daemon does.
    fn follow(&self) -> Result<()> {
        let mut asking = Asking { version: self.orders.lock().0, ..Asking::default() };
        let mut digest = Sha256::digest("").to_vec();
        loop {
            let details =
                Details { clients: vec!["OpenClaw".into()], is_confined: true, ..Details::default() };
            self.uplink.report(&Standing {
                is_guarded: true,
                version: asking.version,
                details,
                digest: digest.clone(),
                ..Standing::default()
            })?;
            let orders = self.uplink.orders(&mut asking)?;
            orders.profile.iter().for_each(|profile| digest = Sha256::digest(&profile.text).to_vec());
            let now = (
                orders.profile.map_or(asking.version, |profile| profile.version),
                orders.quarantine.is_some(),
            );
            if now != (asking.version, asking.is_quarantined) {
                (asking.version, asking.is_quarantined) = now;
                *self.orders.lock() = (now.0, now.1, Timestamp::now().as_millisecond());
            }
        }
    }

    fn send(&self, count: u64) -> Result<()> {
        let (mut tree, mut lines, origin) = (self.tree.lock(), Vec::new(), self.key.public().name());
        let after = tree.size();
        for seq in after..after + count {
            let mut entry = self.entry(seq);
            entry.leaf_hash = entry.compute_leaf_hash(origin);
            tree.push(entry.leaf_hash);
            export::write_entry(&mut lines, &entry)?;
            let (size, interim) = (tree.size(), tree.size() < after + count);
            if !interim || size.is_multiple_of(CHECKPOINT_INTERVAL) {
                let note =
                    Checkpoint { origin: origin.into(), size, root: tree.root(), interim }.sign(&self.key);
                export::write_item(&mut lines, &Item::Checkpoint(&note.to_string()))?;
            }
        }
        match self.uplink.upload(after, &lines)? {
            Received::Witnessed(_) => Ok(()),
            other => bail!("the hub answers {other:?}"),
        }
    }

    /// A command is three entries, and has a word that no other has.
    fn entry(&self, seq: u64) -> Entry<'static> {
        let (talk, call) = (seq / ENTRIES_A_SESSION, format!("{}x{}", self.number, seq / 3));
        let (session, path) = (
            format!("agent:main:talk-{talk}"),
            format!("/home/user/project/src/module_{}/part_{}.rs", seq % 97, seq % 1009),
        );
        let (kind, body) = match seq % 3 {
            0 => (
                "decision",
                json!({
                    "session": session, "tool": "exec", "params": { "command": format!("grep -n 'fn handle_{call}' {path} | head -20") },
                    "agent": "main", "channel": "telegram", "workspace": "/home/user/project", "call_id": call, "verdict": "allow",
                    "result": "permitted", "rule": "ordinary", "reason": "No rule stops this call.", "policy": "0".repeat(64), "facts": [],
                    "effects": [{ "kind": "run", "object": "grep" }, { "kind": "read", "object": path }, { "kind": "run", "object": "head" }],
                }),
            ),
            1 => (
                "sandbox",
                json!({ "session": session, "decision": seq - 1, "tool": "exec", "call_id": call, "confined": true, "enforced": ["Landlock", "seccomp", "namespaces"] }),
            ),
            _ => (
                "outcome",
                json!({ "session": session, "decision": seq - 2, "tool": "exec", "call_id": call, "success": true, "duration_ms": seq % 900 }),
            ),
        };
        let content = Content { salt: u128::from(seq).to_be_bytes(), body: body.to_string().into() };
        Entry {
            version: ENTRY_VERSION,
            seq,
            time_ms: Timestamp::now().as_millisecond(),
            kind: kind.into(),
            session: format!("{talk:032x}").into(),
            body_hash: content.hash(),
            leaf_hash: [0; 32],
            content: Some(content),
        }
    }
}
