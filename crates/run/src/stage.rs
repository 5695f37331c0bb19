//! A box around a private copy of a recorded run, as a replay and a fork both need it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use runpen_ca::Authority;
use runpen_files::find_program;
use runpen_sandbox::{BoxPlan, Mount, Source};
use runpen_snapshot::Scanner;
use runpen_store::{Event, Launch, Objects, Stdin};
use runpen_terminal::{Detached, StdinKind};
use runpen_timeline::Timeline;

use crate::dot_env::ProjectEnv;
use crate::layout::How;
use crate::lending::lend;
use crate::private_copy::{private_copies, throwaway_home};
use crate::recorder::Recorder;
use crate::scratch::Scratch;
use crate::wall::Wall;
use crate::{Container, Error, Machine, caches, imported, layout};

pub struct Stage {
    pub plan: BoxPlan,
    pub authority: Arc<Authority>,
    pub scanners: Vec<Scanner>,
    /// Where the host has each covered root's copy.
    pub copies: Vec<PathBuf>,
    pub dot_env: ProjectEnv,
}

pub struct Staging<'a> {
    pub machine: &'a Machine,
    pub recorded: &'a Timeline,
    pub scratch: &'a Scratch,
    pub objects: &'a Arc<Objects>,
    /// The step whose checkpoint is copied.
    pub step: u32,
    /// The host will write into the copy, which an overlay does not allow.
    pub is_written: bool,
    pub more_mounts: Vec<Mount>,
}

/// The kind of box that the run had. In `launch`, it puts today's program for one that is gone.
pub fn wall_again(
    machine: &Machine,
    recorded: &Timeline,
    launch: &mut Launch,
    notices: &mut Vec<String>,
) -> Result<Wall, Error> {
    let writable = layout::writable_roots(&recorded.launch);
    let container = launch
        .container
        .as_ref()
        .map(|it| Container::again(machine, it, &writable, notices))
        .transpose()?;
    if launch.imported.is_some() {
        imported::adopt(machine, launch)?;
    } else if container.is_none() {
        find_agent(machine, recorded, launch, notices)?;
    }
    Wall::new(machine, container, &writable)
}

impl Staging<'_> {
    pub fn build(
        self,
        wall: &Wall,
        launch: &Launch,
        notices: &mut Vec<String>,
    ) -> Result<Stage, Error> {
        let Self { machine, recorded, scratch, .. } = self;
        let (mut mounts, scanners) =
            private_copies(&self, Some(wall).filter(|_| !self.is_written), notices)?;
        let copies = Vec::from_iter(mounts.iter().filter_map(|it| match &it.source {
            Source::Writable(files) | Source::Overlay { upper: files, .. } => Some(files.clone()),
            _ => None,
        }));
        let dot_env =
            copies.first().map(|files| ProjectEnv::read(launch, files)).unwrap_or_default();
        mounts.extend(self.more_mounts);
        mounts.push(Mount::new(
            launch.home.path(),
            Source::Writable(throwaway_home(recorded, scratch)?),
        ));
        if launch.imported.is_some() {
            mounts.extend(imported::tools(machine, launch));
            mounts.push(Mount::new(caches::IN_BOX, Source::Scratch));
        } else {
            mounts.extend(layout::tools(launch).0);
            mounts.extend(caches::mounts(launch, &machine.state, &mounts, |name, it| {
                lend(machine, wall, scratch, name, it)
            })?);
        }
        let how = How { container: wall.container(), shares_network: false, is_admin: false };
        let authority = Authority::new("runpen run").map_err(Error::new)?;
        let plan =
            layout::full(machine, launch, scratch, &authority.certificate_pem(), mounts, how)?;
        Ok(Stage { plan, authority: authority.into(), scanners, copies, dot_env })
    }
}

/// The recorded input, for an agent that is started as `launch` says.
pub fn detached(recorded: &Timeline, launch: &Launch, recorder: &Recorder) -> io::Result<Detached> {
    let stdin = match launch.stdin {
        Stdin::Null => StdinKind::Null,
        Stdin::Stream => StdinKind::Stream,
        Stdin::Terminal => StdinKind::Terminal,
    };
    let size = recorded.run.records.iter().find_map(|record| match record.event {
        Event::Resize { rows, columns } => Some((rows, columns)),
        _ => None,
    });
    let input = if recorded.launch.interactive && recorded.launch.stdin == Stdin::Terminal {
        Vec::new()
    } else {
        recorded.input()?
    };
    // A run that goes on live can be replayed in its turn.
    size.into_iter().for_each(|(rows, columns)| recorder.event(Event::Resize { rows, columns }));
    recorder.event(Event::Stdin { body: recorder.body(&input) });
    Ok(Detached { stdin, input, on_terminal: launch.on_terminal, size: size.unwrap_or_default() })
}

/// The recorded program if it is still there, else the one of that name on PATH.
fn find_agent(
    machine: &Machine,
    recorded: &Timeline,
    launch: &mut Launch,
    notices: &mut Vec<String>,
) -> Result<(), Error> {
    let program = recorded.launch.program.path();
    if program.exists() || layout::brings_program(launch) {
        return Ok(());
    }
    let Some(found) = find_program(program.file_name().unwrap_or_default(), machine.search_path())
    else {
        let hint = recorded.agent.install_command().unwrap_or("put it back, or on your PATH");
        return Err(
            Error::new(format!("the recorded program `{}` is gone", program.display())).hint(hint)
        );
    };
    notices.push(format!("`{}` is gone, so `{}` was used", program.display(), found.display()));
    launch.program = found.into();
    Ok(())
}
