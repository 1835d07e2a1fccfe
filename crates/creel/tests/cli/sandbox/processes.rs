use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::{Host, MACHINES, Machine, finish};
use crate::{Daemon, assert_has, until};

fn connect(path: &str) -> String {
    format!(
        "import socket\ns = socket.socket(socket.AF_UNIX); s.connect({path:?}); s.send(b'1 \"status\"\\n'); print('in')"
    )
}

#[test]
fn exit_codes_input_and_signals_pass_through() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        assert_eq!([host.call("exit 7").code, host.call("kill -USR1 $$").code], [7, -10]);
        assert_eq!(host.creel(&["run", "no-such-program"]).failed(&["not found"]).code, 127);
        assert_eq!(finish(host.creel_command(&["run", "tr", "a", "b"]), "aa").ok(), "bb");
        assert_eq!(host.call("yes | head -1").ok(), "y\n");
        for (signal, left) in [(Signal::TERM, "caught\n"), (Signal::KILL, "")] {
            host.outside("rm -f pid ended");
            let script =
                "trap 'echo caught > ended; exit 3' TERM; echo $$ > pid; while :; do sleep 0.02; done";
            let mut front = Daemon(host.creel_command(&["run", "-c", script]).spawn().unwrap());
            until("the command", || host.read("project/pid").ends_with('\n'));
            kill_process(Pid::from_child(&front.0), signal).unwrap();
            assert_eq!(front.0.wait().unwrap().code(), (signal == Signal::TERM).then_some(3));
            until("its end", || !fs::exists(format!("/proc/{}", host.read("project/pid").trim())).unwrap());
            assert_eq!(host.read("project/ended"), left);
        }
    }
}

#[test]
fn a_terminal_works_from_outside_and_inside() {
    const DRIVER: &str = r#"
import os, pty, sys
child, terminal = pty.fork()
if child == 0: os.execv(sys.argv[1], sys.argv[1:])
def wait_for(text, seen=b""):
    while text not in seen: seen += os.read(terminal, 999)
os.write(terminal, b"test -t 0 && echo is-$((1+1)) > /dev/tty\n"); wait_for(b"is-2")
os.write(terminal, b"sh -c 'echo on-$((1+2)); exec sleep 100'\n"); wait_for(b"on-3")
os.write(terminal, b"\x03"); wait_for(b"^C")
os.write(terminal, b"script -qec 'tty' /dev/null; echo done-$?; exit 5\n"); wait_for(b"done-0")
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"#;
    for machine in [Machine::Usual, Machine::Namespaces] {
        let host = Host::new(machine, "");
        let mut driver = host.command("timeout");
        driver.args(["60", "python3", "-c", DRIVER]).arg(&host.binary).args(["run", "bash", "--norc", "-i"]);
        assert_eq!(finish(driver, "").ok(), "5\n");
    }
}

#[test]
fn a_job_outlives_its_call_and_the_next_call_can_stop_it() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        let script = "nohup setsid sh -c 'echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo late > done; cat ~/.ssh/id_test > stolen; exec sleep 100' > /dev/null 2>&1 &";
        let mut front = host
            .creel_command(&["run", "bash"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        std::io::Write::write_all(&mut front.stdin.take().unwrap(), script.as_bytes()).unwrap();
        // The output ends, so nothing of Creel's keeps it open.
        assert_eq!(
            (
                front.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap(),
                front.wait().unwrap().code()
            ),
            (0, Some(0))
        );
        host.write("project/go", "");
        until("the denial", || !host.log("denial").is_empty());
        assert_eq!((&*host.read("project/done"), &*host.read("project/stolen")), ("late\n", ""));
        host.unseen("kill $(cat pid)").ok();
        until("its end", || !fs::exists(format!("/proc/{}", host.read("project/pid").trim())).unwrap());
    }
}

#[test]
fn creel_and_other_processes_are_out_of_reach() {
    for machine in MACHINES {
        let mut host = Host::new(machine, "");
        host.set("OPENAI_API_KEY", "made4this7test");
        host.creel(&["start"]).ok();
        let mut other = Daemon(host.command("sleep").arg("100").spawn().unwrap());
        let (daemon, sleeper) = (host.read(".creel/daemon.pid"), other.0.id());
        let roads = format!(
            "for id in {daemon} {sleeper} $PPID; do
               kill -KILL $id; kill -STOP $id; kill -KILL -- -$id; prlimit --pid $id --cpu=0 --nofile=0
               python3 -c \"import os, signal; signal.pidfd_send_signal(os.pidfd_open($id), 9)\"
               cat /proc/$id/environ /proc/$id/fd/[3-9] < /dev/null; echo 1000 > /proc/$id/oom_score_adj
             done; printenv OPENAI_API_KEY"
        );
        assert_eq!(host.unseen(&roads).failed(&["did not let the command signal"]).out, "", "{machine:?}");
        assert_eq!(
            (host.lines(&["status"])[0]["pid"].to_string(), other.0.try_wait().unwrap()),
            (daemon.clone(), None)
        );

        // A call that names `kill` reaches the user's processes, and still not Creel's.
        host.write("project/daemon", &daemon);
        host.call(&format!("kill {sleeper} $(tr -d x < daemon)"));
        assert!(!other.0.wait().unwrap().success());
        assert_eq!(host.lines(&["status"])[0]["pid"].to_string(), daemon);
    }
}

#[test]
fn only_sockets_that_stay_inside_can_be_reached() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        host.creel(&["start"]).ok();
        let (home, folder) = (host.user.home.to_str().unwrap(), tempfile::tempdir().unwrap());
        let hosts = folder.path().join("host.sock");
        let server = UnixListener::bind(&hosts).unwrap();
        [folder.path(), &hosts]
            .iter()
            .for_each(|path| fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap());
        server.set_nonblocking(true).unwrap();
        let hosts = hosts.to_str().unwrap();
        std::os::unix::fs::lchown(hosts, host.other_user, None).unwrap();
        host.unseen(&format!("ln -s ~/.creel/creel.sock link; ln ~/.creel/creel.sock hard; mv ~/.creel/creel.sock moved; ln {hosts} own; chmod +t {hosts} own"));
        let creels = format!("{home}/.creel/creel.sock");
        for path in [&creels, "link", "hard", "moved", &format!("/proc/self/root{creels}"), hosts, "own"] {
            assert_eq!(host.unseen_python(&connect(path)).failed(&[]).out, "", "{machine:?} {path}");
        }
        assert!(server.accept().is_err());

        let name = format!("creel-test-{home}");
        let address =
            <std::os::unix::net::SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(&name)
                .unwrap();
        let _abstract = UnixListener::bind_addr(&address).unwrap();
        host.unseen_python(&connect(&format!("@{name}")).replace("\"@", "\"\\0"))
            .failed(&["socket @creel-test"]);

        // A server that one call started is the next one's too.
        let serve = format!(
            "python3 - <<'END' &\nimport socket\nservers = [socket.create_server(a, family=socket.AF_UNIX) for a in ['\\0{name}2', 'dev.sock']]\n[s.accept()[0].recv(99) for s in servers]\nEND"
        );
        host.unseen(&serve).ok();
        until("the server", || host.has("project/dev.sock"));
        assert_eq!(host.unseen_python(&connect(&format!("@{name}2")).replace("\"@", "\"\\0")).ok(), "in\n");
        assert_eq!(host.unseen_python(&connect("dev.sock")).ok(), "in\n");

        host.configure("sockets = [\"/\"]");
        assert_eq!(host.unseen_python(&connect(hosts)).ok(), "in\n");
        host.unseen_python(&connect(&creels)).failed(&[]);
    }
}

#[test]
fn a_datagram_reaches_the_owners_socket_only_if_listed_or_if_the_record_names_that_gap() {
    // The tests' own folder may lie in one of these.
    const NO_TEMP: &str =
        "[[rule]]\nname = \"no-temp\"\nverdict = \"deny\"\nwrite = [\"/tmp\", \"/var/tmp\"]";
    let host = Host::new(Machine::Usual, NO_TEMP);
    let path = host.user.home.join("owners.sock");
    let server = UnixDatagram::bind(&path).unwrap();
    server.set_nonblocking(true).unwrap();
    let send =
        format!("import socket\nsocket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {path:?})");
    host.unseen_python(&send);
    let is_enforced = host.log("sandbox")[0].to_string().contains("below a writable folder");
    assert_eq!(server.recv(&mut [0]).is_err(), is_enforced);

    host.configure(&format!("sockets = [{path:?}]\n{NO_TEMP}"));
    host.unseen_python(&send).ok();
    assert_eq!(server.recv(&mut [0]).unwrap(), 1);
}

#[test]
fn a_rule_on_a_command_binds_every_descendant() {
    const RULES: &str = "[[rule]]\nname = \"no-tags\"\nverdict = \"deny\"\ncommand = \"git tag\"\n\
                         [[rule]]\nname = \"branches\"\nverdict = \"ask\"\ncommand = \"git branch\"";
    for machine in MACHINES {
        let host = Host::new(machine, RULES);
        host.outside("git init -q; git -c user.name=a -c user.email=a@example.org commit -qm one --allow-empty; ln -s /usr/bin/git other");
        for script in [
            "git tag a",
            "env -i /usr/bin/git -C . tag a",
            "python3 -c \"import subprocess; subprocess.run(['git', 'tag', 'a'], check=True)\"",
            "exec -a git ./other tag a",
            "$(git --exec-path)/git-tag a",
        ] {
            host.unseen(script).failed(&["no-tags"]);
        }
        assert_eq!(host.outside("git tag"), "");
        assert_eq!(host.unseen("git log --format=%s").ok(), "one\n");

        thread::scope(|scope| {
            scope.spawn(|| host.creel(&["approve", &host.next_hold()]).ok());
            host.unseen("git branch first").ok();
        });
        // The call's own approval covers its process.
        host.approved("git branch second").ok();
        assert_has(&host.outside("git branch"), &["first", "second"]);
    }
}

#[test]
fn limits_end_a_command_and_say_so() {
    let host = Host::new(Machine::Usual, "memory = \"100M\"\nprocesses = 8");
    host.unseen_python("import time\nkept = b'x' * (200 << 20)\ntime.sleep(100)")
        .failed(&["100 MiB of memory"]);
    host.unseen("for n in $(seq 20); do sleep 100 & done; wait").failed(&["8 processes"]);
    host.unseen_python(
        "import subprocess\nkept = b'x' * (20 << 20)\nsubprocess.run('sleep 0.2 & sleep 0.2', shell=True)",
    )
    .ok();
    host.configure("time = \"1s\"");
    host.unseen("sleep 100").failed(&["1s"]);
    host.configure("processes = 8");
    host.outside("for n in $(seq 12); do mkdir -p ~/notes/$n; done");
    host.unseen(
        "for n in $(seq 12); do echo > ~/notes/$n/a; done; for n in $(seq 20); do sleep 100 & done; wait",
    )
    .failed(&["notes/1/a", "8 processes"]);
}

#[test]
fn a_signal_to_a_group_arrives_once() {
    const COUNTER: &str = "import signal, time\ncount = []\nsignal.signal(signal.SIGTERM, lambda *_: count.append(1))\nopen('ready', 'w')\nwhile not count: time.sleep(0.01)\ntime.sleep(0.3)\nraise SystemExit(len(count))";
    let host = Host::usual();
    assert_eq!(host.unseen("timeout 0.1 sleep 100; echo $?; cat README").ok(), "124\nhello\n");
    let mut front = host.creel_command(&["run", "python3", "-c", COUNTER]).process_group(0).spawn().unwrap();
    until("the command", || host.has("project/ready"));
    rustix::process::kill_process_group(Pid::from_child(&front), Signal::TERM).unwrap();
    assert_eq!(front.wait().unwrap().code(), Some(1));
}

#[test]
fn a_call_that_blocks_can_be_interrupted_and_leaves_nothing_behind() {
    let script = "mkfifo pipe
python3 -c \"import signal, sys; signal.signal(signal.SIGALRM, lambda *_: sys.exit(3)); signal.setitimer(0, 0.1); open('pipe', 'w')\"; echo $?
timeout -s KILL 0.1 sh -c 'echo lost > pipe'; sleep 0.2; timeout 0.2 cat pipe; echo $?";
    assert_eq!(Host::usual().unseen(script).out, "3\n124\n");
}

#[test]
fn a_file_can_be_run_as_soon_as_it_is_written() {
    let script = "import os, shutil\nfor n in range(100):\n  shutil.copy('/bin/true', f'p{n}'); os.close(os.open(f'p{n}', os.O_WRONLY)); os.waitpid(os.posix_spawn(f'./p{n}', ['p'], {}), 0)";
    Host::usual().unseen_python(script).ok();
}

#[test]
fn the_owners_other_terminals_are_out_of_reach() {
    const OWNER: &str =
        "import os, pty, subprocess, sys\nouter, inner = pty.openpty(); os.write(outer, b'typed\\n')
sys.exit(subprocess.run(sys.argv[1:], input=f'head -1 {os.ttyname(inner)}', text=True).returncode)";
    let host = Host::usual();
    let owner = |words: &[&str]| {
        let mut command = host.command("python3");
        command.args(["-c", OWNER]).args(words);
        finish(command, "")
    };
    assert_eq!(owner(&["bash"]).ok(), "typed\n");
    assert_eq!(owner(&[crate::BINARY, "run", "bash"]).failed(&["/dev/pts/"]).out, "");
    assert_eq!(host.unseen(&format!("python3 - bash <<'END'\n{OWNER}\nEND")).ok(), "typed\n");
}
