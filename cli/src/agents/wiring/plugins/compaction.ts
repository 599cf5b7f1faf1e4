// Asks Forge about a compaction, as Claude Code's hook does.

import { hook } from "./forgectl.ts";

/** What `forgectl run` passes in. */
export const plan = JSON.parse(process.env.FORGE_RUN_COMPACTION ?? "{}") as { asks?: boolean; threshold?: number | null };

export interface Answer {
  now?: boolean | null;
  priorities?: string;
  anchor?: string;
}

export function shouldCompact(): Promise<Answer> {
  return hook<Answer>(["compaction", "--choose"], { hook_event_name: "PreCompact", trigger: "auto" });
}

export function isCompacting(byUser: boolean, session?: string): Promise<Answer> {
  const event = { hook_event_name: "PreCompact", trigger: byUser ? "manual" : "auto", session_id: session };
  return hook<Answer>(["compaction"], event);
}

export async function anchor(session?: string): Promise<string> {
  return (await hook<Answer>(["compaction"], { hook_event_name: "SessionStart", session_id: session })).anchor ?? "";
}
