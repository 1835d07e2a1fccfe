// Undoing and replaying what an agent on the real Gateway has done.
import assert from "node:assert/strict";
import crypto from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { launch, openConsole } from "../support/browser.mjs";
import { creel, exec, exists, rig, turn } from "./shared.mjs";

const at = (name) => path.join(rig.workspace, "undone", name);
const tree = () =>
  fs
    .readdirSync(at(""), { recursive: true })
    .toSorted()
    .map((name) => [name, fs.statSync(at(name)).mode, fs.statSync(at(name)).isFile() && fs.readFileSync(at(name))]);

test("an overwritten file and a deleted folder come back byte for byte, from the console and the terminal", async (t) => {
  fs.mkdirSync(at("src/deep"), { recursive: true });
  fs.writeFileSync(at("notes.txt"), "<b>first</b>\r\nsecond\n");
  fs.writeFileSync(at("src/run.sh"), "echo run\n", { mode: 0o750 });
  fs.writeFileSync(at("src/deep/data.bin"), crypto.randomBytes(400_000));
  fs.writeFileSync(at("../undone.mk"), "all:\n\t-@head -c6 $$(echo ~/.cre el/undo/undo.db | tr -d ' ')\n");
  const before = tree();
  const session = "agent:main:undo";
  const write = { tool: "write", args: { path: "undone/notes.txt", content: "lost\n" } };
  const [, , reach] = await turn([write, exec("rm -rf undone/src"), exec("make -sf undone.mk")], { session });
  const after = tree();
  assert.deepEqual([exists("undone/src"), fs.readFileSync(at("notes.txt"), "utf8")], [false, "lost\n"]);
  assert.ok(/denied|Creel/.test(reach) && !reach.includes("SQLite"), reach);

  const shown = await creel.run("undo", "--session", session);
  assert.match(shown.stdout, /- lost\n.*\+ <b>first[^]*data\.bin is brought back/);
  assert.deepEqual([shown.code, tree()], [1, after]);
  const done = await creel.run("undo", "--session", session, "--yes");
  assert.deepEqual(tree(), before);
  await creel.run("undo", done.stdout.match(/`creel undo (\d+)` takes this back/)[1], "--yes");
  assert.deepEqual(tree(), after);

  const browser = await launch();
  t.after(() => browser.close());
  const page = await openConsole(browser, creel, `/changes?session=${session}`);
  await page.getByRole("link", { name: "Undo the whole session" }).click();
  await page.locator(".diff", { hasText: "<b>first</b>" }).waitFor();
  await page.getByRole("button", { name: "Put back 5 paths" }).click();
  await page.getByText("Undone", { exact: true }).first().waitFor();
  assert.deepEqual([tree(), page.faults], [before, []]);
});

test("the record replays to its own verdicts, and OpenClaw's transcripts to what other rules would have stopped", async () => {
  const session = "agent:main:replay";
  // OpenClaw compresses a large event.
  await turn([exec("echo small-one"), exec(`echo large-one # ${"padding ".repeat(8000)}`)], { session });
  const own = JSON.parse((await creel.run("replay", "--json")).stdout);
  // One earlier test has a command refused that was typed in pieces, and only the last piece is in its entry.
  assert.ok(own.unreproduced <= 1 && own.unchanged === own.calls - own.unreproduced, JSON.stringify(own));

  const file = path.join(creel.env.HOME, "other.toml");
  fs.writeFileSync(file, '[[rule]]\nname = "silence"\nverdict = "deny"\ncommand = "echo"\n');
  for (const source of [[], ["--transcripts"]]) {
    const { stdout, stderr } = await creel.run("replay", file, "--session", session, ...source);
    assert.match(stdout, /Of 2 calls, 2 would be newly stopped[^]*`silence`[^]*large-one[^]*small-one/, stderr);
  }
});
