// A pi extension: runs each turn on what Forge chooses, and adds /rate.
// The user's own choice is put back after the turn, so the session resumes on it without Forge.

import { forgectl, hook } from "./forgectl.ts";
import { SESSION } from "./redirect.ts";
import { type Answer, Picks, type Question, RATE, clipped, rateArguments } from "./turns.ts";

interface Model {
  id: string;
  provider: string;
}

interface Context {
  hasUI: boolean;
  model: Model | undefined;
  modelRegistry: { find(provider: string, id: string): Model | undefined };
  sessionManager: { getSessionId(): string };
  ui: { notify(message: string): void; setStatus(key: string, text: string | undefined): void };
}

interface Pi {
  on(event: "before_agent_start", handler: (event: { prompt: string }, context: Context) => Promise<void>): void;
  on(
    event: "session_start" | "agent_end" | "model_select" | "thinking_level_select",
    handler: (event: { source?: string }, context: Context) => Promise<void> | void,
  ): void;
  registerCommand(name: string, command: { description: string; handler(typed: string, context: Context): Promise<void> }): void;
  getThinkingLevel(): string;
  setThinkingLevel(level: string): void;
  setModel(model: Model): Promise<boolean>;
}

const PACKAGE = "@mariozechner/pi-coding-agent";
/** pi saves each change as the user's default, through these. */
const SAVERS = ["setDefaultModelAndProvider", "setDefaultThinkingLevel"];

export default function forge(pi: Pi): void {
  const picks = new Picks();
  let isSwitching = false;
  let own: { model: Model; effort: string } | undefined;

  /** Changes this session alone. Where that cannot be had, nothing changes. */
  async function use(model: Model, effort: string, context: Context): Promise<void> {
    if (model.id === context.model?.id && effort === pi.getThinkingLevel()) return;
    const { SettingsManager } = (await import(PACKAGE)) as { SettingsManager: { prototype: Record<string, unknown> } };
    const savers = Object.fromEntries(SAVERS.map((name) => [name, SettingsManager.prototype[name]]));
    if (Object.values(savers).includes(undefined)) return;
    for (const name of SAVERS) SettingsManager.prototype[name] = (): void => undefined;
    isSwitching = true;
    try {
      if (model.id !== context.model?.id) await pi.setModel(model);
      pi.setThinkingLevel(effort);
      // pi tells its extensions of the change a moment later.
      await new Promise((resolve) => setTimeout(resolve));
    } finally {
      Object.assign(SettingsManager.prototype, savers);
      isSwitching = false;
    }
  }

  pi.on("session_start", (_event, context): void => {
    Reflect.set(globalThis, SESSION, context.sessionManager.getSessionId());
  });
  pi.on("model_select", ({ source }): void => {
    if (isSwitching || source === "restore") return;
    picks.pickedModel = true;
    own = undefined;
  });
  pi.on("thinking_level_select", (): void => {
    if (isSwitching) return;
    picks.pickedEffort = true;
    own = undefined;
  });
  pi.on("before_agent_start", async ({ prompt }, context): Promise<void> => {
    if (!context.model) return;
    own ??= { model: context.model, effort: pi.getThinkingLevel() };
    const { model, effort } = own;
    const choice = { model: model.id, effort: effort === "off" ? undefined : effort };
    const session = context.sessionManager.getSessionId();
    const question: Question = { ...choice, ...picks.see(choice), session, prompt: clipped(prompt) };
    const answer = await hook<Answer>(["turn"], question);
    const chosen = context.modelRegistry.find(model.provider, answer.model ?? model.id) ?? model;
    await use(chosen, answer.effort ?? effort, context).catch(() => undefined);
    if (context.hasUI) context.ui.setStatus("forge", answer.status ? `forge: ${answer.status}` : undefined);
  });
  pi.on("agent_end", async (_event, context): Promise<void> => {
    if (own) await use(own.model, own.effort, context).catch(() => undefined);
    own = undefined;
  });
  pi.registerCommand("rate", {
    description: RATE,
    async handler(typed: string, context: Context): Promise<void> {
      const { stdout, stderr } = await forgectl(rateArguments(typed, context.sessionManager.getSessionId()));
      const reply = (stdout + stderr).trim();
      if (context.hasUI) context.ui.notify(reply);
      else console.error(reply);
    },
  });
}
