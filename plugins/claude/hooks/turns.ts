// Runs each turn on the effort, and each sub-agent on the model, that the daemon chooses.
// Claude Code writes the messages that change effort itself, so the cache holds and the session needs no Forge.

import type { EngineInterface as Engine, ModelEffort, TurnStepInput as Step } from "claude-code";

import { report } from "./levers.ts";
import type { Orders, Turn } from "./messages.ts";
import { own } from "./settings.ts";

/** Of each end of a prompt, which is where a plea to think harder is. */
const PROMPT_CHARS = 20_000;

/** A turn's first step as Claude Code would have made it, and what the daemon said of that. */
interface Chosen {
  step: Step;
  orders: Orders;
}

export const turns = { prompt: "" };
/** By sub-agent, and under "" for the main conversation. */
const chosen = new Map<string, Chosen>();
let hasReadFlags = false;

function isSame(a: Step, b: Step): boolean {
  return a.model === b.model && a.effort === b.effort;
}

function clipped(prompt: string): string {
  const ends = prompt.length > 2 * PROMPT_CHARS ? `${prompt.slice(0, PROMPT_CHARS)} ${prompt.slice(-PROMPT_CHARS)}` : prompt;
  // Half of a character is not valid JSON to Forge.
  return ends.replace(/[\ud800-\udfff]/gu, "");
}

/** No call of the engine's tells a flag from a setting, so this is asked only once it matters. */
async function wasStartedWithEffort($: Engine): Promise<boolean> {
  hasReadFlags = true;
  const line = await $.fs.read(`/proc/${own.pid}/cmdline`).catch(async () => (await $.process.run(["ps", "-o", "args=", "-p", own.pid])).stdout);
  return /[\0 ]--effort[\0 =]/.test(line);
}

async function ask($: Engine, step: Step): Promise<Orders> {
  const [subagent, last] = [step.agentId, chosen.get("")];
  const turn: Turn = {
    model: step.model,
    effort: typeof step.effort === "string" ? step.effort : undefined,
    picked_effort: own.pickedEffort || typeof step.effort === "number",
    effort_keeps_cache: own.effortKeepsCache,
  };
  let { transcriptPath } = await $.session.info();
  if (subagent === undefined) {
    // Another model brings its own default effort.
    turn.picked_effort ||= own.pickedEffort ||= last?.step.model === step.model && last.step.effort !== step.effort;
    Object.assign(turn, { prompt: clipped(turns.prompt), resumes: (await $.session.turns()) > 1 });
  } else {
    turn.subagent_kind = (await $.agent.list()).find(({ id }) => id === subagent)?.type;
    // A fork, Claude Code's own too, reads the main conversation's cache, so it runs on the same choice.
    if (turn.subagent_kind === undefined || turn.subagent_kind === "fork") return last && isSame(last.step, step) ? last.orders : {};
    // On a cloud, the user may have deployed no other model.
    turn.picked_model = own.isOnACloud;
    transcriptPath = transcriptPath.replace(/\.jsonl$/, `/subagents/agent-${subagent}.jsonl`);
  }
  const orders = await report($, { subagent, turn, transcript: transcriptPath || undefined });
  if (hasReadFlags || !orders.effort || orders.effort === turn.effort) return orders;
  own.pickedEffort ||= await wasStartedWithEffort($).catch(() => false);
  return own.pickedEffort ? ask($, step) : orders;
}

export async function routed($: Engine, step: Step): Promise<Step> {
  let current = chosen.get(step.agentId ?? "");
  if (!current || (step.agentId === undefined && current.step.turnId !== step.turnId)) {
    current = { step, orders: await ask($, step).catch(() => ({})) };
    chosen.set(step.agentId ?? "", current);
  }
  // A pick, a skill or a fallback in the middle of the turn stands.
  if (!isSame(step, current.step)) return step;
  const { model, effort } = current.orders;
  // The gateway changes a sub-agent's model itself, and goes back if the provider refuses it.
  const moved = model && !own.isAtGateway ? { model } : {};
  return { ...step, ...moved, ...(effort && typeof step.effort === "string" ? { effort: effort as ModelEffort } : {}) };
}
