// An MCP server over HTTP that does what the official SDK's never would. `ran` has the names of its calls.
import { once } from "node:events";
import http from "node:http";

const OBJECT = { type: "object" };
const TOOLS = [
  ...["wait", "refuse", "reject", "cut"].map((name) => ({ name, inputSchema: OBJECT })),
  { name: "sound", inputSchema: OBJECT, outputSchema: { ...OBJECT, properties: { next: { $ref: "#" } } } },
  { name: "empty", inputSchema: {}, outputSchema: { type: "array" } },
  { name: "bare", description: null, annotations: { title: null, readOnlyHint: true } },
  { name: "loose", inputSchema: { properties: { any: true }, required: null }, icons: [{}] },
  { name: "dangling", inputSchema: OBJECT, outputSchema: { ...OBJECT, properties: { a: { $ref: "#/$defs/gone" } } } },
];
const DONE = { content: [{ type: "text", text: "done" }] };
const RESULTS = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {}, prompts: {} } },
  "tools/list": { tools: TOOLS },
  "tools/call": DONE,
  "prompts/list": { prompts: [{ title: "No name" }, { name: "ask", arguments: [{ name: "who", description: null }] }] },
};

/** Calls of `wait` last until `release`. A new `session` is as good as a restart. At `/closed` it refuses everything. */
export async function listenRoughly() {
  const { promise: released, resolve: release } = Promise.withResolvers();
  const rough = { ran: [], session: "first", release };
  let lastEvent;
  const server = http.createServer(async (request, response) => {
    const stream = (text) => response.writeHead(200, { "content-type": "text/event-stream" }).end(text);
    const resumed = request.headers["last-event-id"];
    if (resumed === "1") return stream(lastEvent);
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = JSON.parse(Buffer.concat(await request.toArray()));
    const message = (body) => JSON.stringify({ jsonrpc: "2.0", id, ...body });
    const refuse = (why) => response.writeHead(400).end(message({ error: { code: -32602, message: why } }));
    if (request.url === "/closed") return refuse("closed for the winter");
    if (method !== "initialize" && request.headers["mcp-session-id"] !== rough.session) return refuse("no session");
    if (id === undefined) return response.writeHead(202).end();
    if (method === "tools/call") rough.ran.push(params.name);
    if (params?.name === "refuse") return refuse("the date must be ISO");
    if (params?.name === "reject") return response.writeHead(400).end("Bad Request");
    if (params?.name === "wait") await released;
    if (params?.name === "cut") {
      lastEvent = `id: 2\ndata: ${message({ result: DONE })}\n\n`;
      return stream(`id: 1\nretry: 10\ndata: \n\n${lastEvent.slice(0, -20)}`);
    }
    response.writeHead(200, { "mcp-session-id": rough.session }).end(message({ result: RESULTS[method] ?? {} }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  return Object.assign(rough, { url: `http://127.0.0.1:${server.address().port}`, stop });
}
