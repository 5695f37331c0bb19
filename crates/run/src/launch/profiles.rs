//! Finds an agent's TOML profile on this machine.

use runpen_agents::{Agent, ProfileError, Profiles};
use runpen_host::{Error, ErrorKind, Machine};

/// The agent with the user's own profile of this name, or else with a shipped one.
pub fn find_profile(machine: &Machine, name: &str) -> Result<Option<&'static dyn Agent>, Error> {
    Profiles::in_config(&machine.config).find(name).map_err(|ProfileError { file, problem }| {
        Error::new(ErrorKind::Settings, format!("the profile `{}` cannot be used", file.display()))
            .cause(problem)
            .hint("mend or remove it; \"Profiles\" in docs/agents.md lists the fields")
    })
}
