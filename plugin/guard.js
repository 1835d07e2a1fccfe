// Carries calls to the daemon and rulings back, and decides nothing.
import { Daemon, Lost, MAX_HOLD_MS } from "./daemon.js";
import { Launches } from "./launches.js";
import { Ledger } from "./ledger.js";
import { People } from "./people.js";
import { Turns, asText, listedOwners, originOf, skillFolders, workspaceOf } from "./session.js";
import { Messages, voucherFor } from "./tools.js";

/** @import { Checked } from "./ledger.js" */
/** @import { Api, Context, Local, News, OutcomeEvent, PromptEvent, Remote, Response, ResultEvent, Ruling, ScheduleEvent, ToolEvent, Turn } from "./types.js" */

/** A call with one of these never ran. */
const NOT_RUN = ["blocked", "skipped"];
/** Once a plugin reads results, OpenClaw drops a picture with more characters, and says only that there was an error. */
const MAX_PICTURE_LENGTH = 5_000_000;
const TOO_LARGE =
  "The picture is over 3.7 MB, which OpenClaw does not pass on. Ask for a smaller one, or save it and read the file.";

export class Guard {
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
    const voucher = (checked.voucher = this.launches && voucherFor(checked.call.tool));
    const params = voucher ? { ...checked.call.params, creel_voucher: voucher } : checked.call.params;
    // Codex and Claude Code run their own shells.
    const isOwnShell = checked.client !== undefined || (checked.cannotWait && !event.toolName.startsWith("gateway_"));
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
        decide: {
          call: checked.call,
          trace,
          client: checked.client,
          voucher: checked.voucher,
          waited_ms: Math.round(sent - started),
        },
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
    if (result?.content?.some?.((part) => (part?.data?.length ?? 0) > MAX_PICTURE_LENGTH))
      return { result: { content: [{ type: "text", text: TOO_LARGE }], details: {} } };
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
    turn.provider = context.modelProviderId ?? turn.provider;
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

  /**
   * @param {string[]} texts
   * @param {Context} context
   */
  reply(texts, context) {
    this.tellPrompt(this.turns.of(context.runId));
    if (texts.length > 0) this.daemon.tell({ reply: said(texts.join("\n\n"), context) });
  }
}

/**
 * @param {string} text
 * @param {Context} context
 */
function said(text, { sessionKey, agentId, runId, channel, trigger }) {
  return { text, session: sessionKey, agent: agentId, run_id: runId, channel, trigger };
}
