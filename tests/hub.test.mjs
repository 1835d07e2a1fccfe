// A team: PostgreSQL, two replicas and three real daemons. The tests follow one another.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launch, newPage } from "./support/browser.mjs";
import { OWNER, startConversations } from "./support/conversations.mjs";
import { Creel, until } from "./support/creel.mjs";
import { Journal, crash, detach, ended } from "./support/helpers.mjs";
import { Team, connectTo } from "./support/team.mjs";

const RULES = `
[[rule]]
name = "team-only"
verdict = "ask"
route = "team"
command = "touch"

[[rule]]
name = "no-mkdir"
verdict = "deny"
command = "mkdir"
`;
const BASE = "holds.wait = '40s'\ncontainment = { max-calls = 0, max-identical-calls = 0 }\nmessaging.enabled = true\n";
const PROFILE = `${BASE}team.peers = ["default"]\n${RULES}`;

const team = new Team();
const machines = [];
let [desk, shed, loft] = [];

function machine() {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "creel-")));
  for (const folder of ["project", ".openclaw"]) fs.mkdirSync(path.join(home, folder));
  const creel = new Creel({ HOME: home, PATH: "/usr/bin:/bin" });
  creel.exec = (...words) => creel.run("run", "--workspace", path.join(home, "project"), "--", ...words);
  creel.file = (name) => path.join(home, "project", name);
  machines.push(creel);
  return creel;
}

async function join(name, position, creel = machine()) {
  assert.equal((await creel.run("setup", "--no-service")).code, 0);
  creel.line = await team.openLine(position);
  creel.joined = await creel.run("join", await team.hub("invite", "--url", creel.line.url), "--name", name);
  assert.equal(creel.joined.code, 0, creel.joined.stderr);
  return Object.assign(creel, { name });
}

const membership = (creel) => JSON.parse(fs.readFileSync(path.join(creel.home, "hub.json"), "utf8"));
const verdict = async (creel, command) =>
  (await creel.lines("check", "--workspace", creel.file(""), command))[0].verdict;
const nextHold = () => until("a hold at the hub", async () => (await team.lines("holds"))[0]);

async function spread(text, ...hosts) {
  const version = await team.setProfile(text);
  for (const host of hosts.length > 0 ? hosts : [desk, shed, loft])
    await until("the profile", async () => (await team.host(host.name)).profile_version === version);
  return version;
}

/** Waits until the hub has every entry since the host joined, each once. */
async function assertMirrored(creel) {
  const hashes = (entries) => entries.map(({ seq, leaf_hash }) => `${seq} ${leaf_hash}`);
  const own = (await creel.lines("export")).filter(({ seq }) => seq >= membership(creel).first);
  await until("the hub to catch up", async () => (await team.host(creel.name)).entries > own.at(-1).seq);
  const copied = (await team.lines("log", creel.name)).filter(({ seq }) => seq <= own.at(-1).seq);
  assert.deepEqual(hashes(copied), hashes(own));
  return copied;
}

function post(route, token, body) {
  const headers = { authorization: `Bearer ${token}` };
  const text = body instanceof URLSearchParams ? body : JSON.stringify(body);
  return fetch(`${team.replicas[0].url}${route}`, { method: "POST", headers, body: text });
}

before(async () => {
  await team.startDatabase();
  await Promise.all([team.startReplica(), team.startReplica()]);
  desk = machine();
  await desk.run("start");
  await desk.exec("echo", "before-joining");
  [desk, shed, loft] = [await join("desk", 0, desk), await join("shed", 1), await join("loft", 0)];
});

after(async () => {
  for (const creel of machines) {
    await creel.run("stop");
    fs.rmSync(creel.env.HOME, { recursive: true });
  }
  await team.close();
});

test("an invite counts once and for a time, and joining shows what will leave", async () => {
  assert.match(desk.joined.stdout, /leaves the machine[^]*envelope[^]*Each call[^]*Joined as `desk`/);
  assert.doesNotMatch(desk.joined.stdout, /Prompts/);
  const [other, url] = [machine(), team.replicas[0].url];
  const refusal = async (...args) => (await other.run("join", ...args)).stderr;
  const invite = await team.hub("invite", "--url", url);
  assert.match(await refusal(invite.slice(0, -9)), /not a whole invite/);
  assert.match(await refusal(invite, "--name", "desk"), /has a host `desk` already/);
  const words = Buffer.from(invite.slice(13), "base64url").toString().split(" ");
  const foreign = [...words.slice(0, 2), (await desk.run("key", "show")).stdout.trim()].join(" ");
  assert.match(
    await refusal(`creel-invite-${Buffer.from(foreign).toString("base64url")}`),
    /not signed with the hub's key/,
  );
  assert.equal((await other.run("join", invite.replace(/.{70}/g, "$&\r\n"), "--name", "guest")).code, 0);
  assert.match(await refusal(invite), /run `creel leave` first/);
  assert.equal((await other.run("leave")).code, 0);
  assert.equal((await team.host("guest")).state, "left");
  assert.deepEqual(
    (await other.log("--kind", "hub")).map(({ action }) => action),
    ["joined", "left"],
  );
  assert.match(await refusal(invite, "--name", "again"), /has been used/);
  const brief = await team.hub("invite", "--url", url, "--expires", "50ms");
  await sleep(100);
  assert.match(await refusal(brief, "--name", "late"), /has expired/);
});

test("off loopback there is TLS, or nothing", async () => {
  await assert.rejects(team.hub("serve", "--listen", "0.0.0.0:0"), /needs TLS/);
  await assert.rejects(team.hub("invite", "--url", "http://hub.example.com"), /only for loopback/);
  const [creel, key] = [machine(), "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"];
  const script = `openssl req -x509 ${key} -keyout ca.key -out ca.pem -subj /CN=authority
    openssl req ${key} -keyout own.key -out own.csr -subj /CN=localhost; echo subjectAltName=DNS:localhost > names
    openssl x509 -req -in own.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out own.pem`;
  execFileSync("sh", ["-ec", script], { cwd: creel.file(""), stdio: "ignore" });
  const files = ["--tls-cert", creel.file("own.pem"), "--tls-key", creel.file("own.key")];
  const replica = await team.startReplica(...files, "--url", "https://localhost");
  team.replicas.pop();
  const invite = await team.hub("invite", "--url", `https://localhost:${replica.port}`, "--name", "far");
  assert.match((await creel.run("join", invite)).stderr, /certificate.*--ca-file/);
  assert.equal((await creel.run("join", invite, "--ca-file", creel.file("ca.pem"))).code, 0);
  await until("its entries", async () => (await creel.status()).hub.witnessed);
  await team.killReplica(replica);
  assert.match((await creel.run("leave")).stderr, /cannot reach the hub.*--force/);
  assert.equal((await creel.run("leave", "--force")).code, 0);
  await team.hub("revoke", "far");
});

test("a profile reaches every host, whose own rules only tighten it", async () => {
  await assert.rejects(team.setProfile('[[rule]]\nname = "a"\nverdict = "dney"'), /profile:3:.*dney/);
  await assert.rejects(team.setProfile('listen = "127.0.0.1:1"'), /each host's own/);
  await assert.rejects(team.setProfile('team.peers = ["defualt"]', "new"), /team\.peers.*no group `defualt`/);
  assert.equal((await team.lines("profile")).length, 1);
  await team.setProfile('team.peers = ["default", "new", "*"]', "new");
  assert.equal((await desk.exec("mkdir", desk.file("before"))).code, 0);
  await spread(`\uFEFF${PROFILE.replaceAll("\n", "\r\n")}`);
  shed.configure(`mode = "observe"\n[[rule]]\nname = "mine"\nverdict = "allow"\ncommand = "mkdir"\n
    [[rule]]\nname = "no-date"\nverdict = "deny"\ncommand = "date"\n`);
  for (const host of [desk, shed, loft]) {
    assert.match((await host.exec("mkdir", host.file("after"))).stderr, /no-mkdir/);
    assert.ok(!fs.existsSync(host.file("after")));
    await until("a guarded host", async () => (await team.host(host.name)).guarded);
  }
  assert.deepEqual([await verdict(shed, "date"), await verdict(desk, "date")], ["deny", "allow"]);

  // Neither a broken file of its own nor an edited profile frees a host.
  loft.configure("mode = ");
  await spread(`${PROFILE}\n[[rule]]\nname = "no-id"\nverdict = "deny"\ncommand = "id"\n`);
  assert.match((await loft.exec("id")).stderr, /no-id/);
  assert.equal((await team.host("loft")).guarded, false);
  loft.configure("");
  const [file, signed] = [path.join(loft.home, "hub.json"), membership(loft)];
  fs.writeFileSync(file, JSON.stringify({ ...signed, profile: { ...signed.profile, text: "" } }));
  assert.match((await loft.exec("id")).stderr, /no-id/);
  assert.match((await loft.status()).problems.join(), /not as the hub signed it/);
  fs.writeFileSync(file, JSON.stringify(signed));

  await team.setProfile("", "lax");
  await spread(PROFILE);
  await team.hub("move", "loft", "lax");
  await until("the older profile of its new group", async () => (await verdict(loft, "mkdir a")) === "allow");
  await team.hub("move", "loft", "default");
  await until("the move back", async () => (await verdict(loft, "mkdir a")) === "deny");
});

test("a replayed answer of the hub's takes no profile back", async (t) => {
  const [own, nonce] = [membership(loft), "0".repeat(32)];
  const recorded = await (await post("/hub/v1/orders", own.token, { nonce, version: 0 })).text();
  assert.match(recorded, /no-mkdir/);
  const version = await spread(`${PROFILE}# newer\n`);
  const replayer = http.createServer((request, response) => request.resume().on("end", () => response.end(recorded)));
  await once(replayer.listen(0, "127.0.0.1"), "listening");
  const creel = machine();
  t.after(() => creel.run("stop").then(() => replayer.close()));
  const url = `http://127.0.0.1:${replayer.address().port}`;
  fs.writeFileSync(path.join(creel.home, "hub.json"), JSON.stringify({ ...membership(loft), url }));
  await creel.run("start");
  await until("its refusal", async () => /not signed with the hub's key/.test((await creel.status()).hub.delay));
  assert.equal(membership(creel).profile.version, version);
});

test("a hold for the team is answered at the hub, once, and not on its host", async () => {
  const running = shed.exec("touch", shed.file("approved"));
  const { id } = await nextHold();
  assert.match((await shed.run("approve", id.split("@")[0])).stderr, /only an approver at the hub/);
  assert.ok(!fs.existsSync(shed.file("approved")));
  const answers = await Promise.all([0, 1].map(() => team.admin.run("hub", "approve", id)));
  assert.deepEqual(answers.map(({ code }) => code).sort(), [0, 2]);
  assert.equal((await running).code, 0);
  assert.ok(fs.existsSync(shed.file("approved")));
  assert.equal((await shed.log("--kind", "answer")).at(-1).via, "hub");

  desk.line.cut();
  const waiting = desk.exec("touch", desk.file("denied"));
  await desk.nextHold();
  assert.equal((await desk.exec("echo", "alone")).stdout, "alone\n");
  await until("a note", async () => /cannot reach the hub/.test((await desk.status()).notes.join()));
  desk.line.cut(false);
  await team.hub("deny", (await nextHold()).id, "--note", "Not today.");
  assert.match((await waiting).stderr, /Not today/);
  assert.ok(!fs.existsSync(desk.file("denied")));
});

test("what was approved on a host does not stand for the team's approval, once the profile asks for that", async () => {
  const rule = (route) =>
    `${PROFILE}\n[[rule]]\nname = "dates"\nverdict = "ask"\nroute = "${route}"\ncommand = "date"\n`;
  await spread(rule("conversation"));
  const socket = await connectTo(desk);
  const first = socket.exec("date");
  await desk.run("approve", (await desk.nextHold()).id, "--session");
  assert.ok((await first).permit && (await socket.exec("date")).permit);
  await spread(rule("team"));
  const asked = socket.exec("date");
  await team.hub(
    "approve",
    (await until("the team's hold", async () => (await team.lines("holds")).find(({ route }) => route === "team"))).id,
    "--session",
  );
  assert.ok((await asked).permit && (await socket.exec("date")).permit);
  socket.close();
  await spread(PROFILE);
});

test("a quarantine stops a host's commands, outlasts its daemon, and is the hub's to lift", async () => {
  const running = loft.exec("sh", "-c", `echo > ${loft.file("started")}; sleep 60; echo > ${loft.file("finished")}`);
  await until("the command", () => fs.existsSync(loft.file("started")));
  await team.hub("quarantine", "loft", "--reason", "A drill.");
  await running;
  assert.ok(!fs.existsSync(loft.file("finished")));
  assert.match((await loft.run("quarantine", "--lift")).stderr, /only an admin at the hub.*A drill/);
  await crash(loft);
  await loft.run("start");
  assert.notEqual((await loft.exec("cp", loft.file("started"), loft.file("copy"))).code, 0);
  assert.ok(!fs.existsSync(loft.file("copy")));
  assert.equal((await desk.exec("echo", "free")).stdout, "free\n");
  await team.hub("quarantine", "--all", "--lift");
  await until("the lifting", async () => (await loft.exec("cp", loft.file("started"), loft.file("copy"))).code === 0);
});

test("a task goes to another host's helper, if its profile takes it, and can be cancelled", async () => {
  const journal = (shed.journal = new Journal(shed.env.HOME));
  shed.configure(journal.helper());
  await spread(`${BASE}${RULES}`);
  assert.match((await desk.run("dispatch", "aide@shed", "say never")).stderr, /takes no tasks.*team\.peers/);
  await spread(PROFILE);
  assert.equal((await desk.run("dispatch", "aide@shed", "say pears")).stdout, "pears\n");
  assert.deepEqual(
    (await loft.lines("helpers")).map(({ role, host, state }) => [role, host, state]),
    [["aide", "shed", "alive"]],
  );
  assert.match((await desk.run("dispatch", "cook@shed", "say never")).stderr, /no helper `cook`/);
  assert.match((await desk.run("dispatch", "aide@barn", "say never")).stderr, /no host `barn`/);

  shed.configure(`${journal.helper()}[[rule]]\nname = "ask-first"\nverdict = "ask"\ntool = "creel_dispatch"\n`);
  assert.match((await desk.run("dispatch", "aide@shed", "say never")).stderr, /ask-first/);
  shed.configure(journal.helper());

  const resume = journal.stall("prompt");
  const id = await detach(desk, "aide@shed", "say slow");
  await journal.reach("prompt", 2);
  // A third host can neither answer for the helper nor call it off.
  const forge = (to, letter) => post("/hub/v1/letters", membership(loft).token, { to, letter });
  assert.equal((await forge("desk", { reply: { id, state: "done", reply: "forged" } })).status, 409);
  assert.equal((await forge("shed", { cancel: { id } })).status, 409);
  assert.deepEqual([(await desk.lines("tasks")).at(-1).state, journal.of("cancel")], ["running", []]);
  await desk.run("tasks", "cancel", id);
  await journal.reach("cancel");
  resume();
  assert.deepEqual(journal.prompts, ["say pears", "say slow"]);
});

test("an agent's message to another host is held, and arrives once, untrusted", async (t) => {
  const sender = await startConversations(t, 'holds.wait = "0s"\n');
  await join("study", 1, sender.creel);
  const recipient = await startConversations(t);
  await join("porch", 0, recipient.creel);
  t.after(() => Promise.all(["study", "porch"].map((name) => team.hub("revoke", name))));
  await recipient.say(OWNER, "Hello.");
  const send = (to) => sender.ask(OWNER, "creel_send_message", { host: "porch", to, text: "The pears are ripe." });
  const approved = async (to) => {
    await assert.rejects(send(to), /foreign-message/);
    await sender.creel.run("approve", (await sender.creel.nextHold()).id);
    return (await send(to)).id;
  };
  const reaches = (id, state) =>
    until(state, async () => (await sender.ask(OWNER, "creel_message_status", { id })).state === state);
  const id = await approved(OWNER.session);
  const ahead = await until("the message", () => recipient.say(OWNER, "Anything?"));
  assert.match(ahead, /main on study.*pears are ripe.*"untrusted":true/);
  assert.equal(await recipient.say(OWNER, "More?"), undefined);
  await reaches(id, "delivered");
  await reaches(await approved("agent:main:nobody"), "refused");
});

test("bodies go only as far as the profile says, and an erasure follows them", async () => {
  const socket = await connectTo(desk);
  const work = async (word) => {
    await socket.ask({ prompt: { session: "agent:main:main", text: `Find the ${word}-prompt.` } });
    await socket.exec(`echo ${word}-call`);
    await assertMirrored(desk);
  };
  const found = async (text) => (await team.lines("search", text)).map(({ host, kind }) => `${host} ${kind}`);
  desk.line.keeps = true;
  await work("usual");
  await spread(`team.share = "envelopes"\n${PROFILE}`);
  await work("least");
  await spread(`team.share = "conversations"\n${PROFILE}`);
  await work("most");
  socket.close();
  assert.deepEqual(
    [...new Set(desk.line.heard.match(/\w+-(prompt|call)\b/g))].filter((word) => word !== "identical-call"),
    ["usual-call", "most-prompt", "most-call"],
  );
  desk.line.keeps = false;
  assert.deepEqual(
    [await found("MOST-prompt"), await found("usual-call"), await found("before-joining")],
    [["desk prompt"], ["desk decision"], []],
  );
  await desk.run("erase", "--session", "agent:main:main");
  await assertMirrored(desk);
  assert.deepEqual(await found("most-prompt"), []);
});

test("a killed replica, a crash of PostgreSQL and a cut line, under load, lose and double nothing", async (t) => {
  const streamed = [];
  let fails = 1;
  const collector = http.createServer(async (request, response) => {
    const { resourceLogs } = JSON.parse(Buffer.concat(await request.toArray()));
    if (fails-- > 0) return response.writeHead(503).end();
    assert.deepEqual([request.url, request.headers["x-team"]], ["/v1/logs", "a=b"]);
    streamed.push(...resourceLogs.flatMap(({ scopeLogs }) => scopeLogs[0].logRecords));
    response.end("{}");
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  t.after(() => collector.close().closeAllConnections());
  await team.hub("stream", `http://127.0.0.1:${collector.address().port}`, "--header", "X-Team=a=b");

  let isLoaded = true;
  const [hosts, tasks] = [[desk, shed, loft], []];
  const load = hosts.map(async (creel) => {
    const [socket, commands] = [await connectTo(creel), []];
    while (isLoaded) {
      commands.push(`echo load-${creel.name}-${commands.length}`);
      assert.ok((await socket.exec(commands.at(-1))).permit, "no call waits for the hub");
      await sleep(5);
    }
    socket.close();
    return commands;
  });
  const faults = [
    () => team.killReplica(team.replicas[0]),
    () => team.startReplica(),
    () => team.crashDatabase(),
    () => team.startDatabase(),
    () => shed.line.cut(),
    () => team.killReplica(team.replicas[0]),
    () => team.startReplica(),
    () => shed.line.cut(false),
  ];
  for (const fault of faults) {
    tasks.push(await detach(desk, "aide@shed", `say task-${tasks.length}`));
    await fault();
    await sleep(1200);
  }
  isLoaded = false;
  const commands = await Promise.all(load);
  for (const [index, id] of tasks.entries()) assert.equal((await ended(desk, id)).reply, `task-${index}`);
  assert.deepEqual(
    shed.journal.prompts.slice(2).sort(),
    tasks.map((_, index) => `say task-${index}`),
  );
  for (const [index, creel] of hosts.entries()) {
    const copied = (await assertMirrored(creel)).filter(({ body }) => body?.params?.command?.startsWith("echo load"));
    assert.deepEqual(
      copied.map(({ body }) => body.params.command),
      commands[index],
    );
    const uids = () => new Set(streamed.map(({ attributes }) => attributes[0].value.stringValue));
    await until("the stream", () => new Set(copied.map(({ leaf_hash }) => leaf_hash)).isSubsetOf(uids()));
  }
  await team.hub("stream", "--off");
  await spread(PROFILE);
  assert.ok((await team.lines("verify")).every(({ damage }) => damage === null));
  assert.ok((await team.lines("hosts")).every(({ alarm }) => alarm === null));
});

test("a hub that is restored from a dump gets the entries again, and its next profile counts", async () => {
  const dump = (program, ...args) =>
    execFileSync(program, [team.admin.env.CREEL_DATABASE, ...args], { stdio: "pipe", maxBuffer: 1 << 28 });
  const file = path.join(team.folder, "dump");
  dump("pg_dump", "--clean", "--file", file);
  for (const text of ["# one", "# two"]) await spread(`${PROFILE}${text}`);
  await shed.exec("echo", "after-the-dump");
  await assertMirrored(shed);
  await Promise.all(team.replicas.map((replica) => team.killReplica(replica)));
  dump("psql", "--set=ON_ERROR_STOP=1", "--file", file);
  assert.deepEqual(await team.lines("search", "after-the-dump"), []);
  await team.setProfile(`${PROFILE}[[rule]]\nname = "no-pwd"\nverdict = "deny"\ncommand = "pwd"\n`);
  await Promise.all([team.startReplica(), team.startReplica()]);
  await until("the profile", async () => (await verdict(shed, "pwd")) === "deny");
  await assertMirrored(shed);
  await spread(PROFILE);
});

test("a restored record raises an alarm, until an admin accepts it", async () => {
  const [backup, kept] = [loft.file("backup"), loft.file("checkpoint")];
  await loft.run("backup", backup);
  await loft.exec("echo", "to-be-hidden");
  await assertMirrored(loft);
  fs.writeFileSync(kept, await team.hub("checkpoint", "loft"));
  assert.equal((await loft.run("verify", "--checkpoint", kept)).code, 0);
  await loft.run("stop");
  assert.equal((await loft.run("restore", backup)).code, 0);
  await loft.run("start");
  assert.match(await until("the alarm", async () => (await team.host("loft")).alarm), /rolled back|rewritten/);
  await until("the host to know", async () => /creel hub accept loft/.test((await loft.status()).problems.join()));
  assert.equal((await loft.run("verify", "--checkpoint", kept)).code, 1);
  await team.hub("accept", "loft");
  await loft.exec("echo", "afterwards");
  await until("the new copy", async () => (await team.lines("search", "afterwards")).length > 0);
  assert.equal((await team.lines("search", "to-be-hidden"))[0].host, "loft");
  assert.equal((await team.lines("verify", "loft")).length, 2);
});

test("people answer in the console by their roles, at any replica, and all of it is recorded", async (t) => {
  const tokens = {};
  for (const role of ["viewer", "approver", "admin"])
    tokens[role] = await team.hub("people", "add", `the-${role}`, "--role", role);
  const browser = await launch();
  t.after(() => browser.close());
  const running = desk.exec("touch", desk.file("<img src=x onerror=alert(1)>"));
  const { id } = await nextHold();
  const tries = [
    [`/approvals/${id}`, tokens.viewer, { answer: "approve" }, 403],
    [`/approvals/${id}`, membership(desk).token, { answer: "approve" }, 401],
    ["/profiles", tokens.approver, { group: "default", version: 1 }, 403],
    ["/profiles", tokens.admin, { group: "default", version: 1 }, 409],
    ["/actions/lift", tokens.approver, {}, 403],
    ["/people", tokens.approver, { name: "a", role: "admin" }, 403],
    ["/hub/v1/peers", tokens.admin, {}, 401],
  ];
  for (const [route, token, form, status] of tries)
    assert.equal((await post(route, token, new URLSearchParams(form))).status, status, route);

  const page = await newPage(browser);
  await page.goto(`${team.replicas[0].url}/approvals`);
  await page.getByLabel("Token").fill(tokens.admin);
  await page.getByRole("button", { name: "Log in" }).click();
  const shoot = (name) =>
    process.env.CREEL_SHOTS && page.screenshot({ path: `${process.env.CREEL_SHOTS}/hub-${name}.png`, fullPage: true });
  assert.match(await page.locator(".hold").innerText(), /On desk[^]*<img src=x/);
  await shoot("approvals");
  await page.getByRole("button", { name: "Approve" }).click();
  assert.equal((await running).code, 0);
  assert.equal((await desk.log("--kind", "answer")).at(-1).by, "the-admin");

  await page.getByRole("link", { name: "Profiles" }).click();
  await page
    .getByLabel("The profile")
    .fill(`${PROFILE}\n[[rule]]\nname = "no-load"\nverdict = "deny"\ncommand = ["env", "echo load-shed-3"]\n`);
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByText(/newly stopped by no-load/).waitFor();
  await shoot("preview");
  assert.equal(await verdict(shed, "env"), "allow");
  await page.locator("#agree").click();
  await until("the profile", async () => (await verdict(shed, "env")) === "deny");
  const { id: number } = await team.host("desk");
  const pages = [
    ["", /hosts guarded/],
    [`hosts/${number}`, /desk[^]*Countersigned/],
    ["conversations", /agent:main:main/],
    ["conversations?q=load-shed-3", /shed · exec/],
    ["profiles", /What leaves/],
    ["people", /the-viewer/],
    ["record", /the-admin saved version/],
    ["record/0", /invited a host/],
  ];
  for (const [place, text] of pages) {
    await page.goto(`${team.replicas[1].url}/${place}`);
    assert.match(await page.locator("main").innerText(), text);
    await shoot(place.replace(/\W.*/, "-one") || "hosts");
  }
  await page.goto(`${team.replicas[1].url}/conversations?q=load-shed-3`);
  await page.locator("a.session").last().click();
  assert.match(await page.locator("#timeline").innerText(), /echo load-shed-3\n/);
  assert.deepEqual(page.faults, []);
  await team.hub("people", "remove", "the-admin");
  await page.waitForURL(/login/);

  const acts = new Set((await team.lines("log")).map(({ body }) => body.action));
  const expected =
    "accept add-person alarm answer invite join left lift move profile quarantine remove-person revoked start stream";
  assert.deepEqual([...acts].sort(), expected.split(" "));
});

test("a revoked host is heard no more, and keeps its profile until it leaves", async () => {
  await team.hub("revoke", "loft");
  await until("the host to know", async () =>
    /no longer knows this machine/.test((await loft.status()).problems.join()),
  );
  assert.equal((await post("/hub/v1/report", membership(loft).token, {})).status, 401);
  assert.equal(await verdict(loft, "mkdir a"), "deny");
  assert.equal((await loft.run("leave")).code, 0);
  assert.equal((await loft.exec("mkdir", loft.file("mine"))).code, 0);
});
