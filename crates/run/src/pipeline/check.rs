//! Runs the user's check in the agent's place, once the agent has ended and its last checkpoint is taken.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use runpen_agents::EXEC;
use runpen_guest::RunFolder;
use runpen_host::{Error, Scratch};
use runpen_store::{Event, Stdin};

use crate::launch::definition::Launch;
use crate::mounts::temporary::put_on_disk;
use crate::record::recorder::Recorder;
use crate::session::agent_session::{Session, SessionResources};
use crate::session::grants::Grants;
use crate::session::helper::HelperSpec;
use crate::session::limit_watch::LimitWatch;
use crate::session::stdio::{AgentIo, LIVE_IDLE_TIMEOUT};

/// How much of the end of the check's output is kept. The end is where a check says why it failed.
const MAX_KEPT_LEN: u64 = 1 << 20;

/// Runs `command` as the agent's shell would, and records how it ended.
pub fn run_check(
    scratch: &Scratch,
    command: &str,
    agent_launch: &Launch,
    agent_helper: &HelperSpec,
    resources: &SessionResources,
    recorder: &Arc<Recorder>,
) -> Result<(), Error> {
    tracing::info!("running the check");
    let helper = helper_for_check(agent_helper, scratch)?;
    let launch = launch_for_check(agent_launch, &helper.run_folder(), command);
    let output_file = scratch.folder("output")?.join("check");
    let output = fs_err::File::create(&output_file)?.into();
    // What the check itself runs is no part of the agent's record.
    let no_record = Recorder::new(None, recorder.masker.clone());
    let io = AgentIo::Unattended { input_of: None, output, idle_timeout: LIVE_IDLE_TIMEOUT }
        .open(&launch, &no_record)?;
    let session = Session {
        launch: &launch,
        helper: &helper,
        resources,
        recorder: no_record,
        host_listener: None,
        grants: Grants::default(),
        limits: LimitWatch::new(recorder.clone()),
        journal: None,
    };
    let exit = session.spawn(io)?.run()?;
    let output = recorder.body(&read_end(&output_file)?);
    recorder.event(Event::Check { command: recorder.masker.mask_text(command), exit, output });
    Ok(())
}

fn helper_for_check(agent_helper: &HelperSpec, scratch: &Scratch) -> io::Result<HelperSpec> {
    let mut helper = agent_helper.clone();
    if let HelperSpec::Boxed { backend, plan } = &mut helper {
        // An engine may not yet have let go of the name of the agent's container.
        if let Some(name) = &mut plan.name {
            *name += "-check";
        }
        put_on_disk(plan, &**backend, scratch, "check")?;
    }
    Ok(helper)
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

/// As much of the end of a check's output as is kept.
pub fn read_end(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = fs_err::File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_KEPT_LEN)))?;
    let mut end = Vec::new();
    file.read_to_end(&mut end)?;
    Ok(end)
}
