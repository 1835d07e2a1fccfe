// OpenClaw's bundled skills, run as their pages say. A local server stands in for each hosted service.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { unseen } from "../support/scripts.mjs";
import { KEYS, creel, exec, exists, rig, turn } from "./shared.mjs";

const script = (skill, name) => path.join(rig.skills, skill, "scripts", name);

/** Runs commands, of which the sandbox must refuse nothing. */
async function work(...commands) {
  const results = await turn(commands.map((command) => exec(command)));
  for (const result of results) assert.doesNotMatch(result, /creel|exited with code/i);
  return results;
}

async function service(context, reply) {
  const requests = [];
  const server = http.createServer((request, response) => {
    requests.push(request);
    request.resume().on("end", () => response.end(reply));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  context.after(() => server.close());
  return { requests, url: `http://127.0.0.1:${server.address().port}` };
}

test("the transcription skill's script gets the provider's key that it declares, and curl alone does not", async (context) => {
  const { requests, url } = await service(context, '{"text":"spoken words"}');
  fs.writeFileSync(path.join(rig.workspace, "voice.m4a"), "");
  const transcribe = `OPENAI_BASE_URL=${url} bash ${script("openai-whisper-api", "transcribe.sh")} voice.m4a`;
  await work(`${transcribe} --out voice.txt`);
  await turn([exec(`curl -s ${url} -H "Authorization: Bearer $OPENAI_API_KEY"`)]);
  assert.equal(fs.readFileSync(path.join(rig.workspace, "voice.txt"), "utf8"), "spoken words");
  assert.deepEqual(
    requests.map(({ headers }) => headers.authorization),
    [`Bearer ${KEYS.OPENAI_API_KEY}`, "Bearer"],
  );
});

test("the Trello skill's curl gets its variables", async (context) => {
  const { requests, url } = await service(context, '[{"name":"Chores"}]');
  const [boards] = await work(
    `curl -s "${url}/1/members/me/boards?key=$TRELLO_API_KEY&token=$TRELLO_TOKEN" | jq -r '.[].name'`,
  );
  assert.deepEqual([boards.trim(), requests[0].url.split("?")[1]], ["Chores", "key=board&token=cards"]);
});

test("the tmux skill has a confined server of its own, and not the owner's", async (context) => {
  const owners = (...args) =>
    execFileSync("tmux", ["-S", path.join(rig.root, "owner.sock"), ...args], { env: rig.env }).toString();
  owners("new-session", "-d", "-s", "private", "cat");
  context.after(() => owners("kill-server"));
  const name = path.basename(rig.root);
  const [, , , listed] = await work(
    `tmux new-session -d -s ${name} sh`,
    `tmux send-keys -t ${name} '${unseen(rig, "touch ~/from-tmux 2> /dev/null; echo finished-$?")}' Enter`,
    `bash ${script("tmux", "wait-for-text.sh")} -t ${name}:0.0 -p finished-1 -T 30`,
    `bash ${script("tmux", "find-sessions.sh")}; tmux kill-session -t ${name}`,
  );
  assert.ok(listed.includes(name) && !exists(path.join(rig.home, "from-tmux")));
  const [refused] = await turn([exec(`tmux -S ${rig.root}/owner.sock send-keys -t private typed Enter`)]);
  assert.match(refused, /did not let the command connect to the socket/);
  assert.doesNotMatch(owners("capture-pane", "-p", "-t", "private"), /typed/);
  await creel.run("deny", (await creel.nextHold()).id);
});

test("the skill creator validates and packs a skill", async () => {
  fs.mkdirSync(path.join(rig.workspace, "drafts/greeting"), { recursive: true });
  fs.writeFileSync(
    path.join(rig.workspace, "drafts/greeting/SKILL.md"),
    "---\nname: greeting\ndescription: Greets.\n---\nSay hello.\n",
  );
  await work(`python3 ${script("skill-creator", "package_skill.py")} drafts/greeting packed`);
  assert.ok(exists("packed/greeting.skill"));
});

test("the usage and meme skills read their own files", async () => {
  const daily = [{ date: "2026-01-01", modelBreakdowns: [{ modelName: "small-model", cost: 1.5 }] }];
  fs.writeFileSync(path.join(rig.workspace, "cost.json"), JSON.stringify([{ provider: "codex", daily }]));
  const [usage, memes] = await work(
    `python3 ${script("model-usage", "model_usage.py")} --input cost.json --mode all`,
    `node ${script("meme-maker", "meme.mjs")} search "bad choice"`,
  );
  assert.match(usage, /small-model.*1\.50/);
  assert.match(memes, /drake/i);
});
