//! `runpen ui`

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use runpen_run::{Error, Machine};
use runpen_store::{Exit, Status, Store};
use runpen_viewer::{Server, View};
use serde_json::{Value, json};

use crate::args::Ui;
use crate::report::{json, outcome};
use crate::{output, runs, settings};

/// An open run keeps `gc` from sweeping, so it is let go of this often.
const KEPT_FOR: Duration = Duration::from_secs(20);

struct Runs {
    machine: Machine,
    /// `None` for every project.
    project: Option<PathBuf>,
    newest: Mutex<Option<Arc<View>>>,
}

pub fn ui(machine: &Machine, project: &Path, args: &Ui) -> Result<Exit, Error> {
    let named = args
        .run
        .as_ref()
        .map(|it| runs::find(machine, project, it))
        .transpose()?
        .map(|it| it.run.summary);
    let project = named.as_ref().map_or(project, |it| it.project.path());
    let runs = Arc::new(Runs {
        machine: machine.clone(),
        project: (!args.all).then(|| project.into()),
        newest: Mutex::default(),
    });
    let asked = runs.clone();
    let server = Server::bind(
        args.port.unwrap_or(0),
        Box::new(move |path| asked.answer(path).map_err(|it| it.message)),
    )
    .map_err(|error| Error::new(format!("cannot listen: {error}")).hint("leave out `--port`"))?;
    let place = named.as_ref().map(|it| format!("#{}", it.id)).unwrap_or_default();
    let url = server.url() + &place;
    if args.json {
        output::print_json(&json!({"url": url}))
    } else {
        output::print(&format!("{url}\n"))
    }?;
    output::note("the viewer is at that address until you press Ctrl-C");
    if !args.no_open && std::io::stdout().is_terminal() {
        open_browser(machine, project, server.url_for_one_visit() + &place);
    }
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(KEPT_FOR);
            runs.newest.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
    });
    match server.serve()? {}
}

fn open_browser(machine: &Machine, project: &Path, url: String) {
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"]
        .iter()
        .any(|it| machine.env.contains_key(*it));
    let names: &[&str] = if cfg!(target_os = "macos") {
        &["open"]
    } else if has_screen {
        &["wslview", "xdg-open"]
    } else {
        &[]
    };
    if let Some(opener) = names.iter().find_map(|it| machine.find_trusted(it, &[project])) {
        std::thread::spawn(move || {
            Command::new(opener)
                .arg(url)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
        });
    }
}

impl Runs {
    fn answer(&self, path: &[&str]) -> Result<Option<Value>, Error> {
        let store = Store::open(&self.machine.store)?;
        Ok(Some(match path {
            ["runs"] => {
                let runs = store.runs()?.into_iter().filter(|(it, _)| {
                    self.project.as_ref().is_none_or(|own| own == it.project.path())
                });
                runs.map(|(it, status)| json::summary(&it, status)).collect()
            }
            ["runs", id, ..] if !store.has_run(id) => {
                return Err(Error::new(format!("There is no run `{id}`.")));
            }
            ["runs", id] => {
                let view = self.view(id, true)?;
                let mut known = json::outline(&view.run)?;
                known["replay"] = json!(store.verdict(id));
                view.overview(known)
            }
            ["runs", id, "forks"] => {
                let forks = store
                    .runs()?
                    .into_iter()
                    .rev()
                    .filter(|(it, _)| it.parent.as_deref() == Some(id));
                forks.map(|(it, _)| self.fork(&it.id)).collect::<Result<_, _>>()?
            }
            ["runs", id, rest @ ..] => return Ok(self.view(id, false)?.answer(rest)?),
            _ => return Ok(None),
        }))
    }

    fn open(&self, id: &str) -> Result<View, Error> {
        let run = runs::open(&self.machine, id)?;
        let history = runs::history(&self.machine, &run)?;
        Ok(View::new(run, history))
    }

    fn view(&self, id: &str, is_afresh: bool) -> Result<Arc<View>, Error> {
        let mut newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = newest.take().filter(|it| !is_afresh && it.run.run.summary.id == id);
        Ok(newest.insert(kept.map_or_else(|| self.open(id).map(Arc::new), Ok)?).clone())
    }

    fn fork(&self, id: &str) -> Result<Value, Error> {
        let view = self.open(id)?;
        let settings =
            settings::load_own(&self.machine, Some(view.run.run.summary.project.path()))?;
        let outcome = outcome::of(&self.machine, &view.run, &settings)?;
        let mut value = json!(outcome);
        value["result"] = if view.run.run.status == Status::Running {
            "running".into()
        } else {
            outcome.result().into()
        };
        value["from"] = json!(view.run.launch.fork.as_ref().map(|it| it.step));
        value["said"] = json!(
            view.run
                .exchanges
                .iter()
                .rfind(|it| it.request.step.is_some())
                .map(|it| &it.answer.text)
        );
        value["patches"] = view.patches()?;
        Ok(value)
    }
}
