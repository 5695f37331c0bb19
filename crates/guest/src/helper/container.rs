//! What the helper does only in a container, which can be handed no descriptor: it makes the
//! agent's standard input, output and terminal out of streams, and cleans up at the end.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use runpen_files::OsText;
use rustix::termios::{self, InputModes, OptionalActions, OutputModes, Winsize};
use tokio::io::{AsyncReadExt, ReadHalf, WriteHalf};
use tokio::task::JoinHandle;

use crate::channel::{Channel, Stream};
use crate::protocol::{Purpose, Relayed, TERMINAL, send};
use crate::relay::{file_to_stream, stream_to_file};
use crate::stdio::pump;

const STDIN: usize = 0;

/// Makes the helper's own standard input and output into the channel's socket.
pub fn channel_on_stdio() -> io::Result<UnixStream> {
    let duplicate = |fd| rustix::io::fcntl_dupfd_cloexec(fd, 3).map(File::from);
    let from_host = duplicate(rustix::stdio::stdin())?;
    let to_host = duplicate(rustix::stdio::stdout())?;
    release_stdin_and_stdout()?;
    let (channel_end, outward) = UnixStream::pair()?;
    let inward = outward.try_clone()?;
    std::thread::spawn(move || {
        pump(from_host, &inward);
        inward.shutdown(std::net::Shutdown::Write)
    });
    std::thread::spawn(move || {
        pump(&outward, to_host);
        // runpen is gone.
        std::process::exit(0)
    });
    Ok(channel_end)
}

fn release_stdin_and_stdout() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

pub fn resize_terminal((rows, columns): (u16, u16)) {
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let _ = termios::tcsetwinsize(io::stdout(), size);
}

/// Returns the agent's standard input, output and error, and what must be done at the end. The
/// terminal, if there is one, becomes the helper's standard output.
pub async fn set_up(channel: &Channel, relayed: &Relayed) -> io::Result<([OwnedFd; 3], Teardown)> {
    for (link, target) in &relayed.links {
        // A missing link costs a convenience at most.
        if let Some(folder) = link.path().parent() {
            let _ = std::fs::create_dir_all(folder);
        }
        let _ = std::os::unix::fs::symlink(target.path(), link.path());
    }
    let started_s = runpen_files::platform::file_time_now_ns() / 1_000_000_000;
    let mut outputs = Vec::new();
    if relayed.streams.contains(&Some(TERMINAL)) {
        outputs.push(open_terminal(channel, relayed).await?);
    }
    let mut stdio: Vec<OwnedFd> = Vec::new();
    for (position, number) in relayed.streams.into_iter().enumerate() {
        stdio.push(match number {
            None => File::open("/dev/null")?.into(),
            Some(TERMINAL) => rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?,
            // One file for both outputs keeps their order.
            Some(earlier) if earlier < position => stdio[earlier].try_clone()?,
            Some(number) => {
                let (reader, writer) = io::pipe()?;
                let (mut from_host, to_host) = open_stream(channel, number).await?;
                if number == STDIN {
                    stream_to_file(from_host, OwnedFd::from(writer).into());
                    reader.into()
                } else {
                    file_to_stream(OwnedFd::from(reader).into(), to_host);
                    // The host sends nothing here, and closes the stream once it has all the output.
                    outputs.push(tokio::spawn(async move { drop(from_host.read(&mut [0]).await) }));
                    writer.into()
                }
            }
        });
    }
    let stdio = stdio.try_into().map_err(|_| io::Error::other("there are three"))?;
    Ok((stdio, Teardown { outputs, give_back: relayed.give_back.clone(), started_s }))
}

async fn open_stream(
    channel: &Channel,
    number: usize,
) -> io::Result<(ReadHalf<Stream>, WriteHalf<Stream>)> {
    let mut stream = channel.open();
    send(&mut stream, &Purpose::Stdio(number)).await?;
    Ok(tokio::io::split(stream))
}

/// Makes a pty and relays it. The returned task ends when the host has closed the pty's stream.
async fn open_terminal(channel: &Channel, relayed: &Relayed) -> io::Result<JoinHandle<()>> {
    let (master, slave) = runpen_files::platform::open_pty()?;
    let master = File::from(master);
    rustix::stdio::dup2_stdout(slave)?;
    let mut modes = termios::tcgetattr(&master)?;
    modes.input_modes |= InputModes::IUTF8;
    modes.output_modes.set(OutputModes::OPOST, !relayed.is_cooked);
    termios::tcsetattr(&master, OptionalActions::Now, &modes)?;
    resize_terminal(relayed.size);
    let (keystrokes, screen) = open_stream(channel, TERMINAL).await?;
    let keystrokes_ended = stream_to_file(keystrokes, master.try_clone()?);
    file_to_stream(master, screen);
    Ok(tokio::spawn(async { drop(keystrokes_ended.await) }))
}

/// What is left to do in a container once the host has ended the run.
pub struct Teardown {
    /// Each task ends when the host has all of one output.
    outputs: Vec<JoinHandle<()>>,
    /// See [`Relayed::give_back`].
    give_back: Option<(Vec<OsText>, u32, u32)>,
    /// When the run began, in seconds since the Unix epoch.
    started_s: i64,
}

impl Teardown {
    /// Only for a container's helper, since this kills every other process but process 1.
    pub async fn run(self) -> io::Result<()> {
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), nix::sys::signal::SIGKILL);
        release_stdin_and_stdout()?;
        for output in self.outputs {
            let _ = output.await;
        }
        if let Some((folders, uid, gid)) = self.give_back {
            chown_new_files_of_root(&folders, self.started_s, uid, gid);
        }
        Ok(())
    }
}

fn chown_new_files_of_root(folders: &[OsText], since_s: i64, uid: u32, gid: u32) {
    let mut pending: Vec<_> = folders.iter().map(|folder| folder.path().to_owned()).collect();
    while let Some(path) = pending.pop() {
        let Ok(meta) = path.symlink_metadata() else { continue };
        if meta.uid() == 0 && meta.ctime() >= since_s {
            let _ = std::os::unix::fs::lchown(&path, Some(uid), Some(gid));
        }
        if meta.is_dir()
            && let Ok(entries) = std::fs::read_dir(&path)
        {
            pending.extend(entries.flatten().map(|entry| entry.path()));
        }
    }
}
