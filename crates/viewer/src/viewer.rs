//! The viewer that `runpen ui` starts: a server, with the routes to a project's runs.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_host::{Error, ErrorKind, Machine};
use runpen_timeline::runs;

use crate::browser;
use crate::routes::{ForkReporting, Routes};
use crate::run_cache::RunCache;
use crate::server::Server;

pub struct ViewerOptions<'a> {
    /// The project whose runs are listed, unless `run` belongs to another.
    pub project: &'a Path,
    /// The run to show first: an id, the start of one, or `last`.
    pub run: Option<&'a str>,
    pub lists_all_projects: bool,
    /// `None` for any free port.
    pub port: Option<u16>,
    pub forks: ForkReporting,
}

pub struct Viewer<'a> {
    machine: &'a Machine,
    project: PathBuf,
    /// The end of the URL, which names the run to show first. It may be empty.
    fragment: String,
    cache: Arc<RunCache>,
    server: Server,
}

impl<'a> Viewer<'a> {
    /// Listens on loopback. No request is answered before [`Self::serve`].
    pub fn bind(machine: &'a Machine, options: ViewerOptions<'_>) -> Result<Self, Error> {
        let mut project = options.project.to_owned();
        let mut fragment = String::new();
        if let Some(wanted) = options.run {
            let run = runs::find(machine, &project, wanted)?;
            project = run.project().to_owned();
            fragment = format!("#{}", run.id());
        }
        let cache = Arc::new(RunCache::default());
        let routes = Routes {
            machine: machine.clone(),
            project: (!options.lists_all_projects).then(|| project.clone()),
            cache: cache.clone(),
            forks: options.forks,
        };
        let handler = Box::new(move |path: &[&str]| routes.get(path));
        let server = Server::bind(options.port.unwrap_or(0), handler).map_err(|error| {
            Error::new(ErrorKind::Network, "cannot listen").cause(error).hint("leave out `--port`")
        })?;
        Ok(Self { machine, project, fragment, cache, server })
    }

    /// The page's address, which holds the secret token.
    pub fn url(&self) -> String {
        self.server.url() + &self.fragment
    }

    /// Opens the page in the user's browser, if the machine has one.
    pub fn open_browser(&self) {
        browser::open(self.machine, &self.project, self.server.single_use_url() + &self.fragment);
    }

    /// Answers requests, and returns only if the server fails.
    pub fn serve(self) -> Result<Infallible, Error> {
        self.cache.clear_periodically();
        self.server.serve().map_err(|error| Error::from_cause(ErrorKind::Network, error))
    }
}
