// The official SDK's client, and the settings that put a server behind the proxy.
import path from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export const SERVER = path.join(import.meta.dirname, "mcp-server.mjs");

/** `heard` gathers its notifications. */
export async function connect(url, token) {
  const client = Object.assign(new Client({ name: "test", version: "1" }), { heard: [] });
  client.fallbackNotificationHandler = async (notification) => void client.heard.push(notification);
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return client;
}

/** A server that Node runs with these arguments. */
export const declared = (name, ...args) =>
  `[[mcp-server]]\nname = "${name}"\ncommand = ${JSON.stringify(process.execPath)}\nargs = ${JSON.stringify(args)}\n`;
