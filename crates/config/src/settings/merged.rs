//! The settings that hold for one project, merged from the files.

use std::collections::BTreeMap;

use runpen_agents::Endpoint;
use runpen_checkpoint::{Patterns, check_pattern};
use runpen_cost::Price;
use runpen_matching::IgnorePattern;
use runpen_proxy::{Gateway, HostRule};
use runpen_run::{Net, Port, SecretRule};

use crate::caps::CapFlags;
use crate::flags::BoxKind;
use crate::limits::Bounds;
use crate::settings::file::File;
use crate::settings::image::ImageSettings;
use crate::settings::run::RunSettings;
use crate::settings::secrets;

#[derive(Default)]
pub struct Settings {
    /// What checkpoints include and exclude beyond the usual.
    pub patterns: Patterns,
    /// More files whose change the user is warned of, as `.gitignore` patterns.
    pub watch: Vec<String>,
    /// Whether a box has the write journal.
    pub journal: Option<bool>,
    /// What does not count in the texts that a replay compares.
    pub replay_ignore: Vec<IgnorePattern>,
    pub bounds: Bounds,
    pub run: RunSettings,
    pub allowed_hosts: Vec<HostRule>,
    pub secrets: Vec<SecretRule>,
    pub(super) skipped_tools: Vec<String>,
    /// The name of the default agent.
    pub tool: Option<String>,
    pub gateway: Option<Gateway>,
    pub shell: runpen_shell::Settings,
    pub box_kind: Option<BoxKind>,
    pub image: ImageSettings,
    pub net: Option<Net>,
    pub ports: Vec<Port>,
    /// The providers that a fork can be sent to, by name.
    pub providers: BTreeMap<String, Endpoint>,
    /// The user's own prices, by model.
    pub prices: BTreeMap<String, Price>,
    pub caps: CapFlags,
    /// The size in bytes to which the store is kept. `None` for no limit.
    pub quota: Option<u64>,
}

impl Settings {
    /// The tools whose settings come along into a box.
    pub fn carried_tools(&self) -> Vec<&'static str> {
        secrets::carried_tools(&self.skipped_tools)
    }

    /// Adds a file's `box`, `tool`, `image`, `net`, `checkpoint`, `watch`, `journal` and limits. Its lists
    /// extend the earlier ones, and its other values replace them.
    pub(super) fn merge(&mut self, mut file: File) -> Result<(), String> {
        self.run.take_from(&mut file)?;
        self.journal = file.journal.or(self.journal);
        self.secrets.extend(secrets::rules(file.secrets)?);
        secrets::check_skipped(&file.skip_tool_settings)?;
        self.skipped_tools.extend(file.skip_tool_settings);
        for pattern in &file.replay.ignore {
            let parsed = pattern
                .parse()
                .map_err(|problem| format!("`{pattern}` in `replay.ignore`: {problem}"))?;
            self.replay_ignore.push(parsed);
        }
        let File { checkpoint, net, tool, box_kind, image, memory, processes, watch, .. } = file;
        self.bounds = Bounds::of_settings(memory, processes)?.or(self.bounds);
        for pattern in &watch {
            check_watched(pattern)
                .map_err(|problem| format!("`{}` in `watch`: {problem}", pattern.escape_debug()))?;
        }
        self.watch.extend(watch);
        self.box_kind = box_kind.or(self.box_kind);
        self.tool = tool.or(self.tool.take());
        self.net = net.mode.or(self.net);
        if let Some(image) = image {
            image.check()?;
            self.image = image;
        }
        for port in &net.ports {
            let port = port.as_str().map_or_else(|| port.to_string(), str::to_owned);
            let parsed =
                port.parse().map_err(|error| format!("`{port}` in `net.ports`: {error}"))?;
            self.ports.push(parsed);
        }
        for pattern in checkpoint.include.iter().chain(&checkpoint.exclude) {
            check_pattern(pattern)?;
        }
        self.patterns.include.extend(checkpoint.include);
        self.patterns.exclude.extend(checkpoint.exclude);
        for host in net.allow_hosts {
            let parsed =
                host.parse().map_err(|error| format!("`{host}` in `net.allow_hosts`: {error}"))?;
            self.allowed_hosts.push(parsed);
        }
        Ok(())
    }
}

fn check_watched(pattern: &str) -> Result<(), String> {
    if pattern.starts_with('!') {
        Err("`watch` can only add files, so no pattern may start with `!`".into())
    } else if pattern.trim().is_empty() || pattern.starts_with('#') || pattern.contains('\n') {
        Err("each entry must be one pattern as in `.gitignore`, such as `scripts/*.sh`".into())
    } else if pattern.starts_with("~/") || pattern.split('/').any(|part| matches!(part, "." | ".."))
    {
        Err("a pattern starts at the project, with no `~`, `.` or `..`, as in `/scripts/*.sh`"
            .into())
    } else {
        check_pattern(pattern)
    }
}
