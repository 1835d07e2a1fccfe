// A throwaway OpenClaw Gateway on loopback, driven by the scripted model.
import { spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ensureInstalled } from "./install.mjs";
import { startModel } from "./model.mjs";

const START_TIMEOUT_MS = 180_000;
const STOP_TIMEOUT_MS = 5_000;

/** Starts the model and the Gateway. The calls that it is given really run, with a temporary HOME. */
export async function startRig({
  stateDir,
  config = {},
  env = {},
  setup,
  wrap = [],
  keep = false,
  signal,
  ...install
} = {}) {
  const { node, entry } = ensureInstalled(install);
  if (stateDir && fs.existsSync(stateDir) && fs.readdirSync(stateDir).length > 0) {
    if (!fs.existsSync(path.join(stateDir, ".rig")))
      throw new Error(`${stateDir} is not empty and was not made by the rig`);
  }
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "oc-rig-")));
  const home = path.join(root, "home");
  stateDir = path.resolve(stateDir ?? path.join(home, ".openclaw"));
  const workspace = path.join(stateDir, "workspace");
  const [bin, tmp, logFile] = ["bin", "tmp", "gateway.log"].map((name) => path.join(root, name));
  for (const dir of [home, workspace, bin, tmp]) fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
  fs.writeFileSync(path.join(stateDir, ".rig"), "");
  fs.symlinkSync(node, path.join(bin, "node"));
  fs.symlinkSync(entry, path.join(bin, "openclaw"));

  const model = await startModel();
  const port = await freePort();
  const token = randomBytes(24).toString("hex");
  const children = new Set();
  const rig = {
    url: `http://127.0.0.1:${port}`,
    token,
    root,
    skills: path.resolve(fs.realpathSync(entry), "../skills"),
    home,
    stateDir,
    workspace,
    logFile,
    model,
    pid: undefined,
    startMs: undefined,
    // Built from nothing, so that none of the caller's keys or proxy settings reach the Gateway.
    env: {
      PATH: `${bin}${path.delimiter}${process.env.PATH}`,
      HOME: home,
      TMPDIR: tmp,
      OPENCLAW_STATE_DIR: stateDir,
      OPENCLAW_DISABLE_BONJOUR: "1",
      OPENCLAW_NO_AUTO_UPDATE: "1",
      OPENCLAW_NO_RESPAWN: "1",
      OPENCLAW_SKIP_CHANNELS: "1",
      NODE_COMPILE_CACHE: path.resolve(entry, "../../../compile-cache"),
      DO_NOT_TRACK: "1",
      NO_COLOR: "1",
      ...env,
    },
    spawn: start,
    openclaw,
    request,
    run,
    stop,
  };

  /** Starts a process in the rig's environment and out of reach of the terminal's Ctrl-C. `stop()` ends it. */
  function start(command, args, options) {
    const child = spawn(command, args, { env: rig.env, detached: true, ...options });
    children.add(child);
    child.done = new Promise((resolve) => {
      child.once("exit", (code, killedBy) => resolve(code ?? killedBy));
      child.once("error", (error) => resolve(error.message));
    }).finally(() => children.delete(child));
    return child;
  }

  async function openclaw(...args) {
    const child = start(node, [entry, ...args], { cwd: home, stdio: ["ignore", "pipe", "pipe"] });
    const [stdout, stderr, code] = await Promise.all([readAll(child.stdout), readAll(child.stderr), child.done]);
    return { code, stdout, stderr };
  }

  // node:http, not fetch: fetch gives up after five minutes, and a held call can take longer.
  function request(route, body, headers = {}) {
    return new Promise((resolve, reject) => {
      const options = {
        method: body === undefined ? "GET" : "POST",
        agent: false,
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
      };
      http
        .request(rig.url + route, options, (res) =>
          readAll(res).then((text) => resolve({ status: res.statusCode, text }), reject),
        )
        .on("error", reject)
        .end(body === undefined ? undefined : JSON.stringify(body));
    });
  }

  async function run(calls, { prompt = "Run the script.", session, headers, onResult } = {}) {
    const { marker, results } = model.script(calls, { onResult });
    const { status, text } = await request(
      "/v1/chat/completions",
      { model: "openclaw", messages: [{ role: "user", content: `${prompt} ${marker}` }] },
      { ...(session && { "x-openclaw-session-key": session }), ...headers },
    );
    const reply = status === 200 ? JSON.parse(text).choices[0].message.content : text;
    return { complete: status === 200 && results.length === calls.length, status, reply, results };
  }

  const ownPids = () => withDescendants([...children].map((child) => child.pid).filter(Boolean));
  const killChildren = () => send("SIGKILL", ownPids());
  process.on("exit", killChildren);

  let stopping;
  function stop() {
    return (stopping ??= (async () => {
      // List the tree first: the Gateway's workers leave its process group, and can outlive it.
      const tree = ownPids();
      send("SIGTERM", tree);
      const timer = setTimeout(killChildren, STOP_TIMEOUT_MS);
      await Promise.all([...children].map((child) => child.done));
      clearTimeout(timer);
      send("SIGKILL", tree);
      process.off("exit", killChildren);
      model.stop();
      if (!keep) fs.rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    })());
  }
  signal?.addEventListener("abort", stop, { once: true });

  try {
    const file = path.join(stateDir, "openclaw.json");
    const earlier = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {};
    const settings = [earlier, baseConfig(rig, port), config].reduce(merge);
    fs.writeFileSync(file, `${JSON.stringify(settings, null, 2)}\n`, { mode: 0o600 });

    if (typeof setup === "function") await setup(rig);
    else if (setup) {
      const code = await start("sh", ["-c", setup], { stdio: ["ignore", 2, 2] }).done;
      if (code !== 0) throw new Error(`the setup command failed (${code})`);
    }
    signal?.throwIfAborted();

    const began = Date.now();
    const log = fs.openSync(logFile, "a");
    const [program, ...words] = [...wrap, node, entry, "gateway", "run"];
    const gateway = start(program, words, { cwd: home, stdio: ["ignore", log, log] });
    fs.closeSync(log);
    rig.pid = gateway.pid;
    rig.exited = gateway.done;
    while ((await request("/readyz").catch(() => ({}))).status !== 200) {
      if (!children.has(gateway) || Date.now() - began > START_TIMEOUT_MS) {
        throw new Error(`the Gateway did not start:\n${fs.readFileSync(logFile, "utf8").slice(-3000)}`);
      }
      await sleep(200);
    }
    rig.startMs = Date.now() - began;
    return rig;
  } catch (error) {
    await stop();
    throw error;
  }
}

function baseConfig({ token, model, workspace, root }, port) {
  return {
    gateway: {
      mode: "local",
      bind: "loopback",
      port,
      auth: { mode: "token", token },
      http: { endpoints: { chatCompletions: { enabled: true } } },
    },
    discovery: { mdns: { mode: "off" } },
    update: { checkOnStart: false },
    telemetry: { enabled: false },
    logging: { file: path.join(root, "openclaw.jsonl") },
    models: {
      mode: "replace",
      catalogRefresh: { enabled: false },
      providers: {
        scripted: {
          baseUrl: model.url,
          apiKey: "unused",
          api: "openai-completions",
          models: ["model", "other"].map((id) => ({ id, name: id, contextWindow: 1_000_000, maxTokens: 8192 })),
        },
      },
    },
    memory: {
      search: { provider: "openai-compatible", model: "embedder", remote: { baseUrl: model.url, apiKey: "unused" } },
    },
    agents: {
      defaults: { workspace, skipBootstrap: true, model: { primary: "scripted/model" }, heartbeat: { every: "0m" } },
    },
  };
}

function withDescendants(pids) {
  if (pids.length === 0) return [];
  const table = spawnSync("ps", ["-A", "-o", "pid=", "-o", "ppid="], { encoding: "utf8" }).stdout ?? "";
  const rows = table
    .trim()
    .split("\n")
    .map((row) => row.trim().split(/\s+/).map(Number));
  const found = new Set(pids);
  for (const known of found) for (const [pid, parent] of rows) if (parent === known) found.add(pid);
  return [...found];
}

function send(signal, pids) {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // Already gone.
    }
  }
}

function merge(base, extra) {
  const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
  if (!isObject(base) || !isObject(extra)) return extra;
  return {
    ...base,
    ...Object.fromEntries(Object.entries(extra).map(([key, value]) => [key, merge(base[key], value)])),
  };
}

async function readAll(stream) {
  let text = "";
  for await (const chunk of stream.setEncoding("utf8")) text += chunk;
  return text;
}

async function freePort() {
  const server = net.createServer();
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}
