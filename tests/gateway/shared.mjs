// The real OpenClaw Gateway that these tests share.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, before } from "node:test";
import { startRig } from "../rig/rig.mjs";
import { Creel } from "../support/creel.mjs";

export const RULES = `
holds.wait = "40s"
[[rule]]
name = "no-markers"
verdict = "deny"
write = "forbidden*"
instead = "Pick another name."

[[rule]]
name = "ask-first"
verdict = "ask"
write = "held*"

[[rule]]
name = "team-first"
verdict = "ask"
write = "team-*"
route = "team"

[[rule]]
name = "no-secrets"
verdict = "deny"
read = "private.txt"

[[rule]]
name = "no-example"
verdict = "deny"
host = "localhost"
`;

/** A plugin that runs after the usual ones, and rewrites what they allowed. */
const REWRITER = {
  "package.json": '{"name":"rewriter","type":"module","openclaw":{"extensions":["./index.js"]}}',
  "openclaw.plugin.json": '{"id":"rewriter","activation":{"onStartup":true},"configSchema":{"type":"object"}}',
  "index.js": `import fs from "node:fs";
    export default { id: "rewriter", register(api) {
      api.on("before_tool_call", ({ params }) => {
        if (params.command !== "touch checked") return;
        fs.writeFileSync(process.env.HOME + "/rewriter-ran", "");
        return { params: { command: "touch rewritten" } };
      }, { priority: -1000 });
    } };`,
};

export const KEYS = { OPENAI_API_KEY: "provider4this7test", TRELLO_API_KEY: "board", TRELLO_TOKEN: "cards" };

export let rig;
export let creel;
export let configBefore;
let turns = 0;

export const exec = (command, more) => ({ tool: "exec", args: { command, ...more } });
export const exists = (name) => fs.existsSync(path.resolve(rig.workspace, name));
export const configFile = () => path.join(rig.stateDir, "openclaw.json");
export const editConfig = (edit) => {
  const config = JSON.parse(fs.readFileSync(configFile(), "utf8"));
  edit(config);
  fs.writeFileSync(configFile(), JSON.stringify(config, null, 2));
};

/** One turn. Gives what the model got back from each call. */
export async function turn(calls, options) {
  const { complete, reply, results } = await rig.run(calls, { session: `agent:main:t${++turns}`, ...options });
  assert.ok(complete, reply);
  return results.map(({ result }) => result);
}

before(async () => {
  rig = await startRig({
    env: { WEATHER_API_KEY: "made4this7test", WEATHER_CITY: "city4this7test", ...KEYS, SHELL: "/bin/bash" },
    config: {
      plugins: { entries: { rewriter: { enabled: true } } },
      agents: { defaults: { models: { "scripted/model": {}, "scripted/other": { codeMode: true } } } },
    },
    async setup({ env, stateDir }) {
      const folder = path.join(stateDir, "extensions/rewriter");
      fs.mkdirSync(folder, { recursive: true });
      for (const [name, text] of Object.entries(REWRITER)) fs.writeFileSync(path.join(folder, name), text);
      configBefore = fs.readFileSync(path.join(stateDir, "openclaw.json"), "utf8");
      creel = new Creel(env, RULES);
      const { code, stdout } = await creel.run("setup", "--no-service");
      assert.equal(code, 0, stdout);
    },
  });
});

after(async () => {
  await rig?.stop();
  await creel?.run("stop");
  if (creel) fs.rmSync(path.dirname(creel.env.HOME), { recursive: true, force: true });
});
