// Timing, and the inputs that the sections share. These commands are only ever judged, never run.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { BINARY } from "../tests/support/creel.mjs";

export const CACHE = process.env.CREEL_BENCH_CACHE;
export const SAFETY_NET = path.join(CACHE, "ccsn/node_modules/cc-safety-net/dist");
export const example = (name) => path.join(path.dirname(BINARY), "examples", name);

// Calls are counted as usual, but a benchmark is a loop.
export const SETTINGS = 'holds.wait = "0s"\ncontainment = { max-calls = 0, max-identical-calls = 0 }\n';

const cases = fs.readFileSync(path.join(import.meta.dirname, "../crates/creel/tests/verdicts.jsonl"), "utf8");
const shellCases = cases
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .filter(({ tool }) => tool === "exec");
export const ALL_COMMANDS = shellCases.map(({ params }) => params.command);
export const ORDINARY_COMMANDS = shellCases
  .filter(
    ({ expect, params }) =>
      expect === "allow" && !params.workdir && !params.env && !params.command.includes("/home/user"),
  )
  .map(({ params }) => params.command);

export function heredoc(bytes, after = "") {
  const line = "const total = items.reduce((sum, item) => sum + item.price, 0); // don't rm -rf $HOME\n";
  return `cat > data.js <<'EOF'\n${line.repeat(Math.ceil(bytes / line.length))}EOF\n${after}`;
}

export const quantile = (samples, share) => samples.toSorted((a, b) => a - b)[Math.floor(samples.length * share)];
export const median = (samples) => quantile(samples, 0.5);

/** In milliseconds. */
export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/** The median time of each piece of work. They take turns, so that a busy moment costs all alike. */
export async function race(rounds, ...works) {
  const times = works.map(() => []);
  for (let round = 0; round < rounds; round++)
    for (const [index, work] of works.entries()) times[index].push(await timed(work));
  return times.map(median);
}

export function run(program, args, options) {
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    encoding: "utf8",
    maxBuffer: 1 << 30,
    ...options,
  });
  if (status !== 0) throw new Error(`${program} ${args.join(" ")}: ${error?.message ?? stderr}`);
  return stdout;
}

export const residentMb = (pid) => Number(run("ps", ["-o", "rss=", "-p", String(pid)])) / 1024;

export function report(what, figure, target = "") {
  console.log(`${what.padEnd(58)} ${figure.padEnd(34)} ${target}`.trimEnd());
}

export const ms = (time) => (time < 1000 ? `${time.toPrecision(3)} ms` : `${(time / 1000).toPrecision(3)} s`);
export const count = (number) => Math.round(number).toLocaleString("en");

/** One request at a time. */
export function connect(address, isWhole) {
  const socket = net.connect(address);
  let [reply, waiting] = ["", undefined];
  socket.on("data", (bytes) => isWhole((reply += bytes.latin1Slice())) && waiting.resolve(reply));
  socket.on("error", (error) => waiting.reject(error));
  socket.on("close", () => waiting?.reject(new Error("the connection was closed")));
  const ask = (request) => {
    [reply, waiting] = ["", Promise.withResolvers()];
    socket.write(request);
    return waiting.promise;
  };
  return { ask, close: () => socket.destroy() };
}
