// The part of pi's extension API that Forge uses.

export interface Model {
  id: string;
  contextWindow: number;
  cost?: { input: number; output: number };
  promptCache?: object;
  compat?: { supportsMidConvoEffort?: boolean };
}

export interface Settings {
  compaction?: { enabled?: boolean; reserveTokens?: number };
  cacheWarming?: string;
}

export type Usage = Record<"input" | "output" | "cacheRead" | "cacheWrite" | "totalTokens", number> & { cacheWrite1h?: number };

interface Message {
  role: string;
  model?: string;
  stopReason?: string;
  usage?: Usage;
}

export interface Context {
  cwd: string;
  hasUI: boolean;
  model: Model | undefined;
  modelRegistry: { isUsingOAuth(model: Model): boolean };
  sessionManager: { getSessionId(): string; getSessionFile(): string | undefined; getBranch(): { message?: Message }[] };
  ui: { notify(message: string): void };
  abort(): void;
  compact(options: { customInstructions: string; onComplete(result: unknown): void; onError(error: unknown): void }): void;
}

interface Events {
  session_start: object;
  input: { streamingBehavior?: string };
  before_agent_start: { prompt?: string };
  before_provider_request: { payload: object };
  turn_start: object;
  turn_end: { message: Message; toolResults: unknown[] };
  session_before_compact: { reason: string };
  session_compact: { reason: string; compactionEntry: { usage?: Usage } };
  session_compact_failed: object;
  agent_settled: object;
  session_shutdown: object;
}

interface Tool {
  name: string;
  label: string;
  description: string;
  parameters: object;
  prepareLoadout(loadout: { declared: { name: string }[] }): { hiddenDeclarations: string[] };
  execute(id: string, input: Record<string, string | number | undefined>, signal: unknown, update: unknown, context: Context): Promise<object>;
}

export interface Pi {
  on<Name extends keyof Events>(name: Name, handler: (event: Events[Name], context: Context) => unknown): void;
  registerCommand(name: string, command: { description: string; handler(typed: string, context: Context): Promise<void> }): void;
  registerTool(tool: Tool): void;
  sendMessage(message: { customType: string; content: string; display: boolean }, options: { triggerTurn?: boolean }): void;
  getSettings?(): Settings;
  getThinkingLevel(): string;
  setThinkingLevel(level: string): void;
}
