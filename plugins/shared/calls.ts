// Takes each model call of this process where the agent was about to send it, since only there is it whole.
//
// Forge sees the body, never the login. The agent then sends what Forge made of it, straight to the provider. Under
// `forgectl run` the call goes to the gateway instead.

import { randomUUID } from "node:crypto";

import { type Conversation, isOff, launch } from "./conversation.ts";
import { type Orders, type Patch, carry, forgectl } from "./daemon.ts";

/** Finds whose call it is. `whole` is its request with all of the history, if the body holds only what is new. */
type Finder = (headers: Headers, body: string) => { conversation: Conversation; whole?: string | undefined } | undefined;
type Send = (change: RequestInit, url?: string) => Promise<Response>;

interface Endpoint {
  vendor: string;
  upstream: string;
  path: string;
}

/** What a client adds to its base URL. */
const PATHS: [path: RegExp, vendor: string][] = [
  [/\/v1\/messages$/, "anthropic"],
  [/\/(chat\/completions|responses)$/, "openai"],
  [/\/v1\w*\/models\/[^/]+:(streamG|g)enerateContent$/, "gemini"],
];
/** These are left to the gateway, whose defaults the user's preferences may change. */
const DEFAULTS: Record<string, string> = { anthropic: "https://api.anthropic.com", openai: "https://api.openai.com/v1" };
const QUOTA_HEADERS = /^anthropic-(ratelimit-unified|organization-id)|^x-codex-.*(primary|secondary|credits|limit)/;
/** This machine, or one on its own network. */
const LOCAL_HOST = /^(localhost|\[::1\]|.+\.local|(127|10|192\.168|172\.(1[6-9]|2\d|3[01]))(\.\d+)+)$/;
const COMPARED_BYTES = 4096;
const NOTHING = Buffer.alloc(0);
/** Holds the finder, since an agent may load a plugin more than once. */
const FINDER = Symbol.for("forge.finder");

const gateways = new Map<string, string>();
/** Each conversation's last request, as the agent wrote it and as it was sent. The daemon has both too. */
const lasts = new WeakMap<Conversation, { id: string; asked: Buffer; sent: Buffer }>();

export function takeCalls(find: Finder): void {
  const isTaken = FINDER in globalThis;
  Reflect.set(globalThis, FINDER, find);
  if (isTaken) return;
  const direct = globalThis.fetch;
  const through = (input: string | URL | Request, init?: RequestInit): Promise<Response> => {
    const request = input instanceof Request ? input : undefined;
    const address = input instanceof Request ? input.url : input.toString();
    const endpoint = (init?.method ?? request?.method)?.toUpperCase() === "POST" ? endpointOf(address) : undefined;
    if (!endpoint) return direct(input, init);
    const headers = new Headers(init?.headers ?? request?.headers);
    // An AWS signature covers the host and the body.
    if (headers.get("authorization")?.startsWith("AWS4-")) return direct(input, init);
    const send: Send = (change, base) => {
      const url = base && base + new URL(address).search;
      return direct(url && request ? new Request(url, request) : (url ?? input), { ...init, ...change });
    };
    const body = typeof init?.body === "string" ? init.body : "";
    const caller = (Reflect.get(globalThis, FINDER) as Finder)(headers, body);
    if (launch && caller && isLocal(caller.conversation, endpoint, body)) headers.set("x-forge-local", "1");
    if (launch) return redirect(endpoint, headers, caller?.conversation, send);
    return caller && body && !isOff ? hand(caller.conversation, endpoint, headers, caller.whole ?? body, send) : send({});
  };
  globalThis.fetch = Object.assign(through, direct);
}

function endpointOf(address: string): Endpoint | undefined {
  if (!/^https?:/.test(address) || !URL.canParse(address)) return undefined;
  const { origin, pathname } = new URL(address);
  const [pattern, vendor] = PATHS.find(([path]) => path.test(pathname)) ?? [];
  if (!pattern || !vendor) return undefined;
  const at = pathname.search(pattern);
  return { vendor, upstream: origin + pathname.slice(0, at), path: pathname.slice(at) };
}

function isLocal(conversation: Conversation, { upstream }: Endpoint, body: string): boolean {
  const isAsked = (id: string): boolean => body.includes(`"model":${JSON.stringify(id)}`);
  return LOCAL_HOST.test(new URL(upstream).hostname) && [...conversation.freeModels].some(isAsked);
}

/** The agents show an error's body, but call any exception a lost connection. They retry neither of these statuses. */
function refuse({ vendor }: Endpoint, message: string): Response {
  const status = vendor === "anthropic" ? 402 : 400;
  return Response.json({ type: "error", error: { type: "billing_error", message } }, { status });
}

async function redirect(endpoint: Endpoint, headers: Headers, conversation: Conversation | undefined, send: Send): Promise<Response> {
  const upstream = launch?.upstreams[endpoint.vendor] ?? endpoint.upstream;
  const isDefault = upstream === DEFAULTS[endpoint.vendor];
  let url = gateways.get(upstream + endpoint.vendor);
  if (url === undefined) {
    const ran = await forgectl([...(launch?.gateway ?? []), ...(isDefault ? [] : [`--${endpoint.vendor}=${upstream}`])]);
    if (ran.status !== 0) return refuse(endpoint, `Forge: ${ran.stderr.trim()}`);
    url = (JSON.parse(ran.stdout) as { url: string }).url;
    gateways.set(upstream + endpoint.vendor, url);
  }
  if (conversation) {
    conversation.isCarried = true;
    headers.set("x-forge-agent-session", conversation.place.session);
    if (conversation.isSummarising) headers.set("x-forge-purpose", "compaction");
    if (conversation.warmsItself) headers.set("x-forge-warms-itself", "1");
  }
  return send({ headers }, url + (isDefault ? new URL(upstream + endpoint.path).pathname : endpoint.path));
}

function loginOf(headers: Headers): string {
  const key = headers.get("x-api-key") ?? headers.get("authorization")?.replace("Bearer ", "") ?? "";
  if (headers.has("chatgpt-account-id") || key.startsWith("sk-ant-oat")) return "subscription";
  return key.startsWith("sk-") || headers.has("x-api-key") || headers.has("x-goog-api-key") ? "key" : "";
}

/** How many bytes two texts share at their fronts, or at their backs. */
function shared(one: Buffer, other: Buffer, atBack: boolean): number {
  const part = (text: Buffer, from: number): Buffer =>
    atBack ? text.subarray(text.length - from - COMPARED_BYTES, text.length - from) : text.subarray(from, from + COMPARED_BYTES);
  let same = 0;
  while (same + COMPARED_BYTES <= Math.min(one.length, other.length) && part(one, same).equals(part(other, same))) {
    same += COMPARED_BYTES;
  }
  // Not into the middle of a character.
  while (same > 0 && ((other[atBack ? other.length - same : same] ?? 0) & 0xc0) === 0x80) same -= 1;
  return same;
}

function difference(old: Buffer, now: Buffer): Patch {
  const front = shared(old, now, false);
  const back = shared(old.subarray(front), now.subarray(front), true);
  return { keep_front: front, text: now.toString("utf8", front, now.length - back), keep_back: back };
}

function patched(old: Buffer, { keep_front: front, text, keep_back: back }: Patch): Buffer {
  return Buffer.concat([old.subarray(0, front), Buffer.from(text), old.subarray(old.length - back)]);
}

/** Hands the request to the daemon, sends what comes back, and reports the response. */
async function hand(conversation: Conversation, endpoint: Endpoint, headers: Headers, body: string, send: Send): Promise<Response> {
  const [id, asked, { upstream, path }] = [randomUUID(), Buffer.from(body), endpoint];
  conversation.login = loginOf(headers);
  for (;;) {
    const last = lasts.get(conversation);
    const change = { local: isLocal(conversation, endpoint, body), base: last?.id, body: difference(last?.asked ?? NOTHING, asked) };
    let orders = await conversation.ask({ id, request: { upstream, path, compaction: conversation.isSummarising, ...change } }, carry);
    while (orders.wait) orders = await conversation.ask({ id }, carry);
    if (orders.resend && lasts.delete(conversation)) continue;
    if (orders.refusal) return refuse(endpoint, orders.refusal);
    if (!orders.send) return send({});

    const { edit, beta } = orders;
    const sent = edit ? patched(last?.sent ?? NOTHING, edit) : asked;
    lasts.set(conversation, { id, asked, sent });
    conversation.isCarried = true;
    const edited = new Headers(headers);
    edited.delete("content-length");
    if (beta && !edited.get("anthropic-beta")?.includes(beta)) edited.append("anthropic-beta", beta);

    const response = await send(edit ? { body: sent.toString(), headers: edited } : {}).catch(async (error: unknown) => {
      const isAborted = error instanceof Error && error.name === "AbortError";
      await conversation.report({ id, response: isAborted ? { status: 200 } : {} }, carry);
      throw error;
    });
    const quota = Object.fromEntries([...response.headers].filter(([name]) => QUOTA_HEADERS.test(name)));
    const report = (text: string): Promise<Orders> =>
      (conversation.reporting = conversation.report({ id, response: { status: response.status, headers: quota, body: text } }, carry));
    if (response.ok && response.body) return tapped(response, response.body, report);
    if (!(await report(await response.clone().text().catch(() => ""))).resend) return response;
  }
}

/** Passes the body on as it comes, and reports it before its end, or when either side leaves. */
function tapped(response: Response, body: ReadableStream<Uint8Array>, report: (text: string) => Promise<unknown>): Response {
  const reader = body.getReader();
  const chunks: Uint8Array[] = [];
  let reported: Promise<unknown> | undefined;
  const end = (): Promise<unknown> => (reported ??= report(Buffer.concat(chunks).toString()));
  const stream = new ReadableStream<Uint8Array>({
    async pull(controller): Promise<void> {
      const { done, value } = await reader.read().catch(async (error: unknown) => {
        await end();
        throw error;
      });
      if (done) {
        await end();
        controller.close();
      } else {
        chunks.push(value);
        controller.enqueue(value);
      }
    },
    async cancel(reason): Promise<void> {
      await Promise.all([end(), reader.cancel(reason)]);
    },
  });
  return Object.defineProperty(new Response(stream, response), "url", { value: response.url });
}
