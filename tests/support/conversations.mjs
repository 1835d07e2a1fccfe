// Several people's sessions under the stand-in host, whose calls to Creel's own tools are carried out.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Creel } from "./creel.mjs";
import { loadPlugin } from "./host.mjs";

const person = (sender, session, owner = false) => ({ session, sender, channel: "chat", owner });
export const OWNER = person("owner-1", "agent:main:main", true);
export const GUEST = person("guest-1", "agent:main:chat:direct:guest-1");
export const OTHER_GUEST = person("guest-2", "agent:main:chat:direct:guest-2");
export const GROUP = person("guest-1", "agent:main:chat:group:7");

export async function startConversations(t, settings = "", configText = "{}") {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "creel-")));
  const [workspace, config] = ["workspace", "openclaw.json"].map((name) => path.join(home, ".openclaw", name));
  fs.mkdirSync(workspace, { recursive: true });
  fs.writeFileSync(config, configText);
  // The plugin starts the daemon from this process's environment.
  for (const name of Object.keys(process.env)) if (name.startsWith("OPENCLAW_")) delete process.env[name];
  process.env.HOME = home;
  const creel = new Creel({ HOME: home }, settings);
  t.after(async () => {
    await creel.run("stop");
    fs.rmSync(home, { recursive: true });
  });
  await creel.run("setup", "--no-service");
  const sessions = {};
  const host = await loadPlugin(path.join(home, ".openclaw/extensions/creel"), { workspace, sessions });
  const servers = () => JSON.parse(fs.readFileSync(config, "utf8")).mcp.servers;

  async function connect(server, token) {
    const { url, headers } = servers()[server];
    const requestInit = { headers: token ? { Authorization: `Bearer ${token}` } : headers };
    const client = new Client({ name: "test", version: "1" });
    await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
    t.after(() => client.close());
    return client;
  }

  /** Runs a tool with no check before it. */
  async function direct(tool, params = {}) {
    const [server, name] = tool.split("__");
    const { content, isError } = name
      ? await (await connect(server)).callTool({ name, arguments: params })
      : await host.tools[tool].execute("call", params);
    if (isError) throw new Error(content[0].text);
    return JSON.parse(content[0].text);
  }

  function contextOf({ session, sender, channel, owner, parent, chatType }) {
    sessions[session] = { spawnedBy: parent, chatType };
    return { sessionKey: session, channel, requester: { senderId: sender, channel, senderIsOwner: owner } };
  }
  const call = (who, tool, params) => host.call(tool, params, contextOf(who));

  async function ask(who, tool, given = {}) {
    const { params, blockReason } = await call(who, tool, given);
    if (blockReason) throw new Error(blockReason);
    return direct(tool, params);
  }

  /** Starts a turn, and gives what the plugin puts ahead of its prompt. */
  async function say(who, prompt, more) {
    const context = { ...contextOf(who), agentId: "main", runId: crypto.randomUUID(), trigger: "user", ...more };
    const ahead = (await host.hooks.before_prompt_build({ prompt }, context))?.prependContext;
    const whole = ahead ? `${ahead}\n\n${prompt}` : prompt;
    host.hooks.before_agent_run({ prompt: whole, senderId: who.sender, senderIsOwner: who.owner }, context);
    return ahead;
  }

  const marksOf = async (who) => (await creel.lines("session", "marks")).find(({ session }) => session === who.session);
  const { hooks, told, services } = host;
  return { creel, config, workspace, hooks, told, services, servers, connect, direct, call, ask, say, marksOf };
}
