// Runs `forgectl` for the project and the session of this launch.

import { execFile } from "node:child_process";

/** It never fails: what went wrong is in `stderr`. */
export function forgectl(args: string[], input = ""): Promise<{ stdout: string; stderr: string }> {
  const all = ["-C", process.env.FORGE_RUN_DIR ?? ".", ...args];
  return new Promise((resolve) => {
    const child = execFile(process.env.FORGE_RUN_FORGECTL ?? "forgectl", all, (error, stdout, stderr) => {
      resolve({ stdout, stderr: stderr || (error?.message ?? "") });
    });
    child.stdin?.on("error", () => undefined).end(input);
  });
}

/** The answer is empty if Forge gives none, and the agent goes on as it would without it. */
export function hook<Answer>(args: string[], event: object): Promise<Partial<Answer>> {
  return forgectl(["--json", "hook", ...args], JSON.stringify(event))
    .then(({ stdout }) => JSON.parse(stdout) as Partial<Answer>)
    .catch(() => ({}));
}
