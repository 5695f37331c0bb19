//! A run in words, and as JSON.

pub mod json;
pub mod story;

use std::collections::{BTreeMap, BTreeSet};

use runpen_store::Gap;
use runpen_timeline::{FileChange, Timeline};

use crate::output::{YELLOW, counted, hint_line, one_line};

/// `3 steps, 2 commands, 1 file changed, 12.3k tokens in and 60 out`
pub fn totals(timeline: &Timeline, changes: &[FileChange]) -> String {
    let files: BTreeSet<_> = changes.iter().map(|change| &change.path).collect();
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
