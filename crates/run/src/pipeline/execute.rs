//! The second stage: takes the first checkpoint, writes the cleanup list, and runs the agent.

use std::io;
use std::sync::Arc;

use runpen_audit::{
    AddedFiles, Cleanup, CleanupList, OtherBoxes, RootsBaseline, StrayFiles, WorktreeRecords,
};
use runpen_host::Error;
use runpen_host::state_layout::saved_folder;
use runpen_pod::{Pod, PodRoots};
use runpen_sandbox::BoxPlan;
use runpen_store::{Event, Exit};

use crate::context::RunContext;
use crate::home::first_start_lock;
use crate::pipeline::check::OwnCommandRunner;
use crate::pipeline::prepare::{AgentStart, PreparedRun, Start};
use crate::record::first_checkpoint::Reading;
use crate::record::write_journal::JournalPlan;
use crate::replay::driver::{ReplayTerminal, drive};
use crate::session::agent_session::Session;
use crate::session::helper::HelperSpec;
use crate::session::limit_watch::LimitWatch;
use crate::session::signals;
use crate::session::supervisor::ProgramKind;
use crate::trusted::protection::AfterRun;

const NO_BOX: &str = "it has no box";

/// Runs the agent, or serves an attached one, and returns how it ended.
pub fn execute(
    context: RunContext<'_>,
    run: &PreparedRun,
    start: Start<'_>,
) -> Result<Exit, Error> {
    match start {
        Start::Agent(agent) => run_agent(context, run, *agent),
        Start::Attached(proxy) => {
            before_agent_starts(context, run, None, &AfterRun::default(), Reading::BeforeAgent)?;
            run.recording.recorder.note_no_journal(NO_BOX);
            let resources = &run.resources;
            proxy.serve(
                context.scratch,
                &run.launch,
                resources.authority.clone(),
                resources.traffic.clone(),
            )?;
            // Being stopped is how `attach` is meant to end.
            run.recording.agent_ended(Exit::SUCCESS);
            Ok(Exit::SUCCESS)
        }
    }
}

fn run_agent(context: RunContext<'_>, run: &PreparedRun, agent: AgentStart) -> Result<Exit, Error> {
    let AgentStart { helper, unboxed_launch, host_listener, grants, after_run, io } = agent;
    let launch = unboxed_launch.as_deref().unwrap_or(&run.launch);
    let recorder = &run.recording.recorder;
    let box_plan = match &helper {
        HelperSpec::Boxed { plan, .. } => Some(&**plan),
        HelperSpec::Unboxed(_) => None,
    };
    if let Some((pod, plan)) = run.pod.as_ref().zip(box_plan) {
        start_pod(context, run, pod, plan)?;
    }
    let own_commands = OwnCommandRunner {
        scratch: context.scratch,
        agent_launch: launch,
        agent_helper: &helper,
        resources: &run.resources,
        recorder,
    };
    if let Some(command) = &run.own_commands.setup {
        own_commands.set_up(command)?;
    }
    // A copy must be read and written before it is mounted, since it may be an overlay's upper layer.
    // The user's own files are read while the box is being built.
    if run.workspace.is_copy {
        before_agent_starts(context, run, box_plan, &after_run, Reading::BeforeAgent)?;
    }
    let io = io.open(launch, recorder)?;
    let pacer = run.resources.pacer.as_ref();
    let terminal = match &io.relays.pty {
        Some(pty) if pacer.is_some() => Some(ReplayTerminal::of(pty, launch)),
        _ => None,
    };
    let limits = LimitWatch::new(recorder.clone());
    let session = Session {
        kind: ProgramKind::Agent,
        launch,
        helper: &helper,
        resources: &run.resources,
        recorder: recorder.clone(),
        host_listener,
        grants,
        limits: limits.clone(),
        journal: plan_journal(context, run, &helper),
    };
    let reading = match session.journal {
        Some(_) => reading_beside_agent(context, run),
        None => Reading::BeforeAgent,
    };
    let session = session.spawn(io)?;
    if !run.workspace.is_copy {
        before_agent_starts(context, run, box_plan, &after_run, reading)?;
    }
    let is_reading = run.recording.read_in_background();

    let serve = || match pacer {
        Some(pacer) => drive(pacer, recorder, terminal, context.reporter, || session.run()),
        None => session.run(),
    };
    // A notice would spoil an agent's own screen, and so waits there for the end of the run.
    let exit = if launch.terminal.is_interactive {
        serve()?
    } else {
        run.credentials.reporting_during(context.reporter, serve)?
    };
    if run.recording.has_unread_files() {
        // An interrupt here is like a kill, after which the next command does the audit.
        signals::interruptible(|| run.recording.wait_for_first_checkpoint(context.reporter));
    }
    if is_reading {
        run.credentials.warn_of_exposed_keys(context.reporter);
    }
    run.recording.agent_ended(exit);
    // Any other run has a summary, which names the commands too.
    if pacer.is_some() || !recorder.is_on() {
        for limit in limits.reached() {
            context.reporter.finding(&limit.describe_hit());
        }
    }
    if let Some(command) = &run.own_commands.check {
        let files = &run.own_commands.check_files;
        let placed = match (&run.pod, run.workspace.root_files.first()) {
            (Some(pod), _) => pod.put_files(files)?,
            (None, Some(project)) => files.put_into(project, &run.credentials.keys),
            (None, None) => Ok(()),
        };
        own_commands.check(command, placed)?;
    }
    Ok(exit)
}

/// Starts the pod with the files of `plan`. From then on the checkpoints are of the pod's files.
fn start_pod(
    context: RunContext<'_>,
    run: &PreparedRun,
    pod: &Arc<Pod>,
    plan: &BoxPlan,
) -> Result<(), Error> {
    let recorder = &run.recording.recorder;
    let folders = &run.launch.folders;
    let roots = PodRoots {
        roots: folders.writable_roots().cloned().collect(),
        own_git_folder: folders.own_git_folder.path().into(),
        include: folders.patterns.include.clone(),
        exclude: folders.patterns.exclude.clone(),
    };
    pod.start(context.scratch, plan, &roots, recorder.objects())?;
    Ok(recorder.take_checkpoints_in(pod.clone())?)
}

/// A private copy needs no journal, since nobody else writes there. Of any other run that can have
/// none, the record says why.
fn plan_journal(
    context: RunContext<'_>,
    run: &PreparedRun,
    helper: &HelperSpec,
) -> Option<JournalPlan> {
    let reason = match helper {
        _ if run.workspace.is_copy => return None,
        HelperSpec::Unboxed(_) => NO_BOX,
        _ if run.launch.switches.no_journal => "it is switched off",
        HelperSpec::Boxed { backend, .. } if !backend.passes_descriptors() => {
            "it is in a container"
        }
        HelperSpec::Boxed { .. } => {
            let name = run.recording.id().unwrap_or(context.scratch.name());
            let saved = saved_folder(&context.machine.state, name);
            let records_every_shell = run.launch.agent.kind() == runpen_agents::AgentKind::Program
                && run.launch.shims.covers_shells;
            let roots = run.workspace.root_files.clone();
            let roots_in_box =
                run.launch.folders.writable_paths().into_iter().map(Into::into).collect();
            let branch = run.workspace.branch.as_ref().map(|open| open.branch.clone());
            return Some(JournalPlan { roots, roots_in_box, branch, saved, records_every_shell });
        }
    };
    run.recording.recorder.note_no_journal(reason);
    None
}

fn reading_beside_agent(context: RunContext<'_>, run: &PreparedRun) -> Reading {
    let state = context.machine.state.clone();
    let scratch = context.scratch.path().to_owned();
    let roots = run.workspace.root_files.clone();
    let is_shared = move || OtherBoxes::can_any_write(&state, &scratch, &roots);
    Reading::MayWait { is_shared: Box::new(is_shared) }
}

/// Does all that must come before the agent can write. `box_plan` is `None` if there is no box.
fn before_agent_starts(
    context: RunContext<'_>,
    run: &PreparedRun,
    box_plan: Option<&BoxPlan>,
    after_run: &AfterRun,
    reading: Reading,
) -> Result<(), Error> {
    let recorder = &run.recording.recorder;
    let mut other_boxes = OtherBoxes::default();
    other_boxes.look(context.machine);
    tracing::info!("taking the first checkpoint");
    run.recording.first_checkpoint(
        &run.launch,
        &run.credentials.keys,
        reading,
        context.reporter,
    )?;
    if let Some((open, id)) = run.workspace.branch.as_ref().zip(run.recording.id()) {
        open.branch.note_run(id)?;
    }
    run.resources.shell.record_start(recorder);
    if let Some(pacer) = &run.resources.pacer {
        pacer.effects.begin(&run.workspace.root_files);
    }
    let Some(box_plan) = box_plan else { return Ok(()) };
    write_cleanup_list(context, run, box_plan, after_run, other_boxes)?;
    if !run.workspace.is_copy {
        run.credentials.warn_of_exposed_keys(context.reporter);
    }
    if let Some(database) = run.home.database_folder() {
        let recorder = Arc::downgrade(recorder);
        let has_started =
            move || recorder.upgrade().is_none_or(|recorder| recorder.has_seen_a_model_call());
        first_start_lock::wait_for_turn(&database, context.reporter, has_started)?;
    }
    Ok(())
}

/// Writes down what must happen after the run, wherever the box can change something of the user's.
fn write_cleanup_list(
    RunContext { machine, scratch, .. }: RunContext<'_>,
    run: &PreparedRun,
    box_plan: &BoxPlan,
    after_run: &AfterRun,
    mut other_boxes: OtherBoxes,
) -> io::Result<()> {
    let roots = run.launch.roots_on_host();
    let works_in_place = !run.workspace.is_copy;
    // This comes first, since later tasks read and write the user's settings.
    let mut tasks = Vec::from_iter(after_run.baseline.clone().map(Cleanup::HoldBackTrustedPaths));
    if works_in_place {
        let records = if run.recording.recorder.takes_checkpoints() {
            WorktreeRecords::in_checkpoints(roots.clone())
        } else {
            WorktreeRecords::copy(roots.clone(), scratch)?
        };
        tasks.push(Cleanup::RestoreWorktrees(records));
    }
    if run.home.is_persistent() {
        tasks.extend(run.home.cleanup(&run.credentials.keys));
        let strays = StrayFiles::new(scratch, &box_plan.mounts).besides(run.home.given_files());
        tasks.push(Cleanup::KeepStrayFiles(strays));
        tasks.push(Cleanup::KeepNewCaches(run.new_caches.clone()));
        if let Some(setup) = &run.launch.host_setup {
            tasks.push(Cleanup::KeepAddedFiles(AddedFiles::save(&setup.writable_files, scratch)?));
        }
    }
    if works_in_place {
        let mut baseline = RootsBaseline::take(machine, &roots, &after_run.watched);
        other_boxes.look(machine);
        other_boxes.note_in(&mut baseline);
        if baseline.is_shared() {
            run.recording.recorder.event(Event::OtherBoxAtStart);
        }
        tasks.push(Cleanup::AuditRoots(baseline.into()));
    }
    let branch = run.workspace.branch.as_ref();
    tasks.extend(branch.map(|open| Cleanup::PublishBranch((&open.branch.folder).into())));
    if tasks.is_empty() {
        return Ok(());
    }
    let name = run.recording.id().unwrap_or(scratch.name());
    CleanupList { run: name.into(), project: run.launch.folders.project().into(), tasks }
        .write(scratch)
}
