//! A scratch project, a scripted model, and a machine that knows only them: for `demo` and `doctor`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_agents::{Agent, EXEC};
use runpen_files::Dir;
use runpen_host::{Error, Machine};
use runpen_run::{LiveOptions, Output};
use runpen_sandbox::{Backend, Toolchains};
use runpen_scripted::{AGENT_ROLE, Provider, Turn};

pub struct Rehearsal {
    /// The user's store and tools, but none of their keys or settings.
    pub machine: Machine,
    pub top: PathBuf,
    pub project: PathBuf,
    provider: Option<Provider>,
    _folder: tempfile::TempDir,
}

/// What stands in where no agent is installed.
pub fn built_in_agent() -> (&'static dyn Agent, PathBuf) {
    (EXEC, Path::new(runpen_guest::BOX_FOLDER).join(AGENT_ROLE))
}

impl Rehearsal {
    /// `script` is given the project, which is empty.
    pub fn new(machine: &Machine, script: impl FnOnce(&Path) -> Vec<Turn>) -> Result<Self, Error> {
        let folder = tempfile::Builder::new().prefix("runpen-").tempdir()?;
        let top = folder.path().canonicalize()?;
        let (dir, project) = (Dir::open(&top)?, top.join("shop"));
        ["shop", "home"].into_iter().try_for_each(|name| dir.make_dir(name).map(drop))?;
        let provider = Provider::start(script(&project))?;
        dir.write("ca.pem", provider.certificate_pem().as_bytes(), 0o644)?;

        let mut machine = Machine {
            state: top.join("state"),
            settings_home: top.join("home"),
            ..machine.clone()
        };
        machine.env.retain(|name, _| {
            ["PATH", "USER", "LANG", "TZ"].contains(&&**name)
                || Toolchains::variables().any(|it| it == name)
        });
        // An agent with no box goes by `HOME`, and so would the user's version managers.
        machine.env.insert("HOME".into(), top.join("home").into());
        for (name, folder) in Toolchains::usual_folders(&machine.home) {
            machine.env.entry(name.into()).or_insert(folder.into());
        }
        machine
            .env
            .extend(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name.into(), provider.url().into())));
        machine.env.insert("SSL_CERT_FILE".into(), top.join("ca.pem").into());
        for name in ["ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"] {
            machine.env.insert(name.into(), format!("sk-made-up-{name}").into());
        }
        Ok(Self { machine, top, project, provider: Some(provider), _folder: folder })
    }

    pub fn options(
        &self,
        (agent, program): (&'static dyn Agent, PathBuf),
        prompt: &str,
        backend: Option<Arc<dyn Backend>>,
    ) -> LiveOptions {
        let args = agent.headless_args(prompt).into_iter().map(Into::into).collect();
        LiveOptions {
            output: Output::File(self.top.join("output")),
            ..LiveOptions::plain(agent, program, args, &self.project, backend)
        }
    }

    /// The end of what the agent printed.
    pub fn last_words(&self) -> String {
        let said = std::fs::read(self.top.join("output")).unwrap_or_default();
        let said = String::from_utf8_lossy(&said[said.len().saturating_sub(300)..]);
        anstream::adapter::strip_str(said.trim()).to_string()
    }

    pub fn end_the_model(&mut self) {
        self.provider = None;
    }
}
