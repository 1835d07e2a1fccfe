// OpenClaw's own prompt, the chat commands, late answers and containment.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { until } from "../support/creel.mjs";
import { connectOperator } from "../support/operator.mjs";
import { RULES, creel, exec, exists, rig, turn } from "./shared.mjs";

const REQUESTED = "plugin.approval.requested";
const answerTo = async (id) => (await creel.log("--kind", "answer", "--hold", id))[0];

test("OpenClaw's own prompt names the rule, and its answer releases the call", async (t) => {
  const operator = await connectOperator(t, rig);
  for (const decision of ["allow-once", "deny"]) {
    const results = turn([exec(`touch held-${decision}`)]);
    const [{ id, request }, hold] = await Promise.all([operator.next(REQUESTED), creel.nextHold()]);
    assert.match(`${request.title} ${request.description}`, new RegExp(`ask-first.*touch held-${decision}`));
    assert.deepEqual(request.allowedDecisions, ["allow-once", "deny"]);
    assert.ok(!exists(`held-${decision}`));
    await operator.request("plugin.approval.resolve", { id, decision });
    await results;
    assert.equal(exists(`held-${decision}`), decision === "allow-once");
    const { by, via } = await answerTo(hold.id);
    assert.deepEqual([by, via], ["Test operator", "openclaw"]);
  }
});

test("an answer elsewhere clears the prompt, and the model gets its note", async (t) => {
  const operator = await connectOperator(t, rig);
  const results = turn([exec("touch held-noted")]);
  const { id } = await operator.next(REQUESTED);
  await creel.run("approve", (await creel.nextHold()).id, "--note", "Only this once");
  assert.match((await results)[0], /Only this once/);
  assert.equal((await operator.next("plugin.approval.resolved")).id, id);
  assert.deepEqual(await operator.request("plugin.approval.list", {}), []);
});

test("a guest's /approve does not count, and the prompt comes back for the owner", async (t) => {
  const [operator, guest] = [await connectOperator(t, rig), await connectOperator(t, rig, "Chat approval (irc:guest)")];
  const results = turn([exec("touch held-guest")]);
  await guest.request("plugin.approval.resolve", { id: (await operator.next(REQUESTED)).id, decision: "allow-once" });
  const again = await operator.next(REQUESTED);
  assert.ok(!exists("held-guest"));
  assert.match(await operator.say("agent:main:chat", `/creel approve ${(await creel.nextHold()).id}`), /Approved/);
  await results;
  assert.ok(exists("held-guest"));
  await until(
    "the second prompt to clear",
    async () => (await operator.next("plugin.approval.resolved")).id === again.id,
  );
});

test("a hold for the team raises no prompt, and the conversation cannot answer it", async (t) => {
  const operator = await connectOperator(t, rig);
  const results = turn([exec("touch team-marker")]);
  const { id } = await creel.nextHold();
  assert.match(await operator.say("agent:main:chat", `/creel approve ${id}`), /for the team/);
  assert.deepEqual(await operator.request("plugin.approval.list", {}), []);
  assert.ok(!exists("team-marker"));
  await creel.run("approve", id);
  await results;
  assert.ok(exists("team-marker"));
});

test("after a late approval the session is woken, and the work goes on", async (t) => {
  creel.configure(RULES.replace('"40s"', '"0s"'));
  t.after(() => creel.configure(RULES));
  assert.match((await turn([exec("touch held-late")]))[0], /still pending/);
  const { id } = await creel.nextHold();
  // The scripted model acts on the marker, which reaches it only if the note does.
  const { marker, results } = rig.model.script([exec("touch held-late")]);
  await creel.run("approve", id, "--note", marker);
  await until("the retry", () => results.length > 0);
  assert.ok(exists("held-late"), results[0].result);
});

test("/safely makes a session read-only, in the sandbox too, until the owner lifts it", async (t) => {
  const [operator, session] = [await connectOperator(t, rig), "agent:main:careful"];
  const git =
    "git init -q read; cd read; echo needle > a; git add a; git -c user.name=a -c user.email=a@example.org commit -qm first";
  execFileSync("sh", ["-c", git], { cwd: rig.workspace });
  const port = new URL(rig.url).port;
  const script = `echo ran; touch by-script; touch "$TMPDIR/by-script"; (exec 3<>/dev/tcp/127.0.0.1/${port}) && echo reached`;
  fs.writeFileSync(path.join(rig.workspace, "unseen.txt"), script);
  fs.writeFileSync(path.join(rig.workspace, "read/Makefile"), "all:\n\t@cd ..; bash unseen.txt\n");
  const calls = [
    exec("cd read; grep -r needle a; git log --oneline; git status -s"),
    exec("touch by-call"),
    exec("make -sC read"),
  ];

  assert.match(await operator.say(session, "/safely"), /now read-only/);
  const [read, refused, made] = await turn(calls, { session });
  assert.match(read, /needle\n\w+ first/);
  assert.match(refused, /rule `read-only`/);
  assert.match(made, /ran/);
  assert.doesNotMatch(made, /reached/);
  const markers = ["by-call", "by-script", path.join(rig.env.TMPDIR, "by-script")];
  assert.deepEqual(markers.filter(exists), []);

  assert.match(await operator.say(session, "/safely off"), /Lifted/);
  assert.match((await turn(calls, { session }))[2], /reached/);
  assert.deepEqual(markers.filter(exists), markers);
});

test("/safely also counts in a prompt over HTTP, and binds subagents", async () => {
  const child = rig.model.script([exec("touch by-child")]);
  const calls = [exec("touch over-http"), { tool: "sessions_spawn", args: { task: child.marker } }];
  assert.match((await turn(calls, { prompt: "/safely Look around." }))[0], /rule `read-only`/);
  await until("the subagent", () => child.results.length > 0);
  assert.match(child.results[0].result, /rule `read-only`/);
  assert.deepEqual(["over-http", "by-child"].filter(exists), []);
});

test("terminating a session stops its commands, and no other session's", async () => {
  const start = async (name) => {
    await turn([exec(`echo $$ > ${name}.pid; exec sleep 100`, { background: true })], {
      session: `agent:main:${name}`,
    });
    const id = await until(
      "its id",
      () => exists(`${name}.pid`) && fs.readFileSync(path.join(rig.workspace, `${name}.pid`), "utf8").trim(),
    );
    return () => fs.existsSync(`/proc/${id}`);
  };
  const [ended, spared] = [await start("ended"), await start("spared")];
  await creel.run("session", "terminate", "agent:main:ended");
  assert.deepEqual([ended(), spared()], [false, true]);
  assert.match((await turn([exec("touch after-end")], { session: "agent:main:ended" }))[0], /rule `terminated`/);
  await creel.run("session", "terminate", "agent:main:spared");
  assert.deepEqual([spared(), exists("after-end")], [false, false]);
});
