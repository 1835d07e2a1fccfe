// The tools, resources and prompts that the official conformance suite expects, on standard input and output.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as mcp from "@modelcontextprotocol/sdk/types.js";
import { setTimeout as sleep } from "node:timers/promises";

const BYTES = Buffer.from("bytes").toString("base64");
const text = (words) => ({ type: "text", text: words });
const image = { type: "image", data: BYTES, mimeType: "image/png" };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Inside." } });
const described = (name) => ({ name, description: `Stands for ${name}.` });

const TOOLS = {
  test_simple_text: () => ({ content: [text("Plain.")] }),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: "audio", data: BYTES, mimeType: "audio/wav" }] }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({ content: [text("Three."), image, embedded("test://mixed")] }),
  test_error_handling: () => ({ isError: true, content: [text("It failed, as it should.")] }),
  async test_tool_with_progress({ _meta: { progressToken } = {} }, { sendNotification }) {
    for (const progress of [0, 50, 100]) {
      await sendNotification({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
      await sleep(50);
    }
    return { content: [text("Done.")] };
  },
};
const PROMPTS = {
  test_simple_prompt: () => text("Plain."),
  test_prompt_with_arguments: ({ arg1, arg2 }) => text(`${arg1} and ${arg2}`),
  test_prompt_with_embedded_resource: ({ resourceUri }) => embedded(resourceUri),
  test_prompt_with_image: () => image,
};
const RESOURCES = ["test://static-text", "test://static-binary", "test://watched-resource"];

const capabilities = { tools: {}, prompts: {}, completions: {}, resources: { subscribe: true } };
const server = new Server({ name: "fixture", version: "1" }, { capabilities });
const on = (request, handler) =>
  server.setRequestHandler(mcp[`${request}RequestSchema`], ({ params }, extra) => handler(params, extra));
on("ListTools", () => ({
  tools: Object.keys(TOOLS).map((name) => ({ ...described(name), inputSchema: { type: "object" } })),
}));
on("CallTool", (params, extra) => TOOLS[params.name](params, extra));
on("ListPrompts", () => ({ prompts: Object.keys(PROMPTS).map(described) }));
on("GetPrompt", (params) => ({ messages: [{ role: "user", content: PROMPTS[params.name](params.arguments) }] }));
on("ListResources", () => ({ resources: RESOURCES.map((uri) => ({ uri, ...described(uri) })) }));
on("ListResourceTemplates", () => ({ resourceTemplates: [] }));
on("ReadResource", ({ uri }) => ({
  contents: [
    uri.endsWith("binary") ? { uri, mimeType: "image/png", blob: BYTES } : { uri, mimeType: "text/plain", text: uri },
  ],
}));
on("Subscribe", () => ({}));
on("Unsubscribe", () => ({}));
on("Complete", () => ({ completion: { values: ["one"] } }));
await server.connect(new StdioServerTransport());
