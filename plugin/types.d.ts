// The parts of OpenClaw's plugin API that the plugin uses, and of the daemon's protocol.

export type Params = Record<string, unknown>;

export interface Context {
  agentId?: string;
  sessionKey?: string;
  runId?: string;
  toolCallId?: string;
  abortSignal?: AbortSignal;
  workspaceDir?: string;
  requester?: { channel?: string; senderId?: string; senderIsOwner?: boolean };
  sessionId?: string;
  channel?: string;
  senderId?: string;
  trigger?: string;
  modelProviderId?: string;
  inputProvenance?: { kind?: string; sourceSessionKey?: string };
  getCron?(): Scheduler | undefined;
}

export interface ToolEvent {
  toolName: string;
  toolKind?: string;
  params?: Params;
  runId?: string;
  toolCallId?: string;
}

export interface OutcomeEvent extends ToolEvent {
  error?: string;
  durationMs?: number;
  result?: {
    content?: { data?: string }[];
    isError?: boolean;
    details?: { status?: string; exitCode?: unknown; sessionId?: unknown; nodeId?: unknown };
  };
}

export type ResultEvent = Pick<OutcomeEvent, "toolName" | "toolCallId" | "result">;

export interface PromptEvent {
  prompt?: string;
  senderId?: string;
  senderIsOwner?: boolean;
}

export interface CommandJob {
  id: string;
  agentId?: string;
  payload?: { kind?: string; argv?: string[]; env?: Record<string, string> };
}

export interface ScheduleEvent {
  action?: string;
  status?: string;
  job?: CommandJob;
}

// These three are OpenClaw's own, and no part of its plugin API.
export interface Scheduler {
  state?: { deps: { runCommandJob?(given: { job: CommandJob }): unknown } };
}

export interface Connector {
  listSessionIds(): string[];
  peekSession(which: {
    sessionId: string;
  }): { sessionId: string; lastUsedAt: number; peekCatalog(): { servers: object } | null } | undefined;
  deferRetirement(sessionId: string): boolean;
  completeDeferredRetirement(sessionId: string): Promise<boolean>;
}

export interface Spawner {
  spawn(input: Spawn): unknown;
}

export interface Spawn {
  argv?: string[];
  env?: Record<string, string | undefined>;
  scopeKey?: string;
  cleanupOwnership?: string;
}

export interface Job {
  id: string;
  agent?: string;
  workspace: string;
  env?: Record<string, string>;
}

export type Ruling = { params: Params } | { block: true; blockReason: string };

export interface Hooks {
  before_tool_call(event: ToolEvent, context?: Context): Promise<Ruling>;
  after_tool_call(event: OutcomeEvent, context?: Context): void;
  before_prompt_build(event: PromptEvent, context?: Context): Promise<{ prependContext: string } | undefined>;
  before_agent_run(event: PromptEvent, context?: Context): void;
  llm_output(event: { assistantTexts?: string[] }, context?: Context): void;
  agent_end(event: unknown, context?: Context): void;
  session_end(event: { sessionKey?: string; reason?: string }): void;
  gateway_start(event: ScheduleEvent, context?: Context): void;
  cron_reconciled(event: ScheduleEvent, context?: Context): void;
  cron_changed(event: ScheduleEvent, context?: Context): void;
  subagent_spawned(event: { childSessionKey?: string }, context?: { requesterSessionKey?: string }): void;
}

export interface Config {
  commands?: { ownerAllowFrom?: (string | number)[] };
  skills?: { load?: { extraDirs?: string[] } };
  agents?: {
    defaults?: { cwd?: string };
    entries?: Record<string, { cwd?: string } | undefined>;
  };
}

export interface Api {
  rootDir: string;
  registrationMode?: string;
  config: Config;
  pluginConfig?: { failOpen?: boolean; url?: string; token?: string };
  logger?: { warn(message: string): void };
  runtime: {
    config?: { current(): Config };
    system: {
      enqueueSystemEvent(text: string, options: { sessionKey: string; agentId?: string; contextKey: string }): void;
      requestHeartbeat(options: { sessionKey: string; source: string; intent: string; reason: string }): void;
    };
    agent: {
      resolveAgentWorkspaceDir(config: Config, agentId: string): string;
      session: {
        getSessionEntry(key: { agentId: string; sessionKey: string }):
          | {
              spawnedCwd?: string;
              spawnedWorkspaceDir?: string;
              spawnedBy?: string;
              agentHarnessId?: string;
              chatType?: string;
            }
          | undefined;
      };
    };
  };
  on<Name extends keyof Hooks>(
    name: Name,
    handler: Hooks[Name],
    options?: { priority?: number; timeoutMs?: number },
  ): void;
  registerAgentToolResultMiddleware?(
    handler: (event: ResultEvent) => Promise<{ result: unknown } | undefined>,
    options: { runtimes: string[] },
  ): void;
  registerCommand?(command: {
    name: string;
    description: string;
    acceptsArgs: boolean;
    requiredScopes?: string[];
    handler(context: CommandContext): Promise<{ text: string } | { continueAgent: true }>;
  }): void;
  registerTool?(tool: Tool | ((context: ToolContext) => Tool), options?: { name: string }): void;
  registerService?(service: { id: string; start(): void; stop(): void }): void;
}

export interface ToolContext {
  agentId?: string;
  sessionKey?: string;
  workspaceDir?: string;
  requesterSenderId?: string;
  messageChannel?: string;
}

export interface Tool {
  name: string;
  label: string;
  description: string;
  parameters: object;
  execute(
    toolCallId: string,
    params: Params,
    signal?: AbortSignal,
  ): Promise<{ content: { type: string; text: string }[]; details: object }>;
}

export interface CommandContext {
  args?: string;
  sessionKey?: string;
  channel?: string;
  senderId?: string;
  senderIsOwner?: boolean;
  gatewayClientScopes?: string[];
}

export interface ApprovalClient {
  start(): void;
  stop(): void;
  request(method: string, params: object): Promise<{ id: string; status?: string }>;
}

export interface Resolution {
  id: string;
  decision: string;
  resolvedBy?: string | null;
}

export interface Ask {
  title: string;
  description: string;
  detail: string;
  tool: string;
  channel: string | null;
}

export interface News {
  hold: string;
  session: string;
  parent: string | null;
  agent: string | null;
  folder: string;
  ask?: Ask;
  end?: { approved: boolean; tell: string | null };
}

/** A Creel on this machine. */
export interface Local {
  binary: string;
  home: string;
  version: string;
}

export interface Remote {
  url?: string;
  token?: string;
  /** The plugin's own folder. */
  plugin: string;
}

export interface Place {
  workspace: string;
  folder?: string;
  parent?: string;
  is_group?: boolean;
}

export interface Turn {
  place?: Place & { harness?: string };
  context?: Context;
  /** Until the daemon is told of it. */
  prompt?: { text: string; channel?: string; sender?: string; from?: string; parent?: string; is_internal: boolean };
  isHeard?: boolean;
  provider?: string;
}

export interface Call extends Place {
  tool: string;
  params: Params;
  tool_kind?: string;
  agent: string;
  session?: string;
  sender?: string;
  channel?: string;
  owner?: boolean;
  is_unconfined?: boolean;
}

export interface Response {
  permit?: number | null;
  cut?: { decision: number; params: Params };
  refusal?: string;
  held?: string;
  ok?: unknown;
  error?: string;
}
