// Forge inside Claude Code. It reports events to the daemon and carries out the answers, and decides nothing.
// Notes, and ceilings where this module does not load, are the command hooks' in hooks.json.

import type { EngineInterface as Engine, On, TurnStepInput as Step, TurnStepResult } from "claude-code";

import { answer, offer } from "./commands.ts";
import { daemon } from "./daemon.ts";
import { answered, borrowLifetime, clearTrigger, expectSubagents, hasCompacted, later, main, report, setTrigger, wake } from "./levers.ts";
import type { EndedCall, Report } from "./messages.ts";
import { begin, end, hear, meter, noteResults, readPayment, sideCalls, unseenUsd } from "./meter.ts";
import { own, readCompaction, readEnvironment } from "./settings.ts";
import { routed, turns } from "./turns.ts";

const UNHELD = "Forge cannot hold your spending ceiling: forged does not answer. `forgectl doctor` says more";

/** What is reported in the background, with the engine that lasts. */
const afterwards = {
  step: (_subagent: string | undefined, _ended: EndedCall[], _isOwnLifetime: boolean): Promise<unknown> => Promise.resolve(),
  turn: (): Promise<unknown> => Promise.resolve(),
};
let compactionIsRead: Promise<void> | undefined;
/** Why the request that is about to leave must not. Absent where requests cannot be denied. */
let denial: { why?: string } | undefined;
let hasWarned = false;
/** Of the main conversation's last reply. Results may come before the reply has ended. */
let owedResults = 0;

/** The trigger is set once the tools have ended, so that none inherits it. */
async function awaitResults($: Engine, more: number): Promise<void> {
  owedResults += more;
  if (owedResults === 0) await setTrigger($, false);
}

/** Reports events that the daemon answers with the session's total, and then what that lacks. */
async function reconcile($: Engine, events: Report): Promise<void> {
  const { spent_usd } = await report($, events);
  const cost_usd = own.isAtGateway ? undefined : await unseenUsd($, spent_usd);
  if (cost_usd !== undefined) await report($, { ended: [{ model: main.model, purpose: "aside", cost_usd }] });
}

/** Why the call must not be made, if so. */
async function admit($: Engine, { agentId: subagent, model }: Step, id: string, signal: AbortSignal): Promise<string | undefined> {
  let orders;
  do orders = await report($, { subagent, next: { id, model } });
  while (orders.wait && !signal.aborted);
  if (subagent === undefined) main.lifetime = orders.lifetime_seconds ?? undefined;
  const isUnheld = orders.stuck === true && daemon.hasCeiling && !own.isAtGateway;
  if (isUnheld && !own.isAttended) return `${UNHELD}, and FORGE=off works without it.`;
  if (isUnheld && !hasWarned) $.ui.log(`${UNHELD}.`);
  hasWarned = isUnheld;
  return orders.refusal ?? undefined;
}

export function register(on: On): void {
  answer(on);

  on("session.start", async ($, event, next) => {
    await readEnvironment($);
    later.report = (events) => report($, events);
    later.wakeAt = (time, now) => $.clock.after(Math.max(0, time - now), () => void wake($).catch(() => undefined));
    afterwards.step = (subagent, ended, isOwnLifetime) => {
      const paid = ended[0]?.tokens ? readPayment($, isOwnLifetime).catch(() => undefined) : undefined;
      return report($, { subagent, ended }, paid);
    };
    afterwards.turn = () => reconcile($, { turn_ended: true }).then(() => (compactionIsRead = readCompaction($)));

    await reconcile($, { started: true, transcript: (await $.session.info()).transcriptPath || undefined });
    if (!daemon.isInstalled) return next(event);
    await Promise.all([offer($), $.env.set("FORGE_MOD", own.pid)]);
    compactionIsRead = readCompaction($);
    // Only a denied request makes `claude -p` fail. Hearing requests takes time, so no other session does.
    if (!event.isInteractive && daemon.hasCeiling && meter.hearsTelemetry) {
      denial = {};
      on("http.fetch", { url: /\/v1\/messages|[rR]awPredict|\/invoke/ }, (_$, request, send) =>
        denial?.why === undefined ? send(request) : { deny: denial.why },
      );
    }
    return next(event);
  });

  on("telemetry.log", { to: "collector" }, (_$, event, next) => {
    meter.hearsTelemetry = true;
    if (event.event === "api_request") {
      hear(event.attributes);
      const ended = sideCalls();
      if (ended.length > 0) void later.report({ ended });
    }
    return next(event);
  });

  on("command.run", { command: "effort" }, (_$, event, next) => {
    own.pickedEffort = true;
    return next(event);
  });

  on("turn.start", async ($, event, next) => {
    if (event.agentId !== undefined) {
      expectSubagents();
      await clearTrigger($);
      return next(event);
    }
    [main.isInTurn, turns.prompt] = [true, event.text];
    return next(event);
  });

  // By `turn.start`, Claude Code has already weighed a compaction.
  on("prompt.submit", async ($, event, next) => {
    if (main.isInTurn) return next(event);
    await compactionIsRead;
    // After `/clear` the count begins anew, and a summary between turns may have gone unseen.
    if (!meter.hearsTelemetry) await reconcile($, {});
    await setTrigger($, true);
    const entered = await next(event);
    if (entered.drop !== undefined) await clearTrigger($);
    return entered;
  });

  on("session.append", { door: "tool-result" }, async ($, event, next) => {
    const appended = await next(event);
    if (event.agentId !== undefined) return appended;
    noteResults(event.message.content);
    await awaitResults($, -1);
    return appended;
  });
  on("session.append", { door: "compaction" }, ($, event, next) => {
    if (event.agentId === undefined) hasCompacted($);
    return next(event);
  });

  // A command hook here would leave a line on the screen after each `/compact`. The guard withholds this event.
  on("session.compact", async ($, event, next) => {
    if (event.trigger === "precompute") return next(event);
    const { instructions } = await report($, { subagent: event.agentId, compacting: { by_user: event.trigger === "manual" } });
    return next(instructions ? { ...event, instructions: [event.instructions, instructions].join("\n").trim() } : event);
  });

  on("turn.step", async function* ($, event, next) {
    const { turnId, index, agentId } = event;
    if (!daemon.isInstalled) return yield* next(event);
    if (agentId === undefined) {
      await clearTrigger($, true);
      [main.model, owedResults] = [event.model, 0];
    }
    const [step, id] = [await routed($, event), `${turnId} ${String(index)}`];
    const refusal = await admit($, step, id, next.signal);
    if (denial) {
      denial.why = refusal;
    } else if (refusal !== undefined) {
      if (own.isAttended && agentId === undefined) {
        $.ui.log(refusal);
        await $.turn.abort({ turnId });
      } else {
        yield { kind: "text", index: 0, text: refusal };
        yield { kind: "stop", stopReason: "end_turn", usage: null };
      }
      return { turnId, index, answer: refusal, toolUses: [], stopReason: "end_turn", usage: null };
    }

    let putBack = agentId === undefined ? await borrowLifetime($) : undefined;
    const isOwnLifetime = agentId === undefined && !putBack;
    const call = begin({ id, model: step.model, sent_ms: Math.round(await $.clock.now()) });
    if (agentId === undefined) [main.sentAt, call.fetched] = [call.sent_ms ?? 0, meter.fetched.splice(0)];
    let result: TurnStepResult | undefined;
    try {
      const stream = next(step);
      for await (const chunk of stream) {
        if (putBack && chunk.kind !== "engine") putBack = void (await putBack());
        yield chunk;
      }
      return (result = await stream.result);
    } finally {
      // The denial did not hold, so this Claude Code needs the other means.
      if (refusal !== undefined && result?.usage) denial = undefined;
      Object.assign(call, { calls_tool: (result?.toolUses.length ?? 0) > 0, cut: !result?.stopReason });
      void afterwards.step(agentId, end(call, result?.usage), isOwnLifetime);
      await putBack?.().catch(() => undefined);
      if (agentId === undefined && result?.toolUses.length) await awaitResults($, result.toolUses.length);
    }
  });

  on("turn.complete", async ($, event, next) => {
    if (event.agentId === undefined) {
      main.isInTurn = false;
      await clearTrigger($);
      if (daemon.isInstalled) $.session.waitUntil(afterwards.turn(), { label: "booking" });
    }
    return next(event);
  });

  on("session.end", async ($, event, next) => {
    await answered();
    await reconcile($, { ended: sideCalls(), exited: true });
    if (event.reason === "unload") await $.env.set("FORGE_MOD", undefined);
    return next(event);
  });
}
