//! What `doctor` says of the user's shell: what an agent gets of it, and what is wrong with it.

use std::path::Path;
use std::process::{Command, Stdio};

use runpen_agent_shell::{boxed_rc_source, rc_source};
use runpen_agents::KNOWN;
use runpen_host::{Error, ErrorKind, Machine, counted};
use runpen_shell::{Family, RcSource, Settings, ShellSnapshot};
use serde_json::{Value, json};

pub struct ShellReport {
    problems: Vec<String>,
    /// Remarks that are no failure.
    pub notes: Vec<String>,
    /// The shell as `--json` reports it.
    pub json: Value,
}

impl ShellReport {
    pub fn new(machine: &Machine, project: &Path, settings: &Settings) -> Self {
        let source = source_for(machine, project, settings);
        let captured = source.load_or_retry();
        let snapshot = ShellSnapshot::new(captured.state, &source, settings, machine.search_path());
        let shell = source.family().name();
        let [aliases, functions] = snapshot.state.counts();

        let mut notes = vec![format!(
            "{aliases} alias{} and {} from {shell}",
            if aliases == 1 { "" } else { "es" },
            counted(functions, "function")
        )];
        notes.extend(unknown_shell_note(machine));
        notes.extend(snapshot_notes(machine, &snapshot, settings));

        let mut problems = Vec::from_iter(captured.problem);
        for family in [Family::Bash, Family::Zsh] {
            problems.extend(agent_file_problem(machine, &source, family));
        }
        problems.extend(broken_setups(machine));

        let left_out = snapshot.state.left_out(&snapshot.shadow);
        let left_out: Value = left_out
            .iter()
            .map(|entry| json!({"name": entry.name, "reason": entry.reason}))
            .collect();
        let json = json!({
            "name": shell,
            "aliases": aliases,
            "functions": functions,
            "left_out": left_out,
            "notes": notes,
        });
        Self { problems, notes, json }
    }

    /// One error for all the problems, if there are any.
    pub fn outcome(&self) -> Result<(), Error> {
        if self.problems.is_empty() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Settings, self.problems.join("; ")))
    }
}

/// Reads the rc files as for a boxed run in `project`, if that is possible.
fn source_for(machine: &Machine, project: &Path, settings: &Settings) -> RcSource {
    // A home is no project, so no box can write it.
    if !machine.home.starts_with(project)
        && let Ok(source) = boxed_rc_source(machine, settings, None, &[project])
    {
        return source;
    }
    rc_source(machine, settings, None)
}

/// A note for the user of a shell such as fish.
fn unknown_shell_note(machine: &Machine) -> Option<String> {
    let shell = Path::new(machine.env.get("SHELL")?);
    if Family::of(shell).is_some() {
        return None;
    }
    Some(format!(
        "your shell is {}, in which agents write no commands, so they get bash; put what they should have in `{}`",
        shell.file_name()?.display(),
        machine.config.join("shell.bash").display()
    ))
}

/// Notes on the aliases, functions and guards that will not work for an agent.
fn snapshot_notes(machine: &Machine, snapshot: &ShellSnapshot, settings: &Settings) -> Vec<String> {
    let mut notes = Vec::new();
    let left_out = snapshot.state.left_out(&snapshot.shadow);
    for entry in &left_out {
        notes.push(format!("`{}` is left out: {}", entry.name, entry.reason));
    }
    if !left_out.is_empty() {
        notes.push("to let one in, name it in `shell.shadow`".into());
    }
    for name in snapshot.state.prompting_functions() {
        notes.push(format!(
            "your function `{name}` has `rm -i` or the like in it, and no agent answers; write `command rm` there"
        ));
    }
    for guard in &settings.guards {
        if let Some(reason) = snapshot.why_guard_is_off(guard, machine.search_path()) {
            notes.push(format!("`{}` is not blocked: {reason}", guard.name));
        }
    }
    notes
}

/// Has a shell of `family` check the syntax of the user's agent-only file, without running the file.
fn agent_file_problem(machine: &Machine, source: &RcSource, family: Family) -> Option<String> {
    let file = source.agent_file(family)?;
    let options: &[&str] = if family == Family::Zsh { &["-fn"] } else { &["-O", "extglob", "-n"] };
    let output = Command::new(machine.find_real(family.name())?)
        .args(options)
        .arg(file)
        .env_clear()
        .stdin(Stdio::null())
        .output()
        .ok()?;
    if output.status.success() {
        return None;
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Some(format!("your agent-only file is read only up to its mistake: {}", complaint.trim()))
}

/// A problem for each agent that `runpen setup` has pointed to a binary that is gone.
fn broken_setups(machine: &Machine) -> impl Iterator<Item = String> {
    KNOWN
        .into_iter()
        .filter(|agent| runpen_setup::has_working_shims(machine, *agent) == Some(false))
        .map(|agent| {
            let name = agent.name();
            format!(
                "runpen has moved since plain `{name}` was set up; run `runpen setup {name}` again"
            )
        })
}
