// The entry of an exported plugin with device tools. Creel's daemon checks and runs every call.
import fs from "node:fs";
import path from "node:path";
import { Daemon, Lost } from "./daemon.js";

/** @import { Api, Local, Params, Tool, ToolContext } from "./types.js" */

/** A probe or a question to a model takes minutes. */
const PATIENCE_MS = 600_000;

/**
 * Each call has a connection of its own, so that the emergency stop waits behind no other. It is never sent twice,
 * since the first may have been carried out.
 * @param {Daemon} daemon
 * @param {object} request
 * @param {AbortSignal} [signal]
 */
async function send(daemon, request, signal) {
  try {
    await daemon.connect(true);
    signal?.throwIfAborted();
  } catch (error) {
    daemon.close();
    return { ok: false, error: `Nothing was done. Creel's daemon is not available (${error}). Tell the owner.` };
  }
  const { number, response } = daemon.ask(request, PATIENCE_MS);
  const withdraw = () => daemon.tell({ release: { request: number, withdraw: true } });
  signal?.addEventListener("abort", withdraw);
  try {
    const { ok, refusal, error } = await response;
    return ok ?? { ok: false, error: refusal ?? error };
  } catch (error) {
    const what = error instanceof Lost ? "has stopped" : "does not answer";
    return { ok: false, error: `Creel's daemon ${what}. The call may have run, so do not retry it. Tell the owner.` };
  } finally {
    signal?.removeEventListener("abort", withdraw);
    daemon.close();
  }
}

export default {
  id: "creel-device-tools",
  /** @param {Api} api */
  register(api) {
    /** @type {{ local: Local, tools: Omit<Tool, "execute">[] }} */
    const { local, tools } = JSON.parse(fs.readFileSync(path.join(api.rootDir, "tools.json"), "utf8"));
    const { url, token } = api.pluginConfig ?? {};
    const creel = url ? { url, token, plugin: api.rootDir } : local;
    for (const tool of tools) {
      /** @param {ToolContext} context */
      const make = ({ agentId, sessionKey, workspaceDir, requesterSenderId, messageChannel }) => ({
        ...tool,
        /**
         * @param {string} id
         * @param {Params} params
         * @param {AbortSignal} [signal]
         */
        async execute(id, params, signal) {
          const who = { agent: agentId, session: sessionKey, sender: requesterSenderId, channel: messageChannel };
          const call = { tool: tool.name, params: params ?? {}, workspace: workspaceDir, ...who };
          const daemon = new Daemon(creel, Array, () => {});
          const result = await send(daemon, { use_device: { call, trace: { call_id: id } } }, signal);
          return { content: [{ type: "text", text: JSON.stringify(result) }], details: {} };
        },
      });
      api.registerTool?.(make, { name: tool.name });
    }
  },
};
