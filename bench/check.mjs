// The analysis alone, through `creel check`.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { BINARY } from "../tests/support/creel.mjs";
import { ALL_COMMANDS, SAFETY_NET, count, example, heredoc, median, ms, race, report, run } from "./measure.mjs";

const REPEATS = 100;

export async function check({ home, workspace }) {
  const { checkCommand } = await import(pathToFileURL(path.join(SAFETY_NET, "api.js")));
  const options = { env: { HOME: home, CREEL_HOME: path.join(home, "unused") }, cwd: workspace };
  const lines = (commands) =>
    Buffer.from(commands.map((command) => `${JSON.stringify({ tool: "exec", params: { command } })}\n`).join(""));
  const feed = (input) => run(BINARY, ["check", "--json"], { ...options, input, encoding: "buffer" });

  /** Bash starts them in turn and times them, since a large Node process is slow to fork. */
  function spawnTimes(rounds, ...commands) {
    const each = commands.map((command) => `t=$EPOCHREALTIME; (${command} >/dev/null); echo $t $EPOCHREALTIME`);
    const printed = run(
      "bash",
      ["-c", `for ((i = 0; i < ${rounds}; i++)); do ${each.join("; ")}; done`, BINARY],
      options,
    );
    const times = printed
      .trim()
      .split("\n")
      .map((line) => line.split(" ").reduce((start, end) => (end - start) * 1000));
    return commands.map((_, index) => median(times.filter((_, position) => position % commands.length === index)));
  }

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
      const file = path.join(home, `${verdict}.jsonl`);
      fs.writeFileSync(file, lines([heredoc(megabytes << 20, after)]));
      assert.equal(JSON.parse(feed(fs.readFileSync(file))).verdict, verdict);
      return `exec "$0" check --json <"${file}"`;
    };
    const times = spawnTimes(30, checked("", "allow"), checked("rm -rf ~", "deny"));
    report(
      `${megabytes} MB heredoc, start to exit: allowed / harmful line`,
      times.map(ms).join(" / "),
      "1 MB under 10 ms; linear",
    );
  }

  const oneShots = ["ls -la", "git commit -am fix && docker compose up -d | tee log"].map(
    (command) => `exec "$0" check "${command}"`,
  );
  const [floor, simple, compound] = spawnTimes(1000, "exec /usr/bin/true", ...oneShots);
  report(
    "One-shot check above `true`: ls / git, docker and tee",
    `${ms(simple - floor)} / ${ms(compound - floor)}`,
    "at most 1 ms",
  );
  report("Look-up in a deny list of a million", `${run(example("lookup"), []).trim()} ns`, "under 2,000 ns");
}
