// The messages of `proto/forge/v1/plugin.proto`, as far as this plugin uses them.

export interface Tokens {
  input: number;
  cache_read: number;
  cache_write: number;
  cache_write_long: number;
  output: number;
}

export interface EndedCall {
  id?: string;
  model: string;
  tokens?: Tokens;
  purpose?: "compaction" | "keep_alive" | "aside";
  calls_tool?: boolean;
  cut?: boolean;
  sent_ms?: number;
  speed?: string;
  cost_usd?: number;
  fetched?: { hash: number; chars: number }[];
}

export interface Turn {
  prompt?: string;
  model: string;
  effort?: string;
  picked_model?: boolean;
  picked_effort: boolean;
  effort_keeps_cache: boolean;
  subagent_kind?: string;
  resumes?: boolean;
}

export interface Report {
  subagent?: string;
  transcript?: string;
  can?: { compact: boolean; compact_in_turn: boolean; keep_warm: boolean; set_lifetime: boolean; compacts_at?: number };
  login?: "key" | "subscription";
  quota?: { name: string; used_share: number; resets_at_ms?: number }[];
  missing?: string[];
  started?: boolean;
  ended?: EndedCall[];
  compacting?: { by_user: boolean };
  turn_ended?: boolean;
  turn?: Turn;
  next?: { id?: string; model?: string };
  command?: string;
  exited?: boolean;
  woken?: boolean;
}

export interface Orders {
  refusal?: string | null;
  wait?: boolean;
  compact?: boolean;
  why?: string;
  instructions?: string;
  keep_warm?: boolean;
  lifetime_seconds?: number | null;
  wake_ms?: number | null;
  effort?: string | null;
  model?: string | null;
  say?: string[];
  text?: string;
  has_ceiling?: boolean;
  spent_usd?: number | null;
  socket?: string;
  /** There are no orders, since the daemon does not answer. */
  stuck?: boolean;
}
