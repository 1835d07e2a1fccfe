// The analysis alone, through `creel check`.
import assert from "node:assert/strict";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { BINARY } from "../tests/support/creel.mjs";
import { ALL_COMMANDS, SAFETY_NET, count, example, heredoc, ms, race, report, run } from "./measure.mjs";

const REPEATS = 100;

export async function check({ home, workspace }) {
  const { checkCommand } = await import(pathToFileURL(path.join(SAFETY_NET, "api.js")));
  const options = { env: { HOME: home, CREEL_HOME: path.join(home, "unused") }, cwd: workspace };
  const lines = (commands) =>
    Buffer.from(commands.map((command) => `${JSON.stringify({ tool: "exec", params: { command } })}\n`).join(""));
  const feed = (input) => run(BINARY, ["check", "--json"], { ...options, input, encoding: "buffer" });

  const many = Buffer.concat(Array(REPEATS).fill(lines(ALL_COMMANDS)));
  const [ours, theirs] = await race(
    5,
    () => feed(many),
    () => ALL_COMMANDS.forEach((command) => checkCommand({ command, cwd: workspace })),
  );
  const [ourRate, theirRate] = [REPEATS / ours, 1 / theirs].map((rate) => rate * ALL_COMMANDS.length * 1000);
  report("Checks a second on one core, Creel", count(ourRate));
  report(
    "Checks a second, cc-safety-net",
    `${count(theirRate)}; Creel does ${(ourRate / theirRate).toFixed(0)} times`,
    "at least 30 times",
  );

  for (const megabytes of [1, 10]) {
    const checked = (after, verdict) => {
      const input = lines([heredoc(megabytes << 20, after)]);
      return () => assert.equal(JSON.parse(feed(input)).verdict, verdict);
    };
    const times = await race(15, checked("", "allow"), checked("rm -rf ~", "deny"));
    report(
      `${megabytes} MB heredoc, start to exit: allowed / harmful line`,
      times.map(ms).join(" / "),
      "1 MB under 10 ms; linear",
    );
  }

  const spawned =
    (program, ...args) =>
    () =>
      run(program, args, options);
  const [floor, simple, compound] = await race(
    500,
    spawned("/usr/bin/true"),
    spawned(BINARY, "check", "ls -la"),
    spawned(BINARY, "check", "git commit -am fix && docker compose up -d | tee log"),
  );
  report(
    "One-shot check above `true`: ls / git, docker and tee",
    `${ms(simple - floor)} / ${ms(compound - floor)}`,
    "at most 1 ms",
  );
  report("Look-up in a deny list of a million", `${run(example("lookup"), []).trim()} ns`, "under 2,000 ns");
}
