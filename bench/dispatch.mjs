// From an approval to the helper's prompt, on a warm bridge and on a cold one, and how a long queue drains.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { startRig } from "../tests/rig/rig.mjs";
import { Creel, until } from "../tests/support/creel.mjs";
import { Journal } from "../tests/support/helpers.mjs";
import { loadPlugin } from "../tests/support/host.mjs";
import { SETTINGS, count, median, ms, quantile, report, residentMb, timed } from "./measure.mjs";

const QUEUED = 1000;
const CONCURRENCY = 4;
const COLD = 'keep-warm = "0s"\n';
const now = () => performance.timeOrigin + performance.now();

export async function dispatch({ creel, home, workspace }) {
  const journal = new Journal(home);
  const { api, approveAll } = await connect(creel, workspace);
  const configure = (keys) => creel.configure(SETTINGS + journal.helper() + keys);
  const prompted = async (task) => journal.of("prompt").find(({ text }) => text === task.text).time;
  configure("");
  const warm = await approveAll("aide", 200, prompted);
  report(
    "Approval to prompt, an agent on the ACP SDK, warm",
    `${ms(median(warm))}, p99 ${ms(quantile(warm, 0.99))}`,
    "under 50 ms",
  );
  configure(COLD);
  await until("a cold helper", async () => (await api("GET", "helpers"))[0].state === "idle");
  report("The same with a bridge for each task", ms(median(await approveAll("aide", 9, prompted))));

  configure(`concurrency = ${CONCURRENCY}\n`);
  fs.writeFileSync(journal.file, "");
  const resume = journal.stall("prompt");
  for (let task = 0; task < QUEUED; task++) await api("POST", "tasks", { role: "aide", task: `say ${task}` });
  const took = await timed(async () => {
    resume();
    await until("an empty queue", async () =>
      (await api("GET", "helpers")).every((one) => one.queued + one.running === 0),
    );
  });
  const most = Math.max(...journal.of("prompt").map(({ running }) => running));
  assert.deepEqual([journal.prompts.length, new Set(journal.prompts).size, most], [QUEUED, QUEUED, CONCURRENCY]);
  report(
    `${count(QUEUED)} queued tasks drain, each once, ${most} at a time`,
    `${ms(took)}, ${residentMb(creel.pid).toFixed(0)} MB`,
    "under the cap",
  );
  await openclaw();
}

/** Nothing shows when OpenClaw's bridge reads a prompt, so this ends where the task starts, just before that is written. */
async function openclaw() {
  let creel;
  const rig = await startRig({
    async setup({ env }) {
      creel = new Creel(env, SETTINGS);
      await creel.run("setup", "--no-service");
    },
  });
  try {
    const { approveAll } = await connect(creel, rig.workspace);
    const started = async ({ id }) => Date.parse((await creel.lines("tasks", "show", id))[0].started);
    report(
      "Approval to prompt, `openclaw acp`, warm",
      ms(median(await approveAll("openclaw", 9, started))),
      "under 50 ms",
    );
    fs.appendFileSync(path.join(creel.home, "creel.toml"), COLD);
    report(
      "The same with a bridge for each task, as Fathom has it",
      ms(median(await approveAll("openclaw", 3, started))),
    );
  } finally {
    await creel.run("stop");
    await rig.stop();
  }
}

async function connect(creel, workspace) {
  const plugin = await loadPlugin(path.join(creel.env.HOME, ".openclaw/extensions/creel"), { workspace });
  const [{ url }, token] = [
    await creel.status(),
    (await creel.run("token", "create", "--role", "admin")).stdout.trim(),
  ];
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  async function api(method, route, body) {
    const response = await fetch(`${url}/v1/${route}`, { method, headers, body: body && JSON.stringify(body) });
    assert.ok(response.ok, route);
    return response.json();
  }

  /** The time from sending each approval to `reached`. The first round starts the bridge, and does not count. */
  async function approveAll(role, rounds, reached) {
    const times = [];
    for (let round = 0; round <= rounds; round++) {
      const [task, sessionKey] = [`say ${crypto.randomUUID()}`, `agent:main:asker-${crypto.randomUUID()}`];
      await plugin.call("dispatch_helper", { role, task }, { sessionKey });
      const hold = (await api("GET", "holds")).find(({ session }) => session === sessionKey);
      const sent = now();
      await api("POST", `holds/${hold.id}/answer`, { approve: true });
      const done = await until(
        "the reply",
        async () => {
          const found = await api("GET", `tasks/${hold.task}`);
          return found.ended && found;
        },
        180_000,
      );
      assert.equal(done.state, "done", done.problem);
      times.push((await reached(done)) - sent);
    }
    return times.slice(1);
  }
  return { api, approveAll };
}
