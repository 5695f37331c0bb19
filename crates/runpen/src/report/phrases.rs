//! Short texts about a run that several commands print.

use std::collections::BTreeSet;

use runpen_cost::Cost;
use runpen_host::{counted, first_few};
use runpen_report::traffic_by_host;
use runpen_store::{Gap, Uncovered};
use runpen_timeline::{ChangeKind, FileChange, Timeline};

use crate::output::{GREEN, RED, YELLOW, hint_line, listed, one_line};

const MAX_REFUSED_HOSTS: usize = 8;
const MAX_LIMITED_COMMANDS: usize = 3;

/// A line such as `3 steps, 2 commands, 1 file changed, 12.3k tokens in and 60 out, $0.0378`.
pub fn totals(timeline: &Timeline, changes: &[FileChange]) -> String {
    let files: BTreeSet<_> =
        changes.iter().filter(|change| !change.is_outside).map(|change| &change.path).collect();
    let usage = timeline.usage();
    format!(
        "{}, {}, {} changed, {} tokens in and {} out, {}",
        counted(timeline.steps(), "step"),
        counted(timeline.commands.len(), "command"),
        counted(files.len(), "file"),
        abbreviated(usage.total_input()),
        abbreviated(usage.output),
        Cost::of_run(&timeline.record.summary),
    )
}

/// Names the dependencies and large files that the run changed. `None` if there are none.
pub fn saved_line(timeline: &Timeline) -> Option<String> {
    let writes = timeline.uncovered_writes(0).into_iter();
    let saved = writes.filter(|(content, _)| *content == Uncovered::Saved);
    let paths: Vec<_> = saved.map(|(_, path)| path.to_string_lossy().into_owned()).collect();
    Some(format!("dependencies or large files changed, which no diff shows: {}", listed(&paths)?))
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
