//! The `[image]` table: how the built-in image is made.

use std::path::PathBuf;

use runpen_agents::{Agent, KNOWN};
use runpen_host::{Error, ErrorKind, Machine};
use runpen_sandbox::{Recipe, TOOLCHAINS};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `name`, `base`, `ca` or `without`")]
pub struct ImageSettings {
    /// An image to run in place of the built-in one, as `--image` names it.
    pub name: Option<String>,
    /// The image that the built-in one is built on.
    pub base: Option<String>,
    /// A file of more certificates to trust, relative to the folder of the user's settings.
    pub ca: Option<PathBuf>,
    /// The toolchains and agents to leave out of the built-in image.
    pub without: Vec<String>,
}

impl ImageSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        let known: Vec<_> =
            TOOLCHAINS.iter().map(|(name, _)| *name).chain(KNOWN.map(Agent::name)).collect();
        if let Some(name) = self.without.iter().find(|name| !known.contains(&name.as_str())) {
            let known = known.join(", ");
            return Err(format!("`image.without` has `{name}`, which is none of {known}"));
        }
        for (key, image) in [("name", &self.name), ("base", &self.base)] {
            if image.as_ref().is_some_and(|image| !is_image_reference(image)) {
                return Err(format!("`image.{key}` is not the name of an image"));
            }
        }
        Ok(())
    }

    pub(crate) fn recipe(&self, machine: &Machine) -> Result<Recipe, Error> {
        let agents = KNOWN
            .iter()
            .filter(|agent| !self.without.iter().any(|name| name == agent.name()))
            .filter_map(|agent| agent.profile().install_command);
        Ok(Recipe {
            agents: agents.map(str::to_owned).collect(),
            base: self.base.clone().unwrap_or(Recipe::DEFAULT_BASE.into()),
            certificates: self.certificates(machine)?,
            without: self.without.clone(),
        })
    }

    fn certificates(&self, machine: &Machine) -> Result<Vec<u8>, Error> {
        let Some(named) = &self.ca else { return Ok(Vec::new()) };
        let file = match named.strip_prefix("~") {
            Ok(rest) => machine.home.join(rest),
            Err(_) => machine.config.join(named),
        };
        std::fs::read(&file).map_err(|error| {
            Error::new(ErrorKind::Settings, format!("cannot read `image.ca`, `{}`", file.display()))
                .cause(error)
                .hint("name a file of certificates in PEM")
        })
    }
}

pub fn is_image_reference(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "./:@_-".contains(c))
}
