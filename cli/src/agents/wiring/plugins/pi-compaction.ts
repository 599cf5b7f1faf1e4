// A pi extension: compacts before the user's next prompt when Forge says so, and hands over the anchor afterwards.

import { anchor, isCompacting, plan, shouldCompact } from "./compaction.ts";

interface Context {
  isIdle(): boolean;
  getContextUsage(): { tokens: number | null } | undefined;
  compact(options: { customInstructions?: string; onComplete(): void; onError(): void }): void;
}

interface Pi {
  on(
    event: "input" | "session_before_compact" | "session_compact",
    handler: (event: unknown, context: Context) => Promise<void>,
  ): void;
  sendMessage(message: { customType: string; content: string; display: boolean }): void;
}

/** Forge never has a shorter history compacted. */
const LEAST_TOKENS = 100_000;

export default function forge(pi: Pi): void {
  let chosen = false;
  // pi compacts only between turns, and the start of the next is when the work is known to go on.
  pi.on("input", async (_event, context): Promise<void> => {
    if (!plan.asks || !context.isIdle() || (context.getContextUsage()?.tokens ?? 0) < LEAST_TOKENS) return;
    const { now, priorities } = await shouldCompact();
    if (!now) return;
    chosen = true;
    await new Promise<void>((done) => {
      context.compact({
        customInstructions: priorities ?? "",
        onComplete: () => {
          done();
        },
        onError: () => {
          done();
        },
      });
    });
    chosen = false;
  });
  pi.on("session_before_compact", async (): Promise<void> => {
    if (!chosen) await isCompacting(true);
  });
  pi.on("session_compact", async (): Promise<void> => {
    const content = await anchor();
    if (content) pi.sendMessage({ customType: "forge-anchor", content, display: false });
  });
}
