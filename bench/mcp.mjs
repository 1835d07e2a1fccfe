// What the MCP proxy adds to a call, with its synced record, beside the same server called directly.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { SERVER, connect, declared } from "../tests/support/mcp.mjs";
import { SETTINGS, ms, race, report } from "./measure.mjs";

const ROUNDS = 3000;
const MEGABYTES = [1, 10];
const message = (method, params, id) => JSON.stringify({ jsonrpc: "2.0", id, method, params });

export async function mcp({ creel }) {
  creel.configure(SETTINGS + declared("local", SERVER));
  const url = new URL("/mcp/proxy", (await creel.status()).url);
  const token = (await creel.run("token", "create", "--role", "agent")).stdout.trim();
  const client = await connect(url, token);
  const server = spawn(process.execPath, [SERVER], { stdio: ["pipe", "pipe", "inherit"] });
  const socket = net.connect({ host: url.hostname, port: Number(url.port), noDelay: true });
  try {
    await once(socket, "connect");
    // Both clients only count bytes, so that the difference is the proxy's and not that of `fetch`.
    const direct = exchanger(server.stdin, server.stdout, (_, last) => last.at(-1) === 10);
    const proxied = exchanger(socket, socket, (first, _, bytes) => {
      const head = first.toString("latin1", 0, first.indexOf("\r\n\r\n") + 4);
      return bytes === head.length + Number(/content-length: (\d+)/i.exec(head)[1]);
    });
    const headers = `Host: ${url.host}\r\nAuthorization: Bearer ${token}\r\nMcp-Session-Id: ${client.transport.sessionId}`;
    const both = (name, args, leastBytes) => {
      const body = message("tools/call", { name: `local__${name}`, arguments: args }, 1);
      const request = `POST ${url.pathname} HTTP/1.1\r\n${headers}\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
      const line = `${message("tools/call", { name, arguments: args }, 1)}\n`;
      return [() => direct(line), () => proxied(request)].map((send) => async () => {
        const { first, bytes } = await send();
        assert.ok(bytes > leastBytes && first.includes('"result"') && !first.includes("isError"));
      });
    };

    const small = both("echo", { text: "hello" }, 0);
    await race(ROUNDS / 3, ...small);
    const [alone, through] = await race(ROUNDS, ...small);
    report("A call to a stdio MCP server, directly", ms(alone));
    report("What the proxy adds to it, record included", ms(through - alone), "under 1 ms");
    const added = [];
    for (const size of MEGABYTES) {
      const [alone, through] = await race(9, ...both("large", { bytes: size * 1e6 }, size * 1e6));
      added.push(through - alone);
      const growth = added.length > 1 ? `, ${(added[1] / added[0]).toFixed(1)} times` : "";
      report(
        `What it adds to a result of ${size} MB, screening included`,
        ms(through - alone) + growth,
        growth && "linear",
      );
    }
  } finally {
    socket.destroy();
    server.kill("SIGKILL");
    await client.close();
  }
}

/** Gives a function that sends a text, and waits until `isWhole` says that the answer has come. */
function exchanger(input, output, isWhole) {
  let first, bytes, done;
  output.on("data", (chunk) => {
    first ??= chunk;
    bytes += chunk.length;
    if (isWhole(first, chunk, bytes)) done({ first, bytes });
  });
  return (text) =>
    new Promise((resolve) => {
      [first, bytes, done] = [undefined, 0, resolve];
      input.write(text);
    });
}
