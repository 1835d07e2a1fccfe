// Full recording, of results as the real Gateway hands them over.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { RULES, creel, exec, rig, turn } from "./shared.mjs";

test("output is recorded only on request, without secrets, and also in code mode", async (t) => {
  t.after(() => creel.configure(RULES));
  const [session, coded] = ["agent:main:recorded", "agent:main:recorded-code"];
  const recorded = (key) => creel.log("--kind", "output", "--session", key);
  const calls = [{ tool: "read", args: { path: "shown.txt" } }, exec("cat shown.txt")];
  fs.writeFileSync(path.join(rig.workspace, "shown.txt"), "plain words made4this7test");
  await turn(calls, { session });
  assert.deepEqual(await recorded(session), []);

  creel.configure(`record.output = true\n${RULES}`);
  await turn(calls, { session });
  await turn([{ tool: "exec", args: { code: 'return await read({ path: "shown.txt" });' } }], {
    session: coded,
    headers: { "x-openclaw-model": "scripted/other" },
  });
  const outputs = [...(await recorded(session)), ...(await recorded(coded))];
  assert.deepEqual(
    outputs.map(({ tool }) => tool),
    ["read", "exec", "exec"],
  );
  for (const { text } of outputs) assert.match(text, /plain words \[secret masked by Creel\]/);
});
