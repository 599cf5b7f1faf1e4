// Asks Forge about a compaction, as Claude Code's hook does.

import { execFile } from "node:child_process";

/** What `forgectl run` passes in. */
export const plan = JSON.parse(process.env.FORGE_RUN_COMPACTION ?? "{}") as { asks?: boolean; threshold?: number | null };

export interface Answer {
  now?: boolean | null;
  priorities?: string;
  anchor?: string;
}

/** The answer is empty if Forge gives none, and the agent goes on as it would without it. */
function hook(event: object, ...flags: string[]): Promise<Answer> {
  const args = ["-C", process.env.FORGE_RUN_DIR ?? ".", "--json", "hook", "compaction", ...flags];
  return new Promise<string>((resolve) => {
    const child = execFile(process.env.FORGE_RUN_FORGECTL ?? "forgectl", args, (_error, stdout) => {
      resolve(stdout);
    });
    child.stdin?.on("error", () => undefined).end(JSON.stringify(event));
  })
    .then((json) => JSON.parse(json) as Answer)
    .catch(() => ({}));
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
