//! Sends a report that is longer than the screen to the user's pager.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use runpen_compare::Interrupts;
use runpen_host::{Error, Machine};

use crate::output;

/// The statuses of a shell that could not start its command.
const NOT_STARTED: [i32; 2] = [126, 127];

/// Like [`output::print`]. Close any run first, or the store is in use for as long as the user reads.
pub fn print(machine: &Machine, project: &Path, text: &str) -> Result<(), Error> {
    let is_long = output::screen_size().is_some_and(|size| overflows(text, size));
    match command_line(machine).filter(|_| is_long) {
        Some(line) if page(machine, project, &line, text) == Some(()) => Ok(()),
        _ => output::print(text),
    }
}

/// Whether `text` would push its first line, or the next prompt, off the screen.
fn overflows(text: &str, (rows, columns): (usize, usize)) -> bool {
    let rows_of = |line: &str| {
        let width: usize =
            anstream::adapter::strip_str(line).map(|part| part.chars().count()).sum();
        width.div_ceil(columns).max(1)
    };
    text.lines().take(rows).map(rows_of).sum::<usize>() >= rows
}

/// `None` if the user wants no pager.
fn command_line(machine: &Machine) -> Option<OsString> {
    let chosen = ["RUNPEN_PAGER", "PAGER"].iter().find_map(|name| machine.env.get(*name));
    let is_dumb = machine.env.get("TERM").is_none_or(|term| term == "dumb");
    match chosen {
        Some(line) => (!line.is_empty()).then(|| line.clone()),
        None => machine.find_real("less").filter(|_| !is_dumb).map(|_| "less".into()),
    }
}

/// `None` if the pager could not be started.
fn page(machine: &Machine, project: &Path, line: &OsString, text: &str) -> Option<()> {
    let bytes = output::for_stdout(text).ok()?;
    // A box can write any project that has had a run, so no program is taken from there.
    let runs = runpen_report::list_runs(machine, None).ok()?.runs;
    let own_runs = runs.iter().map(|(run, _)| run).filter(|run| !run.is_imported);
    let projects = BTreeSet::from_iter(own_runs.map(|run| run.project.path()).chain([project]));
    let projects = Vec::from_iter(projects);
    let folders = std::env::split_paths(machine.search_path())
        .filter(|folder| folder.is_absolute() && !runpen_files::passes_through(folder, &projects));
    let search_path = std::env::join_paths(folders).ok().filter(|path| !path.is_empty())?;
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line).env("PATH", search_path).stdin(Stdio::piped());
    // As in git, `less` leaves the text on the screen. Whatever the user's options, it must show colours.
    let mut less_options = OsString::from("-R ");
    less_options.push(machine.env.get("LESS").map_or("-FX".as_ref(), OsString::as_os_str));
    command.env("LESS", less_options);
    let mut pager = command.spawn().ok()?;
    // Ctrl-C is for the pager, which must have ended before the shell gets the terminal back.
    let _interrupts = Interrupts::catch();
    // The user may quit before they have read it all.
    let _ = pager.stdin.take()?.write_all(&bytes);
    let status = pager.wait().ok()?;
    status.code().is_none_or(|code| !NOT_STARTED.contains(&code)).then_some(())
}
