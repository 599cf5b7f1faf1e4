// Forge's plugin for opencode. It reports events and carries out orders, and decides nothing.

import { takeCalls } from "../shared/calls.ts";
import { Conversation, isFirstCopy, isOff, launch } from "../shared/conversation.ts";
import { FORGECTL, carry, withForgectl } from "../shared/daemon.ts";
import type { Hooks, Input, Limit, Part } from "./api.ts";

/** opencode's own helpers, whose calls are no turns. */
const ASIDES = ["title", "summary", "compaction"];
/** Where each provider's options hold the effort. */
const EFFORT_OPTIONS = ["effort", "reasoningEffort"];
/** Each of opencode's providers gets the session's id under one of these. */
const SESSION_HEADERS = ["x-session-id", "x-opencode-session-id", "x-opencode-session"];
/** Below any history that Forge has compacted, and high enough for opencode to keep its usual tail. */
const LOW_LIMIT = 80_000;

interface Session {
  talk: Conversation;
  model?: { id: string; limit: Limit };
  /** Until the turn's first call. */
  prompt?: string | undefined;
  effort?: string | undefined;
  hasReplies?: boolean;
  /** For the end of the summary that is being written. */
  notes?: string | undefined;
  isOrdered?: boolean;
}

/** Of every folder that this process serves. */
const sessions = new Map<string, Session>();
const parents = new Map<string, string>();
const busy = new Set<string>();
let lowered: { limit: Limit; input: number | undefined } | undefined;

function restoreLimit(): void {
  if (lowered) lowered.limit.input = lowered.input;
  lowered = undefined;
}

/** As messages of Anthropic's API, which is how the daemon takes a history that no transcript holds. */
function asMessages(role: string, parts: Part[]): object[] {
  const texts = parts.flatMap(({ type, text, synthetic }) => (type === "text" && text && !synthetic ? { type, text } : []));
  const tools = parts.filter(({ type }) => type === "tool");
  const calls = tools.map(({ callID, tool, state }) => ({ type: "tool_use", id: callID, name: tool, input: state?.input ?? {} }));
  const results = tools.map(({ callID, state }) => {
    return { type: "tool_result", tool_use_id: callID, content: state?.output ?? state?.error ?? "", is_error: Boolean(state?.error) };
  });
  const messages = [{ role, content: [...texts, ...calls] }, { role: "user", content: results }];
  return messages.filter(({ content }) => content.length > 0);
}

export default function forge({ directory, client }: Input): Partial<Hooks> {
  if (!isFirstCopy(import.meta.url)) return {};
  Reflect.deleteProperty(process.env, process.env.FORGE_RUN_UNSET ?? "");
  const isAttended = !process.argv.slice(2).includes("run");
  let mayCompact = true;

  function show(message: string): void {
    if (isAttended) void client.tui.showToast({ body: { message, variant: "info" } }).catch(() => undefined);
    else console.error(message);
  }

  function sessionOf(id: string): Session {
    const known = sessions.get(id);
    if (known) return known;
    const parent = parents.get(id);
    const can = (): { can: object } => {
      // All sessions go by one model's limit, so it is lowered only while no other is at work.
      const compact = mayCompact && Boolean(session.model?.limit.context) && [...busy].every((other) => other === id);
      return { can: { compact, compact_in_turn: compact, summarises_apart: true, set_lifetime: true } };
    };
    const place = { dir: directory, session: parent ?? id, subagent: parent && id, isAttended, show, can };
    const session: Session = { talk: new Conversation({ agent: "opencode", ...place }) };
    sessions.set(id, session);
    session.talk.reporting = session.talk.report({ started: !parent });
    return session;
  }

  /** opencode compares the history with this very number before its next call, and compacts without ending the turn. */
  async function compactIfDue(session: Session): Promise<void> {
    if (!session.model || session.isOrdered) return;
    if (!(await session.talk.ask({ next: { model: session.model.id } })).compact) return;
    lowered ??= { limit: session.model.limit, input: session.model.limit.input };
    lowered.limit.input = LOW_LIMIT;
    session.isOrdered = true;
  }

  takeCalls((headers) => {
    const session = SESSION_HEADERS.map((name) => sessions.get(headers.get(name) ?? "")).find(Boolean);
    return session && { conversation: session.talk };
  });

  return {
    config(config): void {
      mayCompact = config.compaction?.auto !== false && config.compaction?.reserved === undefined;
      // With a shell the model runs `forgectl recall`, and its list of tools stays as it is without Forge.
      const hasShell = (typeof config.permission === "string" ? config.permission : config.permission?.bash) !== "deny";
      if (isOff || launch?.observe || (hasShell && !launch)) return;
      config.mcp = { ...config.mcp, forge: { type: "local", command: [FORGECTL, "mcp"] } };
    },

    async event({ event: { type, properties } }): Promise<void> {
      const { info, sessionID: id = "", status } = properties;
      const session = sessions.get(id);
      if (type.startsWith("session.") && info?.parentID) parents.set(info.id, info.parentID);
      if (type === "session.status") busy[status?.type === "idle" ? "delete" : "add"](id);
      if (!session || !["session.compacted", "session.idle"].includes(type)) return;
      const { talk } = session;
      talk.isSummarising = session.isOrdered = false;
      if (type === "session.idle") restoreLimit();
      const events = type === "session.idle" ? { turn_ended: true } : { compacted: { by_user: false } };
      await (talk.reporting = talk.reporting.then(() => talk.report(events)).then(() => talk.takeNotes()));
    },

    async dispose(): Promise<void> {
      for (const [id, { talk }] of sessions) {
        if (talk.place.dir !== directory) continue;
        sessions.delete(id);
        await talk.reporting;
        if (!talk.place.subagent) await talk.report({ exited: true });
      }
    },

    "shell.env"({ sessionID }, { env }): void {
      env.PATH = withForgectl(env.PATH ?? process.env.PATH);
      if (sessionID) env.FORGE_AGENT_SESSION = parents.get(sessionID) ?? sessionID;
    },

    async "chat.message"({ sessionID }, { parts }): Promise<void> {
      const session = sessionOf(sessionID);
      session.prompt = parts.map((part) => (part.synthetic ? "" : (part.text ?? ""))).join(" ");
      if (!busy.has(sessionID)) await compactIfDue(session);
    },

    async "chat.params"({ sessionID, agent, model }, { options }): Promise<void> {
      sessionOf(sessionID).talk.notePrice(model);
      if (ASIDES.includes(agent)) return;
      restoreLimit();
      const session = sessionOf(sessionID);
      session.isOrdered = false;
      const { talk, prompt } = session;
      const option = EFFORT_OPTIONS.find((name) => typeof options[name] === "string");
      Object.assign(session, { model, prompt: undefined });
      if (prompt !== undefined) {
        const more = talk.place.subagent ? { subagent_kind: agent } : { resumes: session.hasReplies };
        session.effort = await talk.beginTurn(prompt, model.id, option && (options[option] as string), more);
      }
      if (option && session.effort) options[option] = session.effort;
      // A call that is not carried, such as one to Bedrock, is booked from opencode's own record.
      const { refusal } = talk.isCarried ? {} : await talk.ask({ next: { model: model.id } });
      talk.isCarried = false;
      if (refusal) throw new Error(refusal);
    },

    async "tool.execute.after"({ sessionID }, output): Promise<void> {
      const session = sessionOf(sessionID);
      if (typeof output.output === "string") output.output += session.talk.takeNotes().replace(/^./, "\n\n$&");
      await compactIfDue(session);
    },

    async "experimental.session.compacting"({ sessionID }, { context }): Promise<void> {
      restoreLimit();
      const { talk, isOrdered } = sessionOf(sessionID);
      talk.isSummarising = true;
      const { instructions } = await talk.ask({ compacting: { by_user: !isOrdered } });
      if (instructions) context.push(instructions);
    },

    async "experimental.chat.messages.transform"(_, { messages }): Promise<void> {
      const session = sessions.get(messages[0]?.info.sessionID ?? "");
      if (!session) return;
      session.hasReplies = messages.some(({ info }) => info.role === "assistant");
      if (!session.talk.isSummarising) return;
      const history = JSON.stringify({ messages: messages.flatMap(({ info, parts }) => asMessages(info.role, parts)) });
      await session.talk.report({ history }, carry);
      session.notes = session.talk.takeNotes();
    },

    "experimental.text.complete"({ sessionID }, output): void {
      const session = sessions.get(sessionID);
      if (!session?.notes) return;
      output.text += `\n\n${session.notes}`;
      session.notes = undefined;
    },
  };
}
