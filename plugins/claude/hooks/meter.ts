// What each model call used, and how it is paid for.
//
// A step gives its own usage. Telemetry tells of every call, titles and summaries too, but a managed machine's guard
// withholds it. There, those are known only by what Claude Code's own total has grown.

import type { ApiContentBlock, EngineInterface as Engine, ModelUsage, TelemetryAttribute, TurnUsage } from "claude-code";

import { daemon } from "./daemon.ts";
import type { EndedCall, Report, Tokens } from "./messages.ts";
import { missing } from "./settings.ts";

const WINDOWS: Record<string, string> = { five_hour: "5h", seven_day: "7d" };
/** Less than this is rounding. */
const LEAST_USD = 0.000_01;
/** About this many characters of a result go into its hash. */
const SAMPLED = 20_000;

export const meter = {
  hearsTelemetry: false,
  /** Left alone, Claude Code asked for five minutes and got no quota, which no plan does. */
  paysPerToken: false,
  /** The tool results that no request has carried yet. */
  fetched: [] as NonNullable<EndedCall["fetched"]>,
  payment: {} as Pick<Report, "login" | "quota">,
};
/** The calls whose ends this plugin will see. */
const underWay = new Set<object>();
/** Each waits for the calls that were under way when it was heard, since it may be one of them. */
let heard: { call: EndedCall & { tokens: Tokens }; suspects: object[] }[] = [];
/** The calls that ended before their telemetry came. */
const unheard: Tokens[] = [];
/** Claude Code's total less the ledger's, when they last agreed. */
let offset: { session: string; usd: number } | undefined;

/** What is read again after a summary counts against its saving. Only a hash (FNV-1a) and a length leave the agent. */
export function noteResults(blocks: readonly ApiContentBlock[]): void {
  for (const { content } of blocks.filter(({ type }) => type === "tool_result")) {
    const parts = Array.isArray(content) ? (content as { text?: string }[]) : [{ text: String(content ?? "") }];
    const text = parts.map((part) => part.text ?? "").join("");
    let hash = 0x811c9dc5 ^ text.length;
    for (let at = 0; at < text.length; at += Math.ceil(text.length / SAMPLED)) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
    meter.fetched.push({ hash: hash >>> 0, chars: text.length });
  }
}

function isSamePrompt(a: Tokens, b: Tokens): boolean {
  return a.input === b.input && a.cache_read === b.cache_read && a.cache_write + a.cache_write_long === b.cache_write + b.cache_write_long;
}

export function hear(attributes: Readonly<Record<string, TelemetryAttribute>>): void {
  const count = (name: string): number => Number(attributes[name] ?? 0);
  const text = (name: string): string | undefined => attributes[name]?.toString();
  const long = count("cache_creation_1h_tokens");
  const [input, cache_read, output] = [count("input_tokens"), count("cache_read_tokens"), count("output_tokens")];
  const tokens = { input, cache_read, cache_write: count("cache_creation_tokens") - long, cache_write_long: long, output };
  const purpose = text("query_source") === "compact" ? "compaction" : "aside";
  const call = { model: text("model") ?? "", tokens, purpose, speed: text("speed") } as const;
  const ended = unheard.findIndex((other) => isSamePrompt(other, tokens) && other.output === output);
  if (ended < 0) heard.push({ call, suspects: [...underWay] });
  else unheard.splice(ended, 1);
}

/** The calls that were heard of, and are no step or keep-alive. */
export function sideCalls(): EndedCall[] {
  const ripe = heard.filter(({ suspects }) => !suspects.some((call) => underWay.has(call)));
  heard = heard.filter((one) => !ripe.includes(one));
  return ripe.map(({ call }) => call);
}

export function isCalling(): boolean {
  return underWay.size > 0;
}

export function begin(call: EndedCall): EndedCall {
  underWay.add(call);
  return call;
}

/** The call with its usage, if the provider took it, and any side calls that waited for it. */
export function end(call: EndedCall, usage: (ModelUsage & Partial<TurnUsage>) | null | undefined): EndedCall[] {
  underWay.delete(call);
  if (!usage) return [call, ...sideCalls()];
  const { input_tokens: input, cache_read_input_tokens: cache_read, cache_creation_input_tokens: written } = usage;
  const whole = { input, cache_read, cache_write: written, cache_write_long: 0, output: usage.output_tokens };
  const record = heard.find((one) => one.suspects.includes(call) && isSamePrompt(one.call.tokens, whole));
  heard = heard.filter((one) => one !== record);
  if (!record && meter.hearsTelemetry) unheard.push(whole);
  const long = usage.ephemeral_1h_input_tokens ?? record?.call.tokens.cache_write_long ?? 0;
  const tokens = { ...whole, cache_write: written - long, cache_write_long: long };
  return [{ ...call, model: usage.model ?? call.model, tokens, speed: record?.call.speed }, ...sideCalls()];
}

/** After a reply. `isOwnLifetime` says that nobody had asked for one. */
export async function readPayment($: Engine, isOwnLifetime: boolean): Promise<void> {
  const { rateLimits, promptCache } = await $.session.usage();
  const quota = rateLimits.flatMap(({ kind, percentUsed, resetsAt }) => {
    const [name, reset] = [WINDOWS[kind], Date.parse(resetsAt ?? "")];
    return name === undefined ? [] : [{ name, used_share: percentUsed / 100, resets_at_ms: reset || undefined }];
  });
  meter.payment = { login: quota.length > 0 ? "subscription" : "key", quota };
  meter.paysPerToken = quota.length === 0 && (isOwnLifetime ? promptCache?.ttl === "5m" : meter.paysPerToken);
}

/** What Claude Code has counted and the ledger, which holds `booked`, has not. */
export async function unseenUsd($: Engine, booked: number | null | undefined): Promise<number | undefined> {
  if (meter.hearsTelemetry || isCalling()) return undefined;
  const [session, { cost }] = await Promise.all([$.session.id(), $.session.usage()]);
  if (typeof booked !== "number" || !cost || cost.hasUnknownPrice) return (offset = undefined);
  const gap = cost.usd - booked;
  // What the daemon has missed, it takes from the transcript.
  if (offset?.session !== session || gap < offset.usd || daemon.hasMissedAReport) offset = { session, usd: gap };
  daemon.hasMissedAReport = false;
  if (gap - offset.usd < LEAST_USD) return undefined;
  missing.add("the usage of titles and summaries, which are booked by their price alone");
  return gap - offset.usd;
}
