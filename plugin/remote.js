// The way to a Creel that is not on this machine: an HTTP request that becomes the daemon's connection.
import dns from "node:dns";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import os from "node:os";
import path from "node:path";

/** @import { Remote } from "./types.js" */

const PROTOCOL = "creel/1";
const CONNECT_TIMEOUT_MS = 10_000;
const MAX_ERROR_CHARS = 1000;
/** Loopback, private networks, links, and the range that VPNs such as Tailscale use. */
const NEAR =
  "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 169.254.0.0/16 100.64.0.0/10 ::1/128 fc00::/7 fe80::/10";

/** @param {string} address */
export function isNear(address) {
  const family = (/** @type {string} */ ip) => (net.isIPv6(ip) ? "ipv6" : "ipv4");
  const near = new net.BlockList();
  for (const [start = "", bits] of NEAR.split(" ").map((range) => range.split("/")))
    near.addSubnet(start, Number(bits), family(start));
  return near.check(address, family(address));
}

/**
 * @param {Remote} remote
 * @returns {Promise<net.Socket>}
 */
export async function dialRemote({ url = "", token, plugin }) {
  if (!url && !token) throw new Error("run `creel setup` on this machine, or give the plugin a `url` and a `token`");
  const target = URL.parse(`${url.replace(/\/+$/, "")}/v1/gateway`);
  if (!target || !/^https?:$/.test(target.protocol) || !token)
    throw new Error("`plugins.entries.creel.config` needs a `url` that starts with https:// or http://, and a `token`");
  target.search = new URLSearchParams(landmarks(plugin)).toString();
  const isPlain = target.protocol === "http:";
  const request = (isPlain ? http : https).get(target, {
    // The addresses that were checked are the ones that are dialled.
    ...(isPlain && { lookup: await nearLookup(target) }),
    agent: false,
    timeout: CONNECT_TIMEOUT_MS,
    headers: { authorization: `Bearer ${token}`, connection: "upgrade", upgrade: PROTOCOL },
  });
  return new Promise((resolve, reject) => {
    /** @param {string} why */
    const fail = (why) => (reject(new Error(`${target.origin}: ${why}`)), request.destroy());
    request.on("error", (error) => fail(error.message || String(Reflect.get(error, "code"))));
    request.on("timeout", () => fail("no answer"));
    request.on("response", (response) => {
      response.setEncoding("utf8").once("readable", () => {
        fail(`${response.statusCode} ${String(response.read() ?? "").slice(0, MAX_ERROR_CHARS)}`);
      });
    });
    request.on("upgrade", (_, socket, head) => {
      socket.unshift(head);
      socket.on("error", () => {});
      resolve(socket.setTimeout(0).setNoDelay());
    });
  });
}

/**
 * @param {URL} target
 * @returns {Promise<net.LookupFunction>}
 */
async function nearLookup(target) {
  const found = await dns.promises.lookup(target.hostname.replace(/^\[|\]$/g, ""), { all: true });
  const near = found.filter(({ address }) => isNear(address));
  const [first] = near;
  if (!first) throw new Error(`${target.host} is not a private address, so the \`url\` must start with https://`);
  return (_, { all }, done) => (all ? done(null, near) : done(null, first.address, first.family));
}

/**
 * The daemon cannot look at this disk, so it is told where things are.
 * @param {string} plugin
 */
function landmarks(plugin) {
  const { OPENCLAW_HOME, OPENCLAW_STATE_DIR, OPENCLAW_CONFIG_PATH } = process.env;
  const home = os.homedir();
  /** @param {string} given */
  const absolute = (given) => path.resolve(given.trim().replace(/^~(?=\/|$)/, () => home));
  const state = absolute(OPENCLAW_STATE_DIR || path.join(OPENCLAW_HOME || home, ".openclaw"));
  const config = absolute(OPENCLAW_CONFIG_PATH || path.join(state, "openclaw.json"));
  return { home, temp: os.tmpdir(), state, config, plugin };
}
