// OpenClaw keeps each session's MCP connections for good, and fails every new session once 256 have some. Creel's
// servers give all sessions some, so those with no other server give theirs up. Their next turn connects again.

/** @import { Connector } from "./types.js" */

/** Where OpenClaw keeps the one object that has all sessions' connections. */
const CONNECTOR = Symbol.for("openclaw.sessionMcpRuntimeManager");
const OWN_SERVERS = ["creel", "creel-context", "creel-devices", "creel-witness"];
const MAX_CONNECTED = 32;

export class Connections {
  /**
   * The sessions that are connected to Creel alone, the one that has been idle longest first.
   * @type {Set<string>}
   */
  #sessions = new Set();

  /**
   * For the start of a turn, when the session's servers have just been listed.
   * @param {string | undefined} sessionId
   */
  async use(sessionId) {
    /** @type {Connector | undefined} */
    const connector = Reflect.get(globalThis, CONNECTOR);
    const catalog = sessionId && connector?.peekSession({ sessionId })?.peekCatalog();
    if (!connector || !catalog) return;
    this.#sessions.delete(sessionId);
    // Another server may keep something for the session, such as an open browser.
    if (Object.keys(catalog.servers).every((name) => OWN_SERVERS.includes(name))) this.#sessions.add(sessionId);
    if (this.#sessions.size <= MAX_CONNECTED) return;
    const [oldest] = this.#sessions;
    this.#sessions.delete(oldest);
    // If it is in a turn, OpenClaw waits for the end of that.
    if (connector.deferRetirement(oldest)) await connector.completeDeferredRetirement(oldest);
  }
}
