//! Starts a command under `sandbox-exec`, with the proxy in this process.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use creel_policy::confine::{Confinement, Denial, Enforced, Level, Network, Wanted};
use rustix::process::{Pid, Signal, getpgid, setsid};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{tcgetpgrp, ttyname};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::child;
use super::plan::Plan;
use super::profile::profile;
use crate::{Ending, Environment, Error, Job, Witness, environment, proxy};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// For each of the proxy's ports. Further clients wait.
const MAX_CONNECTIONS: usize = 512;
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);
const MAX_CHILDREN: usize = 16 * 1024;

/// It takes over this process's signals for good.
pub fn run(job: Job, witness: Arc<dyn Witness>) -> Result<Ending, Error> {
    let Some((program, args)) = job.argv.split_first() else {
        return Err(Error::at("start the command")(io::Error::other("it names no program")));
    };
    if job.gateway.is_some() {
        let why = "macOS starts no sandbox inside another; run the Gateway unwrapped, after `creel setup`";
        return Err(Error::Unenforceable(format!("a sandbox for each call of a wrapped Gateway: {why}")));
    }
    let plan = Plan::of(&job.confinement, &job.argv, &job.environment)?;
    let mut listeners = Vec::new();
    let mut command;
    if let Some(confinement) = &plan.confinement {
        let ports;
        (listeners, ports) = listen(&confinement.network).map_err(Error::at("open the proxy's port"))?;
        command = sandbox_exec(&profile(confinement, &ports, terminal().as_deref())?);
        let variables = environment::confined(job.environment, confinement, ports.first().copied());
        command.arg(program).env_clear().envs(variables);
    } else {
        command = Command::new(program);
        command.env_clear().envs(job.environment).envs(&job.confinement.variables);
    }
    if job.starts_session {
        // SAFETY: It makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    }
    witness.entered(&plan.enforced);
    let ending = supervise(command.args(args), listeners, job.confinement.limits.time, &witness)?;
    show(witness.ended(ending));
    Ok(ending)
}

/// Runs a program under a profile, which fails where this process is in a sandbox already.
pub fn probe(_: &Confinement) -> Result<Enforced, Error> {
    let mut confinement = Confinement { watched: vec!["*".into()], ..Confinement::default() };
    confinement.files.open("/", Level::Read);
    confinement.files.repositories.push("/private/tmp".into());
    let mut command = sandbox_exec(&profile(&confinement, &[], None)?);
    match command.arg("/usr/bin/true").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => {
            Ok(Plan::of(&confinement, &[], &Environment::new())?.enforced)
        }
        Ok(output) => {
            let said = String::from_utf8_lossy(&output.stderr);
            Err(Error::Unable(format!("{SANDBOX_EXEC} ended with {}: {}", output.status, said.trim())))
        }
        Err(error) => Err(Error::Unable(format!("{SANDBOX_EXEC} cannot be started: {error}"))),
    }
}

fn sandbox_exec(profile: &str) -> Command {
    let mut command = Command::new(SANDBOX_EXEC);
    command.args(["-p", profile, "--"]);
    command
}

fn supervise(
    command: &mut Command,
    listeners: Vec<TcpListener>,
    time: Option<Duration>,
    witness: &Arc<dyn Witness>,
) -> Result<Ending, Error> {
    let signals = Signals::new([SIGCHLD]).map_err(Error::at("catch signals"))?;
    let mut child = command.spawn().map_err(Error::at("start the command"))?;
    let waited = forward(signals, Pid::from_child(&child)).and_then(|signals| {
        for listener in listeners {
            let witness = Arc::clone(witness);
            thread::Builder::new().spawn(move || accept(&listener, &*witness))?;
        }
        child::wait(&mut child, &signals, time)
    });
    if let Ok(Some(ending)) = waited {
        return Ok(ending);
    }
    let ending = child::end(&mut child, children_of);
    let ending = waited.and(ending).map_err(Error::at("watch the command"))?;
    show(time.and_then(|time| witness.denied(Denial::new(Wanted::More, format!("{time:?}")))));
    Ok(ending)
}

/// This comes after the start, so that the command still ignores what this process was told to ignore.
fn forward(mut signals: Signals, child: Pid) -> io::Result<mpsc::Receiver<Signal>> {
    PASSED_ON.into_iter().try_for_each(|signal| signals.add_signal(signal))?;
    let (sender, receiver) = mpsc::channel();
    // A key at the terminal signals the whole group, and the command must not get it twice.
    let has_it_already = move |signal: &i32| {
        [SIGINT, SIGQUIT].contains(signal)
            && getpgid(Some(child)).is_ok_and(|group| {
                [stdin(), stdout(), stderr()].iter().any(|stream| tcgetpgrp(stream) == Ok(group))
            })
    };
    thread::Builder::new().spawn(move || {
        let wanted = signals.forever().filter(|signal| !has_it_already(signal));
        wanted.filter_map(Signal::from_named_raw).try_for_each(|signal| sender.send(signal))
    })?;
    Ok(receiver)
}

fn listen(network: &Network) -> io::Result<(Vec<TcpListener>, Vec<u16>)> {
    let wanted: &[u16] = match &network.proxy_ports[..] {
        _ if !network.is_filtered => &[],
        [] => &[0],
        ports => ports,
    };
    let bind = |port: &u16| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, *port))?;
        listener.local_addr().map(|address| (listener, address.port()))
    };
    wanted.iter().map(bind).collect()
}

fn accept(listener: &TcpListener, witness: &dyn Witness) {
    // Each connection holds a place in the channel.
    let (take, taken) = mpsc::sync_channel(MAX_CONNECTIONS);
    let taken = parking_lot::Mutex::new(taken);
    let give_back = || taken.lock().try_recv();
    thread::scope(|scope| {
        while take.send(()).is_ok() {
            let started = listener.accept().and_then(|(client, _)| {
                thread::Builder::new().spawn_scoped(scope, || {
                    proxy::serve(client, &|host, port| witness.route(host, port));
                    give_back()
                })
            });
            if started.is_err() {
                // Descriptors or threads have run out, until a connection ends.
                let _ = give_back();
                thread::sleep(ACCEPT_PAUSE);
            }
        }
    });
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let mut ids: Vec<libc::pid_t> = vec![0; MAX_CHILDREN];
    let bytes = size_of_val(&ids[..]) as libc::c_int;
    // SAFETY: It writes at most `bytes`, which is the size of `ids`.
    unsafe { libc::proc_listchildpids(parent.as_raw_nonzero().get(), ids.as_mut_ptr().cast(), bytes) };
    ids.into_iter().filter_map(Pid::from_raw).collect()
}

fn terminal() -> Option<String> {
    let name = |stream: &dyn AsFd| ttyname(stream, Vec::new()).ok()?.into_string().ok();
    [stdin(), stdout(), stderr()].iter().find_map(|stream| name(stream))
}

fn show(lines: impl IntoIterator<Item = String>) {
    for line in lines {
        let _ = writeln!(io::stderr(), "creel: {}", creel_effects::visible(&line));
    }
}
