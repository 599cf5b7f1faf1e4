// How the user has started Claude Code. Their own settings beat any order.

import type { EngineInterface as Engine } from "claude-code";

/** The shape of the gateway's URLs. */
const GATEWAY = /^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{32}(\/~|\/?$)/;

export const own = {
  isOff: false,
  isAttended: true,
  isAtGateway: false,
  isOnACloud: false,
  /** Forge's name for the session, and the project of `forgectl run`. */
  session: "",
  runDir: undefined as string | undefined,
  pid: "",
  setsLifetime: false,
  setsCompaction: false,
  compactsAt: undefined as number | undefined,
  pickedEffort: false,
  effortKeepsCache: true,
};

/** What this Claude Code turned out to lack, for `forgectl doctor`. */
export const missing = new Set<string>();

function isOn(value: string | undefined): boolean {
  return !["", "0", "false", "no", "off"].includes(value?.trim().toLowerCase() ?? "");
}

export async function readEnvironment($: Engine): Promise<void> {
  const [ours, urls, clouds, lifetimes, hooks, settings] = await Promise.all([
    Promise.all([
      $.env.get("FORGE"),
      $.env.get("FORGE_RUN_OBSERVE"),
      $.env.get("FORGE_SESSION"),
      $.env.get("FORGE_RUN_DIR"),
      $.env.get("FORGE_RUN_KEEPS_EFFORT"),
      $.env.get("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"),
    ]),
    Promise.all([
      $.env.get("ANTHROPIC_BASE_URL"),
      $.env.get("ANTHROPIC_VERTEX_BASE_URL"),
      $.env.get("ANTHROPIC_FOUNDRY_BASE_URL"),
      $.env.get("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
    ]),
    Promise.all([
      $.env.get("CLAUDE_CODE_USE_BEDROCK"),
      $.env.get("CLAUDE_CODE_USE_VERTEX"),
      $.env.get("CLAUDE_CODE_USE_FOUNDRY"),
      $.env.get("CLAUDE_CODE_USE_MANTLE"),
    ]),
    Promise.all([
      $.env.get("CLAUDE_CODE_PROMPT_CACHE_TTL"),
      $.env.get("ENABLE_PROMPT_CACHING_1H"),
      $.env.get("FORCE_PROMPT_CACHING_5M"),
      $.env.get("DISABLE_PROMPT_CACHING"),
    ]),
    $.process.hookEnv(),
    $.settings.read(),
  ]);
  const [forge, observes, session, runDir, keepsEffort, noBetas] = ours;
  own.isOff = forge?.trim().toLowerCase() === "off" || isOn(observes);
  own.isAttended = hooks.CLAUDE_CODE_SESSION_ATTENDED !== "0";
  own.isAtGateway = urls.some((url) => GATEWAY.test(url ?? ""));
  own.isOnACloud = clouds.some(isOn);
  [own.session, own.runDir, own.pid] = [session ?? "", runDir, hooks.CLAUDE_PID ?? ""];
  own.setsLifetime = lifetimes.some(isOn) || settings.promptCacheTtl !== undefined;
  [own.pickedEffort, own.effortKeepsCache] = [isOn(keepsEffort), !isOn(noBetas)];
}

/** It weighs the whole history, so it is for moments when no call waits. */
export async function readCompaction($: Engine): Promise<void> {
  try {
    const { breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
    const variables = await Promise.all([$.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"), $.env.get("CLAUDE_CODE_MAX_CONTEXT_TOKENS")]);
    const isChosen = ["env", "settings"].includes(breakdown?.autocompactSource ?? "");
    own.setsCompaction = isChosen || variables.some(isOn) || breakdown?.isAutoCompactEnabled !== true;
    own.compactsAt = breakdown?.autoCompactThreshold;
  } catch {
    own.setsCompaction = true;
    missing.add("its compaction settings, so Forge does not choose when it compacts");
  }
}
