//! Ordinary work with real programs. None of it needs the network.

use std::env;
use std::path::Path;

use super::{Host, Machine};
use crate::assert_has;

/// The toolchains may lie in the home of whoever runs the tests, so these run as that user.
fn hosts() -> [Host; 3] {
    super::MACHINES.map(|machine| {
        let mut host = Host::new(machine, "");
        if host.other_user.take().is_some() {
            host.outside("chown -R 0:0 ~");
        }
        let cargo = Path::new(env!("CARGO")).parent().unwrap().display();
        host.set("PATH", format!("{cargo}:/usr/bin:/bin:{}", env::var("PATH").unwrap()));
        host
    })
}

#[test]
fn cargo_and_make_build_and_test() {
    for host in hosts() {
        host.write("project/Cargo.toml", "[workspace]\nresolver = \"3\"\n");
        let ran = host.call("cargo new -q app && cd app && echo 'fn main() {}' > build.rs && cargo run -q --offline && cargo test -q --offline");
        assert_has(&ran.ok(), &["Hello, world!", "test result: ok"]);
        host.write("project/main.c", "int main() { return 0; }\n");
        host.write(
            "project/Makefile",
            "check: main other\n\t./main && echo passed\nother: main.c\n\t$(CC) -o $@ $<\n",
        );
        assert_has(&host.call("make -j2 check").ok(), &["passed"]);
        assert!(host.lines(&["holds"]).is_empty());
    }
}

#[test]
fn npm_installs_and_tests_and_only_npm_sees_its_token() {
    for mut host in hosts() {
        host.write(
            ".npmrc",
            &format!(
                "prefix={}/.npm-global\n//registry.example.org/:_authToken=made4this7test\n",
                host.user.home.display()
            ),
        );
        host.write("project/tool/package.json", r#"{"name":"tool","version":"1.0.0","bin":"main.js","scripts":{"postinstall":"cat ~/.npmrc > seen; true"}}"#);
        host.write("project/tool/main.js", "#!/usr/bin/env node\nconsole.log('tool ran')\n");
        host.write("project/package.json", r#"{"name":"app","scripts":{"test":"tool"}}"#);
        host.set("npm_config_offline", "true");
        let ran = host.call("npm pack --silent ./tool && npm install --silent ./tool-1.0.0.tgz && npm test --silent && npx tool");
        assert_has(&ran.ok(), &["tool ran\ntool ran"]);
        assert!(
            host.has("project/node_modules/tool/seen")
                && host.read("project/node_modules/tool/seen").is_empty()
        );
        host.call("npm install -g --silent --ignore-scripts ./tool-1.0.0.tgz").ok();
        assert!(host.has(".npm-global/bin/tool"));
    }
}

#[test]
fn pip_installs_into_a_virtual_environment_and_into_its_target_folder() {
    const WHEEL: &str = r#"python3 - <<'END'
import zipfile
with zipfile.ZipFile("tool-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tool.py", "def main(): print('tool ran')")
    for name, text in {"METADATA": "Metadata-Version: 2.1\nName: tool\nVersion: 1\n", "RECORD": "", "entry_points.txt": "[console_scripts]\ntool = tool:main\n",
                       "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}.items():
        wheel.writestr(f"tool-1.dist-info/{name}", text)
END"#;
    for mut host in hosts().into_iter().filter(|host| host.machine != Machine::Namespaces) {
        host.set("PIP_BREAK_SYSTEM_PACKAGES", "1");
        host.outside(WHEEL);
        host.write(".local/bin/other", "");
        let in_venv =
            "python3 -m venv .venv && . .venv/bin/activate && pip install -q --no-index tool-1-*.whl && tool";
        assert_eq!(host.call(in_venv).ok(), "tool ran\n");
        host.unseen("pip3 install -q --user --no-index tool-1-*.whl").failed(&[".local"]);
        for pip in ["pip3", "python3 -m pip"] {
            host.call(&format!(
                "{pip} install -q --user --no-index --force-reinstall tool-1-py3-none-any.whl"
            ))
            .ok();
            assert_eq!(host.call("~/.local/bin/tool").ok(), "tool ran\n");
        }
    }
}

#[test]
fn a_program_starts_from_a_folder_that_its_call_made() {
    for host in hosts() {
        let fetch =
            "mkdir -p ~/.cache/tool && cp /bin/cat ~/.cache/tool && ~/.cache/tool/cat README ~/.ssh/id_test";
        assert_eq!(host.unseen(fetch).failed(&["id_test"]).out, "hello\n", "{:?}", host.machine);
    }
}

#[test]
fn the_server_of_an_earlier_call_is_found_by_its_open_files() {
    let mut host = Host::usual();
    super::apart::install(&mut host, "lsof", "readlink /proc/$2/fd/0");
    let server = host.call("sleep 60 < README > /dev/null 2>&1 & echo $!").ok();
    let found = host.call(&format!("lsof -p {server}"));
    let unseen = host.unseen(&format!("lsof -p {server}"));
    host.call(&format!("kill {server}")).ok();
    assert_has(&found.ok(), &["README"]);
    assert_eq!(unseen.out, "");
}
