// Creel's plugin for OpenClaw. It carries calls to the daemon and rulings back, and decides nothing.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { Daemon, Lost, MAX_HOLD_MS } from "./daemon.js";
import { Launches } from "./launches.js";
import { Ledger } from "./ledger.js";
import { People } from "./people.js";
import { discardReview } from "./reviews.js";
import { Turns, asText, listedOwners, originOf, skillFolders, workspaceOf } from "./session.js";
import { Messages, voucherFor } from "./tools.js";

/** @import { Checked } from "./ledger.js" */
/** @import { Api, Context, Local, News, OutcomeEvent, PromptEvent, Remote, Response, ResultEvent, Ruling, ScheduleEvent, ToolEvent, Turn } from "./types.js" */

/** A call with one of these never ran. */
const NOT_RUN = ["blocked", "skipped"];

/** A session that ends for one of these reasons is still the same conversation. */
const GOES_ON = ["compaction", "shutdown", "restart"];

class Guard {
  ledger = new Ledger();
  turns = new Turns();

  /** A command has run without coming by, so this OpenClaw starts them in some other way. */
  #isBypassed = false;

  /**
   * @param {Local | Remote} creel
   * @param {Api} api The latest takes its place.
   */
  constructor(creel, api) {
    this.api = api;
    this.daemon = new Daemon(
      creel,
      () => [{ skills: skillFolders(this.api) }, { owners: listedOwners(this.api) }],
      (news) => this.#hear(news),
    );
    this.people = new People(this.daemon, () => this.api);
    this.messages = new Messages(this.daemon);
    // With no binary here, nothing can confine a command.
    this.launches = "binary" in creel ? new Launches(creel, (agent) => workspaceOf(this.api, agent)) : undefined;
  }

  /**
   * @param {Api} api
   * @param {ToolEvent} event
   * @param {Context} context
   * @returns {Promise<Ruling>}
   */
  async check(api, event, context) {
    /** @type {Checked} */
    const checked = this.turns.describe(api, event, context);
    // The daemon takes no other machine's word for who calls its tools.
    const voucher = (checked.voucher = this.launches && voucherFor(event.toolName));
    const params = voucher ? { ...checked.call.params, creel_voucher: voucher } : checked.call.params;
    // Codex runs its own shell.
    const isOwnShell = checked.cannotWait && !event.toolName.startsWith("gateway_");
    if (!this.launches?.attach() || this.#isBypassed || isOwnShell) checked.call.is_unconfined = true;
    this.tellPrompt(this.turns.of(context.runId ?? event.runId), checked.call.owner);
    this.people.meet(checked.call);
    this.ledger.add(event, checked);
    try {
      const { permit, cut, refusal, error } = await this.#decide(checked, event, context);
      checked.decision = cut?.decision ?? permit;
      if (cut) {
        checked.call.params = cut.params;
        return { params: { ...params, ...cut.params } };
      }
      // Returning them undoes another plugin's rewrite, which was not checked.
      if (permit !== undefined) return { params };
      return { block: true, blockReason: refusal ?? `Creel refused this call because ${error}.` };
    } catch (error) {
      const blockReason =
        `Creel cannot check this call, so it is blocked. Its daemon is not available: ${String(error).replace(/^Error: /, "")}. ` +
        `Ask the owner to run ${this.launches ? "`creel stop` and `creel setup`" : "`creel status` on Creel's machine"}, then try again.`;
      api.logger?.warn(blockReason);
      // A call that brings the daemon down again and again is the last one to let through.
      if (api.pluginConfig?.failOpen !== true || error instanceof Lost) return { block: true, blockReason };
      checked.decision = null;
      this.daemon.tell({ unchecked: checked.call });
      return { params };
    }
  }

  /**
   * @param {Checked} checked
   * @param {ToolEvent} event
   * @param {Context} context
   * @returns {Promise<Response>}
   */
  #decide(checked, event, { abortSignal, runId, sessionId }) {
    // Such a harness gives up on a hook within seconds, so its holds are pending at once.
    const started = performance.now() - (checked.cannotWait ? MAX_HOLD_MS : 0);
    const trace = { call_id: event.toolCallId, run_id: runId ?? event.runId, session_id: sessionId };
    return this.daemon.retrying(true, async () => {
      if (abortSignal?.aborted) return { refusal: "The turn was aborted." };
      const sent = performance.now();
      const { number, response } = this.daemon.ask({
        decide: { call: checked.call, trace, voucher: checked.voucher, waited_ms: Math.round(sent - started) },
      });
      const release = (withdraw = false) => this.daemon.tell({ release: { request: number, withdraw } });
      const withdraw = () => release(true);
      checked.release = release;
      abortSignal?.addEventListener("abort", withdraw);
      try {
        return await response;
      } catch (error) {
        if (!(error instanceof Lost)) release();
        throw error;
      } finally {
        checked.release = undefined;
        abortSignal?.removeEventListener("abort", withdraw);
      }
    });
  }

  /**
   * @param {Api} api
   * @param {OutcomeEvent} event
   * @param {Context} context
   */
  report(api, event, context) {
    const { checked, isSame } = this.ledger.take(event);
    const { status, exitCode, sessionId, nodeId } = event.result?.details ?? {};
    const mayNotHaveRun = event.error !== undefined || NOT_RUN.includes(status ?? "");
    // OpenClaw gave up on the hook, so nothing is left to use an approval.
    checked?.release?.();
    if (checked?.decision === null || (checked?.decision === undefined && mayNotHaveRun)) return;

    const permitted = checked?.decision === undefined ? undefined : checked;
    const call = permitted?.call ?? this.turns.describe(api, event, context).call;
    const isSuspect = !permitted || (!isSame && !NOT_RUN.includes(status ?? ""));
    const exit_code = Number.isInteger(exitCode) ? exitCode : undefined;
    const outcome = {
      tool: call.tool,
      session: call.session,
      sender: call.sender,
      call_id: event.toolCallId,
      decision: permitted?.decision,
      success: !mayNotHaveRun && !event.result?.isError && !exit_code && status !== "failed" && status !== "error",
      duration_ms: event.durationMs,
      exit_code,
      error: asText(event.error),
    };
    const ranHere = call.tool === "exec" && !call.tool_kind && exit_code !== undefined && !nodeId;
    if (ranHere && !call.is_unconfined && permitted && !this.launches?.hasSeenOne) {
      this.#isBypassed = true;
      this.daemon.tell({ unconfined: call });
    }
    const goesOn = status === "running" && typeof sessionId === "string";
    this.daemon.tell({
      outcome: {
        outcome,
        ran: isSuspect ? { ...call, params: event.params } : undefined,
        checked: isSuspect ? permitted?.call : undefined,
        started: goesOn ? [sessionId, call.params] : undefined,
        is_deferred: status === "approval-pending",
      },
    });
  }

  /**
   * If this throws, OpenClaw withholds the result.
   * @param {Api} api
   * @param {ResultEvent} event
   * @returns {Promise<{ result: unknown } | undefined>}
   */
  async mask(api, { toolName, toolCallId = "", result }) {
    const request = { mask: { tool: toolName, call_id: toolCallId, result: JSON.stringify(result ?? null) } };
    try {
      const { ok, error } = await this.daemon.retrying(true, () => this.daemon.ask(request).response);
      if (error) throw new Error(error);
      return typeof ok === "string" ? { result: JSON.parse(ok) } : undefined;
    } catch (error) {
      // What a refusal says comes through here too, and must not be lost with the daemon.
      if (api.pluginConfig?.failOpen === true || NOT_RUN.includes(result?.details?.status ?? "")) return;
      throw error;
    }
  }

  /**
   * @param {ScheduleEvent} event
   * @param {Context} context
   */
  schedule({ action, status, job }, context) {
    this.launches?.attachScheduler(context.getCron?.());
    if (action === "finished" && job && this.launches?.hasMissed(job) && status === "ok")
      this.daemon.tell({ unconfined: { tool: "automations", params: { job: job.id } } });
  }

  /**
   * An error here is no reason to drop the connection.
   * @param {News} news
   */
  #hear(news) {
    try {
      this.people.hear(news);
    } catch (error) {
      this.api.logger?.warn(`Creel cannot pass on word of hold ${news.hold}: ${error}`);
    }
  }

  /** @param {1 | -1} change */
  countService(change) {
    this.launches?.attach();
    const services = this.daemon.countService(change);
    if (this.launches) this.launches.isOn = services > 0;
  }

  /**
   * @param {PromptEvent} event
   * @param {Context} context
   */
  prompt(event, context) {
    const turn = this.turns.of(context.runId);
    if (turn.isHeard) return;
    const { kind, sourceSessionKey } = context.inputProvenance ?? {};
    const from = kind === "inter_session" ? (sourceSessionKey ?? "of another agent") : undefined;
    turn.prompt ??= {
      ...said(event.prompt ?? "", context),
      from,
      is_internal: kind === "internal_system",
      ...originOf(this.api, context),
    };
    turn.prompt.sender ??= asText(event.senderId ?? context.senderId);
    // Only the later hook knows the owner, and a harness may skip it.
    if (event.senderIsOwner !== undefined || context.runId === undefined) this.tellPrompt(turn, event.senderIsOwner);
  }

  /**
   * @param {Turn} turn
   * @param {boolean} [owner]
   */
  tellPrompt(turn, owner) {
    if (!turn.prompt) return;
    this.people.meet({ ...turn.prompt, owner });
    this.daemon.tell({ prompt: { ...turn.prompt, owner } });
    [turn.prompt, turn.isHeard] = [undefined, true];
  }
}

/**
 * @param {string} text
 * @param {Context} context
 */
function said(text, { sessionKey, agentId, runId, channel, trigger }) {
  return { text, session: sessionKey, agent: agentId, run_id: runId, channel, trigger };
}

/**
 * OpenClaw registers a plugin several times, each time in a fresh module, and all share one guard.
 * @param {Api} api
 * @returns {Guard}
 */
function sharedGuard(api) {
  // Setup writes this file, and an exported plugin has none.
  const file = path.join(api.rootDir, "creel.json");
  const { url, token } = api.pluginConfig ?? {};
  const pointer = fs.existsSync(file)
    ? fs.readFileSync(file, "utf8")
    : JSON.stringify({ url, token, plugin: api.rootDir });
  const shared = /** @type {Record<symbol, Guard | undefined>} */ (/** @type {unknown} */ (globalThis));
  // A plugin that is upgraded in a running Gateway must not go on with the old one's guard.
  const key = Symbol.for(
    `creel ${createHash("sha256").update(pointer).digest("hex")} ${Guard} ${Daemon} ${Launches} ${People} ${Messages}`,
  );
  return (shared[key] ??= new Guard(JSON.parse(pointer), api));
}

export default {
  id: "creel",
  /** @param {Api} api */
  register(api) {
    const guard = sharedGuard(api);
    const { daemon } = guard;
    if (api.registrationMode !== "discovery") guard.api = api;
    guard.launches?.attach();
    // The last handler's parameters are the ones that run.
    const last = { priority: -Infinity, timeoutMs: MAX_HOLD_MS + 30_000 };
    api.on("before_tool_call", (event, context = {}) => guard.check(api, event, context), last);
    api.on("after_tool_call", (event, context = {}) => guard.report(api, event, context));
    // Either may be missing, and only the first has the prompt before other plugins add to it.
    api.on("before_prompt_build", (event, context = {}) => {
      // The prompt is taken first, so that no message is heard as a person's words.
      guard.prompt(event, context);
      return guard.messages.collect(context);
    });
    api.on("before_agent_run", (event, context = {}) => {
      guard.prompt(event, context);
      guard.tellPrompt(guard.turns.of(context.runId));
    });
    api.on("llm_output", ({ assistantTexts = [] }, context = {}) => {
      guard.tellPrompt(guard.turns.of(context.runId));
      if (assistantTexts.length > 0) daemon.tell({ reply: said(assistantTexts.join("\n\n"), context) });
    });
    api.on("agent_end", (_, context = {}) => discardReview(api, context));
    api.on("subagent_spawned", ({ childSessionKey: session }, { requesterSessionKey: parent } = {}) => {
      if (session && parent) daemon.tell({ spawned: { session, parent } });
    });
    api.on("session_end", ({ sessionKey, reason = "" }) => {
      if (sessionKey && !GOES_ON.includes(reason)) daemon.tell({ session_ended: sessionKey });
    });
    for (const tool of guard.launches ? guard.messages.tools() : []) api.registerTool?.(tool);
    api.registerCommand?.({
      name: "safely",
      description: "Make this session read-only, until the owner says /safely off",
      acceptsArgs: true,
      handler: (context) => guard.people.obey("safely", context),
    });
    api.registerCommand?.({
      name: "creel",
      description: "List, approve or deny the calls that Creel holds",
      acceptsArgs: true,
      // In a chat, that is the owner.
      requiredScopes: ["operator.approvals"],
      handler: (context) => guard.people.obey("creel", context),
    });
    for (const name of /** @type {const} */ (["gateway_start", "cron_reconciled", "cron_changed"]))
      api.on(name, (event, context = {}) => guard.schedule(event, context));
    api.registerAgentToolResultMiddleware?.((event) => guard.mask(api, event), { runtimes: ["openclaw", "codex"] });
    api.registerService?.({ id: "creel", start: () => guard.countService(1), stop: () => guard.countService(-1) });
  },
};
