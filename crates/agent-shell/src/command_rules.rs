//! Plans one of an agent's commands, from the shell call that carries the command.

use runpen_agents::{Agent, script_in};
use runpen_files::OsText;
use runpen_guest::RunFolder;
use runpen_guest::protocol::ShellCall;
use runpen_shell::{Call, CommandPlan, CwdContext, CwdMemory, ShellSnapshot};

/// What planning needs to know that is the same for all of one agent's commands.
pub struct CommandRules {
    pub agent: &'static dyn Agent,
    pub cwd_context: CwdContext,
    /// The folder that has the shims, as the commands see it.
    pub folder: RunFolder,
}

impl CommandRules {
    /// Works out what the shell gets for `call`. `command` is the model's own text, without the
    /// agent's wrapper.
    pub fn plan_command(
        &self,
        snapshot: &ShellSnapshot,
        call: &ShellCall,
        command: &OsText,
        step: Option<u32>,
        memory: &mut CwdMemory,
    ) -> CommandPlan {
        let script = script_in(&call.args);
        let script_at =
            script.and_then(|script| call.args.iter().position(|arg| std::ptr::eq(arg, script)));
        let call = Call {
            shell: &call.shell,
            args: &call.args,
            script_at,
            command: &command.lossy(),
            injection_point: self.agent.injection_point(script.map_or(&[], OsText::bytes)),
            start: &call.cwd,
            step,
            folder: &self.folder,
        };
        snapshot.plan_command(&call, &self.cwd_context, memory)
    }
}
