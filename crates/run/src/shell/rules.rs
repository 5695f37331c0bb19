//! What the user's shell makes of one command.

use runpen_agents::{Agent, script_in};
use runpen_files::OsText;
use runpen_inbox::RunFolder;
use runpen_inbox::protocol::ShellCall;
use runpen_shell::{Call, Ground, Kit, Memory, Outlook};

/// One agent's commands, as the user's shell sees them.
pub struct Rules {
    pub agent: &'static dyn Agent,
    pub ground: Ground,
    pub folder: RunFolder,
}

impl Rules {
    pub fn before(
        &self,
        kit: &Kit,
        call: &ShellCall,
        command: &OsText,
        step: Option<u32>,
        memory: &mut Memory,
    ) -> Outlook {
        let script = script_in(&call.args);
        let call = Call {
            shell: &call.shell,
            args: &call.args,
            script_at: call
                .args
                .iter()
                .position(|arg| script.is_some_and(|it| std::ptr::eq(it, arg))),
            command: &command.lossy(),
            opening: self.agent.opening(script.map_or(&[], OsText::bytes)),
            start: &call.start,
            step,
            folder: &self.folder,
        };
        kit.before(&call, &self.ground, memory)
    }
}
