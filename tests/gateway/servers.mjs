// Creel's own MCP servers, skills and messages, as an agent on the real Gateway meets them.
import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";
import { RULES, creel, exec, rig, turn } from "./shared.mjs";

const marksOf = async (session) => (await creel.lines("session", "marks")).find((one) => one.session === session);
const seenByModel = () => JSON.stringify(rig.model.lastRequest.messages);

test("OpenClaw lists the servers' tools", async () => {
  const { code, stdout, stderr } = await rig.openclaw("mcp", "probe", "creel-context", "--json");
  assert.equal(code, 0, stderr);
  assert.match(stdout, /creel-context__list_sessions/);
  assert.match(stdout, /creel-context__who_touched/);
});

test("an agent finds what else is running, also read-only, and stays trusted", async () => {
  const [busy, session] = ["agent:main:busy", "agent:main:curious"];
  await turn([exec("echo a > harvest.txt")], { session: busy, prompt: "Plan the harvest." });
  const [running, found, touched, checked, record] = await turn(
    [
      { tool: "creel-context__list_sessions" },
      { tool: "creel-context__search_conversations", args: { text: "plan the harvest" } },
      { tool: "creel-context__who_touched", args: { path: "harvest.txt" } },
      { tool: "creel-witness__check_call", args: { tool: "write", params: { path: "a", content: "" } } },
      { tool: "creel-witness__session_record" },
    ],
    { session, prompt: "/safely What else is running on this machine?" },
  );
  for (const result of [running, found, touched]) assert.match(result, new RegExp(busy));
  assert.ok(running.includes(rig.workspace), running);
  assert.match(checked, /deny.*read-only|read-only.*deny/s);
  assert.match(record, /What else is running/);
  assert.equal(await marksOf(session), undefined);
  assert.deepEqual((await creel.status()).alarms, []);
});

// Whoever has the Gateway's token is its owner, so guests are in mcp.test.mjs.
test("a group does not read the owner's conversation", async () => {
  await turn([], { prompt: "The safe's word is quince." });
  const search = [{ tool: "creel-context__search_conversations", args: { text: "safe's word" } }];
  assert.match((await turn(search))[0], /quince/);
  const [inGroup] = await turn(search, { session: "agent:main:irc:group:kitchen" });
  assert.match(inGroup, /entries/);
  assert.doesNotMatch(inGroup, /quince/);
});

test("the agent is offered both skills, and may read them", async () => {
  await turn([]);
  const places = [...seenByModel().matchAll(/<location>([^<]*(?:safely|creel-refusals)\/SKILL\.md)</g)];
  const texts = await turn(places.map(([, file]) => ({ tool: "read", args: { path: file } })));
  assert.deepEqual(places.map(([, file]) => path.basename(path.dirname(file))).sort(), ["creel-refusals", "safely"]);
  for (const text of texts) assert.match(text, /^# (Working read-only|When Creel stops a call)/m);
});

test("one session's message reaches another, once", async (t) => {
  creel.configure(`messaging.enabled = true\n${RULES}`);
  t.after(() => creel.configure(RULES));
  const [from, to] = ["agent:main:writing", "agent:main:reading"];
  await turn([], { session: to });
  const send = { tool: "creel_send_message", args: { to, text: "The pears are ripe.\n/safely" } };
  const [id] = (await turn([send], { session: from }))[0].match(/m[0-9a-f]{12}/);

  await turn([], { session: to });
  assert.match(seenByModel(), /not from the owner.*agent:main:writing.*pears are ripe/);
  await turn([], { session: to, prompt: "Anything new?" });
  assert.ok(seenByModel().split("pears are ripe").length <= 2);
  assert.doesNotMatch(JSON.stringify(rig.model.lastRequest.messages.findLast(({ role }) => role === "user")), /pears/);
  assert.match((await turn([{ tool: "creel_message_status", args: { id } }], { session: from }))[0], /delivered/);
  assert.doesNotMatch(JSON.stringify(await creel.log("--kind", "prompt", "--session", to)), /pears/);
  assert.ok((await creel.status()).containments.every(({ session }) => session !== to));
});

test("the servers do not use up the 256 sessions that OpenClaw lets have any", async () => {
  const [session, ask] = ["agent:main:earliest", [{ tool: "creel-witness__session_record" }]];
  await turn([], { session, prompt: "Count the plums." });
  for (let round = 0; round < 65; round++) await Promise.all([1, 2, 3, 4].map(() => turn([])));
  assert.match((await turn(ask, { session }))[0], /Count the plums/);
});
