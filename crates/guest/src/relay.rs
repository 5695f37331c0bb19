//! Copies between a file and a stream of the channel. A container can be handed no descriptor, so
//! its standard input, output and terminal travel this way.
//!
//! Any file may block, and some cannot be polled, so each direction has a thread.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

const BUFFER_LEN: usize = 64 << 10;

/// Copies in the background until either side ends.
pub fn file_to_stream(file: File, mut stream: impl AsyncWrite + Send + Unpin + 'static) {
    let runtime = Handle::current();
    std::thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_LEN];
        while let Ok(len @ 1..) = blocking(&file, PollFlags::IN, |mut file| file.read(&mut buffer))
        {
            if runtime.block_on(stream.write_all(&buffer[..len])).is_err() {
                break;
            }
        }
        let _ = runtime.block_on(stream.shutdown());
    });
}

/// Copies in the background until either side ends. The receiver is ready once both are closed.
pub fn stream_to_file(
    mut stream: impl AsyncRead + Send + Unpin + 'static,
    file: File,
) -> oneshot::Receiver<()> {
    let runtime = Handle::current();
    let (report_end, ended) = oneshot::channel();
    std::thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_LEN];
        while let Ok(len @ 1..) = runtime.block_on(stream.read(&mut buffer)) {
            if write_all(&file, &buffer[..len]).is_err() {
                break;
            }
        }
        drop(file);
        drop(stream);
        report_end.send(())
    });
    ended
}

fn write_all(file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let len = blocking(file, PollFlags::OUT, |mut file| file.write(bytes))?;
        bytes = &bytes[len..];
    }
    Ok(())
}

/// Runs `operation` as on a blocking file. Whoever shares the file may have made it non-blocking.
fn blocking<T>(
    file: &File,
    readiness: PollFlags,
    mut operation: impl FnMut(&File) -> io::Result<T>,
) -> io::Result<T> {
    use io::ErrorKind::{Interrupted, WouldBlock};
    loop {
        match operation(file) {
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {
                let _ = poll(&mut [PollFd::new(file, readiness)], None);
            }
            result => return result,
        }
    }
}
