// The same calls on three real Gateways: plain, guarded, and with an empty plugin. They really run, so all are harmless.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { startRig } from "../tests/rig/rig.mjs";
import { Creel } from "../tests/support/creel.mjs";
import { SETTINGS, median, ms, report, timed } from "./measure.mjs";

const TURNS = 20;
const ROUNDS = 3;

const exec = (command) => ({ tool: "exec", args: { command } });
const callsOf = (file) => [
  { tool: "write", args: { path: file, content: "const total = 1;\n".repeat(100) } },
  { tool: "read", args: { path: file } },
  exec(`echo 'export default total;' >> ${file}`),
  { tool: "edit", args: { path: file, edits: [{ oldText: "export default", newText: "export { total }; //" }] } },
  exec(`grep -n export ${file}`),
  exec("git status --short; ls -la"),
  { tool: "read", args: { path: file, offset: 90 } },
  exec(`sed -i s/total/sum/ ${file} && wc -l ${file}`),
  exec(`sh -c 'cat ${file} | sort | uniq -c'`),
  exec(`rm ${file} && echo gone`),
];

/** It has Creel's hooks and does nothing in them, which shows what OpenClaw itself spends on those. */
const EMPTY_PLUGIN = {
  "package.json": '{"name":"empty","type":"module","openclaw":{"extensions":["./index.js"]}}',
  "openclaw.plugin.json": `{"id":"empty","activation":{"onStartup":true},"configSchema":{"type":"object"},
    "contracts":{"agentToolResultMiddleware":["openclaw"]}}`,
  "index.js": `export default { id: "empty", register(api) {
    api.on("before_tool_call", ({ params }) => ({ params }));
    for (const hook of ["after_tool_call", "before_prompt_build", "before_agent_run", "llm_output", "agent_end"])
      api.on(hook, () => {});
    api.registerAgentToolResultMiddleware(() => {}, { runtimes: ["openclaw"] });
  } };`,
};

/** It also has the guarded Gateway's MCP servers. */
function startEmptyLike(guarded) {
  const { mcp, plugins } = JSON.parse(fs.readFileSync(path.join(guarded.stateDir, "openclaw.json"), "utf8"));
  const setup = ({ stateDir }) => {
    const folder = path.join(stateDir, "extensions/empty");
    fs.mkdirSync(folder, { recursive: true });
    for (const [name, text] of Object.entries(EMPTY_PLUGIN)) fs.writeFileSync(path.join(folder, name), text);
  };
  return startRig({
    env: { SHELL: "/bin/bash" },
    config: { mcp, plugins: { entries: { empty: plugins.entries.creel } } },
    setup,
  });
}

export async function gateway() {
  let creel;
  const rigs = [];
  try {
    rigs.push(await startRig({ env: { SHELL: "/bin/bash" } }));
    const setup = ({ env }) => (creel = new Creel(env, SETTINGS)).run("setup", "--no-service");
    rigs.push(await startRig({ env: { SHELL: "/bin/bash" }, setup }));
    rigs.push(await startEmptyLike(rigs[1]));
    let turns = 0;
    const turn = async (rig, session = turns) => {
      const { complete, results } = await rig.run(callsOf(`a${++turns}.js`), { session: `agent:main:b${session}` });
      assert.ok(complete && results.at(-1).result.includes("gone"), JSON.stringify(results));
    };
    // The Gateway's code is compiled as it runs.
    for (let number = 0; number < TURNS; number++) for (const rig of rigs) await turn(rig);

    for (const [what, sessionOf] of [
      ["in one session", (round) => `long${round}`],
      [`in ${TURNS} sessions`, () => undefined],
    ]) {
      // They take turns, and swap places, so that a busy moment costs both alike.
      const rounds = [];
      for (let round = 0; round < ROUNDS; round++) {
        const totals = [0, 0, 0];
        for (let number = 0; number < TURNS; number++)
          for (const side of [0, 1, 2].map((side) => (number + (number % 2 ? side : 3 - side)) % 3))
            totals[side] += await timed(() => turn(rigs[side], sessionOf(round)));
        rounds.push(totals);
      }
      const more = (side) =>
        `${rounds.map((totals) => `${((totals[side] / totals[0] - 1) * 100).toFixed(1)}%`).join(", ")} more`;
      report(`200 calls on a real Gateway ${what}, without Creel`, ms(median(rounds.map(([plain]) => plain))));
      report("With it, in each round", more(1), "at most 5%");
      report("With its hooks empty, and its MCP servers", more(2));
    }
    const decisions = await creel.log("--kind", "decision");
    assert.ok(decisions.length === (turns / 3) * 10 && decisions.every(({ result }) => result === "permitted"));
  } finally {
    await creel?.run("stop");
    for (const rig of rigs) await rig.stop();
  }
}
