//! Runs the user's check in a fork's box, once the agent has ended and its last checkpoint is taken.

use std::sync::Arc;

use runpen_agents::EXEC;
use runpen_ca::Authority;
use runpen_inbox::RunFolder;
use runpen_sandbox::BoxPlan;
use runpen_store::{Event, Launch, Stdin};

use crate::Error;
use crate::dot_env::ProjectEnv;
use crate::enclosure::Enclosure;
use crate::recorder::Recorder;
use crate::rerun::LIVE_PATIENCE;
use crate::scratch::Scratch;
use crate::session::Session;
use crate::shell::Kits;
use crate::traffic::Traffic;
use crate::wall::Wall;

/// The end of its output says why it failed.
const MAX_KEPT_LEN: u64 = 1 << 20;

/// What the agent had.
pub struct Again<'a> {
    pub wall: Wall,
    pub plan: BoxPlan,
    pub launch: &'a Launch,
    pub authority: Arc<Authority>,
    pub traffic: Arc<Traffic>,
    pub dot_env: ProjectEnv,
    pub kits: Kits,
}

pub fn run(
    again: Again<'_>,
    command: &str,
    scratch: &Scratch,
    recorder: &Recorder,
) -> Result<(), Error> {
    let Again { wall, mut plan, launch, authority, traffic, dot_env, kits } = again;
    // An engine may not yet have let go of the agent's.
    plan.name.iter_mut().for_each(|name| *name += "-check");
    let shell = launch.agent_shell.as_deref().unwrap_or("sh");
    let launch = Launch {
        program: RunFolder::in_box().shims().join(shell).into(),
        full_args: vec!["-c".into(), command.into()],
        prelude: None,
        interactive: false,
        stdin: Stdin::Null,
        ..launch.clone()
    };
    let file = scratch.folder("output")?.join("check");
    let session = Session {
        enclosure: Enclosure::Box(wall, plan),
        launch: &launch,
        agent: EXEC,
        authority,
        recorder: Recorder::new(None, recorder.masker.clone(), Vec::new()),
        traffic,
        door: None,
        grants: Default::default(),
        dot_env,
        kits,
        stdio: runpen_terminal::detached(Default::default(), fs_err::File::create(&file)?)?,
        patience: Some(LIVE_PATIENCE),
    };
    let (exit, mut output, mut file) = (session.run()?, Vec::new(), fs_err::File::open(file)?);
    let start = file.metadata()?.len().saturating_sub(MAX_KEPT_LEN);
    std::io::Seek::seek(&mut file, std::io::SeekFrom::Start(start))?;
    std::io::Read::read_to_end(&mut file, &mut output)?;
    recorder.event(Event::Check {
        command: recorder.masker.mask_text(command),
        exit,
        output: recorder.body(&output),
    });
    Ok(())
}
