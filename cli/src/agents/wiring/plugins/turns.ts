// What the plugins that route turns share. It imports nothing, since Claude Code's modules have no Node.

export interface Choice {
  model: string;
  effort?: string | undefined;
}

/** The input of `forgectl hook turn`. The choice is the agent's own. */
export interface Question extends Choice {
  session: string;
  prompt?: string;
  pickedModel?: boolean;
  pickedEffort?: boolean;
  effortKeepsCache?: boolean;
  subagent?: string | undefined;
  kind?: string | undefined;
}

/** It is empty if the agent's own choice stands. */
export interface Answer {
  model?: string | null;
  effort?: string | null;
  status?: string | null;
}

export const RATE = "Rate the last turn: over, ok or under, or --undo";
/** Of each end of a prompt, which is where a plea to think harder is. */
const PROMPT_CHARS = 20_000;

export function clipped(prompt: string): string {
  const ends = prompt.length > 2 * PROMPT_CHARS ? `${prompt.slice(0, PROMPT_CHARS)} ${prompt.slice(-PROMPT_CHARS)}` : prompt;
  // Half of a character is not valid JSON to Forge.
  return ends.replace(/[\ud800-\udfff]/g, "");
}

/** The arguments of `forgectl` for what the user typed after `/rate`. */
export function rateArguments(typed: string, session: string): string[] {
  const words = typed.split(/\s+/).filter((word) => word !== "");
  return ["rate", `--agent-session=${session}`, ...words.map((word) => (word === "undo" ? "--undo" : word))];
}

/** Tells what the user has picked in the session from what the agent started with. */
export class Picks {
  pickedModel = false;
  pickedEffort = false;
  private last: Choice | undefined;

  see(own: Choice): { pickedModel: boolean; pickedEffort: boolean } {
    const last = this.last ?? own;
    this.last = own;
    this.pickedModel ||= own.model !== last.model;
    // Another model brings its own default effort.
    this.pickedEffort ||= own.model === last.model && own.effort !== last.effort;
    return { pickedModel: this.pickedModel, pickedEffort: this.pickedEffort };
  }
}
