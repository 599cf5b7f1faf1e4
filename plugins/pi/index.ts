// Forge's extension for pi. It reports events and carries out orders, and decides nothing.

import { takeCalls } from "../shared/calls.ts";
import { Conversation, isFirstCopy, launch } from "../shared/conversation.ts";
import { forgectl, withForgectl } from "../shared/daemon.ts";
import type { Context, Model, Pi, Settings, Usage } from "./api.ts";
import { addRecall } from "./recall.ts";

const RATE = "Rate the last turn: over, ok or under, or --undo";

function show(context: Context, line: string): void {
  if (context.hasUI) context.ui.notify(line);
  else console.error(line);
}

/** The gateway reads HTTP only, and pi falls back to that when its WebSocket fails. */
function refuseModelSockets(): void {
  globalThis.WebSocket = new Proxy(globalThis.WebSocket, {
    construct(target: typeof WebSocket, args: unknown[], newTarget: typeof WebSocket): object {
      if (String(args[0]).endsWith("/codex/responses")) throw new Error("Forge carries this call over HTTP.");
      return Reflect.construct(target, args, newTarget) as object;
    },
  });
}

export default function forge(pi: Pi): void {
  if (!isFirstCopy(import.meta.url)) return;
  let talk: Conversation | undefined;
  /** The last request, before pi has cut it down to what is new in its thread. */
  let payload: object | undefined;
  let own: { effort: string; instead: string } | undefined;
  let shrunk: { model: Model; window: number } | undefined;
  let isOrdered = false;
  /** The last reply asked for a tool, so another call follows. */
  let goesOn = false;
  let settings: Settings | undefined;

  if (launch) refuseModelSockets();
  takeCalls((_, body) => {
    const isThread = /"thread":\{"type":"\w+"[^{}]*\}/.test(body.slice(-512));
    return talk && { conversation: talk, whole: isThread ? JSON.stringify({ ...payload, betas: undefined }) : undefined };
  });
  addRecall(pi);

  /** The user's own setting for compaction stands, and so does pi's own warmer. */
  function can(): { can: object; missing?: string[] } {
    const compact = settings !== undefined && settings.compaction?.enabled !== false && !settings.compaction?.reserveTokens;
    const abilities = { compact, compact_in_turn: compact, summarises_apart: true, set_lifetime: !talk?.warmsItself };
    return { can: abilities, missing: settings ? [] : ["compaction by price"] };
  }

  function restoreWindow(): void {
    if (shrunk) shrunk.model.contextWindow = shrunk.window;
    shrunk = undefined;
  }

  function addNotes(): void {
    const content = talk?.takeNotes();
    // They join the next call, and must not cause one.
    if (content) pi.sendMessage({ customType: "forge-notes", content, display: false }, goesOn ? {} : { triggerTurn: false });
  }

  /** A call that was not carried, such as one over a WebSocket or to Bedrock. `more` is the rest of `EndedCall`. */
  async function reportUnseen(context: Context, usage: Usage | undefined, more: object): Promise<void> {
    if (!talk || talk.isCarried || !usage?.totalTokens) return;
    const { input, output, cacheRead, cacheWrite, cacheWrite1h = 0 } = usage;
    const tokens = { input, output, cache_read: cacheRead, cache_write: cacheWrite - cacheWrite1h, cache_write_long: cacheWrite1h };
    if (context.model && context.modelRegistry.isUsingOAuth(context.model)) talk.login = "subscription";
    await talk.report({ ended: [{ tokens, ...more }] });
  }

  function stop(context: Context, refusal: string): void {
    show(context, refusal);
    if (!context.hasUI) process.exitCode = 1;
  }

  pi.on("session_start", (_, context) => {
    const session = context.sessionManager.getSessionId();
    settings = pi.getSettings?.();
    talk = new Conversation({
      agent: "pi",
      dir: context.cwd,
      session,
      transcript: context.sessionManager.getSessionFile(),
      isAttended: context.hasUI,
      show: (line) => {
        show(context, line);
      },
      can,
    });
    Object.assign(process.env, { FORGE_AGENT_SESSION: session, PATH: withForgectl(process.env.PATH) });
    // pi's start does not wait for this.
    talk.reporting = talk.report({ started: true });
  });

  pi.on("input", async ({ streamingBehavior }, context) => {
    if (!talk || streamingBehavior) return undefined;
    const { refusal, compact, instructions } = await talk.ask({ next: { model: context.model?.id } });
    if (refusal) {
      stop(context, refusal);
      return { action: "handled" };
    }
    if (compact) {
      isOrdered = true;
      await new Promise((done) => {
        context.compact({ customInstructions: instructions ?? "", onComplete: done, onError: done });
      });
    }
    return undefined;
  });

  pi.on("before_agent_start", async ({ prompt }, context) => {
    if (!talk || !context.model || own) return;
    const effort = pi.getThinkingLevel();
    const resumes = context.sessionManager.getBranch().some((entry) => entry.message?.role === "assistant");
    const more = { resumes, effort_keeps_cache: context.model.compat?.supportsMidConvoEffort === true };
    const chosen = await talk.beginTurn(prompt ?? "", context.model.id, effort === "off" ? undefined : effort, more);
    if (!chosen || chosen === effort) return;
    pi.setThinkingLevel(chosen);
    own = { effort, instead: pi.getThinkingLevel() };
  });

  pi.on("before_provider_request", (event, context) => {
    payload = event.payload;
    if (context.model) talk?.notePrice(context.model);
    if (talk) talk.warmsItself = context.model?.promptCache !== undefined && settings?.cacheWarming !== "off";
  });
  pi.on("turn_start", () => {
    restoreWindow();
    if (talk) talk.isCarried = false;
  });

  pi.on("turn_end", async ({ message, toolResults }, context) => {
    if (!talk) return;
    goesOn = toolResults.length > 0;
    addNotes();
    await reportUnseen(context, message.usage, { model: message.model, calls_tool: goesOn, cut: message.stopReason === "aborted" });
    if (!goesOn) return;
    const { refusal, compact } = await talk.ask({ next: { model: message.model } });
    // A call that is carried is refused where pi shows it as an error.
    if (refusal && !talk.isCarried) {
      stop(context, refusal);
      context.abort();
    } else if (compact && context.model) {
      // Next, pi compares the history with this very number, and compacts without ending the run.
      shrunk = { model: context.model, window: context.model.contextWindow };
      context.model.contextWindow = 1;
      isOrdered = true;
    }
  });

  pi.on("session_before_compact", async ({ reason }) => {
    restoreWindow();
    if (!talk) return;
    talk.isSummarising = true;
    talk.isCarried = false;
    await talk.report({ compacting: { by_user: reason === "manual" && !isOrdered } });
  });
  pi.on("session_compact", async ({ reason, compactionEntry }, context) => {
    if (!talk) return;
    await talk.reporting;
    await reportUnseen(context, compactionEntry.usage, { model: context.model?.id, purpose: "compaction" });
    await talk.report({ compacted: { by_user: reason === "manual" && !isOrdered } });
    talk.isSummarising = isOrdered = false;
    addNotes();
  });
  pi.on("session_compact_failed", () => {
    if (talk) talk.isSummarising = isOrdered = false;
  });

  pi.on("agent_settled", async () => {
    restoreWindow();
    // The user's own effort is put back, so the session resumes on it without Forge.
    if (own?.instead === pi.getThinkingLevel()) pi.setThinkingLevel(own.effort);
    own = undefined;
    goesOn = false;
    await talk?.reporting;
    await talk?.report({ turn_ended: true });
  });
  pi.on("session_shutdown", async () => {
    const ended = talk;
    talk = undefined;
    await ended?.reporting;
    await ended?.report({ exited: true });
  });

  pi.registerCommand("forge", {
    description: "What this session has cost and what Forge did; off or on",
    async handler(typed, context) {
      const { text, why } = (await talk?.report({ command: typed })) ?? {};
      show(context, text ?? `Forge is not working: ${why ?? "it is not installed"}.`);
    },
  });
  pi.registerCommand("rate", {
    description: RATE,
    async handler(typed, context) {
      const words = typed.split(/\s+/).flatMap((word) => (word === "undo" ? "--undo" : word || []));
      const session = `--agent-session=${context.sessionManager.getSessionId()}`;
      const { stdout, stderr } = await forgectl(["-C", process.env.FORGE_RUN_DIR ?? context.cwd, "rate", session, ...words]);
      show(context, (stdout + stderr).trim());
    },
  });
}
