// Runs the official MCP conformance suite against the three endpoints. The suite can send no token and calls
// tools by fixed names, so a relay adds the token, and the fixture's name before each of those.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { text } from "node:stream/consumers";
import { Creel } from "../support/creel.mjs";
import { declared } from "../support/mcp.mjs";

const SUITE = ["--yes", "@modelcontextprotocol/conformance@0.1.16", "server"];
/** The rest need the fixture. */
const GENERAL = ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"];

const home = fs.realpathSync(fs.mkdtempSync(path.join(os.homedir(), ".creel-test-")));
fs.mkdirSync(path.join(home, ".openclaw/workspace"), { recursive: true });
const fixture = declared("fixture", path.join(import.meta.dirname, "fixture.mjs"));
const creel = new Creel({ HOME: home, PATH: process.env.PATH }, fixture);
await creel.run("start");
const { url } = await creel.status();
const [{ token }] = await creel.lines("token", "create", "--role", "agent");

const relay = http.createServer(async (request, response) => {
  const body = (await text(request)).replaceAll('"name":"test_', '"name":"fixture__test_');
  const headers = { ...request.headers, authorization: `Bearer ${token}`, "content-length": Buffer.byteLength(body) };
  const onward = http.request(url + request.url, { method: request.method, headers }, (answer) => {
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.pipe(response);
  });
  onward.on("error", () => response.destroy()).end(body);
  response.on("close", () => onward.destroy());
});
await once(relay.listen(0, "127.0.0.1"), "listening");

async function run(endpoint, ...args) {
  const address = `http://127.0.0.1:${relay.address().port}/mcp/${endpoint}`;
  const [code] = await once(
    spawn("npx", [...SUITE, "--url", address, ...args], { cwd: home, stdio: "inherit" }),
    "exit",
  );
  if (code !== 0) process.exitCode = 1;
}

try {
  await run("proxy", "--expected-failures", path.join(import.meta.dirname, "not-offered.yaml"));
  for (const endpoint of ["witness", "context"]) for (const name of GENERAL) await run(endpoint, "--scenario", name);
} finally {
  relay.close().closeAllConnections();
  await creel.run("stop");
  fs.rmSync(home, { recursive: true });
}
