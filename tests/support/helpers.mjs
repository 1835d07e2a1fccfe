// The test agent as a declared helper, and what it has seen.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { until } from "./creel.mjs";

export const AGENT = path.join(import.meta.dirname, "acp-agent.mjs");

export class Journal {
  constructor(folder) {
    this.file = path.join(folder, "journal");
    fs.writeFileSync(this.file, "");
  }

  /** A `[[helper]]` table, to which more keys can be added. */
  helper(role = "aide") {
    const [command, script, file] = [process.execPath, AGENT, this.file].map((word) => JSON.stringify(word));
    return `[[helper]]\nrole = "${role}"\ncommand = ${command}\nargs = [${script}]\nenv.JOURNAL = ${file}\n`;
  }

  of(wanted) {
    const lines = fs.readFileSync(this.file, "utf8").split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line)).filter(({ step }) => step === wanted);
  }

  get prompts() {
    return this.of("prompt").map(({ text }) => text);
  }

  reach(step, times = 1) {
    return until(`the step ${step}`, () => this.of(step)[times - 1]);
  }

  /** Makes the agent wait at that step, and gives what lets it go on. */
  stall(step) {
    fs.writeFileSync(`${this.file}.${step}`, "");
    return () => fs.rmSync(`${this.file}.${step}`);
  }
}

export async function detach(creel, ...args) {
  const { code, stdout, stderr } = await creel.run("dispatch", "--detach", ...args);
  assert.equal(code, 0, stderr);
  return stdout.trim();
}

/** The task, once it has ended. */
export const ended = async (creel, id) => (await creel.lines("tasks", "show", id))[0];

export function isAlive(pid) {
  try {
    return !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export async function crash(creel) {
  const { pid } = creel;
  process.kill(pid, "SIGKILL");
  await until("the daemon's end", () => !isAlive(pid));
}
