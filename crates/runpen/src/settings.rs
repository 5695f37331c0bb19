//! runpen's settings: the user's file, then the project's, which can only tighten.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use runpen_files::Dir;
use runpen_proxy::HostRule;
use runpen_run::{Error, Machine, quoted};
use runpen_snapshot::{Patterns, check_pattern};
use serde::Deserialize;

use crate::output;

const PROJECT_FILE: &str = ".runpen.toml";

#[derive(Default)]
pub struct Settings {
    pub patterns: Patterns,
    pub allowed_hosts: Vec<HostRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    checkpoint: Checkpoint,
    net: Net,
    project: BTreeMap<String, File>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Checkpoint {
    include: Vec<String>,
    exclude: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Net {
    allow_hosts: Vec<String>,
}

pub fn load(machine: &Machine, project: &Path) -> Result<Settings, Error> {
    let mut settings = Settings::default();
    let path = machine.config.join("config.toml");
    let mut file = parse(&path, std::fs::read(&path))?;
    let tables = std::mem::take(&mut file.project);
    let is_this_project = |named: &str| {
        let named =
            named.strip_prefix("~/").map_or_else(|| named.into(), |rest| machine.home.join(rest));
        named.canonicalize().is_ok_and(|named| named == project)
    };
    for table in [file]
        .into_iter()
        .chain(tables.into_iter().filter(|(named, _)| is_this_project(named)).map(|(_, it)| it))
    {
        settings.add(table).map_err(|why| invalid(&path, &why))?;
    }

    let path = project.join(PROJECT_FILE);
    let File { checkpoint: Checkpoint { include, exclude }, net, project } =
        parse(&path, Dir::open(project)?.read(PROJECT_FILE, 1 << 20))?;
    // A `!` pattern would take back what the user included.
    let (negations, include): (Vec<_>, Vec<_>) =
        include.into_iter().partition(|pattern| pattern.starts_with('!'));
    if !(exclude.is_empty()
        && negations.is_empty()
        && net.allow_hosts.is_empty()
        && project.is_empty())
    {
        output::warning(&format!(
            "{PROJECT_FILE} can only add to `checkpoint.include`, since the agent can write it; move the rest to {}",
            quoted(machine.config.join("config.toml"))
        ));
    }
    let tightening =
        File { checkpoint: Checkpoint { include, exclude: Vec::new() }, ..File::default() };
    settings.add(tightening).map_err(|why| invalid(&path, &why))?;
    Ok(settings)
}

impl Settings {
    fn add(&mut self, File { checkpoint, net, .. }: File) -> Result<(), String> {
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
    Error::new(format!("cannot use the settings in `{}`: {why}", path.display()))
        .hint(format!("${{EDITOR:-vi}} {}", quoted(path)))
}
