//! What the page is told. A test makes `page/api.d.ts` from these types.
//!
//! Recorded text that a search of the run should find is always in a field called `text`.

use serde::{Deserialize, Serialize};

/// Pushed to each open page when something in the store has changed.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StoreChange {
    /// The runs that are new, changed or removed.
    pub runs: Vec<String>,
    /// Whether there was an undo, a redo or an apply, which may concern any run.
    pub has_new_fates: bool,
}

/// The answer at `runs`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Home {
    /// `None` if the runs of all projects are listed.
    pub project: Option<String>,
    /// Newest first.
    pub runs: Vec<RunCard>,
    pub branches: Vec<BranchCard>,
    pub cost: String,
    /// Oldest first, and only the days on which something was spent.
    pub days: Vec<Day>,
    /// The newest evaluation of each suite, newest first.
    pub evaluations: Vec<EvaluationGrid>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct EvaluationGrid {
    /// The suite's file, and its shard.
    pub name: String,
    pub project: String,
    pub started_ms: u64,
    pub state: Badge,
    pub variants: Vec<GridVariant>,
    pub tasks: Vec<GridTask>,
}

/// A column of the grid, with its sums in words.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct GridVariant {
    pub name: String,
    pub rate: String,
    pub difference: String,
    pub cost: String,
    pub mean_duration_ms: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct GridTask {
    pub name: String,
    pub passes_at_start: bool,
    /// For each variant, its trials of this task.
    pub trials: Vec<Vec<GridTrial>>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct GridTrial {
    pub state: Badge,
    /// `None` if this store has no run of the trial.
    pub run: Option<String>,
    /// How the machinery failed, or which cap stopped the agent.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Day {
    /// As `2026-01-31`, in the user's time zone.
    pub date: String,
    pub dollars: f64,
    pub cost: String,
    pub runs: u32,
}

/// What a list shows of a run.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunCard {
    pub id: String,
    pub title: String,
    pub agent: String,
    pub model: Option<String>,
    pub project: String,
    pub parent: Option<String>,
    pub branch: Option<String>,
    pub is_imported: bool,
    pub started_ms: u64,
    pub duration_ms: u64,
    pub steps: u32,
    /// `None` if the record cannot tell.
    pub files: Option<usize>,
    pub cost: String,
    /// How the run is going or has ended, and what has become of it.
    pub states: Vec<Badge>,
    pub is_live: bool,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Badge {
    pub label: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    Bad,
    Warn,
    Live,
}

/// An entry of the answer at `live`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LiveRun {
    pub run: RunCard,
    pub is_waiting_for_user: bool,
    /// The newest steps, oldest first.
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct BranchCard {
    pub name: String,
    pub project: String,
    pub state: Badge,
    /// The ids of its runs, newest first.
    pub runs: Vec<String>,
    pub cost: String,
    pub apply_line: Option<String>,
}

/// The answer at `search?q=TEXT`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Found {
    /// How many runs have the text. `runs` has the newest of them.
    pub total: usize,
    pub runs: Vec<RunHits>,
    /// What could not be searched.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunHits {
    pub id: String,
    pub total: usize,
    pub hits: Vec<Hit>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Hit {
    pub step: u32,
    pub kind: String,
    pub text: String,
}

/// The answer at `runs/ID`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Run {
    pub card: RunCard,
    pub usage: Tokens,
    pub is_waiting_for_user: bool,
    pub origin: Option<Origin>,
    pub verdict: Option<Verdict>,
    pub check: Option<Check>,
    /// Why the run did not go on to its end.
    pub stopped: Option<String>,
    pub rows: Vec<Row>,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Tokens {
    /// Without those that were read from or written to the cache.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

/// The run that this one went on from.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Origin {
    pub run: String,
    /// The step at which it was forked. `None` if its conversation was continued.
    pub step: Option<u32>,
    /// Whether the page can show that run.
    pub is_at_hand: bool,
    pub prompt: Option<String>,
}

/// How the newest replay came out, as the store keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Verdict {
    pub verdict: String,
    #[serde(default)]
    pub frozen: bool,
    pub first_difference: Option<Difference>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Difference {
    pub step: u32,
    pub kind: String,
    pub place: String,
    pub recorded: Option<String>,
    pub replayed: Option<String>,
}

/// A fork's `--verify`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Check {
    pub command: String,
    pub status: Badge,
    pub output: Output,
}

/// One exchange in the list of steps.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Row {
    /// The exchange's number. Row 0 holds what happened before the first.
    pub exchange: u32,
    /// `None` on a side thread.
    pub step: Option<u32>,
    /// The step that the main thread was at.
    pub during_step: u32,
    pub thread: String,
    /// Which sub-agent made the exchange, from 1, or 0 for the agent itself.
    pub lane: usize,
    pub prompt: Option<String>,
    pub said: String,
    /// Each tool's name, or `$`, with what it was used on.
    pub actions: Vec<(String, String)>,
    pub has_failed: bool,
    pub is_under_way: bool,
    pub files: usize,
    pub usage: Tokens,
    pub model_ms: u64,
    pub command_ms: u64,
}

/// The answer at `runs/ID/rows/NUMBER`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Step {
    /// `None` for row 0.
    pub call: Option<ModelCall>,
    pub actions: Vec<Action>,
    pub files: Vec<FileChange>,
    pub outside_files: Vec<FileChange>,
    /// Commands that start from this step.
    pub next_lines: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ModelCall {
    pub model: Option<String>,
    pub url: String,
    pub has_answer: bool,
    pub prompt: Option<Output>,
    pub reasoning: Option<Markdown>,
    pub said: Option<Markdown>,
    pub error: Option<Output>,
}

/// A command, or a call to another tool.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Action {
    /// `None` for a command.
    pub tool: Option<String>,
    /// The command, or what the tool was used on.
    pub text: String,
    pub status: Option<Badge>,
    pub duration_ms: Option<u64>,
    /// Where a command ran, unless that is the project's folder.
    pub cwd: Option<String>,
    /// What runpen told the model about a command.
    pub note: Option<String>,
    /// The tool's arguments by name, less those that `text` and `edit` show.
    pub input: Vec<(String, Output)>,
    /// The replacement or the patch that the tool was asked for.
    pub edit: Vec<DiffLine>,
    pub output: Output,
    pub stderr: Output,
}

/// Text as a terminal showed it.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Output {
    pub text: String,
    /// Each style as class names, with the offset in UTF-16 units from which it holds.
    pub styles: Vec<(usize, String)>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Markdown {
    /// The source.
    pub text: String,
    pub nodes: Vec<MarkdownNode>,
}

/// An element whose `tag` never comes from the recorded text, or else plain text.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(untagged)]
pub enum MarkdownNode {
    Text(String),
    Element {
        tag: String,
        /// A link's address on the web, or the first number of a list.
        argument: Option<String>,
        children: Vec<MarkdownNode>,
    },
}

/// The answer at `runs/ID/changes`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Changes {
    pub files: Vec<FileChange>,
    /// What the user or another run changed meanwhile.
    pub outside_files: Vec<FileChange>,
    /// What the run changed that has no diff, each with the reason.
    pub without_diff: Vec<(String, String)>,
    pub commits: Vec<BranchCommits>,
    /// The command that undoes or applies all of it.
    pub next_line: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FileChange {
    /// The path.
    pub text: String,
    pub old_path: Option<String>,
    pub kind: FileKind,
    /// What the lines do not show, such as a new mode.
    pub notes: Vec<String>,
    pub added: usize,
    pub removed: usize,
    /// The steps that changed the file.
    pub steps: Vec<u32>,
    /// The changed lines with some context. `None` if the answer had no room for them.
    pub lines: Option<Vec<DiffLine>>,
    /// How many lines the file had.
    pub old_len: usize,
    /// Where the server has this change with all of its lines. An exported page has no more.
    pub whole: Option<String>,
    pub undo_line: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DiffLine {
    pub kind: LineKind,
    /// The line's numbers, from 1.
    pub old: Option<usize>,
    pub new: Option<usize>,
    pub text: String,
    /// The changed words, as ranges of UTF-16 units.
    pub words: Vec<(usize, usize)>,
    /// The step that added or removed the line.
    pub step: Option<u32>,
    /// Names the line's ending, if the rest of the file has another.
    pub ending: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    Same,
    Added,
    Removed,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct BranchCommits {
    pub branch: String,
    /// Each new commit's short id and subject, newest first.
    pub commits: Vec<(String, String)>,
}

/// The answer at `runs/ID/forks`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Forks {
    /// Newest first.
    pub groups: Vec<ForkGroup>,
    /// The ids of the forks that cannot be read.
    pub unreadable: Vec<String>,
}

/// The forks of one `runpen compare`, or one fork.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ForkGroup {
    pub step: Option<u32>,
    pub prompt: Option<String>,
    /// Oldest first.
    pub forks: Vec<Fork>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Fork {
    pub card: RunCard,
    pub usage: Tokens,
    pub error: Option<String>,
    /// What was left out of its requests.
    pub lost: Vec<String>,
    pub check: Option<Check>,
    pub said: Option<Markdown>,
    pub changes: Changes,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Coverage {
    /// How the run was boxed, as names and values.
    pub facts: Vec<(String, String)>,
    /// What the record lacks, or may lack.
    pub unseen: Vec<Unseen>,
    pub hosts: Vec<Host>,
    /// The paths that no checkpoint has, each with the reason.
    pub left_out: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Unseen {
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Host {
    pub address: String,
    pub is_provider: bool,
    /// These three count requests.
    pub reached: usize,
    pub refused: usize,
    pub unreachable: usize,
    pub bytes: u64,
    /// Why it could not be reached, the last time.
    pub problem: Option<String>,
    /// The option that would let a run reach it.
    pub allow_option: Option<String>,
}

impl Badge {
    pub fn new(label: impl Into<String>, tone: Tone) -> Self {
        Self { label: label.into(), tone }
    }
}

impl From<runpen_dialect::Usage> for Tokens {
    fn from(usage: runpen_dialect::Usage) -> Self {
        let runpen_dialect::Usage { input, output, cache_read, cache_write } = usage;
        Self { input, output, cache_read, cache_write }
    }
}

/// `INSTA_UPDATE=always` rewrites the file, as it does snapshots.
#[test]
fn the_pages_types_are_these() {
    use ts_rs::TS;

    let config = ts_rs::Config::new().with_large_int("number");
    let declarations = [
        StoreChange::decl,
        Home::decl,
        EvaluationGrid::decl,
        GridVariant::decl,
        GridTask::decl,
        GridTrial::decl,
        Day::decl,
        RunCard::decl,
        Badge::decl,
        Tone::decl,
        LiveRun::decl,
        BranchCard::decl,
        Found::decl,
        RunHits::decl,
        Hit::decl,
        Run::decl,
        Tokens::decl,
        Origin::decl,
        Verdict::decl,
        Difference::decl,
        Check::decl,
        Row::decl,
        Step::decl,
        ModelCall::decl,
        Action::decl,
        Output::decl,
        Markdown::decl,
        MarkdownNode::decl,
        Changes::decl,
        FileChange::decl,
        FileKind::decl,
        DiffLine::decl,
        LineKind::decl,
        BranchCommits::decl,
        Forks::decl,
        ForkGroup::decl,
        Fork::decl,
        Coverage::decl,
        Unseen::decl,
        Host::decl,
    ];
    let mut types =
        "// Made from src/api.rs, by `INSTA_UPDATE=always ./dev test api::`.\n\nexport as namespace api;\n".to_owned();
    for declare in declarations {
        types += &format!("\nexport {}\n", declare(&config).replace(" \n", "\n"));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/page/api.d.ts");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(path, &types).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == types,
        "{path} is out of date; see its first line"
    );
}
