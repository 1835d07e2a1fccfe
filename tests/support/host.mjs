// Loads an installed plugin as OpenClaw does, for what a real Gateway cannot be made to do on cue, and for timing.
import path from "node:path";
import { pathToFileURL } from "node:url";

export async function loadPlugin(
  rootDir,
  { entry = "index.js", workspace, pluginConfig = {}, sessions = {}, config = {} },
) {
  const spawner = (globalThis[Symbol.for("openclaw.processSupervisorHolder")] ??= {
    current: { spawn: (input) => input },
  });
  const hooks = {};
  const services = [];
  const told = [];
  const tools = {};
  const { default: plugin } = await import(pathToFileURL(path.join(rootDir, entry)));
  const quiet = () => {};
  plugin.register({
    rootDir,
    config,
    pluginConfig,
    logger: { debug: quiet, info: quiet, warn: quiet, error: quiet },
    runtime: {
      config: { current: () => config },
      system: { enqueueSystemEvent: (text) => told.push(text), requestHeartbeat: quiet },
      agent: {
        resolveAgentWorkspaceDir: () => workspace,
        session: { getSessionEntry: ({ sessionKey }) => sessions[sessionKey] },
      },
    },
    on(name, handler) {
      const earlier = hooks[name];
      hooks[name] = earlier
        ? async (...args) => ({ ...(await earlier(...args)), ...(await handler(...args)) })
        : handler;
    },
    registerAgentToolResultMiddleware: (handler) => (hooks.result = handler),
    registerTool(given) {
      const tool = typeof given === "function" ? given({ agentId: "main", sessionKey: "agent:main:test" }) : given;
      tools[tool.name] = tool;
    },
    registerService: (service) => services.push(service),
  });

  let calls = 0;
  /** Fires `before_tool_call`. `finish` fires `after_tool_call` for the same call. */
  function call(toolName, params, more = {}) {
    const ids = { runId: `run${++calls}`, toolCallId: `call${calls}`, ...more };
    const context = { toolName, agentId: "main", sessionKey: "agent:main:test", ...ids };
    const event = { toolName, params, runId: ids.runId, toolCallId: ids.toolCallId };
    const ruling = Promise.resolve(hooks.before_tool_call(event, context));
    ruling.finish = (outcome) => hooks.after_tool_call({ ...event, durationMs: 1, ...outcome }, context);
    return ruling;
  }
  /** The words that OpenClaw would start for a command that has been checked. */
  const words = (command) =>
    spawner.current.spawn({ argv: ["/bin/sh", "-c", command], env: { OPENCLAW_SHELL: "exec" } }).argv;
  return { hooks, services, told, tools, call, words, exec: (command, more) => call("exec", { command }, more) };
}
