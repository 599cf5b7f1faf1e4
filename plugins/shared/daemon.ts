// The line to Forge's daemon. It never fails, and a daemon that is stuck holds the agent up once.

import { execFile } from "node:child_process";
import { request } from "node:http";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";

/** `TextPatch` in `carrying.proto`. */
export interface Patch {
  keep_front: number;
  text: string;
  keep_back: number;
}

/** `PluginOrders` or `CarriedOrders`, or what `forgectl hook plugin` says when the daemon gives none. */
export interface Orders {
  refusal?: string | null;
  wait?: boolean;
  compact?: boolean;
  instructions?: string;
  notes?: string;
  effort?: string | null;
  say?: string[];
  text?: string;
  send?: boolean;
  edit?: Patch | null;
  beta?: string | null;
  resend?: boolean;
  has_ceiling?: boolean;
  socket?: string;
  stuck?: boolean;
  why?: string;
}

interface Ran {
  status: number | string;
  stdout: string;
  stderr: string;
}

export const FORGECTL = process.env.FORGE_RUN_FORGECTL ?? join(homedir(), ".local/share/forge-plugins/forgectl");
const PATIENCE_MS = 5000;
/** Writing notes may mean reading a long transcript. */
const PATIENCE_FOR_NOTES_MS = 20_000;

let socket: string | undefined;
let hasCeiling = false;
let isInstalled = true;
/** The answer to every report, until the daemon is heard again. */
let stuck: Orders | undefined;
let isProbing = false;

export function forgectl(args: string[], input = ""): Promise<Ran> {
  return new Promise((resolve) => {
    const child = execFile(FORGECTL, args, { maxBuffer: Infinity }, (error, stdout, stderr) => {
      resolve({ status: error ? (error.code ?? 1) : 0, stdout, stderr });
    });
    child.stdin?.on("error", () => undefined).end(input);
  });
}

/** The `PATH` with which a model can run `forgectl recall`, as a masked result tells it to. */
export function withForgectl(path = ""): string {
  const folder = dirname(FORGECTL);
  return path.split(delimiter).includes(folder) ? path : path + delimiter + folder;
}

function asJson(report: object): string {
  // Half of a character is not valid JSON to Forge.
  return JSON.stringify(report, (_, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value));
}

/** It starts the daemon. */
async function byCommand(report: object): Promise<Orders> {
  const { status, stdout } = await forgectl(["hook", "plugin"], asJson(report));
  isInstalled = status !== "ENOENT" && status !== 127;
  return status === 0 ? (JSON.parse(stdout) as Orders) : {};
}

function bySocket(socketPath: string, path: string, report: object): Promise<Orders> {
  const patience = "compacted" in report || "history" in report ? PATIENCE_FOR_NOTES_MS : PATIENCE_MS;
  return new Promise((resolve, reject) => {
    const headers = { "content-type": "application/json" };
    const call = request({ socketPath, path, method: "POST", headers }, (response) => {
      const chunks: Buffer[] = [];
      response.on("data", (chunk: Buffer) => chunks.push(chunk)).on("error", reject);
      response.on("end", () => {
        resolve(response.statusCode === 200 ? (JSON.parse(Buffer.concat(chunks).toString()) as Orders) : {});
      });
    });
    const timer = setTimeout(() => {
      resolve({ stuck: true, why: "forged does not answer", has_ceiling: hasCeiling });
      call.destroy();
    }, patience).unref();
    call.on("error", reject).on("close", () => {
      clearTimeout(timer);
    });
    call.end(asJson(report));
  });
}

function heard(orders: Orders): Orders {
  socket = orders.socket ?? socket;
  hasCeiling = orders.has_ceiling ?? hasCeiling;
  stuck = orders.stuck ? orders : undefined;
  return orders;
}

async function send(report: object): Promise<Orders> {
  const asked = socket ? bySocket(socket, "/v1/exchange", report).catch(() => byCommand(report)) : byCommand(report);
  return heard(await asked.catch(() => ({})));
}

/** `speaker` and `events` make a `PluginReport`. */
export function exchange(speaker: object, events: object = {}): Promise<Orders> {
  if (!isInstalled) return Promise.resolve({});
  if (!stuck) return send({ ...speaker, ...events });
  if (!isProbing) {
    isProbing = true;
    void send(speaker).then(() => (isProbing = false));
  }
  return Promise.resolve(stuck);
}

/** The same for a `CarriedReport`. If the daemon has gone, an exchange starts it. */
export async function carry(speaker: object, rest: object): Promise<Orders> {
  const ask = async (): Promise<Orders | undefined> =>
    socket && !stuck ? bySocket(socket, "/v1/carry", { speaker, ...rest }).then(heard, () => undefined) : undefined;
  return (await ask()) ?? (await exchange(speaker).then(ask)) ?? stuck ?? {};
}
