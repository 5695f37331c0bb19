//! What a trial run uses: a scratch project, a scripted model, and a `Machine` that points only at those.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_files::Dir;
use runpen_host::{Error, Machine};
use runpen_run::{LiveOptions, Output};
use runpen_sandbox::{Backend, Toolchains};
use runpen_scripted::{Provider, Turn};

use crate::installed_agent::InstalledAgent;

const PROJECT: &str = "shop";
const HOME: &str = "home";
const CERTIFICATE: &str = "ca.pem";
const OUTPUT: &str = "output";
/// How many bytes of the agent's output an error quotes.
const OUTPUT_TAIL_LEN: usize = 300;

pub struct Rehearsal {
    /// The user's store and tools, but none of their keys or settings.
    pub machine: Machine,
    /// The canonical path of the temporary folder that holds all the rehearsal's files.
    pub folder: PathBuf,
    pub project: PathBuf,
    provider: Option<Provider>,
    _temporary: tempfile::TempDir,
}

impl Rehearsal {
    /// `script` is given the project, which is empty, and returns the model's turns.
    pub fn new(machine: &Machine, script: impl FnOnce(&Path) -> Vec<Turn>) -> Result<Self, Error> {
        let temporary = tempfile::Builder::new().prefix("runpen-").tempdir()?;
        let folder = temporary.path().canonicalize()?;
        let dir = Dir::open(&folder)?;
        dir.make_dir(PROJECT)?;
        dir.make_dir(HOME)?;
        let project = folder.join(PROJECT);
        let provider = Provider::start(script(&project))?;
        dir.write(CERTIFICATE, provider.certificate_pem().as_bytes(), 0o644)?;
        let machine = Machine {
            env: environment(machine, &folder, &provider),
            state: folder.join("state"),
            settings_home: folder.join(HOME),
            skips_managed_settings: true,
            ..machine.clone()
        };
        Ok(Self { machine, folder, project, provider: Some(provider), _temporary: temporary })
    }

    /// The options of a headless run in the project.
    pub fn options(
        &self,
        InstalledAgent { agent, program }: &InstalledAgent,
        prompt: &str,
        backend: Option<Arc<dyn Backend>>,
    ) -> LiveOptions {
        let args = agent.headless_args(prompt).into_iter().map(Into::into).collect();
        LiveOptions {
            output: Output::File(self.folder.join(OUTPUT)),
            ..LiveOptions::plain(*agent, program.clone(), args, &self.project, backend)
        }
    }

    /// The end of what the agent printed, with no styles.
    pub fn output_tail(&self) -> String {
        let output = std::fs::read(self.folder.join(OUTPUT)).unwrap_or_default();
        let tail = String::from_utf8_lossy(&output[output.len().saturating_sub(OUTPUT_TAIL_LEN)..]);
        anstream::adapter::strip_str(tail.trim()).to_string()
    }

    pub fn stop_model(&mut self) {
        self.provider = None;
    }
}

/// The user's variables for their tools, with made-up API keys and with `provider` as the proxy.
fn environment(
    machine: &Machine,
    folder: &Path,
    provider: &Provider,
) -> BTreeMap<String, OsString> {
    let mut env = machine.env.clone();
    env.retain(|name, _| {
        ["PATH", "USER", "LANG", "TZ"].contains(&name.as_str())
            || Toolchains::variables().any(|variable| variable == name)
    });
    // An agent with no box goes by `HOME`, and so would the user's version managers.
    env.insert("HOME".into(), folder.join(HOME).into());
    for (name, manager_folder) in Toolchains::usual_folders(&machine.home) {
        env.entry(name.into()).or_insert(manager_folder.into());
    }
    for name in ["HTTPS_PROXY", "HTTP_PROXY"] {
        env.insert(name.into(), provider.url().into());
    }
    env.insert("SSL_CERT_FILE".into(), folder.join(CERTIFICATE).into());
    for name in ["ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"] {
        env.insert(name.into(), format!("sk-made-up-{name}").into());
    }
    env
}
