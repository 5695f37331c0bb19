//! Resolves the flags and the settings of a live run into its checked options.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_agents::{Agent, AgentKind};
use runpen_branch::Branch;
use runpen_files::real_path;
use runpen_host::{Error, Machine, Reporter, Silent, quoted};
use runpen_run::{Access, HostOptions, LiveOptions, Net, Output};
use runpen_sandbox::{GitFolders, OutsideGit, Privilege, ResourceLimits};
use runpen_store::RootKind;

use crate::devices::devices;
use crate::flags::{AgentChoice, BoxKind, RunFlags};
use crate::folders::{added_folders, take_writable_files, why_not_mountable};
use crate::ports::merge_ports;
use crate::prices::spending_rules;
use crate::quota::{Quota, settings_modified};
use crate::saved_flags::with_saved_flags;
use crate::settings::Settings;
use crate::variables::Variable;
use crate::{backend, branches, logins, program, settings, variables};

/// All that the flags and the settings say of one live run.
pub struct LiveConfig {
    pub options: LiveOptions,
    /// The size to which the store is kept after the run.
    pub quota: Quota,
}

/// Checks the flags and the settings against each other, and finds the back end and the program.
pub fn resolve_live(
    machine: &Machine,
    cwd: &Path,
    project: PathBuf,
    flags: &RunFlags,
    choice: AgentChoice,
    reporter: &dyn Reporter,
) -> Result<LiveConfig, Error> {
    if let Some(reason) = why_not_mountable(machine, &project) {
        return Err(Error::usage(format!(
            "`{}` cannot be the project: {reason}",
            project.display()
        ))
        .hint("start in a project's own folder, or name one: `runpen --project DIR …`"));
    }
    let settings_modified = settings_modified(machine);
    let mut settings = settings::load(machine, &project, reporter)?;
    let box_kind = flags.box_kind.or(settings.box_kind).unwrap_or(BoxKind::Auto);
    backend::check_flags(flags, box_kind)?;
    let flags = &with_saved_flags(machine, &project, flags, &settings, box_kind, reporter);
    let is_boxed = box_kind != BoxKind::None;
    branches::check_flags(flags, box_kind)?;
    let resources = resources(flags, &settings, box_kind)?;
    // What a box lacks is of no concern to a run that has none.
    let box_reporter = if is_boxed { reporter } else { &Silent };
    warn_of_foreign_project(&project, box_reporter);
    let git = git_folders(machine, &project, box_reporter);
    let mut added = added_folders(machine, &project, &flags.add_dir)?;
    let host = HostOptions {
        writable_files: take_writable_files(&mut added),
        devices: devices(&flags.device, reporter)?,
        lends_caches: settings.run.host_caches.unwrap_or(true),
        tells_model: settings.run.tell_model.unwrap_or(true),
    };

    let (agent, program_name) = match choice.named {
        Some(named) => named,
        None => program::default_agent(machine, flags.tool.as_deref(), settings.tool.as_deref())?,
    };
    refuse_escaping_argument(agent, &choice.args)?;
    if agent.kind() == AgentKind::Program {
        suggest_profile(machine, program_name.as_ref(), box_reporter);
    }

    // The settings' cap on time is for agents, and must not close the user's own shell.
    if agent.kind() == AgentKind::UserShell {
        settings.caps = settings.caps.without_time();
    }
    let spending = spending_rules(machine, &settings, flags.caps);

    let added_writable = added.iter().filter(|root| root.kind == RootKind::Added);
    let mut writable: Vec<&Path> = added_writable.map(|root| root.path.path()).collect();
    writable.extend(git.as_ref().map(|git| &*git.common_dir));
    writable.push(&project);
    let from_flags = flag_variables(machine, flags, &writable)?;
    let names_from_flags = from_flags.iter().map(|(name, _)| name.clone()).collect();
    let global =
        if is_boxed { variables::from_global_dot_env(machine, reporter) } else { Vec::new() };
    let ssh_agent = flags.ssh_agent.then(|| logins::ssh_agent_socket(machine)).transpose()?;
    let net =
        if is_boxed { flags.net.or(settings.net).unwrap_or_default() } else { Net::default() };
    if net == Net::Host {
        reporter.warn("the box has no network isolation: it can reach all that this machine can, its loopback included");
    }
    let given = [global, from_flags].concat();
    variables::check_secrets_are_set(machine, &flags.secret, &given)?;
    let access = Access {
        named_variables: Vec::new(),
        variables: given,
        secrets: if is_boxed {
            [&settings.secrets[..], &flags.secret].concat()
        } else {
            Vec::new()
        },
        carried_tools: settings.carried_tools(),
        net,
        allowed_hosts: [&settings.allowed_hosts[..], &flags.allow_host].concat(),
        gateway: settings.gateway,
        ports: merge_ports(&settings.ports, &flags.port, net),
        saved_ports: settings
            .ports
            .iter()
            .filter(|port| !flags.port.contains(port))
            .copied()
            .collect(),
    };

    let backend =
        backend::choose_backend(machine, flags, box_kind, &settings.image, &writable, reporter);
    if backend.is_err() && box_kind == BoxKind::Bwrap {
        // No image could supply the agent, so its absence is the first thing to mend.
        program::find_on_host(machine, cwd, agent, &program_name)?;
    }
    let backend = backend?;
    let is_attached = agent.kind() == AgentKind::Attached;
    let branch =
        flags.branch.as_ref().and_then(|name| Branch::find(&machine.state, &project, name));
    let in_branch =
        branch.as_ref().and_then(|branch| branches::program_in(branch, cwd, &program_name));
    let program = match backend.as_ref().and_then(|backend| backend.image()) {
        _ if is_attached => program_name.into(),
        _ if let Some(program) = in_branch => program,
        Some(image) => program::find_in_image(machine, image, cwd, agent, &program_name)?,
        None => {
            resolve_folder_in(&project, program::find_on_host(machine, cwd, agent, &program_name)?)
        }
    };
    let is_cwd_in_box =
        cwd.starts_with(&project) || added.iter().any(|root| cwd.starts_with(root.path.path()));
    let mut watch = settings.watch;
    // The audit knows the project settings of every agent but those with a profile of the user's.
    if agent.kind() == AgentKind::Profiled {
        watch.extend(agent.profile().project_settings.iter().map(|path| format!("/{path}")));
    }
    let continuation = match branch.filter(|_| !flags.new_session) {
        Some(branch) => branches::conversation_on(machine, &branch, agent)?,
        None => None,
    };
    let options = LiveOptions {
        agent,
        program,
        args: choice.args,
        cwd: if is_cwd_in_box { cwd.to_owned() } else { project.clone() },
        project,
        git,
        added,
        host,
        patterns: settings.patterns,
        backend,
        privilege: if flags.is_admin { Privilege::Admin } else { Privilege::User },
        resources,
        watch,
        access,
        spending,
        ssh_agent,
        has_github_token: flags.gh,
        dot_env_except: (is_boxed && !flags.ignore_dot_env).then_some(names_from_flags),
        shell: (!flags.no_shell && !is_attached).then_some(settings.shell),
        is_recorded: !flags.no_record,
        records_commands: !flags.no_shell,
        records_files: !flags.no_fs,
        has_write_journal: !flags.no_journal && settings.journal.unwrap_or(true),
        output: Output::Inherited,
        branch: flags.branch.clone(),
        continuation,
    };
    Ok(LiveConfig { options, quota: Quota::new(settings.quota, settings_modified) })
}

/// Fails if a limit is asked for, since the agent to which a recording is served has no box.
pub fn refuse_limits_when_attached(
    machine: &Machine,
    project: &Path,
    flags: &RunFlags,
) -> Result<(), Error> {
    resources(flags, &settings::load(machine, project, &Silent)?, BoxKind::None).map(drop)
}

fn resources(
    flags: &RunFlags,
    settings: &Settings,
    box_kind: BoxKind,
) -> Result<ResourceLimits, Error> {
    let limits = flags.bounds.or(settings.bounds).limits();
    if box_kind == BoxKind::None && !limits.is_empty() {
        let fix = "have runpen start the agent in a box, so with neither `--box none` nor `attach`";
        return Err(limits.cannot_enforce("this run has no box", fix));
    }
    Ok(limits)
}

/// Under `exec` an agent has an empty home, and so misses its settings and its key.
fn suggest_profile(machine: &Machine, program: &Path, reporter: &dyn Reporter) {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    if let Ok(Some(_)) = runpen_run::find_profile(machine, &name) {
        reporter.note(&format!(
            "under `exec`, {name} has an empty home; to give it your settings and key: `runpen {name} …`"
        ));
    }
}

fn refuse_escaping_argument(agent: &dyn Agent, args: &[OsString]) -> Result<(), Error> {
    if let Some(argument) = agent.escaping_argument(args) {
        let message =
            format!("`{argument}` would have a server do the work, outside the box and the record");
        return Err(Error::usage(message).hint(format!(
            "leave out `{argument}`; to record that server, start it with the variables from `runpen attach`"
        )));
    }
    Ok(())
}

/// The box's user stands for runpen's own user alone, so root's power over others' files does not go with it.
fn warn_of_foreign_project(project: &Path, reporter: &dyn Reporter) {
    let is_closed_to_box = |meta: std::fs::Metadata| meta.uid() != 0 && meta.mode() & 0o002 == 0;
    if rustix::process::getuid().is_root() && project.metadata().is_ok_and(is_closed_to_box) {
        reporter.warn("the project belongs to another user, so the agent cannot write to it; run runpen as that user");
    }
}

/// The project's git folders, if they are outside it and a box may have them.
fn git_folders(machine: &Machine, project: &Path, reporter: &dyn Reporter) -> Option<GitFolders> {
    match OutsideGit::of(project) {
        OutsideGit::None => None,
        OutsideGit::Confirmed(git) if why_not_mountable(machine, &git.common_dir).is_none() => {
            Some(git)
        }
        OutsideGit::Confirmed(GitFolders { git_dir: folder, .. })
        | OutsideGit::Unconfirmed(folder) => {
            reporter.warn(&format!(
                "git will not work in the box: `.git` leads to a folder that does not lead back; if that is yours, \
                 run `git worktree repair` or add `--add-dir {}`",
                quoted(folder)
            ));
            None
        }
    }
}

/// The variables from `--gh` and `-e`.
fn flag_variables(
    machine: &Machine,
    flags: &RunFlags,
    writable: &[&Path],
) -> Result<Vec<Variable>, Error> {
    let mut given = Vec::new();
    if flags.gh {
        given.push(("GH_TOKEN".into(), logins::github_token(machine, writable)?));
    }
    for argument in &flags.env {
        given.push(variables::from_flag(machine, argument)?);
    }
    Ok(given)
}

/// Resolves the program's folder if that leads into the project. A folder on PATH may be a link
/// into the project, and that link is not in the box.
fn resolve_folder_in(project: &Path, program: PathBuf) -> PathBuf {
    let folder = program.parent().map(real_path).filter(|folder| folder.starts_with(project));
    match folder.zip(program.file_name()) {
        Some((folder, name)) => folder.join(name),
        None => program,
    }
}
