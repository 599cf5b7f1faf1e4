// Reporting on a conversation, and carrying out the orders that come back: compactions, keep-alives and lifetimes.

import type { EngineInterface as Engine, Timer } from "claude-code";

import { exchange } from "./daemon.ts";
import type { Orders, Report } from "./messages.ts";
import { begin, end, meter } from "./meter.ts";
import { missing, own } from "./settings.ts";

const HOUR_SECONDS = 3600;
/** This long after a request, the orders that came with its reply may be stale. */
const FRESH_MS = 60_000;
/** One miss may be an error of the provider's. So many in a row, and the trigger does not work. */
const MOST_MISSES = 3;
const NO_TRIGGER = "a way to compact in mid-turn";
const NO_COMMAND = "a way to compact between turns";
const NO_KEEP_ALIVE = "a way to keep the cache warm";

/** The main conversation. */
export const main = { isInTurn: false, model: "", sentAt: 0, lifetime: undefined as number | undefined };
/** What goes on after the hook that set it off has returned. It needs the engine of `session.start`, which lasts. */
export const later: { report(report: Report): Promise<Orders>; wakeAt(time: number, now: number): Timer | undefined } = {
  report: () => Promise.resolve({}),
  wakeAt: () => undefined,
};
/** By sub-agent, and under "" for the main conversation: its latest report, which the next must follow. */
const queues = new Map<string, Promise<Orders>>();
let timer: Timer | undefined;
/** Why the daemon wants a compaction before the next step. */
let due: string | undefined;
/** Why Claude Code has been told to compact, until it has. */
let ordered: string | undefined;
let isTriggerSet = false;
let misses = 0;
let hasSubagents = false;
let isWarming = false;

async function isAlone($: Engine): Promise<boolean> {
  const agents = hasSubagents ? await $.agent.list().catch(() => undefined) : [];
  return agents?.every(({ status }) => !["pending", "running", "waiting"].includes(status)) ?? false;
}

export function expectSubagents(): void {
  hasSubagents = true;
}

async function abilities($: Engine): Promise<Report["can"]> {
  const [compacts, caches] = [!own.setsCompaction && (await isAlone($)), meter.paysPerToken && !own.setsLifetime];
  return {
    compact: compacts && !missing.has(NO_COMMAND),
    compact_in_turn: compacts && !missing.has(NO_TRIGGER),
    keep_warm: caches && !missing.has(NO_KEEP_ALIVE),
    set_lifetime: caches,
    compacts_at: own.compactsAt,
  };
}

async function ask($: Engine, events: Report): Promise<Orders> {
  const isMain = events.subagent === undefined;
  const orders = await exchange($, { ...meter.payment, missing: [...missing], can: isMain ? await abilities($) : undefined, ...events });
  if (!isMain) return orders;
  if (typeof orders.wake_ms === "number") {
    timer?.cancel();
    timer = later.wakeAt(orders.wake_ms, await $.clock.now());
  }
  if (orders.compact) due = orders.why ?? "";
  return orders;
}

/** It goes after the conversation's earlier reports, and after `first`. */
export function report($: Engine, events: Report, first?: Promise<void>): Promise<Orders> {
  const key = events.subagent ?? "";
  const orders = Promise.all([queues.get(key), first]).then(() => ask($, events)).catch((): Orders => ({}));
  queues.set(key, orders);
  return orders;
}

/** Ends once all that was reported has been answered. */
export function answered(): Promise<unknown> {
  return Promise.all(queues.values());
}

/** Sets the lifetime for a request that is about to leave. The result puts the variable back, before any tool can inherit it. */
export async function borrowLifetime($: Engine): Promise<(() => Promise<unknown>) | undefined> {
  if (main.lifetime === undefined) return undefined;
  const before = await $.env.get("CLAUDE_CODE_PROMPT_CACHE_TTL");
  if (before) return undefined;
  await $.env.set("CLAUDE_CODE_PROMPT_CACHE_TTL", main.lifetime >= HOUR_SECONDS ? "1h" : "5m");
  return () => $.env.set("CLAUDE_CODE_PROMPT_CACHE_TTL", before);
}

async function keepWarm($: Engine): Promise<void> {
  isWarming = true;
  const putBack = await borrowLifetime($).catch(() => undefined);
  const call = begin({ model: main.model, purpose: "keep_alive", sent_ms: Math.round(await $.clock.now()) });
  const reply = await $.model.complete({ from: {}, prompt: ".", maxTokens: 1 }).catch(() => void missing.add(NO_KEEP_ALIVE));
  isWarming = false;
  await putBack?.();
  const wasTaken = reply?.isAnswered === true || reply?.reason === "empty-reply";
  await report($, { ended: end(call, wasTaken ? reply.usage : undefined) });
}

/** The time that the daemon named has come. In a turn, a compaction waits for the trigger. */
export async function wake($: Engine): Promise<void> {
  if (isWarming) return;
  const orders = await report($, { woken: true });
  if (orders.keep_warm) return keepWarm($);
  if (!orders.compact || main.isInTurn) return;
  [ordered, due] = [orders.why, undefined];
  await $.command.run({ command: "compact" }).catch(() => missing.add(NO_COMMAND));
}

/** Says so, if that was Forge's doing. */
export function hasCompacted($: Engine): void {
  if (ordered !== undefined) $.ui.log(ordered);
  ordered = undefined;
}

/** Just before a step: has Claude Code compact first, if that is due. Every agent in the process would obey. */
export async function setTrigger($: Engine, isAtAPrompt: boolean): Promise<void> {
  if (own.setsCompaction || missing.has(NO_TRIGGER)) return;
  await (isAtAPrompt || (await $.clock.now()) - main.sentAt > FRESH_MS ? report($, { next: {} }) : queues.get(""));
  if (due === undefined || isTriggerSet || !(await isAlone($))) return;
  if ((await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")) !== undefined) return;
  [ordered, isTriggerSet] = [due, true];
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "1");
}

/** Left set, it would compact before every call. If a step `begins` with no compaction, the trigger has missed. */
export async function clearTrigger($: Engine, begins = false): Promise<void> {
  const wasSet = isTriggerSet;
  if (wasSet && begins) misses = ordered === undefined ? 0 : misses + 1;
  if (misses >= MOST_MISSES) missing.add(NO_TRIGGER);
  [due, ordered, isTriggerSet] = [undefined, undefined, false];
  if (wasSet) await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", undefined);
}
