//! Gives a plain agent the user's shell for good, and takes that back.
//!
//! Invariant: no file is written until every change has been worked out, and none whose text would
//! stay the same.

mod alone;
mod edit;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

pub use alone::{adviser, agent_set_up_in};
use runpen_agents::{Agent, Host, Place};
use runpen_files::{OsText, create_private_dir, remove_tree, replace_file};
use runpen_inbox::RunFolder;
use runpen_shell::{Kit, Settings, index};
use runpen_store::{Launch, Store};
use serde::{Deserialize, Serialize};

use self::edit::Made;
use crate::shell::{LiveShell, shell_source};
use crate::{Error, Machine, enclosure, launch, quoted};

const FOLDER: &str = "setup";
const LEDGER: &str = "changes.json";

/// What was changed. Later versions read it: add to it, never rename.
#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    edits: Vec<(OsText, Made)>,
    instructions: OsText,
    /// The files and folders that did not exist.
    created: Vec<OsText>,
}

#[derive(Default)]
pub struct Outcome {
    pub changed: Vec<PathBuf>,
    pub notes: Vec<String>,
}

fn folder_of(machine: &Machine, agent: &dyn Agent) -> RunFolder {
    RunFolder(machine.store.join(FOLDER).join(agent.name()))
}

fn ledger_in(folder: &RunFolder) -> Option<Ledger> {
    serde_json::from_slice(&std::fs::read(folder.0.join(LEDGER)).ok()?).ok()
}

/// `None` unless the agent is set up; then whether its shims still lead to runpen.
pub fn is_working(machine: &Machine, agent: &dyn Agent) -> Option<bool> {
    let folder = folder_of(machine, agent);
    folder.0.exists().then(|| folder.helper().exists())
}

/// Files as they are to be.
#[derive(Default)]
struct Drafts(BTreeMap<PathBuf, Vec<u8>>);

impl Drafts {
    fn change<T>(
        &mut self,
        file: &Path,
        change: impl FnOnce(&mut Vec<u8>) -> Result<T, String>,
    ) -> Result<T, Error> {
        let failed = |why: String| {
            Error::new(format!("cannot change `{}`, so nothing was written: {why}", file.display()))
                .hint(format!("${{EDITOR:-vi}} {}", quoted(file)))
        };
        if !self.0.contains_key(file) {
            let bytes = match std::fs::read(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                read => read.map_err(|error| failed(error.to_string()))?,
            };
            if file.exists() && rustix::fs::access(file, rustix::fs::Access::WRITE_OK).is_err() {
                return Err(failed("it is read-only".into()));
            }
            self.0.insert(file.into(), bytes);
        }
        change(self.0.entry(file.into()).or_default()).map_err(failed)
    }

    fn change_text<T>(
        &mut self,
        file: &Path,
        change: impl FnOnce(&mut String) -> Result<T, String>,
    ) -> Result<T, Error> {
        self.change(file, |bytes| {
            let mut text = String::from_utf8(bytes.clone())
                .ok()
                .filter(|it| !it.contains('\0'))
                .ok_or("it is not UTF-8")?;
            change(&mut text).inspect(|_| *bytes = text.into())
        })
    }

    fn take_back(&mut self, ledger: &Ledger) -> Result<(), Error> {
        for (file, made) in ledger.edits.iter().rev().filter(|(file, _)| file.path().exists()) {
            self.change_text(file.path(), |text| edit::take_back(file.path(), text, made))?;
        }
        Ok(())
    }

    fn take_out_index(&mut self, file: &Path) -> Result<(), Error> {
        self.change(file, |bytes| index::without_block(bytes).map(|rest| *bytes = rest))
    }

    /// An empty file among `created` is removed, unless the user has since made it a link.
    fn write(self, created: &[OsText]) -> Result<Vec<PathBuf>, Error> {
        let mut changed = Vec::new();
        for (file, bytes) in self.0 {
            let is_spent =
                matches!(bytes.trim_ascii(), b"" | b"{}") && created.contains(&(&file).into());
            let written = match std::fs::read(&file).ok() {
                Some(_) if is_spent && !file.is_symlink() => std::fs::remove_file(&file),
                Some(_)
                    if bytes.is_empty()
                        && file.extension().is_some_and(|it| it == "json")
                        && is_spent =>
                {
                    replace_file(&file, b"{}\n")
                }
                before if before.as_deref().unwrap_or_default() == bytes => continue,
                _ => replace_file(&file, &bytes),
            };
            written.map_err(|error| {
                Error::new(format!("cannot write `{}`: {error}", file.display()))
            })?;
            changed.push(file);
        }
        Ok(changed)
    }
}

fn index_text(agent: &dyn Agent, kit: &Kit) -> String {
    index::joined([index::aliases(kit), index::rule(kit, agent.directory_parameter())])
}

/// Brings the index of an agent that is set up in step with `kit`. Gives its file, if that changed.
pub(crate) fn refresh_index(machine: &Machine, agent: &dyn Agent, kit: &Kit) -> Option<Vec<u8>> {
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
) -> Result<Outcome, Error> {
    let folder = folder_of(machine, agent);
    let old = ledger_in(&folder).unwrap_or_default();
    // The agent's settings may name the last set-up's shim, in place of the user's own choice.
    let find = |program: &str| match old.edits.iter().find(|(_, made)| made.value == program) {
        Some((_, made)) => machine.find_real(made.before.as_str()?),
        None => machine.find_real(program),
    };
    let login_shell = launch::login_shell();
    let host = Host {
        env: &machine.env,
        home: &machine.home,
        box_home: &machine.home,
        cwd: &folder.0,
        project: &folder.0,
        repository: &folder.0,
        writable: &[],
        program,
        version_in_image: None,
        own_logins: &folder.0,
        login_shell: login_shell.as_deref(),
        find: &find,
        place: &Place {
            is_boxed: false,
            skips_prompts: false,
            network: Vec::new(),
            folder: folder.clone(),
        },
    };
    let wanted = agent.install(&host);
    let source = shell_source(machine, settings, wanted.setup.shell.as_deref());
    let mut shell = LiveShell::new(machine, source, settings, false, None);

    let mut drafts = Drafts::default();
    drafts.take_back(&old)?;
    let instructions = agent.instruction_files(&host).into_iter().next().unwrap_or_default();
    let mut ledger = Ledger {
        edits: Vec::new(),
        instructions: (&instructions).into(),
        created: old.created.clone(),
    };
    for (file, edit) in &wanted.edits {
        ledger
            .edits
            .push((file.into(), drafts.change_text(file, |text| edit::make(file, text, edit))?));
    }
    if old.instructions != ledger.instructions && old.instructions.path().exists() {
        drafts.take_out_index(old.instructions.path())?;
    }
    let text = index_text(agent, &shell.kit);
    drafts
        .change(&instructions, |bytes| index::with_block(bytes, &text).map(|new| *bytes = new))?;
    let missing = drafts.0.keys().flat_map(|file| file.ancestors().take_while(|it| !it.exists()));
    ledger.created.extend(missing.map(OsText::from).filter(|it| !old.created.contains(it)));

    // The shims and the way back first, so that an interrupted set-up breaks nothing.
    Store::open(&machine.store)?;
    create_private_dir(&folder.0)?;
    let mut parts = Launch { shells: launch::real_shells(machine), ..Launch::default() };
    launch::take_in(&mut parts, &wanted.setup);
    enclosure::fill_folder(machine, &parts, &folder, "")?;
    replace_file(&folder.0.join(LEDGER), &serde_json::to_vec(&ledger).map_err(Error::new)?)?;
    let notes = [shell.take_problems(), Vec::from_iter(shell.news(machine)), wanted.notes].concat();
    Ok(Outcome { changed: drafts.write(&old.created)?, notes })
}

/// `None` if the agent was not set up.
pub fn remove(machine: &Machine, agent: &dyn Agent) -> Result<Option<Outcome>, Error> {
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
    Ok(Some(Outcome { changed, notes: Vec::new() }))
}
