// An agent on the official ACP SDK. A task's first word says what it does, and it notes each step in $JOURNAL.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import * as acp from "@agentclientprotocol/sdk";

const { JOURNAL } = process.env;
const OPTIONS = ["allow_always", "allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
const cancellations = new Map();
let running = 0;

/** Waits for as long as a file is there that is named after the step. */
async function note(step, more) {
  const time = performance.timeOrigin + performance.now();
  fs.appendFileSync(JOURNAL, `${JSON.stringify({ step, pid: process.pid, time, ...more })}\n`);
  while (fs.existsSync(`${JOURNAL}.${step}`)) await sleep(20);
}

async function work({ params: { sessionId, prompt }, client }) {
  const [, verb, rest] = prompt[0].text.match(/^(\S+)\s*(.*)$/s);
  const update = (sessionUpdate, more) =>
    client.notify("session/update", { sessionId, update: { sessionUpdate, ...more } });
  const say = (text, kind = "agent_message_chunk") => update(kind, { content: { type: "text", text } });
  const cancelled = new Promise((resolve) => cancellations.set(sessionId, resolve));
  await note("prompt", { text: prompt[0].text, sessionId, running });
  switch (verb) {
    case "work":
      await say("hidden thought", "agent_thought_chunk");
      await say("Looking.");
      await update("tool_call", { toolCallId: "t1", title: "Count the pears", kind: "read", rawInput: { row: 7 } });
      await note("midway");
      await update("tool_call_update", { toolCallId: "t1", status: "completed" });
      await say("Twelve pears.");
      break;
    case "ask": {
      // The request has only what the call's own update has not said.
      await update("tool_call", { toolCallId: "t2", title: "A step", ...JSON.parse(rest) });
      const request = { sessionId, toolCall: { toolCallId: "t2" }, options: OPTIONS };
      const { outcome } = await client.request("session/request_permission", request);
      await note("answer", { outcome: outcome.optionId ?? outcome.outcome });
      await say(outcome.optionId ?? outcome.outcome);
      break;
    }
    case "wait":
    case "hang": {
      const child = spawn("sleep", ["300"], { detached: true, stdio: "ignore" });
      await note("child", { child: child.pid });
      await (verb === "wait" ? cancelled : once(child, "exit"));
      return { stopReason: "cancelled" };
    }
    case "read":
      await client.request("fs/read_text_file", { sessionId, path: rest }).catch(({ code }) => say(String(code)));
      break;
    case "env":
      await say(JSON.stringify(process.env));
      break;
    case "flood":
      for (let chunk = 0; chunk < 200; chunk++) await say("pear ".repeat(2000));
      break;
    case "print":
      process.stdout.write(`${rest || "x".repeat(9 << 20)}\n`);
      await cancelled;
      break;
    case "exit":
      // This keeps its output open.
      spawn("sleep", ["300"], { stdio: "inherit" });
      process.stderr.write(`${rest}\n`, () => process.exit(3));
      await cancelled;
      break;
    case "login":
      throw acp.RequestError.authRequired();
    case "stop":
      return { stopReason: rest };
    default:
      await say(rest);
  }
  return { stopReason: "end_turn" };
}

acp
  .agent({ name: "test" })
  .onRequest("initialize", async () => {
    await note("initialize");
    return { protocolVersion: 1, agentCapabilities: { loadSession: true, sessionCapabilities: { close: {} } } };
  })
  .onRequest("session/new", async ({ params: { cwd } }) => {
    await note("new", { cwd });
    return { sessionId: crypto.randomUUID() };
  })
  .onRequest("session/load", async ({ params: { sessionId }, client }) => {
    const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "An earlier reply." } };
    await client.notify("session/update", { sessionId, update });
    return {};
  })
  .onRequest("session/close", ({ params }) => (cancellations.delete(params.sessionId), {}))
  .onRequest("session/prompt", (context) => (running++, work(context).finally(() => running--)))
  .onNotification("session/cancel", async ({ params }) => {
    await note("cancel");
    cancellations.get(params.sessionId)?.();
  })
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
