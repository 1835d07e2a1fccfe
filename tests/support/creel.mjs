// The built binary, run as a user runs it.
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const target = process.env.CARGO_TARGET_DIR ?? path.join(import.meta.dirname, "../../target");
export const BINARY = process.env.CREEL_BINARY ?? path.resolve(target, "debug/creel");

export class Creel {
  constructor(env, settings = "") {
    this.env = env;
    this.home = path.join(env.HOME, ".creel");
    fs.mkdirSync(this.home, { recursive: true, mode: 0o700 });
    this.configure(settings);
  }

  configure(settings) {
    fs.writeFileSync(path.join(this.home, "creel.toml"), `listen = "127.0.0.1:0"\n${settings}`);
  }

  run(...args) {
    return new Promise((resolve) => {
      execFile(BINARY, args, { env: this.env, maxBuffer: 1 << 28 }, (error, stdout, stderr) => {
        resolve({ code: error?.code ?? 0, stdout, stderr });
      });
    });
  }

  async lines(...args) {
    const { stdout } = await this.run(...args, "--json");
    return stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
  }

  async status() {
    return (await this.lines("status"))[0];
  }

  /** The bodies of the entries that `creel log` lists. */
  async log(...filters) {
    return (await this.lines("log", ...filters)).map(({ seq, body }) => ({ seq, ...body }));
  }

  nextHold() {
    return until("a hold", async () => (await this.lines("holds"))[0]);
  }

  get pid() {
    return Number(fs.readFileSync(path.join(this.home, "daemon.pid"), "utf8"));
  }
}

export async function until(what, probe, patienceMs = 60_000) {
  for (const started = Date.now(); Date.now() - started < patienceMs; await sleep(50)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}
