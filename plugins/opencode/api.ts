// The part of opencode's plugin API that Forge uses.

export interface Limit {
  context: number;
  input?: number | undefined;
  output: number;
}

export interface Part {
  type: string;
  text?: string;
  synthetic?: boolean;
  callID?: string;
  tool?: string;
  state?: { input: object; output?: string; error?: string };
}

export interface Config {
  compaction?: { auto?: boolean; reserved?: number };
  permission?: string | { bash?: unknown };
  mcp?: Record<string, unknown>;
}

export interface Input {
  directory: string;
  client: { tui: { showToast(toast: { body: { message: string; variant: "info" } }): Promise<unknown> } };
}

interface InSession {
  sessionID: string;
}

interface Event {
  type: string;
  properties: { sessionID?: string; info?: { id: string; parentID?: string }; status?: { type: string } };
}

export interface Hooks {
  config(config: Config): void;
  event(input: { event: Event }): Promise<void>;
  dispose(): Promise<void>;
  "shell.env"(input: { sessionID?: string }, output: { env: Record<string, string | undefined> }): void;
  "chat.message"(input: InSession, output: { parts: Part[] }): Promise<void>;
  "chat.params"(
    input: InSession & { agent: string; model: { id: string; limit: Limit; cost?: { input: number; output: number } } },
    output: { options: Record<string, unknown> },
  ): Promise<void>;
  "tool.execute.after"(input: InSession, output: { output?: string }): Promise<void>;
  "experimental.session.compacting"(input: InSession, output: { context: string[] }): Promise<void>;
  "experimental.chat.messages.transform"(
    input: object,
    output: { messages: { info: InSession & { role: string; summary?: unknown }; parts: Part[] }[] },
  ): Promise<void>;
  "experimental.text.complete"(input: InSession, output: { text: string }): void;
}
