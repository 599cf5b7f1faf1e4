// An opencode plugin: the gateway, and Forge's MCP server.

import { launch, redirect } from "./redirect.ts";

interface Config {
  mcp?: Record<string, unknown>;
}

interface Hooks {
  config(config: Config): void;
}

export function Forge(): Hooks {
  redirect();
  Reflect.deleteProperty(process.env, process.env.FORGE_RUN_UNSET ?? "");
  return {
    config(config: Config): void {
      if (!launch.recall) return;
      config.mcp = { ...config.mcp, forge: { type: "local", command: [launch.forgectl, ...launch.recall.server] } };
    },
  };
}
