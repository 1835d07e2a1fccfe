// OpenClaw keeps each session's MCP connections for good, and fails every new session once 256 have some. Creel's
// servers give all sessions some, so those with no other server give theirs up. Their next turn connects again.

/** @import { Connector } from "./types.js" */

/** Where OpenClaw keeps the one object that has all sessions' connections. */
const CONNECTOR = Symbol.for("openclaw.sessionMcpRuntimeManager");
const OWN_SERVERS = ["creel", "creel-context", "creel-devices", "creel-witness"];
const MAX_CONNECTED = 32;

/** The connections that lead to Creel alone. They stop telling when a server's list of tools changes. */
const own = new WeakSet();

export async function closeIdleConnections() {
  /** @type {Connector | undefined} */
  const connector = Reflect.get(globalThis, CONNECTOR);
  if (!connector) return;
  const sessions = connector.listSessionIds().flatMap((sessionId) => connector.peekSession({ sessionId }) ?? []);
  for (const session of sessions) {
    const servers = session.peekCatalog()?.servers;
    // Another server may keep something for the session, such as an open browser.
    if (servers && Object.keys(servers).every((name) => OWN_SERVERS.includes(name))) own.add(session);
  }
  const latestFirst = sessions.filter((session) => own.has(session)).sort((a, b) => b.lastUsedAt - a.lastUsedAt);
  // For one that is in a turn, OpenClaw waits until that has ended.
  const idle = latestFirst.slice(MAX_CONNECTED).filter(({ sessionId }) => connector.deferRetirement(sessionId));
  await Promise.all(idle.map(({ sessionId }) => connector.completeDeferredRetirement(sessionId)));
}
