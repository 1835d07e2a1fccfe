// Replaying a record that the daemon itself has written, and keeping copies.
import assert from "node:assert/strict";
import crypto from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { Creel } from "../tests/support/creel.mjs";
import { loadPlugin } from "../tests/support/host.mjs";
import { flood } from "./daemon.mjs";
import { SETTINGS, count, median, ms, report, timed } from "./measure.mjs";

const CALLS = 1_000_000;

export async function replay({ home, workspace }) {
  const own = path.join(home, "replay");
  fs.mkdirSync(own);
  const creel = new Creel({ HOME: own }, SETTINGS);
  const stricter = path.join(own, "stricter.toml");
  fs.writeFileSync(stricter, '[[rule]]\nname = "no-git"\nverdict = "ask"\ncommand = "git"\n');
  try {
    await creel.run("start");
    await flood(creel, workspace, (permits) => permits < CALLS);
    await creel.run("stop");
    for (const [what, args] of [
      ["their own rules", []],
      ["stricter rules", [stricter]],
    ]) {
      let output;
      const time = await timed(async () => (output = await creel.run("replay", "--json", ...args)));
      const { calls, unchanged } = JSON.parse(output.stdout);
      report(
        `Replay of ${count(calls)} calls, ${what}`,
        `${ms(time)}, ${count(calls - unchanged)} differ`,
        "under 30 s",
      );
    }
    report("Suggestions from that record", ms(await timed(() => creel.run("suggest"))));
  } finally {
    await creel.run("stop");
    fs.rmSync(own, { recursive: true });
  }
}

export async function undo({ creel, home, workspace }) {
  const plugin = await loadPlugin(path.join(home, ".openclaw/extensions/creel"), { workspace });
  const permit = async (command) => {
    const call = plugin.exec(command);
    const time = await timed(async () => assert.ok((await call).params, command));
    call.finish();
    return time;
  };
  // Each content is new, so that it must be written and synced.
  for (const [what, bytes, rounds, target] of [
    ["4 KB", 4096, 1000, "under 1 ms"],
    ["10 MB", 10 << 20, 15],
  ]) {
    const [kept, plain] = [[], []];
    for (let round = 0; round < rounds; round++) {
      const file = fs.openSync(path.join(workspace, "notes.txt"), "w");
      fs.writeSync(file, crypto.randomBytes(bytes));
      fs.fsyncSync(file);
      fs.closeSync(file);
      kept.push(await permit("sed -i s/a/b/ notes.txt"));
      plain.push(await permit("sed s/a/b/ notes.txt"));
    }
    report(`Keeping a file of ${what} adds`, ms(median(kept) - median(plain)), target);
  }

  const source = path.join(workspace, "source");
  for (let number = 0; number < 5000; number++) {
    fs.mkdirSync(path.join(source, String(number % 100)), { recursive: true });
    fs.writeFileSync(path.join(source, `${number % 100}/${number}.js`), crypto.randomBytes(4096));
  }
  const call = plugin.exec("rm -r source");
  const keeping = await timed(async () => assert.ok((await call).params));
  fs.rmSync(source, { recursive: true });
  call.finish();
  const undoing = await timed(() => creel.run("undo", "--yes"));
  assert.equal(fs.readdirSync(source, { recursive: true }).length, 5100);
  report("A folder of 5,000 files: keeping / undoing", `${ms(keeping)} / ${ms(undoing)}`);
  fs.rmSync(source, { recursive: true });
}
