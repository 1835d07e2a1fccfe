// Who makes a call, and in which folder. Tool hooks are told neither in full.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

/** @import { Api, Call, Context, Place, ToolEvent, Turn } from "./types.js" */

/** More turns than run at once. */
const MAX_TURNS = 256;
const GROUP_KEY = /^agent:[^:]+:[^:]+:(?:[^:]+:)?(?<!:direct:)(?:group|channel):/;

export class Turns {
  /** @type {Map<string, Turn>} */
  #turns = new Map();

  /**
   * @param {Api} api
   * @param {ToolEvent} event
   * @param {Context} context
   * @returns {{ call: Call, cannotWait: boolean, client?: string }}
   */
  describe(api, event, context) {
    const turn = this.of(context.runId ?? event.runId);
    // A call made inside another tool can come without the context of its turn.
    if (context.sessionKey && context.sessionKey !== turn.context?.sessionKey) turn.place = turn.context = undefined;
    if (context.sessionKey) {
      // One that `tool_call` makes, as of every MCP tool, has the session but not who asked.
      const given = Object.entries(context.requester ?? {}).filter(([, value]) => value !== undefined);
      const asker = { ...turn.context?.requester, ...Object.fromEntries(given) };
      turn.context = { agentId: context.agentId, sessionKey: context.sessionKey, requester: asker };
    }
    const { agentId, sessionKey, requester } = turn.context ?? context;
    const agent = agentId ?? sessionKey?.match(/^agent:([^:]+):/)?.[1] ?? "main";
    // A session's folder can change between turns, and reading it costs a query.
    const place = turn.place ?? locate(api, agent, sessionKey);
    if (sessionKey) turn.place = place;
    const { harness, ...folders } = place;
    // What such a turn asks of OpenClaw's own tools comes by MCP, and runs here.
    const isClaudes = turn.provider === "claude-cli" && !event.toolCallId?.startsWith("mcp-");
    const call = {
      tool: isClaudes ? event.toolName.replace(/^mcp__/, "") : event.toolName,
      params: event.params ?? {},
      tool_kind: event.toolKind,
      agent,
      session: sessionKey,
      sender: asText(requester?.senderId),
      channel: requester?.channel,
      owner: requester?.senderIsOwner,
      ...folders,
    };
    return { call, cannotWait: harness === "codex", client: isClaudes ? "claude-code" : undefined };
  }

  /**
   * @param {string | undefined} runId
   * @returns {Turn}
   */
  of(runId) {
    if (runId === undefined) return {};
    const turn = this.#turns.get(runId) ?? {};
    // The one that has been idle longest is dropped, so that a long turn keeps its sender.
    this.#turns.delete(runId);
    this.#turns.set(runId, turn);
    if (this.#turns.size > MAX_TURNS) this.#turns.delete(this.#turns.keys().next().value ?? "");
    return turn;
  }
}

/**
 * Some channels name senders by number.
 * @param {unknown} id
 */
export function asText(id) {
  return id === undefined || id === null ? undefined : String(id);
}

/**
 * @param {Api} api
 * @param {string} agentId
 * @param {string | undefined} sessionKey
 * @returns {Place & { harness?: string }}
 */
function locate(api, agentId, sessionKey) {
  const config = api.runtime.config?.current() ?? api.config;
  const entry = sessionKey ? api.runtime.agent.session.getSessionEntry({ agentId, sessionKey }) : undefined;
  const workspace = entry?.spawnedWorkspaceDir || api.runtime.agent.resolveAgentWorkspaceDir(config, agentId);
  const own = Object.entries(config?.agents?.entries ?? {}).find(([id]) => id.trim().toLowerCase() === agentId)?.[1];
  const given = [entry?.spawnedCwd, own?.cwd, config?.agents?.defaults?.cwd].find((cwd) => cwd?.trim())?.trim();
  const folder = given && absolute(given);
  return {
    workspace,
    folder: folder === workspace ? undefined : folder,
    parent: entry?.spawnedBy,
    is_group: ["group", "channel"].includes(entry?.chatType ?? "") || GROUP_KEY.test(sessionKey ?? "") || undefined,
    harness: entry?.agentHarnessId,
  };
}

/**
 * @param {Api} api
 * @param {string} [agentId]
 */
export function workspaceOf(api, agentId = "main") {
  return locate(api, agentId, undefined).workspace;
}

/**
 * Whether this Gateway's session of that name works in the folder.
 * @param {Api} api
 * @param {string | undefined} agentId
 * @param {string} sessionKey
 * @param {string} given
 */
export function isOwnFolder(api, agentId, sessionKey, given) {
  // A scheduled command has no conversation.
  if (sessionKey.startsWith("cron:")) return false;
  const { workspace, folder } = locate(api, agentId ?? "main", sessionKey);
  return given === (folder ?? workspace);
}

/**
 * Where this Gateway finds skills, besides the places that are the same for all.
 * @param {Api} api
 */
export function skillFolders(api) {
  const entry =
    process.argv[1] && fs.existsSync(process.argv[1]) ? path.dirname(fs.realpathSync(process.argv[1])) : "/";
  const bundled = [entry, path.dirname(entry)].map((root) => path.join(root, "skills")).filter(fs.existsSync);
  const added = (api.runtime.config?.current() ?? api.config)?.skills?.load?.extraDirs ?? [];
  return [process.env.OPENCLAW_BUNDLED_SKILLS_DIR || bundled, added].flat().map(absolute);
}

/**
 * A subagent's prompt can come before the word that it was spawned.
 * @param {Api} api
 * @param {Context} context
 */
export function originOf(api, { agentId = "main", sessionKey }) {
  const { parent, is_group } = locate(api, agentId, sessionKey);
  return { parent, is_group };
}

/** @param {Api} api */
export function listedOwners(api) {
  return ((api.runtime.config?.current() ?? api.config)?.commands?.ownerAllowFrom ?? []).map(String);
}

/** @param {string} given */
function absolute(given) {
  return path.resolve(given.replace(/^~(?=\/|$)/, () => process.env.OPENCLAW_HOME || os.homedir()));
}
