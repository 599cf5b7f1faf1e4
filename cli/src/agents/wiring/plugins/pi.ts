// A pi extension: the gateway, and the recall tool of Forge's MCP server, since pi has no MCP client.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

import { launch, redirect } from "./redirect.ts";

interface Result {
  content: { type: "text"; text: string }[];
  isError?: boolean;
}

interface Entry {
  customType?: string;
  message?: { api?: string; content?: string | { type: string }[] };
}

interface Context {
  sessionManager: { getEntries(): Entry[] };
}

interface Pi {
  on(event: "session_start", handler: (event: unknown, context: Context) => void): void;
  appendEntry(type: string): void;
  registerTool(tool: {
    name: string;
    label: string;
    description: string;
    parameters: object;
    execute(id: string, input: object): Promise<Result>;
  }): void;
}

const INITIALIZE = 1;
const CALL = 2;
/** Marks a saved session as one that has the recall tool. */
const HAS_RECALL = "forge-recall";

async function callTool(server: string[], name: string, input: object): Promise<Result> {
  const child = spawn(launch.forgectl, server, { stdio: ["pipe", "pipe", "ignore"] });
  // Either failure also ends the output, which is reported below.
  child.on("error", () => undefined).stdin.on("error", () => undefined);
  const send = (message: object): void => {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  };
  const client = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "pi", version: "0" } };
  send({ id: INITIALIZE, method: "initialize", params: client });
  send({ method: "notifications/initialized" });
  send({ id: CALL, method: "tools/call", params: { name, arguments: input } });
  for await (const line of createInterface(child.stdout)) {
    const reply = JSON.parse(line) as { id?: number; result?: Result; error?: { message: string } };
    if (reply.id !== CALL) continue;
    child.stdin.end();
    if (reply.result && !reply.result.isError) return { content: reply.result.content };
    throw new Error(reply.error?.message ?? reply.result?.content[0]?.text);
  }
  throw new Error("`forgectl mcp` ended without an answer.");
}

/** The gateway reads HTTP only, and pi falls back to that when its WebSocket fails. */
function refuseModelSockets(): void {
  if (!("WebSocket" in globalThis)) return;
  globalThis.WebSocket = new Proxy(globalThis.WebSocket, {
    construct(target: typeof WebSocket, args: unknown[], newTarget: typeof WebSocket): object {
      if (String(args[0]).endsWith("/codex/responses")) throw new Error("Forge carries this call over HTTP.");
      return Reflect.construct(target, args, newTarget) as object;
    },
  });
}

/** Claude's thinking may be bound to the tools that it saw, and then one more tool gets the request rejected. */
function holdsThinking({ message }: Entry): boolean {
  if (message?.api !== "anthropic-messages" || !Array.isArray(message.content)) return false;
  return message.content.some((block) => block.type === "thinking");
}

export default function forge(pi: Pi): void {
  redirect();
  refuseModelSockets();
  if (!launch.recall) return;
  const { server, tool } = launch.recall;
  pi.on("session_start", (_event, context): void => {
    const entries = context.sessionManager.getEntries();
    if (!entries.some((entry) => entry.customType === HAS_RECALL)) {
      if (entries.some(holdsThinking)) return;
      pi.appendEntry(HAS_RECALL);
    }
    pi.registerTool({
      name: `forge_${tool.name}`,
      label: "Recall",
      description: tool.description,
      parameters: tool.inputSchema,
      execute: (_id: string, input: object): Promise<Result> => callTool(server, tool.name, input),
    });
  });
}
