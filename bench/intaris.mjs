// Intaris's API beside the real Intaris, and what flow tracking adds to a decision. All traffic stays on loopback.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import path from "node:path";
import { until } from "../tests/support/creel.mjs";
import { CACHE, ORDINARY_COMMANDS, SETTINGS, connect, count, median, ms, report, timed } from "./measure.mjs";

const CLIENTS = 32;
/** Intaris takes these on its fast path, so neither side asks a model. That path knows `bash`, and not `exec`. */
const READING = ["ls -la", "git status", "cat README.md", "git log --oneline -5", "grep -rn TODO src", "pwd"];

export async function intaris({ creel, home, workspace }) {
  const model = http.createServer((_, response) => response.writeHead(400).end()).listen(0, "127.0.0.1");
  await once(model, "listening");
  const theirs = { port: await freePort(), key: "benchmark" };
  const peer = spawn(path.join(CACHE, "intaris/bin/intaris"), {
    stdio: "ignore",
    env: {
      HOME: home,
      INTARIS_HOST: "127.0.0.1",
      INTARIS_PORT: String(theirs.port),
      INTARIS_API_KEY: theirs.key,
      RATE_LIMIT: "0",
      // Its metrics would listen on every interface.
      METRICS_ENABLED: "false",
      ANALYSIS_ENABLED: "false",
      LLM_API_KEY: "none",
      LLM_BASE_URL: `http://127.0.0.1:${model.address().port}/v1`,
    },
  });
  const exited = once(peer, "exit");
  try {
    const { stdout } = await creel.run("token", "create", "--role", "agent");
    const ours = { port: Number(new URL((await creel.status()).url).port), key: stdout.trim() };
    await until("Intaris", () => fetch(`http://127.0.0.1:${theirs.port}/health`).catch(() => false));
    const rates = [[], []];
    for (let round = 0; round < 3; round++)
      for (const [index, server] of [ours, theirs].entries()) rates[index].push(await rate(server, round, workspace));
    const [own, other] = rates.map(median);
    report(`/api/v1/evaluate a second, ${CLIENTS} clients: Intaris`, count(other));
    report(
      "The same, Creel, with its synced record",
      `${count(own)}, ${count(own / other)} times`,
      "at least 100 times",
    );
  } finally {
    peer.kill();
    model.close();
    await exited;
  }
}

async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Each client has a session and a connection. Node's HTTP client would take the core that the server needs. */
async function rate({ port, key }, round, workspace) {
  const request = (target, body) => {
    const json = JSON.stringify(body);
    const head = `Host: 127.0.0.1\r\nAuthorization: Bearer ${key}\r\nX-User-Id: user\r\nX-Agent-Id: main\r\n`;
    const kind = `Content-Type: application/json\r\nContent-Length: ${Buffer.byteLength(json)}\r\n`;
    return Buffer.from(`POST /api/v1/${target} HTTP/1.1\r\n${head}${kind}\r\n${json}`);
  };
  const isWhole = (reply) => {
    const bodyAt = reply.indexOf("\r\n\r\n") + 4;
    return bodyAt >= 4 && reply.length >= bodyAt + Number(/content-length: (\d+)/i.exec(reply)[1]);
  };
  const clients = [];
  for (let index = 0; index < CLIENTS; index++) {
    const [client, session_id] = [connect({ port, host: "127.0.0.1", noDelay: true }, isWhole), `oc-${round}-${index}`];
    const details = { working_directory: workspace };
    assert.match(
      await client.ask(request("intention", { session_id, intention: "Read the code", details })),
      /"ok":true/,
    );
    const calls = READING.map((command) => request("evaluate", { session_id, tool: "bash", args: { command } }));
    clients.push({ ...client, calls });
  }
  let approved = 0;
  const end = performance.now() + 4000;
  const work = async ({ ask, close, calls }) => {
    while (performance.now() < end) {
      const reply = await ask(calls[approved % calls.length]);
      assert.ok(reply.includes('"decision":"approve"') && reply.includes('"path":"fast"'), reply);
      approved++;
    }
    close();
  };
  const time = await timed(() => Promise.all(clients.map(work)));
  return (approved / time) * 1000;
}

export async function flow({ creel, workspace }) {
  const open = () => connect({ path: path.join(creel.home, "creel.sock") }, (reply) => reply.endsWith("\n"));
  let calls = 0;
  const permits = async (client, session, params, tool = "exec") => {
    const decide = { call: { tool, params, workspace, agent: "main", session }, trace: { call_id: `call-${calls++}` } };
    return (await client.ask(`1 ${JSON.stringify({ decide })}\n`)).startsWith('1 {"permit"');
  };
  const mark = async (client, session) => {
    assert.ok(await permits(client, session, { url: "https://example.com/news" }, "web_fetch"));
    assert.ok(await permits(client, session, { path: "notes.md" }, "read"));
  };
  // A held call costs something else, so only the commands that pass in a marked session are timed.
  const commands = [];
  for (const [index, command] of ORDINARY_COMMANDS.entries()) {
    const client = open();
    await mark(client, `probe:${index}`);
    if (await permits(client, `probe:${index}`, { command })) commands.push(command);
    client.close();
  }

  const client = open();
  await mark(client, "long");
  const fill = async (filler) => {
    for (let call = 0; call < 100_000 / CLIENTS; call++)
      assert.ok(await permits(filler, "long", { command: `cat notes/${calls}.md > drafts/${calls}.md` }));
    filler.close();
  };
  await Promise.all(Array.from({ length: CLIENTS }, () => fill(open())));
  assert.ok((await creel.lines("session", "marks")).some(({ session, untrusted }) => session === "long" && untrusted));

  // Short turns on one daemon, so that a busy moment and the record's size cost all alike.
  const turn = async (track, session) => {
    creel.configure(`${SETTINGS}flow.track = ${track}\n`);
    const times = [];
    for (const command of [...commands, ...commands])
      times.push(await timed(async () => assert.ok(await permits(client, session, { command }), command)));
    return median(times.slice(commands.length));
  };
  const rounds = [];
  for (let round = 0; round < 60; round++)
    rounds.push([await turn(false, `off:${round}`), await turn(true, `on:${round}`), await turn(true, "long")]);
  client.close();
  const time = (side) => ms(median(rounds.map((round) => round[side])));
  const more = (side) => (median(rounds.map((round) => round[side] / round[0] - 1)) * 100).toFixed(1);
  report("A synced decision on the socket, with no flow tracking", time(0));
  report("With it, in a new session", `${time(1)}, ${more(1)}% more`, "under 10%");
  report("With it, in a marked session of 100,000 calls", `${time(2)}, ${more(2)}% more`, "under 10%");
}
