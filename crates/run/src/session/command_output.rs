//! Records what a command prints, whether through its shim or on the run's terminal.

use std::time::{Duration, Instant};

use runpen_guest::protocol::{CommandEnd, FromShim, MAX_OUTPUT_LEN, Sink, receive};
use runpen_proxy::Io;
use runpen_store::{Event, Gap, GapKind, Stream};
use runpen_terminal::{Pty, Tap};

use crate::record::recorder::Recorder;

/// Output is gathered up to this length, or for this long, before it is written.
const BATCH_LEN: usize = 256 << 10;
const BATCH_TIME: Duration = Duration::from_secs(1);

/// How much of the end of each stream is at hand for finding out why a command failed.
const END_LEN: usize = 16 << 10;

/// A relayed terminal has caught up once it has shown nothing new for this long.
const RELAY_LAG: Duration = Duration::from_millis(50);
const MAX_RELAY_WAITS: usize = 40;

/// The agent's terminal, on which a command may print past its shim.
pub struct RunTerminal {
    open_tap: Box<dyn Fn() -> Tap + Send + Sync>,
    /// A container's terminal comes by a stream of its own, which may lag behind the shim's.
    may_lag: bool,
}

impl RunTerminal {
    pub fn new(pty: &Pty, may_lag: bool) -> Self {
        Self { open_tap: Box::new(pty.tapper()), may_lag }
    }
}

/// The output of one command. Dropping it records what is still buffered.
pub struct CommandOutput<'a> {
    stdout: StreamBuffer<'a>,
    stderr: StreamBuffer<'a>,
    /// `None` if the command does not print on the run's terminal, and once the command has ended.
    terminal: Option<TerminalOutput>,
}

/// What the run's terminal has shown since a command started.
struct TerminalOutput {
    /// The stream under which this output is recorded.
    stream: Stream,
    tap: Tap,
    may_lag: bool,
}

impl<'a> CommandOutput<'a> {
    /// Call it before the command starts. `sinks` says where its standard output and error go.
    pub fn new(
        recorder: &'a Recorder,
        command: u32,
        sinks: [Sink; 2],
        terminal: Option<&RunTerminal>,
    ) -> Self {
        if sinks.contains(&Sink::Hidden) {
            let message = "a command's output went to a terminal or file that runpen cannot read, and is not in the record";
            recorder.gap(Gap::new(GapKind::Output, message));
        }
        let stream_on_terminal = match sinks {
            [Sink::RunTerminal, _] => Some(Stream::Stdout),
            [_, Sink::RunTerminal] => Some(Stream::Stderr),
            _ => None,
        };
        let terminal = stream_on_terminal.zip(terminal).map(|(stream, terminal)| TerminalOutput {
            stream,
            tap: (terminal.open_tap)(),
            may_lag: terminal.may_lag,
        });
        Self {
            stdout: StreamBuffer::new(recorder, command, Stream::Stdout),
            stderr: StreamBuffer::new(recorder, command, Stream::Stderr),
            terminal,
        }
    }

    /// Takes output from the shim until something else comes. Returns the command's end if that is
    /// what came.
    pub async fn receive_until_exit(&mut self, shim: &mut impl Io) -> Option<CommandEnd> {
        loop {
            match self.next_message(shim).await {
                Some(FromShim::Output { is_stderr: false, bytes }) => self.stdout.add(&bytes),
                Some(FromShim::Output { is_stderr: true, bytes }) => self.stderr.add(&bytes),
                Some(FromShim::Exited(end)) => return Some(end),
                _ => return None,
            }
        }
    }

    /// Waits for the shim. If the command stays quiet, what it printed last is recorded meanwhile.
    async fn next_message(&mut self, shim: &mut impl Io) -> Option<FromShim> {
        let mut message = std::pin::pin!(receive(shim));
        if !self.stdout.pending.is_empty() || !self.stderr.pending.is_empty() {
            if let Ok(message) = tokio::time::timeout(BATCH_TIME, &mut message).await {
                return message.ok();
            }
            self.stdout.write_settled();
            self.stderr.write_settled();
        }
        message.await.ok()
    }

    /// The end of what the command has printed, with standard error last.
    pub fn last_words(&self) -> String {
        let ends = [&self.stdout.end[..], b"\n", &self.stderr.end].concat();
        anstream::adapter::strip_str(&String::from_utf8_lossy(&ends)).to_string()
    }

    /// Records all that the command has printed. Call it when the command has ended.
    pub async fn flush(&mut self) {
        if let Some(terminal) = self.terminal.take() {
            let buffer = match terminal.stream {
                Stream::Stdout => &mut self.stdout,
                Stream::Stderr => &mut self.stderr,
            };
            buffer.add(&terminal.finish().await);
        }
        self.stdout.write_all();
        self.stderr.write_all();
    }
}

impl TerminalOutput {
    async fn finish(self) -> Vec<u8> {
        if self.may_lag {
            for _ in 0..MAX_RELAY_WAITS {
                let len_before = self.tap.len_so_far();
                tokio::time::sleep(RELAY_LAG).await;
                if self.tap.len_so_far() == len_before {
                    break;
                }
            }
        }
        self.tap.finish()
    }
}

/// Gathers a command's standard output or error into batches for the record.
struct StreamBuffer<'a> {
    recorder: &'a Recorder,
    command: u32,
    stream: Stream,
    pending: Vec<u8>,
    /// The newest bytes, up to [`END_LEN`].
    end: Vec<u8>,
    /// How many more bytes of this stream will be kept.
    room: u64,
    last_write: Instant,
}

impl<'a> StreamBuffer<'a> {
    fn new(recorder: &'a Recorder, command: u32, stream: Stream) -> Self {
        Self {
            recorder,
            command,
            stream,
            pending: Vec::new(),
            end: Vec::new(),
            room: MAX_OUTPUT_LEN,
            last_write: Instant::now(),
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.end.extend_from_slice(&bytes[bytes.len().saturating_sub(END_LEN)..]);
        self.end.drain(..self.end.len().saturating_sub(END_LEN));
        let kept = &bytes[..bytes.len().min(self.room as usize)];
        if kept.len() < bytes.len() {
            let message = format!(
                "only the first {} MiB of command {}'s output are kept",
                MAX_OUTPUT_LEN >> 20,
                self.command
            );
            self.recorder.gap(Gap::new(GapKind::Output, message));
        }
        self.room -= kept.len() as u64;
        self.pending.extend_from_slice(kept);
        if self.pending.len() >= BATCH_LEN || self.last_write.elapsed() >= BATCH_TIME {
            self.write_settled();
        }
    }

    /// An end that may be the start of a secret waits for the next batch.
    fn write_settled(&mut self) {
        let settled = self.recorder.masker.take_settled(&mut self.pending);
        self.write(&settled);
    }

    fn write_all(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        self.write(&pending);
    }

    fn write(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            let body = self.recorder.output(bytes);
            self.recorder.event(Event::Output { command: self.command, stream: self.stream, body });
        }
        self.last_write = Instant::now();
    }
}

impl Drop for StreamBuffer<'_> {
    fn drop(&mut self) {
        self.write_all();
    }
}
