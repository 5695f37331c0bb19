//! Resolves the options and the settings, once, into a checked plan.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_run::{Error, Machine, Net, Output, Plan, quoted};
use runpen_sandbox::OutsideGit;
use runpen_store::{RootKind, Switches};
use runpen_timeline::Timeline;

use crate::args::{BackEnd, RunOptions, Start};
use crate::folders::{added_folders, real_path, why_not_mountable};
use crate::{boxing, output, program, settings, variables};

pub fn resolve(
    machine: &Machine,
    cwd: &Path,
    project: PathBuf,
    options: RunOptions,
    start: Start,
) -> Result<Plan, Error> {
    if let Some(why) = why_not_mountable(machine, &project) {
        return Err(Error::new(format!("`{}` cannot be the project: {why}", project.display()))
            .hint("start in a project's own folder, or name one: `runpen --project DIR …`"));
    }
    let mut settings = settings::load(machine, &project)?;
    settings.warnings.iter().for_each(|warning| output::warning(warning));
    let back_end = options.back_end.or(settings.back_end).unwrap_or(BackEnd::Auto);
    boxing::check(&options, back_end)?;
    let switches = Switches {
        no_box: back_end == BackEnd::None,
        no_shell: options.no_shell,
        no_fs: options.no_fs,
    };
    // The box's user stands for ours alone, so root's power over others' files does not go with it.
    if !switches.no_box
        && rustix::process::getuid().is_root()
        && project.metadata().is_ok_and(|meta| meta.uid() != 0 && meta.mode() & 0o002 == 0)
    {
        output::warning(
            "the project belongs to another user, so the agent cannot write to it; run runpen as that user",
        );
    }
    let git = match OutsideGit::of(&project) {
        OutsideGit::Confirmed(git) if why_not_mountable(machine, &git.common).is_none() => {
            Some(git)
        }
        OutsideGit::None => None,
        _ if switches.no_box => None,
        OutsideGit::Confirmed(runpen_sandbox::GitFolders { own: folder, .. })
        | OutsideGit::Unconfirmed(folder) => {
            output::warning(&format!(
                "git will not work in the box: `.git` leads to a folder that does not lead back; if that is yours, \
                 run `git worktree repair` or add `--add-dir {}`",
                quoted(folder)
            ));
            None
        }
    };
    settings.allowed_hosts.extend(options.allow_host.clone());
    let added = added_folders(machine, &project, &options.add_dir)?;
    let is_in_box =
        cwd.starts_with(&project) || added.iter().any(|root| cwd.starts_with(root.path.path()));
    let (agent, name) = match start.named {
        Some(named) => named,
        None => program::default_agent(machine, options.tool.clone(), settings.tool)?,
    };
    if let Some(argument) = agent.escaping_argument(&start.args) {
        return Err(Error::new(format!("`{argument}` would have a server do the work, outside the box and the record"))
            .hint(format!("leave out `{argument}`; to record that server, start it with the variables from `runpen attach`")));
    }
    let added_writable =
        added.iter().filter(|it| it.kind == RootKind::Added).map(|it| it.path.path());
    let writable: Vec<_> =
        added_writable.chain(git.iter().map(|it| &*it.common)).chain([&*project]).collect();
    let mut given: Vec<_> = options
        .gh
        .then(|| variables::github_token(machine, &writable))
        .into_iter()
        .collect::<Result<_, _>>()?;
    given.extend(
        options
            .env
            .iter()
            .map(|it| variables::given(machine, it))
            .collect::<Result<Vec<_>, _>>()?,
    );
    let global = if switches.no_box { Vec::new() } else { variables::global(machine) };
    let ssh_agent = options.ssh_agent.then(|| boxing::ssh_agent(machine)).transpose()?;
    let net = options.net.or(settings.net).filter(|_| !switches.no_box).unwrap_or_default();
    let mut ports = [settings.ports, options.port.clone()].concat();
    ports.retain(|it| !options.port.iter().any(|given| given.on_host == it.on_host && given != it));
    ports.sort_by_key(|it| it.on_host);
    ports.dedup();
    if net == Net::Host {
        // A server in the box is at its own port already.
        ports.retain(|it| it.on_host.port() != it.in_box);
        output::warning(
            "the box has no network isolation: it can reach all that this machine can, its loopback included",
        );
    }

    let container = boxing::container(machine, &options, back_end, settings.image, &writable)?;
    let program = match &container {
        _ if agent.name() == runpen_agents::ATTACHED.name() => name.into(),
        Some(container) => program::find_in_image(machine, container, cwd, agent, &name)?,
        None => by_its_path_in(&project, program::find(machine, cwd, agent, &name)?),
    };
    Ok(Plan {
        agent,
        program,
        args: start.args,
        cwd: if is_in_box { cwd.to_owned() } else { project.clone() },
        project,
        git,
        added,
        dot_env_except: (!options.ignore_dot_env && !switches.no_box)
            .then(|| given.iter().map(|(name, _)| name.clone()).collect()),
        variables: [global, given].concat(),
        container,
        is_admin: options.is_admin,
        net,
        ports,
        ssh_agent,
        lends_github: options.gh,
        allowed_hosts: settings.allowed_hosts,
        patterns: settings.patterns,
        gateway: settings.gateway,
        shell: Some(settings.shell)
            .filter(|_| !switches.no_shell && agent.name() != runpen_agents::ATTACHED.name()),
        switches,
        is_recorded: !options.no_record,
        output: Output::Ours,
    })
}

/// What the agent of `run` would be allowed today. Only its keys, variables and network are of use.
pub fn for_today(machine: &Machine, run: &Timeline, settings: &settings::Settings) -> Plan {
    let (launch, usual) =
        (&run.launch, settings.net.filter(|it| *it != Net::Host).unwrap_or_default());
    let (project, mut variables) = (run.run.summary.project.path(), variables::global(machine));
    if launch.imported.is_some() {
        // Its arguments could send a key anywhere, and its commands could send on all that they are given.
        variables.retain(|(name, _)| runpen_agents::is_provider_variable(name));
        let program =
            machine.find_trusted(run.agent.name(), &[project]).filter(|_| run.agent.is_named());
        let plain = Plan::plain(run.agent, program.unwrap_or_default(), Vec::new(), project);
        return Plan { variables, gateway: settings.gateway.clone(), net: Net::Model, ..plain };
    }
    Plan {
        variables,
        allowed_hosts: settings.allowed_hosts.clone(),
        gateway: settings.gateway.clone(),
        net: if launch.reaches_only_model { Net::Model } else { usual },
        ..Plan::plain(
            run.agent,
            launch.program.path().into(),
            launch.args.iter().map(|it| it.0.clone()).collect(),
            project,
        )
    }
}

/// A folder on PATH may be a link into the project, and that link is not in the box.
fn by_its_path_in(project: &Path, program: PathBuf) -> PathBuf {
    let folder = program.parent().map(real_path).filter(|folder| folder.starts_with(project));
    folder
        .zip(program.file_name())
        .map_or_else(|| program.clone(), |(folder, name)| folder.join(name))
}
