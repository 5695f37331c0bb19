//! Answers a plain agent's shim, in the shim's own process.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use runpen_agent_shell::{CommandRules, rc_source};
use runpen_agents::{Agent, NAMED, script_in};
use runpen_files::{Dir, create_private_dir};
use runpen_guest::protocol::{CommandEnd, Role, ShellCall, ToShim, WorkdirCall};
use runpen_guest::{RunFolder, ShimPolicy};
use runpen_host::Machine;
use runpen_shell::{
    Captured, CdMode, CommandPlan, CwdContext, CwdMemory, InjectionPoint, Settings, ShellSnapshot,
};
use runpen_store::Hash;

use crate::install::refresh_index;
use crate::ledger::FOLDER;

/// A process's number comes round again.
const REMEMBERED_FOR_S: u64 = 12 * 3600;

struct StandaloneShim {
    machine: Machine,
    settings: Settings,
    rules: CommandRules,
    outlook: Option<CommandPlan>,
}

pub fn agent_set_up_in(folder: &RunFolder) -> Option<&'static dyn Agent> {
    let name =
        folder.0.file_name().filter(|_| folder.0.parent().is_some_and(|it| it.ends_with(FOLDER)));
    runpen_agents::by_name(name?.to_str()?)
}

pub fn shim_policy(
    machine: Machine,
    agent: &'static dyn Agent,
    folder: RunFolder,
    project: PathBuf,
    settings: Settings,
) -> Box<dyn ShimPolicy> {
    let ground = CwdContext {
        parameter: agent.profile().directory_parameter,
        project,
        start: None,
        home: machine.home.clone(),
    };
    Box::new(StandaloneShim {
        machine,
        settings,
        rules: CommandRules { agent, ground, folder },
        outlook: None,
    })
}

impl StandaloneShim {
    /// The memory is in the temporary folder, which Codex's own sandbox lets a command write.
    fn remembering<T>(&self, act: impl FnOnce(&mut CwdMemory) -> T) -> T {
        if self.rules.ground.parameter.is_none() || self.settings.cd == CdMode::Off {
            return act(&mut CwdMemory::default());
        }
        let mut session_variables =
            NAMED.iter().filter_map(|agent| agent.profile().session_id_variable);
        let session = session_variables.find_map(|name| self.machine.env.get(name));
        let name = session.map_or(std::os::unix::process::parent_id().to_string(), |id| {
            Hash::of(id.as_encoded_bytes()).short()
        });
        let user = rustix::process::getuid().as_raw();
        let folder = std::env::temp_dir().join(format!("runpen-{user}"));
        let open = || {
            let is_ours = folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user);
            is_ours.then(|| Dir::open(&folder).ok()).flatten()
        };
        let is_recent = || {
            folder
                .join(&name)
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|it| it.elapsed().unwrap_or_default().as_secs() < REMEMBERED_FOR_S)
        };
        let stored = open().and_then(|dir| dir.read(&name, 1 << 20).ok()).filter(|_| is_recent());
        let before: CwdMemory =
            stored.and_then(|it| postcard::from_bytes(&it).ok()).unwrap_or_default();
        let mut memory = before.clone();
        let result = act(&mut memory);
        if memory != before && create_private_dir(&folder).is_ok() {
            let _ = open().map(|dir| {
                dir.write(&name, &postcard::to_stdvec(&memory).unwrap_or_default(), 0o600)
            });
        }
        result
    }
}

impl ShimPolicy for StandaloneShim {
    fn before(&mut self, call: &ShellCall) -> ToShim {
        let shell = self.rules.folder.real_shell(&call.shell).read_link().ok();
        let source = rc_source(&self.machine, &self.settings, shell.as_deref());
        let (agent, settings) = (self.rules.agent, &self.settings);
        let command = agent.command_in(&call.args);
        // It says what the index was last made from.
        let stamp_file = self.rules.folder.0.join("indexed");
        let stamp = std::fs::read_to_string(&stamp_file).unwrap_or_default();
        let stamp_of = |it: &Captured| {
            format!("{:?}", (it.serial, &settings.guards, &settings.shadow, settings.cd))
        };
        let reads_rc = script_in(&call.args).is_some_and(|it| {
            matches!(agent.injection_point(it.bytes()), InjectionPoint::Within(_))
        });
        let quick = source.load_without_definitions(
            &command.clone().unwrap_or_default().lossy(),
            settings,
            reads_rc,
        );
        let captured = quick.filter(|it| stamp_of(it) == stamp).unwrap_or_else(|| source.load());
        let new_stamp = stamp_of(&captured);
        let kit = ShellSnapshot::new(captured.state, &source, settings, self.machine.search_path());
        if new_stamp != stamp {
            refresh_index(&self.machine, agent, &kit);
            let _ = std::fs::write(stamp_file, new_stamp);
        }
        let (injection, role) = match command {
            None => (kit.for_housekeeping(), Role::Housekeeping),
            Some(command) => {
                let outlook = self
                    .remembering(|memory| self.rules.before(&kit, call, &command, None, memory));
                (std::mem::take(&mut self.outlook.insert(outlook).injection), Role::Unrecorded)
            }
        };
        // The process is about to become the shell, so freeing each definition would only delay it.
        std::mem::forget(kit);
        ToShim::Run { env: Vec::new(), injection: Box::new(injection), role }
    }

    fn after(&mut self, ending: &CommandEnd) -> Option<String> {
        let outlook = self.outlook.as_ref()?;
        self.remembering(|memory| outlook.after(ending, &self.rules.ground, memory)).note
    }

    fn workdir(&mut self, call: &WorkdirCall) -> Option<String> {
        let reason =
            self.remembering(|memory| memory.check_workdir(call, &self.rules.ground, |_| false));
        reason.filter(|_| self.settings.cd != CdMode::Off)
    }
}
