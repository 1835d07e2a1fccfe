// Fathom's wire: a real daemon as its server, and `creel helper` on another home as its client.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { BINARY, Creel, until } from "./support/creel.mjs";
import { AGENT, Journal, crash, detach, ended } from "./support/helpers.mjs";

const REMOTE = '[[helper]]\nrole = "aide"\nhost = "shed"\nconcurrency = 2\n';
const INBOX = "/v1/helpers/shed/inbox";

function machine(t, settings) {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "creel-")));
  const [creel, workers] = [new Creel({ HOME: home, PATH: "/usr/bin:/bin" }, settings), []];
  t.after(async () => {
    for (const worker of workers) await worker.kill9();
    await creel.run("stop");
    fs.rmSync(home, { recursive: true });
  });
  function work() {
    const worker = spawn(BINARY, ["helper"], { env: creel.env });
    const closed = once(worker, "exit");
    Object.assign(worker, { said: "", closed, kill9: () => (worker.kill("SIGKILL"), closed) });
    worker.stderr.on("data", (text) => (worker.said += text));
    return workers[workers.push(worker) - 1];
  }
  return { creel, home, work, journal: new Journal(home) };
}

async function server(t, settings = "") {
  const { creel } = machine(t, settings + REMOTE);
  await creel.run("start");
  const { url } = await creel.status();
  const token = async (...args) => (await creel.run("token", "create", "--role", ...args)).stdout.trim();
  const as = (secret) => async (method, route, body) => {
    const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" };
    const response = await fetch(url + route, { method, headers, body: body && JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  };
  return { creel, url, token, as };
}

test("a token opens its own host's inbox and nothing else, until it is revoked", async (t) => {
  const { token, as } = await server(t);
  const [admin, approver] = [as(await token("admin")), as(await token("approver"))];
  const tokens = "/v1/admin/helpers/shed/tokens";
  assert.equal((await approver("POST", tokens, { name: "shed" })).status, 403);
  const { status, body } = await admin("POST", tokens, { name: "shed" });
  assert.deepEqual([status, body.scopes, body.helper_host], [201, ["helper"], "shed"]);
  const { token: secret, ...listed } = body;
  assert.deepEqual((await admin("GET", tokens)).body, [listed]);

  const tried = [INBOX, "/v1/helpers/barn/inbox", "/v1/tasks", "/api/v1/mcp/tools", tokens];
  const statuses = () => Promise.all(tried.map(async (route) => (await as(secret)("GET", route)).status));
  assert.deepEqual(await statuses(), [200, 403, 403, 401, 403]);
  assert.equal((await admin("GET", INBOX)).status, 403);
  assert.equal((await admin("DELETE", `/v1/admin/helpers/barn/tokens/${body.id}`)).status, 404);
  assert.deepEqual((await admin("DELETE", `${tokens}/${body.id}`)).body, { deleted: true });
  assert.deepEqual(await statuses(), [401, 401, 401, 401, 401]);
});

test("a client that speaks as Fathom's agent does gets each task once, under the cap", async (t) => {
  const { creel, token, as } = await server(t);
  const [shed, approver] = [as(await token("helper", "--host", "shed")), as(await token("approver"))];
  const corrs = async (query) => (await shed("GET", INBOX + query)).body.items.map(({ corr }) => corr);
  const reply = async (corr, kind, content, ...extra_tags) =>
    (await shed("POST", `${INBOX}/${corr}/reply`, { kind, content, extra_tags })).status;
  assert.equal((await creel.lines("helpers"))[0].state, "away");
  const waiting = shed("GET", `${INBOX}?wait=50`);
  await until("the poll", async () => (await creel.lines("helpers"))[0].state === "alive");
  const { id: first } = (await approver("POST", "/v1/tasks", { role: "aide", task: "Count." })).body;
  const { items, cursor } = (await waiting).body;
  assert.partialDeepStrictEqual(items, [{ corr: first, role: "aide", task: "Count.", kind: "dispatch", ts: cursor }]);
  assert.match(first, /^[0-9a-f]{12}$/);

  const [second, third] = [await detach(creel, "aide@shed", "Weigh."), await detach(creel, "aide", "Pack.")];
  assert.deepEqual(
    [await corrs("?limit=0"), await corrs("?limit=1"), await corrs("?role=cook")],
    [[first, second], [first], []],
  );
  assert.equal(await reply(first, "update", "[task-spawn]", "helper-session:a", "task-spawn"), 201);
  assert.equal(await reply(first, "update", "[task-spawn]", "helper-session:b", "task-spawn"), 409);
  assert.deepEqual([await corrs(""), await corrs(`?since=${cursor}`)], [[first, second], [second]]);
  assert.deepEqual(
    [await reply(first, "error", " "), await reply(first, "done", "x"), await reply("0", "error", "x")],
    [400, 400, 404],
  );

  assert.deepEqual([await reply(first, "complete", "Twelve."), await reply(first, "complete", "None.")], [201, 409]);
  assert.equal(await reply(second, "error", "No scales."), 201);
  assert.equal((await approver("GET", `/v1/tasks/${first}`)).body.reply, "Twelve.");
  assert.equal((await ended(creel, second)).problem, "No scales.");
  assert.deepEqual(await corrs(""), [third]);
  assert.equal((await approver("DELETE", `/v1/tasks/${third}`)).body.state, "cancelled");
  assert.deepEqual(await corrs(""), []);
});

test("`creel helper` works a Creel's inbox, and kill -9 of any of the three loses no task and repeats none", async (t) => {
  const { creel: hub, url, token } = await server(t);
  hub.configure = (lease) =>
    fs.writeFileSync(
      path.join(hub.home, "creel.toml"),
      `listen = "${new URL(url).host}"\ndispatch.lease = "${lease}"\n${REMOTE}`,
    );
  hub.configure("60s");
  await hub.run("stop");
  await hub.run("start");
  const { creel, journal, work } = machine(t);
  creel.configure(journal.helper());
  const inbox = `[inbox]\nurl = "${url}"\nhost = "shed"\ntoken = "${await token("helper", "--host", "shed", "--name", "shed")}"`;
  fs.writeFileSync(path.join(creel.home, "credentials.toml"), inbox, { mode: 0o600 });
  let worker = work();
  assert.equal((await hub.run("dispatch", "aide", "say pears")).stdout, "pears\n");

  let resume = journal.stall("prompt");
  const kept = await detach(hub, "aide", "say kept");
  await journal.reach("prompt", 2);
  await worker.kill9();
  await crash(hub);
  await hub.run("start");
  worker = work();
  resume();
  assert.equal((await ended(hub, kept)).reply, "kept");

  resume = journal.stall("prompt");
  const cut = await detach(hub, "aide", "say cut");
  await journal.reach("prompt", 3);
  await crash(creel);
  assert.equal((await ended(hub, cut)).state, "interrupted");

  hub.configure("2s");
  const [late, cancelled] = [await detach(hub, "aide", "say late"), await detach(hub, "aide", "say cancelled")];
  await journal.reach("prompt", 5);
  await hub.run("tasks", "cancel", cancelled);
  await journal.reach("cancel");
  await worker.kill9();
  resume();
  assert.match((await ended(hub, late)).problem, /fell silent/);
  worker = work();
  await until("the late reply", async () => (await ended(hub, late)).reply === "late");

  // A host that is back takes its task up again, or learns that it was cancelled meanwhile.
  resume = journal.stall("prompt");
  const [resumed, dropped] = [await detach(hub, "aide", "say resumed"), await detach(hub, "aide", "say dropped")];
  await journal.reach("prompt", 7);
  await worker.kill9();
  for (const id of [resumed, dropped]) assert.equal((await ended(hub, id)).state, "interrupted");
  await hub.run("tasks", "cancel", dropped);
  worker = work();
  await journal.reach("cancel", 2);
  const isResumed = ({ id, state }) => id === resumed && state === "running";
  await until("the task to run again", async () => (await hub.lines("tasks")).some(isResumed));
  resume();
  await until("its reply", async () => (await ended(hub, resumed)).reply === "resumed");
  assert.equal((await ended(hub, dropped)).state, "cancelled");
  const said = ["cancelled", "cut", "dropped", "kept", "late", "pears", "resumed"].map((word) => `say ${word}`);
  assert.deepEqual(journal.prompts.sort(), said);

  await hub.run("token", "revoke", "shed");
  await detach(hub, "aide", "say never");
  assert.equal((await worker.closed)[0], 2);
  assert.match(worker.said, /401.*creel token create/);
});

test("`creel helper` reads Fathom's agent.json, and works a server that answers as Fathom's does", async (t) => {
  const [pending, replies] = [[], []];
  const fathom = http.createServer(async (request, response) => {
    assert.equal(request.headers.authorization, "Bearer fth_example");
    const [, corr] = request.url.match(/^\/v1\/helpers\/shed\/inbox(?:\/(\w+)\/reply$|\?)/);
    if (corr) replies.push({ corr, ...(await json(request)) });
    // Its index lags, so a finished task is still listed.
    response.writeHead(corr ? 201 : 200).end(JSON.stringify(corr ? { delta_id: "d" } : { items: pending, cursor: "" }));
  });
  await once(fathom.listen(0, "127.0.0.1"), "listening");
  t.after(() => fathom.close());
  const { creel, home, journal, work } = machine(t);
  assert.match((await creel.run("helper")).stderr, /no inbox to work/);
  const target = { command: process.execPath, args: [AGENT], env: { JOURNAL: journal.file }, cwd: home };
  const targets = [
    { role: "aide", ...target },
    { role: "off", enabled: false, ...target },
  ];
  const settings = { api_url: `http://127.0.0.1:${fathom.address().port}`, helper_token: "fth_example", host: "shed" };
  fs.mkdirSync(path.join(home, ".fathom"));
  const plugins = { acp: { enabled: false, poll_interval_ms: 100, targets }, kitty: {} };
  fs.writeFileSync(path.join(home, ".fathom/agent.json"), JSON.stringify({ ...settings, plugins }));
  const item = (corr, role, task) => ({
    delta_id: "d",
    corr,
    role,
    task,
    ts: "2027-01-01T00:00:00Z",
    kind: "dispatch",
  });
  const held = `ask ${JSON.stringify({ kind: "execute", rawInput: { command: "git reset --hard" } })}`;
  pending.push(item("aaa", "aide", held), item("bbb", "off", "say no"), item("ccc", "aide", "say"));

  const worker = work();
  await creel.run("approve", (await creel.nextHold()).id);
  await until("the replies", () => replies.length === 4);
  const of = (corr) => replies.filter((reply) => reply.corr === corr);
  assert.match(of("aaa")[0].extra_tags.join(), /^task-spawn,helper-session:\S+/);
  assert.partialDeepStrictEqual(of("aaa"), [{ kind: "update" }, { kind: "complete", content: "allow_once" }]);
  assert.match(of("ccc")[1].kind + of("ccc")[1].content, /^error.*empty/);

  await worker.kill9();
  pending.push(item("ddd", "aide", "say more"));
  work();
  await until("the next reply", () => of("ddd").length === 2);
  assert.deepEqual([journal.prompts.sort(), journal.of("new")[0].cwd], [[held, "say", "say more"], home]);
});
