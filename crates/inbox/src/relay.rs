//! Standard input, output and the terminal as streams of the channel, for a container, which can be
//! handed no descriptor.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use runpen_files::OsText;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{self, InputModes, OptionalActions, OutputModes, Winsize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::channel::Channel;
use crate::protocol::{Purpose, Relayed, TERMINAL, send};

const BUFFER_LEN: usize = 64 << 10;

/// Any file may block, and some cannot be polled, so each direction has a thread. Whoever shares
/// the file may also have made it non-blocking.
fn patiently<T>(
    file: &File,
    flags: PollFlags,
    mut act: impl FnMut(&File) -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match act(file) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                let _ = poll(&mut [PollFd::new(file, flags)], None);
            }
            done => return done,
        }
    }
}

/// Copies until either side ends.
pub fn file_to_stream(file: File, mut stream: impl AsyncWrite + Send + Unpin + 'static) {
    let runtime = Handle::current();
    std::thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_LEN];
        while let Ok(len @ 1..) = patiently(&file, PollFlags::IN, |mut it| it.read(&mut buffer)) {
            if runtime.block_on(stream.write_all(&buffer[..len])).is_err() {
                break;
            }
        }
        let _ = runtime.block_on(stream.shutdown());
    });
}

/// Copies until either side ends, and then says so.
pub fn stream_to_file(
    mut stream: impl AsyncRead + Send + Unpin + 'static,
    file: File,
) -> oneshot::Receiver<()> {
    let (runtime, (done, waiting)) = (Handle::current(), oneshot::channel());
    std::thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_LEN];
        'copy: while let Ok(len @ 1..) = runtime.block_on(stream.read(&mut buffer)) {
            let mut rest = &buffer[..len];
            while !rest.is_empty() {
                let Ok(len) = patiently(&file, PollFlags::OUT, |mut it| it.write(rest)) else {
                    break 'copy;
                };
                rest = &rest[len..];
            }
        }
        drop((file, stream));
        done.send(())
    });
    waiting
}

/// Makes the helper's own standard input and output into the channel's socket.
pub(crate) fn channel_on_stdio() -> io::Result<UnixStream> {
    let own = |fd| rustix::io::fcntl_dupfd_cloexec(fd, 3).map(File::from);
    let (input, output) = (own(rustix::stdio::stdin())?, own(rustix::stdio::stdout())?);
    release_terminal()?;
    let (ours, theirs) = UnixStream::pair()?;
    let inward = theirs.try_clone()?;
    std::thread::spawn(move || {
        crate::stand_in::pump(input, &inward, |_| {});
        inward.shutdown(std::net::Shutdown::Write)
    });
    std::thread::spawn(move || {
        crate::stand_in::pump(&theirs, output, |_| {});
        // runpen is gone.
        std::process::exit(0)
    });
    Ok(ours)
}

fn release_terminal() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

pub(crate) fn resize((rows, columns): (u16, u16)) {
    let _ = termios::tcsetwinsize(
        io::stdout(),
        Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    );
}

/// Gives the agent's three descriptors, and what must be done at the end. The
/// terminal, if any, becomes the helper's standard output.
pub(crate) async fn open(channel: &Channel, how: &Relayed) -> io::Result<([OwnedFd; 3], Ending)> {
    for (link, target) in &how.links {
        // A missing link costs a convenience at most.
        let _ = link.path().parent().map(std::fs::create_dir_all);
        let _ = std::os::unix::fs::symlink(target.path(), link.path());
    }
    let stream = async |number| {
        let mut stream = channel.open();
        send(&mut stream, &Purpose::Stdio(number)).await.map(|()| tokio::io::split(stream))
    };
    let started = runpen_files::platform::file_time_now_ns() / 1_000_000_000;
    let (mut ends, mut outputs): (Vec<OwnedFd>, _) = (Vec::new(), Vec::new());
    if how.streams.contains(&Some(TERMINAL)) {
        let (master, slave) = runpen_files::platform::open_pty()?;
        let master = File::from(master);
        rustix::stdio::dup2_stdout(slave)?;
        let mut modes = termios::tcgetattr(&master)?;
        modes.input_modes |= InputModes::IUTF8;
        modes.output_modes.set(OutputModes::OPOST, !how.is_cooked);
        termios::tcsetattr(&master, OptionalActions::Now, &modes)?;
        resize(how.size);
        let (keys, screen) = stream(TERMINAL).await?;
        let typed = stream_to_file(keys, master.try_clone()?);
        file_to_stream(master, screen);
        outputs.push(tokio::spawn(async { drop(typed.await) }));
    }
    for (place, number) in how.streams.into_iter().enumerate() {
        ends.push(match number {
            None => File::open("/dev/null")?.into(),
            Some(TERMINAL) => rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?,
            // One file for both keeps their order.
            Some(number) if number < place => ends[number].try_clone()?,
            Some(number) => {
                let ((reader, writer), (mut from_host, to_host)) =
                    (io::pipe()?, stream(number).await?);
                if number == 0 {
                    stream_to_file(from_host, OwnedFd::from(writer).into());
                    reader.into()
                } else {
                    file_to_stream(OwnedFd::from(reader).into(), to_host);
                    outputs.push(tokio::spawn(async move { drop(from_host.read(&mut [0]).await) }));
                    writer.into()
                }
            }
        });
    }
    Ok((
        ends.try_into().map_err(|_| io::Error::other("there are three"))?,
        Ending { outputs, give_back: how.give_back.clone(), started },
    ))
}

pub(crate) struct Ending {
    /// Each ends when the host has all of one output.
    outputs: Vec<JoinHandle<()>>,
    give_back: Option<(Vec<OsText>, u32, u32)>,
    /// In seconds since the Unix epoch.
    started: i64,
}

impl Ending {
    /// Only for a container's first process: it kills every other.
    pub async fn finish(self) -> io::Result<()> {
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(-1), nix::sys::signal::SIGKILL);
        release_terminal()?;
        for output in self.outputs {
            let _ = output.await;
        }
        let Some((folders, uid, gid)) = self.give_back else { return Ok(()) };
        let mut pending: Vec<_> = folders.iter().map(|it| it.path().to_owned()).collect();
        while let Some(path) = pending.pop() {
            let Ok(meta) = path.symlink_metadata() else { continue };
            if meta.uid() == 0 && meta.ctime() >= self.started {
                let _ = std::os::unix::fs::lchown(&path, Some(uid), Some(gid));
            }
            if meta.is_dir() {
                pending.extend(
                    std::fs::read_dir(&path).into_iter().flatten().flatten().map(|it| it.path()),
                );
            }
        }
        Ok(())
    }
}
