//! The processes in a box that a writer descends from.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

/// No process tree of an agent's is this deep.
const MAX_DEPTH: usize = 64;

/// The command lines of the process that has `thread` and of its ancestors, nearest first. They end
/// below the box's own program, and leave out its subshells and each shell that a shim has let
/// pass. Empty if a process has gone meanwhile.
pub fn command_lines_above(thread: u32) -> Vec<Vec<OsString>> {
    let mut lines = Vec::new();
    let mut process = thread;
    while lines.len() < MAX_DEPTH
        && let Some(status) = read_status(process)
    {
        if status.is_first_in_box {
            let program = lines.pop().map(|(_, line)| line);
            lines.retain(|(process, line)| Some(line) != program.as_ref() && !has_passed(*process));
            return lines.into_iter().map(|(_, line)| line).collect();
        }
        lines.push((process, command_line(process)));
        process = status.parent;
    }
    Vec::new()
}

/// Only a shim starts a program from the folder of the real shells.
fn has_passed(process: u32) -> bool {
    let program = std::fs::read_link(format!("/proc/{process}/exe"));
    program.is_ok_and(|program| program.starts_with(runpen_guest::REAL_SHELLS))
}

struct Status {
    parent: u32,
    is_first_in_box: bool,
}

fn read_status(process: u32) -> Option<Status> {
    let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    // A process has a number in each namespace, and the innermost is the last.
    let last_number = |field: &str| {
        let numbers = status.lines().find_map(|line| line.strip_prefix(field))?;
        numbers.split_whitespace().next_back()?.parse::<u32>().ok()
    };
    Some(Status { parent: last_number("PPid:")?, is_first_in_box: last_number("NStgid:")? == 1 })
}

fn command_line(process: u32) -> Vec<OsString> {
    let line = std::fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|byte| *byte == 0);
    words.map(|word| OsString::from_vec(word.into())).collect()
}
