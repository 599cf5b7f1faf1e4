// Runs one unit of work through Forge: start, build the prompt, optimize each request, report its usage, finish.
//
// Usage: node dist/harness.js SOCKET PROJECT UNIT_TYPE UNIT_ID

import { resolve } from "node:path";
import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { ProtoGrpcType as ContextProto } from "./generated/context.js";
import type { OptimizeReply__Output } from "./generated/forge/v1/OptimizeReply.js";
import type { ProtoGrpcType as PromptProto } from "./generated/prompt.js";

type ToolUse = { type: "tool_use"; id: string; name: string; input: { path: string } };
type Part = ToolUse | { type: "text"; text: string } | { type: "tool_result"; tool_use_id: string; content: string };
type Message = { role: "user" | "assistant"; content: string | Part[] };

const SESSION_MODEL = "claude-sonnet-4-6";
const TOOLS = [{ name: "read", input_schema: { type: "object", properties: { path: { type: "string" } } } }];

if (process.argv.length !== 6) {
  console.error("Usage: node dist/harness.js SOCKET PROJECT UNIT_TYPE UNIT_ID");
  process.exit(2);
}
const [socket, project, unitType, unitId] = process.argv.slice(2);
const scope = { dir: resolve(project), session: "harness-typescript" };

const includeDirs = [resolve(import.meta.dirname, "../../../proto")];
const files = ["forge/v1/context.proto", "forge/v1/prompt.proto"];
const protos = loadSync(files, { includeDirs, longs: Number, defaults: true, oneofs: true });
const { v1 } = (grpc.loadPackageDefinition(protos) as unknown as ContextProto & PromptProto).forge;
const options = { "grpc.max_receive_message_length": 129 << 20 };
const connection = [`unix:${socket}`, grpc.credentials.createInsecure(), options] as const;
const routing = new v1.Routing(...connection);
const prompts = new v1.Prompts(...connection);
const masking = new v1.Masking(...connection);

/** A unary call as a promise. */
function call<Ask, Reply>(method: (ask: Ask, done: grpc.requestCallback<Reply>) => unknown, ask: Ask) {
  return new Promise<Reply>((fulfil, reject) => {
    method(ask, (error, reply) => {
      if (error) reject(error);
      else fulfil(reply as Reply);
    });
  });
}

/** A scripted stand-in. A real harness posts the reply's `request` to the provider, with its `betas` in `anthropic-beta`. */
function callModel({ request }: OptimizeReply__Output): { status: number; response: Buffer } {
  const turn = Math.floor((JSON.parse(request.toString()) as { messages: Message[] }).messages.length / 2);
  const input = { path: `src/module_${String(turn)}.txt` };
  const read = { type: "tool_use", id: `call_${String(turn)}`, name: "read", input };
  const said = { type: "text", text: `I have seen up to module_${String(turn - 1)}.` };
  const content = [said, ...(turn < 30 ? [read] : [])];
  const usage = { input_tokens: Math.floor(request.length / 3), output_tokens: 40 };
  return { status: 200, response: Buffer.from(JSON.stringify({ content, usage })) };
}

/** Another stand-in. */
function runTool({ id, input }: ToolUse): Part {
  const content = Array.from({ length: 200 }, (_, number) => `line ${String(number)} of ${input.path}\n`).join("");
  return { type: "tool_result", tool_use_id: id, content };
}

/** One model call. Forge always gets the raw history, and the provider gets what Forge returns. */
async function ask(run: string | undefined, body: object): Promise<Part[]> {
  for (;;) {
    const lean = await call(masking.optimize.bind(masking), { scope, run, request: Buffer.from(JSON.stringify(body)) });
    for (const advice of lean.advice) console.error(`advice: ${advice}`);
    const { status, response } = callModel(lean);
    const booked = await call(masking.reportUsage.bind(masking), { scope, call: lean.call?.id, response, status });
    if (booked.retry) continue;
    if (status !== 200) throw new Error(`the provider answered ${String(status)}`);
    return (JSON.parse(response.toString()) as { content: Part[] }).content;
  }
}

async function runUnit(): Promise<string> {
  const unit = { scope, unitType, unitId, model: SESSION_MODEL };
  const { skip, run, tier, model = SESSION_MODEL } = await call(routing.start.bind(routing), unit);
  if (skip) return "is skipped";
  const finish = (ok: boolean) => call(routing.finish.bind(routing), { scope, run, ok, abandoned: !ok });
  try {
    const messages: Message[] = [{ role: "user", content: (await call(prompts.buildPrompt.bind(prompts), unit)).text }];
    for (;;) {
      const content = await ask(run, { model, max_tokens: 8192, tools: TOOLS, messages });
      const results = content.filter((part) => part.type === "tool_use").map(runTool);
      if (results.length === 0) break;
      messages.push({ role: "assistant", content }, { role: "user", content: results });
    }
  } catch (error) {
    // An open run holds its reservation, so an error finishes it too. Routing learns nothing from an abandoned run.
    await finish(false);
    throw error;
  }
  const { costUsd = 0 } = await finish(true);
  return `ran on ${model} (${tier}) for $${costUsd.toFixed(4)}`;
}

try {
  console.log(`${unitType} ${unitId} ${await runUnit()}`);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
