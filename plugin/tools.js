// The tools for agent messaging and for helpers, and the messages and replies that go ahead of a prompt.
import { randomBytes } from "node:crypto";

/** @import { Daemon } from "./daemon.js" */
/** @import { Context, Params, Tool } from "./types.js" */

const TOOLS = [
  {
    name: "creel_send_message",
    label: "Message another session",
    description:
      "Sends a message to another agent session, which gets it ahead of its next prompt. " +
      "It wakes nobody and waits for no reply. Works only if the owner has enabled messaging in Creel.",
    texts: { to: "The session's key, as list_sessions of creel-context gives it.", text: "At most 4,096 bytes." },
    optional: { host: "Only for a session on another machine of the team: that machine's name." },
  },
  {
    name: "creel_message_status",
    label: "A message's status",
    description: "Tells whether a message that this session sent is queued, delivered, expired, held or denied.",
    texts: { id: "The id that creel_send_message gave, or that of its hold." },
  },
  {
    name: "dispatch_helper",
    label: "Hand a task to a helper",
    description:
      "Proposes a task for a helper agent, on this machine or another. It returns at once. A person approves, edits or " +
      "denies the proposal, and the helper's reply comes to this conversation later. creel_list_helpers has the roles.",
    texts: {
      role: "The helper's role.",
      task: "All that the helper needs to know, since it sees nothing of this conversation. At most 15 KiB.",
    },
    optional: { host: "The helper's machine, if several have the role.", title: "A few words for the person." },
  },
  {
    name: "creel_list_helpers",
    label: "List the helpers",
    description: "Lists the helpers that dispatch_helper can reach, which are alive, and this session's tasks.",
    texts: {},
  },
];

/**
 * A call to one of Creel's own tools carries this word, by which the daemon knows who makes it.
 * @param {string} tool
 */
export function voucherFor(tool) {
  const isOwn = /^creel-(witness|context)__/.test(tool) || TOOLS.some(({ name }) => name === tool);
  return isOwn ? randomBytes(16).toString("hex") : undefined;
}

export class Messages {
  /** As the daemon last said. Until then a prompt does not start it. */
  #isOn = false;

  /** @param {Daemon} daemon */
  constructor(daemon) {
    this.daemon = daemon;
  }

  /** @returns {Tool[]} */
  tools() {
    return TOOLS.map(({ texts, optional, ...tool }) => {
      const properties = Object.entries({ ...texts, ...optional }).map(([name, description]) => [
        name,
        { type: "string", description },
      ]);
      const parameters = { type: "object", properties: Object.fromEntries(properties), required: Object.keys(texts) };
      return { ...tool, parameters, execute: (_, params) => this.#run(tool.name, params) };
    });
  }

  /**
   * It is never sent twice, since the first may have been carried out.
   * @param {string} tool
   * @param {Params} params
   */
  async #run(tool, params) {
    await this.daemon.connect(true);
    const { ok, error } = await this.daemon.ask({ run_tool: { tool, params } }).response;
    if (error) throw new Error(error);
    this.#isOn = true;
    return { content: [{ type: "text", text: JSON.stringify(ok) }], details: {} };
  }

  /**
   * The daemon gives one turn the same messages however often it asks. With no daemon they wait for a later prompt.
   * @param {Context} context
   * @returns {Promise<{ prependContext: string } | undefined>}
   */
  async collect({ sessionKey: session, runId: run_id, trigger = "" }) {
    // What comes of either of these turns is not kept in the conversation.
    if (!session || !run_id || trigger === "memory") return;
    const is_passing = trigger === "heartbeat";
    const ask = () => this.daemon.ask({ inbox: { session, run_id, is_passing } }).response;
    const response = await this.daemon.retrying(this.#isOn, ask).catch(() => undefined);
    if (response && !is_passing) this.#isOn = typeof response.ok === "string";
    return response?.ok ? { prependContext: String(response.ok) } : undefined;
  }
}
