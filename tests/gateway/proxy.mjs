// The official filesystem MCP server, behind the proxy.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { until } from "../support/creel.mjs";
import { declared } from "../support/mcp.mjs";
import { RULES, configFile, creel, exists, rig, turn } from "./shared.mjs";

const FILESYSTEM = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-filesystem/dist/index.js"));
const isOffered = () => JSON.parse(fs.readFileSync(configFile(), "utf8")).mcp?.servers?.creel !== undefined;

test("an MCP server's write meets the path rules of `write`, and passes the pipeline once", async (t) => {
  t.after(() => {
    creel.configure(RULES);
    return until("the proxy's removal", () => !isOffered());
  });
  creel.configure(RULES + declared("files", FILESYSTEM, rig.workspace));
  await until("the proxy's entry", isOffered);
  const write = (tool, name) => ({ tool, args: { path: path.join(rig.workspace, name), content: "text" } });
  const served = (name) => write("creel__files__write_file", name);
  // The Gateway takes a moment to read its settings again.
  await until("the tools", async () => (await turn([served("first.txt")])) && exists("first.txt"));

  const session = "agent:main:proxy";
  const calls = [write("write", "forbidden-a.txt"), served("forbidden-b.txt"), served("allowed.txt")];
  const [own, refused, allowed] = await turn(calls, { session });
  for (const result of [own, refused]) assert.match(result, /rule `no-markers`/);
  assert.match(allowed, /Successfully wrote/);
  assert.deepEqual(["forbidden-a.txt", "forbidden-b.txt", "allowed.txt"].map(exists), [false, false, true]);

  const decisions = await creel.log("--kind", "decision");
  const about = (name) => decisions.filter(({ params }) => params?.path?.endsWith(`/${name}`));
  assert.deepEqual(
    [...about("forbidden-b.txt"), ...about("allowed.txt")].map((entry) => [entry.session, entry.result]),
    [
      [session, "refused"],
      [session, "permitted"],
    ],
  );
  const marks = await creel.log("--kind", "mark");
  assert.ok(marks.some((entry) => entry.session === session && entry.mark === "untrusted"));
});
