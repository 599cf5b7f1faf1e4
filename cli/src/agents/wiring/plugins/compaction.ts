// Asks Forge about a compaction, as Claude Code's hook does.

import { hook as hookOf } from "./forgectl.ts";

/** What `forgectl run` passes in. */
export const plan = JSON.parse(process.env.FORGE_RUN_COMPACTION ?? "{}") as { asks?: boolean; threshold?: number | null };

export interface Answer {
  now?: boolean | null;
  priorities?: string;
  anchor?: string;
}

/** The answer is empty if Forge gives none, and the agent goes on as it would without it. */
function hook(event: object, ...flags: string[]): Promise<Answer> {
  return hookOf<Answer>(["compaction", ...flags], event);
}

export function shouldCompact(): Promise<Answer> {
  return hook({ hook_event_name: "PreCompact", trigger: "auto" }, "--choose");
}

export function isCompacting(byUser: boolean, session?: string): Promise<Answer> {
  return hook({ hook_event_name: "PreCompact", trigger: byUser ? "manual" : "auto", session_id: session });
}

export async function anchor(session?: string): Promise<string> {
  return (await hook({ hook_event_name: "SessionStart", session_id: session })).anchor ?? "";
}
