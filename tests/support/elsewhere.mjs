// A stand-in host on a machine of its own: mount and network namespaces in which Creel's home and binary are gone,
// and whose only way out is a relay. Run as a program, this file is that host.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { BINARY } from "./creel.mjs";
import { loadPlugin } from "./host.mjs";

const UNSHARE = ["unshare", "--map-root-user", "--mount", "--net"];
/** From a range that is kept for documentation. In the namespace it is the relay's too. */
export const PUBLIC_ADDRESS = "203.0.113.1";

const trial = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), "sh", "-c", "ip link set lo up && mount -t tmpfs none /tmp"]);
/** Why there are no namespaces here, if so. The host is then only a process of its own. */
export const barred = trial.status !== 0 && `no namespaces here: ${trial.error?.message ?? trial.stderr}`.trim();

export async function relay(from, to) {
  const server = net.createServer((inner) => {
    server.count++;
    const outer = net.connect(to());
    inner.pipe(outer).pipe(inner);
    for (const end of [inner, outer]) end.on("error", () => {}).on("close", () => [inner.destroy(), outer.destroy()]);
  });
  server.count = 0;
  await once(server.listen(from).unref(), "listening");
  return server;
}

/** Gives a function that calls one of the host's `actions`. */
export async function startElsewhere(t, { root, hidden, daemon, host = "127.0.0.1", token }) {
  const [home, socket] = ["there", "relay.sock"].map((name) => path.join(root, name));
  const outside = await relay({ path: socket }, daemon);
  const given = JSON.stringify({ hidden, socket, host, token, isApart: !barred });
  const [program, ...words] = [...(barred ? [] : UNSHARE), process.execPath, import.meta.filename, given];
  const child = spawn(program, words, { env: { HOME: home, PATH: process.env.PATH }, stdio: [0, 2, 2, "ipc"] });
  t.after(() => [child.kill(), outside.close()]);
  const waiting = new Map();
  child.on("message", ({ id, value }) => waiting.get(id)(value));
  const answer = (id) =>
    new Promise((resolve, reject) => {
      waiting.set(id, resolve);
      child.once("exit", () => reject(new Error("the host has ended")));
    });
  child.setMaxListeners(0);
  await answer(0);
  return (action, ...args) => {
    child.send({ id: waiting.size, action, args });
    return answer(waiting.size);
  };
}

async function beHost({ hidden, socket, host, token, isApart }) {
  if (isApart) {
    execFileSync("ip", ["link", "set", "lo", "up"]);
    execFileSync("ip", ["address", "add", PUBLIC_ADDRESS, "dev", "lo"]);
    for (const folder of [hidden, path.dirname(BINARY)]) execFileSync("mount", ["-t", "tmpfs", "none", folder]);
  }
  const inside = await relay({ host, port: 0 }, () => ({ path: socket }));
  const state = path.join(process.env.HOME, ".openclaw");
  const plugin = await loadPlugin(path.join(state, "extensions/creel"), {
    workspace: path.join(state, "workspace"),
    pluginConfig: { url: `http://${host}:${inside.address().port}`, token },
  });
  plugin.services[0].start();
  const actions = {
    async call(tool, params, more) {
      const pending = plugin.call(tool, params, more);
      const ruling = await pending;
      if (!ruling.block) pending.finish({ result: { details: { exitCode: 0 } } });
      return ruling.blockReason ?? null;
    },
    hook: (name, ...args) => plugin.hooks[name](...args),
    words: plugin.words,
    told: () => plugin.told,
    exists: fs.existsSync,
    connections: () => inside.count,
  };
  process.on("message", async ({ id, action, args }) => process.send({ id, value: await actions[action](...args) }));
  process.send({ id: 0 });
}

if (process.argv[1] === import.meta.filename) await beHost(JSON.parse(process.argv[2]));
