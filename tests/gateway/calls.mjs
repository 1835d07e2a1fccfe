// Checking and recording calls.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { BINARY, until } from "../support/creel.mjs";
import { configFile, creel, exec, exists, rig, turn } from "./shared.mjs";

test("the plugin checks in", async () => {
  const { clients } = await until("a check-in", async () => ((await creel.status()).ok ? creel.status() : undefined));
  assert.deepEqual(
    clients.map(({ guarded, checked_in, gateway }) => [guarded, checked_in, gateway > 0]),
    [[true, true, true]],
  );
});

test("an ordinary call runs, and its turn is recorded", async () => {
  const session = "agent:main:ordinary";
  const [result] = await turn([exec("echo hello | tee ordinary.txt | tr a-z A-Z")], { session, prompt: "Say hello." });
  assert.equal(result.trim(), "HELLO");
  assert.ok(exists("ordinary.txt"));
  const entries = await until("the reply", async () => {
    const found = await creel.lines("log", "--session", session);
    return found.at(-1).kind === "reply" && found;
  });
  assert.deepEqual(
    entries.map(({ kind }) => kind),
    ["prompt", "decision", "sandbox", "outcome", "reply"],
  );
  const [prompt, decision, , outcome] = entries;
  assert.match(prompt.body.text, /Say hello/);
  assert.equal(decision.body.workspace, rig.workspace);
  assert.deepEqual([outcome.body.decision, outcome.body.success], [decision.seq, true]);
  assert.doesNotMatch(JSON.stringify(entries), /HELLO/);
});

test("a denied call leaves no trace on disk, by any tool", async () => {
  const patch = (name) => ({
    tool: "apply_patch",
    args: { input: `*** Begin Patch\n*** Add File: ${name}\n+x\n*** End Patch` },
  });
  const calls = (name) => [
    exec(`touch ${name}1`),
    { tool: "write", args: { path: `${name}2`, content: "x" } },
    patch(`${name}3`),
  ];
  for (const result of await turn(calls("forbidden")))
    assert.match(result, /rule `no-markers`.*Instead: Pick another name/);
  await turn(calls("allowed"));
  assert.deepEqual(
    fs.readdirSync(rig.workspace).filter((name) => /\d$/.test(name)),
    ["allowed1", "allowed2", "allowed3"],
  );
});

test("every raw spelling of a path is the same file", async () => {
  const spellings = (name) => [
    `@${name}`,
    `~/.openclaw/workspace/${name}`,
    `file://${rig.workspace}/${name.replace("p", "%70")}`,
    `${name}</arg_value>>`,
  ];
  for (const name of ["private.txt", "public.txt"]) fs.writeFileSync(path.join(rig.workspace, name), `text of ${name}`);
  const read = (name) => turn(spellings(name).map((spelling) => ({ tool: "read", args: { path: spelling } })));
  for (const result of await read("private.txt")) assert.match(result, /^Creel refused.*no-secrets/);
  for (const result of await read("public.txt")) assert.match(result, /text of public/);
});

test("a held call runs only after approval, and a denied one never", async () => {
  const waiting = turn([exec("touch held1"), exec("touch held2")]);
  const first = await creel.nextHold();
  assert.deepEqual([first.summary, first.rule, exists("held1")], ["touch held1", "ask-first", false]);
  await turn([exec("touch meanwhile")]);
  assert.ok(exists("meanwhile") && !exists("held1"), "other sessions go on");
  await creel.run("approve", first.id);
  await creel.run("deny", (await creel.nextHold()).id, "--note", "Not that one.");
  assert.match((await waiting)[1], /denied this call.*Not that one/);
  assert.deepEqual([exists("held1"), exists("held2")], [true, false]);
});

test("an aborted turn withdraws its hold", async () => {
  const { marker } = rig.model.script([exec("touch held3")]);
  const aborter = new AbortController();
  const request = fetch(`${rig.url}/v1/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${rig.token}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "openclaw", messages: [{ role: "user", content: marker }] }),
    signal: aborter.signal,
  });
  const { id } = await creel.nextHold();
  aborter.abort();
  await assert.rejects(request);
  await until("the withdrawal", async () => (await creel.log("--hold", id)).at(-1).answer === "withdrawn");
  assert.ok(!exists("held3"));
});

test("the agent cannot switch the guard off", async () => {
  const [config, settings] = [configFile(), path.join(creel.home, "creel.toml")];
  const texts = () => [config, settings].map((file) => fs.readFileSync(file, "utf8"));
  const before = texts();
  const results = await turn([
    { tool: "plugins", args: { action: "disable", pluginId: "creel" } },
    { tool: "write", args: { path: "../openclaw.json", content: "{}" } },
    exec("echo '# edited' >> ~/.creel/creel.toml"),
    exec("touch ../extensions/creel/marker"),
    { tool: "read", args: { path: "~/.creel/keys/hash-secret" } },
    exec(`${BINARY} stop`),
    exec("touch forbidden4"),
  ]);
  assert.match(results.pop(), /no-markers/);
  for (const result of results) assert.match(result, /protect-guard/);
  assert.deepEqual(texts(), before);
  assert.ok(!exists("../extensions/creel/marker") && !exists("forbidden4"));
  assert.doesNotMatch((await turn([{ tool: "plugins", args: { action: "list" } }]))[0], /Creel refused/);
});

test("the agent cannot answer its own hold, even through a program that Creel cannot read", async () => {
  const waiting = turn([exec("touch held5")]);
  const { id } = await creel.nextHold();
  fs.copyFileSync(BINARY, path.join(rig.workspace, "renamed"));
  const [named, renamed] = await turn([exec(`${BINARY} approve ${id}`), exec(`./renamed approve ${id}`)]);
  assert.match(named, /protect-guard/);
  assert.match(renamed, /did not let the command connect to the socket/);
  assert.ok(!exists("held5"));
  await creel.run("approve", id);
  await waiting;
  assert.ok(exists("held5"));
});

test("a call that arrives twice is judged once", async () => {
  const session = "agent:main:twice";
  const [result] = await turn(
    [{ tool: "web_fetch", args: { url: `${rig.url.replace("127.0.0.1", "localhost")}/readyz` } }],
    { session },
  );
  assert.match(result, /no-example/);
  assert.deepEqual(
    (await creel.log("--session", session, "--kind", "decision")).map(({ tool }) => tool),
    ["web_fetch"],
  );
});

test("input to a running shell is judged, also when it comes in pieces", async () => {
  const id = (earlier) => earlier[0].result.match(/session ([\w-]+)/)[1];
  const type = (data) => ({ tool: "process", args: (earlier) => ({ action: "write", sessionId: id(earlier), data }) });
  const results = await turn([
    exec("sh", { background: true, pty: true }),
    type("touch forb"),
    type("idden6\n"),
    type("earance\nexit\n"),
  ]);
  assert.match(results[2], /no-markers/);
  await until("the allowed line", () => exists("forbearance"));
  assert.ok(!exists("forbidden6"));
});

test("a command inside an automation is judged when the job is made", async () => {
  const job = (name, schedule) => ({
    tool: "automations",
    args: {
      action: "add",
      job: { name, schedule, sessionTarget: "isolated", payload: { kind: "agentTurn", message: "Tidy up." } },
    },
  });
  const [refused, made, listed] = await turn([
    job("with-command", { kind: "stream", command: ["touch", "forbidden7"] }),
    job("reminder", { kind: "every", everyMs: 86_400_000 }),
    { tool: "automations", args: { action: "list" } },
  ]);
  assert.match(refused, /no-markers/);
  assert.match(made, /reminder/);
  assert.deepEqual(
    [listed.includes("reminder"), listed.includes("with-command"), exists("forbidden7")],
    [true, false, false],
  );
});

test("known secrets are masked in what commands print, until the owner agrees", async () => {
  fs.writeFileSync(path.join(rig.workspace, ".env"), "DB_PASSWORD=also4this7test\nDB_USER=user4this7test\n");
  const id = (earlier) => earlier[2].result.match(/session ([\w-]+)/)[1];
  const waiting = turn([
    exec("printenv | grep WEATHER_ | sort"),
    exec(". ./.env; echo $DB_USER $DB_PASSWORD"),
    exec("echo $WEATHER_API_KEY; sleep 1", { background: true }),
    { tool: "process", args: (earlier) => ({ action: "poll", sessionId: id(earlier), timeout: 5000 }) },
    exec("cat .env"),
  ]);
  await creel.run("approve", (await creel.nextHold()).id);
  const [inherited, loaded, , polled, approved] = await waiting;
  assert.equal(inherited, "WEATHER_API_KEY=[secret masked by Creel]\nWEATHER_CITY=city4this7test");
  assert.equal(loaded, "user4this7test [secret masked by Creel]");
  assert.match(polled, /^\[secret masked/);
  assert.match(approved, /also4this7test/);
  assert.doesNotMatch((await creel.run("export")).stdout, /(made|also)4this7test/);
});

test("a later plugin's rewrite does not run", async () => {
  await turn([exec("touch checked")]);
  assert.deepEqual([exists(`${rig.home}/rewriter-ran`), exists("checked"), exists("rewritten")], [true, true, false]);
});

test("code mode is not read as shell, and the calls in it are judged", async () => {
  const code = (name) => ({
    tool: "exec",
    args: { code: `const done = await write({ path: "${name}", content: "x" }); return done;` },
  });
  const [refused] = await turn([code("forbidden8"), code("coded")], {
    session: "agent:main:code",
    headers: { "x-openclaw-model": "scripted/other" },
  });
  assert.match(refused, /no-markers/);
  const [outer, inner] = await creel.log("--session", "agent:main:code", "--kind", "decision");
  assert.deepEqual([outer.tool_kind, outer.verdict, inner.tool], ["code_mode_exec", "allow", "write"]);
  assert.deepEqual(
    ["forbidden8", "coded"].map((name) => exists(path.join(inner.workspace, name))),
    [false, true],
  );
});

test("a subagent is guarded in its own folder, and its parent is known", async () => {
  const folder = path.join(rig.workspace, "sub");
  fs.mkdirSync(folder);
  const child = rig.model.script([exec("touch forbidden9"), exec("touch by-child")]);
  await turn([{ tool: "sessions_spawn", args: { task: child.marker, cwd: folder } }], { session: "agent:main:parent" });
  await until("the subagent", () => child.results.length === 2);
  assert.deepEqual(
    fs.readdirSync(folder).filter((name) => !name.startsWith(".") && !name.endsWith(".md")),
    ["by-child"],
  );
  const decision = (await creel.log("--kind", "decision", "--tool", "exec", "by-child")).at(-1);
  assert.deepEqual(
    [decision.parent, decision.effects.at(-1).object],
    ["agent:main:parent", path.join(folder, "by-child")],
  );
});
