//! Short texts about a run that several commands print.

use std::path::Path;

use runpen_cost::Cost;
use runpen_host::{counted, first_few};
use runpen_report::traffic_by_host;
use runpen_store::{Gap, Summary, Uncovered};
use runpen_timeline::{BranchMove, ChangeKind, Diff, Edit, FileDiff, Timeline};

use crate::output::{GREEN, RED, YELLOW, hint_line, listed, one_line};

const MAX_REFUSED_HOSTS: usize = 8;
const MAX_BRANCHES: usize = 3;
const MAX_COMMITS: usize = 3;
const MAX_LIMITED_COMMANDS: usize = 3;

/// A line such as `3 steps, 2 commands, 1 file changed, 12.3k tokens in (9.0k from the cache) and 60 out, $0.0378`.
/// A run that called no model has no steps or tokens to speak of.
pub fn totals(timeline: &Timeline, diff: &Diff<'_>) -> String {
    let work = format!(
        "{}, {} changed",
        counted(timeline.commands.len(), "command"),
        counted(diff.files.len(), "file")
    );
    if timeline.exchanges.is_empty() {
        return work;
    }
    // The tokens must be those that the price is for, also where some had to be estimated.
    let expenses = || timeline.record.summary.spending.iter().flat_map(|spent| &spent.expenses);
    let usage = if expenses().any(|expense| expense.is_estimate) {
        expenses().map(|expense| expense.usage).sum()
    } else {
        timeline.usage()
    };
    let cached = match usage.cache_read {
        0 => String::new(),
        tokens => format!(" ({} from the cache)", abbreviated(tokens)),
    };
    format!(
        "{}, {work}, {} tokens in{cached} and {} out, {}",
        counted(timeline.steps(), "step"),
        abbreviated(usage.total_input()),
        abbreviated(usage.output),
        Cost::of_run(&timeline.record.summary),
    )
}

/// Such as `modified a.rs`, or `renamed a.rs -> b.rs`. Each path is cut to `width`.
pub fn change_text(file: &FileDiff, width: usize) -> String {
    match &file.rename {
        Some(rename) => rename_text(rename, width),
        None => format!(
            "{} {}",
            kind_word(file.kind),
            one_line(&file.change.path.to_string_lossy(), width)
        ),
    }
}

/// Such as `renamed a.rs -> b.rs`. Each path is cut to `width`.
pub fn rename_text(rename: &runpen_checkpoint::Rename, width: usize) -> String {
    let shown = |path: &Path| one_line(&path.to_string_lossy(), width);
    format!("{YELLOW}renamed{YELLOW:#} {} -> {}", shown(&rename.from), shown(&rename.to))
}

/// A line for each of the first few git branches that the run moved, such as
/// `1 commit on main: 5f85616a "Fix the parser"`.
pub fn commit_lines(timeline: &Timeline, history: &[Edit]) -> Vec<String> {
    let short_id = |id: &str| id.chars().take(8).collect::<String>();
    let line = |moved: &BranchMove| {
        let branch = one_line(&moved.branch, 60);
        if moved.commits.is_empty() {
            return format!("moved the branch {branch} to {}", short_id(&moved.tip));
        }
        let commits = moved.commits.iter().map(|commit| {
            format!("{} \"{}\"", short_id(&commit.id), one_line(&commit.subject, 60))
        });
        let count = counted(moved.commits.len(), "new commit");
        format!("{count} on {branch}: {}", first_few(commits, MAX_COMMITS))
    };
    let moves = timeline.branch_moves(history).unwrap_or_default();
    let mut lines: Vec<_> = moves.iter().take(MAX_BRANCHES).map(line).collect();
    if moves.len() > MAX_BRANCHES {
        lines.push(format!("and {} more of its branches moved", moves.len() - MAX_BRANCHES));
    }
    lines
}

/// The run's title, after where the run came from. Its project is named unless that is `own_project`.
pub fn run_title(summary: &Summary, own_project: Option<&Path>) -> String {
    let mut title = one_line(&summary.title, 60);
    if let Some(parent) = &summary.parent {
        title = format!("fork of {}: {title}", one_line(parent, 60));
    }
    if let Some(branch) = &summary.branch {
        title = format!("on {}: {title}", one_line(branch, 60));
    }
    if summary.is_imported {
        title = format!("imported: {title}");
    }
    if own_project != Some(summary.project.path()) {
        title = format!("{}: {title}", one_line(&summary.project.lossy(), 60));
    }
    title
}

/// Names the dependencies and large files that the run changed. `None` if there are none.
pub fn saved_line(timeline: &Timeline) -> Option<String> {
    let writes = timeline.uncovered_writes(0).into_iter();
    let saved = writes.filter(|(content, _)| *content == Uncovered::Saved);
    let paths: Vec<_> = saved.map(|(_, path)| path.to_string_lossy().into_owned()).collect();
    Some(format!("dependencies or large files changed, which no diff shows: {}", listed(&paths)?))
}

/// Names the command that the end of the run cut off. The agent's own status may not show that.
pub fn cut_off_line(timeline: &Timeline) -> Option<String> {
    let command = timeline.cut_off_command()?;
    let text = one_line(&command.text.lossy(), 60);
    Some(format!("the run ended in the middle of `{text}`, so its work may be half done"))
}

/// Says that the write journal is missing, or missed something. `None` if it saw all.
pub fn journal_line(timeline: &Timeline) -> Option<String> {
    let shortfall = timeline.journal_shortfall()?;
    Some(format!(
        "{shortfall}; so undo infers whose a change is, and may not bring back dependencies"
    ))
}

pub fn abbreviated(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// `added`, `modified` or `deleted`, in its colour.
pub fn kind_word(kind: ChangeKind) -> String {
    let style = match kind {
        ChangeKind::Added => GREEN,
        ChangeKind::Modified => YELLOW,
        ChangeKind::Deleted => RED,
    };
    format!("{style}{}{style:#}", kind.word())
}

/// A warning for each gap, followed by the gap's hint.
pub fn gap_lines(gaps: &[Gap]) -> String {
    let mut lines = String::new();
    for gap in gaps {
        lines += &format!("{YELLOW}warning:{YELLOW:#} {}\n", one_line(&gap.message, 400));
        if let Some(hint) = &gap.hint {
            lines += &hint_line(hint);
        }
    }
    lines
}

/// A warning for each limit that the box reached, with the commands that it struck.
pub fn limit_lines(timeline: &Timeline) -> String {
    let mut lines = String::new();
    for limit in &timeline.limits_reached {
        let struck = timeline.commands.iter().filter(|command| command.limit == Some(*limit));
        let texts = struck.map(|command| format!("`{}`", one_line(&command.text.lossy(), 60)));
        let place = match first_few(texts, MAX_LIMITED_COMMANDS) {
            commands if !commands.is_empty() => commands,
            _ => format!("`{}`", one_line(&timeline.launch.command_line(), 60)),
        };
        lines += &format!("{YELLOW}warning:{YELLOW:#} {} in {place}\n", limit.describe_hit());
        lines += &hint_line(&format!("if it needs more, raise `--{}`", limit.kind.name()));
    }
    lines
}

/// The `--allow-host` options for the first few refused hosts that the user may be advised to allow.
/// `None` if there is no such host.
pub fn allow_host_options(timeline: &Timeline) -> Option<String> {
    let options: Vec<_> = traffic_by_host(timeline)
        .into_iter()
        .filter(|(_, traffic)| traffic.refused)
        .filter_map(|((host, port), _)| timeline.allow_hint(host, port))
        .take(MAX_REFUSED_HOSTS)
        .map(|hint| hint.option())
        .collect();
    (!options.is_empty()).then(|| options.join(" "))
}
