//! Resolves `runpen resume` into the options of a live run.

use std::ffi::OsString;

use runpen_agents::{AgentKind, Forking};
use runpen_host::{Error, ErrorKind, Machine, Reporter, Silent};
use runpen_run::{Continuation, ModelChoice, Net};
use runpen_store::{RootKind, Status};
use runpen_timeline::{Timeline, runs};

use crate::flags::{AgentChoice, BoxKind, RunFlags};
use crate::live_options::{LiveConfig, resolve_live};
use crate::{program, settings};

/// What the agent is told if nobody can type a prompt, and none is given.
const DEFAULT_PROMPT: &str = "Go on.";

pub struct ResumeOptions<'a> {
    /// As `NAME` or `PROVIDER/NAME`.
    pub model: Option<&'a str>,
    pub prompt: Option<&'a str>,
    /// Whether the user can type into the agent.
    pub has_terminal: bool,
    /// The ids of the forks whose results are in the place where `run` or its parent worked.
    pub applied_forks: &'a [String],
}

/// The options of a run that goes on with the conversation of `run`, where that worked.
pub fn resolve_resume(
    machine: &Machine,
    run: Timeline,
    mut flags: RunFlags,
    options: &ResumeOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<LiveConfig, Error> {
    let run = with_conversation(machine, run)?;
    let forking = check(&run, &flags, options)?;
    let settings = settings::load(machine, run.project(), &Silent)?;
    if run.launch.switches.no_box {
        flags.box_kind = flags.box_kind.or(settings.box_kind.filter(|kind| *kind != BoxKind::None));
    }
    add_recorded_flags(&mut flags, &run);
    let (agent, name) =
        program::agent_for(machine, run.launch.agent.as_ref())?.ok_or_else(|| {
            Error::not_found(format!("there is no profile `{}` any more", run.launch.agent))
        })?;
    let recorded = run.launch.program.path();
    let program = if run.launch.container.is_none() && recorded.exists() {
        recorded.into()
    } else {
        name.clone()
    };
    let choice =
        AgentChoice { named: Some((agent, program)), args: arguments(&run, forking, options) };

    let project = run.project().to_owned();
    let cwd = Some(run.launch.cwd.path()).filter(|cwd| cwd.is_dir()).unwrap_or(&project);
    let mut config = resolve_live(machine, cwd, project.clone(), &flags, choice, reporter)?;
    // A container has its image's agent, and none of the host's programs outside the project.
    if let Some(image) = config.options.backend.as_ref().and_then(|backend| backend.image())
        && !recorded.starts_with(&project)
    {
        config.options.program = program::find_in_image(machine, image, cwd, agent, &name)?;
    }
    let model = ModelChoice::Runpens {
        named: options.model.map(Into::into),
        providers: settings.providers,
    };
    config.options.continuation = Some(Continuation { run: run.into(), model });
    Ok(config)
}

/// `run`, or if the user left it before its first prompt, the run that it would have gone on from.
fn with_conversation(machine: &Machine, mut run: Timeline) -> Result<Timeline, Error> {
    if run.steps() == 0
        && let Some(earlier) = &run.launch.continues
    {
        run = runs::open(machine, earlier)?;
    }
    Ok(run)
}

fn check(run: &Timeline, flags: &RunFlags, options: &ResumeOptions<'_>) -> Result<Forking, Error> {
    let id = run.id();
    let forking = run.agent.profile().forking;
    let is_agent = matches!(run.agent.kind(), AgentKind::Known | AgentKind::Profiled);
    if run.launch.imported.is_some() {
        return Err(Error::usage(format!("run {id} came from an import, and did not work here"))
            .hint(format!("to go on with it on a copy: `runpen fork {id} --from STEP`")));
    }
    let Some(forking) = forking.filter(|_| is_agent && run.steps() > 0) else {
        return Err(Error::usage(format!("run {id} has no conversation that runpen can resume"))
            .hint("name an agent's run; see `runpen list`"));
    };
    if run.record.status == Status::Running {
        return Err(Error::new(ErrorKind::Busy, format!("run {id} is still going"))
            .hint("wait for its end, or interrupt it"));
    }
    if run.launch.parent.is_some() && !options.applied_forks.iter().any(|applied| applied == id) {
        return Err(Error::usage(format!("the files of the fork {id} are not in the project"))
            .hint(format!("first: `runpen apply {id}`")));
    }
    if let Some(branch) = run.launch.branch.as_ref().filter(|branch| !branch.exists()) {
        reject_removed(&branch.name, flags)?;
    }
    if flags.box_kind == Some(BoxKind::None) {
        return Err(
            Error::usage("a conversation is resumed in a box").hint("leave out `--box none`")
        );
    }
    if options.prompt.is_some_and(|prompt| prompt.trim().is_empty()) {
        return Err(Error::usage("the prompt is empty").hint("leave out `--prompt`"));
    }
    Ok(forking)
}

/// A conversation whose branch is gone can go on only where the user says.
fn reject_removed(name: &str, flags: &RunFlags) -> Result<(), Error> {
    if flags.branch.is_some() {
        return Ok(());
    }
    Err(Error::not_found(format!("the branch `{name}` has been removed"))
        .hint("to go on in a new copy of the project, add `--branch NAME`"))
}

/// Gives the new run the place, the folders and the kind of box that `run` had, but none of its grants.
fn add_recorded_flags(flags: &mut RunFlags, run: &Timeline) {
    let launch = &run.launch;
    if flags.branch.is_none() {
        flags.branch = launch.branch.as_ref().map(|branch| branch.name.clone());
    }
    // The conversation is the one that was named, and not the branch's newest.
    flags.new_session = true;
    flags.has_own_place = true;
    for root in launch.roots.iter().filter(|root| root.path.path().exists()) {
        let mut folder = root.path.0.clone();
        match root.kind {
            RootKind::Added => folder.push(":rw"),
            RootKind::ReadOnly => folder.push(":ro"),
            RootKind::Project | RootKind::Git => continue,
        }
        flags.add_dir.push(folder);
    }
    let files = launch.host_setup.iter().flat_map(|setup| &setup.writable_files);
    flags.add_dir.extend(files.filter(|file| file.path().is_file()).map(|file| file.0.clone()));
    let recorded_box = match launch.container.as_ref().map(|image| &*image.engine) {
        Some("podman") => BoxKind::Podman,
        Some(_) => BoxKind::Docker,
        None => BoxKind::Auto,
    };
    flags.box_kind.get_or_insert(recorded_box);
    flags.net = flags.net.or(launch.reaches_only_model.then_some(Net::Model));
}

/// A typed session keeps its options. Among those of any other, only the model can be told from the prompt.
fn arguments(run: &Timeline, forking: Forking, options: &ResumeOptions<'_>) -> Vec<OsString> {
    let recorded: Vec<_> = run.launch.args.iter().map(|arg| arg.0.clone()).collect();
    let kept = if run.launch.interactive && run.launch.parent.is_none() {
        let first_prompt = run.prompts().first().map(|(_, prompt)| *prompt);
        forking.without_session(&recorded, first_prompt.as_slice())
    } else {
        Forking::model_options(&recorded)
    };
    match options.prompt {
        None if options.has_terminal => kept,
        prompt => forking.args_with_prompt(
            &kept,
            &[],
            prompt.unwrap_or(DEFAULT_PROMPT),
            options.has_terminal,
        ),
    }
}
