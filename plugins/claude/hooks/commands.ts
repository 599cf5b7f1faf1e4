// `/forge`, `/rate` and the recall tool. None of them calls a model.

import type { EngineInterface as Engine, On } from "claude-code";

import { forgectl } from "./daemon.ts";
import { report } from "./levers.ts";
import { RECALL } from "./place.ts";
import { missing, own } from "./settings.ts";

const SILENT = "forged does not answer; `forgectl doctor` says more.";

interface Recall {
  query?: string;
  reference?: string;
  pattern?: string;
  first_line?: number;
  last_line?: number;
}

/** The user may have a command of the same name, and a policy may forbid the tool. */
export async function offer($: Engine): Promise<void> {
  const forge = { name: "forge", description: "What this session has cost, and what Forge did in it", argumentHint: "[notes|off|on]" };
  const rate = { name: "rate", description: "Rate the last turn: over, ok or under, or undo", argumentHint: "over|ok|under [id]" };
  await Promise.all([
    $.command.register({ ...forge, immediate: true }).catch(() => missing.add("the name /forge")),
    $.command.register(rate).catch(() => missing.add("the name /rate")),
    // Deferred, it leaves the prefix that sessions share as it is.
    own.isOff || $.tool.register({ ...RECALL, isDeferred: true, isReadOnly: true, isConcurrencySafe: true }).catch(() => missing.add("the recall tool")),
  ]);
}

/** Some models fill in every optional argument, with nothing. */
function recallArguments({ query, reference, pattern, first_line, last_line }: Recall): string[] {
  const lines = first_line || last_line ? [`--lines=${String(first_line || "")}-${String(last_line || "")}`] : [];
  const part = [...lines, ...(pattern ? [`--pattern=${pattern}`, "--context=2"] : [])];
  return reference ? [...part, "--", reference] : [`--query=${query ?? ""}`];
}

export function answer(on: On): void {
  on("command.run", { command: "forge" }, async ($, event, next) => {
    if (missing.has("the name /forge")) return next(event);
    return { text: (await report($, { command: event.args })).text ?? SILENT, isTextDisplayOnly: true };
  });
  on("command.run", { command: "rate" }, async ($, event, next) => {
    if (missing.has("the name /rate")) return next(event);
    const words = event.args.split(/\s+/).flatMap((word) => (word === "" ? [] : word === "undo" ? "--undo" : word));
    const { stdout, stderr } = await forgectl($, ["rate", `--agent-session=${await $.session.id()}`, ...words]);
    return { text: (stdout + stderr).trim(), isTextDisplayOnly: true };
  });
  // Claude Code would tell the model where the tool comes from, in every session.
  on("prompt.attachment", { type: "mcp_instructions_delta" }, async (_$, event, next) => {
    const { text } = await next(event);
    const rest = text?.replace(/\n*## forge\nTools registered by .*/, "") ?? null;
    return { text: rest === text || rest?.includes("\n## ") ? rest : null };
  });
  on("tool.call", { tool: "mcp__forge__recall" }, async ($, event) => {
    const asker = [`--agent-session=${await $.session.id()}`, ...(event.agentId ? [`--subagent=${event.agentId}`] : [])];
    const { exitCode, stdout, stderr } = await forgectl($, ["recall", ...asker, ...recallArguments(event as Recall)]);
    return exitCode === 0 ? { result: stdout || stderr } : { deny: stderr.trim() || SILENT };
  });
}
