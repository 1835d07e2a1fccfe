// A server of the official SDK to put behind the proxy. As a program it speaks on standard input and output.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const said = (text) => ({ content: [{ type: "text", text: String(text) }] });

/** It notes each call in `journal`, a file, and lists its things two to a page. */
function create(scheme, journal, secret) {
  const changing = { listChanged: true };
  const capabilities = { tools: changing, prompts: changing, resources: { subscribe: true }, completions: {} };
  const server = new Server({ name: scheme, version: "1" }, { capabilities });
  const note = (line) => journal && fs.appendFileSync(journal, `${line}\n`);
  const descriptions = { echo: "Repeats a text." };
  const tools = {
    echo: ({ text }) => ({ ...said(text), unheardOf: { kept: true } }),
    "odd.name": () => said("odd"),
    large: ({ bytes }) => said("Some ordinary text, on a line.\n".repeat(bytes / 31)),
    risky: () => said("done"),
    banned: () => said("done"),
    reset: () => said("done"),
    reset_again: () => said("done"),
    environment: () => said(JSON.stringify({ ...process.env, pid: process.pid })),
    stash: ({ where }) => said(fs.writeFileSync(atob(where), "")),
    tell: () => said(`${secret} ${btoa(`a:${secret}`)}`),
    fail: () => Promise.reject(new Error(`the key ${secret} is wrong`)),
    crash: () => process.exit(3),
    hang: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
    async count({ gate }, { _meta: { progressToken } = {}, sendNotification, signal }) {
      for (const progress of progressToken === undefined ? [] : [1, 2])
        await sendNotification({ method: "notifications/progress", params: { progressToken, progress, total: 2 } });
      while (!fs.existsSync(atob(gate)) && !signal.aborted) await sleep(20);
      if (signal.aborted) note("cancelled");
      return said("counted");
    },
    async describe({ tool, as }) {
      tools[tool] ??= () => said("new");
      descriptions[tool] = atob(as);
      await server.sendToolListChanged();
      return said("described");
    },
    link: ({ uri }) => ({ content: [{ type: "resource_link", name: "report", uri: atob(uri) }] }),
    async touch() {
      await server.sendResourceUpdated({ uri: `${scheme}://one` });
      await server.sendPromptListChanged();
      return said("touched");
    },
  };
  const paged = (schema, key, items) =>
    server.setRequestHandler(schema, ({ params: { cursor = 0 } = {} }) => {
      const end = Number(cursor) + 2;
      return { [key]: items().slice(Number(cursor), end), nextCursor: end < items().length ? String(end) : undefined };
    });
  paged(types.ListToolsRequestSchema, "tools", () =>
    Object.keys(tools).map((name) => ({
      name,
      description: descriptions[name],
      inputSchema: { type: "object" },
      annotations: { destructiveHint: name.startsWith("reset") },
    })),
  );
  paged(types.ListResourcesRequestSchema, "resources", () =>
    ["one", "two", "three"].map((name) => ({ name, uri: `${scheme}://${name}` })),
  );
  paged(types.ListResourceTemplatesRequestSchema, "resourceTemplates", () => [
    { name: "page", uriTemplate: `${scheme}://page/{number}` },
  ]);
  paged(types.ListPromptsRequestSchema, "prompts", () => [{ name: "greet" }]);
  server.setRequestHandler(types.CallToolRequestSchema, ({ params }, extra) => {
    note(params.name);
    return tools[params.name](params.arguments ?? {}, extra);
  });
  server.setRequestHandler(types.ReadResourceRequestSchema, ({ params: { uri } }) => ({
    contents: [{ uri, text: `from ${scheme}` }],
  }));
  server.setRequestHandler(types.GetPromptRequestSchema, ({ params }) => ({
    messages: [{ role: "user", content: { type: "text", text: `${params.name} ${params.arguments.who}` } }],
  }));
  server.setRequestHandler(types.CompleteRequestSchema, ({ params }) => ({
    completion: { values: [params.ref.name] },
  }));
  server.setRequestHandler(types.SubscribeRequestSchema, () => ({}));
  return server;
}

/** On loopback, for a client that has the `secret`. Clearing `sessions` is as good as a restart. */
export async function listen(scheme, journal, secret) {
  const sessions = new Map();
  const server = http.createServer(async (request, response) => {
    if (secret && request.headers.authorization !== `Bearer ${secret}`) return response.writeHead(401).end();
    const id = request.headers["mcp-session-id"];
    if (id && !sessions.has(id)) return response.writeHead(404).end();
    const transport =
      sessions.get(id) ??
      new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (own) => sessions.set(own, transport),
      });
    if (!id) await create(scheme, journal, secret).connect(transport);
    await transport.handleRequest(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, sessions, stop };
}

if (process.argv[1] === import.meta.filename) {
  // It ends neither with its input nor on a signal, as a well-made server would.
  setInterval(() => {}, 60_000);
  const { JOURNAL } = process.env;
  process.on("SIGTERM", () => JOURNAL && fs.appendFileSync(JOURNAL, `SIGTERM for ${process.pid}\n`));
  await create("local", JOURNAL, process.env.OPENAI_API_KEY).connect(new StdioServerTransport());
}
