// The recall tool. A model that has a shell is not told of it and runs `forgectl recall`, since a tool in the list binds
// Claude's thinking to Forge, and the session could not be resumed without it.

import { forgectl } from "../shared/daemon.ts";
import type { Pi } from "./api.ts";

const NAME = "forge_recall";
const TEXT = { type: "string" };
const LINE = { type: "integer" };

export function addRecall(pi: Pi): void {
  pi.registerTool({
    name: NAME,
    label: "Recall",
    description:
      "Returns what is masked, cleared or compacted away in this conversation. `query` searches all of it. `reference` " +
      "is the one in a stub, else a call's file path, command or id. Lines or a regex `pattern` return only a part.",
    parameters: { type: "object", properties: { query: TEXT, reference: TEXT, first_line: LINE, last_line: LINE, pattern: TEXT } },
    prepareLoadout: ({ declared }) => ({ hiddenDeclarations: declared.some(({ name }) => name === "bash") ? [NAME] : [] }),
    async execute(_id, { query, reference, first_line: first, last_line: last, pattern }, _signal, _update, context) {
      // Some models fill in every optional argument.
      const [from, to] = [first, last].map((line) => (Number(line) > 0 ? String(line) : ""));
      const args = [from || to ? `--lines=${from}-${to}` : [], pattern ? `--pattern=${String(pattern)}` : []].flat();
      args.push(...(reference ? ["--", String(reference)] : [`--query=${String(query ?? "")}`]));
      const { status, stdout, stderr } = await forgectl(["-C", process.env.FORGE_RUN_DIR ?? context.cwd, "recall", ...args]);
      if (status !== 0) throw new Error(stderr.trim() || "Forge is not installed.");
      return { content: [{ type: "text", text: stdout }], details: {} };
    },
  });
}
