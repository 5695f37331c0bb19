// What the server sends.

type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
type Child = Node | string | null | undefined | false | Child[];

interface Usage { input: number; output: number; cache_read: number; cache_write: number }

interface Summary {
  id: string; agent: string; parent: string | null; status: string; project: string; title: string;
  started: string; duration_ms: number; steps: number; exit_code: number | null; imported: boolean; model: string | null;
}

interface Row {
  exchange: number; step: number | null; thread: string; lane: number; prompt: string | null; text: string | null;
  acts: [string, string][]; failed: boolean; files: number; usage: Usage; model_ms: number; command_ms: number;
}

interface Difference { step: number; kind: string; place: string; recorded: string | null; replayed: string | null }

interface Run extends Summary {
  rows: Row[]; files: number; usage: Usage; from: number | null; box: string;
  hosts: { host: string; port: number; requests: number; bytes: number; refused: boolean }[];
  providers: Record<string, number>;
  left_out: { path: string; reason: string }[];
  coverage: { gaps: { message: string; hint: string | null }[] };
  replay?: { verdict: string; frozen?: boolean; first_difference: Difference | null } | null;
}

interface Patch { path: string; kind: string; outside: boolean; counts: [number, number] | null; text: string | null }
interface Tool { place: number; name: string; input: Json; result: string | null; failed: boolean }
interface Command { place: number; text: string; cwd: string; exit: string | null; ms: number | null; stdout: string; stderr: string; note: string | null }

interface Detail {
  tools: Tool[]; commands: Command[]; patches: Patch[];
  call?: { model: string | null; url: string; status: number | null; prompt: string | null; reasoning: string; text: string; error: string | null };
}

interface Fork {
  run: string; from: number | null; model: string | null; passed: boolean | null; result: string; steps: number; usage: Usage;
  cost: number | null; duration_ms: number; added: number; removed: number; said: string; patches: Patch[];
}

/** What an exported page holds in place of a server. */
interface Embedded { answers: Record<string, unknown>; bodies: Record<string, [number, number][]>; pieces: string[] }

/** What the address names. */
interface Place { id: string; tab: string; exchange: number | null; pane: string }
