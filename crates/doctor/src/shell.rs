//! What `doctor` says of the user's shell.

use std::path::Path;
use std::process::{Command, Stdio};

use runpen_agent_shell::{boxed_rc_source, rc_source};
use runpen_agents::NAMED;
use runpen_host::{Machine, counted};
use runpen_shell::{Family, Settings, ShellSnapshot};
use serde_json::{Value, json};

pub struct ShellReport {
    pub problems: Vec<String>,
    pub notes: Vec<String>,
    pub json: Value,
}

pub fn examine(machine: &Machine, project: &Path, settings: &Settings) -> ShellReport {
    // A home is no project, so no box can write it.
    let source = match machine.home.starts_with(project) {
        true => rc_source(machine, settings, None),
        false => boxed_rc_source(machine, settings, None, &[project])
            .unwrap_or_else(|_| rc_source(machine, settings, None)),
    };
    let captured = source.load_or_retry();
    let kit = ShellSnapshot::new(captured.state, &source, settings, machine.search_path());
    let ([aliases, functions], left_out) = (kit.state.counts(), kit.state.left_out(&kit.shadow));
    let (mut problems, shell) = (Vec::from_iter(captured.problem), source.family().name());

    let mut notes = vec![format!(
        "{aliases} alias{} and {} from {shell}",
        if aliases == 1 { "" } else { "es" },
        counted(functions, "function")
    )];
    let own = machine.env.get("SHELL").map(Path::new).filter(|it| Family::of(it).is_none());
    notes.extend(own.and_then(Path::file_name).map(|own| {
        format!("your shell is {}, in which agents write no commands, so they get bash; put what they should have in `{}`", own.display(), machine.config.join("shell.bash").display())
    }));
    notes.extend(left_out.iter().map(|it| format!("`{}` is left out: {}", it.name, it.reason)));
    notes.extend((!left_out.is_empty()).then(|| "to let one in, name it in `shell.shadow`".into()));
    notes.extend(kit.state.prompting_functions().map(|name| {
        format!("your function `{name}` has `rm -i` or the like in it, and no agent answers; write `command rm` there")
    }));
    notes.extend(settings.guards.iter().filter_map(|guard| {
        Some(format!(
            "`{}` is not blocked: {}",
            guard.name,
            kit.why_guard_is_off(guard, machine.search_path())?
        ))
    }));
    for family in [Family::Bash, Family::Zsh] {
        let Some((file, shell)) = source.agent_file(family).zip(machine.find_real(family.name()))
        else {
            continue;
        };
        let options: &[&str] =
            if family == Family::Zsh { &["-fn"] } else { &["-O", "extglob", "-n"] };
        let checked =
            Command::new(shell).args(options).arg(&file).env_clear().stdin(Stdio::null()).output();
        let said = checked
            .ok()
            .filter(|it| !it.status.success())
            .map(|it| String::from_utf8_lossy(&it.stderr).into_owned());
        problems.extend(said.map(|said| {
            format!("your agent-only file is read only up to its mistake: {}", said.trim())
        }));
    }
    for agent in
        NAMED.into_iter().filter(|it| runpen_setup::is_working(machine, *it) == Some(false))
    {
        problems.push(format!(
            "runpen has moved since plain `{0}` was set up; run `runpen setup {0}` again",
            agent.name()
        ));
    }
    let left_out: Value =
        left_out.iter().map(|it| json!({"name": it.name, "reason": it.reason})).collect();
    let json = json!({"name": shell, "aliases": aliases, "functions": functions, "left_out": left_out, "notes": notes});
    ShellReport { problems, notes, json }
}
