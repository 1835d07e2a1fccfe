// Confined commands, with file rules and a domain filter on. All traffic stays on loopback.
import fs from "node:fs";
import path from "node:path";
import { BINARY } from "../tests/support/creel.mjs";
import { CACHE, count, ms, race, report, run } from "./measure.mjs";

const SETTINGS = `
sandbox.network = "filtered"

[[rule]]
name = "local"
verdict = "allow"
host = ["localhost", "*.example.com"]

[[rule]]
name = "frozen"
verdict = "deny"
write = ["*.pem", "./deploy"]
`;

/** nono-py is a Python library, so Python starts and times every side. They take turns. */
const DRIVER = `
import json, os, socket, statistics, subprocess, sys, threading, time
import nono_py as nono
creel, mode = sys.argv[1:]
proxy = nono.start_proxy(nono.ProxyConfig(allowed_hosts=["localhost"]))
caps = nono.CapabilitySet()
for folder in filter(os.path.exists, ["/usr", "/lib", "/lib64", "/bin", "/etc"]): caps.allow_path(folder, nono.AccessMode.READ)
caps.allow_path(os.getcwd(), nono.AccessMode.READ_WRITE)
caps.allow_file("/dev/null", nono.AccessMode.READ_WRITE)
caps.proxy_only(proxy)
def plain(*words): return subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout
def in_nono(*words):
    result = nono.sandboxed_exec(caps, list(words), cwd=os.getcwd(), env=proxy.sandbox_env())
    assert result.exit_code == 0, result.stderr
    return result.stdout
def in_creel(*words): return plain(creel, "run", "--", *words)
def medians(rounds, sides): return list(map(statistics.median, zip(*([side() for side in sides] for _ in range(rounds)))))

if mode == "start":
    def in_bwrap(*words): return plain("bwrap", "--ro-bind", "/", "/", "--bind", ".", os.getcwd(), "--unshare-net", *words)
    def timed(start):
        # What the last one left to the kernel is not this one's cost.
        time.sleep(0.02)
        started = time.perf_counter(); start("/bin/true"); return (time.perf_counter() - started) * 1000
    print(json.dumps(medians(200, [lambda start=start: timed(start) for start in (plain, in_creel, in_nono, in_bwrap)])))
else:
    server, block, blocks = socket.create_server(("127.0.0.1", 0)), os.memfd_create("block"), 128
    os.write(block, bytes(16 << 20))
    def serve():
        while client := server.accept()[0]:
            client.recv(9999); client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
            with open(block, "rb", closefd=False) as file: [client.sendfile(file) for _ in range(blocks) if not file.seek(0)]
            client.close()
    threading.Thread(target=serve, daemon=True).start()
    curl = ["/usr/bin/curl", "-fsSo/dev/null", "-w%{speed_download}", "--proxytunnel", "--noproxy", "", f"http://localhost:{server.getsockname()[1]}"]
    print(json.dumps(medians(9, [lambda start=start: float(start(*curl)) / 1e6 for start in (plain, in_creel, in_nono)])))
`;

const driven = (mode) => JSON.parse(run(path.join(CACHE, "nono/bin/python"), ["-c", DRIVER, BINARY, mode]));

export function sandbox({ creel, workspace }) {
  creel.configure(SETTINGS);
  const [plain, ours, nono, bwrap] = driven("start");
  report("`true`, start to exit: no sandbox / bubblewrap", `${ms(plain)} / ${ms(bwrap)}`);
  report("`true`, Creel", ms(ours));
  report("`true`, nono-py", `${ms(nono)}, ${(nono / ours).toFixed(1)} times Creel's`, "at least 2 times");
  for (let file = 0; file < 20_000; file++) {
    const folder = path.join(workspace, "many", String(file % 200));
    fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(path.join(folder, `${file}.js`), "");
  }
  run("sync", []);
  report("`true`, Creel, in a project of 20,000 files", ms(driven("start")[1]), "unchanged");

  const [direct, ourRate, nonoRate] = driven("proxy");
  report("A download with no proxy, MB/s", count(direct));
  report("Through Creel's proxy", count(ourRate));
  report(
    "Through nono's",
    `${count(nonoRate)}; Creel has ${(ourRate / nonoRate).toFixed(1)} times`,
    "at least 2 times",
  );
}

export async function build({ creel, workspace, toolchain }) {
  creel.configure(SETTINGS);
  const repository = path.join(import.meta.dirname, "..");
  run("git", ["clone", "-q", repository, "source"]);
  const options = { cwd: path.join(workspace, "source"), env: { ...process.env, ...toolchain } };
  const cargo = "cargo build -q --offline --locked --target-dir out -p creel-shell -p creel-record";
  fs.mkdirSync(path.join(options.cwd, "c"));
  for (let unit = 0; unit < 100; unit++) {
    const headers = ["stdio", "stdlib", "string", "pthread", "math", "sys/socket"].map(
      (name) => `#include <${name}.h>\n`,
    );
    fs.writeFileSync(
      path.join(options.cwd, `c/${unit}.c`),
      `${headers.join("")}int f${unit}(void) { return puts("a"); }\n`,
    );
  }
  for (const [what, rounds, command] of [
    ["A cold `cargo build` of two crates and their libraries", 7, `rm -rf out; ${cargo}`],
    ["`make -j2` of 100 tiny C files", 11, "rm -f c/*.o; make -sj2 $(ls c/*.c | sed s/c$/o/)"],
    [
      "Copying, searching and deleting 1,000 small files",
      11,
      "for n in $(seq 10); do cp -r c out$n; done; grep -rq x out?* || :; rm -r out?*",
    ],
  ]) {
    const [plain, confined] = await race(
      rounds,
      () => run("bash", ["-c", command], options),
      () => run(BINARY, ["run", "--", "bash"], { ...options, input: command }),
    );
    report(
      what,
      `${ms(plain)}; confined ${((confined / plain - 1) * 100).toFixed(1)}% more`,
      rounds === 7 ? "under 3%" : "",
    );
  }
}
