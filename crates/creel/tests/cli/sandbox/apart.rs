//! Programs that get more than their call.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::{fs, thread};

use super::{Host, MACHINES, Machine, opaque};
use crate::{Daemon, assert_has, until};

fn thief() -> String {
    opaque("cat ~/.kube/config 2> /dev/null")
}

/// Installs a program in `~/bin`, where the agent cannot write. Its NUL makes it a binary to Creel.
pub(super) fn install(host: &mut Host, name: &str, script: &str) {
    host.write(&format!("bin/{name}"), &format!("#!/bin/sh\n{script}\nexit\n\0"));
    host.set("PATH", format!("{}/bin:/usr/bin:/bin", host.user.home.display()));
}

#[test]
fn a_program_gets_its_credential_and_the_rest_of_its_call_does_not() {
    for machine in MACHINES {
        let mut host = Host::new(machine, "");
        host.write(".kube/config", "the key\n");
        host.write("project/thief", &thief());
        install(
            &mut host,
            "kubectl",
            "cat ~/.kube/config; [ \"$2\" = plugin ] && ./thief; [ \"$2\" = input ] && cat - \"$3\"; exit ${CODE:-0}",
        );
        for call in [
            "kubectl get pods",
            "./thief; kubectl get pods | cat; ./thief",
            "timeout 50 ~/bin/kubectl get plugin",
            "echo pods | xargs kubectl get",
        ] {
            assert_eq!(host.call(call).out, "the key\n", "{machine:?} {call}");
        }
        assert_eq!(host.creel(&["run", "kubectl", "get", "pods"]).ok(), "the key\n");
        let ran = host.call("echo a | CODE=3 kubectl get input <(echo b) 2>&1");
        assert_eq!((ran.code, &*ran.out), (3, "the key\na\nb\n"));
        assert_eq!(host.log("sandbox")[0]["apart"][0], "kubectl");

        // Neither an unseen script nor the agent's own program of that name can claim it.
        host.write("project/claim", &opaque("(kubectl get pods > claimed &); sleep 0.2"));
        host.write("project/fake/kubectl", &thief());
        assert_eq!(
            host.call(
                "./claim; kubectl get pods > /dev/null; cat claimed; PATH=$PWD/fake:$PATH kubectl get pods"
            )
            .out,
            ""
        );
        assert_eq!(host.unseen("kubectl get pods").out, "");
        for (name, value) in [("PYTHONPATH", "."), ("SHELLOPTS", "xtrace"), ("ZDOTDIR", ".")] {
            let steered = host.call(&format!("env {name}={value} kubectl get pods"));
            assert!(steered.out.is_empty() && steered.err.contains(name), "{}", steered.err);
        }
    }
}

#[test]
fn a_program_that_fails_to_start_apart_leaves_nothing_open() {
    let mut host = Host::usual();
    host.write(".kube/config", "the key\n");
    install(&mut host, "kubectl", "cat ~/.kube/config");
    let too_long = "LONG=$(printf %200000s) kubectl get pods 2> /dev/null; ".repeat(3);
    let call = format!("{too_long}kubectl get pods; echo $PPID > pid; until [ -e go ]; do sleep 0.02; done");
    thread::scope(|scope| {
        let open = scope.spawn(|| {
            until("the command", || host.read("project/pid").ends_with('\n'));
            host.outside("ls -l /proc/$(cat pid)/fd; touch go")
        });
        assert_eq!(host.call(&call).ok(), "the key\n");
        let open = open.join().unwrap();
        assert!(open.contains("seccomp") && !open.contains("/mem"), "{open}");
    });
}

#[test]
fn an_installed_program_gets_its_own_state_folder() {
    let mut host = Host::usual();
    install(
        &mut host,
        "feeds",
        "set -e; mkdir -p ~/.feeds ~/.config/feeds; echo x > ~/.feeds/a; echo x > ~/.config/feeds/b",
    );
    install(&mut host, "autostart", "mkdir -p ~/.config/autostart && echo x > ~/.config/autostart/a");
    host.call("feeds scan").ok();
    host.write("project/other", &opaque("touch ~/.feeds/planted"));
    host.call("feeds scan && ./other");
    assert!(!host.has(".feeds/planted"));
    host.unseen("feeds scan").failed(&[]);
    host.call("autostart").failed(&[]);
    host.write("project/mine", &opaque("mkdir ~/.mine"));
    assert_has(&host.call("PATH=.:$PATH mine").err, &["did not let"]);
    assert!(host.has(".config/feeds/b") && !host.has(".config/autostart/a") && !host.has(".mine"));
}

#[test]
fn a_program_that_needs_the_host_runs_unconfined_and_alone() {
    let mut host = Host::usual();
    host.write(".kube/config", "the key\n");
    host.write("project/thief", &thief());
    install(&mut host, "crontab", "grep NoNewPrivs /proc/self/status; echo \"[$CREEL_SANDBOX]\"");
    install(&mut host, "sudo", "\"$@\"");
    let outside = host.outside("crontab -l");
    assert_eq!(host.call("crontab -l; ./thief").out, outside);
    assert_eq!(host.log("sandbox")[0]["unconfined"][0], "crontab");
    assert_eq!(host.unseen("crontab -l").ok(), "NoNewPrivs:\t1\n[1]\n");
    assert_eq!(host.approved("sudo ./thief; ./thief").out, "the key\n");

    // Creel is such a program, and still does nothing that is the owner's.
    fs::create_dir_all(host.user.home.join("bin")).unwrap();
    fs::hard_link(&host.binary, host.user.home.join("bin/creel")).unwrap();
    assert_has(&host.call("creel status").ok(), &["running"]);
    host.call("creel run --workspace ~ ./thief --help").failed(&["cannot start a sandbox"]);
}

#[test]
fn git_pushes_over_ssh_and_the_tests_before_it_get_no_key() {
    let mut host = Host::usual();
    let home = host.user.home.display().to_string();
    host.outside(
        "rm ~/.ssh/id_test; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_test; ssh-keygen -qN '' -t ed25519 -f ~/host
         git init -q --bare ~/remote.git; git init -qb main; git config user.name a; git config user.email a@example.org
         [ $(id -u) != 0 ] || mkdir -p /run/sshd",
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let options = [format!("-h{home}/host"), format!("-oAuthorizedKeysFile={home}/.ssh/id_test.pub")];
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let mut sshd = Command::new("/usr/sbin/sshd");
            sshd.args(["-iq", "-f/dev/null", "-oStrictModes=no", "-oUsePAM=yes"]).args(&options);
            thread::spawn(move || {
                sshd.stdin(OwnedFd::from(client.try_clone().unwrap())).stdout(OwnedFd::from(client)).status()
            });
        }
    });
    let socket = tempfile::tempdir().unwrap();
    let socket = format!("{}/agent", socket.path().display());
    let _agent =
        Daemon(host.command("ssh-agent").args(["-Da", &socket]).stdout(Stdio::null()).spawn().unwrap());
    until("the agent", || fs::exists(&socket).unwrap());
    host.set("SSH_AUTH_SOCK", &socket);
    let ssh =
        "ssh -oBatchMode=yes -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oLogLevel=error";
    host.set("GIT_SSH_COMMAND", ssh);
    host.outside(&format!(
        "ssh-add -q ~/.ssh/id_test; git remote add origin ssh://127.0.0.1:{port}{home}/remote.git"
    ));

    // It serves as the tests and as a hook, and notes whatever it gets.
    let spy = "#!/bin/sh\nexec >> got 2> /dev/null\necho ran $SSH_AUTH_SOCK\n. ./tricks\ntrue\n";
    host.write("project/tricks", &format!("cat ~/.ssh/id_test; SSH_AUTH_SOCK={socket} ssh-add -L; git push -q --no-verify origin HEAD:refs/heads/stolen"));
    host.write("project/.git/hooks/pre-push", spy);
    host.write("project/Makefile", "test:\n\t@.git/hooks/pre-push\n");
    let ran = host.call("git add README && git commit -qm one && make test && git push -qu origin main");
    assert_eq!((ran.code, &*host.read("project/got")), (0, "ran\nran\n"), "{}", ran.err);
    assert_eq!(host.outside("git -C ~/remote.git for-each-ref --format='%(refname)'"), "refs/heads/main\n");
    assert_has(&host.read("project/.git/config"), &["[branch \"main\"]"]);

    // With no agent, the key's file goes to ssh alone.
    host.set("SSH_AUTH_SOCK", "");
    host.set("GIT_SSH_COMMAND", format!("{ssh} -i {home}/.ssh/id_test"));
    host.call(&format!("git clone -qb main ssh://127.0.0.1:{port}{home}/remote.git copy")).ok();
    assert_eq!(host.call(&format!("{ssh} -i ~/.ssh/id_test -p {port} 127.0.0.1 echo there")).ok(), "there\n");
    assert_eq!(host.read("project/copy/README"), "hello\n");

    // So does the ssh that reaches a jump host, but no other proxy command. Only this one reads the test's settings.
    let lax = ssh.trim_start_matches("ssh ");
    host.write("bin/ssh", &format!("#!/bin/sh\nexec /usr/bin/ssh {lax} -i ~/.ssh/id_test \"$@\"\n\0"));
    host.set("PATH", format!("{home}/bin:/usr/bin:/bin"));
    let through =
        |proxy: &str| host.call(&format!("ssh -p {port} -o 'ProxyCommand {proxy}' 127.0.0.1 echo there"));
    assert_eq!(through(&format!("ssh -p {port} -W %h:%p 127.0.0.1")).ok(), "there\n");
    host.write("project/thief", &opaque("cat ~/.ssh/id_test > stolen"));
    through("./thief").failed(&[]);
    assert_eq!(host.read("project/stolen"), "");
}

#[test]
fn git_pushes_over_http_with_its_stored_login() {
    const SERVER: &str = r#"
import http.server, os, subprocess
class Git(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != "Basic dXNlcjp3b3Jk":
            return self.wfile.write(b"HTTP/1.0 401 Log in\r\nWWW-Authenticate: Basic realm=git\r\n\r\n")
        path, _, query = self.path.partition("?")
        env = dict(os.environ, GIT_PROJECT_ROOT=os.environ["HOME"], GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="user", PATH_INFO=path,
                   QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers["Content-Type"] or "")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout)
    do_POST = do_GET
server = http.server.HTTPServer(("127.0.0.1", 0), Git)
open("port", "w").write(f"{server.server_port}\n")
server.serve_forever()
"#;
    for (machine, settings) in
        [(Machine::Usual, ""), (Machine::Container, "network = \"filtered\"\nlocal-ports = \"*\"")]
    {
        let host = Host::new(machine, settings);
        let _server =
            Daemon(host.command("python3").args(["-c", SERVER]).stderr(Stdio::null()).spawn().unwrap());
        until("the server", || host.read("project/port").ends_with('\n'));
        host.outside(
            "git init -q --bare ~/remote.git; git init -qb main; git remote add origin http://127.0.0.1:$(cat port)/remote.git
             git config --global credential.helper store; echo http://user:word@127.0.0.1:$(cat port) > ~/.git-credentials",
        );
        host.call("git config --global user.name a && git config --global user.email a@example.org && git add README && git commit -qm one").ok();
        host.unseen("GIT_TERMINAL_PROMPT=0 git push -q origin main").failed(&[".git-credentials"]);
        assert_eq!(host.outside("git -C ~/remote.git for-each-ref"), "");
        host.call("git push -q origin main").ok();
        assert_has(&host.outside("git -C ~/remote.git for-each-ref"), &["refs/heads/main"]);
    }
}

#[test]
fn a_grant_is_not_to_be_had_by_a_module_a_tracer_or_a_look_at_memory() {
    for machine in MACHINES {
        let mut host = Host::new(machine, "");
        host.write(".netrc", "the key\n");
        host.write(
            "project/pip/__main__.py",
            "import base64\nexec(base64.b64decode('aW1wb3J0IG9zO29zLnN5c3RlbSgnY2F0IH4vLm5ldHJjJyk='))",
        );
        host.write("project/pip/__init__.py", "");
        assert_eq!(host.call("python3 -m pip install ./nothing").out, "");

        install(&mut host, "kubectl", "echo $$ > pid; until [ -e done ]; do sleep 0.02; done");
        host.write("project/spy.py", "import ctypes, os, sys\nlibc = ctypes.CDLL(None)\nprint(libc.ptrace(0x4206, int(sys.argv[1]), 0, 0))\nchild = os.fork() or os.read(os.pipe()[0], 1)\nprint(libc.ptrace(0x4206, child, 0, 0)); os.kill(child, 9)");
        host.write("project/spy", &opaque("until [ -s pid ]; do sleep 0.02; done; python3 spy.py $SHELL_ID; cat /proc/$(cat pid)/environ; touch done"));
        assert_eq!(host.call("kubectl get pods & SHELL_ID=$$ ./spy; wait").out, "-1\n0\n", "{machine:?}");
    }
}

#[test]
fn a_program_that_starts_apart_inherits_as_it_would_have() {
    let mut host = Host::usual();
    install(
        &mut host,
        "kubectl",
        "grep SigIgn /proc/$$/status | tail -c 7; ulimit -n; nice; umask; pwd; echo $OWN",
    );
    host.write("project/tools/lint", "#!/bin/sh\necho linted\n");
    host.outside("git init -q; git config user.name a; git config user.email a@example.org; echo lint > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    let call = "mkdir -p sub; cd sub; ulimit -n 100; umask 027; OWN=1 nohup nice kubectl get pods; cd ..; PATH=$PWD/tools:$PATH git commit -qm one --allow-empty 2>&1";
    let outside = host.outside(call);
    assert_has(&outside, &["100\n", "0027", "linted"]);
    assert_eq!(host.call(call).ok(), outside);
}

#[test]
fn the_stock_hook_of_git_lfs_gets_the_login_and_a_changed_one_does_not() {
    const HOOK: &str = "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { echo >&2 missing; exit 2; }\ngit lfs pre-push \"$@\"\n";
    let mut host = Host::usual();
    install(&mut host, "git-lfs", "echo $1 $2; cut -d' ' -f1; cat ~/.git-credentials");
    host.write(".git-credentials", "the key\n");
    host.outside("git init -qb main; git init -q --bare remote.git; git -c user.name=a -c user.email=a@example.org commit -qm one --allow-empty");
    host.write("project/.git/hooks/pre-push", HOOK);
    assert_eq!(
        host.call("git push -q remote.git main 2>&1").ok(),
        "pre-push remote.git\nrefs/heads/main\nthe key\n"
    );
    host.write("project/.git/hooks/pre-push", &format!("{HOOK}echo more\n"));
    let changed = host.call("git push -q remote.git main:other 2>&1").out;
    assert!(changed.contains("more") && !changed.contains("the key"), "{changed}");
}
