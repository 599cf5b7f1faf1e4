// An opencode plugin: runs each turn at the effort that Forge chooses. The model stays the user's.

import { hook } from "./forgectl.ts";
import { type Answer, Picks, type Question, clipped } from "./turns.ts";

interface Params {
  sessionID: string;
  agent: string;
  model: { id: string };
}

interface Hooks {
  event(input: { event: { type: string; properties: { info?: { id: string; parentID?: string } } } }): void;
  "chat.message"(input: { sessionID: string }, output: { parts: { text?: string; synthetic?: boolean }[] }): void;
  "chat.params"(input: Params, output: { options: Record<string, unknown> }): Promise<void>;
}

/** Where each provider's options hold the effort. */
const EFFORT_OPTIONS = ["effort", "reasoningEffort"];
/** opencode's own helpers, whose calls are no turns. */
const ASIDES = ["title", "summary", "compaction"];

export function ForgeTurns(): Hooks {
  const picks = new Picks();
  const parents = new Map<string, string>();
  /** By session. */
  const turns = new Map<string, { prompt: string; answer?: Promise<Answer> }>();
  return {
    event({ event: { type, properties } }): void {
      if (type === "session.created" && properties.info?.parentID) parents.set(properties.info.id, properties.info.parentID);
    },
    "chat.message"({ sessionID }, { parts }): void {
      const words = parts.map((part) => (part.synthetic ? "" : (part.text ?? "")));
      turns.set(sessionID, { prompt: clipped(words.join(" ")) });
    },
    async "chat.params"({ sessionID, agent, model }, { options }): Promise<void> {
      const turn = turns.get(sessionID);
      if (!turn || ASIDES.includes(agent)) return;
      const option = EFFORT_OPTIONS.find((name) => typeof options[name] === "string");
      if (!turn.answer) {
        const own = { model: model.id, effort: option && (options[option] as string) };
        const parent = parents.get(sessionID);
        const whose = parent ? { session: parent, subagent: sessionID, kind: agent } : { session: sessionID, ...picks.see(own) };
        const question: Question = { ...own, ...whose, pickedModel: !parent, prompt: turn.prompt };
        turn.answer = hook<Answer>(["turn"], question);
      }
      const { effort } = await turn.answer;
      if (option && effort) options[option] = effort;
    },
  };
}
