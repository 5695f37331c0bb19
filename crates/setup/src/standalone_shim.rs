//! The shim policy for an agent that is run without runpen. With no host process to ask, the shim's
//! own process decides.

use std::path::{Path, PathBuf};

use runpen_agent_shell::{CommandRules, rc_source};
use runpen_agents::{Agent, script_in};
use runpen_files::OsText;
use runpen_guest::protocol::{CommandEnd, Role, ShellCall, ToShim, WorkdirCall};
use runpen_guest::{RunFolder, ShimPolicy};
use runpen_host::Machine;
use runpen_shell::{
    Captured, CdMode, CommandPlan, CwdContext, CwdMemory, InjectionPoint, Settings, ShellSnapshot,
};

use crate::install::refresh_index;
use crate::ledger::SETUP_FOLDER;
use crate::session_memory::SessionMemory;

/// The file in the set-up folder that says what the index was last made from.
const INDEX_STAMP_FILE: &str = "indexed";

struct StandaloneShim {
    machine: Machine,
    settings: Settings,
    rules: CommandRules,
    /// The plan of the model's command, once the shim has been called for one.
    plan: Option<CommandPlan>,
}

/// The agent whose set-up folder this is. `None` for any other folder, such as a run's.
pub fn agent_set_up_in(folder: &RunFolder) -> Option<&'static dyn Agent> {
    if !folder.0.parent()?.ends_with(SETUP_FOLDER) {
        return None;
    }
    runpen_agents::by_name(folder.0.file_name()?.to_str()?)
}

/// The policy for a shim in `folder`, which is the set-up folder of `agent`.
pub fn shim_policy(
    machine: Machine,
    agent: &'static dyn Agent,
    folder: RunFolder,
    project: PathBuf,
    settings: Settings,
) -> Box<dyn ShimPolicy> {
    let context = CwdContext {
        parameter: agent.profile().directory_parameter,
        project,
        start: None,
        home: machine.home.clone(),
    };
    let rules = CommandRules { agent, cwd_context: context, folder };
    Box::new(StandaloneShim { machine, settings, rules, plan: None })
}

impl StandaloneShim {
    /// Gives `act` the session's memory, or an empty memory if the directory rules need none.
    fn with_memory<T>(&self, act: impl FnOnce(&mut CwdMemory) -> T) -> T {
        if self.rules.cwd_context.parameter.is_none() || self.settings.cd == CdMode::Off {
            return act(&mut CwdMemory::default());
        }
        SessionMemory::of_current_session(&self.machine).update(act)
    }

    /// Loads as much of the user's shell as this call needs. If the agent's index is out of date,
    /// this loads everything and refreshes the index.
    fn load_snapshot(&self, call: &ShellCall, command: Option<&OsText>) -> ShellSnapshot {
        let Self { machine, settings, rules, .. } = self;
        let shell = rules.folder.real_shell(&call.shell).read_link().ok();
        let source = rc_source(machine, settings, shell.as_deref());
        let stamp_file = rules.folder.0.join(INDEX_STAMP_FILE);
        let old_stamp = std::fs::read_to_string(&stamp_file).unwrap_or_default();
        let agent_reads_rc = script_in(&call.args).is_some_and(|script| {
            matches!(rules.agent.injection_point(script.bytes()), InjectionPoint::Within(_))
        });
        let command = command.map(OsText::lossy).unwrap_or_default();
        let captured = source
            .load_without_definitions(&command, settings, agent_reads_rc)
            .filter(|captured| index_stamp(captured, settings) == old_stamp)
            .unwrap_or_else(|| source.load());
        let stamp = index_stamp(&captured, settings);
        let snapshot = ShellSnapshot::new(captured.state, &source, settings, machine.search_path());
        if stamp != old_stamp {
            refresh_index(machine, rules.agent, &snapshot);
            let _ = std::fs::write(stamp_file, stamp);
        }
        snapshot
    }
}

/// A text that changes whenever something that the index is made from changes.
fn index_stamp(captured: &Captured, settings: &Settings) -> String {
    format!("{:?}", (captured.serial, &settings.guards, &settings.shadow, settings.cd))
}

impl ShimPolicy for StandaloneShim {
    fn before(&mut self, call: &ShellCall) -> ToShim {
        let command = self.rules.agent.command_in(&call.args);
        let snapshot = self.load_snapshot(call, command.as_ref());
        let (injection, role) = match command {
            None => (snapshot.for_housekeeping(), Role::Housekeeping),
            Some(command) => {
                let mut plan = self.with_memory(|memory| {
                    self.rules.plan_command(&snapshot, call, &command, None, memory)
                });
                let injection = std::mem::take(&mut plan.injection);
                self.plan = Some(plan);
                (injection, Role::Unrecorded)
            }
        };
        // The process is about to become the shell, and freeing each definition would delay that.
        std::mem::forget(snapshot);
        ToShim::Run { env: Vec::new(), injection: Box::new(injection), role }
    }

    fn after(&mut self, ending: &CommandEnd) -> Option<String> {
        let plan = self.plan.as_ref()?;
        self.with_memory(|memory| plan.after(ending, &self.rules.cwd_context, memory)).note
    }

    fn workdir(&mut self, call: &WorkdirCall) -> Option<String> {
        // With no box, a folder that the command cannot find is not on the host either.
        let is_on_host = |_: &Path| false;
        let objection = self
            .with_memory(|memory| memory.check_workdir(call, &self.rules.cwd_context, is_on_host));
        if self.settings.cd == CdMode::Off { None } else { objection }
    }
}
