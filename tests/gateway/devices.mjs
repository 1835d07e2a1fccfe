// A plant whose sensors are on Mosquitto and whose pump is on a pseudo-terminal, watered through each door.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Creel, until } from "../support/creel.mjs";
import { startGarden } from "../support/garden.mjs";
import { RULES, configFile, creel, editConfig, rig, turn } from "./shared.mjs";

const PLUGIN = "creel-device-tools";
const AS_MAIN = { headers: { "x-openclaw-agent-id": "main" } };

const use = async (tool, args, options) => (await turn([{ tool, args }], { ...AS_MAIN, ...options }))[0];

/** Gives what the model got back. The Gateway hands it the brain's earlier rounds as text. */
async function think(variables, tool, args) {
  const { marker } = rig.model.script([{ tool, args }]);
  let seen;
  rig.model.intercept = ({ messages, tools }) => {
    assert.ok(tools.every(({ function: { name } }) => name.startsWith("plant_")));
    seen = JSON.stringify(messages).match(/"(advice|adjusted|applied)\\".*/)?.input;
    return seen && "I have reported.";
  };
  const owner = Object.assign(Object.create(Creel.prototype), creel, { env: { ...creel.env, ...variables } });
  const ran = await owner.run("brain", `Water it. ${marker}`);
  rig.model.intercept = undefined;
  return { ...ran, seen };
}

test("watering needs two sources for 30 minutes, and 3000 ml arrives as 500", async (t) => {
  await creel.run("stop");
  const garden = await startGarden(creel, rig.root, RULES);
  const folder = path.join(rig.stateDir, "extensions", PLUGIN);
  const hasAgent = async () => (await rig.request("/v1/models").catch(() => ({}))).text?.includes("creel-reviewer");
  t.after(async () => {
    editConfig((config) => delete config.plugins.entries[PLUGIN]);
    fs.rmSync(folder, { recursive: true, force: true });
    await creel.run("reviewer", "setup", "--remove");
    creel.configure(RULES);
    await garden.close();
    await creel.run("start");
    await until("the server's removal", () => !fs.readFileSync(configFile(), "utf8").includes('"creel-devices"'));
    await until("the agent to go", async () => (await hasAgent()) === false);
  });

  const named = { OPENCLAW_URL: rig.url, OPENCLAW_GATEWAY_TOKEN: rig.token };
  assert.match((await think(named, "plant_status")).stderr, /lacks the agent.*creel brain setup/);
  assert.match((await think({ OPENCLAW_URL: rig.url }, "plant_status")).stderr, /set OPENCLAW_GATEWAY_TOKEN/);

  assert.equal((await creel.run("plugin", "export", "--devices", folder)).code, 0);
  editConfig((config) => (config.plugins.entries[PLUGIN] = { enabled: true }));
  assert.equal((await creel.run("brain", "setup", "--force")).code, 0);
  await until("the agent", hasAgent);
  await garden.pass(0, { soil: 50 }, 0);
  for (const tool of ["plant_status", "creel-devices__plant_status"])
    await until(tool, async () => /wellbeing/.test(await use(tool).catch(() => "")), 120_000);

  let runs = 0;
  const doors = {
    async "from the brain"(args) {
      const { stdout, stderr, seen } = await think(runs++ % 2 ? named : {}, "plant_water", args);
      assert.match(stdout, /→ plant_water +(ok|REFUSED \(evidence\)).*I have reported/s, stderr);
      return seen;
    },
    "from the exported plugin": (args) => use("plant_water", args),
    "from OpenClaw's own agent": (args) => use("creel-devices__plant_water", args),
  };
  for (const [name, water] of Object.entries(doors)) {
    await t.test(name, async () => {
      await garden.pass(25 * 60, { soil: 12, wilting: 0 }, 1);
      garden.pump.commands.length = 0;
      assert.match(await water({ amountMl: 3000 }), /only 1 independent source.*Do not retry|Do not retry.*only 1/s);
      await garden.pass(0, { soil: 12, wilting: 0.6 }, 2);
      await garden.pass(25, { soil: 12, wilting: 0.6 }, 2);
      assert.match(await water({ amountMl: 3000 }), /has held 2\dm.*needs 30m/);
      assert.deepEqual(garden.poured(), []);
      await garden.pass(5, { soil: 12, wilting: 0.6 }, 2);
      assert.match(await water({ amountMl: 3000 }), /cut from 3000 to 500/);
      assert.deepEqual([garden.poured(), (await garden.gate()).spent], [[500], 500]);
    });
  }

  await t.test("a read-only session looks and stops, and does not water", async () => {
    await garden.pass(15, { soil: 12, wilting: 0.6 }, 2);
    const calls = [{ tool: "plant_status" }, { tool: "plant_water", args: { amountMl: 1 } }];
    calls.push({ tool: "creel-devices__plant_emergency_stop", args: { reason: "A leak." } });
    const [looked, watered, stopped] = await turn(calls, { ...AS_MAIN, prompt: "/safely Look at the plant." });
    assert.match(looked, /wellbeing/);
    assert.match(watered, /read-only/);
    assert.match(stopped, /stopped/);
    assert.deepEqual([garden.poured(), garden.pump.stops.length > 0], [[500], true]);
    assert.deepEqual((await creel.status()).alarms, []);
  });
});

test("a gate counts OpenClaw's own tools, and its cut reaches them", async (t) => {
  t.after(() => creel.configure(RULES));
  creel.configure(`${RULES}[[gate]]\nname = "lines"\ntool = "read"\namount = "limit"\nbudget = 2\nper = "1h"\n`);
  fs.writeFileSync(path.join(rig.workspace, "lines.txt"), "first\nsecond\nthird\n");
  const read = { tool: "read", args: { path: "lines.txt", limit: 100 } };
  const [cut, refused] = await turn([read, read]);
  assert.match(cut, /second.*limit was cut from 100 to 2/s);
  assert.doesNotMatch(cut, /third/);
  assert.match(refused, /0 left of 2 in 1h/);
  assert.doesNotMatch(refused, /first/);
  assert.deepEqual((await creel.status()).alarms, []);
});
