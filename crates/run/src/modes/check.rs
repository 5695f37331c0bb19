//! The user's check, run in the agent's place on a private copy of one checkpoint, as `bisect` does.
//!
//! Invariant: it is given no key and no way to the network, and leaves no record.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use runpen_checkpoint::TodaysFiles;
use runpen_guest::RunFolder;
use runpen_host::{Error, Machine, Reporter, Scratch, quoted};
use runpen_sandbox::ResourceLimits;
use runpen_store::Exit;
use runpen_timeline::Timeline;

use crate::auth::credentials::Credentials;
use crate::context::RunContext;
use crate::home::agent_home::HomeSource;
use crate::launch::definition::Launch;
use crate::launch::restart::{ChooseFallback, check_restartable, fit_to_today};
use crate::pipeline;
use crate::pipeline::check::launch_for_check;
use crate::pipeline::spec::{BoxSpec, Isolation, RunSpec};
use crate::session::output_end::OutputEnd;
use crate::session::shell_source::ShellSource;
use crate::session::stdio::{AgentIo, LIVE_IDLE_TIMEOUT};
use crate::traffic::aux_responses::AuxResponses;
use crate::traffic::sources::offline::OfflineSource;
use crate::workspace::copy::{CopyPoint, CopySource};
use crate::workspace::source::Workspace;

/// The status by which a check says that it cannot test these files.
const UNTESTABLE: i32 = 125;

pub struct CheckOptions<'a> {
    /// A command line for the agent's shell.
    pub command: &'a str,
    /// Where it starts, relative to the project.
    pub folder: &'a Path,
    /// The files and folders that are as they are today, relative to the project.
    pub from_today: &'a [PathBuf],
    pub resources: ResourceLimits,
    /// The box to use where bubblewrap does not work.
    pub fallback: ChooseFallback,
    /// Whether it is stopped after as long as a fork's check. If not, it may take any time.
    pub has_time_limit: bool,
}

pub struct CheckResult {
    pub exit: Exit,
    /// The end of what it printed.
    pub output: Vec<u8>,
}

/// Refuses a run on whose checkpoints no check can be run with these options.
pub fn ensure_checkable(recorded: &Timeline, options: &CheckOptions<'_>) -> Result<(), Error> {
    let id = recorded.id();
    let refuse = |reason: &str| {
        Err(Error::usage(format!("run {id} {reason}"))
            .hint(format!("to read it: `runpen show {id}`")))
    };
    if recorded.launch.switches.no_fs {
        return refuse("recorded no files, as `--no-fs` asks");
    }
    if check_restartable(recorded).is_err() {
        return refuse("was not started by runpen, so there is no box to run a check in");
    }
    if recorded.launch.imported.is_some() && !options.from_today.is_empty() {
        return Err(Error::usage(format!(
            "run {id} came from an import, so it gets none of your files"
        ))
        .hint("leave out `--with`"));
    }
    Ok(())
}

/// Runs a check on the files of the checkpoint at this index, in the box that `recorded` had.
pub fn check_checkpoint(
    machine: &Machine,
    recorded: &Arc<Timeline>,
    checkpoint: usize,
    options: &CheckOptions<'_>,
    reporter: &dyn Reporter,
) -> Result<CheckResult, Error> {
    let scratch = Scratch::new(&machine.state)?;
    let context = RunContext { machine, scratch: &scratch, reporter };
    let (launch, backend) = fit_to_today(
        machine,
        launch_of(recorded, options)?,
        recorded.project(),
        Some(options.fallback),
        reporter,
    )?;
    let (output_end, output) = OutputEnd::open()?;
    let from_today =
        TodaysFiles { source: recorded.project().into(), paths: options.from_today.to_vec() };
    let spec = RunSpec {
        launch,
        workspace: Workspace::Copy(CopySource {
            recorded: recorded.clone(),
            point: CopyPoint::ForCheck(checkpoint),
            from_today,
            is_written_by_host: false,
        }),
        home: HomeSource::Recorded(recorded.clone()),
        isolation: Isolation::Boxed {
            sandbox: Box::new(BoxSpec::closed(backend, options.resources)),
            io: AgentIo::Unattended {
                input_of: None,
                output,
                idle_timeout: if options.has_time_limit {
                    LIVE_IDLE_TIMEOUT
                } else {
                    Duration::MAX
                },
            },
        },
        models: Box::new(OfflineSource(AuxResponses::new(recorded.clone()))),
        credentials: Credentials::default(),
        // Every checkpoint gets the same shell, so that only the files differ.
        shell: ShellSource::forked(recorded, u32::MAX)?,
        pacer: None,
        record: None,
        known_gaps: Vec::new(),
        own_commands: Default::default(),
    };
    let exit = pipeline::run(context, spec)?.exit;
    Ok(CheckResult { exit, output: output_end.take() })
}

fn launch_of(recorded: &Timeline, options: &CheckOptions<'_>) -> Result<Launch, Error> {
    // The folder may be missing from an early checkpoint.
    let command = match options.folder {
        folder if folder == Path::new("") => options.command.to_owned(),
        folder => {
            let folder = quoted(Path::new(".").join(folder));
            format!("cd {folder} || exit {UNTESTABLE}\n{}", options.command)
        }
    };
    let mut launch =
        launch_for_check(&Launch::from_stored(recorded)?, &RunFolder::in_box(), &command);
    launch.program.cwd = launch.folders.project().into();
    launch.env.agent.insert("PWD".into(), (&launch.program.cwd).into());
    launch.terminal.is_interactive = false;
    launch.terminal.outputs_on_terminal = [false; 2];
    Ok(launch)
}
