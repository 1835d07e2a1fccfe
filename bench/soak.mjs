// A million mixed calls on one daemon, with its memory and descriptors along the way. Only `true` is ever run.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ALL_COMMANDS, SETTINGS, connect, count, ms, report, residentMb, timed } from "./measure.mjs";

const CALLS = Number(process.env.CREEL_SOAK_CALLS ?? 1_000_000);
const STAGES = 10;
const CLIENTS = 8;
/** Each has a connection of its own, and only every other one is ended. */
const CALLS_IN_SESSION = 50;

export async function soak({ creel, workspace }) {
  creel.configure(`${SETTINGS}holds.expire-after = "2s"\nundo.max-size = "20MB"\n`);
  const token = (await creel.run("token", "create", "--role", "agent")).stdout.trim();
  const { url } = await creel.status();
  const fates = { permit: 0, refusal: 0 };
  let calls = 0;

  const callOf = (number) =>
    [
      { tool: "read", params: { path: `notes/${number}.md` } },
      { tool: "write", params: { path: `notes/${number}.md`, content: `Note ${number}` } },
      { tool: "web_fetch", params: { url: `https://host${number}.example.com/` } },
      { tool: "tracker__find", params: { query: `ticket ${number}` } },
      { tool: "exec", params: { command: ALL_COMMANDS[number % ALL_COMMANDS.length] } },
    ][number % 11] ?? { tool: "exec", params: { command: `grep -rn word${number} src | head` } };

  async function conversation() {
    const isWhole = (reply) => reply.endsWith("\n") && !/^1 \{"held"[^\n]*\n$/.test(reply);
    const client = connect({ path: path.join(creel.home, "creel.sock") }, isWhole);
    const [session, first] = [`agent:main:${calls}`, calls];
    calls += CALLS_IN_SESSION;
    const ask = async (request, report) => {
      const lines = `${report ? `0 ${JSON.stringify(report)}\n` : ""}1 ${JSON.stringify(request)}\n`;
      return JSON.parse((await client.ask(lines)).trim().split("\n").at(-1).slice(2));
    };
    await ask({ prompt: { text: `Please do job ${first}`, session, agent: "main" } });
    for (let number = first; number < first + CALLS_IN_SESSION; number++) {
      const [call, call_id] = [{ ...callOf(number), workspace, agent: "main", session }, `call${number}`];
      const { permit, refusal, error } = await ask({ decide: { call, trace: { call_id } } });
      assert.ok(permit ?? refusal, error);
      fates[permit ? "permit" : "refusal"]++;
      const outcome = { tool: call.tool, session, call_id, decision: permit, success: true };
      const result = JSON.stringify({ content: [{ type: "text", text: `Line ${number}\n`.repeat(20) }] });
      if (permit) await ask({ mask: { tool: call.tool, call_id, result } }, { outcome: { outcome } });
    }
    if (first % (2 * CALLS_IN_SESSION) === 0) await ask({ session_ended: session });
    client.close();
    if (first % 1000 > 0) return;
    assert.equal((await creel.run("run", "--workspace", workspace, "--", "true")).code, 0);
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const post = (target, body) =>
      fetch(`${url}/api/v1/${target}`, { method: "POST", headers, body: JSON.stringify(body) });
    await (await post("intention", { session_id: `s${first}`, intention: "Read the code" })).text();
    const reply = await post("evaluate", { session_id: `s${first}`, tool: "bash", args: { command: "ls" } });
    assert.equal((await reply.json()).decision, "approve");
  }

  for (let stage = 1; stage <= STAGES; stage++) {
    const work = async () => {
      while (calls < (CALLS * stage) / STAGES) await conversation();
    };
    const time = await timed(() => Promise.all(Array.from({ length: CLIENTS }, work)));
    await sleep(5000);
    const [descriptors, threads] = ["fd", "task"].map((what) => fs.readdirSync(`/proc/${creel.pid}/${what}`).length);
    const state = `${residentMb(creel.pid).toFixed(1)} MB, ${descriptors} descriptors, ${threads} threads`;
    report(`After ${count(calls)} mixed calls, the last in ${ms(time)}`, state, "flat");
  }
  assert.equal((await creel.run("verify")).code, 0);
  report("Permitted / stopped; the record verifies", `${count(fates.permit)} / ${count(fates.refusal)}`);
}
