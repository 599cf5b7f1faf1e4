// Reaching the daemon. Nothing here throws, and a daemon that is stuck is waited for once.

import type { EngineInterface as Engine, ProcessRunResult } from "claude-code";

import type { Orders, Report } from "./messages.ts";
import { FORGECTL } from "./place.ts";
import { own } from "./settings.ts";

const PATIENCE_MS = 5000;

export const daemon = { isInstalled: false, hasCeiling: false, hasMissedAReport: false };
let socket: string | undefined;
let isStuck = false;
let isProbing = false;

/** Runs `forgectl` for this session's project, as the agent. */
export async function forgectl($: Engine, args: string[], stdin = ""): Promise<ProcessRunResult> {
  const env = { CLAUDE_CODE_SESSION_ID: await $.session.id() };
  return $.process.run([FORGECTL, "-C", own.runDir ?? (await $.session.root()), ...args], { stdin, env });
}

/** It starts the daemon. Where Forge is not installed, there is no answer. */
async function byForgectl($: Engine, body: string): Promise<Orders> {
  try {
    const orders = JSON.parse((await forgectl($, ["hook", "plugin"], body)).stdout) as Orders;
    [daemon.isInstalled, socket, isStuck] = [true, orders.socket, orders.stuck === true];
    return orders;
  } catch {
    [daemon.isInstalled, socket, isStuck] = [false, undefined, false];
    return {};
  }
}

async function send($: Engine, body: string): Promise<Orders> {
  if (isStuck) {
    if (!isProbing) {
      isProbing = true;
      void byForgectl($, "{}").then(() => (isProbing = false));
    }
    return { stuck: true };
  }
  if (socket !== undefined) {
    const began = Date.now();
    const init = { method: "POST", body, socketPath: socket, timeoutMs: PATIENCE_MS };
    const reply = await $.http.fetch("http://forged/v1/exchange", init).catch(() => undefined);
    if (reply?.ok) return JSON.parse(reply.text) as Orders;
    // It may yet take that report, which must not come twice.
    isStuck = reply === undefined && Date.now() - began > PATIENCE_MS / 2;
    if (isStuck) return { stuck: true };
  }
  return byForgectl($, body);
}

export async function exchange($: Engine, report: Report): Promise<Orders> {
  if (!daemon.isInstalled && !report.started) return {};
  try {
    const [agent_session, time, root] = await Promise.all([$.session.id(), $.clock.now(), $.session.root()]);
    const scope = { dir: own.runDir ?? root, session: own.session };
    const head = { scope, agent: "claude", agent_session, pid: Number(own.pid) || undefined, time_ms: Math.round(time), off: own.isOff, gateway: own.isAtGateway };
    const orders = await send($, JSON.stringify({ ...head, ...report }));
    daemon.hasCeiling = orders.has_ceiling ?? daemon.hasCeiling;
    daemon.hasMissedAReport ||= orders.stuck === true;
    for (const line of orders.say ?? []) $.ui.log(line);
    return orders;
  } catch {
    return {};
  }
}
