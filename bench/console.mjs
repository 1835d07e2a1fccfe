// The console and the API on a daemon whose record has a million entries.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Creel, until } from "../tests/support/creel.mjs";
import { loadPlugin } from "../tests/support/host.mjs";
import { count, example, median, ms, quantile, race, report, residentMb, run, timed } from "./measure.mjs";

const [ENTRIES, SESSIONS] = [1_000_000, 50_000];
const SETTINGS = '[[rule]]\nname = "pushes"\nverdict = "ask"\ncommand = "git push"\n';

/** `fill` gives this one half of the entries, and 5,000 subagents. */
const LONG_SESSION = "agent:main:telegram:direct:5550100";

/** Each with whether it matches. The last passes every block's filter, so it reads all the text. */
const SEARCHES = [
  ["a very common word", "the", true],
  ["a rare word", "handle_1231'", true],
  ["part of a path", "ule_12/part_7", true],
  ["part of a command", "| head -2", true],
  ["no match", "nowhere at all", false],
  ["no match, two letters", "zq", false],
  ["no match, common words", "the ".repeat(12), false],
];

export async function pages({ home, workspace }) {
  const own = path.join(home, "console");
  fs.mkdirSync(path.join(own, ".openclaw"), { recursive: true });
  const creel = new Creel({ HOME: own }, SETTINGS);
  run(example("fill"), [creel.home, String(ENTRIES), String(SESSIONS)]);
  const token = (await creel.run("token", "create", "--role", "approver")).stdout.trim();
  try {
    const started = performance.now();
    await creel.run("setup", "--no-service");
    const api = client((await creel.status()).url, token);
    await index(creel, api, started);
    await browse(api);
    await answer(api, await loadPlugin(path.join(own, ".openclaw/extensions/creel"), { workspace }));
    await sleep(2500);
    report("Idle daemon after all that", `${residentMb(creel.pid).toFixed(1)} MB`, "under 30 MB");
  } finally {
    await creel.run("stop");
    fs.rmSync(own, { recursive: true });
  }
}

function client(url, token) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  async function text(target, body) {
    const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
    const response = await fetch(url + target, { headers, redirect: "error", ...request });
    assert.equal(response.status, 200, target);
    return response.text();
  }
  return { text, json: async (target, body) => JSON.parse(await text(target, body)) };
}

async function index(creel, api, started) {
  const waits = [];
  await until("the index", async () => {
    waits.push(await timed(() => api.text("/conversations")));
    const { progress } = await api.json("/v1/sessions?limit=1");
    return progress.indexed >= progress.total;
  });
  const megabytes = (name) => count(fs.statSync(path.join(creel.home, name)).size / 2 ** 20);
  const size = `${ms(performance.now() - started)}, ${megabytes("index.db")} MB`;
  report(`Indexing ${count(ENTRIES)} entries`, size, `the record: ${megabytes("record.db")} MB`);
  report("Conversations meanwhile", ms(median(waits)), "under 100 ms");
}

async function browse(api) {
  const { id } = await api.json(`/v1/sessions/${LONG_SESSION}`);
  const targets = [
    ["Overview of a month", "/?last=month"],
    ["Approvals", "/approvals"],
    ["Conversations", "/conversations"],
    ["A session of 500,000 entries", `/conversations/${id}`],
    ["The start of that session", `/conversations/${id}?before=500`],
    ["Its summaries", `/conversations/${id}/summaries`],
    ["Its checkpoints", `/conversations/${id}/checkpoints`],
    ["Its playback", `/conversations/${id}/playback?from=500000`],
    ["Agents", "/agents"],
    ["An agent's month", "/agents/main?last=month&eventful=true"],
    ["Rules", "/rules"],
    ["Record", "/record"],
    ["API: a year of statistics", "/v1/statistics?minutes=1440&steps=366"],
    ["API: metrics", "/metrics"],
  ];
  for (const [what, text, matches] of SEARCHES) {
    const query = new URLSearchParams({ q: text });
    assert.equal((await api.json(`/v1/search?${query}`)).items.length > 0, matches, text);
    targets.push([`Search, ${what}`, `/conversations?${query}`]);
  }
  // The first visit to Record starts a verification, which would take a core from the other pages.
  await api.text("/record");
  await until("the verification", async () => !(await api.json("/v1/record/verification")).running);
  const times = await race(
    9,
    ...targets.map(
      ([, target]) =>
        () =>
          api.text(target),
    ),
  );
  for (const [place, [what]] of targets.entries()) report(what, ms(times[place]), "under 100 ms");
}

async function answer(api, plugin) {
  const times = [];
  for (let round = 0; round < 100; round++) {
    const call = plugin.exec(`git push origin topic-${round}`);
    const { id } = await until("a hold", async () => (await api.json("/v1/holds"))[0]);
    const started = performance.now();
    const answered = api.json(`/v1/holds/${id}/answer`, { approve: true });
    assert.ok((await call).params);
    times.push(performance.now() - started);
    await answered;
    call.finish();
  }
  const figure = `${ms(median(times))}, 95% in ${ms(quantile(times, 0.95))}`;
  report("From an answer over HTTP to the hook's release", figure, "under 50 ms");
}
