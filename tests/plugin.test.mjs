// The installed plugin with a real daemon. No call here is carried out.
import assert from "node:assert/strict";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";
import { closeIdleConnections } from "../plugin/connections.js";
import { Daemon, Lost } from "../plugin/daemon.js";
import { Creel, until } from "./support/creel.mjs";
import { loadPlugin } from "./support/host.mjs";

const HELD = "git reset --hard";
const NO_WAIT = '[holds]\nwait = "0s"\n';

async function guarded(t, { settings, folder = "home", ...host } = {}) {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "creel-")));
  const home = path.join(root, folder);
  const workspace = path.join(home, ".openclaw/workspace");
  fs.mkdirSync(workspace, { recursive: true });
  // The plugin starts the daemon from this process's environment.
  for (const name of Object.keys(process.env)) if (name.startsWith("OPENCLAW_")) delete process.env[name];
  process.env.HOME = home;
  const creel = new Creel({ HOME: home }, settings);
  t.after(async () => {
    await creel.run("stop");
    fs.rmSync(root, { recursive: true });
  });
  assert.equal((await creel.run("setup", "--no-service")).code, 0);
  return { creel, home, ...(await loadPlugin(path.join(home, ".openclaw/extensions/creel"), { workspace, ...host })) };
}

const assertAllowed = (ruling) => assert.deepEqual(Object.keys(ruling), ["params"], ruling.blockReason);

test("a late approval admits the identical call once, also after a restart", async (t) => {
  const { creel, exec } = await guarded(t, { settings: NO_WAIT });
  const { blockReason } = await exec(HELD);
  const [{ id }] = await creel.lines("holds");
  assert.match(blockReason, new RegExp(`still pending.*discard-work.*creel approve ${id}`));
  await exec(HELD);
  assert.equal((await creel.lines("holds")).length, 1, "a retry joins its hold");

  await creel.run("stop");
  assert.match((await creel.run("approve", id)).stdout, /told to go on/);
  assert.equal((await creel.run("deny", id)).code, 2, "the first answer counts");
  assert.ok((await exec(`${HELD} `)).block);
  assert.ok((await exec(HELD, { sessionKey: "agent:main:other" })).block);
  assertAllowed(await exec(HELD));
  assert.ok((await exec(HELD)).block);
});

test("a late answer reaches its session, also in a Gateway that was away", async (t) => {
  const { creel, exec, services, told } = await guarded(t, { settings: NO_WAIT });
  await exec(HELD);
  await creel.run("approve", (await creel.nextHold()).id, "--note", "Go ahead");
  services[0].start();
  t.after(() => services[0].stop());
  await until("word of it", () => told.length > 0);
  assert.match(told[0], /approved\. Send the identical call again.*Go ahead/);

  await exec(`${HELD} HEAD`);
  await creel.run("deny", (await creel.nextHold()).id);
  await until("word of the denial", () => told.length > 1);
  assert.deepEqual(
    told.slice(1).map((text) => /denied/.test(text)),
    [true],
  );
});

test("calls that differ only in a secret do not share an approval", async (t) => {
  const { creel, exec } = await guarded(t, { settings: NO_WAIT });
  const withKey = (key) => `API_TOKEN=${key.repeat(8)} ${HELD}`;
  await exec(withKey("a1b2"));
  const hold = await creel.nextHold();
  assert.doesNotMatch(JSON.stringify(hold), /a1b2/);
  await creel.run("approve", hold.id);
  assert.ok((await exec(withKey("c3d4"))).block);
  assertAllowed(await exec(withKey("a1b2")));
  assert.doesNotMatch((await creel.run("export")).stdout, /a1b2a1b2|c3d4c3d4/);
});

test("an approval does not cover a script that changed while it waited", async (t) => {
  const { creel, home, exec } = await guarded(t, { settings: NO_WAIT });
  const script = path.join(home, ".openclaw/workspace/tidy.sh");
  fs.writeFileSync(script, HELD);
  await exec("sh tidy.sh");
  await creel.run("approve", (await creel.nextHold()).id);
  fs.writeFileSync(script, `${HELD}; ./other`);
  assert.ok((await exec("sh tidy.sh")).block);
  fs.writeFileSync(script, HELD);
  assertAllowed(await exec("sh tidy.sh"));
});

test("holds and approvals lapse", async (t) => {
  const { creel, exec } = await guarded(t, { settings: '[holds]\nexpire-after = "300ms"\n' });
  assert.match((await exec(HELD)).blockReason, /expired unanswered/);
  assert.deepEqual(
    (await creel.log("--kind", "answer")).map((entry) => entry.answer),
    ["expired"],
  );

  creel.configure(`${NO_WAIT}retry-within = "1s"\n`);
  await exec(HELD);
  const [{ expires }] = await creel.lines("approve", (await creel.nextHold()).id);
  await until("the approval to lapse", () => Date.now() > Date.parse(expires) + 1);
  assert.match((await exec(HELD)).blockReason, /still pending/);
});

test("a waiting call outlives its daemon, and one approval releases one of two", async (t) => {
  const { creel, exec } = await guarded(t);
  const waiting = [exec(HELD), exec(HELD)];
  const { id } = await creel.nextHold();
  process.kill(creel.pid, "SIGKILL");
  await until("both to ask again", async () => (await creel.log("--hold", id)).length >= 4);
  await creel.run("approve", id);
  assertAllowed(await Promise.race(waiting));
  const next = await creel.nextHold();
  assert.notEqual(next.id, id);
  await creel.run("deny", next.id, "--note", "Commit first.");
  assert.match((await Promise.all(waiting)).find((ruling) => ruling.block).blockReason, /denied.*Commit first/);
});

test("an aborted turn withdraws its hold", async (t) => {
  const { creel, exec } = await guarded(t);
  const turn = new AbortController();
  const waiting = exec(HELD, { abortSignal: turn.signal });
  const { id } = await creel.nextHold();
  turn.abort();
  assert.ok((await waiting).block);
  assert.deepEqual(await creel.lines("holds"), []);
  assert.equal((await creel.log("--hold", id)).at(-1).answer, "withdrawn");
});

test("a daemon that cannot start blocks with the cause, unless failing open is set", async (t) => {
  const pluginConfig = {};
  const { creel, exec } = await guarded(t, { pluginConfig });
  await creel.run("stop");
  const keys = path.join(creel.home, "keys");
  fs.renameSync(keys, `${keys}.away`);
  assert.match((await exec("ls")).blockReason, /blocked.*put the keys.*creel setup/);

  pluginConfig.failOpen = true;
  const unchecked = exec("ls");
  assertAllowed(await unchecked);
  unchecked.finish();
  fs.renameSync(`${keys}.away`, keys);
  assert.ok((await exec("rm -rf ~")).block, "a daemon that answers is obeyed");
  assert.match((await creel.status()).problems.join(), /ran with no decision/);
});

test("a call is refused when the record cannot be written, even when failing open", async (t) => {
  const { creel, exec } = await guarded(t, { pluginConfig: { failOpen: true } });
  assertAllowed(await exec("ls"));
  fs.rmSync(path.join(creel.home, "record.db"));
  assert.match((await exec("ls")).blockReason, /cannot write its record/);
  assert.equal((await creel.run("status")).code, 1);
});

test("an outcome with no decision, or with a worse call than was checked, raises an alarm", async (t) => {
  const { creel, exec, hooks } = await guarded(t);
  const finished = async (outcome) => {
    const call = exec("ls");
    await call;
    call.finish(outcome);
    await exec("true");
    return (await creel.status()).problems.join();
  };
  hooks.after_tool_call({ toolName: "read", params: {}, toolCallId: "malformed", error: "path is required" }, {});
  assert.equal(await finished({ params: { command: "ls -l" } }), "");
  assert.match(await finished({ params: { command: HELD } }), /changed by another plugin/);
  assert.match(await finished({ toolCallId: "never-seen" }), /ran with no decision/);
  await creel.run("stop");
  await creel.run("start");
  assert.equal((await creel.run("status")).code, 1, "an alarm survives a restart");
  await creel.run("dismiss");
  assert.equal((await creel.run("status")).code, 0);
});

test("outcomes keep no output or error text, and conversations can be left out", async (t) => {
  const { creel, exec, hooks } = await guarded(t);
  const turn = async (word) => {
    const context = { runId: word, sessionKey: "agent:main:test", senderId: 42 };
    hooks.before_prompt_build({ prompt: `prompt-${word}` }, context);
    hooks.before_agent_run({ prompt: `added prompt-${word}` }, context);
    const call = exec("false", { runId: word });
    await call;
    call.finish({
      error: `error-${word}`,
      result: { content: [{ text: `output-${word}` }], details: { exitCode: 1 } },
    });
    hooks.llm_output({ assistantTexts: [`reply-${word}`] }, context);
    await exec("true");
    return (await creel.run("export")).stdout.match(new RegExp(`[a-z]+-${word}`, "g"));
  };
  assert.deepEqual(await turn("one"), ["prompt-one", "reply-one"]);
  assert.deepEqual((await creel.log("--sender", "42")).map((entry) => entry.text).filter(Boolean), [
    "prompt-one",
    "reply-one",
  ]);
  creel.configure("[record]\nconversations = false\nerrors = true\n");
  assert.deepEqual(await turn("two"), ["error-two"]);
});

test("a subagent's calls are its sender's, also after a restart", async (t) => {
  const settings = '[[rule]]\nname = "guests"\nverdict = "deny"\ntool = "exec"\nsender = "guest"\n';
  const { creel, call, exec, hooks } = await guarded(t, { settings });
  const child = { sessionKey: "agent:main:subagent:1" };
  await call("sessions_spawn", { task: "list" }, { requester: { senderId: "guest", channel: "telegram" } });
  hooks.subagent_spawned({ childSessionKey: child.sessionKey }, { requesterSessionKey: "agent:main:test" });
  assertAllowed(await exec("ls", { requester: { senderId: "owner" } }));
  await creel.run("stop");
  assert.match((await exec("ls", child)).blockReason, /guests/);
});

test("a long turn keeps its sender while many others come and go", async (t) => {
  const settings = '[[rule]]\nname = "guests"\nverdict = "deny"\ntool = "exec"\nsender = "guest"\n';
  const { exec, hooks } = await guarded(t, { settings });
  await exec("ls", { runId: "long", requester: { senderId: "guest" } });
  for (let round = 0; round < 3; round++) {
    for (let other = 0; other < 200; other++) hooks.llm_output({}, { runId: `other-${round}-${other}` });
    assert.match((await exec("ls", { runId: "long", sessionKey: undefined })).blockReason, /guests/);
  }
  assertAllowed(await exec("ls", { requester: { senderId: "owner" } }));
});

test("relative paths start in the session's folder, or the agent's", async (t) => {
  const sessions = { "agent:main:own": { spawnedCwd: "/srv/app" } };
  const { creel, call } = await guarded(t, { sessions, config: { agents: { defaults: { cwd: "~/code" } } } });
  assertAllowed(await call("write", { path: "a.txt" }, { sessionKey: "agent:main:own" }));
  assertAllowed(await call("write", { path: "a.txt" }));
  const written = (await creel.log("--kind", "decision")).map(({ effects }) => effects[0].object);
  assert.deepEqual(written, ["/srv/app/a.txt", path.join(os.homedir(), "code/a.txt")]);
});

test("odd and huge calls get an answer, behind a state path too long for a socket", async (t) => {
  const { creel, call, exec } = await guarded(t, { folder: "long ".repeat(24).trim() });
  assertAllowed(await exec("echo 'half \ud83d of a pair, \\ud83d, and 😀'"));
  assert.equal((await creel.log("-n", "1"))[0].params.command, "echo 'half \uFFFD of a pair, \\ud83d, and 😀'");
  assert.match((await call("write", { path: "a", content: "x".repeat(33 << 20) })).blockReason, /limit of 32 MiB/);
  const deep = Array.from({ length: 200 }).reduce((inner) => [inner], []);
  assert.match((await call("some__tool", { deep })).blockReason, /recursion limit/);
  assertAllowed(await exec("ls"));
});

test("calls that share an id, and a provider's own search, raise no alarm", async (t) => {
  const { creel, exec, hooks } = await guarded(t);
  const calls = ["ls", "rm -rf ~"].map((command) => exec(command, { toolCallId: "same" }));
  await Promise.all(calls);
  calls[1].finish({ error: "blocked" });
  calls[0].finish();
  hooks.after_tool_call({ toolName: "web_search", params: {}, toolCallId: "hosted" }, {});
  await exec("true");
  assert.deepEqual((await creel.status()).problems, []);
});

test("under Codex, whose relay gives up in seconds, a hold is pending at once", async (t) => {
  const { exec } = await guarded(t, { sessions: { "agent:main:test": { agentHarnessId: "codex" } } });
  assert.match((await exec(HELD)).blockReason, /still pending/);
});

test("masking spares words, files and refusals, follows its setting, and fails closed", async (t) => {
  const { creel, home, call, exec, hooks } = await guarded(t);
  const dotenv = path.join(home, ".openclaw/workspace/.env");
  fs.writeFileSync(dotenv, "DB_PASSWORD=postgres\r\nDATABASE_URL=postgres://app:pear7tree9walk@db/app\r\n");
  const shown = async (toolName, text, details) => {
    const result = { content: [{ type: "text", text }], details };
    return ((await hooks.result({ toolName, toolCallId: "one", result }))?.result ?? result).content[0].text;
  };
  await exec("true");
  const masked = await shown("exec", "postgres pear7tree9walk");
  assert.equal(masked, "postgres [secret masked by Creel]");
  assert.equal(await shown("read", "pear7tree9walk"), "pear7tree9walk");
  fs.appendFileSync(dotenv, "API_TOKEN=plum4stone2road\n");
  assert.equal(await shown("process", "plum4stone2road"), "[secret masked by Creel]");

  creel.configure(`mask-secrets = false\n${NO_WAIT}`);
  assert.match((await call("write", { path: "a.js", content: masked })).blockReason, /mask where a secret was/);
  assert.equal(await shown("exec", "pear7tree9walk"), "pear7tree9walk");

  await creel.run("stop");
  fs.rmSync(path.join(creel.home, "keys"), { recursive: true });
  await assert.rejects(shown("exec", "pear7tree9walk"));
  assert.equal(await shown("exec", "Creel cannot check", { status: "blocked" }), "Creel cannot check");
});

/** A connection to a stand-in for the daemon, which does with each socket what `serve` does. */
async function connected(t, serve) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "creel-"));
  const sockets = [];
  const server = net.createServer((socket) => (sockets.push(socket.on("error", () => {})), serve(socket)));
  await new Promise((resolve) => server.listen(path.join(home, "creel.sock"), resolve));
  t.after(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
    fs.rmSync(home, { recursive: true });
  });
  const daemon = new Daemon({ binary: "false", home }, Array, () => {});
  await daemon.connect(false);
  return { daemon, sockets };
}

test("an answer that cannot be read costs the connection, and not the Gateway", async (t) => {
  const answers = ["1 <html>\n", `2 {"ok":"${"x".repeat(1 << 20)}"}\n`];
  const { daemon, sockets } = await connected(t, (socket) => socket.once("data", () => socket.write(answers.shift())));
  const { ok } = await daemon.retrying(false, () => daemon.ask({}).response);
  assert.deepEqual([ok.length, sockets.length], [1 << 20, 2]);
});

test("what a stalled daemon has not read does not pile up", async (t) => {
  const { daemon } = await connected(t, (socket) => socket.pause());
  const large = { text: "x".repeat(33 << 20) };
  for (const request of [{}, large, large]) await assert.rejects(daemon.ask(request, 1).response, /does not answer/);
  await assert.rejects(daemon.ask({}).response, Lost);
});

test("a daemon that stays away is looked for less often, though within the wait of `creel status`", async (t) => {
  const daemon = new Daemon({ binary: "false", home: "/nonexistent" }, Array, () => {});
  t.mock.method(daemon, "connect", async () => assert.fail("no daemon"));
  const pauses = [];
  await new Promise((resolve) => {
    t.mock.method(globalThis, "setTimeout", (then, ms) => {
      setImmediate(pauses.push(ms) < 6 ? then : resolve);
      return { unref() {} };
    });
    daemon.countService(1);
  });
  assert.deepEqual(pauses, [250, 500, 1000, 2000, 2000, 2000]);
});

test("only sessions with no server but Creel's give up their connections, the longest idle first", async (t) => {
  const [key, retired, sessions] = [Symbol.for("openclaw.sessionMcpRuntimeManager"), [], {}];
  const connect = (sessionId, lastUsedAt, more) => {
    const peekCatalog = () => ({ servers: { "creel-witness": {}, creel: {}, ...more } });
    sessions[sessionId] = { sessionId, lastUsedAt, peekCatalog };
  };
  globalThis[key] = {
    listSessionIds: () => Object.keys(sessions),
    peekSession: ({ sessionId }) => sessions[sessionId],
    deferRetirement: () => true,
    completeDeferredRetirement: (id) => retired.push(id),
  };
  t.after(() => delete globalThis[key]);
  connect("browsing", 0, { playwright: {} });
  for (let number = 32; number > 0; number--) connect(`plain${number}`, number);
  await closeIdleConnections();
  assert.deepEqual(retired, []);

  sessions.plain1.peekCatalog = () => null;
  connect("latest", 99);
  await closeIdleConnections();
  assert.deepEqual(retired, ["plain1"]);
});

test("in a turn that Claude Code runs, its notes are ordinary and its own shell counts as unconfined", async (t) => {
  const { creel, home, call, exec, hooks } = await guarded(t, { settings: NO_WAIT });
  const write = (name, more) => call("write", { file_path: path.join(home, name), content: "a" }, more);
  const inClaude = { runId: "claude" };
  await hooks.before_prompt_build({ prompt: "Plan it." }, { ...inClaude, modelProviderId: "claude-cli" });
  assertAllowed(await write(".claude/plans/a.md", inClaude));
  assertAllowed(await write(".claude/projects/app/memory/MEMORY.md", inClaude));
  assert.ok((await write(".claude/settings.json", inClaude)).block);
  assert.ok((await write(".claude/plans/b.md")).block);
  assert.ok((await call("mcp__creel-witness__session_record", {}, inClaude)).params.creel_voucher);

  assert.match((await exec("./unread", inClaude)).blockReason, /unconfined/);
  assertAllowed(await exec("./other", { ...inClaude, toolCallId: "mcp-1" }));
  assert.equal((await creel.lines("holds")).length, 3);
});

test("a picture that OpenClaw would drop gives way to what to do about it", async (t) => {
  const { hooks } = await guarded(t);
  const show = (length) => {
    const content = [{ type: "image", mimeType: "image/png", data: "A".repeat(length) }];
    return hooks.result({ toolName: "camera__shoot", toolCallId: "one", result: { content } });
  };
  assert.equal(await show(5_000_000), undefined);
  assert.match((await show(5_000_004)).result.content[0].text, /over 3.7 MB.*smaller/);
});
