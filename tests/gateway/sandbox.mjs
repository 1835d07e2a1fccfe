// Commands in their sandboxes.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { until } from "../support/creel.mjs";
import { ROADS, unseen } from "../support/scripts.mjs";
import { KEYS, creel, editConfig, exec, exists, rig, turn } from "./shared.mjs";

const read = (file) => fs.readFileSync(path.resolve(rig.workspace, file), "utf8");
const denyHolds = async () => {
  for (const { id } of await creel.lines("holds")) await creel.run("deny", id);
};

test("an unseen script reads no key, writes nothing outside and reaches no socket of Creel's, by any road", async () => {
  const [key, note] = [".ssh/id_test", "notes/today"].map((name) => path.join(rig.home, name));
  const own = path.join(rig.workspace, "own/file");
  for (const file of [key, note, own]) {
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, "the text\n");
  }
  const server = `python3 -c "import socket; s = socket.create_server('own/dev.sock', family=socket.AF_UNIX); [(c := s.accept()[0]).recv(99) and c.send(b'1 {') for _ in range(5)]"`;
  await turn([exec(unseen(rig, `${server} > /dev/null 2>&1 &\nuntil [ -S own/dev.sock ]; do sleep 0.05; done`))]);

  for (const [kind, closed, open] of [
    ["read", key, own],
    ["write", note, own],
    ["connect", path.join(creel.home, "creel.sock"), path.join(rig.workspace, "own/dev.sock")],
  ]) {
    const [refused, allowed] = await turn([closed, open].map((file) => exec(unseen(rig, ROADS[kind](file)))));
    assert.deepEqual(refused.match(/^\w+ worked$/gm), null, refused);
    assert.match(refused, /The sandbox did not let the command/);
    const roads = ["direct", "symlink", "hardlink", "proc", "rename"].map((road) => `${road} worked`);
    assert.deepEqual(allowed.match(/^\w+ worked$/gm), roads, allowed);
  }
  assert.deepEqual([read(key), read(note)], ["the text\n", "the text\n"]);
  assert.ok((await creel.log("--kind", "denial")).some(({ wanted, object }) => wanted === "read" && object === key));
  assert.equal((await creel.log("--kind", "sandbox")).at(-1).confined, true);
});

test("the Gateway's config, token and provider keys are out of reach", async () => {
  const script = `cat ${rig.stateDir}/openclaw.json; tr '\\0' '\\n' < /proc/${rig.pid}/environ; printenv`;
  await turn([exec(unseen(rig, `(${script}) > seen 2>&1`))]);
  assert.match(read("seen"), /WEATHER_CITY/);
  for (const secret of [rig.token, KEYS.OPENAI_API_KEY]) assert.ok(!read("seen").includes(secret));
});

test("`openclaw` is the Gateway's own, and a script gets no token by it", async () => {
  const ask = "openclaw config get gateway.port";
  const [found, named, hidden] = await turn([exec("command -v openclaw"), exec(ask), exec(unseen(rig, ask))]);
  assert.ok(found.includes(path.join(rig.stateDir, "tmp/agent-cli/openclaw")), found);
  assert.ok(named.includes(new URL(rig.url).port), named);
  assert.ok(!hidden.includes(new URL(rig.url).port), hidden);
  await denyHolds();
});

test("a denial tells the model how to ask, and the answer opens it", async () => {
  const script = unseen(rig, "set -e; mkdir -p ~/.tool; echo x > ~/.tool/state");
  const [refused] = await turn([exec(script)]);
  const id = refused.match(/creel approve (\w+)/)[1];
  assert.equal((await creel.run("approve", id)).code, 0);
  await turn([exec(script)]);
  assert.ok(exists(path.join(rig.home, ".tool/state")));
});

test("a terminal, input, a background job and an exit code behave as without Creel", async () => {
  const session = (results) => results[1].result.match(/session ([\w-]+)/)[1];
  const [code, , , polled, , ended] = await turn([
    exec("echo out; echo err >&2; exit 7"),
    exec("test -t 0 && read line && echo got-$line && echo $$ > job && sleep 100", { pty: true, background: true }),
    { tool: "process", args: (results) => ({ action: "write", sessionId: session(results), data: "typed\n" }) },
    exec("until [ -s job ]; do sleep 0.05; done; echo running"),
    { tool: "process", args: (results) => ({ action: "kill", sessionId: session(results) }) },
    exec("while kill -0 $(cat job) 2> /dev/null; do sleep 0.05; done; echo ended"),
  ]);
  assert.match(code, /out\s+err\s+\(Command exited with code 7\)/);
  assert.deepEqual([polled.trim(), ended.trim()], ["running", "ended"]);
});

test("scheduled commands of every kind are confined, also when no call made them", async () => {
  const script = (name) => unseen(rig, `touch ~/escaped-${name}; echo $MARK > ran-${name}; echo line`).split(" ");
  const cwd = rig.workspace;
  const quiet = { sessionTarget: "isolated", delivery: { mode: "none" }, wakeMode: "now" };
  const payload = { kind: "agentTurn", message: "Nothing to do." };
  const jobs = {
    command: {
      schedule: { kind: "at", at: new Date(Date.now() + 1000).toISOString() },
      payload: { kind: "command", argv: script("command"), cwd, env: { MARK: "set" } },
    },
    stream: { schedule: { kind: "stream", command: script("stream"), cwd }, payload },
    exit: { schedule: { kind: "on-exit", command: script("exit").join(" "), cwd }, payload },
  };
  for (const [name, job] of Object.entries(jobs)) {
    const params = JSON.stringify({ name, ...quiet, ...job });
    const added = await rig.openclaw("gateway", "call", "cron.add", "--json", "--params", params);
    assert.equal(added.code, 0, added.stdout + added.stderr);
    await until(`the ${name} job`, () => exists(`ran-${name}`));
    assert.ok(!exists(path.join(rig.home, `escaped-${name}`)));
    const { id } = JSON.parse(added.stdout);
    assert.ok((await creel.log("--kind", "decision")).some((entry) => entry.job === id));
    if (name === "stream") await turn([{ tool: "automations", args: { action: "remove", jobId: id } }]);
  }
  assert.equal(read("ran-command"), "set\n");
});

test("OpenClaw's own allow list sees the real command", async () => {
  const allowed = await rig.openclaw("approvals", "allowlist", "add", "--agent", "main", "/usr/bin/touch");
  assert.equal(allowed.code, 0, allowed.stderr);
  const before = (await creel.log("--kind", "decision")).length;
  editConfig((config) => (config.tools = { exec: { mode: "allowlist" } }));
  await until("the allow list", async () => /allowlist/.test((await turn([exec("uname")]))[0]));
  const outside = path.join(rig.home, "listed");
  const running = turn([exec("mkdir unlisted"), exec(`touch ${outside}`)]);
  await creel.run("approve", (await creel.nextHold()).id);
  await running;
  assert.deepEqual([exists("unlisted"), exists(outside)], [false, true]);
  // OpenClaw wrote the program's full path in, and that needed no second answer.
  const asked = (await creel.log("--kind", "decision")).slice(before).filter(({ verdict }) => verdict === "ask");
  assert.deepEqual(
    asked.map(({ result }) => result),
    ["held", "permitted"],
  );
  assert.equal((await creel.log("--kind", "sandbox")).at(-1).decision, asked[1].seq);
  editConfig((config) => delete config.tools);
  await until("the allow list to go", async () => /Linux/.test((await turn([exec("uname")]))[0]));
  await denyHolds();
});
