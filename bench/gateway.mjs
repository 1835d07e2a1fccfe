// The same calls on two real Gateways, one of them guarded. They really run, so all are harmless.
import assert from "node:assert/strict";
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

export async function gateway() {
  let creel;
  const rigs = [];
  try {
    rigs.push(await startRig({ env: { SHELL: "/bin/bash" } }));
    const setup = ({ env }) => (creel = new Creel(env, SETTINGS)).run("setup", "--no-service");
    rigs.push(await startRig({ env: { SHELL: "/bin/bash" }, setup }));
    let turns = 0;
    const turn = async (rig, session = turns) => {
      const { complete, results } = await rig.run(callsOf(`a${++turns}.js`), { session: `agent:main:b${session}` });
      assert.ok(complete && results.at(-1).result.includes("gone"), JSON.stringify(results));
    };
    for (const rig of [...rigs, ...rigs, ...rigs]) await turn(rig);

    for (const [what, sessionOf] of [
      ["in one session", (round) => `long${round}`],
      [`in ${TURNS} sessions`, () => undefined],
    ]) {
      // They take turns, and swap places, so that a busy moment costs both alike.
      const rounds = [];
      for (let round = 0; round < ROUNDS; round++) {
        const totals = [0, 0];
        for (let number = 0; number < TURNS; number++)
          for (const side of number % 2 ? [0, 1] : [1, 0])
            totals[side] += await timed(() => turn(rigs[side], sessionOf(round)));
        rounds.push(totals);
      }
      const more = rounds.map(([plain, guarded]) => `${((guarded / plain - 1) * 100).toFixed(1)}%`);
      report(`200 calls on a real Gateway ${what}, without Creel`, ms(median(rounds.map(([plain]) => plain))));
      report("With it, in each round", `${more.join(", ")} more`, "at most 5%");
    }
    const decisions = await creel.log("--kind", "decision");
    assert.ok(decisions.length === turns * 5 && decisions.every(({ result }) => result === "permitted"));
  } finally {
    await creel?.run("stop");
    for (const rig of rigs) await rig.stop();
  }
}
