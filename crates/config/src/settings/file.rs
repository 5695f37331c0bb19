//! The layout of a settings file, and its parsing.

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
    #[serde(rename = "box")]
    pub box_kind: Option<BoxKind>,
    pub image: Option<ImageSettings>,
    pub shell: Option<ShellTable>,
    pub tool: Option<String>,
    /// This and `processes` are a number, or a string as the option takes it.
    pub memory: Option<toml::Value>,
    pub processes: Option<toml::Value>,
    pub watch: Vec<String>,
    pub journal: Option<bool>,
    /// The host, or the list of hosts, for each secret.
    pub secrets: BTreeMap<String, toml::Value>,
    pub skip_tool_settings: Vec<String>,
    pub gateway: Option<GatewayTable>,
    pub providers: BTreeMap<String, ProviderTable>,
    pub prices: BTreeMap<String, Price>,
    /// Each cap is a number, or a string as its option takes it.
    pub max_cost: Option<toml::Value>,
    pub max_tokens: Option<toml::Value>,
    pub max_steps: Option<toml::Value>,
    pub max_time: Option<toml::Value>,
    pub store: Option<StoreTable>,
    // `RunSettings` describes these.
    pub add_dirs: Vec<String>,
    pub devices: Vec<PathBuf>,
    pub env: Vec<String>,
    pub branch: Option<String>,
    pub new_session: Option<bool>,
    pub dot_env: Option<bool>,
    pub ssh_agent: Option<bool>,
    pub gh: Option<bool>,
    pub record: Option<bool>,
    pub record_commands: Option<bool>,
    pub record_files: Option<bool>,
    pub verbose: Option<bool>,
    pub host_caches: Option<bool>,
    pub tell_model: Option<bool>,
    /// The settings for single projects, by each project's path.
    pub project: BTreeMap<String, File>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `include` or `exclude`")]
pub struct CheckpointTable {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, as in `net.mode = \"model\"`")]
pub struct NetTable {
    pub mode: Option<Net>,
    pub allow_hosts: Vec<String>,
    /// Each is a number, or a string as `-p` takes it.
    pub ports: Vec<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, as in `replay.ignore = ['took \\d+ ms']`"
)]
pub struct ReplayTable {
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
