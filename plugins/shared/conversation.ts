// One history of an agent: it reports what happens there, and shows the user what Forge has to say.

import { type Orders, exchange } from "./daemon.ts";

/** What `forgectl run` passes in. */
interface Launch {
  /** The arguments of `forgectl` that print a gateway URL, but for the upstream. */
  gateway: string[];
  /** Those that the user chose with a flag. */
  upstreams: Record<string, string | null>;
  /** It only meters. */
  observe: boolean;
  /** It is a unit of work, whose effort is decided. */
  unit: boolean;
}

type Way = (speaker: object, events: object) => Promise<Orders>;

export interface Place {
  agent: "pi" | "opencode";
  dir: string;
  session: string;
  subagent?: string | undefined;
  transcript?: string | undefined;
  /** Someone is there to read what is shown. */
  isAttended: boolean;
  show(line: string): void;
  /** `PluginAbilities`, and the names of what the agent turned out to lack. */
  can(): { can: object; missing?: string[] };
}

export const launch = JSON.parse(process.env.FORGE_RUN_LAUNCH ?? "null") as Launch | null;
export const isOff = process.env.FORGE?.trim().toLowerCase() === "off";
/** Of each end of a prompt, which is where a plea to think harder is. */
const PROMPT_CHARS = 20_000;
const EFFORT_GIVEN = /^--(thinking|variant)\b|^\S+:(minimal|low|medium|x?high|max)$/;
const FIRST = Symbol.for("forge.plugin");

/** Under `forgectl run` an agent may load two copies of the plugin, and only one of them works. */
export function isFirstCopy(url: string): boolean {
  if (!(FIRST in globalThis)) Reflect.set(globalThis, FIRST, url);
  return Reflect.get(globalThis, FIRST) === url;
}

export class Conversation {
  /** "key", "subscription", or empty until a request has shown it. */
  login = "";
  /** The agent's last call went through `calls.ts`, which then admitted and reported it. */
  isCarried = false;
  isSummarising = false;
  /** The agent keeps its cache warm itself. */
  warmsItself = false;
  /** The ids of the models that the agent prices at nothing. */
  readonly freeModels = new Set<string>();
  /** Reports that are on their way. */
  reporting: Promise<unknown> = Promise.resolve();
  /** What Forge has asked to be added to the history. */
  private notes = "";
  private last: { model: string; effort: string | undefined } | undefined;
  private isEffortPicked = launch?.unit === true || process.argv.some((word) => EFFORT_GIVEN.test(word));
  private lastWhy = "";
  private hasWarned = false;

  constructor(readonly place: Place) {}

  async report(events: object, by: Way = exchange): Promise<Orders> {
    const { agent, dir, session, subagent, transcript } = this.place;
    const scope = { dir: process.env.FORGE_RUN_DIR ?? dir, session: process.env.FORGE_SESSION ?? "" };
    const way = { off: isOff || launch?.observe === true, gateway: launch !== null, login: this.login };
    const speaker = { scope, agent, pid: process.pid, agent_session: session, subagent, transcript, ...way, ...this.place.can() };
    const orders = await by(speaker, events);
    for (const line of orders.say ?? []) this.place.show(line);
    if (orders.compact && orders.why !== this.lastWhy) this.place.show((this.lastWhy = orders.why ?? ""));
    this.notes ||= orders.notes ?? "";
    return orders;
  }

  notePrice({ id, cost }: { id: string; cost?: { input: number; output: number } }): void {
    if (cost?.input === 0 && cost.output === 0) this.freeModels.add(id);
    else this.freeModels.delete(id);
  }

  /** Reports what precedes a model call. Where a ceiling cannot be held, unattended work stops. */
  async ask(events: object, by: Way = exchange): Promise<Orders> {
    await this.reporting;
    const orders = await this.report(events, by);
    if (!orders.stuck || !orders.has_ceiling || isOff) return orders;
    const words = `Forge cannot hold your spending ceiling: ${orders.why ?? ""}. \`forgectl doctor\` says more`;
    if (!this.place.isAttended) return { refusal: `${words}, and FORGE=off works without it.` };
    if (!this.hasWarned) this.place.show(`${words}.`);
    this.hasWarned = true;
    return orders;
  }

  takeNotes(): string {
    const { notes } = this;
    this.notes = "";
    return notes;
  }

  /** The effort to run a turn at, unless the agent's own stands. `more` is the rest of `PluginTurn`. */
  async beginTurn(prompt: string, model: string, effort: string | undefined, more: object): Promise<string | undefined> {
    // Another model brings its own default effort.
    this.isEffortPicked ||= this.last?.model === model && this.last.effort !== effort;
    this.last = { model, effort };
    const ends = prompt.length > 2 * PROMPT_CHARS ? `${prompt.slice(0, PROMPT_CHARS)} ${prompt.slice(-PROMPT_CHARS)}` : prompt;
    const turn = { prompt: ends, model, effort, picked_model: true, picked_effort: this.isEffortPicked, ...more };
    return (await this.report({ turn })).effort ?? undefined;
  }
}
