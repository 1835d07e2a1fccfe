// The paths that go through the daemon and its record.
import assert from "node:assert/strict";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BINARY } from "../tests/support/creel.mjs";
import { loadPlugin } from "../tests/support/host.mjs";
import {
  CACHE,
  ORDINARY_COMMANDS,
  SAFETY_NET,
  count,
  example,
  heredoc,
  median,
  ms,
  quantile,
  race,
  report,
  residentMb,
  run,
  timed,
} from "./measure.mjs";

export async function hook({ home, workspace }) {
  const moatHome = path.join(home, "moat");
  fs.mkdirSync(path.join(moatHome, ".openclaw"), { recursive: true });
  run(path.join(CACHE, "openmoat/bin/openmoat"), ["init", "--hosts", "openclaw", "--yes"], {
    cwd: workspace,
    env: { ...process.env, HOME: moatHome },
  });
  const creel = await loadPlugin(path.join(home, ".openclaw/extensions/creel"), { workspace });
  const safetyNet = await loadPlugin(path.join(SAFETY_NET, "openclaw/cc-safety-net"), { workspace });
  const moat = await loadPlugin(path.join(moatHome, ".openclaw/openmoat"), { entry: "openmoat.mjs", workspace });

  const file = fs.openSync(path.join(home, "floor"), "w");
  const page = Buffer.alloc(4096);
  // A refusal makes its session suspect, so the harmful line gets one of its own.
  const [session, suspect] = ["main", "other"].map((agentId) => ({
    agentId,
    sessionKey: `agent:${agentId}:${Date.now()}`,
  }));
  const [ours, theirs, moats, floor] = [[], [], [], []];
  for (let round = 0; round < 12; round++) {
    for (const command of ORDINARY_COMMANDS) {
      let call;
      ours.push(await timed(() => (call = creel.exec(command, session))));
      assert.equal((await call).blockReason, undefined, command);
      call.finish();
    }
    for (const command of ORDINARY_COMMANDS) theirs.push(await timed(() => safetyNet.exec(command)));
    process.env.HOME = moatHome;
    for (const command of ORDINARY_COMMANDS.filter((_, index) => index % 12 === round))
      moats.push(await timed(() => moat.exec(command)));
    process.env.HOME = home;
    for (let sync = 0; sync < 50; sync++)
      floor.push(await timed(() => fs.writeSync(file, page, 0, page.length, 0) && fs.fdatasyncSync(file)));
  }
  const share = (peer) => `${ms(median(peer))}, ${(median(peer) / median(ours)).toFixed(1)} times Creel's`;
  report("Hook, Creel, with its synced record", `${ms(median(ours))}, 99% in ${ms(quantile(ours, 0.99))}`);
  report("Hook, cc-safety-net", share(theirs), "at least 2 times");
  report("Hook, OpenMoat", share(moats), "at least 40 times");
  report("Floor: overwriting one page and fdatasync", ms(median(floor)));

  const [harmless, harmful] = [heredoc(1 << 20), heredoc(1 << 20, "rm -rf ~")];
  const [allowed, stopped, peer] = await race(
    15,
    async () => assert.ok((await creel.exec(harmless, session)).params),
    async () => assert.ok((await creel.exec(harmful, suspect)).block),
    () => safetyNet.exec(harmless),
  );
  report(
    "Hook, 1 MB heredoc: allowed / harmful line stopped",
    `${ms(allowed)} / ${ms(stopped)}`,
    `cc-safety-net ${ms(peer)}`,
  );
}

/** 32 clients have ordinary commands decided, as fast as they can. */
export async function flood(creel, workspace, goesOn) {
  const lines = ORDINARY_COMMANDS.map((command, index) => {
    const call = { tool: "exec", params: { command }, workspace, agent: "main", session: `agent:main:${index % 32}` };
    return `1 ${JSON.stringify({ decide: { call } })}\n`;
  });
  let permits = 0;
  const client = () =>
    new Promise((resolve, reject) => {
      const socket = net.connect(path.join(creel.home, "creel.sock")).on("error", reject);
      socket.on("data", (answer) => {
        if (!answer.includes("permit")) return reject(new Error(String(answer)));
        if (goesOn(permits)) socket.write(lines[++permits % lines.length]);
        else socket.end(resolve);
      });
      socket.write(lines[0]);
    });
  const time = await timed(() => Promise.all(Array.from({ length: 32 }, client)));
  return { permits, time };
}

export async function load({ creel, workspace }) {
  await creel.run("stop");
  await creel.run("start");
  await sleep(2500);
  report("Idle daemon", `${residentMb(creel.pid).toFixed(1)} MB`, "under 20 MB");
  const switches = () => {
    const threads = fs.readdirSync(`/proc/${creel.pid}/task`);
    const of = (thread) =>
      /^voluntary\D+(\d+)/m.exec(fs.readFileSync(`/proc/${creel.pid}/task/${thread}/status`, "utf8"));
    return threads.reduce((sum, thread) => sum + Number(of(thread)[1]), 0);
  };
  await sleep(25_000);
  const before = switches();
  await sleep(120_000);
  report("Its wake-ups in two minutes, of all threads", count(switches() - before));
  await underLoad({ creel, workspace });
}

export async function underLoad({ creel, workspace }) {
  const end = performance.now() + 5000;
  const { permits, time } = await flood(creel, workspace, () => performance.now() < end);
  report("Synced decisions a second, 32 clients", count((permits / time) * 1000), "at least 10,000");
  await sleep(2500);
  report("Idle daemon after that load", `${residentMb(creel.pid).toFixed(1)} MB`, "under 30 MB");
}

export async function verify({ home }) {
  for (const entries of [100_000, 1_000_000]) {
    const env = { HOME: home, CREEL_HOME: path.join(home, `record-${entries}`) };
    const copy = path.join(home, "export.jsonl");
    run(example("fill"), [env.CREEL_HOME, String(entries)]);
    run(BINARY, ["export"], { env, stdio: ["ignore", fs.openSync(copy, "w"), "pipe"] });
    for (const [what, args] of [
      ["the record", []],
      ["an export", [copy]],
    ]) {
      const peak = path.join(home, "peak");
      const time = await timed(() =>
        run("/usr/bin/time", ["-f", "%M", "-o", peak, BINARY, "verify", ...args], { env }),
      );
      const megabytes = Number(fs.readFileSync(peak, "utf8")) / 1024;
      report(
        `Verifying ${what}, ${count(entries)} entries`,
        `${(time / 1000).toFixed(2)} s in ${megabytes.toFixed(1)} MB`,
        "a million under 5 s",
      );
    }
  }
}
