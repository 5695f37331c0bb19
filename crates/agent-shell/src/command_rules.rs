//! What the user's shell makes of one command.

use runpen_agents::{Agent, script_in};
use runpen_files::OsText;
use runpen_guest::RunFolder;
use runpen_guest::protocol::ShellCall;
use runpen_shell::{Call, CommandPlan, CwdContext, CwdMemory, ShellSnapshot};

/// One agent's commands, as the user's shell sees them.
pub struct CommandRules {
    pub agent: &'static dyn Agent,
    pub ground: CwdContext,
    pub folder: RunFolder,
}

impl CommandRules {
    pub fn before(
        &self,
        kit: &ShellSnapshot,
        call: &ShellCall,
        command: &OsText,
        step: Option<u32>,
        memory: &mut CwdMemory,
    ) -> CommandPlan {
        let script = script_in(&call.args);
        let call = Call {
            shell: &call.shell,
            args: &call.args,
            script_at: call
                .args
                .iter()
                .position(|arg| script.is_some_and(|it| std::ptr::eq(it, arg))),
            command: &command.lossy(),
            injection_point: self.agent.injection_point(script.map_or(&[], OsText::bytes)),
            start: &call.cwd,
            step,
            folder: &self.folder,
        };
        kit.plan_command(&call, &self.ground, memory)
    }
}
