//! An agent together with the program that starts it.

use std::path::{Path, PathBuf};

use runpen_agents::{Agent, EXEC};
use runpen_config::program;
use runpen_host::Machine;
use runpen_sandbox::Image;
use runpen_scripted::AGENT_ROLE;

#[derive(Clone)]
pub struct InstalledAgent {
    pub agent: &'static dyn Agent,
    pub program: PathBuf,
}

impl InstalledAgent {
    /// Looks on the user's PATH.
    pub fn find(machine: &Machine, agent: &'static dyn Agent) -> Option<Self> {
        Some(Self { agent, program: program::installed(machine, agent)? })
    }

    /// The small agent in runpen's own binary, for a machine that has no other.
    pub fn built_in() -> Self {
        Self { agent: EXEC, program: Path::new(runpen_guest::BOX_FOLDER).join(AGENT_ROLE) }
    }

    /// The same agent in a container. `None` if the image lacks the agent, or is not built yet.
    pub fn in_image(&self, image: &Image) -> Option<Self> {
        if !image.exists() {
            return None;
        }
        match image.find(self.agent.name()) {
            Some(program) => Some(Self { agent: self.agent, program }),
            None if self.agent.is_known() => None,
            // The built-in agent is runpen's own binary, which every box has.
            None => Some(self.clone()),
        }
    }
}
