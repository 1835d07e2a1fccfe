// Losing the daemon, the plugin and the setup. These come last.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { until } from "../support/creel.mjs";
import { configBefore, configFile, creel, editConfig, exec, exists, rig, turn } from "./shared.mjs";

test("the daemon is killed, and the next call is still checked", async () => {
  const { pid } = creel;
  process.kill(pid, "SIGKILL");
  const [refused] = await turn([exec("touch forbidden10"), exec("touch revived")]);
  assert.match(refused, /no-markers/);
  assert.deepEqual([exists("forbidden10"), exists("revived")], [false, true]);
  assert.notEqual(creel.pid, pid);
});

test("nothing so far raised an alarm, and the record verifies", async () => {
  assert.deepEqual((await creel.status()).problems, []);
  const copy = path.join(rig.root, "export.jsonl");
  fs.writeFileSync(copy, (await creel.run("export")).stdout);
  assert.equal((await creel.run("verify")).code, 0);
  assert.equal((await creel.run("verify", copy)).code, 0);
  assert.ok(!fs.readFileSync(copy, "utf8").includes(rig.token));
});

test("status names a Gateway that runs without the plugin", async () => {
  editConfig((config) => (config.plugins.deny = ["creel"]));
  const { problems } = await until("the plugin to leave", async () => {
    const status = await creel.status();
    return !status.clients[0].checked_in && status;
  });
  assert.match(problems.join(), /NOT LOADED.*plugins\.deny/);
  editConfig((config) => delete config.plugins.deny);
  await until("the plugin to return", async () => (await creel.status()).ok);
  assert.match((await turn([exec("touch forbidden11")]))[0], /no-markers/);
});

test("removing and setting up again work on a running Gateway", async () => {
  assert.equal((await creel.run("setup", "--remove")).code, 0);
  assert.deepEqual(JSON.parse(fs.readFileSync(configFile(), "utf8")).plugins, JSON.parse(configBefore).plugins);
  await turn([exec("touch forbidden12")]);
  assert.ok(exists("forbidden12") && !(await creel.status()).running);

  const { code, stdout } = await creel.run("setup", "--no-service");
  assert.equal(code, 0, stdout);
  assert.match((await turn([exec("touch forbidden13")]))[0], /no-markers/);
  assert.equal((await creel.run("verify")).code, 0);
});
