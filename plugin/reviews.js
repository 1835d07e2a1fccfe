// Each review is a session of its own, which OpenClaw would keep in memory until it stops.
import { setTimeout as sleep } from "node:timers/promises";

/** @import { Api, Context } from "./types.js" */

const REVIEW = /^agent:creel-reviewer:internal-session-effects:incognito-/;
/** OpenClaw still writes to a session just after its turn has ended. */
const SETTLE_MS = 5000;
const SDK = "openclaw/plugin-sdk/session-store-runtime";

/**
 * @param {Api} api
 * @param {Context} context Of a turn that has ended.
 */
export function discardReview(api, { agentId, sessionKey = "" }) {
  if (!REVIEW.test(sessionKey)) return;
  sleep(SETTLE_MS, undefined, { ref: false })
    .then(async () => (await import(SDK)).deleteSessionEntry({ agentId, sessionKey }))
    .catch((error) => api.logger?.warn(`Creel cannot delete the session of a review: ${error}`));
}
