//! `creel helper`: carries tasks from an inbox to this machine's daemon, which runs and records them, and replies back.
//!
//! It keeps nothing itself. A task's id here follows from its id there, so taking it again starts nothing twice.

use std::collections::HashSet;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use creel_guard::{Home, Task, TaskState};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::inbox::LEASE_TAG;
use super::source::{Item, Source, Trouble};
use super::{Helper, Order, Progress};
use crate::socket::{Client, Request};

/// Each has a thread. The rest stay in the inbox.
const MAX_TAKEN: usize = 64;
const MAX_REMEMBERED: usize = 10_000;
/// Of a reply as JSON. A Creel takes a body of 1 MiB.
const MAX_BODY_BYTES: usize = 1000 << 10;

struct Worker<'a> {
    source: &'a Source,
    /// Tells this machine from others with the same token.
    identity: String,
    connect: &'a (dyn Fn() -> Result<Client> + Sync),
    tell: &'a (dyn Fn(&str) + Sync),
    /// By their ids in the inbox: those that have a thread, and those that need none any more.
    taken: Mutex<(HashSet<String>, HashSet<String>)>,
}

/// Runs until the inbox refuses the token, and then calls `give_up`. `connect` starts the daemon if need be, and `tell` takes the log.
pub fn work(
    home: &Home,
    source: &Source,
    connect: &(dyn Fn() -> Result<Client> + Sync),
    tell: &(dyn Fn(&str) + Sync),
    give_up: &(dyn Fn(anyhow::Error) + Sync),
) -> Result<()> {
    let mut worker = Worker { source, identity: String::new(), connect, tell, taken: Mutex::default() };
    let roles = worker.roles()?;
    ensure!(
        !roles.is_empty(),
        "this machine has no helper; declare one with `[[helper]]` in creel.toml, or a target in agent.json"
    );
    worker.identity = creel_store::Reader::open(&home.folder)?.public_key()?.name().to_string();
    let earlier: Vec<Task> = ask(&mut worker.daemon()?, Order::Tasks)?;
    let first = match source.fetch(&roles, false) {
        Err(Trouble::Away(_)) => Vec::new(),
        fetched => fetched?,
    };
    tell(&format!("working {} as `{}`", source.url, roles.join("`, `")));
    let worker = &worker;
    thread::scope(|scope| {
        first.into_iter().for_each(|item| _ = worker.take(scope, item, &roles));
        for task in earlier.into_iter().filter(|task| task.delivered.is_none()) {
            let Some((_, corr)) = task.inbox.clone().filter(|(url, _)| *url == source.url) else { continue };
            if worker.taken.lock().0.insert(corr.clone()) {
                let lease = task.inbox_lease.map(Duration::from_secs);
                scope.spawn(move || worker.carry(&corr, || worker.bring_back(&corr, &task.id, lease)));
            }
        }
        give_up(worker.poll(scope, roles).into());
    });
    Ok(())
}

impl Worker<'_> {
    fn poll<'s>(&'s self, scope: &'s Scope<'s, '_>, mut roles: Vec<String>) -> Trouble {
        let mut last_trouble = None;
        loop {
            let asked = Instant::now();
            let (taken, trouble) = match self.source.fetch(&roles, true) {
                Ok(items) => (
                    items.into_iter().map(|item| self.take(scope, item, &roles)).filter(|new| *new).count(),
                    None,
                ),
                Err(trouble @ Trouble::Unauthorised(_)) => return trouble,
                Err(trouble) => (0, Some(format!("{trouble}; trying again"))),
            };
            if trouble != last_trouble {
                (self.tell)(trouble.as_deref().unwrap_or("the inbox answers again"));
                last_trouble = trouble;
            }
            if taken == 0 {
                thread::sleep(self.source.pause.saturating_sub(asked.elapsed()));
                roles = self.roles().unwrap_or(roles);
            }
        }
    }

    /// Claims the task before anything can run it. Tells whether it is new.
    fn take<'s>(&'s self, scope: &'s Scope<'s, '_>, item: Item, roles: &[String]) -> bool {
        let (corr, taken) = (item.corr.clone(), self.taken.lock());
        let is_known = taken.0.contains(&corr) || taken.1.contains(&corr);
        if is_known || taken.0.len() >= MAX_TAKEN || !roles.contains(&item.role) {
            return false;
        }
        drop(taken);
        let tags = ["task-spawn", &self.holder(&corr), LEASE_TAG];
        match self.source.reply(
            &corr,
            "update",
            &format!("[task-spawn] task {corr} is with {}", item.role),
            &tags,
        ) {
            Ok(()) => self.taken.lock().0.insert(corr.clone()),
            Err(Trouble::Refused(_)) => return !self.taken.lock().1.insert(corr),
            Err(_) => return false,
        };
        (self.tell)(&format!("took {corr} for `{}`", item.role));
        scope.spawn(move || self.carry(&corr, || self.run(&item)));
        true
    }

    /// Tries until it is done, since the daemon and the inbox may each be away for a while.
    fn carry(&self, corr: &str, attempt: impl Fn() -> Result<()>) {
        let mut last = String::new();
        while let Err(error) = attempt() {
            let now = format!("{corr}: {error:#}; trying again");
            if now != last {
                (self.tell)(&now);
            }
            last = now;
            thread::sleep(self.source.pause);
        }
        let (taken, done) = &mut *self.taken.lock();
        if done.len() >= MAX_REMEMBERED {
            done.clear();
        }
        done.extend(taken.take(corr));
    }

    fn run(&self, Item { corr, role, task, lease_seconds, depth, marks }: &Item) -> Result<()> {
        let task = Task {
            host: creel_policy::helper::LOCAL.into(),
            role: role.clone(),
            text: task.clone(),
            by: Some("an inbox".into()),
            inbox: Some((self.source.url.clone(), corr.clone())),
            inbox_lease: *lease_seconds,
            depth: *depth,
            marks: marks.clone(),
            ..Task::default()
        };
        match self.daemon()?.try_ask::<Task>(&Request::Dispatch(Order::Dispatch(task.into())))? {
            Ok(task) => self.bring_back(corr, &task.id, lease_seconds.map(Duration::from_secs)),
            Err(refusal) => self.finish(corr, "error", &refusal, &[]),
        }
    }

    fn bring_back(&self, corr: &str, id: &str, lease: Option<Duration>) -> Result<()> {
        let (mut daemon, mut seen, mut renewed) = (self.daemon()?, Progress::default(), Instant::now());
        while seen.state.is_open() {
            match daemon.try_ask(&Request::Dispatch(Order::Follow { id: id.into(), seen }))? {
                Ok::<(Progress, String), _>((progress, _)) => seen = progress,
                // It was erased.
                Err(why) => return self.finish(corr, "error", &why, &["task-abandoned"]),
            }
            if seen.state.is_open() && lease.is_some_and(|lease| renewed.elapsed() > lease / 4) {
                renewed = Instant::now();
                let tags = [&*self.holder(corr), LEASE_TAG];
                if let Err(Trouble::Refused(_)) = self.source.reply(corr, "update", "working", &tags) {
                    let _ = ask::<Task>(&mut daemon, Order::Cancel { id: id.into(), by: "its inbox".into() });
                }
            }
        }
        let Task { state, mut reply, problem, .. } = ask(&mut daemon, Order::Show(id.into()))?;
        while serde_json::to_string(&reply)?.len() > MAX_BODY_BYTES {
            reply.truncate(reply.floor_char_boundary(reply.len() * 3 / 4));
        }
        match (state, problem.unwrap_or_else(|| state.name().into())) {
            (TaskState::Done, _) => self.finish(corr, "complete", &reply, &[]),
            (TaskState::Interrupted, problem) => self.finish(corr, "error", &problem, &["task-abandoned"]),
            (_, problem) => self.finish(corr, "error", &problem, &[]),
        }?;
        ask(&mut daemon, Order::Returned(id.into()))
    }

    fn finish(&self, corr: &str, kind: &str, content: &str, tags: &[&str]) -> Result<()> {
        let said = match self.source.reply(corr, kind, content, &[tags, &[&self.holder(corr)]].concat()) {
            Ok(()) if kind == "error" => format!("{corr} failed: {content}"),
            Ok(()) => format!("{corr} is done"),
            Err(Trouble::Refused(why)) => format!("{corr}: {why}"),
            Err(trouble) => return Err(trouble.into()),
        };
        (self.tell)(&said);
        Ok(())
    }

    /// Fathom routes a reply to its chat by this tag, and a Creel gives the lease to it.
    fn holder(&self, corr: &str) -> String {
        format!("helper-session:creel-{}", hex::encode(&Sha256::digest([&self.identity, corr].concat())[..8]))
    }

    fn roles(&self) -> Result<Vec<String>> {
        let helpers: Vec<Helper> = ask(&mut self.daemon()?, Order::Helpers)?;
        Ok(helpers.into_iter().filter(|helper| helper.command.is_some()).map(|helper| helper.role).collect())
    }

    /// It may be a new daemon, which knows nothing of Fathom's targets.
    fn daemon(&self) -> Result<Client> {
        let mut client = (self.connect)()?;
        ask::<()>(&mut client, Order::Lend(self.source.helpers.clone()))
            .context("cannot use this machine's daemon")?;
        Ok(client)
    }
}

fn ask<T: DeserializeOwned>(client: &mut Client, order: Order) -> Result<T> {
    client.ask(&Request::Dispatch(order))
}
