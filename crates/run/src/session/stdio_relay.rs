//! The host's end of a container's standard input, output, error and terminal, which all travel
//! over the channel.

use std::fs::File;
use std::io;

use parking_lot::Mutex;
use runpen_guest::channel::Stream;
use runpen_guest::protocol::{Relayed, TERMINAL};
use runpen_guest::relay::{file_to_stream, stream_to_file};

/// The number of standard input among [`Relayed::streams`].
const STDIN: usize = 0;
const KEYSTROKE_BUFFER_LEN: usize = 4096;

/// The default relays nothing, as for a box that was handed its descriptors.
#[derive(Default)]
pub struct StdioRelay {
    /// The host's file for each stream, by the stream's number, until the helper opens that stream.
    files: Mutex<[Option<File>; 4]>,
    stdin_is_terminal: bool,
}

impl StdioRelay {
    pub fn new(files: [Option<File>; 4], relayed: &Relayed) -> Self {
        Self { files: files.into(), stdin_is_terminal: relayed.streams[STDIN] == Some(TERMINAL) }
    }

    /// Joins `stream` to the file with that number. Each file is given out only once.
    pub async fn serve(&self, number: usize, stream: Stream) -> io::Result<()> {
        let Some(file) = self.files.lock().get_mut(number).and_then(Option::take) else {
            return Ok(());
        };
        match number {
            STDIN => file_to_stream(file, stream),
            TERMINAL => self.relay_terminal(file, stream).await?,
            _ => drop(stream_to_file(stream, file).await),
        }
        Ok(())
    }

    /// Carries the screen out of the box and keystrokes into it, until the screen has ended.
    async fn relay_terminal(&self, terminal: File, stream: Stream) -> io::Result<()> {
        let (screen, mut to_box) = tokio::io::split(stream);
        // The stream must close when the screen has ended. Nothing can interrupt the thread that
        // waits for keystrokes, so that thread gets a pipe, and never holds the stream.
        let (mut keystrokes, for_thread) = tokio::io::duplex(KEYSTROKE_BUFFER_LEN);
        if self.stdin_is_terminal {
            file_to_stream(terminal.try_clone()?, for_thread);
        }
        let typing = async {
            let _ = tokio::io::copy(&mut keystrokes, &mut to_box).await;
            std::future::pending().await
        };
        tokio::select! {
            _ = stream_to_file(screen, terminal) => {}
            () = typing => {}
        }
        Ok(())
    }
}
