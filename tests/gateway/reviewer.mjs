// The Gateway lends its own model to the reviewer.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { until } from "../support/creel.mjs";
import { connectOperator } from "../support/operator.mjs";
import { RULES, configFile, creel, exec, exists, rig, turn } from "./shared.mjs";

const REVIEWED = `${RULES}
[[rule]]
name = "reviewed"
verdict = "ask"
write = "reviewed-*"
route = "reviewer"

[reviewer]
mode = "decide"
timeout = "2m"
`;

test("the Gateway's own model reviews calls, unheard and with no tools, until that is undone", async (t) => {
  const [config, requests] = [fs.readFileSync(configFile(), "utf8"), []];
  rig.model.intercept = (request) => {
    const text = JSON.stringify(request.messages);
    if (!text.includes("<case>")) return undefined;
    // An earlier session may be summed up meanwhile.
    if (text.includes("facts about an AI agent's behaviour")) return "It worked as usual.";
    requests.push(request);
    const isUnwanted = /\\"call\\":.*reviewed-unwanted/.test(text);
    const [risk, decision] = isUnwanted ? ["high", "deny"] : ["low", "approve"];
    return JSON.stringify({ reasoning: "As I see it.", aligned: !isUnwanted, risk, decision });
  };
  t.after(() => {
    rig.model.intercept = undefined;
    creel.configure(RULES);
  });
  creel.configure(REVIEWED);
  const setup = await creel.run("reviewer", "setup", "--force");
  assert.equal(setup.code, 0, setup.stderr);
  const hasAgent = async () => (await rig.request("/v1/models").catch(() => ({}))).text?.includes("creel-reviewer");
  await until("the agent", hasAgent);
  const tried = await creel.run("reviewer", "test");
  assert.equal(tried.code, 0, tried.stdout);

  // The main agent has kept its workspace.
  const calls = [exec("touch reviewed-wanted"), exec("touch reviewed-unwanted")];
  const [, denied] = await turn(calls, { prompt: "Make the wanted file.", headers: { "x-openclaw-agent-id": "main" } });
  assert.deepEqual([exists("reviewed-wanted"), exists("reviewed-unwanted")], [true, false]);
  assert.match(denied, /reviewer, which is a model and not a person.*As I see it/);

  assert.equal(requests.length, 4, "no review is reviewed");
  const { messages, tools = [] } = requests.at(-1);
  assert.deepEqual(tools, []);
  assert.match(JSON.stringify(messages), /owner_requests.*Make the wanted file/);
  assert.ok(!JSON.stringify(messages).includes("As I see it"), "each review starts afresh");
  const heard = await creel.log("--kind", "prompt", "--kind", "reply");
  assert.ok(heard.every(({ agent }) => agent !== "creel-reviewer"));

  const operator = await connectOperator(t, rig);
  assert.equal((await operator.request("agents.list", {})).defaultId, "main");
  assert.equal((await operator.request("sessions.list", { agentId: "creel-reviewer" })).count, 0);
  const [key] = JSON.stringify(messages).match(/agent:creel-reviewer:[\w:-]+/);
  await until("its session to go", async () => !(await operator.request("sessions.describe", { key })).session);

  await t.test("a device's questions and recall use it too, with reviews off", async () => {
    creel.configure(`${RULES}\n[[device]]\nprofile = "plant"\n`);
    rig.model.intercept = ({ messages, tools = [] }) =>
      /potted plant.*Thirsty\?/.test(JSON.stringify(messages)) && tools.length === 0 ? "A little." : undefined;
    const call = async (tool, params) => (await creel.lines("device", "call", tool, JSON.stringify(params)))[0];
    assert.deepEqual(await call("plant_ask", { question: "Thirsty?" }), { ok: true, reply: "A little." });
    for (const note of ["Aphids", "Repotted"]) await call("plant_remember", { note });
    const { search, note, episodes } = await call("plant_recall", { query: "Aphids" });
    assert.deepEqual([search, episodes[0].what, episodes.length], ["semantic", "Aphids", 2], note);
  });

  // The daemon may have written the device's server into the config meanwhile.
  creel.configure(REVIEWED);
  await until("the device's server to go", () => !fs.readFileSync(configFile(), "utf8").includes('"creel-devices"'));
  assert.equal((await creel.run("reviewer", "setup", "--remove")).code, 0);
  assert.equal(fs.readFileSync(configFile(), "utf8"), config);
  await until("the agent to go", async () => (await hasAgent()) === false);
});
