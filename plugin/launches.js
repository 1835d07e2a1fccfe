// Puts Creel in front of each command at the moment when OpenClaw starts it. That is after OpenClaw's own approvals
// and allow lists, so they see the real command, and it takes in scheduled commands, which pass no hook.
import os from "node:os";

/** @import { CommandJob, Job, Scheduler, Spawn, Spawner } from "./types.js" */

/** Where OpenClaw keeps the one object that starts the commands of calls and of schedules. */
const SPAWNER = Symbol.for("openclaw.processSupervisorHolder");
/** Marks what has been wrapped, with whom to ask. A newer plugin takes that place. */
const OWNER = Symbol.for("creel.launches");
/** With a managed GitHub identity, this many words fetch its token and then run the command. */
const GITHUB_WORDS = 4;

export class Launches {
  isOn = true;
  /** A call's command has come by, so this OpenClaw does start them here. */
  hasSeenOne = false;
  /** @type {Set<string>} */
  #jobsSeen = new Set();

  /**
   * @param {{ binary: string, home: string }} creel
   * @param {(agent?: string) => string} workspaceOf
   */
  constructor(creel, workspaceOf) {
    this.creel = creel;
    this.workspaceOf = workspaceOf;
  }

  /** Tells whether this OpenClaw starts its commands in the way that is known here. */
  attach() {
    this.isOn = true;
    /** @type {{ current: Spawner | null, [OWNER]?: Launches } | undefined} */
    const holder = Reflect.get(globalThis, SPAWNER);
    if (!holder) return false;
    const isWrapped = OWNER in holder;
    holder[OWNER] = this;
    if (isWrapped) return true;
    /** @param {Spawner | null} spawner */
    const wrap = (spawner) => {
      const spawn = spawner?.spawn;
      if (spawner && spawn) spawner.spawn = (input) => spawn(holder[OWNER]?.confined(input) ?? input);
      return spawner;
    };
    // It is made on first use, and again after each restart within the process.
    let current = wrap(holder.current);
    Object.defineProperty(holder, "current", {
      get: () => current,
      set(spawner) {
        current = wrap(spawner);
      },
    });
    return true;
  }

  /**
   * A job's command does not go through the spawner.
   * @param {Scheduler | undefined} scheduler
   */
  attachScheduler(scheduler) {
    const dependencies = /** @type {NonNullable<Scheduler["state"]>["deps"] & { [OWNER]?: Launches }} */ (
      scheduler?.state?.deps
    );
    const run = dependencies?.runCommandJob;
    if (!run) return;
    if (!(OWNER in dependencies))
      dependencies.runCommandJob = (given) => run({ ...given, job: dependencies[OWNER]?.job(given.job) ?? given.job });
    dependencies[OWNER] = this;
  }

  /**
   * @param {Spawn} input
   * @returns {Spawn}
   */
  confined(input) {
    const { argv, scopeKey = "" } = input;
    const id = scopeKey.match(/^cron-(?:exit|stream):(.+)/)?.[1];
    const isInContainer = input.cleanupOwnership === "external";
    this.hasSeenOne ||= isInContainer || input.env?.OPENCLAW_SHELL === "exec";
    if (!this.isOn || !argv || isInContainer) return input;
    if (id) return { ...input, argv: this.#words({ job: { id, workspace: this.workspaceOf() } }, argv) };
    if (input.env?.OPENCLAW_SHELL !== "exec") return input;
    const start =
      argv[GITHUB_WORDS - 1] === "openclaw-github-exec" && argv.length > GITHUB_WORDS + 1 ? GITHUB_WORDS : 0;
    return { ...input, argv: [...argv.slice(0, start), ...this.#words({ session: scopeKey }, argv.slice(start))] };
  }

  /**
   * @param {CommandJob} job
   * @returns {CommandJob}
   */
  job(job) {
    const { argv, env, ...rest } = job.payload ?? {};
    if (!this.isOn || !argv?.length) return job;
    this.#jobsSeen.add(job.id);
    const facts = { id: job.id, agent: job.agentId, workspace: this.workspaceOf(job.agentId), env };
    return { ...job, payload: { ...rest, argv: this.#words({ job: facts }, argv) } };
  }

  /**
   * Whether a job that has just run got past, as one can while the Gateway starts.
   * @param {CommandJob} job
   */
  hasMissed(job) {
    return job.payload?.kind === "command" && !this.#jobsSeen.delete(job.id);
  }

  /**
   * @param {{ session?: string, job?: Job }} facts
   * @param {string[]} argv
   */
  #words(facts, argv) {
    const { binary, home } = this.creel;
    return [binary, "launch", JSON.stringify({ home, user: os.homedir(), ...facts }), ...argv];
  }
}
