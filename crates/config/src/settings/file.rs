//! The layout of a settings file, and its parsing.
//!
//! The fields' doc comments, here and in the tables' own files, are the text of `docs/reference-settings.md`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_cost::Price;
use runpen_host::Error;
use runpen_run::Net;
use serde::Deserialize;

use crate::caps::CapFlags;
use crate::flags::BoxKind;
use crate::settings::gateway::GatewayTable;
use crate::settings::image::ImageSettings;
use crate::settings::location::invalid;
use crate::settings::providers::ProviderTable;
use crate::settings::shell::ShellTable;
use crate::settings::store::StoreTable;

/// A settings file as it is written, or one of the `[project."PATH"]` tables in it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub checkpoint: CheckpointTable,
    pub net: NetTable,
    pub replay: ReplayTable,
    /// The sandbox, as `--box`: `auto`, `bwrap`, `docker`, `podman` or `none`.
    #[serde(rename = "box")]
    pub box_kind: Option<BoxKind>,
    pub image: Option<ImageSettings>,
    pub shell: Option<ShellTable>,
    /// The agent to start when none is named, as `--tool`.
    pub tool: Option<String>,
    /// The box's memory, as `--memory`: a size such as `"8GB"`, or `"off"`.
    pub memory: Option<toml::Value>,
    /// The most processes in the box, as `--processes`: a number, or `"off"`.
    pub processes: Option<toml::Value>,
    /// More files whose change by a run gets a warning, in `.gitignore` syntax.
    pub watch: Vec<String>,
    /// `false` turns the write journal off, as `--no-journal`.
    pub journal: Option<bool>,
    /// The host, or the list of hosts, that may get the variable NAME, as `--secret`.
    pub secrets: BTreeMap<String, toml::Value>,
    /// The tools, such as `"npm"` or `"ssh"`, whose settings stay out of the box.
    pub skip_tool_settings: Vec<String>,
    pub gateway: Option<GatewayTable>,
    pub providers: BTreeMap<String, ProviderTable>,
    pub prices: BTreeMap<String, Price>,
    /// Stops a run at this many dollars, as `--max-cost`.
    pub max_cost: Option<toml::Value>,
    /// Stops a run at this many tokens, as `--max-tokens`.
    pub max_tokens: Option<toml::Value>,
    /// Stops a run at this many steps, as `--max-steps`.
    pub max_steps: Option<toml::Value>,
    /// Stops a run after a time such as `"30m"`, as `--max-time`.
    pub max_time: Option<toml::Value>,
    pub store: Option<StoreTable>,
    /// More folders and files for the box, as `--add-dir`. Each starts with `/` or `~/`.
    pub add_dirs: Vec<String>,
    /// The devices that the box may use, as `--device`.
    pub devices: Vec<PathBuf>,
    /// The variables to give the box, as `-e`: each `NAME` or `NAME=VALUE`.
    pub env: Vec<String>,
    /// The branch to work on, as `--branch`.
    pub branch: Option<String>,
    /// `true` starts a new conversation in each run on a branch, as `--new-session`.
    pub new_session: Option<bool>,
    /// `false` keeps the project's `.env` from commands, as `--ignore-dot-env`.
    pub dot_env: Option<bool>,
    /// `true` lets the box use your ssh-agent, as `--ssh-agent`.
    pub ssh_agent: Option<bool>,
    /// `true` lets the box use your GitHub login, as `--gh`.
    pub gh: Option<bool>,
    /// `false` keeps no record, as `--no-record`.
    pub record: Option<bool>,
    /// `false` records no commands, and gives them nothing of your shell, as `--no-shell`.
    pub record_commands: Option<bool>,
    /// `false` records no file changes, as `--no-fs`.
    pub record_files: Option<bool>,
    /// `true` writes a log for a bug report, as `--verbose`.
    pub verbose: Option<bool>,
    /// `false` keeps your package caches and browsers out of the box.
    pub host_caches: Option<bool>,
    /// `false` tells the model nothing about the box.
    pub tell_model: Option<bool>,
    /// Any of these settings but `store`, for the project whose path is NAME. Lists add up.
    pub project: BTreeMap<String, File>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `include` or `exclude`")]
pub struct CheckpointTable {
    /// Paths that checkpoints cover though they would leave them out, in `.gitignore` syntax.
    pub include: Vec<String>,
    /// Paths that checkpoints leave out unless git tracks them, in `.gitignore` syntax.
    pub exclude: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, as in `net.mode = \"model\"`")]
pub struct NetTable {
    /// What the box can reach, as `--net`: `public`, `model` or `host`.
    pub mode: Option<Net>,
    /// More hosts that the box may reach, as `--allow-host`.
    pub allow_hosts: Vec<String>,
    /// The box's ports that this machine can reach, as `-p`: each a number, or a text such as `"8080:80"`.
    pub ports: Vec<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, as in `replay.ignore = ['took \\d+ ms']`"
)]
pub struct ReplayTable {
    /// Regular expressions for text that a replay does not compare, as `replay --ignore`.
    pub ignore: Vec<String>,
}

impl File {
    /// Moves the four caps out of the file.
    pub fn take_caps(&mut self) -> Result<CapFlags, String> {
        let caps =
            [&mut self.max_cost, &mut self.max_tokens, &mut self.max_steps, &mut self.max_time];
        CapFlags::of_settings(caps.map(Option::take))
    }

    /// Parses what was read from `path`. A file that does not exist counts as empty.
    pub fn parse(path: &Path, content: io::Result<Vec<u8>>) -> Result<Self, Error> {
        let bytes = match content {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) => return Err(invalid(path, error)),
        };
        let text =
            runpen_files::decode_text(&bytes).ok_or_else(|| invalid(path, "it is not UTF-8"))?;
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            invalid(path, format!("line {line}: {}", error.message()))
        })
    }
}
