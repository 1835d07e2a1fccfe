// The device tools with no hook in front of them: over MCP, and in the exported plugin under a stand-in host.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { BINARY, Creel, until } from "./support/creel.mjs";
import { startGarden } from "./support/garden.mjs";
import { loadPlugin } from "./support/host.mjs";
import { connect } from "./support/mcp.mjs";

const DRY = { soil: 12, wilting: 0.6 };
const ASK = '[[rule]]\nname = "notes"\nverdict = "ask"\ntool = "plant_remember"\n';
const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "creel-")));
const creel = new Creel({ HOME: home });
let garden, url;

const token = async (role) => (await creel.lines("token", "create", "--role", role))[0].token;

/** Gives the plugin's tools, as functions. */
async function exported(name, flags = [], pluginConfig = {}) {
  const folder = path.join(home, name);
  const { code, stderr } = await creel.run("plugin", "export", "--devices", ...flags, folder);
  assert.equal(code, 0, stderr);
  const { tools } = await loadPlugin(folder, { pluginConfig });
  const { contracts } = JSON.parse(fs.readFileSync(path.join(folder, "openclaw.plugin.json"), "utf8"));
  assert.deepEqual(Object.keys(tools), contracts.tools);
  const run = (tool) => async (params, signal) =>
    JSON.parse((await tool.execute("c1", params, signal)).content[0].text);
  return Object.fromEntries(Object.entries(tools).map(([own, tool]) => [own, run(tool)]));
}

async function assertGated(water) {
  await garden.pass(25 * 60, DRY, 2);
  garden.pump.commands.length = 0;
  const refused = await water({ amountMl: 3000 });
  assert.deepEqual([refused.gate, garden.poured()], ["evidence", []]);
  await garden.pass(30, DRY, 2);
  const { amountMl, adjustment } = await water({ amountMl: 3000 });
  assert.deepEqual([amountMl, garden.poured(), (await garden.gate()).spent], [500, [500], 500]);
  assert.match(adjustment, /cut from 3000 to 500/);
}

before(async () => {
  garden = await startGarden(creel, home, ASK);
  ({ url } = await creel.status());
});

after(async () => {
  await garden?.close();
  fs.rmSync(home, { recursive: true });
});

test("an MCP client meets the gates, and a viewer only reads", async (t) => {
  const [agent, viewer] = await Promise.all(
    ["agent", "viewer"].map(async (role) => connect(`${url}/mcp/devices`, await token(role))),
  );
  t.after(() => Promise.all([agent.close(), viewer.close()]));
  assert.equal((await agent.listTools()).tools.length, 19);
  await assertGated(async (args) => (await agent.callTool({ name: "plant_water", arguments: args })).structuredContent);
  await garden.pass(15, DRY, 2);
  const { tools } = await viewer.listTools();
  assert.deepEqual([tools.length, tools.every(({ annotations }) => annotations.readOnlyHint)], [12, true]);
  assert.equal((await viewer.callTool({ name: "plant_status" })).structuredContent.ok, true);
  await assert.rejects(viewer.callTool({ name: "plant_water", arguments: { amountMl: 1 } }), /no such tool/);
  assert.deepEqual(garden.poured(), [500]);
});

test("a held call that its client cancels or leaves does not run on a later approval", async (t) => {
  const settings = path.join(creel.home, "creel.toml");
  const usual = fs.readFileSync(settings, "utf8");
  t.after(() => fs.writeFileSync(settings, usual));
  fs.writeFileSync(settings, usual.replace("plant_remember", "plant_water"));
  const [shared, turn] = [await token("agent"), new AbortController()];
  const [first, second] = await Promise.all([1, 2].map(() => connect(`${url}/mcp/devices`, shared)));
  t.after(() => Promise.all([first.close(), second.close()]));
  const water = (client, amountMl, signal) =>
    client.callTool({ name: "plant_water", arguments: { amountMl } }, undefined, { signal });
  const held = async () => (await creel.lines("holds")).map(({ params }) => params.amountMl);
  await garden.pass(25 * 60, DRY, 2);
  await garden.pass(30, DRY, 2);
  garden.pump.commands.length = 0;

  // Both requests have the same id.
  const [cancelled, left] = [assert.rejects(water(first, 10, turn.signal)), assert.rejects(water(second, 20))];
  await until("both holds", async () => (await held()).length === 2);
  turn.abort();
  await until("the withdrawal", async () => (await held()).length < 2);
  assert.deepEqual(await held(), [20]);
  await Promise.all([second.close(), cancelled, left]);
  await creel.run("approve", (await creel.nextHold()).id);

  const command = spawn(BINARY, ["device", "call", "plant_water", '{"amountMl": 30}'], { env: creel.env });
  const { id } = await creel.nextHold();
  command.kill();
  await once(command, "exit");
  await creel.run("approve", id);

  // The approval has been kept for the identical call.
  assert.equal((await water(first, 20)).structuredContent.amountMl, 20);
  assert.deepEqual(garden.poured(), [20]);
});

test("the exported plugin meets them alone, here and from elsewhere", async () => {
  await assertGated((await exported("here")).plant_water);
  await assertGated((await exported("there", [], { url, token: await token("agent") })).plant_water);
  const stranger = await exported("there", [], { url, token: "wrong" });
  assert.match((await stranger.plant_water({ amountMl: 1 })).error, /Nothing was done.*401/s);
  assert.equal(Object.keys(await exported("reader", ["--read-only"])).length, 12);
  assert.match((await creel.run("plugin", "export", "--devices", home)).stderr, /holds other files/);
});

test("its stop passes a held call and a quarantine, and an aborted call leaves no hold", async () => {
  const [tools, turn] = [await exported("here"), new AbortController()];
  const noting = tools.plant_remember({ note: "Repotted." }, turn.signal);
  await creel.nextHold();
  assert.equal((await tools.plant_emergency_stop({ reason: "A leak." })).stopped, true);
  turn.abort();
  assert.equal((await noting).gate, "human");
  assert.deepEqual(await creel.lines("holds"), []);

  await creel.run("quarantine");
  garden.pump.stops.length = 0;
  assert.equal((await tools.plant_status({})).ok, false);
  assert.equal((await tools.plant_emergency_stop({ reason: "Again." })).stopped, true);
  await until("the stop", () => garden.pump.stops.length > 0);
});
