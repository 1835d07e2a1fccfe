// The person in the conversation: OpenClaw's own prompt for a hold, the chat commands, and word of a late answer.
import { setTimeout as sleep } from "node:timers/promises";
import { asText, isOwnFolder, listedOwners } from "./session.js";

/** @import { Daemon } from "./daemon.js" */
/** @import { Api, ApprovalClient, Ask, CommandContext, News, Resolution } from "./types.js" */

/** OpenClaw keeps a prompt no longer. The hold itself lasts. */
const PROMPT_MS = 600_000;
/** How often a prompt is raised again while no client is there to show it. */
const RETRY_MS = 15_000;
/** Each has a connection of its own, and nobody answers more. */
const MAX_PROMPTS = 20;
const MAX_OWNERS = 100;
const SDK = "openclaw/plugin-sdk/gateway-runtime";

export class People {
  /** By hold, what clears its prompt with the decision that was made elsewhere. @type {Map<string, (decision: string) => void>} */
  #prompts = new Map();
  /** Senders that OpenClaw has called its owner, as `channel:id`. @type {Set<string>} */
  #owners = new Set();

  /**
   * @param {Daemon} daemon
   * @param {() => Api} api
   */
  constructor(daemon, api) {
    this.daemon = daemon;
    this.api = api;
  }

  /** @param {{ channel?: string, sender?: string, owner?: boolean }} call */
  meet({ channel, sender, owner }) {
    if (!sender) return;
    if (owner === true && this.#owners.size < MAX_OWNERS) this.#owners.add(`${channel}:${sender}`);
    else if (owner === false) this.#owners.delete(`${channel}:${sender}`);
  }

  /** @param {News} news */
  hear({ hold, session, parent, agent, folder, ask, end }) {
    const api = this.api();
    this.#prompts.get(hold)?.(end ? (end.approved ? "allow-once" : "deny") : "");
    if (!isOwnFolder(api, agent ?? undefined, session, folder)) return;
    const target = { sessionKey: session, agentId: agent ?? undefined };
    if (ask && !this.#prompts.has(hold) && this.#prompts.size < MAX_PROMPTS) {
      this.#prompt(hold, target, ask)
        .catch((error) => api.logger?.warn(`Creel cannot raise a prompt for hold ${hold}: ${error}`))
        .finally(() => this.#prompts.delete(hold));
    }
    if (!end?.tell) return;
    // A subagent ends with its turn, and only its parent can start another.
    const woken = parent ? { sessionKey: parent } : target;
    api.runtime.system.enqueueSystemEvent(end.tell, { ...woken, contextKey: `creel:${hold}` });
    // A denial can wait for the next turn.
    if (!end.approved) return;
    const wake = { source: "hook", intent: "immediate", reason: "hook:creel", heartbeat: { target: "last" } };
    api.runtime.system.requestHeartbeat({ ...woken, ...wake });
  }

  /**
   * @param {"safely" | "creel"} command
   * @param {CommandContext} context
   * @returns {Promise<{ text: string } | { continueAgent: true }>}
   */
  async obey(command, { args = "", sessionKey, channel, senderId, senderIsOwner, gatewayClientScopes }) {
    const by = `${channel}:${asText(senderId) ?? "operator"}`;
    const isOperator = gatewayClientScopes?.some((scope) => ["operator.admin", "operator.approvals"].includes(scope));
    const is_owner = isOperator ?? senderIsOwner ?? this.#isOwner(by);
    const { ok, error } = await this.#say({ command, args, session: sessionKey, by, is_owner });
    if (error) return { text: `Creel did not do that: ${error}.` };
    return typeof ok === "string" ? { text: ok } : { continueAgent: true };
  }

  /** @param {object} spoken */
  async #say(spoken) {
    try {
      await this.daemon.connect(true);
      return await this.daemon.ask({ spoken }).response;
    } catch (error) {
      return { ok: undefined, error: `its daemon is not available (${error})` };
    }
  }

  /** @param {string} sender As `channel:id`, or only the id. */
  #isOwner(sender) {
    const owners = [...this.#owners, ...listedOwners(this.api())].map((owner) => owner.toLowerCase());
    return [sender, sender.slice(sender.indexOf(":") + 1)].some((name) => owners.includes(name.toLowerCase()));
  }

  /**
   * Keeps a prompt up until the hold ends or the time is up.
   * @param {string} hold
   * @param {{ sessionKey: string, agentId?: string }} target
   * @param {Ask} ask
   */
  async #prompt(hold, target, { tool, channel, ...text }) {
    let isOver = false;
    /** @type {Promise<string>} */
    const elsewhere = new Promise((resolve) => {
      this.#prompts.set(hold, (decision) => decision && ((isOver = true), resolve(decision)));
    });
    const request = { ...text, ...target, toolName: tool, turnSourceChannel: channel ?? undefined };
    for (const until = Date.now() + PROMPT_MS; !isOver && Date.now() < until;) {
      const resolution = await this.#raise({ ...request, timeoutMs: Math.max(1, until - Date.now()) }, elsewhere);
      const by = resolution?.resolvedBy ?? "operator";
      if (!resolution) await Promise.race([elsewhere, pause(RETRY_MS)]);
      else if (this.#mayAnswer(by, channel)) {
        const args = `${resolution.decision === "allow-once" ? "approve" : "deny"} ${hold}`;
        return void (await this.#say({ command: "creel", args, by, is_owner: true, is_prompted: true }));
      }
    }
  }

  /**
   * OpenClaw takes `/approve` from every sender who may use commands, and names them as in "Chat approval (irc:42)".
   * Any other client has signed in as an operator.
   * @param {string} resolver
   * @param {string | null} channel Where the prompt went. A channel's own buttons name it by a label, and not by its id.
   */
  #mayAnswer(resolver, channel) {
    const [, surface, sender] = resolver.match(/^(.+?) approval \((.*)\)$/) ?? [];
    if (sender === undefined) return true;
    if (surface === "Chat") return sender.startsWith("webchat:") || this.#isOwner(sender);
    return [surface.replaceAll(" ", ""), channel].some((id) => this.#isOwner(`${id}:${sender}`));
  }

  /**
   * While connected this counts as a client that can show any plugin's prompts, so it does not stay longer.
   * @param {{ timeoutMs: number }} request
   * @param {Promise<string>} elsewhere
   * @returns {Promise<Resolution | undefined>} Nothing if no client answered.
   */
  async #raise(request, elsewhere) {
    /** @type {PromiseWithResolvers<void>} */
    const ready = Promise.withResolvers();
    /** @type {PromiseWithResolvers<Resolution | undefined>} */
    const resolved = Promise.withResolvers();
    /** @type {Map<string, Resolution>} */
    const seen = new Map();
    let id = "";
    const api = this.api();
    /** @type {ApprovalClient} */
    const client = await (
      await import(SDK)
    ).createOperatorApprovalsGatewayClient({
      config: api.runtime.config?.current() ?? api.config,
      clientDisplayName: "Creel",
      onHelloOk: () => ready.resolve(),
      onConnectError: ready.reject,
      onClose: () => [ready.reject(new Error("the Gateway closed the connection")), resolved.resolve(undefined)],
      onEvent(/** @type {{ event: string, payload: Resolution }} */ { event, payload }) {
        if (event !== "plugin.approval.resolved") return;
        if (seen.set(payload.id, payload).has(id)) resolved.resolve(seen.get(id));
      },
    });
    try {
      client.start();
      await ready.promise;
      const options = { pluginId: "creel", severity: "warning", allowedDecisions: ["allow-once", "deny"] };
      const raised = await client.request("plugin.approval.request", { ...request, ...options, twoPhase: true });
      id = raised.id;
      if (seen.has(id) || raised.status !== "accepted") return seen.get(id);
      const first = await Promise.race([resolved.promise, elsewhere, pause(request.timeoutMs)]);
      if (typeof first !== "string") return first;
      // It fails if someone was just as quick there.
      await client.request("plugin.approval.resolve", { id, decision: first }).catch(() => {});
    } finally {
      client.stop();
    }
  }
}

/**
 * @param {number} ms
 * @returns {Promise<undefined>}
 */
function pause(ms) {
  return sleep(ms, undefined, { ref: false });
}
