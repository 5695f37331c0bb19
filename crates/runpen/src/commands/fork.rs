//! `runpen fork`

use std::io::{IsTerminal, stdin, stdout};
use std::path::Path;

use runpen_run::{Error, ForkWish, Limits, Machine, Net, Plan};
use runpen_store::{Exit, Store};
use runpen_timeline::Timeline;
use serde_json::json;

use crate::args::{Fork, Forking};
use crate::report::outcome;
use crate::settings::Settings;
use crate::{output, plan, runs, settings, variables};

/// With none named, the project's newest run that is no fork, so that trying another model forks the same run.
pub fn parent(machine: &Machine, project: &Path, named: Option<&str>) -> Result<Timeline, Error> {
    let runs = Store::open(&machine.store)?.runs()?;
    let newest = runs
        .iter()
        .map(|(it, _)| it)
        .find(|it| it.project.path() == project && it.parent.is_none());
    runs::find(machine, project, named.or(newest.map(|it| &*it.id)).unwrap_or("last"))
}

/// What the forks of one run are given.
pub struct Given<'a> {
    pub settings: Settings,
    plan: Plan,
    how: &'a Forking,
}

impl<'a> Given<'a> {
    pub fn new(machine: &Machine, run: &Timeline, how: &'a Forking) -> Result<Self, Error> {
        if how.prompt.as_ref().is_some_and(|it| it.trim().is_empty()) {
            return Err(Error::new("the prompt is empty").hint("leave out `--prompt`"));
        } else if how.net == Some(Net::Host) {
            return Err(Error::new("a fork cannot have the host's network")
                .hint("name what it needs: `--allow-host HOST:PORT`"));
        }
        let project = run.run.summary.project.path();
        let settings = if project.exists() {
            settings::load(machine, project)?
        } else {
            settings::load_own(machine, None)?
        };
        let mut plan = plan::for_today(machine, run, &settings);
        plan.net = how.net.unwrap_or(plan.net);
        plan.allowed_hosts.extend(how.allow_host.iter().cloned());
        for variable in &how.env {
            plan.variables.push(variables::given(machine, variable)?);
        }
        Ok(Self { settings, plan, how })
    }

    pub fn wish(&'a self, step: u32, model: Option<&'a str>) -> ForkWish<'a> {
        ForkWish {
            // The first request is the first thing that can go otherwise.
            step: step.max(1),
            model,
            prompt: self.how.prompt.as_deref(),
            providers: &self.settings.providers,
            plan: &self.plan,
            limits: Limits { steps: self.how.max_steps, tokens: self.how.max_tokens },
            check: self.how.verify.as_deref(),
            may_type: !self.how.json && stdin().is_terminal() && stdout().is_terminal(),
            has_stdout: !self.how.json,
            notify: &output::note,
        }
    }
}

pub fn fork(machine: &Machine, parent: Timeline, args: &Fork) -> Result<Exit, Error> {
    let mut given = Given::new(machine, &parent, &args.how)?;
    given.plan.ports = args.port.clone();
    let recorded =
        runpen_run::fork(machine, parent.into(), &given.wish(args.from, args.model.as_deref()))?;
    super::run::close(machine, &recorded);
    recorded.id.iter().for_each(|id| super::gc::count(machine, id));
    let run = runs::open(machine, recorded.id.as_deref().unwrap_or_default())?;
    output::tell(&outcome::fork_lines(&run)?);
    if args.how.json {
        let mut value = json!(outcome::of(machine, &run, &given.settings)?);
        (value["id"], value["parent"], value["from"]) =
            (json!(recorded.id), json!(run.launch.parent), args.from.max(1).into());
        output::print_json(&value)?;
    }
    Ok(run.check().map_or(recorded.exit, |(_, exit, _)| Exit::Code((exit != Exit::Code(0)).into())))
}
