// An opencode plugin: lowers the size at which it compacts, and adds Forge's priorities and anchor to the summary.

import { anchor, isCompacting, plan } from "./compaction.ts";

interface Config {
  compaction?: { auto?: boolean; reserved?: number };
}

interface Limit {
  context: number;
  input?: number;
  output: number;
}

interface InSession {
  sessionID: string;
}

interface Hooks {
  config(config: Config): void;
  "chat.params"(input: { model: { limit: Limit } }): void;
  "experimental.session.compacting"(input: InSession, output: { context: string[] }): Promise<void>;
  "experimental.text.complete"(input: InSession, output: { text: string }): Promise<void>;
}

/** opencode compacts this far below a model's limit on input, unless its limit on output is less. */
const RESERVED = 20_000;

export function ForgeCompaction(): Hooks {
  let threshold = plan.threshold ?? undefined;
  const summarising = new Set<string>();
  return {
    config({ compaction }: Config): void {
      if (compaction?.auto === false || compaction?.reserved !== undefined) threshold = undefined;
    },
    // Only here is the model known with its limits, and opencode goes by this very object.
    "chat.params"({ model: { limit } }): void {
      if (threshold === undefined) return;
      const input = threshold + Math.min(RESERVED, limit.output || RESERVED);
      if (input < (limit.input ?? limit.context - limit.output)) limit.input = input;
    },
    async "experimental.session.compacting"({ sessionID }, output): Promise<void> {
      const { priorities } = await isCompacting(threshold === undefined, sessionID);
      if (priorities) output.context.push(priorities);
      summarising.add(sessionID);
    },
    async "experimental.text.complete"({ sessionID }, output): Promise<void> {
      if (summarising.delete(sessionID)) output.text += `\n\n${await anchor(sessionID)}`;
    },
  };
}
