//! A hub's copies in PostgreSQL. What a record must do is asked of both databases alike.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use creel_record::{Damage, Entry, Trust};
use creel_store::team::{HostFilter, Login, MIGRATIONS, Member, OWN_LOG, Received, Report, Team, TeamError};
use creel_store::{Batch, Erase, Filter, Paging, Recorder};
use futures_util::future::{join, join_all};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_postgres::NoTls;

use crate::{Home, damage, decisions};

struct Hub {
    team: Team,
    runtime: Runtime,
    server: Postgres,
}

struct Postgres(Child, TempDir);

/// A host, whose token is its name.
struct Host<'a> {
    hub: &'a Hub,
    name: String,
    home: Home,
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = (Command::new("kill").args(["-QUIT", &self.0.id().to_string()]).status(), self.0.wait());
    }
}

impl Postgres {
    fn start(runtime: &Runtime) -> Self {
        let (folder, started) = (TempDir::new().unwrap(), Instant::now());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/postgres");
        let server =
            Self(Command::new(script).arg(folder.path()).args(["-c", "fsync=off"]).spawn().unwrap(), folder);
        while runtime.block_on(tokio_postgres::connect(&server.url(), NoTls)).is_err() {
            assert!(started.elapsed() < Duration::from_mins(1), "PostgreSQL does not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        server
    }

    fn url(&self) -> String {
        format!("host={} user=creel dbname=postgres", self.1.path().display())
    }

    async fn open(&self) -> Result<Team, TeamError> {
        Team::open(&self.url(), false, || Err("it is on this machine".into())).await
    }
}

impl Hub {
    fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let server = Postgres::start(&runtime);
        Self { team: runtime.block_on(server.open()).unwrap(), runtime, server }
    }

    fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    fn sql(&self, statements: &str) -> u64 {
        let (client, connection) = self.run(tokio_postgres::connect(&self.server.url(), NoTls)).unwrap();
        self.runtime.spawn(connection);
        self.run(client.execute(statements, &[])).unwrap()
    }

    /// It has only its first entry.
    fn enrol(&self, name: &str) -> Host<'_> {
        let (home, invite) = (Home::with_entries(1), format!("invite of {name}"));
        self.run(self.team.invite(&invite, "default", None, Duration::from_mins(1), "admin")).unwrap();
        self.run(self.team.join(&invite, name, name, &home.reader().witness_at(u64::MAX).unwrap())).unwrap();
        Host { hub: self, name: name.into(), home }
    }
}

impl Host<'_> {
    fn member(&self) -> Member {
        self.hub.run(self.hub.team.member(&self.name)).unwrap().unwrap()
    }

    fn log(&self) -> i32 {
        self.hub.run(self.hub.team.logs(Some(&self.name))).unwrap().pop().unwrap().0
    }

    fn offer(&self, after: u64, lines: &[u8]) -> Received {
        self.hub.run(self.hub.team.receive(&self.member(), after, str::from_utf8(lines).unwrap())).unwrap()
    }

    fn send_from(&self, home: &Home) -> Received {
        loop {
            let after = match self.offer(u64::MAX, b"") {
                Received::Expects(after) => after,
                other => return other,
            };
            let (lines, is_whole) = home.reader().passage(after, |_| true).unwrap();
            let received = self.offer(after, &lines);
            if is_whole {
                return received;
            }
        }
    }

    fn send(&self) {
        let Received::Witnessed(note) = self.send_from(&self.home) else { unreachable!("it was not taken") };
        assert!(note.is_signed_by(self.hub.team.key().public()));
        self.home.reader().verify(&Trust { key: None, checkpoints: vec![note] }).unwrap();
    }

    fn copy(&self) -> Result<Vec<Entry<'static>>, TeamError> {
        let mut entries = Vec::new();
        let keep = |entry: &Entry| {
            entries.push(entry.clone().into_owned());
            Ok::<(), ()>(())
        };
        self.hub.run(self.hub.team.verify(self.log(), keep)).map(|_| entries)
    }

    /// Both databases verify, and have the same.
    fn assert_mirrored(&self) {
        self.home.verify().unwrap();
        assert_eq!(self.copy().unwrap(), self.home.entries(&Filter { after: Some(0), ..Filter::default() }));
    }

    /// What each database finds.
    fn search(&self, recorder: &Recorder, text: &str) -> [Vec<u64>; 2] {
        let own = recorder.index().search(text, None, Paging::first(200)).unwrap().items;
        let (mut found, mut before) = (Vec::new(), Some(i64::MAX));
        while before.is_some() {
            let page;
            (page, before) = self.hub.run(self.hub.team.search(text, before)).unwrap();
            found.extend(page.into_iter().filter(|found| found.host == self.name).map(|found| found.hit.seq));
        }
        [own.into_iter().map(|hit| hit.seq).collect(), found]
    }
}

fn prompt(session: &str, text: &str) -> Batch {
    let mut batch = Batch::new();
    batch.entry("prompt", Some(session), serde_json::json!({ "session": session, "text": text }).to_string());
    batch
}

#[test]
fn both_databases_keep_verify_search_and_erase_alike() {
    let hub = Hub::start();
    let host = hub.enrol("one");
    let recorder = host.home.open();
    for round in 0..40 {
        recorder.commit(prompt(["a", "b"][round % 2], &format!("Water the ΦΤΈΡΗ, plot {round}.\0"))).unwrap();
        recorder.commit(decisions(0..9)).unwrap();
        if round == 20 {
            recorder.rotate_key().unwrap();
        }
        if round % 7 == 0 {
            host.send();
        }
    }
    recorder.commit(prompt("a", "A quince.")).unwrap();
    host.send();
    host.assert_mirrored();
    for (text, count) in [("the φτέρη", 40), ("PLOT 39", 1), ("plot the", 0), ("quince", 1)] {
        let [own, copied] = host.search(&recorder, text);
        assert_eq!((&own, own.len()), (&copied, count), "{text}");
    }
    let timeline = recorder.index().timeline("b", Paging::first(200)).unwrap().items;
    assert_eq!(
        hub.run(hub.team.entries(host.log(), Some(&timeline[0].session), None, 200)).unwrap(),
        timeline
    );
    assert_eq!(hub.run(hub.team.census()).unwrap().allowed, 360);

    let words = || hub.sql("SELECT DISTINCT unnest(words) FROM blocks");
    let before = words();
    recorder.erase(&Erase::Session("a".into())).unwrap();
    host.send();
    host.assert_mirrored();
    assert_eq!(host.search(&recorder, "quince").concat(), [] as [u64; 0]);
    assert_eq!(host.search(&recorder, "water").map(|found| found.len()), [20, 20]);
    assert!(words() < before - 15 && hub.sql("SELECT FROM sessions WHERE prompt LIKE '%quince%'") == 0);
}

#[test]
fn both_databases_show_the_same_damage() {
    let hub = Hub::start();
    let edits = [
        ("UPDATE entries SET body = '{}' WHERE seq = 7", Damage::Edited { seq: 7 }),
        ("UPDATE entries SET time_ms = 1 WHERE seq = 130", Damage::Edited { seq: 130 }),
        ("UPDATE entries SET salt = NULL WHERE seq = 3", Damage::Edited { seq: 3 }),
        ("DELETE FROM entries WHERE seq = 20", Damage::Removed { seq: 20 }),
        ("DELETE FROM entries WHERE seq > 189", Damage::Cut { seq: 190, signed: Some(200) }),
    ];
    for (number, (edit, expected)) in edits.into_iter().enumerate() {
        let host = hub.enrol(&format!("host-{number}"));
        host.home.open().commit(decisions(1..200)).unwrap();
        host.send();
        host.home.sql(edit);
        hub.sql(&format!("{edit} AND log = {}", host.log()));
        assert_eq!(damage(host.home.verify()), expected);
        assert!(matches!(host.copy(), Err(TeamError::Damaged(found)) if found == expected), "{edit}");
    }
    let verify_own = || hub.run(hub.team.verify(OWN_LOG, |_| Ok::<(), ()>(())));
    assert!(verify_own().is_ok());
    hub.sql("DELETE FROM entries WHERE log = 0 AND seq = 2");
    assert!(matches!(verify_own(), Err(TeamError::Damaged(Damage::Removed { seq: 2 }))));
}

#[test]
fn a_log_that_is_rolled_back_or_rewritten_with_its_own_key_raises_an_alarm() {
    let hub = Hub::start();
    for (name, written, said) in
        [("back", 0, "rolled back"), ("same", 5, "rewritten"), ("longer", 300, "rewritten")]
    {
        let host = hub.enrol(name);
        let stolen = host.home.copy();
        host.home.open().commit(decisions(0..5)).unwrap();
        host.send();
        stolen.open().commit(decisions(0..written)).unwrap();
        assert!(matches!(host.send_from(&stolen), Received::Alarm(why) if why.contains(said)), "{name}");
        assert!(matches!(host.send_from(&host.home), Received::Alarm(_)));
        host.assert_mirrored();
    }
    assert_eq!(hub.run(hub.team.census()).unwrap().alarms, 3);

    // Nor does another host's log pass for one's own, or start a copy in its place.
    let (host, other) = (hub.enrol("own"), hub.enrol("other"));
    other.home.open().commit(decisions(0..5)).unwrap();
    assert!(matches!(host.send_from(&other.home), Received::Alarm(_)));
    hub.run(hub.team.accept("own", "admin")).unwrap();
    let start =
        |home: &Home| hub.run(hub.team.start_again(&host.member(), &home.reader().witness_at(1).unwrap()));
    assert!(start(&other.home).is_err() && start(&host.home).is_ok() && start(&host.home).is_err());
    host.send();
}

#[test]
fn uploads_that_are_lost_late_or_doubled_leave_each_entry_once() {
    let hub = Hub::start();
    let config = ProptestConfig {
        cases: 8,
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let hosts = std::cell::Cell::new(0);
    let check = |steps: Vec<(u64, usize)>| {
        let host = hub.enrol(&format!("host-{}", hosts.replace(hosts.get() + 1)));
        let (recorder, mut requests) = (host.home.open(), Vec::new());
        for (count, fate) in steps {
            recorder.commit(decisions(0..count)).unwrap();
            let Received::Expects(after) = host.offer(u64::MAX, b"") else { unreachable!("an alarm") };
            requests.push((
                after,
                String::from_utf8(host.home.reader().passage(after, |_| true).unwrap().0).unwrap(),
            ));
            let (member, chosen) =
                (host.member(), requests.iter().rev().cycle().step_by(fate + 1).take(fate));
            let all =
                hub.run(join_all(chosen.map(|(after, lines)| hub.team.receive(&member, *after, lines))));
            prop_assert!(all.into_iter().all(|received| !matches!(received.unwrap(), Received::Alarm(_))));
        }
        host.send();
        host.assert_mirrored();
        Ok(())
    };
    TestRunner::new(config).run(&proptest::collection::vec((0..150u64, 0..4usize), 1..8), check).unwrap();
}

#[test]
fn a_large_backlog_goes_in_passages_and_bodies_only_as_they_are_shared() {
    let hub = Hub::start();
    let host = hub.enrol("one");
    let recorder = host.home.open();
    recorder.commit(prompt("a", &"long ".repeat(60_000))).unwrap();
    recorder.commit(prompt("a", "private")).unwrap();
    recorder.commit(decisions(0..3000)).unwrap();
    let (lines, is_whole) = host.home.reader().passage(1, |kind| kind != "prompt").unwrap();
    assert!(!is_whole && !String::from_utf8_lossy(&lines).contains("private"));
    host.send();
    let bodies: Vec<bool> = host.copy().unwrap().iter().map(|entry| entry.content.is_some()).collect();
    assert_eq!((bodies.len(), &bodies[..3]), (3002, &[false, true, true][..]));
}

#[test]
fn replicas_start_together_and_go_on_beside_a_migration() {
    let runtime = Runtime::new().unwrap();
    let server = Postgres::start(&runtime);
    let mut replicas: Vec<Team> =
        runtime.block_on(join_all([(); 4].map(|()| server.open()))).into_iter().map(Result::unwrap).collect();
    assert!(replicas.iter().all(|team| team.key().public() == replicas[0].key().public()));
    let hub = Hub { team: replicas.remove(0), runtime, server };
    let host = hub.enrol("one");
    let step = "ALTER TABLE entries ADD COLUMN later text; ALTER TABLE hosts ADD COLUMN later text; ALTER TABLE logs ADD COLUMN later text;
        ALTER TABLE sessions ADD COLUMN later text; ALTER TABLE groups ADD COLUMN later text; SELECT pg_sleep(0.2)";
    let (recorder, steps) = (host.home.open(), [MIGRATIONS, &[step]].concat());
    let browse = || hub.run(hub.team.conversations(None, None, 10)).unwrap().len();
    std::thread::scope(|scope| {
        let migrating =
            scope.spawn(|| hub.run(join(replicas[0].migrate(&steps), replicas[1].migrate(&steps))));
        while !migrating.is_finished() {
            recorder.commit(decisions(0..3)).unwrap();
            host.send();
            assert_eq!(browse(), 3);
        }
        assert!(matches!(migrating.join().unwrap(), (Ok(()), Ok(()))));
    });
    host.assert_mirrored();
    assert!(browse() == 3 && hub.run(hub.server.open()).is_ok());
    hub.sql("UPDATE migrations SET least = done");
    assert!(hub.run(hub.server.open()).is_err_and(|error| error.to_string().contains("newer Creel")));
}

#[test]
fn a_clock_that_jumps_revives_nothing_and_makes_nothing_last() {
    let (hub, year) = (Hub::start(), Duration::from_hours(365 * 24).as_millis() as i64);
    let shift_clock = |ms: i64| {
        let now = format!("SELECT (extract(epoch FROM now()) * 1000)::int8 + {ms}");
        hub.sql(&format!("CREATE OR REPLACE FUNCTION now_ms() RETURNS int8 LANGUAGE sql STABLE AS '{now}'"));
        hub.run(hub.team.expire()).unwrap();
    };
    hub.run(hub.team.add_person("ops", "admin", "token", "admin")).unwrap();
    let grant = |secret: &str| {
        let login = Login { id: secret.into(), cookie: secret.into(), key: String::new(), is_direct: true };
        hub.run(hub.team.log_in("ops", &login)).unwrap();
        hub.run(hub.team.invite(secret, "default", None, Duration::from_hours(1), "admin")).unwrap();
    };
    let counts = |secret: &str| {
        let login = hub.run(hub.team.login(&[secret.into()], true)).unwrap();
        [login.is_some(), hub.run(hub.team.invitation(secret)).is_ok()]
    };
    let is_present = || hub.run(hub.team.hosts(HostFilter::default())).unwrap()[0].present;

    grant("from before");
    shift_clock(year);
    grant("from ahead");
    hub.enrol("one");
    assert!(is_present());
    shift_clock(0);
    grant("from after");
    hub.run(hub.team.expire()).unwrap();
    assert_eq!(["from before", "from ahead", "from after"].map(counts), [[false; 2], [false; 2], [true; 2]]);
    assert!(!is_present());
}

#[test]
fn a_hold_is_listed_for_as_long_as_it_lasts_by_its_hosts_clock() {
    let hub = Hub::start();
    let (member, now) = (hub.enrol("one").member(), jiff::Timestamp::now().as_millisecond());
    let listed = |time_ms: Option<i64>, expires: i64| {
        let holds = [("hold".into(), ("{}".into(), expires))].into();
        let report =
            Report { is_guarded: true, version: 1, details: "".into(), digest: Vec::new(), holds, time_ms };
        hub.run(hub.team.report(&member, report)).unwrap();
        hub.run(hub.team.count_holds()).unwrap()
    };
    let hour = 3_600_000;
    assert_eq!([listed(Some(0), hour), listed(Some(2 * now), 2 * now - hour)], [1, 0]);
    assert_eq!([listed(None, now + hour), listed(None, now - hour)], [1, 0], "an older host gives no time");
}

#[test]
fn a_database_that_cannot_hold_every_character_is_left_alone() {
    let hub = Hub::start();
    let open = |encoding: &str| {
        hub.sql(&format!("CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0"));
        let url = format!("{} dbname={encoding}", hub.server.url());
        hub.run(Team::open(&url, false, || Err(String::new()))).err().map(|error| error.to_string())
    };
    assert!(open("latin1").is_some_and(|error| error.contains("--encoding=UTF8")));
    assert_eq!(open("utf8"), None);
}
