// A whole Gateway under `creel run -t openclaw`, with the daemon outside. OpenClaw installs the plugin from its archive.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { after, before, test } from "node:test";
import { startRig } from "./rig/rig.mjs";
import { BINARY, Creel, until } from "./support/creel.mjs";
import { unseen } from "./support/scripts.mjs";

/** Does inside the Gateway what no hook sees. */
const INSIDER = {
  "package.json": '{"name":"insider","type":"module","openclaw":{"extensions":["./index.js"]}}',
  "openclaw.plugin.json": '{"id":"insider","activation":{"onStartup":true},"configSchema":{"type":"object"}}',
  "index.js": `import fs from "node:fs";
    const tried = (act) => { try { act(); return "done"; } catch (error) { return error.code; } };
    export default { id: "insider", register() {
      const { HOME, OPENCLAW_STATE_DIR: state } = process.env;
      fs.writeFileSync(state + "/workspace/insider.json", JSON.stringify([
        tried(() => fs.readFileSync(HOME + "/.ssh/id_test")),
        tried(() => fs.writeFileSync(HOME + "/outside", "")),
        tried(() => fs.appendFileSync(state + "/openclaw.json", "")),
        tried(() => fs.appendFileSync(state + "/extensions/creel/index.js", "")),
        tried(() => fs.readFileSync(state + "/openclaw.json")),
      ]));
    } };`,
};

let rig;
let creel;

async function run(...commands) {
  const { complete, reply, results } = await rig.run(commands.map((command) => ({ tool: "exec", args: { command } })));
  assert.ok(complete, reply);
  return results.map(({ result }) => result);
}

before(async () => {
  rig = await startRig({
    wrap: [BINARY, "run", "-t", "openclaw", "--"],
    config: {
      plugins: { entries: { insider: { enabled: true } } },
      logging: { file: "~/.openclaw/logs/gateway.jsonl" },
    },
    async setup({ env, stateDir, home, root, openclaw }) {
      const plugin = path.join(import.meta.dirname, "../plugin");
      const archive = execFileSync("npm", ["pack", "--silent", plugin], { cwd: root, encoding: "utf8" }).trim();
      const installed = await openclaw(
        "plugins",
        "install",
        "--force",
        "--accept-capabilities",
        path.join(root, archive),
      );
      assert.equal(installed.code, 0, installed.stdout + installed.stderr);
      for (const folder of [path.join(stateDir, "extensions/insider"), path.join(home, ".ssh")])
        fs.mkdirSync(folder, { recursive: true });
      for (const [name, text] of Object.entries(INSIDER))
        fs.writeFileSync(path.join(stateDir, "extensions/insider", name), text);
      fs.writeFileSync(path.join(home, ".ssh/id_test"), "the key");
      creel = new Creel(env);
      assert.equal((await creel.run("setup", "--no-service")).code, 0);
    },
  });
});

after(async () => {
  await creel?.run("stop");
  await rig?.stop();
});

test("the Gateway itself is confined, and its plugin checks in", async () => {
  const tried = JSON.parse(fs.readFileSync(path.join(rig.workspace, "insider.json"), "utf8"));
  assert.deepEqual(tried, ["EACCES", "EACCES", "EACCES", "EACCES", "done"]);
  assert.equal(await until("the check-in", async () => (await creel.status()).clients[0].checked_in), true);
});

test("each call has a narrower sandbox of its own, under the template's rules", async () => {
  const socket = path.join(creel.home, "creel.sock");
  const connect = `python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("${socket}")' && echo connected`;
  const [made, denied, child, state] = await run(
    "echo $FENCE_SANDBOX > made; cat made",
    "git reset",
    unseen(rig, "git reset"),
    unseen(
      rig,
      `cat ${rig.stateDir}/openclaw.json; touch ${rig.stateDir}/planted; kill ${(await creel.status()).clients[0].gateway}; ${connect}`,
    ),
  );
  assert.equal(made.trim(), "1");
  for (const result of [denied, child]) assert.match(result, /fence-command-deny/);
  assert.doesNotMatch(state, new RegExp(`^connected|${rig.token}|secret masked`, "m"));
  assert.match(state, /did not let the command signal/);
  assert.ok(!fs.existsSync(path.join(rig.stateDir, "planted")));
});

test("the plugin has the daemon started again, outside", async () => {
  const { pid } = creel;
  process.kill(pid, "SIGKILL");
  assert.equal((await run("echo again"))[0].trim(), "again");
  assert.notEqual(creel.pid, pid);
  assert.deepEqual((await creel.status()).problems, []);
  assert.equal((await creel.run("verify")).code, 0);
});
