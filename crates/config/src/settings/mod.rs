//! runpen's settings: the user's file, then the project's, which can only tighten.

mod models;
mod saving;
mod shell;
mod store;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_agents::NAMED;
use runpen_files::Dir;
use runpen_host::{Error, ErrorKind, Machine, quoted};
use runpen_proxy::{Gateway, HostRule};
use runpen_run::Port;
use runpen_sandbox::TOOLCHAINS;
use runpen_secrets::Secret;
use runpen_snapshot::{Patterns, check_pattern};
use serde::Deserialize;

use crate::flags::BoxKind;

pub use self::models::Price;
pub use self::saving::save_for_project;

const PROJECT_FILE: &str = ".runpen.toml";

#[derive(Default)]
pub struct Settings {
    pub patterns: Patterns,
    pub allowed_hosts: Vec<HostRule>,
    pub tool: Option<String>,
    pub gateway: Option<Gateway>,
    pub shell: runpen_shell::Settings,
    pub back_end: Option<BoxKind>,
    pub image: ImageSettings,
    pub net: Option<runpen_run::Net>,
    pub ports: Vec<Port>,
    pub providers: BTreeMap<String, runpen_agents::Endpoint>,
    pub prices: BTreeMap<String, Price>,
    pub quota: Option<u64>,
    pub warnings: Vec<String>,
}

/// How the built-in image is made.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `base`, `ca` or `without`")]
pub struct ImageSettings {
    pub base: Option<String>,
    pub ca: Option<PathBuf>,
    pub without: Vec<String>,
}

impl ImageSettings {
    fn check(&self) -> Result<(), String> {
        let known: Vec<_> =
            TOOLCHAINS.iter().map(|(name, _)| *name).chain(NAMED.map(|it| it.name())).collect();
        let is_reference = |it: &String| {
            !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || "./:@_-".contains(c))
        };
        match self.without.iter().find(|it| !known.contains(&it.as_str())) {
            Some(name) => {
                Err(format!("`image.without` has `{name}`, which is none of {}", known.join(", ")))
            }
            None if !self.base.iter().all(is_reference) => {
                Err("`image.base` is not the name of an image".into())
            }
            None => Ok(()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    checkpoint: Checkpoint,
    net: Net,
    #[serde(rename = "box")]
    back_end: Option<BoxKind>,
    image: Option<ImageSettings>,
    shell: Option<shell::Table>,
    tool: Option<String>,
    gateway: Option<GatewayTable>,
    providers: BTreeMap<String, models::ProviderTable>,
    prices: BTreeMap<String, Price>,
    store: Option<store::Table>,
    project: BTreeMap<String, File>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in `gateway.url = \"https://…\"`")]
struct GatewayTable {
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The name of the variable that holds its key.
    key_env: Option<String>,
}

impl GatewayTable {
    fn resolve(self, machine: &Machine, warnings: &mut Vec<String>) -> Result<Gateway, String> {
        let url = self.url.trim().parse().map_err(|why| format!("`gateway.url`: {why}"))?;
        let is_one_line = |value: &String| http::HeaderValue::from_str(value).is_ok();
        let header = |(name, value): (String, String)| match name.parse() {
            Ok(parsed) if is_one_line(&value) => Ok((parsed, Secret::new(value))),
            _ => {
                Err(format!("`{name}` in `gateway.headers` is no header with a value of one line"))
            }
        };
        let headers = self.headers.into_iter().map(header).collect::<Result<_, _>>()?;
        let key = self.key_env.and_then(|name| {
            let key = machine.env.get(&name).map(|key| key.to_string_lossy().trim().to_owned());
            let key = key.filter(|key| !key.is_empty() && is_one_line(key));
            // Most runs never use the gateway, so this must not stop them. The name may be a pasted key.
            if key.is_none() {
                warnings.push("the variable that `gateway.key_env` names is not set, so the gateway gets no key".into());
            }
            key.map(Secret::new)
        });
        Ok(Gateway { url, headers, key })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `include` or `exclude`")]
struct Checkpoint {
    include: Vec<String>,
    exclude: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, as in `net.mode = \"model\"`")]
struct Net {
    mode: Option<runpen_run::Net>,
    allow_hosts: Vec<String>,
    ports: Vec<toml::Value>,
}

/// The user's own file alone. With no `project`, only what holds for all.
pub fn load_own(machine: &Machine, project: Option<&Path>) -> Result<Settings, Error> {
    let mut settings = Settings::default();
    let path = machine.config.join("config.toml");
    let mut file = parse(&path, std::fs::read(&path))?;
    let tables = std::mem::take(&mut file.project);
    settings.quota = store::quota(file.store.take()).map_err(|why| invalid(&path, &why))?;
    if tables.values().any(|it| it.store.is_some()) {
        return Err(invalid(&path, "all projects share the store, so `store` belongs at the top"));
    }
    let is_this_project = |named: &str| {
        let named =
            named.strip_prefix("~/").map_or_else(|| named.into(), |rest| machine.home.join(rest));
        named.canonicalize().is_ok_and(|named| Some(&*named) == project)
    };
    let (mut gateway, mut shell) = (None, shell::Table::default());
    for mut table in [file]
        .into_iter()
        .chain(tables.into_iter().filter(|(named, _)| is_this_project(named)).map(|(_, it)| it))
    {
        gateway = table.gateway.take().or(gateway);
        for (name, provider) in std::mem::take(&mut table.providers) {
            let endpoint = provider.resolve(&name, machine).map_err(|why| invalid(&path, &why))?;
            settings.providers.insert(name, endpoint);
        }
        settings.prices.append(&mut table.prices);
        shell = table.shell.take().unwrap_or_default().over(shell);
        settings.add(table).map_err(|why| invalid(&path, &why))?;
    }
    settings.gateway = gateway
        .map(|it| it.resolve(machine, &mut settings.warnings))
        .transpose()
        .map_err(|why| invalid(&path, &why))?;
    settings.shell =
        shell.resolve(machine, &mut settings.warnings).map_err(|why| invalid(&path, &why))?;
    Ok(settings)
}

pub fn load(machine: &Machine, project: &Path) -> Result<Settings, Error> {
    let mut settings = load_own(machine, Some(project))?;

    let path = project.join(PROJECT_FILE);
    let File {
        checkpoint: Checkpoint { include, exclude },
        net,
        back_end,
        image,
        shell,
        tool,
        gateway,
        providers,
        prices,
        store,
        project,
    } = parse(&path, Dir::open(project)?.read(PROJECT_FILE, 1 << 20))?;
    // A `!` pattern would take back what the user included.
    let (negations, include): (Vec<_>, Vec<_>) =
        include.into_iter().partition(|pattern| pattern.starts_with('!'));
    if !(exclude.is_empty()
        && negations.is_empty()
        && net.allow_hosts.is_empty()
        && net.ports.is_empty()
        && net.mode.is_none_or(|it| it == runpen_run::Net::Model)
        && back_end.is_none()
        && image.is_none()
        && shell.is_none()
        && tool.is_none()
        && gateway.is_none()
        && providers.is_empty()
        && prices.is_empty()
        && store.is_none()
        && project.is_empty())
    {
        settings.warnings.push(format!(
            "{PROJECT_FILE} can only add to `checkpoint.include` and set `net.mode = \"model\"`, since the agent can write it; move the rest to {}",
            quoted(machine.config.join("config.toml"))
        ));
    }
    let tightening = File {
        checkpoint: Checkpoint { include, exclude: Vec::new() },
        net: Net { mode: net.mode.filter(|it| *it == runpen_run::Net::Model), ..Net::default() },
        ..File::default()
    };
    settings.add(tightening).map_err(|why| invalid(&path, &why))?;
    Ok(settings)
}

impl Settings {
    fn add(
        &mut self,
        File { checkpoint, net, tool, back_end, image, .. }: File,
    ) -> Result<(), String> {
        (self.back_end, self.net) = (back_end.or(self.back_end), net.mode.or(self.net));
        if let Some(image) = image {
            image.check()?;
            self.image = image;
        }
        for port in net.ports.iter().map(|it| it.as_str().map_or(it.to_string(), str::to_owned)) {
            self.ports.push(port.parse().map_err(|why| format!("`{port}` in `net.ports`: {why}"))?);
        }
        self.tool = tool.or(self.tool.take());
        checkpoint
            .include
            .iter()
            .chain(&checkpoint.exclude)
            .try_for_each(|pattern| check_pattern(pattern))?;
        self.patterns.include.extend(checkpoint.include);
        self.patterns.exclude.extend(checkpoint.exclude);
        for host in net.allow_hosts {
            self.allowed_hosts
                .push(host.parse().map_err(|why| format!("`{host}` in `net.allow_hosts`: {why}"))?);
        }
        Ok(())
    }
}

fn parse(path: &Path, read: io::Result<Vec<u8>>) -> Result<File, Error> {
    let bytes = match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(File::default()),
        other => other.map_err(|error| invalid(path, &error.to_string()))?,
    };
    let text = runpen_files::decode_text(&bytes).ok_or_else(|| invalid(path, "it is not UTF-8"))?;
    toml::from_str(&text).map_err(|error| {
        let line = error
            .span()
            .and_then(|span| text.get(..span.start))
            .map(|before| before.matches('\n').count() + 1);
        invalid(path, &format!("line {}: {}", line.unwrap_or(1), error.message()))
    })
}

fn invalid(path: &Path, why: &str) -> Error {
    Error::new(
        ErrorKind::Settings,
        format!("cannot use the settings in `{}`: {why}", path.display()),
    )
    .hint(format!("${{EDITOR:-vi}} {}", quoted(path)))
}
