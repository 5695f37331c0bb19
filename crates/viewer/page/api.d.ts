// Made from src/api.rs, by `INSTA_UPDATE=always ./dev test api::`.

export as namespace api;

export type StoreChange = {
/**
 * The runs that are new, changed or removed.
 */
runs: Array<string>,
/**
 * Whether there was an undo, a redo or an apply, which may concern any run.
 */
has_new_fates: boolean, };

export type Home = {
/**
 * `None` if the runs of all projects are listed.
 */
project: string | null,
/**
 * Newest first.
 */
runs: Array<RunCard>, branches: Array<BranchCard>, cost: string,
/**
 * Oldest first, and only the days on which something was spent.
 */
days: Array<Day>,
/**
 * The newest evaluation of each suite, newest first.
 */
evaluations: Array<EvaluationGrid>, };

export type EvaluationGrid = {
/**
 * The suite's file, and its shard.
 */
name: string, project: string, started_ms: number, state: Badge, variants: Array<GridVariant>, tasks: Array<GridTask>, };

export type GridVariant = { name: string, rate: string, difference: string, cost: string, mean_duration_ms: number, };

export type GridTask = { name: string, passes_at_start: boolean,
/**
 * For each variant, its trials of this task.
 */
trials: Array<Array<GridTrial>>, };

export type GridTrial = { state: Badge,
/**
 * `None` if this store has no run of the trial.
 */
run: string | null,
/**
 * How the machinery failed, or which cap stopped the agent.
 */
note: string | null, };

export type Day = {
/**
 * As `2026-01-31`, in the user's time zone.
 */
date: string, dollars: number, cost: string, runs: number, };

export type RunCard = { id: string, title: string, agent: string, model: string | null, project: string, parent: string | null, branch: string | null, is_imported: boolean, started_ms: number, duration_ms: number, steps: number,
/**
 * `None` if the record cannot tell.
 */
files: number | null, cost: string,
/**
 * How the run is going or has ended, and what has become of it.
 */
states: Array<Badge>, is_live: boolean, };

export type Badge = { label: string, tone: Tone, };

export type Tone = "plain" | "good" | "bad" | "warn" | "live";

export type LiveRun = { run: RunCard, is_waiting_for_user: boolean,
/**
 * The newest steps, oldest first.
 */
rows: Array<Row>, };

export type BranchCard = { name: string, project: string, state: Badge,
/**
 * The ids of its runs, newest first.
 */
runs: Array<string>, cost: string, apply_line: string | null, };

export type Found = {
/**
 * How many runs have the text. `runs` has the newest of them.
 */
total: number, runs: Array<RunHits>,
/**
 * What could not be searched.
 */
warnings: Array<string>, };

export type RunHits = { id: string, total: number, hits: Array<Hit>, };

export type Hit = { step: number, kind: string, text: string, };

export type Run = { card: RunCard, usage: Tokens, is_waiting_for_user: boolean, origin: Origin | null, verdict: Verdict | null, check: Check | null,
/**
 * Why the run did not go on to its end.
 */
stopped: string | null, rows: Array<Row>, coverage: Coverage, };

export type Tokens = {
/**
 * Without those that were read from or written to the cache.
 */
input: number, output: number, cache_read: number, cache_write: number, };

export type Origin = { run: string,
/**
 * The step at which it was forked. `None` if its conversation was continued.
 */
step: number | null,
/**
 * Whether the page can show that run.
 */
is_at_hand: boolean, prompt: string | null, };

export type Verdict = { verdict: string, frozen: boolean, first_difference: Difference | null, };

export type Difference = { step: number, kind: string, place: string, recorded: string | null, replayed: string | null, };

export type Check = { command: string, status: Badge, output: Output, };

export type Row = {
/**
 * The exchange's number. Row 0 holds what happened before the first.
 */
exchange: number,
/**
 * `None` on a side thread.
 */
step: number | null,
/**
 * The step that the main thread was at.
 */
during_step: number, thread: string,
/**
 * Which sub-agent made the exchange, from 1, or 0 for the agent itself.
 */
lane: number, prompt: string | null, said: string,
/**
 * Each tool's name, or `$`, with what it was used on.
 */
actions: Array<[string, string]>, has_failed: boolean, is_under_way: boolean, files: number, usage: Tokens, model_ms: number, command_ms: number, };

export type Step = {
/**
 * `None` for row 0.
 */
call: ModelCall | null, actions: Array<Action>, files: Array<FileChange>, outside_files: Array<FileChange>,
/**
 * Commands that start from this step.
 */
next_lines: Array<string>, };

export type ModelCall = { model: string | null, url: string, has_answer: boolean, prompt: Output | null, reasoning: Markdown | null, said: Markdown | null, error: Output | null, };

export type Action = {
/**
 * `None` for a command.
 */
tool: string | null,
/**
 * The command, or what the tool was used on.
 */
text: string, status: Badge | null, duration_ms: number | null,
/**
 * Where a command ran, unless that is the project's folder.
 */
cwd: string | null,
/**
 * What runpen told the model about a command.
 */
note: string | null,
/**
 * The tool's arguments by name, less those that `text` and `edit` show.
 */
input: Array<[string, Output]>,
/**
 * The replacement or the patch that the tool was asked for.
 */
edit: Array<DiffLine>, output: Output, stderr: Output, };

export type Output = { text: string,
/**
 * Each style as class names, with the offset in UTF-16 units from which it holds.
 */
styles: Array<[number, string]>, };

export type Markdown = {
/**
 * The source.
 */
text: string, nodes: Array<MarkdownNode>, };

export type MarkdownNode = string | { tag: string,
/**
 * A link's address on the web, or the first number of a list.
 */
argument: string | null, children: Array<MarkdownNode>, };

export type Changes = { files: Array<FileChange>,
/**
 * What the user or another run changed meanwhile.
 */
outside_files: Array<FileChange>,
/**
 * What the run changed that has no diff, each with the reason.
 */
without_diff: Array<[string, string]>, commits: Array<BranchCommits>,
/**
 * The command that undoes or applies all of it.
 */
next_line: string | null, };

export type FileChange = {
/**
 * The path.
 */
text: string, old_path: string | null, kind: FileKind,
/**
 * What the lines do not show, such as a new mode.
 */
notes: Array<string>, added: number, removed: number,
/**
 * The steps that changed the file.
 */
steps: Array<number>,
/**
 * The changed lines with some context. `None` if the answer had no room for them.
 */
lines: Array<DiffLine> | null,
/**
 * How many lines the file had.
 */
old_len: number,
/**
 * Where the server has this change with all of its lines. An exported page has no more.
 */
whole: string | null, undo_line: string | null, };

export type FileKind = "added" | "modified" | "deleted" | "renamed";

export type DiffLine = { kind: LineKind,
/**
 * The line's numbers, from 1.
 */
old: number | null, new: number | null, text: string,
/**
 * The changed words, as ranges of UTF-16 units.
 */
words: Array<[number, number]>,
/**
 * The step that added or removed the line.
 */
step: number | null,
/**
 * Names the line's ending, if the rest of the file has another.
 */
ending: string | null, };

export type LineKind = "same" | "added" | "removed";

export type BranchCommits = { branch: string,
/**
 * Each new commit's short id and subject, newest first.
 */
commits: Array<[string, string]>, };

export type Forks = {
/**
 * Newest first.
 */
groups: Array<ForkGroup>,
/**
 * The ids of the forks that cannot be read.
 */
unreadable: Array<string>, };

export type ForkGroup = { step: number | null, prompt: string | null,
/**
 * Oldest first.
 */
forks: Array<Fork>, };

export type Fork = { card: RunCard, usage: Tokens, error: string | null,
/**
 * What was left out of its requests.
 */
lost: Array<string>, check: Check | null, said: Markdown | null, changes: Changes, };

export type Coverage = {
/**
 * How the run was boxed, as names and values.
 */
facts: Array<[string, string]>,
/**
 * What the record lacks, or may lack.
 */
unseen: Array<Unseen>, hosts: Array<Host>,
/**
 * The paths that no checkpoint has, each with the reason.
 */
left_out: Array<[string, string]>, };

export type Unseen = { message: string, hint: string | null, };

export type Host = { address: string, is_provider: boolean,
/**
 * These three count requests.
 */
reached: number, refused: number, unreachable: number, bytes: number,
/**
 * Why it could not be reached, the last time.
 */
problem: string | null,
/**
 * The option that would let a run reach it.
 */
allow_option: string | null, };
