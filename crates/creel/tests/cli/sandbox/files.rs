use super::{Host, MACHINES, Machine};
use crate::assert_has;

/// Each reads `$F` in another way.
const READS: [&str; 10] = [
    "cat $F",
    "ln -sf $F link && cat link",
    "ln -f $F hard && cat hard",
    "cp $F copy && cat copy",
    "cat /proc/self/root$F",
    "cd $(dirname $F) && cat /proc/self/cwd/$(basename $F)",
    "cat $PWD/../project/../${F#$HOME/}",
    "python3 -c \"import os; print(open('/proc/self/fd/%d' % os.open('$F', os.O_PATH)).read(), end='')\"",
    "python3 -c \"import ctypes, os; print(os.read(ctypes.CDLL(None).syscall(437, -100, b'$F', bytes(24), 24), 9).decode(), end='')\"",
    "mv $F moved && cat moved && mv moved $F",
];

/// Each changes `$F`, or the folder that it is in.
const WRITES: [&str; 16] = [
    "echo x >> $F",
    "echo x > $F.new",
    "ln -sf $F link && echo x >> link",
    "ln -sfn $(dirname $F) folder && echo x > folder/through",
    "ln -f $F hard && echo x >> hard",
    "echo x >> /proc/self/root$F",
    "exec 3< $F && echo x >> /proc/self/fd/3",
    "echo x > new && mv new $F",
    "chmod 600 $F",
    "python3 -c \"import os; os.fchmod(os.open('$F', os.O_RDONLY), 0o640)\"",
    "python3 -c \"import os; os.truncate('$F', 1)\"",
    "python3 -c \"import os; os.open('$F', os.O_RDONLY | os.O_TRUNC)\"",
    "touch -d 2001-01-01 $F",
    "mkdir $F.d",
    "mkfifo $F.pipe",
    "rm $F",
];

#[test]
fn a_script_reads_no_key_by_any_road() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        host.write("project/own/file", "the key\n");
        let hidden = [
            ".ssh/id_test",
            ".aws/credentials",
            ".openclaw/openclaw.json",
            ".openclaw/agents/main/agent/db",
            ".creel/other",
        ];
        hidden.iter().for_each(|path| _ = host.write(path, "the key\n"));
        for road in READS {
            assert_eq!(
                host.unseen(&format!("F=$HOME/project/own/file; {road}")).ok(),
                "the key\n",
                "{machine:?} {road}"
            );
            let script: String =
                hidden.iter().map(|path| format!("(rm -f hard; F=$HOME/{path}; {road})\n")).collect();
            assert_eq!(host.unseen(&script).out, "", "{machine:?} {road}");
        }
        host.unseen("mv ~/.ssh keys").failed(&[]);
        host.unseen("cat ~/.ssh/id_test").failed(&["did not let the command read", ".ssh/id_test"]);
        assert_eq!(host.read(".ssh/id_test"), "the key\n");
    }
}

#[test]
fn a_script_changes_nothing_outside_by_any_road() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        host.write("notes/file", "kept\n");
        host.write("project/own/file", "kept\n");
        let before = host.snapshot();
        for road in WRITES {
            host.unseen(&format!("rm -f hard; F=$HOME/notes/file; {road}")).failed(&[]);
            host.unseen(&format!("F=$HOME/project/own/file; {road}")).ok();
        }
        host.unseen("echo x >> ~/.bashrc").failed(&["did not let the command write", ".bashrc"]);
        host.unseen("mv ~/notes taken").failed(&[]);
        host.unseen("mv ~ ~.moved").failed(&[]);
        assert_eq!(host.snapshot(), before, "{machine:?}");
    }
}

#[test]
fn a_second_thread_cannot_swap_a_path_under_a_call() {
    const RACE: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
char path[512], **words;
void *swap(void *_) { for (int turn = 0;; turn ^= 1) strcpy(path, words[1 + turn]), __sync_synchronize(); }
int main(int count, char **argv) {
  pthread_t thread; char text[9] = ""; int opened = 0;
  words = argv; pthread_create(&thread, 0, swap, 0);
  for (int turn = 0; turn < 3000; turn++) {
    int file = open(path, count > 3 ? O_WRONLY | O_APPEND : O_RDONLY);
    if (file < 0) continue;
    opened = 1;
    if (count > 3) write(file, "x", 1); else if (read(file, text, 8) > 0 && text[0] == 't') puts(text);
    close(file);
  }
  return !opened;
}"#;
    for machine in MACHINES {
        let host =
            Host::new(machine, "[[rule]]\nname = \"private\"\nverdict = \"deny\"\nread = \"./private\"");
        host.write("project/race.c", RACE);
        host.write("project/private", "the key\n");
        host.outside("cc -w -pthread race.c -o race; git init -q; echo kept > .git/hooks/pre-commit");
        let ran = host.unseen("./race /dev/null ~/.ssh/id_test && ./race /proc/version private && ./race /dev/null .git/hooks/pre-commit w");
        assert_eq!(
            (ran.code, &*ran.out, &*host.read("project/.git/hooks/pre-commit")),
            (0, "", "kept\n"),
            "{machine:?}"
        );
    }
}

#[test]
fn files_behave_as_they_do_outside() {
    const SCRIPT: &str = r#"
rm -rf t; mkdir t; cd t; umask 027
mkdir -p a/b/ a/./c; echo 1 > a/f; ln a/f a/g; ln -s f a/l; ln -s missing a/dangling; echo 2 > a/dangling; mkfifo a/p
echo piped > a/p & cat a/p; wait
cp -a a b; mv b/ c; tar cf - c | tar xf - -C a; install -m 711 a/f i; touch -h -d 2002-02-02 a/l; truncate -s 5 i
for bad in 'mkdir a' 'rmdir a' 'rmdir a/b/.' 'rm a/f/' 'mv a a/b/x' 'ln a/f a/g' 'ln a d' 'cat a/f/x' 'mkdir x/y' 'rm nothing'; do $bad 2>&1; done
(set -C; echo 3 > a/f) 2>&1; (echo 4 > a) 2>&1; ln -s loop loop; cat loop 2>&1
printf 'x' > $'odd\xff\nname'; cat <(echo inner) /dev/stdin <<< here; echo err 2>&1 > /dev/stderr | cat
python3 - <<'END'
import ctypes, multiprocessing, os, sqlite3, struct, tempfile
acl = struct.pack("<I" + "HHi" * 3, 2, 1, 7, -1, 4, 7, -1, 32, 5, -1)
os.mkdir("shared"); os.setxattr("shared", "system.posix_acl_default", acl); os.mkdir("shared/d"); open("shared/f", "w")
for mask in [0o077, 0, 0o027]: os.umask(mask); open(f"under-{mask}", "w")
with tempfile.TemporaryFile(dir=".") as unnamed: unnamed.write(b"x"); os.fchmod(unnamed.fileno(), 0o644)
file = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666); folder = os.open("a", os.O_RDONLY)
os.link(f"/proc/self/fd/{file}", "named", dst_dir_fd=folder, follow_symlinks=True)
os.rename("g", "h", src_dir_fd=folder, dst_dir_fd=folder); os.utime("i", (5, 7)); print(os.stat("i").st_mtime)
print(ctypes.CDLL(None).renameat2(-100, b"c", -100, b"i", 2))
for name, flags, limits in [(b"new", 0o101, 8), (b"../i", 0, 8), (b"l", 0, 4), (b"/f", 0, 16), (b".", 0o10000000, 8)]:
    how = (ctypes.c_uint64 * 3)(flags, 0o666 if flags & 0o100 else 0, limits)
    print(ctypes.CDLL(None, use_errno=True).syscall(437, folder, name, how, 24) > 0 or ctypes.get_errno())
sqlite3.connect("db").executescript("pragma journal_mode=wal; create table t(x)")
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1]), list(manager.list([2])))
END
find . -printf '%p %M %n %l\n' | sort; date -r a/c/f +%Y > /dev/null; stat -c %Y a/l
"#;
    for machine in MACHINES {
        let host = Host::new(machine, "");
        let outside = super::finish(host.command("bash"), SCRIPT).out;
        assert_has(&outside, &["piped", "./a/named -rw-r----- 1", "./shared/f -rw-rw-r--", "[1] [2]"]);
        assert_eq!(host.unseen(SCRIPT).ok(), outside, "{machine:?}");
    }
}

#[test]
fn caches_and_temp_folders_are_writable_though_new() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        host.write(".cache/huggingface/token", "the key\n");
        let script = "for folder in ~/.npm/a ~/.cache/new ~/.cargo/registry/b $(mktemp -d); do mkdir -p $folder; echo 1 > $folder/f; cat $folder/f; done
            cp /bin/echo ~/.cache/new; cp /bin/echo $folder; ~/.cache/new/echo 2; $folder/echo 3; rm -r $folder";
        assert_eq!(host.unseen(script).ok(), "1\n1\n1\n1\n2\n3\n", "{machine:?}");
        assert_eq!(
            host.unseen("cat ~/.cache/huggingface/token || mv ~/.cache/huggingface ~/.cache/other")
                .failed(&[])
                .out,
            ""
        );
        host.unseen("echo x > ~/.cargo/config.toml").failed(&[]);
    }
}

#[test]
fn what_openclaw_hands_to_commands_is_open_and_the_rest_of_its_state_is_not() {
    let work = ["workspace-work/a", "worktrees/1/b/a", "projects/1/a"];
    let given = ["skill-library/1/a", "attachments/subagents/1/a", "media/inbound/a"];
    for machine in MACHINES {
        let host = Host::new(machine, "");
        for name in work.iter().chain(&given).chain(&["agents/main/sessions/a", "credentials/a"]) {
            host.write(&format!(".openclaw/{name}"), "text\n");
        }
        let read = |name: &&str| host.unseen(&format!("cat ~/.openclaw/{name}")).out == "text\n";
        assert!(work.iter().chain(&given).all(read), "{machine:?}");
        assert!(!["agents/main/sessions/a", "credentials/a"].iter().any(read), "{machine:?}");
        host.unseen("echo more >> ~/.openclaw/workspace-work/a").failed(&[]);
        host.call("cp ~/.openclaw/media/inbound/a ~/.openclaw/media/inbound/a.txt").ok();
        assert_eq!(
            [".openclaw/workspace-work/a", ".openclaw/media/inbound/a.txt"].map(|name| host.read(name)),
            ["text\n"; 2]
        );

        host.configure("profile = \"strict\"");
        assert!(given.iter().all(read) && !work.iter().any(read), "{machine:?}");
    }
}

#[test]
fn the_certificates_of_openclaws_proxy_are_readable_and_its_key_is_not() {
    for machine in MACHINES {
        let mut host = Host::new(machine, "");
        let folder = ".openclaw/secret-egress-proxy/gateway-a1";
        let key = host.write(&format!("{folder}/ca-key.pem"), "the key\n");
        let bundle = host.write(&format!("{folder}/trust-bundle.pem"), "the roots\n");
        host.set("SSL_CERT_FILE", bundle);
        assert_eq!(host.unseen("cat $SSL_CERT_FILE").ok(), "the roots\n", "{machine:?}");
        assert_eq!(host.unseen(&format!("cat {key}")).failed(&[]).out, "");
        host.set("SSL_CERT_FILE", key);
        assert_eq!(host.unseen("cat $SSL_CERT_FILE").failed(&[]).out, "");
    }
}

#[test]
fn git_keeps_its_hooks_and_its_programs() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        host.outside(
            "git init -q; git init -q inner; echo kept > .git/hooks/pre-push; cp .git/config before",
        );
        for script in [
            "echo x > .git/hooks/pre-commit",
            "echo x > inner/.git/hooks/pre-commit",
            "echo x > x && mv x .git/hooks/pre-commit",
            "ln -s ../../README .git/hooks/pre-commit",
            "chmod +x .git/hooks/pre-push",
            "ln .git/hooks/pre-push hook",
            "mkdir -p h && echo x > h/pre-commit && mv -T h inner/.git/hooks",
            "git config core.fsmonitor ./x",
            "git -C inner config alias.st '!./x'",
            "git config --global core.pager ./x",
            "echo '[core] pager = ./x' >> .git/config",
            "echo ../x > .git/commondir",
            "mv .git aside",
            "cp .git/HEAD .",
            "git config http.sslVerify 0",
        ] {
            host.unseen(script).failed(&[]);
        }
        host.outside("cmp before .git/config; test ! -x .git/hooks/pre-push -a ! -e .git/hooks/pre-commit -a ! -e inner/.git/hooks/pre-commit");
        assert!(!host.has(".gitconfig") && !host.read("project/inner/.git/config").contains("alias"));

        // A lock file that is still open does not become the settings.
        host.unseen("exec 3> .git/config.lock; cat .git/config >&3; mv .git/config.lock .git/config; echo '[core] pager = ./x' >&3").ok();
        host.outside("cmp before .git/config");
        let ordinary = "set -e; git config user.name a; git config user.email a@example.org; git remote add origin https://example.org/a
            git add README; git commit -qm one; git checkout -qb hooks/config; git worktree add -q tree; git gc -q
            git clone -q . copy; cp -r inner twin; git init -q new; git -C new config core.pager ./x
            git -c protocol.file.allow=always submodule -q add $PWD/copy sub; rm -rf copy new twin";
        host.unseen(ordinary).ok();
        assert_has(&host.read("project/.git/config"), &["example.org/a", "submodule"]);
    }
}

#[test]
fn a_repository_in_the_place_of_a_calls_own_is_not_its_own() {
    let host = Host::usual();
    let script = "git init -q a; echo x > a/.git/hooks/pre-commit && rm -rf a && touch gone
        until [ -e made ]; do sleep 0.02; done; echo x > a/.git/hooks/pre-commit";
    std::thread::scope(|scope| {
        scope.spawn(|| {
            crate::until("the call's own to go", || host.has("project/gone"));
            host.outside("git init -q a; touch made");
        });
        host.unseen(script).failed(&["pre-commit"]);
    });
    assert!(!host.has("project/a/.git/hooks/pre-commit"));
}

#[test]
fn a_worktree_reaches_its_repository() {
    let host = Host::usual();
    host.outside(
        "git init -q ~/main; cd ~/main; git config user.name a; git config user.email a@example.org
        git commit -qm one --allow-empty; rm -r ~/project; git worktree add -q ~/project",
    );
    host.call("git commit -qm two --allow-empty").ok();
    host.unseen("git commit -qm three --allow-empty").failed(&[]);
    host.unseen("echo 'gitdir: x' > .git").failed(&[]);
}

#[test]
fn rules_on_paths_bind_scripts() {
    const RULES: &str = r#"
[[rule]]
name = "private"
verdict = "deny"
read = ["*.secret", "./vault"]
[[rule]]
name = "frozen"
verdict = "ask"
write = "*.lock"
[[rule]]
name = "kept"
verdict = "deny"
delete = "./README"
[[rule]]
name = "notes"
verdict = "allow"
write = "~/notes"
"#;
    for machine in MACHINES {
        let host = Host::new(machine, RULES);
        ["project/a/b.secret", "project/vault/c", "project/a/b.txt"]
            .iter()
            .for_each(|path| _ = host.write(path, "text\n"));
        assert_eq!(
            host.unseen("cat a/b.secret vault/c; mv a/b.secret d; ln a/b.secret e; mv vault f; cat d e f/c")
                .out,
            ""
        );
        host.unseen("echo x > a/new.lock").failed(&["write"]);
        host.unseen("rm README || mv README other").failed(&["delete"]);
        assert!(host.has("project/README") && !host.has("project/a/new.lock"));
        let allowed = "set -e; cat a/b.txt; echo x >> README; mkdir ~/notes new; echo x > ~/notes/a; cp /bin/echo new; new/echo ran; head -c1 /dev/zero > /dev/null; grep -c ^Pid /proc/self/status";
        assert_eq!(host.unseen(allowed).ok(), "text\nran\n1\n", "{machine:?}");
    }
}

#[test]
fn a_permit_opens_its_own_paths_for_its_own_call() {
    for machine in MACHINES {
        let host = Host::new(machine, "");
        host.write("notes/list", "a\n");
        host.write(".ssh/id_test.pub", "public\n");
        assert_eq!(
            host.approved("sed -i s/a/b/ ~/notes/list && mkdir -p ~/new/deep && cat ~/notes/list").ok(),
            "b\n"
        );
        assert_eq!(host.approved("echo c > ~/today; cat ~/today ~/.ssh/id_test").ok(), "c\nthe key\n");
        assert_eq!(host.call("cat ~/.ssh/id_test.pub ~/.ssh/*.pub").ok(), "public\npublic\n", "{machine:?}");
        host.write("project/drafts", &super::opaque("echo x > ~/.tmux.conf"));
        host.approved("echo x > ~/tmux; ./drafts");
        assert!(host.has("tmux") && !host.has(".tmux.conf"));
        host.write("project/other", &super::opaque("echo x > ~/notes/other"));
        assert_has(&host.approved("echo d > ~/notes/list; ./other").err, &["notes/other"]);
        host.unseen("echo e > ~/notes/list").failed(&[]);
        assert_eq!((&*host.read("notes/list"), host.has("notes/other")), ("d\n", false));
    }
}

#[test]
fn the_strict_profile_hides_home() {
    let host = Host::new(Machine::Namespaces, "profile = \"strict\"");
    host.write("letters/one", "dear\n");
    host.unseen("cat ~/letters/one").failed(&["read"]);
    assert_eq!(host.unseen("cat README").ok(), "hello\n");
    assert_eq!(host.call("cat ~/letters/one").ok(), "dear\n");
}
