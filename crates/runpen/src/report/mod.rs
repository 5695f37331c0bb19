//! A run in words, and as JSON.

pub mod json;
pub mod log;
pub mod outcome;
pub mod preview;
pub mod shell;
pub mod story;
pub mod undo;

use std::collections::{BTreeMap, BTreeSet};

use runpen_proxy::Origin;
use runpen_store::{Gap, Visit};
use runpen_timeline::{ChangeKind, FileChange, Timeline};

use crate::output::{GREEN, RED, YELLOW, counted, hint_line, one_line};

/// `3 steps, 2 commands, 1 file changed, 12.3k tokens in and 60 out`
pub fn totals(timeline: &Timeline, changes: &[FileChange]) -> String {
    let files: BTreeSet<_> =
        changes.iter().filter(|it| !it.is_outside).map(|it| &it.path).collect();
    let usage = timeline.usage();
    format!(
        "{}, {}, {} changed, {} tokens in and {} out",
        counted(timeline.steps(), "step"),
        counted(timeline.commands.len(), "command"),
        counted(files.len(), "file"),
        tokens(usage.all_input()),
        tokens(usage.output),
    )
}

pub fn kind_word(kind: ChangeKind) -> String {
    let (style, word) = match kind {
        ChangeKind::Added => (GREEN, "added"),
        ChangeKind::Modified => (YELLOW, "modified"),
        ChangeKind::Deleted => (RED, "deleted"),
    };
    format!("{style}{word}{style:#}")
}

fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub fn gap_lines(gaps: &[Gap]) -> String {
    let line = |gap: &Gap| {
        format!(
            "{YELLOW}warning:{YELLOW:#} {}\n{}",
            one_line(&gap.message, 400),
            gap.hint.as_deref().map(hint_line).unwrap_or_default()
        )
    };
    gaps.iter().map(line).collect()
}

/// Each MCP server that the agent used: its name, and `stdio` or `http`.
fn servers(timeline: &Timeline) -> BTreeSet<(String, &'static str)> {
    let name_of = |visit: &Visit| {
        let is_it = |url: &String| {
            Origin::of_url(url).is_some_and(|it| (&it.host, it.port) == (&visit.host, visit.port))
        };
        let mut known =
            timeline.launch.servers.iter().filter(|server| server.url.as_ref().is_some_and(is_it));
        known.next().map_or(format!("{}:{}", visit.host, visit.port), |server| server.name.clone())
    };
    let over_http =
        timeline.visits.iter().filter(|visit| visit.rpc.is_some()).map(|it| (name_of(it), "http"));
    timeline.servers.iter().map(|server| (server.name.clone(), "stdio")).chain(over_http).collect()
}

/// The option that would allow each host that was refused.
pub fn allowing(timeline: &Timeline) -> Option<String> {
    const MAX_NAMED: usize = 8;
    let refused = hosts(timeline).into_iter().filter(|(_, used)| used.refused).take(MAX_NAMED);
    let option = |((host, port), _)| {
        format!(
            "--allow-host {}",
            runpen_run::quoted(one_line(&Origin::new(false, host, port).host_and_port(), 260))
        )
    };
    Some(refused.map(option).collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty())
}

#[derive(Default)]
struct HostUse {
    requests: usize,
    bytes: u64,
    refused: bool,
}

/// Each host asked for besides the model calls, by name and port.
fn hosts(timeline: &Timeline) -> BTreeMap<(&str, u16), HostUse> {
    let mut hosts = BTreeMap::<_, HostUse>::new();
    for visit in &timeline.visits {
        let host = hosts.entry((&*visit.host, visit.port)).or_default();
        host.requests += 1;
        host.bytes += visit.bytes;
        host.refused |= visit.refused;
    }
    hosts
}
