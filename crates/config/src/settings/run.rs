//! The settings that stand for a run's plain options, and the two that have no option.

use std::path::PathBuf;

use crate::settings::file::File;
use crate::variables::check_name;

/// Each switch is `None` where no file sets it.
#[derive(Default)]
pub struct RunSettings {
    /// Each as `--add-dir` takes it, but never relative.
    pub add_dirs: Vec<String>,
    pub devices: Vec<PathBuf>,
    /// Each as `-e` takes it.
    pub env: Vec<String>,
    pub branch: Option<String>,
    pub new_session: Option<bool>,
    /// Whether commands get the project's `.env`.
    pub dot_env: Option<bool>,
    pub ssh_agent: Option<bool>,
    pub gh: Option<bool>,
    pub record: Option<bool>,
    pub record_commands: Option<bool>,
    pub record_files: Option<bool>,
    pub verbose: Option<bool>,
    /// Whether the host's package caches and browsers lie under the box's own.
    pub host_caches: Option<bool>,
    /// Whether the model is told of the box.
    pub tell_model: Option<bool>,
}

impl RunSettings {
    /// Moves these settings out of a file. Its lists extend the earlier ones, and its other values
    /// replace them.
    pub(super) fn take_from(&mut self, file: &mut File) -> Result<(), String> {
        if let Some(path) = file.add_dirs.iter().find(|path| !path.starts_with(['/', '~'])) {
            return Err(format!("`{path}` in `add_dirs`: a path there starts with `/` or `~/`"));
        }
        if let Some(path) = file.devices.iter().find(|path| !path.starts_with("/dev")) {
            return Err(format!(
                "`{}` in `devices`: a path there starts with `/dev/`",
                path.display()
            ));
        }
        for entry in &file.env {
            let name = entry.split('=').next().unwrap_or_default();
            check_name(name).map_err(|error| format!("in `env`: {error}"))?;
        }
        if let Some(name) = &file.branch {
            runpen_branch::check_name(name).map_err(|error| format!("in `branch`: {error}"))?;
        }
        self.add_dirs.append(&mut file.add_dirs);
        self.devices.append(&mut file.devices);
        self.env.append(&mut file.env);
        self.branch = file.branch.take().or(self.branch.take());
        for (earlier, later) in [
            (&mut self.new_session, file.new_session),
            (&mut self.dot_env, file.dot_env),
            (&mut self.ssh_agent, file.ssh_agent),
            (&mut self.gh, file.gh),
            (&mut self.record, file.record),
            (&mut self.record_commands, file.record_commands),
            (&mut self.record_files, file.record_files),
            (&mut self.verbose, file.verbose),
            (&mut self.host_caches, file.host_caches),
            (&mut self.tell_model, file.tell_model),
        ] {
            *earlier = later.or(*earlier);
        }
        Ok(())
    }
}
