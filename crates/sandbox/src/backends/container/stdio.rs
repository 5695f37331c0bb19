//! Decides how a container's input, output and terminal are carried over the channel.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

use runpen_guest::protocol::{Relayed, TERMINAL};
use runpen_store::Stdin;
use runpen_terminal::GuestStdio;
use rustix::termios::{self, OptionalActions};

use crate::backends::container::engine::Engine;
use crate::helper_process::{RelayedStdio, terminal_size};
use crate::plan::{BoxPlan, MountSource, Privilege};

pub fn relay(
    engine: &Engine,
    plan: &BoxPlan,
    GuestStdio { stdio, terminal }: GuestStdio,
    stdin: Stdin,
) -> io::Result<RelayedStdio> {
    // In a pipeline others use the terminal too, so it keeps its modes and the box gets lines.
    let is_cooked = !(stdio[0].is_terminal() && stdio[1].is_terminal());
    if let Some(terminal) = terminal.as_ref().filter(|_| !is_cooked) {
        let mut modes = termios::tcgetattr(terminal)?;
        modes.make_raw();
        termios::tcsetattr(terminal, OptionalActions::Now, &modes)?;
    }
    let identity =
        |place: usize| rustix::fs::fstat(&stdio[place]).map(|it| (it.st_dev, it.st_ino)).ok();
    let streams = [0, 1, 2].map(|place| match place {
        0 if stdin == Stdin::Null => None,
        0 if is_cooked => Some(0),
        _ if stdio[place].is_terminal() => Some(TERMINAL),
        2 if identity(1) == identity(2) => Some(1),
        _ => Some(place),
    });
    let links = plan.mounts.iter().filter_map(|mount| match &mount.source {
        MountSource::Symlink(target) => Some(((&mount.at).into(), target.into())),
        _ => None,
    });
    let writable = plan.mounts.iter().filter(|it| matches!(it.source, MountSource::Writable(_)));
    let (uid, gid) = engine.ids();
    let gives_back = plan.privilege == Privilege::Admin && engine.has_real_root() && uid != 0;
    let for_helper = Relayed {
        streams,
        size: terminal.as_ref().map(terminal_size).unwrap_or_default(),
        is_cooked,
        links: links.collect(),
        give_back: gives_back.then(|| (writable.map(|it| (&it.at).into()).collect(), uid, gid)),
    };
    let [input, output, error] = stdio.map(|it| Some(it.into()));
    let files = [
        input,
        output,
        error,
        terminal.as_ref().map(OwnedFd::try_clone).transpose()?.map(File::from),
    ];
    Ok(RelayedStdio { for_helper, files, terminal })
}
