//! Decides how a container's input, output and terminal are carried over the channel.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

use runpen_inbox::protocol::{Relayed, TERMINAL};
use runpen_sandbox::{BoxPlan, Source};
use runpen_store::{Launch, Stdin};
use runpen_terminal::Ends;
use rustix::termios::{self, OptionalActions};

use crate::Container;

pub struct Joined {
    pub for_helper: Relayed,
    /// By the number of the stream that each is joined to.
    pub files: [Option<File>; 4],
    pub terminal: Option<OwnedFd>,
}

pub fn size_of(terminal: &OwnedFd) -> (u16, u16) {
    termios::tcgetwinsize(terminal).map(|it| (it.ws_row, it.ws_col)).unwrap_or_default()
}

impl Joined {
    pub fn new(
        container: &Container,
        plan: &BoxPlan,
        launch: &Launch,
        Ends { stdio, terminal }: Ends,
    ) -> io::Result<Self> {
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
            0 if launch.stdin == Stdin::Null => None,
            0 if is_cooked => Some(0),
            _ if stdio[place].is_terminal() => Some(TERMINAL),
            2 if identity(1) == identity(2) => Some(1),
            _ => Some(place),
        });
        let links = plan.mounts.iter().filter_map(|mount| match &mount.source {
            Source::Symlink(target) => Some(((&mount.at).into(), target.into())),
            _ => None,
        });
        let writable = plan.mounts.iter().filter(|it| matches!(it.source, Source::Writable(_)));
        let (uid, gid) = container.engine.ids();
        let gives_back = plan.is_admin && container.engine.has_real_root() && uid != 0;
        let for_helper = Relayed {
            streams,
            size: terminal.as_ref().map(size_of).unwrap_or_default(),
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
        Ok(Self { for_helper, files, terminal })
    }
}
