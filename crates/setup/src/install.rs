//! Gives the user's shell to an agent that is run without runpen, and takes that back.
//!
//! Invariant: no file is written until every change has been worked out, and none whose text would
//! stay the same.

use std::path::{Path, PathBuf};

use runpen_agent_shell::{LiveShell, ShellLocation, Shims, login_shell, rc_source, real_shells};
use runpen_agents::{Agent, Edit, Placement, SetupContext};
use runpen_files::{OsText, create_private_dir, remove_tree, replace_file};
use runpen_host::{Error, Level, Machine, Reporter};
use runpen_shell::{Settings, ShellSnapshot, index};
use runpen_store::Store;

use crate::drafts::Drafts;
use crate::ledger::{Ledger, setup_folder};

/// Whether the agent's shims still lead to runpen. `None` if the agent is not set up.
pub fn has_working_shims(machine: &Machine, agent: &dyn Agent) -> Option<bool> {
    let folder = setup_folder(machine, agent);
    folder.0.exists().then(|| folder.helper().exists())
}

/// What the agent's instructions say of the user's shell: its aliases, and the directory rule.
fn index_text(agent: &dyn Agent, snapshot: &ShellSnapshot) -> String {
    let parameter = agent.profile().directory_parameter;
    index::joined([index::aliases(snapshot), index::rule(snapshot, parameter)])
}

/// Brings the index of an agent that is set up in step with `snapshot`. Returns the new content of
/// the instruction file, if that file changed.
pub fn refresh_index(
    machine: &Machine,
    agent: &dyn Agent,
    snapshot: &ShellSnapshot,
) -> Option<Vec<u8>> {
    let ledger = Ledger::read(&setup_folder(machine, agent))?;
    let file = ledger.instructions.path();
    let before = match std::fs::read(file) {
        Ok(bytes) => bytes,
        Err(_) if file.exists() => return None,
        Err(_) => Vec::new(),
    };
    let after = index::with_block(&before, &index_text(agent, snapshot)).ok()?;
    if after == before {
        return None;
    }
    replace_file(file, &after).ok()?;
    Some(after)
}

/// Sets the agent up, in place of any earlier set-up, and returns the user's files that changed.
/// `program` is empty if the agent is not installed.
pub fn install(
    machine: &Machine,
    agent: &'static dyn Agent,
    program: &Path,
    settings: &Settings,
    reporter: &dyn Reporter,
) -> Result<Vec<PathBuf>, Error> {
    let folder = setup_folder(machine, agent);
    let old_ledger = Ledger::read(&folder).unwrap_or_default();
    let login_shell = login_shell();
    let context = SetupContext {
        env: &machine.env,
        home: &machine.home,
        skips_managed_settings: machine.skips_managed_settings,
        box_home: &machine.home,
        cwd: &folder.0,
        project: &folder.0,
        repository: &folder.0,
        writable: &[],
        program,
        version_in_image: None,
        box_logins: &folder.0,
        login_shell: login_shell.as_deref(),
        find_program: &|program| find_users_program(machine, &old_ledger, program),
        placement: &Placement {
            is_boxed: false,
            skips_prompts: false,
            network: Vec::new(),
            folder: folder.clone(),
        },
    };
    let plan = agent.install(&context);
    let source = rc_source(machine, settings, plan.setup.shell.as_deref());
    let mut shell = LiveShell::new(machine, source, settings, ShellLocation::Host);
    let instructions = agent.instruction_files(&context).into_iter().next().unwrap_or_default();
    let index = index_text(agent, &shell.snapshot);
    let (drafts, ledger) = draft_changes(&old_ledger, &plan.edits, &instructions, &index)?;

    // The shims and the ledger come first, so that an interrupted set-up breaks nothing.
    Store::open(&machine.store)?;
    create_private_dir(&folder.0)?;
    let no_program = Path::new("");
    let no_certificates = "";
    let shims = Shims::new(real_shells(machine), &plan.setup);
    shims.write_to(machine, &folder, no_program, no_certificates)?;
    ledger.write(&folder)?;

    shell.report_problems(Level::Warning, reporter);
    shell.report_left_out(machine, reporter);
    for note in &plan.notes {
        reporter.warn(note);
    }
    drafts.write(&old_ledger.created)
}

/// Finds a program that the agent's settings name. Where an earlier set-up put a shim there, this
/// finds the program that the user had chosen.
fn find_users_program(machine: &Machine, old_ledger: &Ledger, program: &str) -> Option<PathBuf> {
    match old_ledger.edits.iter().find(|(_, edit)| edit.value == program) {
        Some((_, edit)) => machine.find_real(edit.before.as_str()?),
        None => machine.find_real(program),
    }
}

/// Drafts the user's files with the earlier set-up taken back, `edits` made, and `index` in the file
/// `instructions`. Returns the drafts, and the ledger by which those changes can be taken back.
fn draft_changes(
    old_ledger: &Ledger,
    edits: &[(PathBuf, Edit)],
    instructions: &Path,
    index: &str,
) -> Result<(Drafts, Ledger), Error> {
    let mut ledger = Ledger {
        edits: Vec::new(),
        instructions: instructions.into(),
        created: old_ledger.created.clone(),
    };
    let mut drafts = Drafts::default();
    drafts.revert_edits(old_ledger)?;
    for (file, edit) in edits {
        ledger.edits.push((file.into(), drafts.apply_edit(file, edit)?));
    }
    if old_ledger.instructions != ledger.instructions && old_ledger.instructions.path().exists() {
        drafts.remove_index(old_ledger.instructions.path())?;
    }
    drafts.set_index(instructions, index)?;
    let missing = drafts.missing_paths().map(OsText::from);
    ledger.created.extend(missing.filter(|path| !old_ledger.created.contains(path)));
    Ok((drafts, ledger))
}

/// Takes the set-up back, and returns the user's files that changed. `None` if the agent was not
/// set up.
pub fn remove(machine: &Machine, agent: &dyn Agent) -> Result<Option<Vec<PathBuf>>, Error> {
    let folder = setup_folder(machine, agent);
    let Some(mut ledger) = Ledger::read(&folder) else { return Ok(None) };
    let mut drafts = Drafts::default();
    drafts.revert_edits(&ledger)?;
    drafts.remove_index(ledger.instructions.path())?;
    let changed = drafts.write(&ledger.created)?;
    // The deepest folders go first, and only the empty ones go at all.
    ledger.created.sort();
    for path in ledger.created.iter().rev() {
        let _ = std::fs::remove_dir(path.path());
    }
    remove_tree(&folder.0)?;
    Ok(Some(changed))
}
