//! Decides how a container's input, output and terminal are carried over the channel.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

use runpen_files::OsText;
use runpen_guest::protocol::{Relayed, TERMINAL};
use runpen_store::Stdin;
use runpen_terminal::GuestStdio;
use rustix::termios::{self, OptionalActions};

use crate::backends::container::engine::{Engine, EngineMode};
use crate::helper_process::{RelayedStdio, terminal_size};
use crate::plan::{BoxPlan, MountSource, Privilege};

/// Prepares the host's side of the relay, and the helper's instructions for the other side.
pub fn relay_stdio(
    plan: &BoxPlan,
    GuestStdio { stdio, terminal }: GuestStdio,
    stdin: Stdin,
) -> io::Result<RelayedStdio> {
    // In a pipeline other programs use the terminal too, so it keeps its modes and the box gets lines.
    let is_cooked = !(stdio[0].is_terminal() && stdio[1].is_terminal());
    if !is_cooked && let Some(terminal) = &terminal {
        let mut modes = termios::tcgetattr(terminal)?;
        modes.make_raw();
        termios::tcsetattr(terminal, OptionalActions::Now, &modes)?;
    }
    let streams = [0, 1, 2].map(|number| match number {
        0 if stdin == Stdin::Null => None,
        0 if is_cooked => Some(0),
        _ if stdio[number].is_terminal() => Some(TERMINAL),
        2 if file_identity(&stdio[1]) == file_identity(&stdio[2]) => Some(1),
        _ => Some(number),
    });
    let links = plan.mounts.iter().filter_map(|mount| match &mount.source {
        MountSource::Symlink(target) => Some(((&mount.at).into(), target.into())),
        _ => None,
    });
    let for_helper = Relayed {
        streams,
        size: terminal.as_ref().map(terminal_size).unwrap_or_default(),
        is_cooked,
        links: links.collect(),
        give_back: None,
    };
    let [input, output, error] = stdio.map(|descriptor| Some(File::from(descriptor)));
    let terminal_file = terminal.as_ref().map(OwnedFd::try_clone).transpose()?.map(File::from);
    Ok(RelayedStdio { for_helper, files: [input, output, error, terminal_file], terminal })
}

fn file_identity(descriptor: &OwnedFd) -> Option<impl PartialEq> {
    rustix::fs::fstat(descriptor).map(|stat| (stat.st_dev, stat.st_ino)).ok()
}

/// The folders in which the box could leave files that root owns, with the user's uid and gid.
pub(super) fn folders_to_give_back(
    engine: &Engine,
    plan: &BoxPlan,
) -> Option<(Vec<OsText>, u32, u32)> {
    let (uid, gid) = engine.user_ids();
    if plan.privilege == Privilege::User || engine.mode == EngineMode::Rootless || uid == 0 {
        return None;
    }
    let writable =
        plan.mounts.iter().filter(|mount| matches!(mount.source, MountSource::Writable(_)));
    Some((writable.map(|mount| (&mount.at).into()).collect(), uid, gid))
}
