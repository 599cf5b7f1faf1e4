// A module of Claude Code's plugin: runs each turn on what Forge chooses, and adds /rate.
// Claude Code writes the messages that change effort itself, so the cache holds and the session needs no Forge.

import { type Answer, type Choice, Picks, type Question, RATE, clipped, rateArguments } from "./turns.ts";

interface Ran {
  stdout: string;
  stderr: string;
}

interface Engine {
  agent: { list(): Promise<{ id: string; type: string }[]> };
  command: { register(command: { name: string; description: string; argumentHint: string }): Promise<unknown> };
  process: { run(argv: string[], options: { stdin: string }): Promise<Ran> };
  session: { id(): Promise<string> };
  ui: { status(text: string | undefined): void };
}

interface Step {
  turnId: string;
  model: string;
  effort?: string | number;
  agentId?: string;
}

type Hook<Event> = ($: Engine, event: Event, next: (event: Event) => Promise<unknown>) => Promise<unknown>;

interface On {
  (event: "session.start", hook: Hook<object>): void;
  (event: "turn.start", hook: Hook<{ text: string; agentId?: string }>): void;
  (event: "command.run", matcher: { command: string }, hook: Hook<{ args: string }>): void;
  (event: "turn.step", hook: ($: Engine, step: Step, next: (step: Step) => AsyncGenerator) => AsyncGenerator): void;
}

/** What the agent would have used for a turn, and what Forge said of that. */
interface Chosen {
  turn: string;
  own: Choice;
  answer: Answer;
}

const picks = new Picks();
/** By sub-agent, and under "" for the main conversation. */
const chosen = new Map<string, Chosen>();
let prompt = "";

function isSame(step: Step | Choice, own: Choice): boolean {
  return step.model === own.model && step.effort === own.effort;
}

function forgectl($: Engine, args: string[], stdin: string): Promise<Ran> {
  const script = 'exec "$FORGE_RUN_FORGECTL" -C "$FORGE_RUN_DIR" "$@"';
  return $.process.run(["/bin/sh", "-c", script, "sh", ...args], { stdin });
}

async function ask($: Engine, own: Choice, subagent: string | undefined): Promise<Answer> {
  const question: Question = { ...own, session: await $.session.id(), effortKeepsCache: true, subagent };
  if (subagent === undefined) {
    Object.assign(question, picks.see(own), { prompt });
  } else {
    question.kind = (await $.agent.list()).find((agent) => agent.id === subagent)?.type;
    question.pickedEffort = picks.pickedEffort;
    // A fork, Claude Code's own too, reads the main conversation's cache, so it runs on the same choice.
    if (question.kind === undefined || question.kind === "fork") {
      const main = chosen.get("");
      return main && isSame(main.own, own) ? main.answer : {};
    }
  }
  const answer = JSON.parse((await forgectl($, ["--json", "hook", "turn"], JSON.stringify(question))).stdout) as Answer;
  if (subagent !== undefined) return { effort: answer.effort ?? null };
  $.ui.status(answer.status ?? undefined);
  return answer;
}

async function routed($: Engine, step: Step): Promise<Step> {
  if (typeof step.effort === "number") return step;
  const loop = step.agentId ?? "";
  const turn = step.agentId ?? step.turnId;
  let current = chosen.get(loop);
  if (current?.turn !== turn) {
    const own = { model: step.model, effort: step.effort };
    current = { turn, own, answer: await ask($, own, step.agentId).catch(() => ({})) };
    chosen.set(loop, current);
  }
  // A pick, a skill or a fallback in the middle of the turn stands.
  if (!isSame(step, current.own)) return step;
  const { model, effort } = current.answer;
  return { ...step, ...(model ? { model } : {}), ...(effort && step.effort ? { effort } : {}) };
}

export function register(on: On): void {
  on("session.start", async ($, event, next) => {
    // The user may have a /rate of their own.
    await $.command.register({ name: "rate", description: RATE, argumentHint: "over|ok|under [id]" }).catch(() => undefined);
    return next(event);
  });
  on("command.run", { command: "rate" }, async ($, event) => {
    const { stdout, stderr } = await forgectl($, rateArguments(event.args, await $.session.id()), "");
    return { text: (stdout + stderr).trim() };
  });
  on("command.run", { command: "model" }, (_$, event, next) => {
    picks.pickedModel = true;
    return next(event);
  });
  on("command.run", { command: "effort" }, (_$, event, next) => {
    picks.pickedEffort = true;
    return next(event);
  });
  on("turn.start", (_$, event, next) => {
    if (event.agentId === undefined) prompt = clipped(event.text);
    return next(event);
  });
  on("turn.step", async function* ($, step, next) {
    return (yield* next(await routed($, step))) as unknown;
  });
}
