// Creel's plugin for OpenClaw: the hooks, tools and commands that it registers.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { closeIdleConnections } from "./connections.js";
import { Daemon, MAX_HOLD_MS } from "./daemon.js";
import { Guard } from "./guard.js";
import { Launches } from "./launches.js";
import { People } from "./people.js";
import { discardReview } from "./reviews.js";
import { Messages } from "./tools.js";

/** @import { Api } from "./types.js" */

/** A session that ends for one of these reasons is still the same conversation. */
const GOES_ON = ["compaction", "shutdown", "restart"];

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
    api.on("llm_output", ({ assistantTexts = [] }, context = {}) => guard.reply(assistantTexts, context));
    api.on("agent_end", (_, context = {}) => discardReview(api, context));
    // A turn that fails may not have the last, and a setting can turn off the first.
    for (const name of /** @type {const} */ (["before_prompt_build", "agent_end"]))
      api.on(
        name,
        () =>
          void closeIdleConnections().catch((error) =>
            api.logger?.warn(`Creel cannot close idle MCP connections: ${error}`),
          ),
      );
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
