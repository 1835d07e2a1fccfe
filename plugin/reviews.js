// Each review is a session of its own, which OpenClaw would keep in memory until it stops.
import { setTimeout as sleep } from "node:timers/promises";

/** @import { Api, Context } from "./types.js" */

const REVIEW = /^agent:creel-reviewer:dashboard:incognito-/;
/** OpenClaw still writes to a session just after its turn has ended. */
const SETTLE_MS = 5000;
const SDK = "openclaw/plugin-sdk/gateway-runtime";

/**
 * @param {Api} api
 * @param {Context} context Of a turn that has ended.
 */
export function discardReview(api, { sessionKey = "" }) {
  if (!REVIEW.test(sessionKey)) return;
  sleep(SETTLE_MS, undefined, { ref: false })
    .then(() => import(SDK))
    .then((sdk) => sdk.callGatewayFromCli("sessions.delete", { json: true }, { key: sessionKey }, { progress: false }))
    .catch((error) => api.logger?.warn(`Creel cannot delete the session of a review: ${error}`));
}
