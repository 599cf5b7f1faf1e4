// Sends this process's model calls through Forge's gateway, each to the upstream that it was meant for.

import { execFile } from "node:child_process";

type Vendor = "anthropic" | "openai" | "gemini";

/** What `forgectl run` passes in. */
interface Launch {
  forgectl: string;
  /** The arguments that print a gateway URL, but for the upstream. */
  gateway: string[];
  /** Those that the user chose with a flag. */
  upstreams: Record<Vendor, string | null>;
  recall: { server: string[]; tool: { name: string; description: string; inputSchema: object } } | null;
}

export const launch = JSON.parse(process.env.FORGE_RUN_LAUNCH ?? "") as Launch;

/** What a client adds to its base URL. */
const ENDPOINTS: [path: RegExp, vendor: Vendor][] = [
  [/\/v1\/messages$/, "anthropic"],
  [/\/(chat\/completions|responses)$/, "openai"],
  [/\/v1\w*\/models\/[^/]+:(streamG|g)enerateContent$/, "gemini"],
];
/** These are left to the gateway, whose defaults the user's preferences may change. */
const DEFAULTS: Partial<Record<Vendor, string>> = {
  anthropic: "https://api.anthropic.com",
  openai: "https://api.openai.com/v1",
};
/** Marks the process, since an agent may load a plugin more than once. */
const INSTALLED = Symbol.for("forge.redirect");
/** Holds the id of the session, for an agent whose requests have none. */
export const SESSION = Symbol.for("forge.session");

const gateways = new Map<string, Promise<string>>();

function gateway(...flags: string[]): Promise<string> {
  const key = flags.join();
  const url =
    gateways.get(key) ??
    new Promise<string>((resolve, reject) => {
      execFile(launch.forgectl, [...launch.gateway, ...flags], (error, stdout, stderr) => {
        if (error) {
          gateways.delete(key);
          reject(new Error(`Forge: ${stderr.trim() || error.message}`));
        } else {
          resolve((JSON.parse(stdout) as { url: string }).url);
        }
      });
    });
  gateways.set(key, url);
  return url;
}

/** The gateway's URL for a model call, and nothing for any other request. */
async function reroute(address: string, method: string, headers: Headers): Promise<string | undefined> {
  if (method.toUpperCase() !== "POST" || !/^https?:/.test(address)) return undefined;
  const url = new URL(address);
  const endpoint = ENDPOINTS.find(([path]) => path.test(url.pathname));
  // An AWS signature covers the host and the body.
  if (!endpoint || headers.get("authorization")?.startsWith("AWS4-")) return undefined;
  const [pattern, vendor] = endpoint;
  const path = url.pathname.slice(url.pathname.search(pattern));
  const upstream = launch.upstreams[vendor] ?? url.origin + url.pathname.slice(0, -path.length);
  if (upstream === DEFAULTS[vendor]) return (await gateway()) + new URL(upstream + path).pathname + url.search;
  return (await gateway(`--${vendor}=${upstream}`)) + path + url.search;
}

export function redirect(): void {
  if (INSTALLED in globalThis) return;
  const direct = globalThis.fetch;
  const through = async (input: string | URL | Request, init?: RequestInit): Promise<Response> => {
    const request = input instanceof Request ? input : undefined;
    const address = input instanceof Request ? input.url : input.toString();
    const method = init?.method ?? request?.method ?? "GET";
    let url: string | undefined;
    const headers = new Headers(init?.headers ?? request?.headers);
    try {
      url = await reroute(address, method, headers);
    } catch (error) {
      // The agents show an error's body, but call any exception a lost connection.
      return Response.json({ type: "error", error: { type: "forge_error", message: String(error) } }, { status: 400 });
    }
    if (url === undefined) return direct(input, init);
    const session: unknown = Reflect.get(globalThis, SESSION);
    if (typeof session === "string") headers.set("x-forge-agent-session", session);
    return direct(request ? new Request(url, request) : url, { ...init, headers });
  };
  Object.assign(globalThis, { fetch: Object.assign(through, direct), [INSTALLED]: true });
}
