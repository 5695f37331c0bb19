//! Runs the user's own commands in the agent's place: a set-up before the first checkpoint, and a check
//! after the last.

use std::io;
use std::sync::Arc;

use runpen_agents::EXEC;
use runpen_guest::RunFolder;
use runpen_host::{Error, ErrorKind, Scratch};
use runpen_store::{Event, Exit, GapKind, Stdin};

use crate::launch::definition::Launch;
use crate::mounts::temporary::put_on_disk;
use crate::record::recorder::Recorder;
use crate::session::agent_session::{Session, SessionResources};
use crate::session::grants::Grants;
use crate::session::helper::HelperSpec;
use crate::session::limit_watch::LimitWatch;
use crate::session::output_end::OutputEnd;
use crate::session::stdio::{AgentIo, LIVE_IDLE_TIMEOUT};
use crate::session::supervisor::ProgramKind;

/// How many of a failed set-up's last lines its error quotes.
const QUOTED_LINES: usize = 5;

pub struct OwnCommandRunner<'a> {
    pub scratch: &'a Scratch,
    pub agent_launch: &'a Launch,
    pub agent_helper: &'a HelperSpec,
    pub resources: &'a SessionResources,
    pub recorder: &'a Arc<Recorder>,
}

impl OwnCommandRunner<'_> {
    /// Fails unless `command` succeeds.
    pub fn set_up(&self, command: &str) -> Result<(), Error> {
        let (exit, output) = self.run("setup", command)?;
        if exit == Exit::SUCCESS {
            return Ok(());
        }
        let output = self.recorder.masker.mask_text(&String::from_utf8_lossy(&output));
        let lines: Vec<_> = output.trim().lines().collect();
        let end = lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n");
        let error = Error::new(ErrorKind::Sandbox, format!("the set-up command ended with {exit}"));
        Err(if end.is_empty() { error } else { error.cause(end) })
    }

    /// Runs the check, and records how it ended. `placed` is the outcome of putting its files in place.
    /// If the agent has made that fail, the check fails.
    pub fn check(&self, command: &str, placed: io::Result<()>) -> Result<(), Error> {
        let (exit, output) = match placed {
            Ok(()) => self.run("check", command)?,
            Err(error) if error.kind() == io::ErrorKind::StorageFull => return Err(error.into()),
            Err(error) => (Exit::Code(1), format!("runpen: {error}\n").into_bytes()),
        };
        let output = self.recorder.body(&output);
        let command = self.recorder.masker.mask_text(command);
        self.recorder.event(Event::Check { command, exit, output });
        Ok(())
    }

    /// Runs `command` as the agent's shell would, and returns the end of its output too. `name` tells
    /// its box from the agent's.
    fn run(&self, name: &str, command: &str) -> Result<(Exit, Vec<u8>), Error> {
        tracing::info!("running the {name}");
        let helper = self.helper(name)?;
        let launch = launch_for_check(self.agent_launch, &helper.run_folder(), command);
        let (output_end, output) = OutputEnd::open()?;
        // What the command itself runs is no part of the agent's record.
        let no_record = Recorder::new(None, self.recorder.masker.clone());
        let io = AgentIo::Unattended { input_of: None, output, idle_timeout: LIVE_IDLE_TIMEOUT }
            .open(&launch, &no_record)?;
        let session = Session {
            kind: ProgramKind::OwnCommand,
            launch: &launch,
            helper: &helper,
            resources: self.resources,
            recorder: no_record.clone(),
            host_listener: None,
            grants: Grants::default(),
            limits: LimitWatch::new(self.recorder.clone()),
            journal: None,
        };
        let exit = session.spawn(io)?.run()?;
        if let Some(gap) = no_record.gap_of(&GapKind::Box) {
            self.recorder.gap(gap);
        }
        Ok((exit, output_end.take()))
    }

    fn helper(&self, name: &str) -> io::Result<HelperSpec> {
        let mut helper = self.agent_helper.clone();
        if let HelperSpec::Boxed { backend, plan } = &mut helper {
            // An engine may not yet have let go of the name of the agent's container.
            if let Some(container) = &mut plan.name {
                *container += &format!("-{name}");
            }
            put_on_disk(plan, &**backend, self.scratch, name)?;
        }
        Ok(helper)
    }
}

/// The agent's launch, with the shim of the agent's shell as its program.
pub fn launch_for_check(agent_launch: &Launch, folder: &RunFolder, command: &str) -> Launch {
    let mut launch = Launch { agent: EXEC, ..agent_launch.clone() };
    let shell = launch.shims.agent_shell.as_deref().unwrap_or("sh");
    launch.program.path = folder.shims().join(shell);
    launch.program.args = vec!["-c".into(), command.into()];
    launch.program.prelude = None;
    launch.terminal.stdin = Stdin::Null;
    launch
}
