//! The viewer that `runpen ui` starts: a server, with the routes to a project's runs.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use runpen_host::{Error, ErrorKind, Machine};
use runpen_timeline::runs;

use crate::routes::{CostUpdater, Routes};
use crate::server::{Handler, Server};
use crate::watcher::Watcher;
use crate::{address, browser};

const CACHE_LIFETIME: Duration = Duration::from_secs(20);

pub struct ViewerOptions<'a> {
    /// The project whose runs are listed, unless `run` belongs to another.
    pub project: &'a Path,
    /// The run to show first: an id, the start of one, or `last`.
    pub run: Option<&'a str>,
    pub lists_all_projects: bool,
    /// `None` for the same port as last time, or else any free one.
    pub port: Option<u16>,
    pub update_costs: CostUpdater,
}

pub struct Viewer<'a> {
    machine: &'a Machine,
    project: PathBuf,
    /// The end of the URL, which names the run to show first. It may be empty.
    fragment: String,
    routes: Arc<Routes>,
    watcher: Arc<Watcher>,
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
        let listed_project = (!options.lists_all_projects).then(|| project.clone());
        let address = address::bind(&machine.state, listed_project.as_deref(), options.port)
            .map_err(|error| {
                Error::new(ErrorKind::Network, "cannot listen")
                    .cause(error)
                    .hint("leave out `--port`")
            })?;
        let routes = Arc::new(Routes::new(machine.clone(), listed_project, options.update_costs));
        let watcher = Arc::new(Watcher::new(machine.store.clone(), machine.state.clone()));
        let handler: Handler = {
            let routes = routes.clone();
            Box::new(move |path, query| routes.get(path, query))
        };
        let server = Server::new(address, handler, watcher.clone())?;
        Ok(Self { machine, project, fragment, routes, watcher, server })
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
        let routes = self.routes.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(CACHE_LIFETIME);
                routes.clear_caches();
            }
        });
        let Self { routes, watcher, .. } = self;
        std::thread::spawn(move || {
            watcher.watch(|change| {
                if change.has_new_fates {
                    routes.clear_caches();
                }
            })
        });
        self.server.serve().map_err(|error| Error::from_cause(ErrorKind::Network, error))
    }
}
