// The hook and the flood again, with every feature switched on. The model and the webhook are stand-ins on loopback.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { BINARY, until } from "../tests/support/creel.mjs";
import { Journal } from "../tests/support/helpers.mjs";
import { SERVER, declared } from "../tests/support/mcp.mjs";
import { Team } from "../tests/support/team.mjs";
import { hook, underLoad } from "./daemon.mjs";
import { SETTINGS, report } from "./measure.mjs";

const numbered = (length, textOf) => Array.from({ length }, (_, number) => textOf(number)).join("");

export async function together({ creel, home, workspace }) {
  const [team, listener] = [new Team(), http.createServer((_, response) => response.end("{}"))];
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const [url, credentials] = [`http://127.0.0.1:${listener.address().port}`, path.join(creel.home, "credentials.toml")];
  const list = numbered(100_000, (number) => `host${number}.example.net\n`);
  fs.writeFileSync(path.join(creel.home, "blocked.txt"), list);
  fs.writeFileSync(credentials, `[notify.hook]\nurl = "${url}"\n`, { mode: 0o600 });
  creel.configure(`${SETTINGS}
    record = { output = true, errors = true }
    sandbox.network = "filtered"
    messaging.enabled = true
    reviewer = { mode = "advisory", url = "${url}", model = "stand-in" }
    deny-list = [{ source = "blocked.txt" }]
    notify = [{ name = "hook", service = "webhook" }]
    gate = [{ name = "outgoing", tool = "message", budget = 20, per = "1h" }]
    ${numbered(50, (number) => `[[rule]]\nname = "r${number}"\nverdict = "ask"\ncommand = "git ship-${number}"\n`)}
    ${new Journal(home).helper()}
    ${declared("local", SERVER)}`);
  let greenhouse;
  await team.startDatabase();
  try {
    await team.setProfile(SETTINGS);
    const joined = await creel.run("join", await team.hub("invite", "--url", (await team.startReplica()).url));
    assert.equal(joined.code, 0, joined.stderr);
    greenhouse = spawn(BINARY, ["device", "simulate"], { env: creel.env, stdio: "ignore" });
    await until("the greenhouse", async () => (await creel.lines("device")).length > 0);
    assert.deepEqual((await creel.status()).problems, []);
    report("With a hub, a device, a deny list, 50 rules and all else on:", "");
    await hook({ home, workspace });
    await underLoad({ creel, workspace });
  } finally {
    greenhouse?.kill();
    await creel.run("leave");
    await team.close();
    listener.close();
    fs.rmSync(credentials);
  }
}
