// What only the installed copy knows. `forgectl` writes it anew.

export const FORGECTL: string = "forgectl";
export const RECALL: { name: string; description: string; inputSchema?: Record<string, unknown> } = {
  name: "recall",
  description: "",
};
