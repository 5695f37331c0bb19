//! Gives a plain agent the user's shell for good, and takes that back.
//!
//! Invariant: no file is written until every change has been worked out, and none whose text would
//! stay the same.

use std::path::{Path, PathBuf};

use runpen_agent_shell::{LiveShell, ShellLocation, Shims, login_shell, rc_source, real_shells};
use runpen_agents::{Agent, Placement, SetupContext};
use runpen_files::{OsText, create_private_dir, remove_tree, replace_file};
use runpen_host::{Error, Level, Machine, Reporter};
use runpen_shell::{Settings, ShellSnapshot, index};
use runpen_store::Store;

use crate::drafts::Drafts;
use crate::ledger::{LEDGER, Ledger, folder_of, ledger_in};
use crate::settings_edit;

/// `None` unless the agent is set up; then whether its shims still lead to runpen.
pub fn is_working(machine: &Machine, agent: &dyn Agent) -> Option<bool> {
    let folder = folder_of(machine, agent);
    folder.0.exists().then(|| folder.helper().exists())
}

fn index_text(agent: &dyn Agent, kit: &ShellSnapshot) -> String {
    index::joined([index::aliases(kit), index::rule(kit, agent.profile().directory_parameter)])
}

/// Brings the index of an agent that is set up in step with `kit`. Gives its file, if that changed.
pub fn refresh_index(machine: &Machine, agent: &dyn Agent, kit: &ShellSnapshot) -> Option<Vec<u8>> {
    let file = ledger_in(&folder_of(machine, agent))?.instructions;
    let before = std::fs::read(file.path())
        .or_else(|error| if file.path().exists() { Err(error) } else { Ok(Vec::new()) })
        .ok()?;
    let after = index::with_block(&before, &index_text(agent, kit))
        .ok()
        .filter(|after| *after != before)?;
    replace_file(file.path(), &after).ok().map(|()| after)
}

/// `program` is empty if the agent is not installed.
pub fn install(
    machine: &Machine,
    agent: &'static dyn Agent,
    program: &Path,
    settings: &Settings,
    reporter: &dyn Reporter,
) -> Result<Vec<PathBuf>, Error> {
    let folder = folder_of(machine, agent);
    let old = ledger_in(&folder).unwrap_or_default();
    // The agent's settings may name the last set-up's shim, in place of the user's own choice.
    let find = |program: &str| match old.edits.iter().find(|(_, made)| made.value == program) {
        Some((_, made)) => machine.find_real(made.before.as_str()?),
        None => machine.find_real(program),
    };
    let login_shell = login_shell();
    let host = SetupContext {
        env: &machine.env,
        home: &machine.home,
        box_home: &machine.home,
        cwd: &folder.0,
        project: &folder.0,
        repository: &folder.0,
        writable: &[],
        program,
        version_in_image: None,
        box_logins: &folder.0,
        login_shell: login_shell.as_deref(),
        find_program: &find,
        placement: &Placement {
            is_boxed: false,
            skips_prompts: false,
            network: Vec::new(),
            folder: folder.clone(),
        },
    };
    let wanted = agent.install(&host);
    let source = rc_source(machine, settings, wanted.setup.shell.as_deref());
    let mut shell = LiveShell::new(machine, source, settings, ShellLocation::Host);

    let mut drafts = Drafts::default();
    drafts.take_back(&old)?;
    let instructions = agent.instruction_files(&host).into_iter().next().unwrap_or_default();
    let mut ledger = Ledger {
        edits: Vec::new(),
        instructions: (&instructions).into(),
        created: old.created.clone(),
    };
    for (file, edit) in &wanted.edits {
        ledger.edits.push((
            file.into(),
            drafts.change_text(file, |text| settings_edit::make(file, text, edit))?,
        ));
    }
    if old.instructions != ledger.instructions && old.instructions.path().exists() {
        drafts.take_out_index(old.instructions.path())?;
    }
    let text = index_text(agent, &shell.snapshot);
    drafts
        .change(&instructions, |bytes| index::with_block(bytes, &text).map(|new| *bytes = new))?;
    let missing = drafts.0.keys().flat_map(|file| file.ancestors().take_while(|it| !it.exists()));
    ledger.created.extend(missing.map(OsText::from).filter(|it| !old.created.contains(it)));

    // The shims and the way back first, so that an interrupted set-up breaks nothing.
    Store::open(&machine.store)?;
    create_private_dir(&folder.0)?;
    Shims::new(real_shells(machine), &wanted.setup).write_to(
        machine,
        &folder,
        Path::new(""),
        "",
    )?;
    replace_file(
        &folder.0.join(LEDGER),
        &serde_json::to_vec(&ledger).map_err(std::io::Error::other)?,
    )?;
    shell.report_problems(Level::Warning, reporter);
    shell.report_left_out(machine, reporter);
    for note in &wanted.notes {
        reporter.warn(note);
    }
    drafts.write(&old.created)
}

/// `None` if the agent was not set up.
pub fn remove(machine: &Machine, agent: &dyn Agent) -> Result<Option<Vec<PathBuf>>, Error> {
    let folder = folder_of(machine, agent);
    let Some(mut ledger) = ledger_in(&folder) else { return Ok(None) };
    let mut drafts = Drafts::default();
    drafts.take_back(&ledger)?;
    drafts.take_out_index(ledger.instructions.path())?;
    let changed = drafts.write(&ledger.created)?;
    ledger.created.sort();
    for path in ledger.created.iter().rev() {
        // Only an empty folder goes.
        let _ = std::fs::remove_dir(path.path());
    }
    remove_tree(&folder.0)?;
    Ok(Some(changed))
}
