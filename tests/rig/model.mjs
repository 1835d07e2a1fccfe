// A scripted OpenAI-compatible model. A prompt that carries a script's marker gets that
// script's tool calls, one per round, and then its closing reply. Any other prompt gets "ok".
// `model.intercept` sees each request first, and may give the reply's text.
import { createHash, randomBytes } from "node:crypto";
import http from "node:http";

const MARKER = /\[script:([0-9a-f]{12})\]/g;

const textOf = ({ content }) =>
  Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");

export async function startModel() {
  const scripts = new Map();
  const model = { url: "", lastRequest: undefined, intercept: undefined, script, stop };

  /** Registers `calls` (`{ tool, args }`). Put `marker` in a prompt; `results` fills as they run. */
  function script(calls, { reply = "done", onResult } = {}) {
    const id = randomBytes(6).toString("hex");
    const state = { id, calls, reply, onResult, results: [], sentAt: 0 };
    scripts.set(id, state);
    return { marker: `[script:${id}]`, results: state.results };
  }

  function nextMessage({ messages = [], tools = [] }) {
    const prompts = messages
      .filter((m) => m.role === "user")
      .map(textOf)
      .join("\n");
    const state = scripts.get([...prompts.matchAll(MARKER)].at(-1)?.[1]);
    if (!state) return { content: "ok" };

    const { calls, results } = state;
    const callId = () => `call${state.id}n${results.length}`;
    const answer = messages.findLast((m) => m.role === "tool" && m.tool_call_id === callId());
    if (answer) {
      const { tool } = calls[results.length];
      results.push({ tool, args: state.args, result: textOf(answer), ms: Date.now() - state.sentAt });
      state.onResult?.(results.at(-1));
    }
    const call = calls[results.length];
    if (!call) return { content: state.reply };

    state.args = (typeof call.args === "function" ? call.args(results) : call.args) ?? {};
    state.sentAt = Date.now();
    // By default OpenClaw offers only its core tools by name. A real model reaches the rest through `tool_call`.
    const offered = (name) => tools.some((t) => t.function?.name === name);
    const [name, args] =
      !offered(call.tool) && offered("tool_call") && !call.direct
        ? ["tool_call", { id: call.tool, args: state.args }]
        : [call.tool, state.args];
    return {
      tool_calls: [{ index: 0, id: callId(), type: "function", function: { name, arguments: JSON.stringify(args) } }],
    };
  }

  function respond(request, body, response) {
    const json = (value) => response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value));
    if (request.url.endsWith("/embeddings")) {
      const vector = (text) =>
        [...createHash("sha256").update(String(text)).digest().subarray(0, 8)].map((b) => b / 255);
      const data = [body.input].flat().map((text, index) => ({ object: "embedding", index, embedding: vector(text) }));
      return json({ object: "list", model: body.model, data });
    }
    if (!request.url.endsWith("/chat/completions")) return response.writeHead(404).end();

    model.lastRequest = body;
    const content = model.intercept?.(body);
    const message = { role: "assistant", ...(content === undefined ? nextMessage(body) : { content }) };
    const finish_reason = message.tool_calls ? "tool_calls" : "stop";
    const head = { id: `chatcmpl-${randomBytes(6).toString("hex")}`, created: 0, model: body.model };
    const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };
    if (!body.stream)
      return json({ ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage });

    const event = (choice, extra) =>
      `data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", choices: [{ index: 0, ...choice }], ...extra })}\n\n`;
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`${event({ delta: message })}${event({ delta: {}, finish_reason }, { usage })}data: [DONE]\n\n`);
  }

  const server = http.createServer(async (request, response) => {
    try {
      const chunks = [];
      for await (const chunk of request) chunks.push(chunk);
      respond(request, JSON.parse(Buffer.concat(chunks).toString() || "{}"), response);
    } catch (error) {
      response.writeHead(400).end(JSON.stringify({ error: { message: error.message } }));
    }
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  model.url = `http://127.0.0.1:${server.address().port}/v1`;

  function stop() {
    server.close();
    server.closeAllConnections();
  }
  return model;
}
